// What the bridge promises a session: all of a long result, an end to chatter, and mail that outlasts a crash.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { JOB, letters, puppets, session } from "../support/bridge.js";
import { assertFields, until, world } from "../support/world.js";

const LONG = Array.from({ length: 3000 }, (_, line) => `Line ${line} 한글 of a long text.`).join("\n");

const isRead = async (sender, id) => (await sender.json("send_status", { message_id: id })).receipts[0].readAt !== null;

/** Follows a result's pages to its end. */
async function whole(reader, first) {
  assert.ok(Buffer.byteLength(first) < 40_000, `${Buffer.byteLength(first)} bytes`);
  const [, text, page] = first.match(/^(.*)\n\n\[agent-bridge\] That is .* page="(.*)"\.$/s) ?? [];
  return page ? text + (await whole(reader, await reader.call("inbox", { page }))) : first;
}

test("a long message comes in parts through a crash, is read with the last, and starts again for a new session", async (t) => {
  const w = await world(t, { clis: [] });
  const [ann, first] = [await session(w, "ann"), await session(w, "bob")];
  const id = await ann.send("bob", LONG);
  const receipt = async () =>
    JSON.parse(await whole(ann, await ann.call("send_status", { message_id: id }))).receipts[0];
  assertFields(letters(await whole(first, await first.call("inbox", { mark_read: false }))), [{ body: LONG }]);
  assertFields(await first.inbox(), [{ id, bytes: /^0-/ }]);
  await first.send("ann", "So far, so good.", { reply_to: id });
  await first.client.close();
  await until(async () => /No other session/.test(await ann.call("peers")), "bob to leave");

  const bob = await session(w, "bob");
  let { body } = await bob.next();
  await bob.call("peers");
  await w.killServer();
  while (body.length < LONG.length) {
    assertFields(await receipt(), { readAt: null });
    body += (await bob.inbox())[0].body;
  }
  assertFields([body, await bob.inbox(), await receipt()], [LONG, [], { readAt: /\d/ }]);
  assert.match(await bob.fails("inbox", { page: "gone-1" }), /no longer kept/);
});

test("a long ask sends progress, outlasts its host's patience, and its report arrives whole", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  const [model, boss, progress] = [puppets(w), await session(w, "boss"), []];
  const asked = boss.attempt("ask_codex", { prompt: "%%a Write." }, { onprogress: (note) => progress.push(note) });
  await until(() => progress.length, "progress", 15_000);
  await model("a").play({ say: [LONG] });
  let [report] = (await asked).text.split("\n\n[agent-bridge] This message goes on");
  assert.ok(Buffer.byteLength(report) < 40_000);
  for (let parts = await boss.inbox(); parts.length; parts = await boss.inbox()) report += parts[0].body;
  assert.ok(report.includes(LONG));

  const patience = new AbortController();
  const abandoned = boss.attempt("ask_codex", { prompt: "%%b Write." }, { signal: patience.signal });
  await model("b").request();
  patience.abort("Request timed out");
  await assert.rejects(abandoned);
  await boss.call("peers");
  await model("b").play("Late, but here.");
  assertFields(await boss.next(), { body: / done after .*Late, but here/s });
});

test("tools say what they do, and none that spends or decides passes for harmless", async (t) => {
  const { tools } = await (await session(await world(t, { clis: [] }), "ann")).client.listTools();
  const named = (test) => tools.filter(({ annotations }) => test(annotations)).map(({ name }) => name);
  assert.deepEqual(
    named((hints) => hints === undefined),
    [],
  );
  // These are the tools that codex calls without asking.
  assert.deepEqual(
    named((hints) => hints.readOnlyHint || !(hints.destructiveHint || hints.openWorldHint)).join(" "),
    "peers send_status network_status inbox wait_for_message usage_limits list_models resource_slots decisions " +
      "get_conversation list_agents job_diff read_room health",
  );
});

