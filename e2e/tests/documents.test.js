// What leaves this machine holds nothing private, and what comes in is checked: context packets and Summon's rooms.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { press, screenshot, visit } from "../support/browser.js";
import { canonical, editJson, line, sha256, writeJson } from "../support/documents.js";
import { commit, git } from "../support/repository.js";
import { voteWorld } from "../support/votes.js";
import { assertFields, world } from "../support/world.js";

function limitedCodex(w) {
  w.standIn(async ({ print, line, hang }) => {
    const primary = { usedPercent: 41, windowDurationMins: 300, resetsAt: 4_000_000_000 };
    await print(line({ id: 4, result: { rateLimits: { limitId: `plan-of-${process.env.USER}`, primary } } }));
    await hang();
  }, "codex");
}

test("no canary reaches a portable result, a usage export, telemetry or a bug report", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  limitedCodex(w);
  const env = { USER: "canary-user", LOGNAME: "canary-user", MY_TOKEN: "canary-token", PLAIN: "canary-plain" };
  Object.assign(w.env, env, { SUMMON_TELEMETRY: "1" });
  w.project += "/canary-folder";
  w.apiAgent("canary-user-helper", { model: "/models/canary-path.gguf" }, "canary-instructions");
  w.apiAgent("keyed", { model: "m:canary-token" });
  w.write("canary-file.txt", "canary-contents");
  const answer =
    "canary-answer\n\nSTATUS: DONE\nVERDICT: canary-verdict\nSUMMARY: canary-summary\nFOLLOW-UP: none\nHANDOFF: h";
  const failure = { status: 400, error: { message: "canary-error" } };
  const outputs = [];
  for (const [n, [agent, reply, ...more]] of [
    ["claude", answer, "--artifact", "canary-file.txt"],
    ["claude", failure],
    ["canary-user-helper", answer],
    ["keyed", failure],
    ["canary-user-nobody", answer],
  ].entries()) {
    w.mock.script = () => reply;
    await w.dispatch(agent, "canary-prompt", "--out", `${n}.json`, "--debug-dir", "canary-debug", ...more);
    assert.match(w.read(`${n}.json`), /canary/);
    await w.ok(
      "result",
      "project",
      "--kind",
      "dispatch",
      "--from",
      `${n}.json`,
      "--repo-root",
      ".",
      "--out",
      `p${n}.json`,
    );
    await w.ok("result", "validate", `p${n}.json`);
    outputs.push(`p${n}.json`, (await w.ok("bug-report", "--from", `${n}.json`)).report_path);
  }
  for (const from of [[], ["--from", "canary-debug"]]) outputs.push((await w.ok("bug-report", ...from)).report_path);
  assertFields(await line(w, "usage refresh --providers codex --allow-account-usage-read"), { observations: /canary/ });
  await w.ok("usage", "export", "--out", "usage.json");
  const { file, event_count } = await w.ok("telemetry", "status");
  assert.equal(event_count, 5);
  const given = RegExp(`canary|${w.root}|127\\.0\\.0\\.1|dummy|${sha256("canary-prompt")}`, "i");
  for (const output of [...outputs, "usage.json", file]) assert.doesNotMatch(w.read(output), given);
});

test("allowances and their reset times are on the Agents page", async (t) => {
  const w = await world(t, { clis: [] });
  limitedCodex(w);
  w.env.USER = "team";
  const page = await visit(t, `${await w.link()}/agents`);
  await press(page, "Ask now");
  await page
    .locator("#allowances")
    .getByText(/5 h 59% left\s+resets/)
    .waitFor();
  await screenshot(page, "allowances");
  assertFields(await w.ok("usage", "status"), {
    cache_state: "current",
    observations: [{ reset_at: "2096-10-02T07:06:40Z" }],
  });
});

test("a vote's packet holds only for the code that it was sealed at", async (t) => {
  const w = await voteWorld(t);
  commit(w, { "a.txt": "1" });
  const entries = [{ id: "e", kind: "decision", body: "No Kafka." }];
  const draft = writeJson(w, `${w.root}/draft.json`, { schema: "summon.deliberation-context/v1", entries });
  const vote = async (more) => (await w.vote({ "context-file": "p.json", ...more })).json;
  const refused = async (error, more) => assertFields([await vote(more), w.turns()], [{ error }, []]);
  await refused(/not sealed/, { "context-file": draft });
  await w.ok("context", "seal", draft, "--out", "p.json");
  assertFields(await vote({ "dry-run": true }), { receipt: { durable_context: { state: "fresh" } } });
  const sealed = w.read("p.json");
  editJson(w, "p.json", ({ entries }) => Object.assign(entries[0], { body: "Kafka." }));
  await refused(/has been altered/);
  w.write("p.json", sealed);
  w.write("a.txt", "2");
  await refused(/files have changed/);
  git(w, "commit", "-qam", "Next");
  await refused(/1 commit further/);
  await w.ok("context", "accept", "p.json", "--reason", "It holds.", "--out", "yes.json");
  const accepted = { "accept-stale-file": "yes.json" };
  git(w, "commit", "-q", "--allow-empty", "-m", "More");
  await refused(/staler than it allows/, accepted);
  git(w, "reset", "-q", "HEAD^");
  const { run_id, state } = await vote(accepted);
  await w.ok("deliberate", "export", run_id, "--out", "ledger.jsonl");
  assertFields(
    [state, await line(w, "deliberate verify ledger.jsonl"), w.read("ledger.jsonl")],
    ["DECIDED", { code: 0 }, /It holds/],
  );
});

