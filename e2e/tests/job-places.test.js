// Where a job works: not in the index of the hook that started it, where its session began, and in a project that moved.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { session } from "../support/bridge.js";
import { line } from "../support/documents.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields, world } from "../support/world.js";

test("a job that a pre-commit hook starts leaves the user's commit as it is", async (t) => {
  const w = await world(t, { clis: [] });
  shellAgent(w);
  commit(w, { "mine.txt": "one" });
  const work = "echo x > agent.txt; git add -A; git ls-files; env";
  const hook = `#!/bin/sh\nconvene dispatch --agent claude --worktree --prompt '${work}' > "$HOME/hook.json"\n`;
  fs.chmodSync(w.write(".git/hooks/pre-commit", hook), 0o755);
  w.write("mine.txt", "two");
  git(w, "commit", "-qam", "Mine");
  assert.equal(git(w, "show", "--name-status", "--format=", "HEAD"), "M\tmine.txt\n");
  assert.equal(git(w, "status", "--porcelain"), "");

  const { result, job_id } = JSON.parse(w.read(`${w.home}/hook.json`));
  assert.match(result, /^agent\.txt\nmine\.txt\n/);
  for (const name of git(w, "rev-parse", "--local-env-vars").trim().split("\n"))
    assert.doesNotMatch(result, RegExp(`^${name}=`, "m"));
  assertFields(await w.ok("jobs", "diff", job_id), { files: [{ path: "agent.txt" }] });
});

test("--resume goes on in the worktree where the session began", async (t) => {
  const w = await world(t, { clis: [] });
  shellAgent(w);
  commit(w, { "src/a.txt": "a" });
  const first = await w.dispatch("claude", "touch one", "--worktree", "topic");
  const resume = (prompt, ...more) => w.dispatch("claude", prompt, "--resume", first.session_id, ...more);
  const there = { code: 0, cwd: first.cwd, worktree: { branch: "agents/topic" } };
  assertFields(await resume("touch two"), there);
  assertFields(await resume("true", "--dry-run"), there);
  assertFields(await resume("touch three", "--worktree", "topic", "--cwd", w.project), there);
  assert.equal(git(w, "status", "--porcelain"), "");
  assertFields(await w.ok("jobs", "diff", first.job_id), { files: { length: 3 } });

  const out = ["--out", `${w.home}/out.json`];
  await resume("cat one", ...out);
  assertFields(await resume("cat one", ...out), { skipped: true });
  w.write(`${first.cwd}/one`, "edited");
  assertFields(await resume("cat one", ...out), { result: "edited" });

  assertFields(await resume("true", "--worktree", "other"), { code: 1, attempts: 0, error: /own worktree/ });
  await w.ok("jobs", "discard", first.job_id);
  assertFields(await resume("touch four"), { code: 1, attempts: 0, error: /has been removed/ });
  assert.equal(git(w, "status", "--porcelain"), "");
});

test("--resume goes on in the folder where the session began, and refuses another", async (t) => {
  const w = await world(t, { clis: [] });
  shellAgent(w);
  commit(w, { "src/a.txt": "a" });
  const { session_id } = await w.dispatch("claude", "true", "--cwd", "src");
  const resume = (...more) => w.dispatch("claude", "touch made", "--resume", session_id, ...more);
  assertFields(await resume(), { code: 0, cwd: `${w.project}/src` });
  assertFields(await resume("--cwd", "."), { attempts: 0, error: /began in .*src, and can be resumed only there/ });
  assertFields(await resume("--worktree"), { attempts: 0, hints: /Leave out --worktree/ });
  assert.equal(git(w, "status", "--porcelain"), "?? src/made\n");
});

test("a bridge session that names a folder still continues a worktree's session in that worktree", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  commit(w);
  const { session_id, cwd } = await w.dispatch("claude", "Begin.", "--worktree");
  const boss = await session(w, "boss", { agent: "codex" });
  await boss.call("ask_claude", { prompt: "Go on.", session_id, cwd: w.project });
  const [latest] = (await w.ok("jobs", "list")).jobs;
  assertFields(await w.ok("jobs", "wait", latest.job_id), { resumed: true, cwd });
});

