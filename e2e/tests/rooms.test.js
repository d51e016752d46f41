// Rooms, from the command line.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { sql } from "../support/database.js";
import { assertFields, until, world } from "../support/world.js";

/** A room of two API agents, whose answers are `a1`, `b2` and so on. */
async function withRoom(t) {
  const w = await world(t);
  for (const name of ["a", "b"]) w.apiAgent(name, { capability: "" });
  w.mock.script = ({ body }) => `${body.model}${w.mock.requests.length}`;
  await w.ok("chat", "open", "plan", "--participants", "a,b");
  const chat = async (action, ...rest) => {
    const { code, json } = await w.run(["chat", action, "plan", ...rest]);
    return { code, ...json };
  };
  /** What a request was told for the first time, as `author: text`. */
  const told = (index) => {
    const { prompt } = w.mock.requests.at(index);
    const context = [...prompt.matchAll(/from="(.*?)".*\n(.*)/g)].map(([, author, text]) => `${author}: ${text}`);
    return [...context, `human: ${prompt.split("\n").at(-1)}`];
  };
  const owed = (count) => until(async () => (await w.ok("status")).turns.length === count, `${count} turns`);
  return { w, chat, told, owed };
}

test("say asks in parallel, and each turn gets what it has not seen, once", async (t) => {
  const { w, chat, told } = await withRoom(t);
  await chat("post", "--message", "background");
  await chat("turn", "a", "--message", "one, not for @b");
  await chat("message", "a", "--to", "b", "--message", "psst");
  await chat("turn", "b", "--message", "two");
  await chat("turn", "a", "--message", "three");
  assert.deepEqual(told(1), ["human: background", "human: one, not for @b", "a: a1", "a: psst", "human: two"]);
  assert.deepEqual(told(2), ["a (you): psst", "human: two", "b: b2", "human: three"]);

  const both = gate();
  w.mock.script = () => {
    if (w.mock.requests.length === 5) both.open();
    return { say: [both, "Together."] };
  };
  assertFields(await chat("say", "--message", "@all now"), {
    code: 0,
    status: "success",
    answers: ["a", "b"].map((author) => ({ author, text: "Together.", resumed: true })),
  });
});

test("a message that mentions nobody asks nobody, and a mention brings an agent in", async (t) => {
  const { w, chat } = await withRoom(t);
  assertFields(await chat("say", "--message", "mail ops@codex.example about `@codex`"), {
    status: "posted",
    answers: [],
  });
  assert.equal(w.mock.requests.length, 0);
  assertFields(await chat("say", "--message", "and you?", "--to", "b"), { answers: [{ author: "b" }] });
  assertFields(await chat("say", "--message", "@codex?"), { answers: [{ author: "codex", permission: "read-only" }] });
  assert.match(w.mock.requests[1].prompt, /ops@codex\.example/);
  assertFields(await chat("say", "--message", "@a too", "--to", "b"), { answers: [{ author: "b" }, { author: "a" }] });
  assertFields(await chat("show"), { turns: 4, unpriced_turns: 4, cost_usd: null });
});

test("a participant has one turn at a time, in order, and a stopped question is not lost", async (t) => {
  const { w, chat, told, owed } = await withRoom(t);
  const first = gate();
  w.mock.script = () => ({ say: [first, "ok"] });
  const waiting = [];
  for (const message of ["one", "two", "three", "four"]) {
    waiting.push(w.run(["chat", "turn", "plan", "a", "--message", message]));
    await owed(waiting.length);
  }
  waiting[1].child.kill("SIGINT");
  assertFields((await waiting[1]).json, { status: "cancelled" });
  assertFields(await w.ok("status"), { live_turns: 1, queued_turns: 2 });
  assertFields(await chat("recover", "a", "--chat-confirm"), { code: 1, error: /live turn/ });
  first.open();
  await Promise.all(waiting);
  assert.deepEqual([0, 1, 2].map(told), [["human: one"], ["human: two", "human: three"], ["human: four"]]);
  assert.match(w.mock.requests[1].prompt, /withdrawn="true">\ntwo/);
});

