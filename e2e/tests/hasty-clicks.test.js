// Double clicks, and forms that are sent twice.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { session } from "../support/bridge.js";
import { assertAccessible, cards, follow, press, roomLink, say, screenshot, visit } from "../support/browser.js";
import { buildWorld, turnThatRuns } from "../support/builds.js";
import { councilWorld } from "../support/councils.js";
import { voteWorld } from "../support/votes.js";
import { until, world } from "../support/world.js";

/** Opens a page whose timers `clickTwice` can stop, and which lists the addresses that it has posted to. */
async function watched(t, url) {
  const page = await visit(t, "about:blank");
  await page.clock.install();
  await page.goto(url);
  page.posts = [];
  page.on("request", (request) => request.method() === "POST" && page.posts.push(request.url().split("/").at(-1)));
  return page;
}

/**
 * Clicks a button, and the same spot again once `reacted` is showing. No time passes for the page in between.
 * Gives the words of the button that the second click was over.
 */
async function clickTwice(page, button, reacted) {
  await button.click({ trial: true });
  const box = await button.boundingBox();
  const spot = [box.x + box.width / 2, box.y + box.height / 2];
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 60_000));
  await page.mouse.click(...spot);
  await reacted.waitFor();
  const beneath = await page.locator("button:visible").evaluateAll((buttons, [x, y]) => {
    const covers = ({ left, right, top, bottom }) => left <= x && x <= right && top <= y && y <= bottom;
    return buttons.find((it) => covers(it.getBoundingClientRect()))?.textContent;
  }, spot);
  await page.mouse.click(...spot);
  await page.clock.resume();
  return beneath;
}

/** Sends a form as a browser without scripts does, and gives where it leads. */
async function submitter(form, more = {}) {
  const [action, fields] = await form.evaluate((it) => [it.action, [...new FormData(it)]]);
  return async (edits = {}) => {
    const body = new URLSearchParams(fields);
    for (const [name, value] of Object.entries({ ...more, ...edits })) body.set(name, value);
    const response = await fetch(action, { method: "POST", body, redirect: "manual" });
    assert.equal(response.status, 303, await response.text());
    return response.headers.get("location");
  };
}

/** Lets the page's next post reach the server, and loses the answer. */
function loseAnswer(page, address) {
  return page.route(
    address,
    async (route) => {
      await route.fetch();
      await route.abort();
    },
    { times: 1 },
  );
}

test("a second click on Allow once does not allow the request that slides under it", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  w.mock.script = ({ afterTool, prompt }) =>
    afterTool ? "Done." : { tool: { shell: `touch ${prompt.match(/file-\w/)[0]}`, asks: true } };
  const boss = await session(w, "boss");
  const page = await watched(t, `${await w.link()}/waiting`);
  await Promise.all(["file-a", "file-b"].map((file) => boss.spawn("codex", `Make ${file}`, { access: "ask" })));
  await page.locator(".request").nth(1).waitFor();
  const [first, second] = (await page.locator(".request pre").allInnerTexts()).map((it) => it.match(/file-\w/)[0]);

  const allow = page.getByRole("button", { name: "Allow once" }).first();
  assert.equal(await clickTwice(page, allow, page.locator("#waiting > .request:only-child")), "Allow once");
  await until(() => w.has(first), "the allowed command");
  assert.deepEqual([page.posts.length, w.has(second)], [1, false]);

  // However long the system lets a double click take, its second half is no click of its own.
  await allow.click({ trial: true });
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await press(page, "Deny");
  await page.getByText("Nothing waits for you").waitFor();
  assert.deepEqual([page.posts.length, w.has(second)], [2, false]);
});

test("a second click on a vote's Ask again does not cancel it, and cancelling asks first", async (t) => {
  const w = await voteWorld(t);
  w.replies = { ash: () => ({ say: ["Hm", gate()] }) };
  w.vote({ quorum: "all", "max-attempts": 4 });
  const id = await w.reach(2, 3);
  await w.killServer();
  const page = await watched(t, (await w.link()).replace(/projects.*/, `deliberations/${id}`));
  const again = page.getByRole("button", { name: "Ask again" });
  assert.match(await clickTwice(page, again, page.locator("#voting")), /^Cancel run/);
  assert.deepEqual([page.posts, await page.getByRole("dialog").count()], [["commands"], 0]);

  await page.getByRole("button", { name: "Cancel run" }).dblclick();
  assert.equal(await page.evaluate(() => `${getSelection()}`), "");
  await screenshot(page, "ledger-cancel");
  await assertAccessible(page);
  await press(page, "Go back");
  assert.equal((await w.ok("deliberate", "status", id)).state, "RUNNING");
});

