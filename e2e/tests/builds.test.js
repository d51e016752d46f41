// From talk to work: a job started from a message or a decision.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, cards, follow, press, roomLink, say, screenshot, visit } from "../support/browser.js";
import { commit } from "../support/repository.js";
import { until, world } from "../support/world.js";

async function atForm(t) {
  const w = await world(t, { clis: ["codex"] });
  w.apiAgent("ash");
  commit(w, { "README.md": "Shop\n" });
  w.slow = gate();
  w.mock.script = ({ from, afterTool }) => {
    if (from === "api") return "Add an outbox table.";
    return afterTool ? { say: ["I added it.", w.slow] } : { tool: { write: "outbox.sql", content: "CREATE outbox;" } };
  };
  const page = await visit(t, await roomLink(w, "ash"));
  await page
    .getByLabel("Files to attach")
    .setInputFiles({ name: "spec.md", mimeType: "text/plain", buffer: Buffer.from("MARZIPAN") });
  await page.getByRole("button", { name: "Remove spec.md" }).waitFor();
  await say(page, "Queue or outbox?");
  await cards(page, "ash", "success").getByRole("link", { name: "Build this" }).click();
  await page.getByRole("heading", { name: "Build this in a worktree" }).waitFor();
  await page.waitForLoadState();
  return { w, page };
}

test("a message is built in a worktree, and its progress and diff come back to the room", async (t) => {
  const { w, page } = await atForm(t);
  await assertAccessible(page);
  await press(page, "Start · 1 turn");
  await page.getByRole("link", { name: "Watch or steer" }).waitFor();
  await page.locator("[id^=build-]").getByText("outbox.sql").waitFor();
  await screenshot(page, "build-running");
  assert.equal((await fetch(page.url().replace(/#.*|$/, "/delete"), { method: "POST" })).status, 409);
  w.slow.open();
  await page.locator(".note").getByText("+CREATE outbox;").waitFor();
  await screenshot(page, "build-done");
  assert.match(w.mock.requests[1].prompt, /Add an outbox table\.[\s\S]*Queue or outbox\?[\s\S]*MARZIPAN/);
  assert.ok(!w.has("outbox.sql"));

  await say(page, "Is it right?");
  await cards(page, "ash", "success").nth(1).waitFor();
  assert.match(w.mock.requests.at(-1).prompt, /\+CREATE outbox;[\s\S]*I added it\./);
  await follow(page, "Review and apply");
  await page
    .getByRole("button", { name: /^Apply/ })
    .first()
    .click();
  await until(() => w.has("outbox.sql"), "the change");
});

test("a build that a crash cuts off reports once, and is not run again", async (t) => {
  const { w, page } = await atForm(t);
  await press(page, "Start · 1 turn");
  await until(() => w.mock.requests.length === 3, "the edit");
  const reports = async () =>
    (await w.ok("chat", "show", "plan")).messages.filter(({ text }) => text.includes("The job did not finish"));
  await w.killServer();
  await w.link();
  await until(async () => (await reports()).length, "the report");
  await w.killServer();
  await w.link();
  const [only, ...more] = await reports();
  assert.match(only.text, /\+CREATE outbox;/);
  assert.deepEqual([more, w.mock.requests.length], [[], 3]);
});

test("a decision is built too", async (t) => {
  const { w, page } = await atForm(t);
  w.slow.open();
  await follow(page, "Decisions");
  await page.getByText("Write a decision", { exact: true }).click();
  await page.getByLabel("Topic").fill("Events");
  await page.getByLabel("What is decided").fill("Use an outbox.");
  await page.getByLabel("Topic").press("Enter");
  await follow(page, "Build this");
  await press(page, "Start · 1 turn");
  await page
    .getByRole("button", { name: /^Apply/ })
    .first()
    .waitFor();
  assert.match(w.mock.requests[1].prompt, /decision on “Events”:\s+Use an outbox\./);
});
