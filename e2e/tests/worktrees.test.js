// Jobs in worktrees, and reading, applying and discarding what they changed.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, screenshot, visit } from "../support/browser.js";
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
      branch: /^agents\/claude-\d+-[0-9a-f]{6}$/,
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
  const review = "It holds.\n\nSTATUS: DONE\nSUMMARY: Sound.\nVERDICT: PASS\nFOLLOW-UP: none\nHANDOFF: none";
  const shell = `cat > src/place.rs <<'END'\n${fixed}END`;
  w.mock.script = ({ from, afterTool }) =>
    from === "claude" ? review : afterTool ? { say: ["Orders are now checked.", held] } : { tool: { shell } };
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
  await page.getByRole("button", { name: "Have another vendor review this" }).click();
  await page.locator("#report").getByText("Sound.").waitFor();
  assertFields(w.mock.requests.at(-1), { from: "claude", prompt: /repeated order id.*\+ {4}ensure_unique/s });
  await page.getByRole("link", { name: "another job" }).click();
  await page.locator("#changes").getByText("pass").waitFor();
  await assertAccessible(page);
  await screenshot(page, "job-diff");

  w.write("src/place.rs", code("    mine();\n"));
  await page.getByRole("button", { name: "Apply" }).click();
  await page.getByText("conflict with yours in src/place.rs").waitFor();
  await page.setViewportSize({ width: 400, height: 900 });
  await screenshot(page, "job-diff-400");
  git(w, "checkout", "src/place.rs");
  await page.getByRole("button", { name: "Apply" }).click();
  await page.locator("#changes .badge").getByText("applied").waitFor();
  assert.equal(w.read("src/place.rs"), fixed);

  await page.getByText("Discard", { exact: true }).click();
  await page.getByRole("button", { name: "Remove the worktree" }).click();
  await page.locator("#changes .badge").getByText("discarded").waitFor();
  assert.equal(w.has(handle.worktree.path), false);
});