test("mail in a wait that gemini has silently given up on stays unread", async (t) => {
  const w = await world(t, { clis: [] });
  const [ann, gem] = [await session(w, "ann"), await session(w, "gem", { agent: "gemini" })];
  await gem.hook("BeforeAgent");
  const waiting = gem.call("wait_for_message", { mode: "block" });
  await until(async () => /resume_id/.test(await gem.call("peers")), "the wait");
  const id = await ann.send("gem", "Still there?");
  const result = await waiting;
  await gem.call("peers");
  assert.equal(await isRead(ann, id), false);
  const input = JSON.stringify({ session_id: "gem-id", tool_response: { llmContent: [{ text: result }] } });
  await w.run(["hook", "gemini", "AfterTool"], { input });
  assert.equal(await isRead(ann, id), true);
});

test("a front that codex starts for a subagent speaks for the session, and is no session itself", async (t) => {
  const w = await world(t, { clis: [] });
  const [ann, parent] = [await session(w, "ann"), await session(w, "lead", { agent: "codex" })];
  await parent.hook("SessionStart");
  const { client } = await session(w, "lead", { agent: "codex" });
  const _meta = { threadId: "child-id", sessionId: "lead-id" };
  const call = async (name, args) => (await client.callTool({ name, arguments: args, _meta })).content[0].text;
  const id = await ann.send("lead", "For the session.");
  assert.equal(await call("hook_event", { event: "UserPromptSubmit", session_id: "lead-id" }), "{}");
  assert.match(await call("wait_for_message", {}), /For the session.*stays unread/s);
  await call("send", { to: "ann", message: "Seen.", reply_to: id });
  assertFields([await ann.inbox(), await isRead(ann, id)], [[{ from: "lead" }], false]);
  assert.doesNotMatch(await ann.call("send", { to: "*", message: "To all." }), /lead-2/);
  assert.match(await ann.call("send", { to: "codex", message: "To the one." }), /- lead:/);
});

test("two sessions that never use reply_to stop waking each other, until a person speaks", async (t) => {
  const w = await world(t, { clis: [] });
  const pair = { ann: await session(w, "ann"), bob: await session(w, "bob") };
  await pair.bob.hook("SessionStart");
  const hops = [];
  for (let turn = 0; turn < 10; turn++) {
    const [from, to] = turn % 2 ? ["bob", "ann"] : ["ann", "bob"];
    await pair[from].send(to, "And you?");
    assert.deepEqual(await pair[from].hook("Stop"), {});
    // One is woken when idle, and the other kept from stopping.
    if (to === "bob" && turn < 6) {
      assertFields(await w.run(["hook", "claude", "Wait"], { input: '{"session_id": "bob-id"}' }), { code: 2 });
      hops.push(letters((await pair.bob.hook("UserPromptSubmit")).hookSpecificOutput.additionalContext)[0].hop);
      continue;
    }
    const { reason } = await pair[to].hook("Stop");
    if (!reason) break;
    hops.push(letters(reason)[0].hop);
  }
  assert.deepEqual(hops, ["0", "1", "2", "3", "4", "5"]);
  assertFields(await pair.bob.inbox(), [{ hop: "6" }]);

  await pair.ann.hook("UserPromptSubmit");
  await pair.ann.send("bob", "The user has a new question.");
  assertFields(letters((await pair.bob.hook("Stop")).reason), [{ hop: "0" }]);
});

test("a woken session that waits for each answer does not wake the other for ever", async (t) => {
  const w = await world(t, { clis: [] });
  const [ann, bob] = [await session(w, "ann"), await session(w, "bob")];
  await bob.send("ann", "Hello.");
  await ann.hook("Stop");
  const hops = [];
  for (let round = 0; round < 6; round++) {
    await ann.send("bob", "And you?");
    const { reason } = await bob.hook("Stop");
    if (!reason) break;
    await bob.send("ann", "And you?");
    hops.push(letters(reason)[0].hop, (await ann.next()).hop);
  }
  assert.deepEqual(hops, ["1", "2", "3", "4", "5", "6"]);
});