test("cancel stops one participant and keeps its text; the others go on", async (t) => {
  const { w, chat, told } = await withRoom(t);
  const rest = gate();
  w.mock.script = () => ({ say: ["Half", rest, " and whole"] });
  const waiting = chat("say", "--message", "@all go");
  await until(
    async () => (await chat("show")).messages.filter(({ text }) => text === "Half").length === 2,
    "both to write",
  );
  assertFields(await chat("cancel", "a"), { status: "cancelled" });
  await until(async () => (await chat("show")).messages[1].status === "cancelled", "a to stop");
  rest.open();
  assertFields(await waiting, {
    code: 1,
    status: "partial",
    answers: [
      { status: "cancelled", text: "Half" },
      { status: "success", text: "Half and whole" },
    ],
  });
  await chat("retry", "a");
  assert.deepEqual(told(-1), ["a (you): Half", "b: Half and whole", "human: @all go"]);
});

test("on drift the room forks with its history, says why, and calls nobody", async (t) => {
  const { w, chat, told } = await withRoom(t);
  await chat("turn", "a", "--message", "one");
  w.apiAgent("a", { model: "larger" });
  const fork = await chat("say", "--message", "@all two");
  assertFields(fork, {
    code: 1,
    status: "forked",
    session_id: /^plan-fork-[0-9a-f]{8}$/,
    parent_session_id: "plan",
    reason: "a's model changed from a to larger",
    prompt_preserved: true,
  });
  assert.equal(w.mock.requests.length, 1);
  assert.equal((await chat("show")).events.at(-1).event, "fork_created");
  assertFields(await w.ok("chat", "show", fork.session_id), {
    participants: [{ agent: "a" }, { agent: "b" }],
    messages: [{ text: "one" }, { text: "a1" }, { text: /model changed/ }, { text: "@all two" }],
  });
  assertFields(await w.ok("chat", "turn", fork.session_id, "a", "--message", "@all two"), {
    answers: [{ resumed: false }],
  });
  assert.deepEqual(told(-1), ["human: one", "a (you): a1", "human: @all two"]);
});

test("after a crash, running and queued turns wait for a person", async (t) => {
  const { w, chat, owed } = await withRoom(t);
  w.mock.script = () => ({ say: [gate()] });
  for (const count of [1, 2]) {
    chat("turn", "a", "--message", `question ${count}`);
    await owed(count);
  }
  await until(() => w.mock.requests.length, "the first turn");
  await w.killServer();
  assertFields(await chat("show"), {
    busy: false,
    turns: 1,
    messages: [
      {},
      { status: "interrupted", error: /cost is unknown/ },
      {},
      { status: "interrupted", error: /Nothing was spent/ },
    ],
  });
  assertFields(await chat("recover", "a"), { code: 1, hints: /--chat-confirm/ });
  for (const status of ["recovered", "already_recovered"])
    assertFields(await chat("recover", "a", "--chat-confirm"), { status });
  assert.equal(w.mock.requests.length, 1);
  const { events } = await chat("show");
  const recovery = events.find(({ event }) => event === "turn_recovered");
  assertFields(recovery, { actor_kind: "human", payload: { participant: "a" } });
  assert.deepEqual((await chat("show", "--after", `${recovery.cursor - 1}`)).events[0], recovery);
  w.mock.script = () => "Now.";
  assertFields(await chat("retry", "a"), { status: "success", result: "Now." });
});

