// Applying and discarding a worktree when things go wrong: a crash, an undo, work that no diff holds.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { visit } from "../support/browser.js";
import { commit, git } from "../support/repository.js";
import { jobLink, jobs, jobThatWrote, lines, worldWith } from "../support/worktrees.js";
import { assertFields, descendants, E2E, isAlive, until, which } from "../support/world.js";

const mode = (w, file) => fs.statSync(`${w.project}/${file}`).mode & 0o777;
const copiesLeft = (w) => fs.readdirSync(`${w.project}/.git`).filter((name) => name.startsWith("convene-apply"));

async function crash(pid, others) {
  for (const each of [pid, ...others]) {
    try {
      process.kill(each, "SIGKILL");
    } catch (error) {
      assert.equal(error.code, "ESRCH");
    }
  }
  await until(() => !isAlive(pid), "the server to die");
}

/** Keeps the server from writing, until the function that this gives is called. */
async function lockDatabase(w) {
  const script = `globalThis.db = new (require("node:sqlite").DatabaseSync)(process.argv[1], { timeout: 10000 });
    db.exec("BEGIN IMMEDIATE"); console.log("locked"); process.stdin.resume()`;
  const holder = spawn(`${E2E}/node_modules/.bin/node`, ["--no-warnings", "-e", script, `${w.state}/convene.db`]);
  w.children.push(holder);
  await once(holder.stdout, "data");
  return () => {
    holder.stdin.end();
    return once(holder, "exit");
  };
}

/** Makes git wait whenever it writes `file` for the checkout. Gives a function that waits until it does, and one that lets it go on. */
function pauseAt(w, file) {
  const [waiting, hold] = [`${w.home}/waiting`, w.write(`${w.home}/hold`, "")];
  w.write(".git/info/attributes", `${file} filter=pause`);
  const wait = `touch ${waiting}; while [ -e ${hold} ]; do sleep 0.02; done`;
  git(w, "config", "filter.pause.smudge", `if [ "$PWD" = ${w.project} ]; then ${wait}; fi; cat`);
  return { reached: () => until(() => w.has(waiting), "git to write the file"), release: () => fs.rmSync(hold) };
}

test("a crash while files are written leaves each whole and private, and the next start finishes the apply", async (t) => {
  const names = Array.from({ length: 300 }, (_, n) => `f${String(n).padStart(3, "0")}`);
  const all = (contents) => Object.fromEntries(names.map((name) => [name, contents]));
  const w = await worldWith(t, all(lines(1, 8)));
  const job = await jobThatWrote(w, { ...all(lines("theirs", 8)), added: "new" });
  for (const name of names) fs.chmodSync(w.write(name, lines(1, "mine")), 0o600);
  const { pid } = await w.ok("status");
  const pause = pauseAt(w, "added");
  const applying = jobs(w, "apply", job.id);
  await pause.reached();
  // However late the crash comes, the server cannot have recorded the apply.
  const unlock = await lockDatabase(w);
  const gits = descendants(pid);
  pause.release();
  const deadline = Date.now() + 20_000;
  while (!w.has("added")) assert.ok(Date.now() < deadline, "no file was written");
  await crash(pid, gits);
  await unlock();
  await applying;

  for (const name of names) {
    assert.ok([lines(1, "mine"), lines("theirs", "mine")].includes(w.read(name)), name);
    assert.equal(mode(w, name), 0o600, name);
  }
  assert.match((await w.run(["jobs", "list"])).stderr, /Applying job \w+ to \S+ was cut off. It has now been finished/);
  for (const name of names) assert.deepEqual([w.read(name), mode(w, name)], [lines("theirs", "mine"), 0o600]);
  assertFields(await w.ok("status"), { notices: [/has now been finished/] });
  assertFields(await jobs(w, "status", job.id), { worktree_state: "applied" });
  assert.match(await (await fetch(await jobLink(w, job.id))).text(), /has now been finished/);
  assertFields(await jobs(w, "apply", job.id), { code: 0, status: "unchanged" });
  assert.deepEqual(copiesLeft(w), []);
});

