// While a council's or a vote's agents are at work, nothing in the project says who they are or what they have said.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { councilWorld, FAILURE } from "../support/councils.js";
import { readJson } from "../support/documents.js";
import { ballot, packetOf, voteWorld } from "../support/votes.js";
import { assertFields } from "../support/world.js";

/** Notes, at each call of the model, all that an agent could read in the project's `results` folder. */
function watchResults(w) {
  const [seen, script] = [[], w.mock.script];
  const folder = `${w.project}/results`;
  w.mock.script = (request) => {
    const names = fs.readdirSync(folder, { recursive: true });
    const files = names.filter((name) => fs.statSync(`${folder}/${name}`).isFile());
    seen.push(files.map((name) => `${name}: ${w.read(`${folder}/${name}`)}`).join("\n"));
    return script(request);
  };
  return seen;
}

test("a council's files in the project hold no name or position during any stage, even after a pause or an end", async (t) => {
  const w = await councilWorld(t);
  const seen = watchResults(w);
  w.replies = { chair: FAILURE };
  const files = ["--out", "results/out.json", "--run-dir", "results"];
  const { run_id, run_dir } = (await w.convene("--rounds", "2", "--pause", ...files)).json;
  assertFields(readJson(w, "results/out.json"), { status: "paused", members: /Idea number 1/ });
  await w.ok("council", "resume", run_id);
  await w.run(["council", "resume", run_id]);
  w.replies = {};
  assertFields(await w.ok("council", "chair", run_id, "pine"), { status: "success", generation: 2 });

  assert.equal(seen.length, 8);
  for (const text of seen) {
    assert.match(text, RegExp(`^out.json: .*${run_id}.*"sealed":true`));
    assert.doesNotMatch(text, /ash|birch|cedar|Idea number/);
  }
  assertFields(readJson(w, "results/out.json"), { status: "success", sealed: undefined, members: { length: 3 } });
  for (const name of ["g1-r1-ash.json", "journal-g1.jsonl", "g2-chairman.json"]) assert.ok(w.has(`${run_dir}/${name}`));
});

test("a vote's files in the project hold no name or ballot until it ends", async (t) => {
  const w = await voteWorld(t);
  const seen = watchResults(w);
  w.replies = { "1 ash": ballot("queue"), "1 birch": ballot("log") };
  const { json } = await w.vote({ rounds: 2, "max-attempts": 6, out: "results/out.json", "run-dir": "results" });
  assert.deepEqual([packetOf(w.mock.requests.at(-1)).round, seen.length], [2, 6]);
  for (const text of seen) assert.doesNotMatch(text, /ash|birch|cedar|safer|queue/);
  assertFields(readJson(w, "results/out.json"), { state: "DECIDED", decision_option: "outbox" });
  assertFields(await w.ok("deliberate", "verify", `${json.run_dir}/ledger.jsonl`), { head: json.head });
});