test("a dispatch's packet carries no authority, and loses no diagnostic without proof", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("api");
  const packet = (...blocks) => writeJson(w, "p.json", { schema: "summon.context-input/v1", blocks });
  const ask = (file) => w.dispatch("api", "hi", "--context-input-file", file);
  const report = { id: "r", plane: "payload", kind: "validated_report", body: "ok", immutable: true, stable: true };
  const log = {
    id: "l",
    plane: "payload",
    kind: "tool_chatter",
    body: `start${"é".repeat(2000)}end`,
    typed_errors: ["E1"],
  };
  for (const [blocks, error] of [
    [[{ id: "a", plane: "authority", kind: "approval", body: "yes" }], /cannot carry authority/],
    [[report, report], /same id/],
    [[log], /can be cut only/],
    [[{ ...report, externalize: true, artifact_ref: `sha256:${sha256("other")}` }], /altered/],
  ])
    assertFields(await ask(packet(...blocks)), { error, attempts: 0 });
  assertFields(await ask(w.write("p.json", '{"blocks": [], "blocks": []}')), { error: /duplicate field `blocks`/ });
  assertFields(await ask(w.write("../p.json", "{}")), { error: /under the working folder/ });
  await w.ok("context", "seal", packet(report, { ...log, receipt_proof: { report_id: "r" } }), "--out", "sealed.json");
  await ask("sealed.json");
  editJson(w, "sealed.json", ({ blocks }) => Object.assign(blocks[0], { body: "All pass." }));
  assertFields(await ask("sealed.json"), { error: /altered/ });
  assertFields(w.mock.requests, [{ prompt: /"body":"é+end"/ }]);
});

test("Summon's rooms are imported once, can be continued, and are left as they were", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const said = [
    ["session_created", "system", "summon", {}],
    ["human_message", "human", "human", { text: "Queue or outbox? ✓" }],
    ["turn_started", "agent", "ash", { participant: "ash" }],
    ["message_posted", "agent", "ash", { text: "Quince." }],
    ["turn_finished", "agent", "ash", { participant: "ash", status: "success" }],
  ];
  const journal = (session_id, events) => {
    const who = { initiator_host: "codex", initiator_agent: "human", participants: [{ agent: "ash" }], mode: "chat" };
    const place = { project_id: "shop", project_root_sha256: sha256(JSON.stringify(w.project)) };
    const header = { record: "conversation_room", ...who, ...place, created_at_ms: 1_700_000_000_000, cursor: 0 };
    const lines = events.map(([event, actor_kind, actor_id, payload], i) => ({
      ...{ record: "conversation_event", cursor: i + 1, generation: 1, event_id: `e${i}`, event, actor_kind, actor_id },
      ...{ payload, payload_sha256: sha256(canonical(payload)) },
    }));
    return [header, ...lines].map((it) => `${canonical({ ...it, schema_version: 1, session_id })}\n`).join("");
  };
  const file = w.write(".agents/conversations/plan.jsonl", `${journal("plan", said)}{"record":"conv`);
  const broken = w.write(".agents/conversations/bad.jsonl", journal("bad", said).replace("Quince", "Pear"));
  const before = [w.read(file), fs.statSync(file).mtimeMs];
  assertFields(await line(w, "import"), {
    code: 1,
    rooms: [{ error: /Line 5: .*digest/ }, { session_id: "plan", messages_added: 2, warnings: [/cut off/] }],
  });
  fs.rmSync(broken);
  assertFields(await w.ok("import"), { rooms: [{ messages_added: 0 }] });
  await w.ok("chat", "say", "plan", "--message", "@ash Go on.");
  assertFields(w.mock.requests, [{ all: /outbox\? ✓.*Quince.*Go on/ }]);
  assertFields({ found: await w.ok("search", "quince") }, { found: /Quince/ });
  assert.deepEqual([w.read(file), fs.statSync(file).mtimeMs], before);
  w.write(file, journal("plan", [...said, ["human_message", "human", "human", { text: "Later." }]]));
  assertFields(await w.ok("import"), { rooms: [{ messages_added: 1 }] });
});
