// Commands and agent files as people write them without a manual.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertFields, BINARY, world } from "../support/world.js";

const DIFF = "-old line\n+new line\n";

test("piped text follows the typed text when it is asked for, and gets a warning when it is not", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  await w.ok("chat", "open", "plan", "--participants", "ash");
  for (const [flag, command] of [
    ["--prompt", ["dispatch", "--agent", "ash"]],
    ["--message", ["chat", "say", "plan", "--to", "ash"]],
  ]) {
    const typed = [...command, flag, "Review this"];
    const unread = await w.run(typed, { input: DIFF });
    assertFields(unread, { code: 0, stderr: new RegExp(`warning: .*not read.*${flag}-file -`) });
    assert.doesNotMatch(w.mock.requests.at(-1).all, /new line/);
    if (flag === "--prompt") assertFields(unread.json, { warnings: /--prompt-file -/ });

    assertFields(await w.run([...typed, `${flag}-file`, "-"], { input: DIFF }), { code: 0, stderr: "" });
    assert.match(w.mock.requests.at(-1).prompt, /Review this\n\n-old line\n\+new line/);

    assertFields(await w.run(typed), { code: 0, stderr: "" });
    assertFields(await w.run([...typed, `${flag}-file`, "-"]), { code: 1, json: { error: /Nothing was piped/ } });
  }
});

test("a time limit that may be seconds or milliseconds is refused before anything is paid for", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const refused = await w.dispatch("ash", "hi", "--timeout", "3600");
  assertFields(refused, { code: 1, error: /3600 seconds or 3600 milliseconds/, provider_contacted: false });
  assertFields(await w.dispatch("ash", "hi", "--timeout", "30000"), { status: "success" });
});

test("an agent file that lists only reading tools cannot write", async (t) => {
  const w = await world(t);
  w.agent("critic", { "run-agent": "claude", tools: "Read, Grep, Glob" });
  const write = { write: `${w.project}/written.txt`, content: "x" };
  w.mock.script = ({ afterTool }) => (afterTool ? "Done." : { tool: write });
  assertFields(await w.dispatch("critic", "hi"), { permission: "read-only", denied: [{ kind: "edit" }] });
  assert.equal(w.has("written.txt"), false);
});

test("the binary can be loaded at a random address", () => {
  const header = Buffer.alloc(32);
  const file = fs.openSync(BINARY);
  fs.readSync(file, header);
  fs.closeSync(file);
  const [ELF_SHARED_OBJECT, MACH_O_PIE] = [3, 0x200000];
  if (process.platform === "linux") assert.equal(header.readUInt16LE(16), ELF_SHARED_OBJECT);
  else assert.ok(header.readUInt32LE(24) & MACH_O_PIE);
});
