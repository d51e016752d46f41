// `jobs commit`, `jobs pr`, `jobs list` and `clean`, with the real git and `gh` against a mock of GitHub.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { startGitHub } from "../mock/github.js";
import { assertAccessible, press, screenshot, visit } from "../support/browser.js";
import { commit, git } from "../support/repository.js";
import { onTerminal } from "../support/terminal.js";
import { jobLink, jobs, jobThatWrote, worldWith } from "../support/worktrees.js";
import { assertFields } from "../support/world.js";

/** A project whose `main` is on GitHub, and whose user has told git who they are. */
async function publishedWorld(t, files = {}) {
  const w = await worldWith(t, { "app.js": "old\n", ...files });
  const github = await startGitHub(w);
  git(w, "config", "user.name", "Ann");
  git(w, "config", "user.email", "ann@example.invalid");
  git(w, "push", "-q", "origin", "main");
  return { w, github, refs: () => github.git("for-each-ref", "--format=%(refname)").split("\n") };
}

test("a pull request is one draft of one branch, made with no hook, and asking again adds to it", async (t) => {
  const { w, github, refs } = await publishedWorld(t);
  const task = `echo new > app.js\nAsk @bob about ${w.project}/app.js.`;
  const { job_id: id, worktree } = await w.dispatch("claude", task, "--worktree", "cart");
  git(w, "tag", "-m", "Private", "private");
  git(w, "config", "push.followTags", "true");
  for (const hook of ["pre-commit", "commit-msg", "post-commit", "reference-transaction", "pre-push"])
    fs.chmodSync(w.write(`.git/hooks/${hook}`, `#!/bin/sh\n: > ${w.root}/hook-ran\n`), 0o755);

  fs.renameSync(github.logins, `${github.logins}.aside`);
  assertFields(await jobs(w, "pr", id), { code: 1, error_kind: "authentication_failed", error: /^Nothing was pushed/ });
  fs.renameSync(`${github.logins}.aside`, github.logins);
  assertFields(await jobs(w, "pr", id, "--base", "nowhere"), { code: 1, error: /has no branch nowhere/ });
  assert.deepEqual(refs(), ["refs/heads/main"]);

  const url = "https://github.test/acme/shop/pull/1";
  const first = await jobs(w, "pr", id);
  assertFields(first, { code: 0, status: "opened", url, check_verdict: "not_checked", hooks_ran: false });
  assert.deepEqual(refs(), ["refs/heads/agents/cart", "refs/heads/main"]);
  assert.match(github.git("log", "-1", "--format=%an %B", "agents/cart"), /^Ann echo new.*\n\nAssisted-by: claude$/s);
  const body = /Ask @\u200bbob about app\.js\..*Written by claude.*\*\*not checked\*\*/s;
  assertFields(github.pulls, [{ draft: true, base: "main", title: "echo new > app.js", body }]);
  assertFields(await jobs(w, "pr", id), { status: "unchanged", url, commit: first.commit });

  w.write(`${worktree.path}/app.js`, "newer\n");
  assert.match(await onTerminal(w, "jobs", "pr", id), /^Committed \w{8} on agents\/cart.*No git hook ran.*pull\/1\n$/s);
  assert.equal(github.git("show", "agents/cart:app.js"), "newer");
  assert.equal(github.pulls.length, 1);

  github.git("update-ref", "refs/heads/agents/cart", github.git(...theirCommit("agents/cart")));
  assertFields(await jobs(w, "pr", id), { code: 1, error: /has commits that the worktree lacks/ });
  github.pulls[0].state = "closed";
  assertFields(await jobs(w, "pr", id), { code: 1, error: /has been merged or closed/ });
  assert.ok(!w.has(`${w.root}/hook-ran`));
});

/** The arguments with which git makes a colleague's commit on top of `parent`. */
function theirCommit(parent) {
  const author = ["-c", "user.name=Bob", "-c", "user.email=bob@example.invalid"];
  return [...author, "commit-tree", "-m", "Theirs", "-p", parent, `${parent}^{tree}`];
}

test("a fork gets the branch, and another branch of that name is left alone", async (t) => {
  const { w, github } = await publishedWorld(t);
  git(w, "remote", "rename", "origin", "upstream");
  git(w, "remote", "add", "origin", "git@github.test:ann/shop.git");
  github.git("branch", "agents/cart", "main");
  const { job_id: id } = await w.dispatch("claude", "echo new > app.js", "--worktree", "cart");

  const expected = { code: 0, remote: "origin", remote_branch: /^agents\/cart-\w{6}$/, warnings: [/has another/] };
  assertFields(await jobs(w, "pr", id), expected);
  assertFields(github.pulls, [{ owner: "ann", branch: expected.remote_branch }]);
  assert.equal(github.tipOf("agents/cart"), github.tipOf("main"));
  const page = await visit(t, await jobLink(w, id));
  await page.getByText("The remote has another agents/cart").waitFor();
});

