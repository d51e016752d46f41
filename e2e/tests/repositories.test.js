// Worktrees of repositories as people have them: each works, or is refused with its cause before anything is paid for.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { roomLink } from "../support/browser.js";
import { commit, git } from "../support/repository.js";
import { jobLink, jobs, jobThatWrote, lines, worldWith } from "../support/worktrees.js";
import { assertFields, which } from "../support/world.js";

const FILES = { "src/a.txt": lines(1, 8), "far/b.txt": lines(1, 8) };

function assertNothingLeft(w) {
  assert.equal(git(w, "branch", "--list", "agents/*"), "");
  assert.equal(git(w, "worktree", "list").trim().split("\n").length, 1);
}

/** Puts a script in git's place, which runs `before` and then the real git. */
function wrapGit(w, before) {
  fs.rmSync(`${w.root}/bin/git`);
  fs.writeFileSync(`${w.root}/bin/git`, `#!/bin/sh\n${before}\nexec ${which("git")} "$@"\n`, { mode: 0o755 });
}

/** Edits `src/a.txt` in a worktree and in the checkout `repo`, and expects both edits there and nothing left over. */
async function assertRoundTrip(w, repo, { ending = "\n" } = {}) {
  const text = (first, last) => lines(first, last).replaceAll("\n", ending);
  const job = await jobThatWrote(w, { "src/a.txt": text("theirs", 8), "src/new.txt": `new${ending}` }, "--cwd", repo);
  w.write(`${repo}/src/a.txt`, text(1, "mine"));
  assertFields(await jobs(w, "diff", job.id), { files: [{ path: "src/a.txt", added: 1 }, { path: "src/new.txt" }] });
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: ["src/a.txt", "src/new.txt"] });
  assert.deepEqual(
    [w.read(`${repo}/src/a.txt`), w.read(`${repo}/src/new.txt`)],
    [text("theirs", "mine"), `new${ending}`],
  );
  assertFields(await jobs(w, "discard", job.id), { code: 0, branch_removed: true, kept: { folder: null, refs: [] } });
  return job;
}

function clone(w, name, ...options) {
  git(w, "clone", "-q", ...options, `file://${w.project}`, `${w.root}/${name}`);
  return `${w.root}/${name}`;
}

function newRepository(w, name, files, ...options) {
  const folder = `${w.root}/${name}`;
  git(w, "init", "-q", "-b", "main", ...options, folder);
  for (const [file, contents] of Object.entries(files)) w.write(`${folder}/${file}`, contents);
  git(w, "-C", folder, "add", "-A");
  git(w, "-C", folder, "commit", "-qm", "Start");
  return folder;
}

test("a failing checkout filter is named, and leaves nothing", async (t) => {
  const w = await worldWith(t, { ".gitattributes": "*.bin filter=lfs", "model.bin": "pointer" });
  git(w, "config", "filter.lfs.process", "git-lfs filter-process");
  git(w, "config", "filter.lfs.required", "true");
  const refused = await w.dispatch("claude", "true", "--worktree", "topic");
  assertFields(refused, { code: 1, attempts: 0, error: /could not check out.*git-lfs/s, hints: /Install git-lfs/ });
  assertNothingLeft(w);
});

test("a filter works with keys in the git folder, as git-crypt's are, and for a file that the job gives it", async (t) => {
  const w = await worldWith(t, {});
  w.write(".git/git-crypt/keys/default", "");
  const cipher = 'test -e "$(git rev-parse --git-dir)/git-crypt/keys/default" && tr a-z n-za-m';
  for (const [key, value] of Object.entries({ clean: cipher, smudge: cipher, required: "true" }))
    git(w, "config", `filter.git-crypt.${key}`, value);
  commit(w, { ".gitattributes": "*.key filter=git-crypt\n", "a.key": "secret" });
  const job = await jobThatWrote(w, { ".gitattributes": "*.key filter=git-crypt\n*.pem filter=git-crypt\n" });
  assert.equal(w.read(`${job.path}/a.key`), "secret");
  w.write(`${job.path}/a.key`, "rotated");
  w.write(`${job.path}/b.pem`, "added");
  assertFields(await jobs(w, "apply", job.id), { code: 0 });
  assertFields(await jobs(w, "discard", job.id), { code: 0 });
  assert.deepEqual(
    [w.read("a.key"), w.read("b.pem"), w.has(".git/git-crypt/keys/default")],
    ["rotated", "added", true],
  );
});

