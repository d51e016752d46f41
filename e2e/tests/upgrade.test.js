// Work that a released Convene left unfinished goes on in this one. e2e/fixtures/crash.js makes the fixtures.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { session } from "../support/bridge.js";
import { exportLedger, fixtureWorld, printAll, unpack } from "../support/crash-fixture.js";
import { line, readJson } from "../support/documents.js";
import { lines } from "../support/worktrees.js";
import { assertFields, E2E } from "../support/world.js";

const skip = fs.realpathSync("/var/tmp") !== "/var/tmp" && "the fixtures' folder has another path here";

const ABOUT_THE_BINARY = /\/summon\/(version|scripts_sha256)$/;

/** The server takes another port if its last one is in use. */
const withoutPort = (value) => (typeof value === "string" ? value.replace(/127\.0\.0\.1:\d+/, "127.0.0.1") : value);

/** Describes each field of `expected` that `actual` lacks or has with another value. `actual` may have more fields. */
function differences(actual, expected, path = "") {
  if (ABOUT_THE_BINARY.test(path) && typeof actual === "string") return [];
  if (!actual || !expected || typeof expected !== "object") {
    return withoutPort(actual) === withoutPort(expected)
      ? []
      : [`${path} was ${JSON.stringify(expected)}, and is ${JSON.stringify(actual)}`];
  }
  if (Array.isArray(expected) && actual.length !== expected.length) {
    return [`${path} had ${expected.length} items, and is ${JSON.stringify(actual)}`];
  }
  return Object.keys(expected).flatMap((key) => differences(actual[key], expected[key], `${path}/${key}`));
}

/** A ledger's last line is a trailer, which a longer ledger replaces. */
const entriesOf = (ledger) => ledger.replace(/.*\n$/, "");

async function votesGoOn(w, { ids, ledgers }) {
  for (const id of [ids.finishedVote, ids.waitingVote]) assert.equal(await exportLedger(w, id), ledgers[id]);
  assertFields(await line(w, "deliberate approve", ids.waitingVote), { code: 0, state: "DECIDED" });
  assertFields(await line(w, "deliberate resume", ids.cutVote), { code: 1, error_kind: "uncertain_spend" });
  assert.deepEqual(w.newCalls(), []);

  assertFields(await line(w, "deliberate resume --retry-indeterminate", ids.cutVote), {
    code: 0,
    state: "DECIDED",
    decision_option: "outbox",
    turns_started: 4,
  });
  assert.deepEqual(w.newCalls(), ["cut-vote ballot birch"]);
  for (const id of [ids.waitingVote, ids.cutVote]) {
    const entries = entriesOf(ledgers[id]);
    assert.equal((await exportLedger(w, id)).slice(0, entries.length), entries);
  }
}

async function councilsGoOn(w, { ids }) {
  const resume = async (id) => {
    assertFields(await line(w, "council resume", id), { code: 0, run_id: id });
    return w.newCalls().map((call) => call.replace(/^\S+ /, ""));
  };
  assert.deepEqual(await resume(ids.finishedCouncil), []);
  assert.deepEqual(await resume(ids.cutCouncil), ["chair oak", "review birch"]);
  assertFields(readJson(w, "../council.json"), { status: "success", council_state: "final", ranking_balanced: true });
  assert.deepEqual(await resume(ids.pausedCouncil), ["review ash", "review birch", "review claude"]);
  assert.deepEqual(await resume(ids.pausedCouncil), ["chair oak"]);
  assert.deepEqual(await resume(ids.mailedCouncil), ["chair oak"]);
  for (const { state } of (await w.ok("council", "list")).councils) assert.equal(state, "finished");
}

async function manifestsGoOn(w) {
  assertFields(await line(w, "manifest ../finished.json"), { code: 0, skipped: ["one", "two"] });
  assertFields(await line(w, "manifest ../half.json"), { code: 0, succeeded: 4, skipped: ["plan", "lint"] });
  assert.deepEqual(w.newCalls(), ["build", "ship"]);
}

async function reportsArrive(w, { ids }) {
  const boss = await session(w, "boss");
  assertFields(await boss.next({ from: ids.reportedSubagent }), { body: /done.*Answer of reported-subagent/s });
  assertFields(await boss.next({ from: ids.cutSubagent }), { body: /interrupted/ });
  assertFields(await boss.next({ from: "convene" }), { body: RegExp(ids.mailedCouncil) });
  assert.deepEqual([await boss.inbox(), w.newCalls()], [[], []]);

  await boss.call("message_subagent", { job: ids.cutSubagent, message: "[[cut-subagent]] Go on." });
  assertFields(await boss.next({ from: ids.cutSubagent }), { body: /done.*Answer of cut-subagent/s });
  assert.deepEqual(w.newCalls(), ["cut-subagent"]);
}

async function worktreeApplies(w, { ids }) {
  w.write("notes.txt", lines(1, "mine"));
  assertFields(await line(w, "jobs apply", ids.worktreeJob), { code: 0, status: "applied" });
  assert.deepEqual([w.read("notes.txt"), w.read("added.txt")], [lines("theirs", "mine"), "New.\n"]);
}

async function everythingGoesOn(w, expected) {
  // The worktree is last, since a change to the code makes earlier answers stale.
  for (const step of [reportsArrive, votesGoOn, councilsGoOn, manifestsGoOn, worktreeApplies]) await step(w, expected);
}

for (const name of ["format-10"]) {
  const archive = `${E2E}/fixtures/${name}.tar.gz`;

  test(`${name}: every field that was printed is printed still, with the same value`, { skip }, async (t) => {
    const w = await fixtureWorld(t);
    const { printed } = unpack(w, archive);
    await w.link();
    assert.deepEqual(differences(await printAll(w, Object.keys(printed)), printed), []);
    assert.deepEqual(w.newCalls(), []);
  });

  test(`${name}: what a crash cut off goes on, and no finished turn is repeated`, { skip }, async (t) => {
    const w = await fixtureWorld(t);
    await everythingGoesOn(w, unpack(w, archive));
  });

  test(`${name}: so does a backup that was taken just before the crash`, { skip }, async (t) => {
    const w = await fixtureWorld(t);
    const expected = unpack(w, archive);
    await w.ok("restore", "../backup.zip");
    await everythingGoesOn(w, expected);
  });
}