test("a crash, a save or a stop while an apply is being prepared costs the user nothing", async (t) => {
  const w = await worldWith(t, { a: lines(1, 8), z: lines(1, 8) });
  const job = await jobThatWrote(w, { a: lines("theirs", 8), m: "new", z: lines("theirs", 8) });
  const begin = async () => {
    fs.rmSync(`${w.home}/waiting`, { force: true });
    const pause = pauseAt(w, "m");
    const applying = jobs(w, "apply", job.id);
    await pause.reached();
    return { applying, release: pause.release };
  };
  const files = () => [w.read("a"), w.has("m"), w.read("z")];

  const crashed = await begin();
  const { pid } = await w.ok("status");
  await crash(pid, descendants(pid));
  await crashed.applying;
  assert.deepEqual(files(), [lines(1, 8), false, lines(1, 8)]);
  assert.match((await w.run(["jobs", "list"])).stderr, /was cut off. It had changed none of your files/);
  assert.deepEqual(copiesLeft(w), []);

  const overtaken = await begin();
  w.write("z", lines(1, "saved"));
  overtaken.release();
  assertFields(await overtaken.applying, { code: 1, error: /z was edited in the meantime/, hints: /put back/ });
  assert.deepEqual(files(), [lines(1, 8), false, lines(1, "saved")]);

  const stopped = await begin();
  const stopping = w.ok("stop");
  await until(() => !w.has(`${w.state}/server.sock`), "the server to begin stopping");
  stopped.release();
  await stopping;
  assert.deepEqual(files(), [lines("theirs", 8), true, lines("theirs", "saved")]);
});

test("an apply that was undone is brought again, whatever else the user has edited or committed", async (t) => {
  const w = await worldWith(t, { a: lines(1, 8), b: lines(1, 8), same: "old" });
  const job = await jobThatWrote(w, { a: lines("theirs", 8), b: lines("theirs", 8), same: "new" });
  commit(w, { a: lines(1, "committed"), same: "new" });
  assertFields(await jobs(w, "apply", job.id), { files: ["a", "b"] });
  git(w, "checkout", ".");
  w.write("b", lines(1, "edited"));
  assertFields(await jobs(w, "apply", job.id), { code: 0, status: "applied", files: ["a", "b"] });
  assert.deepEqual([w.read("a"), w.read("b")], [lines("theirs", "committed"), lines("theirs", "edited")]);

  // Editing what was applied, or undoing part of it, is the user's own choice.
  w.write("a", lines("theirs, improved", "committed"));
  w.write("b", lines(1, "edited"));
  assertFields(await jobs(w, "apply", job.id), { code: 0, status: "unchanged", undone: ["b"] });

  // A later apply is undone apart from an earlier one that was committed.
  commit(w);
  w.write(`${job.path}/c`, "more");
  assertFields(await jobs(w, "apply", job.id), { files: ["c"] });
  git(w, "clean", "-fq");
  assertFields(await jobs(w, "apply", job.id), { files: ["c"] });

  // An edit that stands in its way is a conflict, and the job no longer counts as applied.
  git(w, "clean", "-fq");
  w.write("a", lines(1, "committed").replace("2", "next line"));
  assertFields(await jobs(w, "apply", job.id), { code: 1, conflicts: ["a"] });
  assertFields(await jobs(w, "status", job.id), { worktree_state: "unapplied" });
});

test("an apply reads none of the user's other files, and follows a rename on either side", async (t) => {
  const w = await worldWith(t, { moved: lines(1, 8), secret: lines("s", "t"), other: "other" });
  const job = await jobThatWrote(w, { moved: lines("theirs", 8) });
  fs.renameSync(`${job.path}/secret`, `${job.path}/renamed`);
  git(w, "mv", "moved", "elsewhere");
  fs.chmodSync(`${w.project}/secret`, 0o600);
  w.write("other", "edited");
  w.write(".git/info/attributes", "/other filter=watch");
  git(w, "config", "filter.watch.clean", `[ "$PWD" != ${w.project} ] || touch ${w.home}/read; cat`);
  assertFields(await jobs(w, "apply", job.id), { files: ["elsewhere", "renamed", "secret"] });
  assert.deepEqual([w.read("elsewhere"), mode(w, "renamed")], [lines("theirs", 8), 0o600]);
  assert.equal(w.has(`${w.home}/read`), false);
});

test("a file that the job only stops tracking is not deleted", async (t) => {
  const w = await worldWith(t, { ".env": "KEY=1", "conf/local": "mine", gone: "gone" });
  const job = await jobThatWrote(w, { ".gitignore": ".env\nconf/\ngone\n" });
  git(w, "-C", job.path, "rm", "-qr", "--cached", ".env", "conf");
  git(w, "-C", job.path, "rm", "-q", "gone");
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: [".gitignore", "gone"], ignored: [] });
  assert.deepEqual([w.read(".env"), w.read("conf/local")], ["KEY=1", "mine"]);
});