test("a second click on a council's Pause shares nothing, and cancelling asks first", async (t) => {
  const w = await councilWorld(t);
  w.replies = { "position ash": { say: ["Slowly", gate()] } };
  w.convene("--rounds", "2");
  const { run_id } = await w.reach({ "r1-birch": "success" });
  const page = await watched(t, (await w.link()).replace(/projects.*/, `councils/${run_id}`));
  const pause = page.getByRole("button", { name: "Pause" });
  assert.equal(await clickTwice(page, pause, page.locator("#council-buttons:not(:has(#pause))")), "Share");
  await page.getByRole("button", { name: "Share" }).click({ trial: true });
  assert.deepEqual(page.posts, ["pause"]);
  await press(page, "Cancel");
  await press(page, "Cancel the council");
  await page.locator("#latest[data-state=cancelled]").waitFor();
});

test("Start and the review button pay once however often they arrive, and again after an edit", async (t) => {
  const w = await buildWorld(t);
  w.author = turnThatRuns("echo CREATE > outbox.sql");
  const runCount = async () => (await w.ok("implement", "list")).implementations.length;
  const page = await visit(t, `${await w.link()}/build`);
  await page.getByLabel("The task").fill("Add an outbox.");
  const start = await submitter(page.locator("#build-form"));
  await page.getByRole("button", { name: "Start" }).dblclick();
  await page.waitForURL(/implementations/);
  const run = page.url();
  // The browser brings back what was typed.
  await page.goBack();
  await page.getByLabel("The task").fill("Add an outbox.");
  await press(page, "Start");
  await page.waitForURL(/implementations/);
  assert.deepEqual([page.url(), await runCount()], [run, 1]);

  const { attempts } = await w.ok("implement", "show", "--wait");
  w.mock.script = () => gate();
  const reviewCount = async () => (await w.ok("review", "list")).reviews.length;
  const reviewsBefore = await reviewCount();
  await page.goto(`${await w.link()}/reviews?job=${attempts[0].steps[0].job_id}`);
  await page.getByLabel("Focus").fill("Indexes");
  const review = await submitter(page.locator("#review-form"));
  const reviews = [...(await Promise.all([review(), review()])), await review({ request_key: "another-tab" })];
  assert.deepEqual([new Set(reviews).size, await reviewCount()], [1, reviewsBefore + 1]);

  const [once, twice] = await Promise.all([start({ task: "Add an index." }), start({ task: "Add an index." })]);
  assert.deepEqual([once, await runCount()], [twice, 2]);
  assert.notEqual(await start({ task: "Add two indexes." }), once);
});

test("a draft that comes back after its answer was lost is not paid for again, unless it is edited", async (t) => {
  const w = await councilWorld(t, ["ash", "birch"]);
  const page = await visit(t, await roomLink(w, "ash"));
  const box = page.getByRole("textbox", { name: "Message" });
  await loseAnswer(page, /\/send$/);
  await box.fill("Queue or outbox?");
  await box.press("Enter");
  await page.getByText("The server did not answer").waitFor();
  await cards(page, "ash", "success").waitFor();
  await page.reload();
  assert.equal(await box.inputValue(), "Queue or outbox?");
  await Promise.all([page.waitForResponse(/\/send$/), box.press("Enter")]);
  assert.equal((await w.ok("chat", "show", "plan")).messages.length, 2);

  const send = await submitter(page.locator("#composer"), { intent: "post" });
  assert.notEqual(await send({ message: "One." }), await send({ message: "One, edited." }));
  const retry = await submitter(cards(page, "ash").locator("form"));
  assert.equal(await retry(), await retry());

  const councils = `${await w.link()}/councils`;
  await page.goto(councils);
  await page.getByLabel("What should they decide?").fill("Which store?");
  await page.getByRole("checkbox", { name: "Blind review" }).uncheck();
  await loseAnswer(page, /\/councils$/);
  await press(page, "Convene");
  await page.getByText("The server did not answer").waitFor();
  await follow(page, "Spend");
  await page.goto(councils);
  const convene = await submitter(page.locator("#convening"));
  await press(page, "Convene");
  await page.locator("#latest[data-state=finished]").waitFor();
  assert.equal((await w.ok("council", "list")).councils.length, 1);
  assert.notEqual(await convene({ question: "Which index?" }), await convene({ question: "Which cache?" }));
});

test("an answer in a long room holds the buttons that move in sight, and leaves the others alone", async (t) => {
  const w = await councilWorld(t, ["ash"]);
  const link = await roomLink(w, "ash");
  w.mock.script = () => "A line.\n\n".repeat(15);
  for (let turn = 0; turn < 4; turn++) await w.ok("chat", "say", "plan", "--message", "@ash More.");
  const page = await visit(t, link);
  await page.evaluate(() => {
    window.held = new Set();
    const note = (changes) => {
      for (const { target } of changes) window.held.add(target.closest(".exchange")?.id);
    };
    new MutationObserver(note).observe(document, { subtree: true, attributeFilter: ["aria-disabled"] });
  });
  await say(page, "@ash Once more.");
  await cards(page, "ash", "success").nth(4).waitFor();
  const wasHeld = await page.locator(".exchange").evaluateAll((all) => all.map(({ id }) => window.held.has(id)));
  assert.deepEqual([wasHeld[0], wasHeld.at(-1)], [false, true]);
});
