// Starting, finding, replacing and stopping the server.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertFields, BINARY, isAlive, until, world } from "../support/world.js";

test("status starts nothing; with no display `convene` prints a link; stop ends the server", async (t) => {
  const w = await world(t);
  assertFields(await w.ok("status"), { running: false, pid: null, live_turns: 0 });
  assert.equal(w.has(w.state), false);
  assertFields(await w.run(["open", "--browser", "system", "--json"]), {
    code: 1,
    json: { error_kind: "browser_unavailable" },
  });

  const { stdout } = await w.run([]);
  const { pid, port } = await w.ok("status");
  assert.match(stdout, new RegExp(`^http://127\\.0\\.0\\.1:${port}/s/[0-9a-f]{64}/projects/[0-9a-f]+\\n$`));
  assert.equal(fs.statSync(w.state).mode & 0o777, 0o700);
  assert.deepEqual(fs.readdirSync(w.project), [".git"]);
  assertFields(await w.run(["serve"]), { code: 1, stderr: /already running/ });

  assertFields([await w.ok("stop"), await w.ok("stop")], [{ stopped: true }, { stopped: false }]);
  await until(() => !isAlive(pid), "the server to exit");
});

test("twenty clients that start at once share one server", async (t) => {
  const w = await world(t);
  assert.equal(new Set(await Promise.all(Array.from({ length: 20 }, () => w.link()))).size, 1);
});

test("the port outlives a restart unless it is taken, and the secret never does", async (t) => {
  const w = await world(t);
  const first = new URL(await w.link());
  await w.killServer();
  const second = new URL(await w.link());
  assert.ok(second.port === first.port && second.pathname !== first.pathname);

  await w.ok("stop");
  const squatter = createServer().listen(first.port, "127.0.0.1");
  t.after(() => squatter.close());
  await once(squatter, "listening");
  assert.notEqual(new URL(await w.link()).port, first.port);
  await w.ok("stop");
  w.write(`${w.state}/config.toml`, `port = ${first.port}`);
  assertFields(await w.run(["open"]), { code: 1, stderr: new RegExp(`Could not listen on 127.0.0.1:${first.port}`) });
});

test("a bad config or database is named, and a long state path works", async (t) => {
  const w = await world(t);
  w.write(`${w.state}/config.toml`, "\nmax_live_turn = 2");
  assertFields(await w.dispatch("claude", "hi"), {
    code: 1,
    error_kind: "config_invalid",
    error: /config\.toml: line 2/,
  });
  w.write(`${w.state}/config.toml`, "");
  w.write(`${w.state}/convene.db`, "not a database ".repeat(100));
  assertFields(await w.dispatch("claude", "hi"), { error_kind: "journal_failure", error: /convene\.db/ });
  assert.equal(w.mock.requests.length, 0);

  w.env.CONVENE_HOME = `${w.root}/${"long-".repeat(30)}`;
  const outcome = await w.dispatch("claude", "hi");
  assertFields(outcome, process.platform === "linux" ? { status: "success" } : { error: /socket's path/ });
});

test("a server that a command started exits when idle, but not during a turn or once a link is out", async (t) => {
  const [idle, linked] = [await world(t), await world(t)];
  for (const w of [idle, linked]) w.write(`${w.state}/config.toml`, "idle_seconds = 1");
  await linked.link();
  idle.apiAgent("a");
  idle.mock.script = () => ({ say: [gate()] });
  const turn = idle.dispatch("a", "hi", "--timeout", "3s");
  await until(() => idle.mock.requests.length, "the turn");
  const { pid } = await idle.ok("status");
  assertFields(await turn, { error_kind: "timeout" });
  await until(() => !isAlive(pid), "the idle server to exit");
  assertFields(await linked.ok("status"), { running: true });
});

test("only a newer build replaces a server, and only an idle one", async (t) => {
  const w = await world(t);
  w.apiAgent("a");
  const held = gate();
  w.mock.script = () => ({ say: [held, "Done."] });
  const turn = w.dispatch("a", "hi");
  await until(() => w.mock.requests.length, "the turn");
  const { pid, build } = await w.ok("status");

  // The same program under another build digest, written at another time.
  const another = (name, time) => {
    const bytes = fs.readFileSync(BINARY);
    for (let at = bytes.indexOf(build); at >= 0; at = bytes.indexOf(build, at)) bytes.write("0".repeat(64), at);
    fs.writeFileSync(`${w.root}/${name}`, bytes, { mode: 0o755 });
    fs.utimesSync(`${w.root}/${name}`, time, time);
    return `${w.root}/${name}`;
  };
  const [older, newer] = [another("older", new Date(1000)), another("newer", new Date())];
  const serverAfter = async (binary) => {
    assert.equal((await w.run(["chat", "list"], { binary })).code, 0);
    return (await w.ok("status")).pid;
  };
  assert.equal(await serverAfter(newer), pid);
  held.open();
  assertFields(await turn, { status: "success" });
  assert.equal(await serverAfter(older), pid);
  assert.notEqual(await serverAfter(newer), pid);

  // Its wardens still start after its file has gone.
  fs.rmSync(newer);
  assertFields(await w.dispatch("claude", "hi"), { status: process.platform === "linux" ? "success" : "error" });
});

test("a dispatch that is refused starts no server in place of one that crashed", async (t) => {
  const w = await world(t, { clis: [] });
  await w.link();
  await w.killServer();
  assert.equal((await w.dispatch("nobody", "Hello.")).code, 1);
  assert.ok(!(await w.ok("status")).pid);
});