test("a refusal launches nothing and records nothing", async (t) => {
  const { w, chat } = await withRoom(t);
  w.agent("broken", { permisson: "yolo" });
  w.apiAgent("reader", { permission: "read-only" });
  fs.rmSync(`${w.root}/bin/codex`);
  const before = await chat("show");
  for (const [args, expected] of [
    [["say", "--message", "@a @cluade hi"], { hints: /`@claude`/ }],
    [["say", "--message", "@a @broken hi"], { error_kind: "agent_invalid" }],
    [["say", "--message", "@a @codex hi"], { code: 127, hints: /npm install/ }],
    [["say", "--message", " "], { error: /empty/ }],
    [["turn", "reader", "--message", "hi", "--permission", "safe-edit"], { error: /limited to read-only/ }],
    [["turn", "--message", "hi"], { error: /Name the agent/ }],
    [["message", "--to", "nobody", "--message", "hi"], { error: /not in this room/ }],
    [["open", "--mode", "council"], { error_kind: "conflict" }],
    [["recover", "a", "--chat-confirm"], { error: /no interrupted turn/ }],
  ]) {
    assertFields(await chat(...args), { code: 1, status: "error", ...expected });
  }
  for (const [action, name, error] of [
    ["open", "My Plan!", /cannot name a room/],
    ["show", "pln", /no room `pln`/],
    ["show", "..", /no room/],
  ]) {
    assertFields(await w.run(["chat", action, name]), { code: 1, json: { error } });
  }
  assert.deepEqual([await chat("show"), w.mock.requests.length], [before, 0]);
});