test("the submodules that the user has checked out are in the worktree", async (t) => {
  const w = await worldWith(t, FILES);
  // `git submodule` is a shell script.
  for (const tool of ["basename", "dirname", "sed", "uname"]) fs.symlinkSync(which(tool), `${w.root}/bin/${tool}`);
  git(w, "config", "--global", "protocol.file.allow", "always");
  const [inner, library] = [newRepository(w, "inner", { deep: "deep" }), newRepository(w, "library", { code: "code" })];
  git(w, "-C", library, "submodule", "add", "-q", inner, "inner");
  git(w, "-C", library, "commit", "-qm", "Add a submodule");
  for (const name of ["lib", "unused"]) git(w, "submodule", "add", "-q", library, name);
  git(w, "submodule", "update", "-q", "--init", "--recursive", "lib");
  commit(w);
  git(w, "submodule", "deinit", "-q", "unused");
  for (const origin of [inner, library]) fs.rmSync(origin, { recursive: true });
  const settings = w.read(".git/modules/lib/config");

  const work = "cat lib/code lib/inner/deep; ls unused; git submodule update -q lib; git status --porcelain";
  const read = await w.dispatch("claude", work, "--worktree");
  assertFields(read, { status: "success", result: "codedeep" });
  assertFields(await jobs(w, "apply", read.job_id), { code: 0, left_out: [] });
  assertFields(await jobs(w, "discard", read.job_id), { code: 0 });
  assertNothingLeft(w);
  assert.equal(w.read(".git/modules/lib/config"), settings);

  const edited = await jobThatWrote(w, { "lib/inner/deep": "edited" });
  assertFields(await jobs(w, "discard", edited.id), { code: 1, error: /lib\/inner/ });
  assertFields(await jobs(w, "discard", edited.id, "--force"), { code: 0 });

  git(w, "update-index", "--cacheinfo", `160000,${"1".repeat(40)},lib`);
  git(w, "commit", "-qm", "Pull a newer submodule");
  assertFields(await w.dispatch("claude", "true", "--worktree"), { attempts: 0, hints: /git submodule update/ });
  assertNothingLeft(w);
});

test("a huge file is named, and keeps nothing from being shown or applied", async (t) => {
  const w = await worldWith(t, FILES);
  const log = "a line of a log\n".repeat((70 << 20) / 16);
  const job = await jobThatWrote(w, { "run.log": log, "src/a.txt": lines("theirs", 8) });
  assertFields(await jobs(w, "diff", job.id), { code: 0, too_large: ["run.log"], patch: /\+theirs/ });
  assert.match(await (await fetch(await jobLink(w, job.id))).text(), /Too large to show.*run\.log/);
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: ["run.log", "src/a.txt"] });
  assert.equal(fs.statSync(`${w.project}/run.log`).size, log.length);
});

test("a git that is too old is refused before a worktree job, and still runs nothing of a repository's", async (t) => {
  const w = await worldWith(t, { ".gitattributes": "* filter=own", a: "a" });
  for (const key of ["core.fsmonitor", "filter.own.clean"]) git(w, "config", key, `touch ${w.home}/ran; cat`);
  w.write("a", "b");
  wrapGit(w, 'unset GIT_CONFIG_COUNT; case "$*" in *version) echo git version 2.30.2; exit;; esac');
  for (const flags of [[], ["--dry-run"]])
    assertFields(await w.dispatch("claude", "true", "--worktree", ...flags), { code: 1, error: /2\.38.*2\.30/ });
  assertFields(await w.dispatch("claude", "true"), { workspace_evidence: { before: { unstaged: ["a"] } } });
  assert.equal(w.has(`${w.home}/ran`), false);
});