test("no agent can push, and a copied file that one committed is never pushed", async (t) => {
  const { w, refs } = await publishedWorld(t, { ".gitignore": ".env\n", ".worktreeinclude": ".env\n" });
  w.env.CONVENE_TRUST_PROJECT = "1";
  w.write(".env", "PASSWORD=correct-horse\n");
  const { id, path, base_head } = await jobThatWrote(w, { "app.js": "new\n" });
  const asked = await w.dispatch("claude", `for verb in commit pr; do ${w.binary} jobs $verb ${id}; done; true`);
  assert.match(asked.result, /cannot commit a worktree.*cannot push a branch/s);

  git(w, "-C", path, "add", "--force", ".env");
  git(w, "-C", path, "commit", "-m", "Add the settings");
  assertFields(await jobs(w, "pr", id, "--yes"), { code: 1, error: /holds \.env/, hints: [/git reset/] });
  assert.deepEqual(refs(), ["refs/heads/main"]);
  git(w, "-C", path, "reset", base_head);
  assertFields(await jobs(w, "pr", id), { code: 0, status: "opened" });
});

test("the user's own work is pushed only once they have seen it listed", async (t) => {
  const { w, github, refs } = await publishedWorld(t);
  commit(w, { "unpushed.js": "mine\n" });
  w.write("notes.txt", "mine\n");
  const { id, path } = await jobThatWrote(w, { "app.js": "new\n" }, "--with-changes");
  const page = await visit(t, await jobLink(w, id));
  await page.locator("#link-state[data-state=live]").waitFor();

  w.write(`${path}/app.js`, "unseen\n");
  await press(page, "Commit");
  await page.getByText("the worktree has changed since its diff was shown").waitFor();
  await page.reload();
  await press(page, "Commit");
  await page.getByText("Committed as").waitFor();
  await press(page, "Open a draft pull request");
  await page.locator("#held-push").getByText("notes.txt").waitFor();
  await page.locator("#held-push").scrollIntoViewIfNeeded();
  await screenshot(page, "job-held-push");
  await assertAccessible(page);

  const held = {
    code: 1,
    status: "needs_confirmation",
    uncommitted_files: ["notes.txt"],
    unpushed_commits: [/ Change$/],
  };
  assertFields(await jobs(w, "pr", id), held);
  assert.match(await onTerminal(w, "jobs", "pr", id), /notes\.txt.* Change\n.*\[y\/N\].*Nothing was pushed/s);
  assert.deepEqual(refs(), ["refs/heads/main"]);

  await press(page, "Push it, with my own work");
  assert.equal(await page.getByRole("link", { name: "Pull request #1" }).getAttribute("href"), github.pulls[0].url);
  await screenshot(page, "job-pull-request");
  w.write(`${path}/app.js`, "newer\n");
  assertFields(await jobs(w, "pr", id), { code: 0, status: "updated" });
});

test("the list and the clean-up keep to this project, and nothing goes unasked", async (t) => {
  const w = await worldWith(t, { "app.js": "old\n" });
  const other = `${w.root}/other`;
  git(w, "clone", "-q", ".", other);
  await w.dispatch("claude", "true", "--worktree", "elsewhere", "--cwd", other);
  const busy = await w.dispatch("claude", `echo new > app.js # ${"and so on ".repeat(9)}`, "--worktree", "busy");
  const idle = await w.dispatch("claude", "true", "--worktree", "idle-and-named-after-a-long-task");

  const totals = [await jobs(w, "list"), await jobs(w, "list", "--here")].map(({ total }) => total);
  assert.deepEqual(totals, [3, 2]);
  const here = await onTerminal(w, "jobs", "list");
  assert.match(here, /^JOB +AGE +VERDICT +AGENT +WORKTREE +TASK\n(\w{8} +\d+s +success +claude +unapplied .*\n){2}$/);
  const all = await onTerminal(w, "jobs", "list", "--all");
  assert.match(all, /unapplied +other +true/);
  assert.doesNotMatch(here + all, /.{81}/);

  const asked = await onTerminal(w, "clean");
  assert.match(asked, /stays: has unapplied.*a-long-task.*can go: no changes.*\[y\/N\].*Nothing was removed/s);
  assert.doesNotMatch(asked, /.{81}/);
  const listed = await w.ok("clean", "--all");
  assertFields(listed, { status: "listed", worktrees: [{ can_go: true }, { can_go: false }, { can_go: true }] });
  assert.ok(listed.worktrees.every(({ bytes, path }) => bytes > 0 && w.has(path)));

  const cleaned = { status: "cleaned", worktrees: [{ discarded: false }, { branch: /idle/, discarded: true }] };
  assertFields(await w.ok("clean", "--yes"), cleaned);
  const paths = [listed.worktrees[0].path, busy.worktree.path, idle.worktree.path];
  assert.deepEqual(
    paths.map((path) => w.has(path)),
    [true, true, false],
  );
});
