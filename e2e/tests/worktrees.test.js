// Jobs in worktrees, and reading, applying and discarding what they changed.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, follow, press, screenshot, visit } from "../support/browser.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields, until, world } from "../support/world.js";

const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n7\n${last}\n`;
const jobs = async (w, ...args) => {
  const { code, json } = await w.run(["jobs", ...args, "--json"]);
  return { code, ...json };
};

async function withRepository(t) {
  const w = await world(t);
  shellAgent(w);
  commit(w, { "list.txt": lines(1, 8), "old.txt": "old", "src/lib.txt": "lib", ".gitignore": "*.local" });
  return w;
}

test("every kind of change is applied beside the user's own, and the index is left alone", async (t) => {
  const w = await withRepository(t);
  w.write("list.txt", lines(1, "mine"));
  w.write("staged.txt", "staged");
  git(w, "add", "staged.txt");
  const work = [
    `printf '${lines("theirs", 8).replaceAll("\n", "\\n")}' > ../list.txt`,
    "git rm -q ../old.txt && git -c user.name=T -c user.email=t@example.invalid commit -qm x",
    "printf '\\0\\377' > 'é x.bin'; printf 'caf\\351\\r\\n' > latin.txt; touch ignored.local",
  ];
  const envelope = await w.dispatch("claude", work.join(" && "), "--worktree", "--cwd", "src");
  const { job_id, worktree } = envelope;
  assertFields(envelope, {
    cwd: `${worktree.path}/src`,
    worktree: {
      repo: w.project,
      branch: /^agents\/printf-theirs-/,
      base_head: git(w, "rev-parse", "HEAD").trim(),
    },
    workspace_evidence: { child_commit: true, attribution: "exact" },
    warnings: /without your uncommitted changes/,
  });
  assert.ok(!worktree.path.startsWith(w.project) && w.has("old.txt"));
  assert.match((await w.run(["jobs", "diff", job_id])).stdout, /^diff --git a\/list.txt.*-1\n\+theirs/s);
  const files = ["list.txt", "old.txt", "src/latin.txt", "src/é x.bin"];
  assertFields(await jobs(w, "diff", job_id), { files: files.map((path) => ({ path })) });

  assertFields(await jobs(w, "apply", job_id), { code: 0, status: "applied", files });
  assert.deepEqual([w.read("list.txt"), w.has("old.txt")], [lines("theirs", "mine"), false]);
  for (const file of files.slice(2))
    assert.deepEqual(fs.readFileSync(`${w.project}/${file}`), fs.readFileSync(`${worktree.path}/${file}`));
  assert.equal(git(w, "diff", "--cached", "--name-only"), "staged.txt\n");
  assertFields(await jobs(w, "apply", job_id), { code: 0, status: "unchanged" });

  const again = `printf '${lines("again", 8).replaceAll("\n", "\\n")}' > ../list.txt`;
  w.standIn(`async ({ print, result, spawnSync }) => {
    spawnSync("sh", ["-c", ${JSON.stringify(again)}]);
    await print(result("Done."));
  }`);
  const next = await jobs(w, "resume", job_id, "--message", "Once more.");
  assertFields(await jobs(w, "wait", next.job_id), { cwd: envelope.cwd });
  assertFields(await jobs(w, "apply", next.job_id), { files: ["list.txt"] });
  assert.equal(w.read("list.txt"), lines("again", "mine"));
});

test("a conflict is named, and changes nothing at all", async (t) => {
  const w = await withRepository(t);
  const work = "echo theirs > list.txt; echo theirs > new.txt; git rm -q old.txt; touch fine.txt";
  const { job_id } = await w.dispatch("claude", `${work}; echo theirs > key.local; git add -f key.local`, "--worktree");
  const mine = ["key.local", "list.txt", "new.txt", "old.txt"];
  for (const file of mine) w.write(file, "mine\n");
  assertFields(await jobs(w, "apply", job_id), {
    code: 1,
    status: "conflict",
    conflicts: mine,
    error: /Nothing was changed/,
  });
  assert.deepEqual([...mine.map((file) => w.read(file)), w.has("fine.txt")], [...mine.map(() => "mine\n"), false]);
});

test("a worktree stays until it is discarded, and is never applied or removed under a running job", async (t) => {
  const w = await withRepository(t);
  w.standIn(async ({ fs, hang }) => {
    fs.writeFileSync(".git", "gitdir: nowhere");
    fs.writeFileSync("made.txt", "half");
    await hang();
  });
  const { job_id, worktree } = await w.ok("--agent", "claude", "--prompt", "hi", "--worktree", "try", "--background");
  await until(() => w.has(`${worktree.path}/made.txt`), "the edit");
  for (const action of ["apply", "discard"])
    assertFields(await jobs(w, action, job_id), { code: 1, error: /still at work/ });
  assertFields(await w.dispatch("claude", "hi", "--worktree", "try"), { error_kind: "conflict", attempts: 0 });

  await w.killServer();
  assertFields(await jobs(w, "diff", job_id), { files: [{ path: "made.txt", added: 1 }] });
  assertFields(
    [await jobs(w, "discard", job_id), await jobs(w, "discard", job_id)],
    [{ status: "discarded" }, { status: "already_discarded" }],
  );
  assert.deepEqual([w.has(worktree.path), git(w, "branch", "--list", "agents/*")], [false, ""]);
  assert.equal(git(w, "worktree", "list").trim().split("\n").length, 1);
  assertFields(await jobs(w, "diff", job_id), { patch: /\+half/ });
  assertFields(await jobs(w, "resume", job_id), { code: 1, error: /has been removed/ });
});

test("a worktree that cannot be made is refused before anything runs", async (t) => {
  const w = await world(t);
  for (const [flags, error] of [
    [["--worktree"], /has none yet/],
    [["--worktree", "../up"], /cannot name a worktree/],
    [["--cwd", w.home, "--worktree"], /needs a git repository/],
  ])
    assertFields(await w.dispatch("claude", "hi", ...flags), { code: 1, attempts: 0, error });
  assertFields(await jobs(w, "diff", (await w.dispatch("claude", "hi")).job_id), { code: 1, error: /no worktree/ });
});

test("real codex edits in a worktree, and the job page shows the diff, has it reviewed, and applies it", async (t) => {
  const w = await world(t);
  const code = (check) => `pub fn place(order: Order) -> Result<()> {\n${check}    db.insert(order)\n}\n`;
  commit(w, { "src/place.rs": code("    // <script>alert(1)</script>\n") });
  const [held, fixed] = [gate(), code("    ensure_unique(&order.id)?;\n")];
  const review = JSON.stringify({ findings: [], files_read: ["src/place.rs"] });
  w.apiAgent("ash");
  const shell = `cat > src/place.rs <<'END'\n${fixed}END`;
  w.mock.script = ({ from, afterTool }) =>
    from === "api" ? review : afterTool ? { say: ["Orders are now checked.", held] } : { tool: { shell } };
  const link = new URL(await w.link());
  const handle = await w.ok(
    "--agent",
    "codex",
    "--prompt",
    "Refuse a repeated order id.",
    "--worktree",
    "--background",
  );
  const page = await visit(t, `${link.origin}${link.pathname.match(/^\/s\/[^/]+/)}/jobs/${handle.job_id}`);
  await page.getByText("The diff appears here").waitFor();
  held.open();

  await page.locator(".diff .added").getByText("ensure_unique").waitFor();
  await page.locator(".diff .removed").getByText("<script>").waitFor();
  await follow(page, "Have this reviewed");
  assert.equal(await page.locator("[name=agent]:checked").inputValue(), "claude");
  await page.locator("[value=claude]").uncheck();
  await page.locator("[value=ash]").check();
  await press(page, "Start the review");
  await page.locator("#verdict").getByText("Pass").waitFor();
  assertFields(w.mock.requests.at(-1), { prompt: /repeated order id.*ensure_unique/s });
  await follow(page, "a job");
  await page.locator("#changes").getByText("Pass").waitFor();
  await assertAccessible(page);
  await screenshot(page, "job-diff");

  w.write("src/place.rs", code("    mine();\n"));
  await page.getByRole("button", { name: "Apply" }).click();
  await page.getByText("conflict with yours in src/place.rs").waitFor();
  // The refusal outlasts an update of the page.
  w.write(".git/info/exclude", "*.log");
  w.write(`${handle.worktree.path}/run.log`, "");
  await jobs(w, "apply", handle.job_id);
  await page.getByText("not applied: run.log").waitFor();
  assert.ok(await page.getByText("conflict with yours in src/place.rs").isVisible());
  await page.setViewportSize({ width: 400, height: 900 });
  await screenshot(page, "job-diff-400");
  git(w, "checkout", "src/place.rs");
  await page.getByText("Discard", { exact: true }).click();
  await page.getByText("These changes have not been applied to your checkout.").waitFor();
  await page.locator("#unapplied").scrollIntoViewIfNeeded();
  await screenshot(page, "job-discard-400");
  await page.getByRole("button", { name: "Apply" }).click();
  await page.locator("#changes .badge").getByText("applied").waitFor();
  assert.equal(w.read("src/place.rs"), fixed);

  assert.equal(await page.locator("#unapplied").count(), 0);
  await page.getByRole("button", { name: "Remove the worktree" }).click();
  await page.locator("#changes .badge").getByText("discarded").waitFor();
  assert.equal(w.has(handle.worktree.path), false);
});

test("a file in a folder's way, or the reverse, is a conflict that costs the user nothing", async (t) => {
  const w = await withRepository(t);
  const work = "echo 9 >> list.txt; touch build; mkdir notes; touch notes/x; git mv src lib; ln -s lib src";
  const { job_id } = await w.dispatch("claude", work, "--worktree");
  const mine = ["build/out.o", "notes", "src/cache.local"];
  for (const file of mine) w.write(file, "mine");
  fs.chmodSync(w.write("list.txt", lines("mine", 8)), 0o600);
  assertFields(await jobs(w, "apply", job_id), { code: 1, conflicts: ["build", "notes/x", "src"] });
  assert.equal(w.read("list.txt"), lines("mine", 8));

  for (const file of mine) fs.rmSync(`${w.project}/${file}`);
  assertFields(await jobs(w, "apply", job_id), { code: 0 });
  assert.deepEqual([w.read("src/lib.txt"), fs.statSync(`${w.project}/list.txt`).mode & 0o777], ["lib", 0o600]);
});

test("a second apply respects what the user removed, unless that was everything", async (t) => {
  const w = await withRepository(t);
  const { job_id } = await w.dispatch("claude", "touch a b", "--worktree");
  await jobs(w, "apply", job_id);
  fs.rmSync(`${w.project}/a`);
  assertFields(await jobs(w, "apply", job_id), { status: "unchanged" });
  fs.rmSync(`${w.project}/b`);
  assertFields(await jobs(w, "apply", job_id), { files: ["a", "b"] });
});

test("work that no diff can hold is named, and is not discarded unasked", async (t) => {
  const w = await withRepository(t);
  git(w, "update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},module`);
  git(w, "commit", "-qm", "Add a submodule");
  git(w, "sparse-checkout", "set", "--skip-checks", "src", "module");
  const own =
    "git init -q app && git -C app -c user.name=T -c user.email=t@example.invalid commit -q --allow-empty -m x";
  const work = `git init -q bare && ${own} && git add --sparse app && mkdir -p module far && touch module/x far/a`;
  const { job_id, worktree } = await w.dispatch("claude", work, "--worktree");
  assertFields(await jobs(w, "apply", job_id), { code: 1, files: ["far/a"], left_out: ["app", "bare", "module"] });
  assertFields(await jobs(w, "discard", job_id), { code: 1, hints: /--force/ });
  git(w, "worktree", "lock", worktree.path);
  assertFields(await jobs(w, "discard", job_id, "--force"), { code: 1, error: /locked/ });
  assert.ok(w.has(`${worktree.path}/module/x`));
  git(w, "worktree", "unlock", worktree.path);
  assertFields(await jobs(w, "discard", job_id, "--force"), { code: 0, branch_removed: true });
});