test("Summon's flags: initiators, addressed messages, forks and the exported file", async (t) => {
  const { w } = await withRoom(t);
  const flat = (action, line) => w.ok("--chat-action", action, "--chat-session", "old", ...line.split(" "));
  const header = { project_id: "shop", initiator_host: "codex", initiator_agent: "lead", mode: "council" };
  const opening = "--chat-project-id shop --chat-initiator-host codex --chat-initiator-agent lead --chat-mode council";
  assertFields(await flat("open", `${opening} --chat-project-root ${w.project} --chat-participants a,b`), header);
  const { message } = await flat("message", "--chat-participant a --chat-to b --chat-message first");
  await flat("message", "--chat-to b --chat-message second");
  assertFields(await flat("inbox", `--chat-participant b --chat-after ${message.cursor}`), {
    messages: [{ text: "second" }],
  });
  assertFields(await flat("inbox", "--chat-participant a"), { messages: [] });
  await flat("turn", "--chat-participant a --chat-message hi --chat-timeout 30s --conversation-dir out");

  const [first, ...events] = w
    .read("out/old.jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assertFields(first, { record: "conversation_room", session_id: "old", ...header });
  assert.deepEqual(
    events.map(({ cursor }) => cursor),
    events.map((_, index) => index + 1),
  );
  assertFields(events.slice(-3), [
    { event: "turn_started" },
    { event: "turn_finished", payload: { status: "success" } },
    { event: "message_posted", actor_id: "a", payload: { text: "a1" } },
  ]);
  assertFields(await flat("fork", "--chat-participant a --chat-reason why --chat-message next"), {
    status: "forked",
    reason: "why",
  });
  assert.equal(w.mock.requests.length, 1);
});

test("room names belong to a project, and a unique prefix will do", async (t) => {
  const { w } = await withRoom(t);
  w.write("src/main.rs", "");
  await w.ok("chat", "open", "plan", "--cwd", w.home);
  await w.ok("chat", "post", "pl", "--cwd", "src", "--message", "here");
  const counts = [w.project, w.home].map(
    async (cwd) => (await w.ok("chat", "show", "plan", "--cwd", cwd)).messages.length,
  );
  assert.deepEqual(await Promise.all(counts), [1, 0]);
  assert.deepEqual(
    [(await w.ok("chat", "list")).rooms.length, (await w.ok("chat", "list", "--all")).rooms.length],
    [1, 2],
  );
});

test("a room that has outgrown a model's context goes on in a fresh session, from its latest messages", async (t) => {
  const { w, chat } = await withRoom(t);
  w.mock.script = ({ all }) =>
    all.length > 9000 ? { status: 400, error: { message: "exceeds the context size" } } : "Fits.";
  for (const word of ["early ", "later "]) await chat("post", "--message", word.repeat(800));
  assertFields(await chat("turn", "a", "--message", "So?"), { error_kind: "context_window_exceeded" });
  assertFields(await chat("retry", "a", "--fresh"), {
    status: "success",
    answers: [{ warnings: [/1 early message/] }],
  });
  assert.match(w.mock.requests[1].prompt, /later later/);
});

test("a signal ends `say` without waiting for other people's turns", async (t) => {
  const { w, chat, owed } = await withRoom(t);
  w.mock.script = () => ({ say: [gate()] });
  chat("turn", "a", "--message", "one");
  await owed(1);
  const saying = w.run(["chat", "say", "plan", "--message", "@b two"]);
  await owed(2);
  saying.child.kill("SIGTERM");
  assertFields((await saying).json, { status: "cancelled" });
  await owed(1);
});

test("a room whose folder has gone says how to move it", async (t) => {
  const { w } = await withRoom(t);
  w.write("old/file", "");
  const { project_root_sha256 } = await w.ok("chat", "open", "moved", "--project-root", "old");
  assertFields(await w.ok("chat", "show", "plan"), { project_root_sha256 });
  fs.rmSync(`${w.project}/old`, { recursive: true });
  const say = async () => (await w.run(["chat", "say", "moved", "--message", "@a hi"])).json;
  assertFields(await say(), { status: "error", hints: /--project-root/ });
  await w.ok("chat", "open", "moved", "--project-root", ".");
  assertFields(await say(), { status: "success" });
});

test("a room is asked by its id from another project, which has a room of the same name", async (t) => {
  const { w } = await withRoom(t);
  const [{ room_id }] = (await w.ok("chat", "list")).rooms;
  await w.run(["chat", "open", "plan"], { cwd: w.home });
  const { json } = await w.run(["chat", "say", room_id, "--message", "@a Hello."], { cwd: w.home });
  assertFields(json, { status: "success", answers: [{ text: "a1" }] });
});

test("a room's settings are saved in the atlas after its folder has gone", async (t) => {
  const w = await world(t, { clis: [] });
  fs.mkdirSync(`${w.project}/gone`);
  const { room_id } = (await w.run(["chat", "open", "r"], { cwd: `${w.project}/gone` })).json;
  fs.rmdirSync(`${w.project}/gone`);
  const [base] = (await w.link()).split("/projects/");
  const body = new URLSearchParams({ title: "Kept", cap: "3" });
  assert.equal((await fetch(`${base}/rooms/${room_id}/settings`, { method: "POST", body })).status, 200);
  assertFields(await w.ok("chat", "list", "--all"), { rooms: [{ room_id, title: "Kept" }] });
});

test("a deleted room leaves none of a failed answer's output", async (t) => {
  const w = await world(t, { clis: [] });
  w.standIn(() => console.log("Quince."));
  const { room_id } = await w.ok("chat", "open", "r", "--participants", "claude");
  await w.run(["chat", "say", "r", "--message", "@claude Hello."]);
  const traces = () => sql(w, "SELECT id FROM turns WHERE instr(ending || progress || answer, 'Quince')").length;
  assert.equal(traces(), 1);
  const [base] = (await w.link()).split("/projects/");
  await fetch(`${base}/rooms/${room_id}/delete`, { method: "POST" });
  assert.equal(traces(), 0);
});

test("a session that goes on is told once of each change to the project's memory", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  await w.ok("chat", "open", "plan", "--participants", "codex");
  const ask = async () => {
    const { answers } = await w.ok("chat", "say", "plan", "--message", "@codex How do we indent?");
    return { resumed: answers[0].resumed, prompt: w.mock.requests.at(-1).prompt };
  };
  w.write(".agents/memory.md", "Use tabs.");
  await ask();
  assert.doesNotMatch((await ask()).prompt, /memory|tabs/);

  w.write(".agents/memory.md", "Use spaces.");
  assertFields(await ask(), { resumed: true, prompt: /Use spaces\./ });
  assert.doesNotMatch((await ask()).prompt, /memory|spaces/);

  fs.rmSync(`${w.project}/.agents/memory.md`);
  assertFields(await ask(), { resumed: true, prompt: /memory has been removed/ });
});