test("ignored files are named, and a discard keeps them and any commits, but not dependencies", async (t) => {
  const w = await worldWith(t, { a: "a", ".gitignore": "out\nnode_modules\n__pycache__\n" });
  const caches = { "node_modules/x/index.js": "", "src/__pycache__/a.pyc": "" };
  const job = await jobThatWrote(w, { a: "theirs", "out/report.md": "Findings", ...caches });
  w.write(`${job.path}/mine`, "mine");
  git(w, "-C", job.path, "add", "mine");
  git(w, "-C", job.path, "commit", "-qm", "My own commit");
  assert.match((await w.run(["jobs", "diff", job.id])).stderr, /not applied: out\/report.md\.\n/);
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: ["a", "mine"], ignored: ["out/report.md"] });

  const page = await visit(t, await jobLink(w, job.id));
  await page.locator("#changes").getByText("not applied: out/report.md").waitFor();
  const { code, kept, branch_removed } = await jobs(w, "discard", job.id);
  assert.deepEqual([code, branch_removed, w.has(job.path)], [0, true, false]);
  assert.deepEqual(fs.readdirSync(kept.folder), ["out"]);
  assert.equal(w.read(`${kept.folder}/out/report.md`), "Findings");
  git(w, "gc", "-q", "--prune=now");
  assert.equal(git(w, "log", "-1", "--format=%s", kept.refs[0]), "My own commit\n");
  await page.locator("#changes").getByText(`Kept in ${kept.folder}`).waitFor();

  const ordinary = await jobThatWrote(w, { b: "b", ...caches });
  assertFields(await jobs(w, "apply", ordinary.id), { code: 0, ignored: [] });
  assertFields(await jobs(w, "discard", ordinary.id), { code: 0, kept: { folder: null, refs: [] } });
});

test("a discard that was cut off is finished, and spares a later worktree of the same name", async (t) => {
  const w = await worldWith(t, { a: "a", ".gitignore": "*.log" });
  const first = await w.dispatch("claude", "echo kept > run.log", "--worktree", "topic");
  const waiting = `${w.home}/waiting`;
  fs.rmSync(`${w.root}/bin/git`);
  const pause = `case "$*" in *"branch -D"*) [ -e ${waiting} ] || { touch ${waiting}; exec sleep 60; };; esac`;
  fs.writeFileSync(`${w.root}/bin/git`, `#!/bin/sh\n${pause}\nexec ${which("git")} "$@"\n`, { mode: 0o755 });
  const { pid } = await w.ok("status");
  const discarding = jobs(w, "discard", first.job_id);
  await until(() => w.has(waiting), "the discard");
  await crash(pid, descendants(pid));
  await discarding;

  const { kept } = await jobs(w, "discard", first.job_id);
  assert.equal(git(w, "branch", "--list", "agents/*"), "");
  assert.deepEqual(fs.readdirSync(path.dirname(first.worktree.path)), []);
  assert.equal(w.read(`${kept.folder}/run.log`), "kept\n");

  const second = await w.dispatch("claude", "touch made", "--worktree", "topic");
  assertFields(await jobs(w, "discard", first.job_id), { status: "already_discarded" });
  assertFields(await jobs(w, "diff", second.job_id), { files: [{ path: "made" }] });
});

test("an apply is brought again after an undo that left its new files behind", async (t) => {
  const w = await worldWith(t, { a: lines(1, 8), old: lines("s", "t") });
  const job = await jobThatWrote(w, { a: lines("theirs", 8), added: "new" });
  fs.renameSync(`${job.path}/old`, `${job.path}/renamed`);
  await jobs(w, "apply", job.id);
  git(w, "checkout", ".");
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: ["a", "old"], undone: [] });
  assert.deepEqual([w.read("a"), w.read("added"), w.has("old")], [lines("theirs", 8), "new", false]);
});

test("a discarded job whose changes git has pruned says so", async (t) => {
  const w = await worldWith(t, { a: "a" });
  const job = await jobThatWrote(w, { a: "theirs" });
  await jobs(w, "discard", job.id);
  git(w, "gc", "-q", "--prune=now");
  assertFields(await jobs(w, "apply", job.id), { code: 1, error: /git has since pruned its changes/ });
});
