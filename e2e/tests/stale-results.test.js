// An earlier answer is used again only when the code is known to be the same.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { councilWorld } from "../support/councils.js";
import { writeJson } from "../support/documents.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields, world } from "../support/world.js";

/** `w.runs(...)` dispatches with `--out`, and `w.manifest()` runs two jobs. Each gives the number of turns paid for. */
async function paying(t) {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  writeJson(w, "m.json", { defaults: { agent: "ash" }, jobs: [{ prompt: "One?" }, { prompt: "Two?" }] });
  const turnsOf = async (...args) => {
    const before = w.mock.requests.length;
    w.last = await w.ok(...args);
    return w.mock.requests.length - before;
  };
  w.runs = (...more) => turnsOf("dispatch", "--agent", "ash", "--prompt", "Is it right?", "--out", "out.json", ...more);
  w.manifest = (...more) => turnsOf("manifest", "m.json", ...more);
  return w;
}

test("outside git, an answer stands until a file changes", async (t) => {
  const w = await paying(t);
  fs.rmSync(`${w.project}/.git`, { recursive: true });
  w.write("docs/a.txt", "one");
  assert.deepEqual([await w.runs(), await w.manifest(), await w.runs(), await w.manifest()], [1, 2, 0, 0]);
  w.write("docs/a.txt", "two");
  assert.deepEqual([await w.runs(), await w.manifest(), await w.runs(), await w.manifest()], [1, 2, 0, 0]);
  fs.rmSync(`${w.project}/.agents/results/ash-001.json`);
  assert.equal(await w.manifest(), 1);
});

test("when git cannot give the status, no answer is used again", async (t) => {
  const w = await paying(t);
  commit(w, { "a.txt": "one" });
  w.write(".git/index", "damaged");
  assert.deepEqual([await w.runs(), await w.runs()], [1, 1]);
  assertFields(w.last, { warnings: /could not be checked/ });
  assert.deepEqual([await w.manifest(), await w.manifest()], [2, 2]);
  assertFields(w.last, { warnings: /could not be checked.*--keep-results/ });
  assert.equal(await w.manifest("--keep-results"), 0);
});

test("a folder that git ignores is fingerprinted too, and a manifest's results are not left untracked", async (t) => {
  const w = await paying(t);
  commit(w, { ".gitignore": "notes/\n", "notes/a.txt": "one" });
  await w.manifest();
  assert.equal(git(w, "status", "--porcelain"), "");
  const inNotes = ["--cwd", "notes", "--agents-dir", ".agents"];
  assert.deepEqual([await w.runs(...inNotes), await w.runs(...inNotes)], [1, 0]);
  w.write("notes/a.txt", "two");
  assert.equal(await w.runs(...inNotes), 1);
});

test("an answer does not outlast a change in a read root", async (t) => {
  const w = await world(t, { clis: [] });
  shellAgent(w);
  const file = w.write(`${w.home}/specs/a.txt`, "one");
  const flags = ["--max-permission", "read-only", "--read-root", `${w.home}/specs`, "--out", "out.json"];
  const ask = () => w.dispatch("claude", `cat ${file}`, ...flags);
  assertFields([await ask(), await ask()], [{ result: "one" }, { skipped: true }]);
  w.write(file, "two");
  assertFields(await ask(), { result: "two" });
});

test("outside git, a council's resume repeats its turns once a file has changed", async (t) => {
  const w = await councilWorld(t);
  fs.rmSync(`${w.project}/.git`, { recursive: true });
  const { run_id } = (await w.convene("--out", "out.json")).json;
  await w.ok("council", "resume", run_id);
  assert.equal(w.turns().length, 4);
  w.write("a.txt", "new");
  await w.ok("council", "resume", run_id);
  assert.equal(w.turns().length, 8);
});

test("an answer does not outlast an edit to a file that git is told not to look at", async (t) => {
  const w = await paying(t);
  commit(w, { skipped: "one", assumed: "one" });
  git(w, "update-index", "--skip-worktree", "skipped");
  git(w, "update-index", "--assume-unchanged", "assumed");
  assert.deepEqual([await w.runs(), await w.runs()], [1, 0]);
  for (const file of ["skipped", "assumed"]) {
    w.write(file, "two");
    assert.deepEqual([await w.runs(), await w.runs()], [1, 0], file);
  }
});

test("an answer falls with a worktree that is discarded unapplied", async (t) => {
  const w = await world(t, { clis: [] });
  shellAgent(w);
  commit(w);
  const ask = () => w.dispatch("claude", "touch made", "--worktree", "--out", `${w.home}/out.json`);
  await w.ok("jobs", "discard", (await ask()).job_id);
  const again = await ask();
  assert.ok(w.has(`${again.worktree.path}/made`));
  for (const action of ["apply", "discard"]) await w.ok("jobs", action, again.job_id);
  assertFields(await ask(), { skipped: true });
});