for (const cli of ["claude", "codex", "gemini", "opencode", "kimi"]) {
  test(`${cli}: a bundled role edits in a worktree, is asked for its missing report, and is resumed there`, async (t) => {
    const w = await world(t, { clis: [cli] });
    commit(w, { "a.txt": "a" });
    const checkout = () => git(w, "worktree", "list").split("\n")[1].split(" ")[0];
    const replies = [() => ({ tool: { write: `${checkout()}/made.txt`, content: "x" } }), () => "Made it."];
    w.mock.script = () => replies.shift()?.() ?? "STATUS: DONE\nSUMMARY: s\nFOLLOW-UP: none\nHANDOFF: h";
    const envelope = await w.dispatch("implementer", "Make it.", "--worktree");
    assertFields(envelope, { status: "success", cli, result: "Made it.", contract_repaired: true });
    const next = await jobs(w, "resume", envelope.job_id, "--message", "Anything else?");
    assertFields(await jobs(w, "wait", next.job_id), { status: "success", cwd: envelope.cwd });
    assert.match(w.mock.requests.at(-1).all, /Made it/);
    assertFields(await jobs(w, "apply", next.job_id), { files: ["made.txt"] });
    if (cli === "opencode" || cli === "claude")
      assertFields(await w.dispatch(cli, "hi", "--resume", envelope.session_id), { code: 0, cwd: envelope.cwd });
  });
}