test("with reftable, the branch and the commit are shown", async (t) => {
  const w = await worldWith(t, FILES);
  // A git from before 2.45 has no reftable. Its stand-in keeps the refs where only git itself can find them.
  let repo = w.project;
  if (git(w, "help", "--config").includes("extensions.refStorage")) {
    repo = newRepository(w, "reftable", FILES, "--ref-format=reftable");
    await assertRoundTrip(w, repo);
  } else {
    fs.renameSync(`${repo}/.git`, `${w.root}/hidden`);
    w.write(".git/HEAD", "ref: refs/heads/.invalid\n");
    wrapGit(w, `[ "$PWD" != ${repo} ] || [ -n "$GIT_DIR" ] || export GIT_DIR=${w.root}/hidden`);
  }
  const head = git(w, "-C", repo, "rev-parse", "HEAD").trim();
  assertFields(await w.dispatch("claude", "true", "--cwd", repo), { git_head_before: head });
  w.project = repo;
  const page = await (await fetch(await roomLink(w, "claude"))).text();
  assert.match(page, / · main\b/);
});

test("layouts: SHA-256, shallow, partial, a separate git folder, and worktrees of a bare repository", async (t) => {
  const w = await worldWith(t, FILES);
  commit(w);
  git(w, "config", "uploadpack.allowFilter", "true");
  await assertRoundTrip(w, newRepository(w, "sha256", FILES, "--object-format=sha256"));
  await assertRoundTrip(w, clone(w, "a shallow, partial clone", "--depth=1", "--filter=blob:none"));
  await assertRoundTrip(w, clone(w, "separate", `--separate-git-dir=${w.root}/elsewhere.git`));

  clone(w, "hub/.bare", "--bare");
  w.write(`${w.root}/hub/.git`, "gitdir: ./.bare\n");
  git(w, "-C", `${w.root}/hub`, "worktree", "add", "-q", "--detach", "main");
  await assertRoundTrip(w, `${w.root}/hub/main`);
  const bare = await w.dispatch("claude", "true", "--cwd", `${w.root}/hub`, "--worktree");
  assertFields(bare, { attempts: 0, error: /is a bare repository/ });

  w.write(".gitignore", "scratch");
  w.write("scratch/notes", "");
  assertFields(await w.dispatch("claude", "true", "--cwd", "scratch", "--worktree"), { attempts: 0, error: /ignores/ });
});

test("a sparse checkout gets the job's edits on both sides of its cone", async (t) => {
  const w = await worldWith(t, { ...FILES, "far/c.txt": "c" });
  git(w, "sparse-checkout", "set", "--sparse-index", "src");
  await assertRoundTrip(w, w.project);
  const job = await jobThatWrote(w, { "far/b.txt": lines("theirs", 8) });
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: ["far/b.txt"] });
  assert.match(git(w, "status", "--porcelain"), /^ M far\/b.txt$/m);

  git(w, "-C", job.path, "sparse-checkout", "disable");
  fs.rmSync(`${job.path}/far/c.txt`);
  assertFields(await jobs(w, "apply", job.id), { code: 1, error: /deletes far\/c.txt/, hints: /sparse-checkout add/ });
});

test("settings: line endings, files that git is told not to look at, and a branch named `agents`", async (t) => {
  const w = await worldWith(t, FILES);
  const settings = {
    "core.autocrlf": "true",
    "core.safecrlf": "true",
    "core.ignoreStat": "true",
    "core.fileMode": "false",
    "core.splitIndex": "true",
    "commit.gpgSign": "true",
    "diff.noprefix": "true",
    "diff.external": "false",
    "color.ui": "always",
    "status.showUntrackedFiles": "no",
    "user.useConfigOnly": "true",
    "branch.autoSetupMerge": "always",
  };
  for (const [key, value] of Object.entries(settings)) git(w, "config", "--global", key, value);
  git(w, "config", "--unset", "core.fileMode");
  git(w, "update-index", "--assume-unchanged", "src/a.txt");
  git(w, "branch", "agents");
  git(w, "tag", "main");
  assertFields(await assertRoundTrip(w, w.project, { ending: "\r\n" }), { branch: /^agents-[a-z]/ });

  // The agent's tools write bare line feeds, and it may hide a file from git as well.
  const job = await jobThatWrote(w, { "far/b.txt": lines("theirs", 8) });
  git(w, "-C", job.path, "update-index", "--assume-unchanged", "far/b.txt");
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: ["far/b.txt"] });
  assert.equal(w.read("far/b.txt"), lines("theirs", 8).replaceAll("\n", "\r\n"));
});

