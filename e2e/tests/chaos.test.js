// Rooms, councils, votes, manifests and mail at once, while the server is killed at seeded, random moments.
// CHAOS_KILLS and CHAOS_SEED choose how often, and when.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { session } from "../support/bridge.js";
import { asShown, SYNTHESIS, stageOf } from "../support/councils.js";
import { sql } from "../support/database.js";
import { line, writeJson } from "../support/documents.js";
import { ballot, packetOf } from "../support/votes.js";
import { isAlive, processes, until, world } from "../support/world.js";

const [KILLS, SEED] = [Number(process.env.CHAOS_KILLS ?? 6), Number(process.env.CHAOS_SEED ?? 1)];
/** A fresh world follows this many kills, so that the checks stay quick. */
const KILLS_PER_WORLD = 10;
const LAUNCHES_PER_PLAY = 20;

/** A claude that notes its launch, and leaves a process in a session of its own. */
const AGENT = `#!/bin/sh
read -r line; echo "$line" >> "$HOME/launches"
setsid sleep 600 & echo $$ $! >> "$HOME/pids"
sleep 0.1; echo '{"type":"result","is_error":false,"result":"Done.","session_id":"s"}'`;

const launches = (w) => w.mock.requests.length + w.read(`${w.home}/launches`).split("\n").length - 1;

