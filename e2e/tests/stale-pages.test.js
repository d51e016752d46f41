// What a page says, or a form saves, after things have changed behind it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { session } from "../support/bridge.js";
import { follow, press, roomLink, screenshot, visit } from "../support/browser.js";
import { commit, git } from "../support/repository.js";
import { jobLink, jobs, jobThatWrote, worldWith } from "../support/worktrees.js";
import { assertFields, until, world } from "../support/world.js";

function post(url, fields) {
  return fetch(url, { method: "POST", body: new URLSearchParams(fields) });
}

test("a room follows its build through a resume and an apply, and a verdict goes with its diff", async (t) => {
  const w = await world(t);
  w.apiAgent("ash");
  commit(w);
  const edit = (write) => (request) => (request.afterTool ? "I added it." : { tool: { write, content: "CREATE;" } });
  w.mock.script = () => ({ status: 400, error: { message: "Broken" } });
  const link = await roomLink(w, "ash");
  const room = await visit(t, link);
  await post(`${await w.link()}/build`, { task: "Add an outbox.", agent: "codex", timeout: "5m", room: "plan" });
  await room.getByText("The job did not finish").waitFor();
  const latestJob = () =>
    room
      .locator("[id^=build-] a")
      .last()
      .evaluate((it) => it.href);
  const idOf = (url) => url.split("/").at(-1);

  w.mock.script = edit("outbox.sql");
  await w.ok("jobs", "resume", idOf(await latestJob()));
  await room.locator(".note").getByText("I added it.").waitFor();
  assert.doesNotMatch(await room.locator(".feed").innerText(), /did not finish/);
  assert.doesNotMatch(JSON.stringify(await w.ok("chat", "show", "plan")), /did not finish|not yet applied/);

  const resumed = await latestJob();
  const job = await room.context().newPage();
  await job.goto(resumed);
  w.mock.script = () => JSON.stringify({ findings: [], files_read: ["outbox.sql"] });
  await post(`${await w.link()}/reviews`, { target: "job", job: idOf(resumed), agent: "ash" });
  await job.locator("[id^=review-] .badge").getByText("pass").waitFor();
  await w.ok("jobs", "apply", idOf(resumed));
  await room.locator("[id^=build-]").last().getByText("applied").waitFor();
  assert.equal(await room.getByRole("link", { name: "Review and apply" }).count(), 0);

  let hasEdited = false;
  w.mock.script = () => {
    const reply = hasEdited ? "And an index." : { tool: { write: "index.sql", content: "CREATE;" } };
    hasEdited = true;
    return reply;
  };
  await post(`${resumed}/send`, { intent: "resume", message: "Add an index." });
  await room.locator(".note").getByText("And an index.").waitFor();
  assert.doesNotMatch(await room.locator("[id^=build-]").last().innerText(), /applied/);
  await job.locator("#diff").getByText("index.sql").waitFor();
  assert.match(await job.locator("[id^=review-]").innerText(), /^Review by ash\s+outdated/);
  await screenshot(room, "build-resumed");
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
});
