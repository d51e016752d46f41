// `convene implement` from the terminal: the whole loop on the real claude and codex, and each way in and out.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { startGitHub } from "../mock/github.js";
import { session } from "../support/bridge.js";
import { screenshot, visit } from "../support/browser.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { answer, BUG, plantBug } from "../support/reviews.js";
import { onTerminal } from "../support/terminal.js";
import { assertFields, until, world } from "../support/world.js";

const TESTS = 'require("node:assert").equal(require("./retry.js").tries, 5);\n';
const clean = JSON.stringify({ findings: [], files_read: ["retry.js"] });

async function project(t, clis, check) {
  const w = await world(t, { clis });
  git(w, "config", "--global", "user.name", "Owner");
  git(w, "config", "--global", "user.email", "owner@example.invalid");
  w.env.CONVENE_TRUST_PROJECT = "1";
  w.write(".agents/convene.toml", `check = ${JSON.stringify(check)}\n`);
  return w;
}

/** Its author runs the first line of its prompt in a shell, and its reviewer finds nothing unless a test says so. */
async function cheapProject(t) {
  const w = await project(t, [], "test ! -e broken");
  shellAgent(w);
  w.apiAgent("ash");
  commit(w, { ".agents/convene.toml": `${w.read(".agents/convene.toml")}[review]\nreviewers = ["ash"]\n` });
  w.mock.script = () => clean;
  return w;
}

/** Puts in claude's place an author that writes its whole prompt to `done.txt`. */
function copyingAuthor(w) {
  w.standIn(async ({ firstMessage, fs, print, result }) => {
    fs.writeFileSync("done.txt", JSON.stringify(await firstMessage()));
    await print(result("Done."));
  });
}

test("the real claude fails the tests, then plants a bug that the real codex finds, and ends ready", async (t) => {
  const w = await project(t, ["claude", "codex"], "node --test");
  commit(w, { "retry.js": "exports.tries = 5;\n", "retry.test.js": TESTS });
  const versions = [
    "exports.tries = 6;\nexports.retries = () => true;\n",
    "exports.tries = 5;\nexports.retries = () => true;\n",
    "exports.tries = 5;\nexports.retries = (status) => status >= 500;\n",
  ];
  const finding = { title: "A 400 reply is retried", body: "It can never succeed.", severity: "high" };
  const reviews = [JSON.stringify({ findings: [{ ...finding, path: "retry.js", line: 2 }], files_read: ["a"] }), clean];
  let pageIsOpen;
  const watched = new Promise((resolve) => (pageIsOpen = resolve));
  w.mock.script = async ({ from, afterTool }) => {
    await watched;
    if (from === "codex") return reviews.shift();
    if (afterTool) return "STATUS: DONE\nSUMMARY: Wrote the retries.";
    return { tool: { shell: `printf %s '${versions.shift()}' > retry.js` } };
  };

  const ticket = w.write(`${w.root}/ticket.md`, "---\ntitle: Retry\n---\nTry five times.\n");
  const shown = onTerminal(w, "implement", "--task-file", ticket, "--with", "claude");
  const [{ url }] = await until(async () => {
    const { implementations } = await w.ok("implement", "list");
    return implementations.length && implementations;
  }, "the run to start");
  const page = await visit(t, (await w.link()).replace(/\/projects\/.*/, new URL(url).pathname));
  pageIsOpen();
  await page.getByText("Ready on branch").first().waitFor();
  await screenshot(page, "implementation-real");
  const steps =
    /At most 3 fix rounds and 12 turns.*✗ Check.*✓ Fix.*✓ Check.*✗ Review by codex: 1 high.*· A 400 reply.*✓ Review/s;
  assert.match(await shown, steps);
  assert.match(await shown, /Ready on branch agents\/retry · 1 file \+1 −0/);

  const report = await w.ok("implement", "show");
  assertFields(report, { outcome: "ready", recommended: "claude", spend: { turns: 5 }, attempts: [{ flags: [] }] });
  assert.equal(git(w, "status", "--porcelain"), "");
  assert.equal(git(w, "rev-parse", report.branch).trim(), report.commit);
  git(w, "switch", "-q", "--detach", report.branch);
  assert.match(w.read("retry.js"), /status >= 500/);
  execFileSync(process.execPath, ["--test"], { cwd: w.project, env: w.env });
});