function seeded(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

async function stage(t, random) {
  const w = await world(t, { clis: [] });
  fs.writeFileSync(
    `${w.root}/bin/claude`,
    AGENT.replace("setsid", process.platform === "linux" ? "/usr/bin/setsid" : ""),
    { mode: 0o755 },
  );
  for (const name of ["ash", "birch", "cedar"]) w.apiAgent(name);
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  w.mock.script = (request) => {
    const text = packetOf(request) ? ballot("a") : { review: asShown(request), chair: SYNTHESIS }[stageOf(request)];
    return { say: [sleep(random() * 150), text ?? "An idea."] };
  };
  for (const file of ["launches", "pids"]) w.write(`${w.home}/${file}`, "");
  await w.ok("chat", "open", "r", "--participants", "ash,claude");
  return Object.assign(w, { ann: await session(w, "ann"), acknowledged: { posts: [], mail: [], answers: [] } });
}

/** One of everything. What is acknowledged is noted, and a failure is what a crash may cause. */
function play(w, tag) {
  const { posts, mail, answers } = w.acknowledged;
  const jobs = Array.from({ length: 8 }, (_, i) => ({ agent: i % 2 ? "claude" : "ash", prompt: `Job ${tag}.${i}` }));
  const manifest = [
    "manifest",
    writeJson(w, `${w.root}/${tag}.json`, jobs),
    "--results-dir",
    `${w.root}/results-${tag}`,
  ];
  const vote = "--seats ash,birch,cedar --options a,b --quorum 2/3 --rounds 1 --max-attempts 30 --deadline 30m";
  const repeat = async (times, step) => {
    for (let i = 0; i < times; i++) await step(`${tag}.${i}`);
  };
  const all = Promise.all([
    repeat(4, async (text) => (await line(w, `chat post r --message ${text}`)).code === 0 && posts.push(text)),
    repeat(2, async (text) =>
      answers.push(...((await line(w, "chat say r --message", `@all ${text}`)).messages ?? [])),
    ),
    repeat(20, async (message) => {
      const message_id = randomUUID();
      if (!(await w.ann.attempt("send", { to: "bob", message, message_id })).isError) mail.push(message_id);
      await sleep(30);
    }),
    line(w, `council --question Council-${tag} --members ash,birch --chairman cedar --rounds 2`),
    line(w, `deliberate --question Vote-${tag} ${vote} --text-only-consent ash,birch,cedar`),
    w.run(manifest),
  ]);
  return { all, manifest };
}

/** As a user would, after the crash. */
async function finish(w, manifest) {
  const { code, stdout } = await w.run(manifest);
  assert.equal(code, 0, stdout);
  for (const { id } of sql(w, "SELECT id FROM runs WHERE kind = 'council' AND state != 'finished'"))
    await w.ok("council", "resume", id);
  for (const { id } of sql(w, "SELECT id FROM runs WHERE kind = 'deliberation' AND ended_ms IS NULL")) {
    const { state } = await line(w, `deliberate resume ${id} --retry-indeterminate`);
    assert.equal(state ?? (await line(w, `deliberate resume ${id}`)).state, "DECIDED");
  }
}

async function check(w) {
  const none = (query, what) => assert.deepEqual(sql(w, query), [], what);
  const column = (query) => sql(w, query).map((row) => Object.values(row)[0]);
  const { posts, mail, answers } = w.acknowledged;
  for (const [acknowledged, query] of [
    [posts, "SELECT text FROM messages"],
    [mail, "SELECT id FROM mail"],
    [
      answers.filter(({ status }) => status === "success").map(({ turn_id }) => turn_id),
      "SELECT id FROM turns WHERE state = 'success'",
    ],
  ]) {
    const stored = column(query);
    for (const it of acknowledged)
      assert.equal(stored.filter((other) => other === it).length, 1, `${it} is stored once`);
  }

  const sameWork = `SELECT turns.seq, state, started_ms, receipt ->> 'agent' AS agent,
    coalesce((SELECT jobs.run || coalesce(key ->> '$.inputs.stage', '') FROM jobs JOIN steps ON steps.run = jobs.run AND number = step
              WHERE jobs.id = turns.id AND is_sealed),
             (SELECT question FROM messages WHERE turn = id), receipt ->> 'prompt_sha256') AS work FROM turns`;
  none(
    `WITH runs AS (${sameWork}) SELECT later.* FROM runs done JOIN runs later USING (agent, work)
     WHERE done.state = 'success' AND later.seq > done.seq AND later.started_ms IS NOT NULL`,
    "no finished turn ran again",
  );
  assert.ok(
    launches(w) <= column("SELECT count(*) FROM turns WHERE started_ms IS NOT NULL")[0],
    "every launch is on record",
  );
  none(
    `SELECT id FROM turns WHERE ending IS NULL UNION ALL SELECT id FROM jobs WHERE NOT has_ended
     UNION ALL SELECT run FROM steps WHERE NOT has_ended UNION ALL SELECT turn FROM messages WHERE posted IS NULL
     UNION ALL SELECT id FROM runs WHERE state = 'running'`,
    "nothing is still running",
  );
  const pids = w.read(`${w.home}/pids`).split(/\s+/).map(Number);
  await until(
    () => !processes().some(({ pid, program }) => pids.includes(pid) && /^(sleep|\/bin\/sh)$/.test(program)),
    "every process to end",
  );
  assert.deepEqual(column("PRAGMA integrity_check"), ["ok"]);
  none("PRAGMA foreign_key_check");
}

for (let done = 0; done < KILLS; done += KILLS_PER_WORLD) {
  const kills = Math.min(KILLS_PER_WORLD, KILLS - done);
  test(`seed ${SEED}, kills ${done + 1} to ${done + kills}: nothing is lost, repeated or left running`, async (t) => {
    const [moments, w] = [seeded(SEED * 7919 + done), await stage(t, seeded(SEED))];
    for (let kill = 0; kill < kills; kill++) {
      const { pid } = await w.ok("status");
      // Counted in launches, so that the kills fall among them on a fast machine as on a slow one.
      const moment = launches(w) + Math.floor(moments() * LAUNCHES_PER_PLAY);
      const { all, manifest } = play(w, `k${kill}`);
      await until(() => launches(w) >= moment, "that many launches");
      await sleep(moments() * 80);
      process.kill(pid, "SIGKILL");
      await until(() => !isAlive(pid), "the server to die");
      await all;
      await finish(w, manifest);
      await until(async () => (await w.ok("status")).live_turns === 0, "the room to be quiet");
      await check(w);
    }
    const states = sql(w, "SELECT state, count(*) AS count FROM turns GROUP BY state");
    t.diagnostic(states.map(({ state, count }) => `${count} ${state}`).join(", "));
    assert.ok(kills < 5 || states.some(({ state }) => state === "interrupted"), "some kill fell during a turn");
  });
}
