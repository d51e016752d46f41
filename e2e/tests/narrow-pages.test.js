// Pages at the width of an IDE's side pane.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertAccessible, press, roomLink, screenshot, visit } from "../support/browser.js";
import { subscribe } from "../support/logins.js";
import { world } from "../support/world.js";

const PANE = { viewport: { width: 400, height: 800 } };

test("Spend keeps its names readable beside a subscription's list price", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  subscribe(w, "claude");
  await w.dispatch("claude", "Hi.");
  const page = await visit(t, `${await w.link()}/spend`, PANE);
  const name = await page.getByRole("rowheader", { name: "subscription" }).boundingBox();
  assert.ok(name.width > 80, `the names have ${name.width} px`);
});

test("removing a participant asks first, from inside the sheet", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const page = await visit(t, await roomLink(w, "ash"), PANE);
  await page.locator(".opens-drawer").click();
  await page.getByLabel("Change ash").click();
  await page.getByRole("button", { name: "Remove", exact: true }).dblclick();
  await page.getByRole("dialog", { name: "Remove ash from this room?" }).waitFor({ timeout: 5000 });
  await screenshot(page, "remove-participant");
  await assertAccessible(page);
  assert.equal((await w.ok("chat", "show", "plan")).participants.length, 1);
  await press(page, "Remove it");
  await page.getByText("ash left the room.").waitFor();
});
