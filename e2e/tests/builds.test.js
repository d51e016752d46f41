// From talk to work: an implementation started from a message, a council, a decision or a review's findings.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, cards, follow, press, roomLink, say, screenshot, visit } from "../support/browser.js";
import { buildWorld, isReview, startBuild, turnThatRuns } from "../support/builds.js";
import { SYNTHESIS } from "../support/councils.js";
import { sql } from "../support/database.js";
import { commit } from "../support/repository.js";
import { AFTER, BUG, NAN, plantBug } from "../support/reviews.js";
import { jobThatWrote, worldWith } from "../support/worktrees.js";
import { until } from "../support/world.js";

const ADD_OUTBOX = "echo 'CREATE outbox;' > outbox.sql";

const buildLine = (page) => page.locator("[id^=build-]");

/** The texts of the room's messages that hold a diff. */
async function reports(w) {
  const { messages } = await w.ok("chat", "show", "plan");
  return messages.map(({ text }) => text).filter((text) => text.includes("```diff"));
}

test("a message is implemented, and the room shows its state and gets its outcome", async (t) => {
  const w = await buildWorld(t);
  const slow = gate();
  w.author = turnThatRuns(ADD_OUTBOX, { say: ["STATUS: DONE", slow] });
  const page = await visit(t, await roomLink(w, "ash"));
  await page
    .getByLabel("Files to attach")
    .setInputFiles({ name: "spec.md", mimeType: "text/plain", buffer: Buffer.from("MARZIPAN") });
  await page.getByRole("button", { name: "Remove spec.md" }).waitFor();
  await say(page, "Queue or outbox?");
  await cards(page, "ash", "success").getByRole("link", { name: "Build this" }).click();
  await page.getByText("At most 12 turns").waitFor();
  await page.waitForLoadState();
  await page.getByLabel("Fix rounds").fill("1");
  await page.getByText("At most 6 turns").waitFor();
  await page.getByLabel("At a vendor's limit").selectOption("wait");
  await page.getByText("At most 12 turns").waitFor();
  await assertAccessible(page);
  await screenshot(page, "build-form");
  await press(page, "Start");

  await page.getByRole("link", { name: "Watch or steer" }).waitFor();
  await buildLine(page).getByText("outbox.sql").waitFor();
  await screenshot(page, "build-running");
  const deleteRoom = () => fetch(page.url().replace(/#.*|$/, "/delete"), { method: "POST" });
  assert.equal((await deleteRoom()).status, 409);
  slow.open();
  await page.locator(".note").getByText("+CREATE outbox;").waitFor();
  await buildLine(page).getByText("Ready", { exact: true }).waitFor();
  await screenshot(page, "build-done");
  assert.match(w.authorsRequests()[0].prompt, /Add an outbox table\.[\s\S]*Queue or outbox\?[\s\S]*MARZIPAN/);
  assert.ok(!w.has("outbox.sql"));
  const run = await w.ok("implement", "show");
  assert.equal(run.limits.max_turns, 12);
  assert.ok((await buildLine(page).getByRole("link").getAttribute("href")).endsWith(run.run_id));

  await say(page, "Is it right?");
  await cards(page, "ash", "success").nth(1).waitFor();
  assert.match(w.mock.requests.at(-1).prompt, /Ready on branch[\s\S]*\+CREATE outbox;/);
  await w.ok("implement", "apply");
  await buildLine(page).getByText("applied", { exact: true }).waitFor();
  await w.ok("implement", "discard");
  await buildLine(page).getByText("discarded").waitFor();
  assert.equal((await reports(w)).length, 1);
  assert.equal((await deleteRoom()).status, 200);
  await w.ok("implement", "list");
});

test("a build that a crash cuts off reports once, and again when a resume has finished it", async (t) => {
  const w = await buildWorld(t);
  w.author = turnThatRuns(ADD_OUTBOX, gate());
  await roomLink(w, "ash");
  await startBuild(w, "room=plan", { task: "Add an outbox.", agent: "codex" });
  await until(() => w.authorsRequests().length === 2, "the edit");
  await w.killServer();
  await w.link();
  await until(async () => (await reports(w)).length, "the report");
  await w.killServer();
  const page = await visit(t, await roomLink(w, "ash"));
  await buildLine(page).getByText("Failed").waitFor();
  assert.equal(w.mock.requests.length, 2);

  await w.ok("implement", "resume");
  await page.locator(".note").getByText("Ready on branch").waitFor();
  await buildLine(page).getByText("Ready", { exact: true }).waitFor();
  const [first, second, ...more] = await reports(w);
  assert.match(first, /Failed.*interrupted.*\+CREATE outbox;/s);
  assert.match(second, /Ready.*\+CREATE outbox;/s);
  assert.deepEqual(more, []);
});

test("a build that an earlier version stored as a job is shown, and gets the report that it was owed", async (t) => {
  const w = await worldWith(t, { "a.txt": "a" });
  w.apiAgent("ash");
  await roomLink(w, "ash");
  const job = await jobThatWrote(w, { "outbox.sql": "CREATE outbox;" });
  await w.killServer();
  const notice = "'notice', 1, 1, '', 'claude builds this in a worktree' FROM rooms";
  sql(w, `INSERT INTO messages (room, number, kind, posted, at_ms, author, text) SELECT id, 100, ${notice}`);
  sql(w, "INSERT INTO builds (job, room, message) SELECT ?, id, 100 FROM rooms", job.id);
  const page = await visit(t, await roomLink(w, "ash"));
  await page.locator(".note").getByText("+CREATE outbox;").waitFor();
  await buildLine(page).getByRole("link", { name: "Review and apply" }).waitFor();
  await w.ok("jobs", "apply", job.id);
  await buildLine(page).getByText("applied").waitFor();
  assert.equal((await reports(w)).length, 1);
});

test("a council and a decision are built too, and a project with no check is offered one", async (t) => {
  const w = await buildWorld(t, "");
  commit(w, { "package.json": '{"scripts": {"test": "node --test"}}' });
  for (const name of ["birch", "oak"]) w.apiAgent(name);
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  w.answer = SYNTHESIS;
  await w.ok("council", "--question", "Queue or outbox?", "--members", "ash,birch", "--chairman", "oak");
  const page = await visit(t, `${await w.link()}/councils`);
  await page.getByRole("main").getByRole("link", { name: "Queue or outbox?" }).click();
  await follow(page, "Build this");
  const commands = page.getByLabel("Commands, one on each line");
  assert.equal(await commands.inputValue(), "npm test");
  await screenshot(page, "build-form-no-check");
  await commands.fill("");
  await page.getByLabel("The task").fill("Add the outbox.");
  await press(page, "Start");
  await page.getByText("Type the command that checks the work").waitFor();
  await page.getByLabel("Go without").check();
  w.author = turnThatRuns(ADD_OUTBOX);
  await press(page, "Start");
  await page.waitForURL(/implementations/);
  assert.equal((await w.ok("implement", "show", "--wait")).checked, false);
  assert.match(w.authorsRequests()[0].prompt, /Add the outbox\..*Queue or outbox\?.*make billing idempotent first/s);

  await follow(page, "Decisions");
  await page.getByText("Write a decision", { exact: true }).click();
  await page.getByLabel("Topic").fill("Events");
  await page.getByLabel("What is decided").fill("Use an outbox.");
  await page.getByLabel("Topic").press("Enter");
  await follow(page, "Build this");
  await commands.fill("true");
  await screenshot(page, "build-form-decision");
  await press(page, "Start");
  await until(() => w.authorsRequests().length === 3, "the author's turn");
  assert.match(w.authorsRequests()[2].prompt, /decision on Events\s+Use an outbox\./);
});

test("settings that are not trusted say how to trust them", async (t) => {
  const w = await buildWorld(t);
  delete w.env.CONVENE_TRUST_PROJECT;
  const form = await (await fetch(`${await w.link()}/build`)).text();
  assert.match(form, /is not trusted yet.*trust it there.*Open the project's settings/s);
  assert.doesNotMatch(form, /test -f README/);
});

test("Fix starts from the reviewed files, although the checkout has changed, and applying it brings only the fix", async (t) => {
  // The check passes only on the files that were reviewed.
  const w = await buildWorld(t, "check = 'read word < notes.txt && test $word = reviewed && test ! -e later.txt'");
  plantBug(w);
  w.write("notes.txt", "reviewed\n");
  w.findings = [BUG, NAN];
  const { json: review } = await w.run(["review", "--no-verify", "--json"]);
  w.findings = [];
  w.write("notes.txt", "edited since\n");
  w.write("later.txt", "later\n");

  const base = (await w.link()).replace(/\/projects\/.*/, "");
  const page = await visit(t, `${base}/reviews/${review.review_id}`);
  await page.getByRole("button", { name: "Fix all 2" }).waitFor();
  await page.getByLabel("Select f1 to be fixed").check();
  await screenshot(page, "review-fix");
  await press(page, "Fix selected");
  const ticks = async () => {
    await page.getByRole("heading", { name: "Fix findings" }).waitFor();
    return [await page.getByLabel(BUG.title).isChecked(), await page.getByLabel(NAN.title).isChecked()];
  };
  assert.deepEqual(await ticks(), [true, false]);
  await page.goBack();
  await Promise.all([page.waitForEvent("load"), page.getByRole("link", { name: "Fix", exact: true }).first().click()]);
  assert.deepEqual(await ticks(), [true, false]);
  await screenshot(page, "fix-form");
  w.author = turnThatRuns(`printf '%s' '${AFTER.replace("<=", "<")}' > src/orders.js`);
  await press(page, "Start");
  await page.waitForURL(/implementations/);
  const run = await w.ok("implement", "show", "--wait");
  const { prompt } = w.authorsRequests()[0];
  assert.deepEqual([run.outcome, prompt.includes(BUG.title), prompt.includes(NAN.title)], ["ready", true, false]);
  assert.doesNotMatch(w.mock.requests.findLast(isReview).prompt, /\+reviewed/);

  await w.ok("implement", "apply");
  assert.deepEqual(
    ["src/orders.js", "notes.txt", "later.txt"].map((file) => w.read(file)),
    [AFTER.replace("<=", "<"), "edited since\n", "later\n"],
  );

  await page.goto(`${base}/reviews/${run.attempts[0].steps.find((step) => step.review_id).review_id}`);
  const toRun = page.getByRole("link", { name: "Open the implementation" });
  assert.ok((await toRun.getAttribute("href")).endsWith(run.run_id));
  assert.equal(await page.getByRole("button", { name: "Review again" }).count(), 0);
});