test("the exit code tells the outcome, and the verbs steer, apply and discard", async (t) => {
  const w = await cheapProject(t);
  assertFields(await w.ok("implement", "touch broken", "--dry-run"), { max_turns: 12, check: ["test ! -e broken"] });
  const stuck = await w.run(["implement", "touch broken; echo Done.", "--rounds", "0", "--apply"]);
  assertFields(stuck, { code: 3, json: { outcome: "needs_attention", applied: false, reason: /still fails/ } });

  w.standIn(async ({ firstMessage, fs, print, result }) => {
    await firstMessage();
    fs.renameSync("broken", "mended");
    await print(result("Renamed it."));
  });
  const id = stuck.json.run_id.slice(-4);
  assertFields(await w.run(["implement", "steer", id]), { code: 1, json: { error: /message is missing/ } });
  assert.match((await w.run(["implement", "diff"])).stdout, /^diff --git a\/broken/);
  assertFields(await w.ok("implement", "steer", "Rename it."), { outcome: "ready", applied: true });
  assert.deepEqual([w.has("mended"), w.has("broken")], [true, false]);
  assertFields(await w.ok("implement", "apply"), { status: "unchanged" });
  assertFields(await w.ok("implement", "discard"), { attempts: [{ branch_removed: true }] });
  assert.match(await onTerminal(w, "implement", "show"), /Ready, and discarded/);
  assert.match(await onTerminal(w, "implement", "list"), /Ready, applied/);
  assertFields(await w.ok("implement", "stats"), { vendors: [{ vendor: "claude", attempts: 1, ready: 1, picked: 1 }] });

  for (const [args, error] of [
    [["status"], /does not read as a task/],
    [["fix", "the", "bug"], /more than one argument/],
    [["Do it", "--with", "ash"], /cannot edit files/],
    [["Do it", "--branch", "main"], /exists already/],
    [["Do it", "--base", "nowhere"], /names no commit/],
    [["--from-decision", "queues"], /no decision on `queues`/],
    [[], /task is missing/],
  ]) {
    assertFields(await w.run(["implement", ...args]), { code: 1, json: { error } });
  }
});

test("a run that SIGKILL cut off in its review repeats no finished turn", async (t) => {
  const w = await cheapProject(t);
  w.mock.script = () => new Promise(() => {});
  const running = w.run(["implement", "echo once >> log; echo Done."]);
  await until(() => w.mock.requests.length, "the review to begin");
  await w.killServer();
  assertFields(await running, { code: 1, json: { outcome: "failed", state: "interrupted" } });
  const isWaiting = async () => (await (await fetch(`${await w.link()}/waiting`)).text()).includes("to continue");
  assert.equal(await isWaiting(), true);
  assertFields(await w.ok("implement", "cancel"), { status: "cancelled" });
  assert.equal(await isWaiting(), false);

  w.mock.script = () => clean;
  const report = await w.ok("implement", "resume");
  assert.equal(git(w, "show", `${report.branch}:log`), "once\n");
});

test("review --fix starts from the uncommitted work that was reviewed", async (t) => {
  const w = await cheapProject(t);
  copyingAuthor(w);
  plantBug(w);
  w.write("notes.txt", "Not committed.\n");
  w.mock.script = () => (w.mock.requests.length === 1 ? answer(BUG) : clean);
  const { json, stderr } = await w.run(["review", "--fix", "--no-verify", "--check", "test -e done.txt"]);
  const { branch, title } = json;
  assert.match(stderr, /^What the review finds goes to claude, for at most 12 turns.*✓ Check `test -e done.txt`/s);
  assert.equal(title, `Fix: ${BUG.title}`);
  assert.equal(git(w, "show", `${branch}:notes.txt`), "Not committed.\n");
  assert.match(git(w, "show", `${branch}:done.txt`), /src\/orders.js:3/);
  assertFields(await w.ok("implement", "apply"), { files: ["done.txt"] });
});

test("an issue becomes a draft pull request with the task, the check and the review", async (t) => {
  const w = await cheapProject(t);
  copyingAuthor(w);
  const github = await startGitHub(w);
  git(w, "push", "-q", "origin", "main");
  github.issues.push({
    number: 7,
    title: "Webhooks are lost",
    body: "Retry them.",
    state: "open",
    html_url: "https://github.test/acme/shop/issues/7",
  });
  commit(w, { "private.txt": "Not pushed.\n" });
  const refused = await w.run(["implement", "--issue", "7", "--pr"]);
  assertFields(refused, { code: 1, json: { error: /unpushed commits/, hints: /--push-my-work/ } });

  const report = await w.ok("implement", "--issue", "7", "--pr", "--base", "origin/main");
  assertFields(report, { outcome: "ready", pull_request: /\/pull\/\d+$/ });
  const body = /> Retry them.*Closes #7.*Reviewed by ash.*`test ! -e broken`.*passed/s;
  assertFields(github.pulls, [{ title: "Webhooks are lost", draft: true, body }]);
  assert.equal(github.git("rev-parse", report.branch).trim(), report.commit);

  await w.ok("implement", "Log each retry");
  assertFields(await w.run(["implement", "pr"]), { code: 1, json: { status: "needs_confirmation" } });
  assertFields(await w.ok("implement", "pr", "--yes"), { status: "opened" });
  assertFields(github.pulls[1], { title: "Log each retry", draft: true, body: /Reviewed by ash/ });
});

test("the MCP tool returns at once, and the outcome comes as mail", async (t) => {
  const w = await cheapProject(t);
  const ann = await session(w, "ann");
  assert.match(await ann.call("implement", { task: "touch done; echo Done." }), /^Started implement-.*12 turns/s);
  assert.match(JSON.stringify(await ann.next({ from: "convene" })), /Ready on branch/);
});
