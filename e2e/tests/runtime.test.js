// Children that misbehave, and what must never be left running.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertFields, descendants, isAlive, processes, until, world } from "../support/world.js";

const leftPids = async (w) =>
  (await until(() => w.has("pids") && w.read("pids"), "the stand-in")).split(" ").map(Number);

async function standingIn(t, body) {
  const w = await world(t, { clis: [] });
  w.standIn(body);
  return w;
}

/** Waits until the stored text of the live turn, which is what a crash leaves, holds `text`. */
const checkpointed = (w, text) =>
  until(() => fs.readFileSync(`${w.state}/convene.db-wal`).includes(text), "a checkpoint");

test("a CLI that reads stdin to its end completes, and one that never reads it times out", async (t) => {
  const w = await standingIn(t, async ({ stdin, print, result }) => print(result(`${(await stdin()).length > 2e6}`)));
  const args = ["dispatch", "--agent", "claude", "--prompt-file", w.write("big.txt", "x".repeat(2e6))];
  assert.equal((await w.ok(...args)).result, "true");
  w.standIn(({ hang }) => hang());
  assertFields((await w.run([...args, "--timeout", "1s"])).json, {
    status: "error",
    error_kind: "timeout",
    exit_code: 124,
  });
});

test("a turn has its caller's environment, less session markers, and none of it is stored", async (t) => {
  const w = await standingIn(t, ({ print, result, fs }) => {
    fs.writeFileSync("env.json", JSON.stringify(process.env));
    return print(result("ok"));
  });
  await w.run(["open", "--browser", "link"], { env: { ONLY_THE_SERVERS: "1" } });
  const env = { CLAUDECODE: "1", PWD: "/stale", PRIVATE: "a-private-value", CLAUDE_CODE_OAUTH_TOKEN: "dummy-login" };
  const { json } = await w.run(["dispatch", "--agent", "claude", "--prompt", "hi"], { env });
  assertFields(json, { status: "success", billing: { source: "subscription" } });
  assertFields(JSON.parse(w.read("env.json")), {
    PRIVATE: "a-private-value",
    PWD: w.project,
    CLAUDECODE: undefined,
    ONLY_THE_SERVERS: undefined,
    ANTHROPIC_API_KEY: undefined,
    ANTHROPIC_BASE_URL: undefined,
  });
  for (const file of ["convene.db", "convene.db-wal", "server.log"]) {
    assert.ok(!fs.readFileSync(`${w.state}/${file}`).includes("a-private-value"), file);
  }
});

test("a flood of output leaves the answer intact and the server small", async (t) => {
  const w = await standingIn(t, async ({ print, result }) => {
    const mebibyte = "x".repeat(1 << 20);
    await print(`{"type":"user","message":{"content":[{"type":"tool_result","content":"${mebibyte.repeat(16)}"}]}}\n`);
    for (let i = 0; i < 100; i++) await print(mebibyte, process.stderr);
    for (let i = 0; i < 100; i++) await print(mebibyte);
    await print(`\n${result("Intact.")}`);
  });
  await w.link();
  const { pid } = await w.ok("status");
  const size = () => processes().find((process) => process.pid === pid).kib;
  const samples = [size()];
  const sampler = setInterval(() => samples.push(size()), 50);
  const envelope = await w.dispatch("claude", "hi");
  clearInterval(sampler);
  assertFields(envelope, { status: "success", result: "Intact." });
  assert.ok(Math.max(...samples) - samples[0] < 48 * 1024, `grew from ${samples[0]} to ${Math.max(...samples)} KiB`);
});

test("text is exact through banners, escapes, stray bytes and single-byte writes", async (t) => {
  const w = await standingIn(t, async ({ print, delta, result, sleep }) => {
    await print(result("from stderr"), process.stderr);
    await print(Buffer.from("\x1b[2J\x1b[1mWelcome!\x1b[0m\n\xff\xfe\n\x1b[?25l", "latin1"));
    for (const byte of Buffer.from(delta("한글🙂"))) await print(Buffer.of(byte)).then(() => sleep(1));
    await print(delta(" \x1b[31mred\x1b[0m") + result(""));
  });
  assertFields(await w.dispatch("claude", "hi"), { status: "success", result: "한글🙂 red" });
});

