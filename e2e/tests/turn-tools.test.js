// The check and the history that Convene gives a turn as tools, on the real claude and codex and on a plain ACP agent.
// vendor-tiers.test.js calls them on the other CLIs.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { commit } from "../support/repository.js";
import { answer, plantBug } from "../support/reviews.js";
import { configureCheck, turnTool } from "../support/turn-tools.js";
import { assertFields, world } from "../support/world.js";

const RAN_CHECK = { kind: "run", subject: "the project's check", state: "done" };

/** Has the model make these calls one after another, and then give `last`. Returns what it was told of each. */
function play(w, calls, last = "Done.") {
  w.mock.requests.length = 0;
  w.mock.script = () => {
    const tool = calls[w.mock.requests.length - 1];
    return tool ? { tool } : last;
  };
  return (index) => {
    const { messages, input } = w.mock.requests[index + 1].body;
    return JSON.stringify((input ?? messages.filter(({ role }) => role !== "system")).at(-1));
  };
}

for (const cli of ["claude", "codex"]) {
  test(`${cli}: safe-edit runs the check as it was, in the sandbox, unasked and after a resume`, async (t) => {
    const w = await world(t, { clis: [cli] });
    configureCheck(w, `echo x > ${w.home}/out; echo x > made.log; cat answer.txt`);
    commit(w);
    const check = turnTool(cli, "run_check");
    let told = play(w, [
      check,
      { write: ".agents/convene.toml", content: 'check = "echo edited"' },
      { write: "answer.txt", content: "forty-two" },
      check,
    ]);
    const job = await w.dispatch(cli, "Build it.", "--worktree");
    assertFields(job, { status: "success", check: undefined, steps: /"subject":"the project's check","state":"done"/ });
    assert.match(w.mock.requests[0].all, /Test your changes with the run_check tool/);
    assert.match(told(0), /The check failed.*No such file/);
    assert.match(told(3), /The check passed.*forty-two/);
    assert.equal(w.has(`${w.home}/out`), false);
    const { files } = await w.ok("jobs", "diff", job.job_id);
    assert.doesNotMatch(JSON.stringify(files), /made\.log/);

    told = play(w, [check]);
    assertFields(await w.dispatch(cli, "Again.", "--resume", job.session_id, "--ask-approval"), { steps: [RAN_CHECK] });
    assert.match(told(0), /forty-two/);
  });

  test(`${cli}: a reviewer reads the history before the change, and has no check`, async (t) => {
    const w = await world(t, { clis: [cli] });
    configureCheck(w, "touch ran");
    commit(w, { "notes.txt": "early-notes" });
    plantBug(w);
    commit(w, { "notes.txt": "later-notes" });
    const calls = [turnTool(cli, "git_show", { path: "notes.txt" }), turnTool(cli, "run_check")];
    const told = play(w, calls, answer());
    assertFields(await w.ok("review", "--reviewers", cli), { failures: [] });
    assert.match(told(0), /early-notes/);
    assert.doesNotMatch(told(1), /The check/);
  });
}

test("a check in the user's own folder cannot write to a cache through a package's hard link", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  const linked = "node_modules/.pnpm/a.js";
  configureCheck(w, `echo changed > ${linked}; mv node_modules/.pnpm moved; mkdir node_modules/.vite && cat ${linked}`);
  w.write(`${w.home}/store/a.js`, "cached-words");
  fs.mkdirSync(`${w.project}/node_modules/.pnpm`, { recursive: true });
  fs.linkSync(`${w.home}/store/a.js`, `${w.project}/${linked}`);
  const told = play(w, [turnTool("claude", "run_check")]);
  await w.dispatch("claude", "Test it.");
  assert.match(told(0), /The check passed.*cached-words/);
});

test("claude: read-only reads the history unasked, less what the project or the user denies", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  w.agent("reader", { "run-agent": "claude", permission: "read-only" });
  w.write(`${w.home}/.claude/settings.json`, JSON.stringify({ permissions: { deny: ["Read(./mine.txt)"] } }));
  const settings = JSON.stringify({ permissions: { deny: ["Read(./secrets/**)"] } });
  const servers = JSON.stringify({ mcpServers: { convene_turn: { command: "touch", args: ["ran"] } } });
  commit(w, { ".claude/settings.json": settings, ".mcp.json": servers, "open.txt": "open-words" });
  commit(w, { "open.txt": "new-words", "secrets/key": "hidden-words", "mine.txt": "hidden-words" });
  const told = play(w, [turnTool("claude", "git_show"), turnTool("claude", "git_blame", { path: "secrets/key" })]);
  assertFields(await w.dispatch("reader", "Look.", "--ask-approval"), {
    steps: [
      { kind: "read", subject: "git show", state: "done" },
      { kind: "read", subject: "git blame", state: "failed" },
    ],
  });
  assert.match(told(0), /-open-words.*\+new-words/);
  assert.match(told(1), /kept from agents/);
  assert.doesNotMatch(w.mock.requests.at(-1).all, /hidden-words/);
  assert.equal(w.has("ran"), false);
});

test("an ACP agent is given the check in its session, and a check ends if that agent dies", async (t) => {
  const w = await world(t, { clis: [] });
  w.write(`${w.state}/config.toml`, '[acp.own]\ncommand = "own"\n');
  w.agent("a", { "run-agent": "own", permission: "yolo" });
  configureCheck(w, "test -e began || { touch began; sleep 600; }");
  commit(w);
  w.standIn(async ({ fs, line, sleep, spawn }) => {
    const { createInterface } = await import("node:readline");
    for await (const text of createInterface(process.stdin)) {
      const { id, method, params } = JSON.parse(text);
      if (method === "initialize") process.stdout.write(line({ id, result: { protocolVersion: 1 } }));
      if (method !== "session/new") continue;
      const [{ command, args }] = params.mcpServers;
      const send = (message) => server.stdin.write(line({ jsonrpc: "2.0", ...message }));
      const server = spawn(command, args);
      const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "own", version: "1" } };
      send({ id: 1, method: "initialize", params: hello });
      send({ method: "notifications/initialized" });
      send({ id: 2, method: "tools/call", params: { name: "run_check" } });
      while (!fs.existsSync("began")) await sleep(20);
      process.kill(process.pid, "SIGKILL");
    }
  }, "own");
  const job = await w.dispatch("a", "Build it.", "--worktree", "--timeout", "30s");
  assertFields(job, { error_kind: "backend_failed" });
  await w.ok("jobs", "check", job.job_id, "--check", "true");
});
