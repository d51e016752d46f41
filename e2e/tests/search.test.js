// Finding things, noticing news, and the tour.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { test } from "node:test";
import {
  assertAccessible,
  cards,
  follow,
  press,
  profile,
  roomLink,
  say,
  screenshot,
  visit,
} from "../support/browser.js";
import { councilWorld } from "../support/councils.js";
import { ballot } from "../support/votes.js";
import { assertFields, BINARY, world } from "../support/world.js";

test("search finds every kind of text, takes any characters, and jumps to the message", async (t) => {
  const w = await councilWorld(t);
  const link = await roomLink(w, "ash");
  const post = (message) => w.ok("chat", "post", "plan", "--message", message);
  await post('Don\'t run foo-bar on src/main.rs: "Café" 注文イベントを失う AND NOT *');
  await post("bar then foo");
  for (let filler = 0; filler < 45; filler++) await post(`Filler ${filler}`);
  w.replies = { position: "Use a zeppelin.", chair: "Fine." };
  await w.ok("chat", "say", "plan", "--message", "@ash Well?");
  await w.dispatch("ash", "Find a walrus.");
  await w.convene();
  w.replies = { position: ballot("narwhal") };
  const vote =
    "Mascot? --seats ash,birch --text-only-consent ash,birch --options narwhal,b --quorum 2 --rounds 1 --max-attempts 2 --deadline 1m";
  await w.ok("deliberate", ...vote.split(" "));
  await w.ok("chat", "open", "plan", "--title", "Renamed");

  const find = async (query) => (await w.run(["search", "--", query])).json.results;
  for (const query of ["foo-bar", "src/main.rs", "don't", '"', '"café', "CAFE", "イベント", "AND NOT", "*", "src/ma"])
    assert.ok(
      (await find(query)).some(({ url }) => url.endsWith("#m-1")),
      query,
    );
  assert.deepEqual(
    (await find("foo bar")).map(({ url }) => url.slice(-4)),
    ["#m-1", "#m-2"],
  );
  for (const [query, kinds] of Object.entries({
    zeppelin: ["council_turn", "job", "message"],
    walrus: ["job"],
    "queue outbox": ["council"],
    narwhal: ["ballot", "decision"],
    mascot: ["decision", "vote"],
    renamed: ["room"],
    plan: [],
    "(((": [],
  }))
    assert.deepEqual([...new Set((await find(query)).map(({ kind }) => kind))].sort(), kinds, query);

  const page = await visit(t, link);
  await page.locator("#link-state[data-state=live]").waitFor();
  await page.keyboard.press("Control+k");
  await page.keyboard.type("foo bar");
  await page.locator("#palette a").nth(1).waitFor();
  await screenshot(page, "palette");
  await assertAccessible(page);
  await page.keyboard.press("Enter");
  await page.waitForURL(/#m-1$/);
  const box = await page.locator("#m-1").boundingBox();
  assert.ok(box.y > 0 && box.y < 900, "the message is in view");

  assertFields(await w.ok("search", "Filler", "--limit", "44"), { has_more: true });
  assertFields(await w.ok("search", "Filler", "--limit", "45"), { has_more: false });
  await page.keyboard.press("Control+k");
  await page.keyboard.type("Filler");
  await page.getByText("These are the first 40 results.").waitFor();
  await follow(page, "Show more");
  assert.equal(await page.locator("#hits a").count(), 45);
});

test("news elsewhere is marked, counted in the title, and told to the desktop only on request", async (t) => {
  const w = await councilWorld(t);
  const [link, context] = [await roomLink(w, "ash"), await profile(t)];
  await roomLink(w, "ash", "other");
  await context.addInitScript(() => {
    window.told = [];
    window.Notification = class {
      static permission = "granted";
      static requestPermission = async () => "granted";
      constructor(title) {
        window.told.push(title);
      }
    };
    document.hasFocus = () => false;
  });
  const page = await context.newPage();
  await page.goto(link);
  await say(page, "@ash Here.");
  await cards(page, "ash", "success").waitFor();
  await w.ok("chat", "say", "other", "--message", "@ash There.");
  await page.locator(".unread").waitFor();
  assert.deepEqual([await page.title(), await page.evaluate(() => window.told)], ["(1) plan · Convene", []]);
  await press(page, "Desktop notifications");
  await page.locator("#notify[aria-pressed=true]").waitFor();
  await w.convene();
  await page.locator(".unread").nth(1).waitFor();
  assert.deepEqual(await page.evaluate(() => window.told), ["Queue or outbox?"]);
  await page.getByRole("link", { name: "other" }).click();
  await page.waitForFunction(() => document.title === "(1) other · Convene");
});

test("the tour plays a room, a review, a council, a vote and a fix, says so on every page, and leaves nothing behind", async (t) => {
  const w = await world(t);
  w.apiAgent("mine");
  const tour = spawn(BINARY, ["tour", "--browser", "link"], { cwd: w.project, env: w.env });
  w.children.push(tour);
  const link = `${(await once(tour.stdout, "data"))[0]}`.trim();
  const page = await visit(t, link);
  const open = async (name) => {
    await page.locator("#rail").getByRole("link", { name }).click();
    await page.getByRole("heading", { name, level: 1 }).waitFor();
    await page.getByText("Its agents are scripted").waitFor();
  };
  await cards(page, "scripted-reviewer", "success").getByText("no idempotency key").waitFor();
  await screenshot(page, "tour");
  await assertAccessible(page);
  await open("retry-publish");
  await page.getByText("Changes needed: 1 high, 1 medium").first().waitFor();
  assert.match(await page.locator("main").innerText(), /^(?=.*agree)(?=.*confirmed)(?=.*rejected)/is);
  await screenshot(page, "tour-review");
  await open("Should order events");
  await page.getByText("Dissent · scripted-scout").waitFor();
  await screenshot(page, "tour-council");
  await open("How are order events");
  await press(page, "Approve outbox");
  await open("Fix 2 findings");
  await page.getByText("Ready on branch").first().waitFor();
  assert.match(await page.locator("main").innerText(), /Stopped retrying permanent errors/);
  await screenshot(page, "tour-implementation");
  await open("Decisions");
  await page.getByText("approved by you").waitFor();
  await open("Agents");
  assert.doesNotMatch(await page.locator(".rows").first().innerText(), /mine|claude|codex/);
  const elsewhere = { method: "POST", body: `folder=${w.project}` };
  assert.equal((await fetch(link.replace(/(\/s\/\w+).*/, "$1/projects"), elsewhere)).status, 400);
  await page.goto(new URL("/nowhere", link).href);
  await page.getByText("Its agents are scripted").waitFor();

  tour.kill("SIGINT");
  assertFields(await once(tour, "exit"), [0, null]);
  assert.deepEqual([w.mock.requests.length, fs.readdirSync(`${w.root}/tmp`), fs.existsSync(w.state)], [0, [], false]);
});