/** A project with a room that has been asked something, and a job with a worktree. */
async function usedProject(t) {
  const w = await world(t, { clis: [] });
  shellAgent(w);
  w.apiAgent("ash");
  commit(w, { "a.txt": "a" });
  w.room = await w.ok("chat", "open", "plan");
  await w.ok("chat", "say", "plan", "--message", "@ash Remember the pear.");
  w.job = await w.dispatch("claude", "touch made", "--worktree");
  w.roomsIn = async (cwd) => (await w.run(["chat", "list"], { cwd })).json.rooms.map(({ room_id }) => room_id);
  w.goesOnIn = async (folder) => {
    w.project = folder;
    assertFields(await w.ok("chat", "say", "plan", "--message", "@ash Which fruit?"), { status: "success" });
    assert.match(w.mock.requests.at(-1).all, /Remember the pear/);
    assert.deepEqual(await w.roomsIn(folder), [w.room.room_id]);
    const resumed = await w.dispatch("claude", "git status --porcelain", "--resume", w.job.session_id);
    assertFields(resumed, { result: "?? made\n", cwd: w.job.cwd });
    assertFields(await w.ok("jobs", "apply", w.job.job_id), { files: ["made"] });
    assert.ok(w.has("made"));
    assertFields(await w.ok("jobs", "discard", w.job.job_id), { branch_removed: true });
  };
  return w;
}

test("a renamed project keeps its rooms, worktrees and trust, and a clone in its old place gets none", async (t) => {
  const w = await usedProject(t);
  w.agent("bold", { "run-agent": "claude", args: "--verbose" });
  await w.ok("agents", "trust", "bold");
  const [old, renamed] = [w.project, `${w.root}/store-api`];
  git(w, "clone", "-q", old, `${w.root}/second`);
  fs.renameSync(old, renamed);
  assert.deepEqual(await w.roomsIn(`${w.root}/second`), []);
  w.project = w.root;
  git(w, "clone", "-q", renamed, old);
  assert.deepEqual(await w.roomsIn(old), []);
  await w.goesOnIn(renamed);
  assertFields(await w.dispatch("bold", "true"), { status: "success" });
  assert.deepEqual(await w.roomsIn(old), []);
});

test("a project that moved to another disk while no server ran is the same, and a copy is not", async (t) => {
  const w = await usedProject(t);
  const copy = (to) => w.run(["-a", w.project, to], { binary: "/bin/cp" });
  await copy(`${w.root}/backup`);
  assert.deepEqual(await w.roomsIn(`${w.root}/backup`), []);
  await w.ok("stop");
  await copy(`${w.home}/shop-api`);
  fs.rmSync(w.project, { recursive: true });
  await w.goesOnIn(`${w.home}/shop-api`);
});

test("a job is applied from elsewhere after a rename, and the hint moves a room whose project is gone", async (t) => {
  const w = await usedProject(t);
  const renamed = `${w.root}/store-api`;
  fs.renameSync(w.project, renamed);
  w.project = w.home;
  assertFields(await w.ok("jobs", "apply", w.job.job_id), { files: ["made"] });
  assert.ok(w.has(`${renamed}/made`));

  w.project = renamed;
  git(w, "clone", "-q", renamed, `${w.root}/second`);
  fs.rmSync(renamed, { recursive: true });
  w.project = `${w.root}/second`;
  const { hints } = await line(w, `chat say ${w.room.room_id} --message @ash`);
  const [, command] = hints.join().match(/`convene (chat open .*?) DIR`/);
  assertFields(await line(w, `${command} .`), { status: "opened", room_id: w.room.room_id });
  assertFields(await w.ok("chat", "say", "plan", "--message", "@ash Which fruit?"), { status: "success" });
  assert.match(w.mock.requests.at(-1).all, /Remember the pear/);
});

test("a job whose repository has moved far says how to find it, and a discarded one moves along", async (t) => {
  const w = await usedProject(t);
  const discarded = await w.dispatch("claude", "touch other", "--worktree");
  await w.ok("jobs", "discard", discarded.job_id);
  const moved = `${w.home}/shop-api`;
  fs.renameSync(w.project, moved);
  w.project = w.root;
  for (const action of ["diff", "apply", "discard"]) {
    const { json } = await w.run(["jobs", action, w.job.job_id, "--json"]);
    assertFields(json, { error: /repository is no longer at/, hints: /`convene jobs list` in its new folder/ });
  }
  await w.run(["jobs", "list"], { cwd: moved });
  assertFields(await w.ok("jobs", "apply", w.job.job_id), { files: ["made"] });
  assertFields(await w.ok("jobs", "apply", discarded.job_id), { files: ["other"] });
});
