// A caller that the server cannot identify is never taken for the owner.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { shellAgent } from "../support/repository.js";
import { world } from "../support/world.js";

/** Connects to the socket that it is given, hands the connection to its parent, and waits to be ended. */
const OPENER = `
  const socket = require("node:net").connect(process.argv[1], () => process.send("connected", socket));
  setInterval(() => {}, 1000);`;

test("a connection is served only while the process that opened it is running", async (t) => {
  const w = await world(t, { clis: [] });
  w.standIn("true");
  await w.ok("chat", "open", "plan");
  for (const [hasExited, expected] of [
    [false, /^HTTP\/1.1 200 /],
    [true, /^HTTP\/1.1 403 .*"forbidden"/s],
  ]) {
    const opener = spawn(process.execPath, ["-e", OPENER, `${w.state}/server.sock`], { stdio: [0, 1, 2, "ipc"] });
    t.after(() => opener.kill());
    const [, socket] = await once(opener, "message");
    if (hasExited) {
      opener.kill();
      await once(opener, "exit");
    }
    socket.write("GET /status HTTP/1.1\r\nHost: convene\r\nConnection: close\r\n\r\n");
    assert.match(await text(socket), expected);
  }
});

test("a turn's processes have the limit that marks them where their ancestors are hidden", {
  skip: process.platform !== "linux" && "only Linux hides processes",
}, async (t) => {
  const w = await world(t);
  shellAgent(w);
  assert.match((await w.dispatch("claude", "cat /proc/self/limits")).result, /Max file locks +\d+ +\d+ /);
});
