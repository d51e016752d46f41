// What a page says, or a form saves, after things have changed behind it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { session } from "../support/bridge.js";
import { follow, press, roomLink, screenshot, visit } from "../support/browser.js";
import { buildWorld, startBuild, turnThatRuns } from "../support/builds.js";
import { git } from "../support/repository.js";
import { jobLink, jobs, jobThatWrote, worldWith } from "../support/worktrees.js";
import { assertFields, until, world } from "../support/world.js";

function post(url, fields) {
  return fetch(url, { method: "POST", body: new URLSearchParams(fields) });
}

test("a room follows its build through a question, an apply and more work", async (t) => {
  const w = await buildWorld(t);
  const room = await visit(t, await roomLink(w, "ash"));
  const badges = (...words) =>
    until(async () => `${await room.locator("[id^=build-] .badge").allInnerTexts()}` === `${words}`, `${words}`);
  w.author = ["STATUS: BLOCKED\nQUESTION: Which table?"];
  await startBuild(w, "room=plan", { task: "Add an outbox.", agent: "codex", check: "none" });
  await badges("Waiting for you", "not checked");
  await room.locator("[id^=build-]").getByText("codex asks: Which table?").waitFor();

  w.author = turnThatRuns("echo CREATE > outbox.sql");
  await w.ok("implement", "steer", "Call it outbox.");
  await badges("Ready (not checked)");
  await room.locator(".note").getByText("Changed 1 file").waitFor();
  const { attempts } = await w.ok("implement", "show");
  await w.ok("jobs", "apply", attempts[0].steps.findLast((step) => step.job_id).job_id);
  await badges("Ready (not checked)", "applied");
  assert.equal(await room.getByRole("link", { name: "Review and apply" }).count(), 0);

  w.author = turnThatRuns("echo CREATE > index.sql");
  await w.ok("implement", "steer", "Add an index.");
  await badges("Ready (not checked)", "another version applied");
  await room.locator(".note").getByText("index.sql").first().waitFor();
  assert.equal(await room.locator(".note").count(), 2);
  await screenshot(room, "build-resumed");
});

test("a verdict on a job's page goes with its diff", async (t) => {
  const w = await buildWorld(t);
  w.author = turnThatRuns("echo CREATE > outbox.sql");
  const { job_id } = await w.dispatch("codex", "Add an outbox.", "--worktree");
  const link = await jobLink(w, job_id);
  const job = await visit(t, link);
  await post(`${await w.link()}/reviews`, { target: "job", job: job_id, agent: "ash" });
  await job.locator("[id^=review-] .badge").getByText("pass").waitFor();
  w.author = turnThatRuns("echo CREATE > index.sql");
  await post(`${link}/send`, { intent: "resume", message: "Add an index." });
  await job.locator("#diff").getByText("index.sql").waitFor();
  assert.match(await job.locator("[id^=review-]").innerText(), /^Review by ash\s+outdated/);
  await screenshot(job, "review-outdated");
});

test("a discarded job stops offering Resume, and shows how to bring back its commits", async (t) => {
  const w = await worldWith(t, { "a.txt": "a" });
  const job = await jobThatWrote(w, { "a.txt": "b" });
  git(w, "-C", job.path, "commit", "-qam", "Mine");
  const page = await visit(t, await jobLink(w, job.id));
  await page.getByRole("button", { name: "Resume" }).waitFor();
  await jobs(w, "discard", job.id);
  await page.locator("#changes").getByText("Kept the commits").waitFor();
  assert.equal(await page.getByRole("button", { name: "Resume" }).count(), 0);
  assert.match(await page.locator("[id^=changes-kept] code").innerText(), /^git branch NAME refs/);
});

test("Settings and the daily budget save only what was changed in them", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const link = await roomLink(w, "ash");
  const live = await visit(t, link);
  const stale = await visit(t, link, { javaScriptEnabled: false });
  await w.ok("chat", "open", "plan", "--title", "Order events", "--reply-cap", "1");
  await w.ok("budget", "--room", "plan", "--usd", "3");
  await press(stale, "Settings");
  await stale.getByLabel("Budget in turns").fill("9");
  await Promise.all([stale.waitForEvent("load"), press(stale, "Save")]);
  assertFields(await w.ok("chat", "show", "plan"), { title: "Order events", reply_cap: 1 });
  assertFields(await w.ok("budget", "--room", "plan"), { budget: { turns: 9, usd: 3 } });
  await live.getByRole("heading", { name: "Order events" }).waitFor();
  assert.equal(await live.getByLabel("Title").inputValue(), "Order events");

  await follow(stale, "Spend");
  await w.ok("budget", "--usd", "10");
  await stale.getByLabel("Budget in turns").fill("200");
  await Promise.all([stale.waitForEvent("load"), press(stale, "Save")]);
  assertFields(await w.ok("budget"), { budget: { turns: 200, usd: 10 } });
});

test("saving a CLI under its own name gives it no instructions", async (t) => {
  const w = await world(t);
  const form = `${await w.link()}/agents/edit?name=claude`;
  const page = await visit(t, form);
  await Promise.all([page.waitForEvent("load"), press(page, "Save")]);
  assert.equal(w.has(".agents/claude.md"), false);
  await page.goto(form);
  await page.getByLabel("Model").fill("opus");
  await Promise.all([page.waitForEvent("load"), press(page, "Save")]);
  await w.ok("agent", "new", "codex", "--set", "effort=low");
  assert.match(w.read(".agents/claude.md"), /^---\n(.+\n)*model: opus\n---\n$/);
  assert.match(w.read(".agents/codex.md"), /^---\n(.+\n)*effort: low\n---\n$/);
});

test("a follow-up on Peers goes where the last message went, and mail to the owner is marked", async (t) => {
  const w = await world(t, { clis: [] });
  const [ann, bob] = [await session(w, "ann"), await session(w, "bob")];
  const page = await visit(t, `${await w.link()}/peers?to=ann`);
  await page.getByLabel("To", { exact: true }).fill("bob");
  for (const message of ["Oil the hinges.", "And the latch."]) {
    await page.getByLabel("Message").fill(message);
    await press(page, "Send");
    await until(async () => (await page.getByLabel("Message").inputValue()) === "", "the box to be emptied");
  }
  await page.reload();
  assert.equal(await page.getByLabel("To", { exact: true }).inputValue(), "bob");
  assert.deepEqual([(await ann.inbox()).length, (await bob.inbox()).length], [0, 2]);

  await follow(page, "Jobs");
  await bob.send("you", "Both are done.");
  await page.locator("#peers-link.unread").waitFor();
  assert.match(await page.title(), /^\(1\)/);
  await screenshot(page, "peers-marked");
  await Promise.all([page.waitForEvent("load"), page.locator("#peers-link").click()]);
  await page.getByText("Both are done.").waitFor();
  assert.equal(await page.title(), "Peers · Convene");

  await page.getByLabel("To", { exact: true }).fill("annn");
  await page.getByLabel("Message").fill("Lost?");
  await page.getByLabel("Message").press("Enter");
  await page.getByText("Did you mean ann?").waitFor();
  assert.equal(await page.getByLabel("Message").inputValue(), "Lost?");
  for (let count = 0; count < 29; count++) await bob.send("ann", `Filler ${count}`);
  await page.getByText("Filler 28").waitFor();
  await follow(page, "Show older mail");
  assert.deepEqual(await page.locator("#mail .prose").allInnerTexts(), ["And the latch.", "Oil the hinges."]);
});
