// Working in the atlas by keyboard: where the focus goes, and what Enter does.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { cards, roomLink, say, visit } from "../support/browser.js";
import { until, world } from "../support/world.js";

const focusedId = (page) => page.evaluate(() => document.activeElement.id);

test("in a room the focus stays near a button that goes away, and Enter waits for an upload", async (t) => {
  const w = await world(t, { clis: [] });
  for (const name of ["ash", "birch"]) w.apiAgent(name);
  const page = await visit(t, await roomLink(w, "ash,birch"));
  w.mock.script = () => ({ say: ["Hm.", gate()] });
  await say(page, "/debate Tabs are better.");
  await cards(page, "ash", "running").getByText("Hm.").waitFor();
  await page.getByRole("button", { name: "Stop ash" }).press("Enter");
  await cards(page, "ash", "cancelled").waitFor();
  const resume = page.getByRole("button", { name: "Continue · 3 turns" });
  await resume.waitFor();
  assert.equal(await focusedId(page), "m-2");
  w.mock.script = () => "Fine.";
  await resume.press("Enter");
  await page.locator(".card[data-state=success]").nth(2).waitFor();
  assert.equal(await focusedId(page), "relay");

  const upload = gate();
  await page.route(/\/attachments\?/, (route) => upload.then(() => route.continue()));
  const file = { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("MARZIPAN") };
  await page.getByLabel("Files to attach").setInputFiles(file);
  await say(page, "@ash Read this.");
  await page.getByText("Uploading, and then sending…").waitFor();
  upload.open();
  await page.locator(".card[data-state=success]").nth(3).waitFor();
  assert.match(w.mock.requests.at(-1).prompt, /MARZIPAN[\s\S]*Read this\./);
});

test("Enter sends on a job's page, but asks first if the job has ended under the draft", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const slow = gate();
  w.mock.script = () => ({ say: ["Hm.", slow] });
  const { job_id: id } = await w.dispatch("ash", "## Mend the **gate**", "--background");
  const page = await visit(t, (await w.link()).replace(/\/projects\/.*/, `/jobs/${id}`));
  await page.getByRole("heading", { name: "Mend the gate", exact: true }).waitFor();
  await say(page, "Oil the hinges.");
  await page.locator("#job-notes").getByText("Oil the hinges.").waitFor();

  const box = page.getByRole("textbox", { name: "Message" });
  await until(async () => (await box.inputValue()) === "", "the box to be emptied");
  await box.pressSequentially("And the latch.");
  slow.open();
  await page.getByRole("button", { name: "Resume" }).waitFor();
  await box.press("Enter");
  await page.getByText("The button is now Resume.").waitFor();
  assert.equal(w.mock.requests.length, 1);
  await box.press("Enter");
  await page.getByText("This resumes").waitFor();
});
