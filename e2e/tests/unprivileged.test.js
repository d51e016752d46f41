// Convene as a user whom file permissions bind. When the suite runs as root, these drop to another user.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { unprivilegedWorld } from "../support/unprivileged.js";
import { jobs } from "../support/worktrees.js";
import { assertFields } from "../support/world.js";

async function jobInWorktree(t, setUp, work) {
  const w = await unprivilegedWorld(t);
  w.shell(`${setUp}; git add -A; git commit -qm Start`);
  const { job_id, worktree } = await w.ok("dispatch", "--agent", "claude", "--prompt", "hi", "--worktree");
  w.shell(work, worktree.path);
  return { w, id: job_id, folder: worktree.path };
}

test("a room runs, and its state is the user's alone", async (t) => {
  const w = await unprivilegedWorld(t);
  await w.ok("chat", "open", "plan", "--participants", "claude");
  const { stdout } = await w.run(["chat", "say", "plan", "--message", "@claude hi"]);
  assert.match(stdout, /Done\./);
  const { uid, mode } = fs.statSync(w.state);
  assert.deepEqual([uid, mode & 0o777], [fs.statSync(w.project).uid, 0o700]);
});

test("a discard removes read-only folders, and keeps what they hold of the agent's own", async (t) => {
  const work = `mkdir -p node_modules/x out closed; touch node_modules/x/a; echo Findings > out/report.md
    echo notes > closed/notes; chmod -R a-w node_modules out; chmod 0 closed`;
  const { w, id, folder } = await jobInWorktree(t, "printf 'node_modules\\nout\\n' > .gitignore", work);
  const discarded = await jobs(w, "discard", id);
  assertFields(discarded, { code: 0, status: "discarded", kept: { files: ["closed", "out/report.md"] } });
  assert.deepEqual([fs.readdirSync(path.dirname(folder)), w.shell("git branch --list 'agents/*'")], [[], ""]);
  assert.equal(w.shell("cat out/report.md closed/notes", discarded.kept.folder), "Findings\nnotes\n");
});

test("a discard that fails says so, and the next one does the work", async (t) => {
  const { w, id, folder } = await jobInWorktree(t, "touch a", "touch b; chmod a-w ..");
  for (const attempt of [1, 2]) {
    const discarded = await jobs(w, "discard", id);
    assertFields({ attempt, ...discarded }, { code: 1, error: /Permission denied/ });
  }
  assertFields(await jobs(w, "status", id), { worktree_state: "unapplied" });
  w.shell("chmod u+w ..", folder);
  assertFields(await jobs(w, "discard", id), { code: 0, status: "discarded", branch_removed: true });
  assert.deepEqual(fs.readdirSync(path.dirname(folder)), []);
  assertFields(await jobs(w, "diff", id), { files: [{ path: "b" }] });
});

test("a discard that fails halfway is finished later, and spares a branch made in between", async (t) => {
  const { w, id, folder } = await jobInWorktree(t, "echo out > .gitignore", "echo Findings > out");
  const branch = w.shell("git branch --show-current", folder).trim();
  w.shell("mkdir -m 500 kept", w.state);
  assertFields(await jobs(w, "discard", id), { code: 1, error: /Permission denied/, hints: /not finished/ });
  w.shell(`git branch ${branch}; chmod 700 ${w.state}/kept`);
  const { status, kept } = await jobs(w, "discard", id);
  assert.deepEqual([status, w.read(`${kept.folder}/out`)], ["discarded", "Findings\n"]);
  assert.deepEqual(fs.readdirSync(path.dirname(folder)), []);
  assert.equal(w.shell("git branch --list 'agents/*'").trim(), branch);
});

test("an apply that meets a read-only folder changes nothing, and a read-only file stays so", async (t) => {
  const setUp = "mkdir locked; echo old > a; echo old > locked/z";
  const { w, id } = await jobInWorktree(t, setUp, "echo new > a; mkdir fresh; touch fresh/b; echo new > locked/z");
  w.shell("chmod 400 a; chmod a-w locked");
  assertFields(await jobs(w, "apply", id), { code: 1, error: /locked\/z.*Permission denied/, hints: /put back/ });
  assert.deepEqual([w.shell("git status --porcelain"), w.has("fresh")], ["", false]);

  w.shell("chmod u+w locked");
  assertFields(await jobs(w, "apply", id), { code: 0, files: ["a", "fresh/b", "locked/z"] });
  assert.deepEqual([w.read("a"), fs.statSync(`${w.project}/a`).mode & 0o777], ["new\n", 0o400]);
});