test("no output, a cut stream and a crash are errors that keep what there was", async (t) => {
  const w = await standingIn(t, ({ print, result }) => print(result("only a log line"), process.stderr));
  assertFields(await w.dispatch("claude", "hi"), { status: "error", error_kind: "empty_terminal_result", result: "" });
  w.standIn(({ print, delta, result }) => print(delta("Half an") + result("Half an answer").slice(0, 30)));
  assertFields(await w.dispatch("claude", "hi"), { code: 1, status: "error", result: "Half an" });
  w.standIn(({ print }) => print("it broke\n", process.stderr).then(() => process.exit(3)));
  assertFields(await w.dispatch("claude", "hi"), {
    error_kind: "backend_failed",
    error: /code 3.*it broke/,
    exit_code: 3,
  });
  fs.writeFileSync(`${w.root}/bin/claude`, "#!/no/such/interpreter\n");
  assertFields(await w.dispatch("claude", "hi"), { error_kind: "backend_failed", error: /Could not start/ });
});

for (const [name, body] of Object.entries({
  "never exits after its result": async ({ leaveProcesses, print, result, hang }) => {
    await leaveProcesses();
    await print(result("Done.")).then(hang);
  },
  "exits while others hold its pipe": ({ leaveProcesses, print, result }) =>
    leaveProcesses().then(() => print(result("Done."))),
})) {
  test(`a CLI that ${name} succeeds, and its tree is ended`, async (t) => {
    const w = await standingIn(t, body);
    assertFields(await w.dispatch("claude", "hi"), { status: "success", result: "Done.", ended_processes: /sleep/ });
    assert.deepEqual((await leftPids(w)).filter(isAlive), []);
  });
}

const partWay = async ({ leaveProcesses, print, delta, hang }) => {
  await print(delta("Part of an answer"));
  await leaveProcesses().then(hang);
};

test("after SIGKILL of the server nothing survives, and the client still prints one envelope", async (t) => {
  const w = await standingIn(t, partWay);
  const waiting = w.dispatch("claude", "hi");
  const pids = await leftPids(w);
  await checkpointed(w, "Part of an answer");
  const tree = descendants((await w.ok("status")).pid);
  assert.ok(pids.length === 4 && pids.every((pid) => tree.includes(pid)));
  await w.killServer();
  await until(() => !tree.some(isAlive), "the tree to end", 3000);
  assertFields(await waiting, { code: 1, state: "interrupted", result: "Part of an answer", uncertain_spend: true });
});

for (const cli of ["claude", "codex"]) {
  test(`${cli}: a crash during a real shell tool leaves no process, and an interrupted turn with its text`, async (t) => {
    const w = await world(t);
    w.env.IS_SANDBOX = "1";
    const detach = `require("child_process").spawn("sleep", ["600"], { detached: true, stdio: "ignore" }).unref()`;
    w.mock.script = () => ({
      say: ["Starting it now."],
      tool: { shell: `node -e '${detach}'; touch ready; sleep 600` },
    });
    await w.ok("chat", "open", "plan", "--participants", cli, "--permission", "yolo");
    const waiting = w.run(["chat", "say", "plan", "--message", "@all go"]);
    await until(() => w.has("ready"), "the tool");
    await checkpointed(w, "Starting it now.");
    const tree = descendants((await w.ok("status")).pid);
    assert.ok(tree.length >= 4, "the warden, the CLI, its tool and the orphan");
    await w.killServer();
    await until(() => !tree.some(isAlive), "the tree to end", 3000);

    const interrupted = { status: "interrupted", text: "Starting it now.", provider_session_id: /^[0-9a-f-]{36}$/ };
    assertFields((await waiting).json, { status: "interrupted", answers: [interrupted] });
    assertFields(await w.ok("chat", "show", "plan"), { busy: false, messages: [{}, interrupted] });
    assert.equal(w.mock.requests.length, 1);
  });
}

for (const signal of ["SIGINT", "SIGTERM"]) {
  test(`${signal} to a waiting client cancels its turn`, async (t) => {
    const w = await standingIn(t, partWay);
    const waiting = w.run(["dispatch", "--agent", "claude", "--prompt", "hi"]);
    const pids = await leftPids(w);
    waiting.child.kill(signal);
    assertFields((await waiting).json, { error_kind: "cancelled", result: "Part of an answer" });
    assert.deepEqual(pids.filter(isAlive), []);
  });
}

test("a client that vanishes leaves its turn running, until `stop` interrupts it", async (t) => {
  const w = await standingIn(t, partWay);
  const waiting = w.run(["dispatch", "--agent", "claude", "--prompt", "hi"]);
  const pids = await leftPids(w);
  waiting.child.kill("SIGKILL");
  await waiting;
  assertFields(await w.ok("status"), { live_turns: 1 });
  assertFields(await w.ok("stop"), { stopped: true, interrupted_turns: 1 });
  assert.deepEqual(pids.filter(isAlive), []);
});