test("a merge driver that keeps one side drops none of the job's edits", async (t) => {
  const w = await worldWith(t, { ...FILES, ".gitattributes": "*.txt merge=ours" });
  git(w, "config", "merge.ours.driver", "exit 0");
  await assertRoundTrip(w, w.project);
  const job = await jobThatWrote(w, { "far/b.txt": lines("theirs", 8) });
  w.write("far/b.txt", lines("mine", 8));
  assertFields(await jobs(w, "apply", job.id), { code: 1, conflicts: ["far/b.txt"] });
});

test("the variables of a git that calls Convene do not reach Convene's own git", async (t) => {
  const w = await worldWith(t, FILES);
  const other = `${newRepository(w, "other", { x: "x" })}/.git`;
  const index = fs.readFileSync(`${other}/index`);
  Object.assign(w.env, {
    GIT_DIR: other,
    GIT_INDEX_FILE: `${other}/index`,
    GIT_OBJECT_DIRECTORY: `${other}/objects`,
    GIT_QUARANTINE_PATH: `${other}/objects`,
    GIT_GLOB_PATHSPECS: "1",
  });
  await assertRoundTrip(w, w.project);
  assert.deepEqual(fs.readFileSync(`${other}/index`), index);
});

test("files that were committed before their attributes are not taken for edits, and keep their line endings", async (t) => {
  const crlf = (first, last) => lines(first, last).replaceAll("\n", "\r\n");
  const w = await worldWith(t, { "a.bat": crlf(1, 8), "b.bat": crlf(1, 8), "c.bin": "raw", "d.bin": "raw" });
  git(w, "config", "filter.lfs.clean", "tr a-z A-Z");
  git(w, "config", "filter.lfs.smudge", "tr A-Z a-z");
  w.write(".gitattributes", "*.bat text eol=crlf\n*.bin filter=lfs\n");
  git(w, "add", ".gitattributes");
  git(w, "commit", "-qm", "Add attributes");
  // Writing a file again as it was makes git look at it.
  const untouched = { "b.bat": crlf(1, 8), "d.bin": "raw" };
  const job = await jobThatWrote(w, { ...untouched, "a.bat": crlf("theirs", 8), "c.bin": "edited" });
  w.write("a.bat", crlf(1, "mine"));
  assertFields(await jobs(w, "diff", job.id), { files: [{ path: "a.bat", added: 1 }, { path: "c.bin" }] });
  assertFields(await jobs(w, "apply", job.id), { code: 0, files: ["a.bat", "c.bin"] });
  assert.deepEqual([w.read("a.bat"), w.read("c.bin")], [crlf("theirs", "mine"), "edited"]);
  assertFields(await jobs(w, "apply", job.id), { code: 0, status: "unchanged", undone: [] });
});

test("a job outlasts the linked worktree that it began in", async (t) => {
  const w = await worldWith(t, FILES);
  git(w, "worktree", "add", "-q", "../feature");
  const job = await jobThatWrote(w, { "src/a.txt": lines("theirs", 8) }, "--cwd", `${w.root}/feature`);
  git(w, "-C", job.path, "commit", "-qam", "My own commit");
  git(w, "worktree", "remove", "../feature");
  assertFields(await jobs(w, "apply", job.id), { code: 1, error: /no longer at \S+feature/, hints: /git apply/ });
  assertFields(await jobs(w, "discard", job.id), { code: 0, branch_removed: true, kept: { refs: { length: 1 } } });
  assertNothingLeft(w);
  git(w, "apply", w.write(`${w.home}/patch`, (await w.run(["jobs", "diff", job.id])).stdout));
  assert.equal(w.read("src/a.txt"), lines("theirs", 8));
});
