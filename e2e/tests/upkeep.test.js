// Backups, what earlier versions stored, and pruning.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { session } from "../support/bridge.js";
import { sql } from "../support/database.js";
import { approvedLane, line, readJson } from "../support/documents.js";
import { makeHistory } from "../support/history.js";
import { assertFields, E2E, until, world } from "../support/world.js";

async function assertShown(w, pages) {
  const [base] = (await w.link()).split("/projects/");
  for (const [path, words] of Object.entries(pages)) {
    const response = await fetch(base + path);
    assert.ok(response.ok && (await response.text()).includes(words), `${path} shows ${words}`);
  }
}

const FIXTURES = fs.readdirSync(`${E2E}/fixtures`).filter((name) => name.endsWith(".zip"));

test("the current format has a fixture", () => {
  assert.ok(
    FIXTURES.includes(`format-${fs.readdirSync(`${E2E}/../migrations`).length}.zip`),
    "run e2e/fixtures/make.js",
  );
});

for (const name of FIXTURES) {
  test(`${name} opens whole`, async (t) => {
    const w = await world(t, { clis: [] });
    await w.ok("restore", `${E2E}/fixtures/${name}`);
    await assertShown(w, readJson(w, `${E2E}/fixtures/${name.replace("zip", "json")}`));
    await w.ok(
      "deliberate",
      "export",
      sql(w, "SELECT id FROM runs WHERE kind = 'deliberation'")[0].id,
      "--out",
      "ledger.jsonl",
    );
    await w.ok("deliberate", "verify", "ledger.jsonl");
    const implementations = sql(w, "SELECT run FROM implementations");
    assertFields(await w.ok("jobs", "list"), { total: 3 + implementations.length });
  });
}

test("a backup that is taken during work is one sound moment, and a restore loses nothing that it replaces", async (t) => {
  const w = await world(t, { clis: [] });
  const pages = await makeHistory(w);
  w.write(`${w.state}/agents/mine.md`, "Mine.");
  const [lane, hold] = [await approvedLane(w, "l", "--seats ash"), gate()];
  const [requests, ann] = [w.mock.requests.length, await session(w, "ann")];
  w.mock.script = () => ({ say: [hold, "Late."] });
  const late = w.dispatch("ash", "Slow.", "--out", "late.json");
  await until(() => w.mock.requests.length > requests, "the request");
  let [isWriting, sent] = [true, 0];
  const writer = (async () => {
    while (isWriting) await ann.send("bob", `Number ${++sent}`);
  })();
  await until(() => sent > 20, "some mail");
  await w.ok("backup", "b.zip");
  isWriting = false;
  hold.open();
  const [{ job_id }] = await Promise.all([late, writer]);
  await ann.client.close();
  assert.equal(fs.statSync(`${w.project}/b.zip`).mode & 0o777, 0o600);
  assertFields(
    [await line(w, "backup b.zip"), await line(w, "restore b.zip")],
    [{ error: /exists|already/ }, { error: /is running/ }],
  );

  await w.ok("stop");
  fs.writeFileSync(`${w.project}/cut.zip`, fs.readFileSync(`${w.project}/b.zip`).fill(7, 2000, 3000));
  for (const file of ["cut.zip", "late.json", "none"])
    assertFields(await line(w, "restore", file), { hints: /Nothing was changed/ });
  w.write(`${w.state}/agents/mine.md`, "Changed.");
  const { replaced } = await w.ok("restore", "b.zip");
  assert.deepEqual([w.read(`${w.state}/agents/mine.md`), w.read(`${replaced}/agents/mine.md`)], ["Mine.", "Changed."]);
  await assertShown(w, Object.fromEntries(Object.entries(pages).filter(([path]) => !path.endsWith("peers"))));
  const numbers = sql(w, "SELECT body FROM mail JOIN deliveries ON seq = mail WHERE body LIKE 'Number%' ORDER BY seq");
  assert.ok(numbers.length >= 20 && numbers.every(({ body }, i) => body === `Number ${i + 1}`));
  assertFields(
    [await w.ok("jobs", "status", job_id), readJson(w, "late.json"), await lane.run()],
    [{ error_kind: "interrupted" }, { result: "Late." }, { error: /key is gone/ }],
  );
});

test("prune removes old jobs and read mail, and keeps what is recent, unread, unapplied or a record", async (t) => {
  const w = await world(t, { clis: [] });
  const pages = await makeHistory(w);
  const kept = await w.dispatch("claude", "echo a > a.txt", "--worktree");
  const old = await w.dispatch("ash", `Bullace. ${"padding ".repeat(10_000)}`, "--background");
  await w.ok("jobs", "wait", old.job_id);
  const continued = await w.dispatch("ash", "Begun long ago.");
  sql(w, "UPDATE turns SET queued_ms = 1, ending = json_set(ending, '$.at_ms', 2)");
  sql(w, "UPDATE mail SET at_ms = 1");
  const recent = await w.dispatch("ash", "Go on.", "--resume", continued.session_id);

  assertFields(await line(w, "prune --older-than 2h"), { error: /at least 1d/ });
  const counts = { jobs: 4, mail: 1 };
  assertFields([await line(w, "prune --older-than 30d --dry-run"), await w.ok("jobs", "list")], [counts, { total: 8 }]);
  assertFields(
    [await line(w, "prune --older-than 30d"), await line(w, "prune --older-than 30d")],
    [counts, { jobs: 0, raw_outputs: 0 }],
  );
  const left = [recent, continued, kept].map(({ job_id }) => ({ job_id }));
  assertFields(await w.ok("jobs", "list"), { jobs: [...left, { title: /pear/ }] });
  assertFields(
    [await w.ok("search", "bullace"), w.has(old.result_file), sql(w, "PRAGMA foreign_key_check")],
    [{ results: [] }, false, []],
  );
  assert.ok(!w.read(`${w.state}/convene.db`).includes("padding padding"));
  await assertShown(w, Object.fromEntries(Object.entries(pages).filter(([path]) => !path.startsWith("/jobs/"))));
  await w.ok("jobs", "apply", kept.job_id);
  assertFields(await w.ok("search", "go on"), { results: /Go on/ });
});