test("an agent that runs convene borrows its own slot, and is held to its own authority", async (t) => {
  const w = await standingIn(t, async ({ spawnSync, print, result }) => {
    const env = { ...process.env, CONVENE_TURN: "", CHILD_KEY: "chosen-by-the-agent" };
    const run = (line) => JSON.parse(spawnSync("convene", [...line.split(" "), "--json"], { env }).stdout);
    const outcomes = [
      "dispatch --agent reader --prompt hi",
      "chat post plan --message hello",
      "dispatch --agent editor --prompt hi",
      "chat open plan --participants editor --permission safe-edit",
      "chat message plan human --to reader --message approved",
      "dispatch --agent reader --prompt hi --agents-dir .agents",
      "dispatch --agent reader --prompt hi --background --job-dir .",
      "open --browser link",
      "stop",
    ].map(run);
    await print(result(outcomes.map((outcome) => outcome.error_kind ?? outcome.status).join(" ")));
  });
  w.write(`${w.state}/config.toml`, "max_live_turns = 1");
  w.agent("outer", { "run-agent": "claude", permission: "read-only" });
  w.env.CHILD_KEY = "chosen-by-the-owner";
  w.apiAgent("reader", { permission: "read-only", api_key_env: "CHILD_KEY" });
  w.apiAgent("editor", { permission: "safe-edit" });
  await w.ok("chat", "open", "plan", "--participants", "reader");
  assertFields(await w.dispatch("outer", "go"), {
    result: "success posted forbidden forbidden forbidden forbidden forbidden forbidden forbidden",
  });
  assertFields(await w.ok("chat", "show", "plan"), { messages: [{ actor_kind: "agent", author: "outer" }] });
  assert.equal(w.mock.requests[0].headers.authorization, "Bearer chosen-by-the-owner");
});

test("when a turn fails, the turns that it started are cancelled", async (t) => {
  const w = await standingIn(t, async ({ spawn, fs, sleep }) => {
    const client = spawn("convene", ["dispatch", "--agent", "a", "--prompt", "hi"], { stdio: "ignore" });
    while (!fs.existsSync("asked")) await sleep(10);
    client.kill("SIGKILL");
    process.exit(1);
  });
  w.apiAgent("a");
  w.mock.script = () => w.write("asked", "") && { say: [gate()] };
  assertFields(await w.dispatch("claude", "go"), { error_kind: "backend_failed" });
  await until(async () => (await w.ok("status")).live_turns === 0, "the child to end");
});

test("inside real codex's sandbox, convene says what to allow, and allowing that is enough", async (t) => {
  const w = await world(t);
  w.apiAgent("api");
  await w.link();
  // A login shell would reset PATH.
  const tool = { shell: "convene dispatch --agent api --prompt inner", extra: { login: false } };
  w.mock.script = ({ from, afterTool }) => (from === "api" ? "inner-answer" : afterTool ? "Tried." : { tool });
  const byHand = async (...settings) => {
    const args = [
      "exec",
      "-s",
      "workspace-write",
      ...settings.flatMap((setting) => ["-c", `sandbox_workspace_write.${setting}`]),
    ];
    await w.run([...args, "Go."], { binary: `${w.root}/bin/codex` });
    return w.mock.requests.at(-1).all;
  };
  assert.match(await byHand(), /host_sandboxed.*network_access = true.*writable_roots/);
  assert.match(await byHand("network_access=true", `writable_roots=["${w.state}"]`), /inner-answer/);
  await w.dispatch("codex", "Go.");
  assert.match(w.mock.requests.at(-1).all, /host_sandboxed.*permission: yolo/);
});

test("an agent's exit is noticed by a server that was started with SIGCHLD blocked", {
  skip: process.platform !== "linux" && "it needs GNU env",
}, async (t) => {
  const w = await world(t, { clis: [] });
  w.standIn(() => process.exit(3));
  const dispatch = [
    "--block-signal=CHLD",
    w.binary,
    "dispatch",
    "--agent",
    "claude",
    "--prompt",
    "Hi.",
    "--timeout",
    "30s",
  ];
  assertFields((await w.run(dispatch, { binary: "env" })).json, { error_kind: "backend_failed", exit_code: 3 });
});