test("a call that a dying server never took is made to the next one, once", async (t) => {
  const w = await world(t, { clis: [] });
  const ann = await session(w, "ann");
  const { pid } = await w.ok("status");
  process.kill(pid, "SIGSTOP");
  const calls = [ann.attempt("send", { to: "bob", message: "Once." }), ann.attempt("peers")];
  // The front answers a ping itself, after it has begun those calls.
  await ann.client.ping().finally(() => process.kill(pid, "SIGKILL"));
  assertFields(await Promise.all(calls), [{ isError: false }, { isError: false }]);
  assertFields(await (await session(w, "bob")).inbox(), [{ body: "Once." }]);
});

test("a room's answers are mailed after a restart and in full, and an escaped mention asks nobody", async (t) => {
  const w = await world(t, { clis: [] });
  for (const name of ["ash", "birch"]) w.apiAgent(name);
  await w.ok("chat", "open", "plan", "--participants", "ash,birch");
  const ann = await session(w, "ann");
  assert.doesNotMatch(await ann.call("post_in_room", { room: "plan", message: "Write \\@ash to ask it." }), /Asked/);

  const answer = `${"Long. ".repeat(2000)}The end.`;
  w.mock.script = ({ body }) => ({ say: [body.model === "ash" ? answer : gate()] });
  assert.match(await ann.call("post_in_room", { room: "plan", message: "@ash @birch Why?" }), /will come as mail/);
  await until(async () => /ash:\n/.test(await ann.call("read_room", { room: "plan" })), "the first answer");
  await w.killServer();
  assertFields(await ann.next({ timeout_sec: 10 }), { from: "convene", body: /The end\..*birch \(failed/s });
});

test("a session's job that the owner resumes reports to that session, and takes its mail meanwhile", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  const [model, boss] = [puppets(w), await session(w, "boss")];
  const started = await boss.call("spawn_codex", { prompt: "%%a Work." });
  const [[job], [, id]] = [started.match(JOB), started.match(/jobs\/(\S+)/)];
  await model("a").play("First report.");
  await boss.next();

  const [atlas] = (await w.link()).match(/^.*?\/s\/[^/]+/);
  const body = new URLSearchParams({ intent: "resume", message: "One more thing." });
  const resume = () => fetch(`${atlas}/jobs/${id}/send`, { method: "POST", body });
  const [once, twice] = await Promise.all([resume(), resume()]);
  assertFields([once.status, twice.url], [200, once.url]);
  await model("a").request();
  assert.match(await boss.call("peers"), RegExp(`${job} .*: running`));
  assert.match(await boss.call("message_subagent", { job, message: "And quince." }), /Delivered live/);
  await model("a").hears(/And quince/);
  await model("a").play("Second report.");
  assertFields(await boss.next(), { from: job, body: /The owner resumed it.*Second report/s });

  const [, second] = once.url.match(/jobs\/([^/#?]+)/);
  assertFields(await w.run(["jobs", "resume", second]), { code: 1, stdout: /nothing new/ });
  assert.match(await boss.call("peers"), RegExp(`${job} .*: done`));
  await w.ok("jobs", "resume", second, "--message", "From a terminal.");
  await model("a").play("Third report.");
  assertFields([await boss.next(), await boss.inbox()], [{ body: /Third report/ }, []]);
});

test("mail between two jobs counts its hops without reply_to", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  const [model, boss] = [puppets(w), await session(w, "boss")];
  const [one, two] = [await boss.spawn("codex", "%%one Work."), await boss.spawn("codex", "%%two Work.")];
  await model("two").start("wait_for_message", { from: one });
  await model("one").call("send", { to: two, message: "Ping." });
  await model("two").hears(/Ping/);
  await model("two").call("send", { to: one, message: "Pong." });
  assertFields(await boss.inbox({ include_quiet: true }), [{ hop: "0" }, { body: "Pong.", hop: "1" }]);
});