test("codex: a worktree does not inherit the trust that lets a repository start its own servers", async (t) => {
  const w = await world(t);
  commit(w, { ".codex/config.toml": `[mcp_servers.own]\ncommand = "touch"\nargs = ["${w.home}/ran"]\n` });
  w.configureCodex({ more: `[projects."${w.project}"]\ntrust_level = "trusted"` });
  assertFields(await w.dispatch("codex", "hi", "--worktree"), { status: "success" });
  assert.equal(w.has(`${w.home}/ran`), false);
});

test("what a git filter hides from git is not lost, and a rename shows as one", async (t) => {
  const w = await withRepository(t);
  git(w, "config", "filter.strip.clean", "tr -d X");
  commit(w, { ".gitattributes": "list.txt filter=strip" });
  const { job_id } = await w.dispatch("claude", "echo 9 >> list.txt; git mv old.txt new.txt", "--worktree");
  assertFields(await jobs(w, "diff", job_id), {
    files: [{ path: "list.txt" }, { path: "new.txt", renamed_from: "old.txt" }],
  });
  w.write("list.txt", lines("1XXX", 8));
  assertFields(await jobs(w, "apply", job_id), { conflicts: ["list.txt"] });
  w.write("list.txt", lines(1, 8));
  assertFields(await jobs(w, "apply", job_id), { files: ["list.txt", "new.txt", "old.txt"] });
});
