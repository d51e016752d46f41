// Councils in the atlas.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, cards, follow, press, roomLink, screenshot, visit } from "../support/browser.js";
import { asShown, councilWorld, FAILURE, SYNTHESIS, stageOf } from "../support/councils.js";
import { assertFields, world } from "../support/world.js";

const POSITIONS = {
  claude: "Outbox. A queue moves the dual write and keeps it: `publish` still runs after the commit.",
  codex: "Outbox, with a unique key on charges shipped before it.",
  gemini: "Stream the database log, and skip polling.",
};

test("real claude, codex and gemini sit in a council that is convened from the browser", async (t) => {
  const w = await world(t, { clis: ["claude", "codex", "gemini"] });
  const halfway = gate();
  w.mock.script = (request) => {
    const { from } = request;
    if (stageOf(request) === "position")
      return { say: [POSITIONS[from].slice(0, 20), halfway, POSITIONS[from].slice(20)] };
    if (stageOf(request) === "chair") return SYNTHESIS;
    if (from === "gemini")
      return `${asShown(request).replace("HELD", "CHANGED")}\nOutbox now: the restart case was convincing.`;
    return from === "codex" ? "B sees the cause.\nRANKING: B, A\nPOSITION: HELD" : asShown(request);
  };
  const page = await visit(t, `${await w.link()}/councils`);
  await page.getByLabel("What should they decide?").fill("Should order events go through a queue or an outbox?");
  await page.getByText("7 turns").waitFor();
  await assertAccessible(page);
  await screenshot(page, "council-form");
  await press(page, "Convene");

  for (const agent of ["claude", "codex"]) await cards(page, agent, "running").getByText("Outbox").waitFor();
  await screenshot(page, "council-live");
  halfway.open();
  await page.locator("#latest[data-state=finished]").waitFor({ timeout: 120_000 });
  assert.equal(await page.locator(".verdict").innerText(), "Use an outbox, and make billing idempotent first.");
  assert.match(await page.locator(".dissent").innerText(), /^Dissent · (claude|codex|gemini)$/);
  const rows = await page.locator(".matrix tbody tr").allTextContents();
  assert.deepEqual(
    rows.map((row) => row.replace(/\s+/g, "")),
    ["Clclaude–111.0", "Cocodex1–21.5", "Ggemini22–2.0"],
  );
  assert.match(await page.locator("#reviewed .card", { hasText: "changed" }).innerText(), /gemini[\s\S]*restart case/);
  assert.match(await page.locator("#council-side").innerText(), /Where the time went[\s\S]*Turns\s+7/);
  await screenshot(page, "council");
  await assertAccessible(page);
  await page.getByText("First", { exact: true }).click();
  await page.getByText(POSITIONS.gemini).waitFor();

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "Export" }).click(),
  ]);
  assert.match(await text(await download.createReadStream()), /Changed their mind: gemini\./);
  await page.setViewportSize({ width: 400, height: 900 });
  await page.emulateMedia({ colorScheme: "dark" });
  assert.ok(await page.locator(".scroller").evaluate((it) => it.scrollWidth <= it.clientWidth));
  await assertAccessible(page);
  await screenshot(page, "council-narrow");
});

test("a person pauses, drops, retries, adds context, changes the chair and asks follow-ups", async (t) => {
  const w = await councilWorld(t, ["ash", "birch", "cedar", "elm"]);
  w.replies = { "position ash": { say: ["Slowly", gate()] }, "position birch": FAILURE, "chair oak": FAILURE };
  const running = w.convene("--rounds", "2");
  const { run_id } = await w.reach({ "r1-birch": "error" });
  const page = await visit(t, (await w.ok("council", "open", run_id, "--browser", "link")).url);

  await press(page, "Pause");
  await page.getByText("It will wait for you").waitFor();
  await press(page, "Drop ash");
  await page.getByRole("heading", { name: "Paused before the blind review" }).waitFor();
  await screenshot(page, "council-paused");
  assert.deepEqual(w.prompts("review"), []);

  await page.getByLabel("Anything they should know?").fill("We have no Kafka.");
  delete w.replies["position birch"];
  await press(cards(page, "birch"), "Ask again");
  await cards(page, "birch", "success").waitFor();
  await page.getByRole("heading", { name: "Paused before the blind review" }).waitFor();
  await press(page, "Continue");
  await page.getByRole("heading", { name: "Partial, 3 of 4, no synthesis" }).waitFor();
  assert.match(
    await page.locator("#outcome").innerText(),
    /ash gave no position\. You dropped it\.\s+oak gave no synthesis/,
  );
  await screenshot(page, "council-partial");
  await assertAccessible(page);
  assertFields(await running, { code: 1 });
  assert.deepEqual(
    w.prompts("review").map((prompt) => prompt.includes("We have no Kafka.") && !prompt.includes("Slowly")),
    [true, true, true],
  );

  const before = w.turns().length;
  await press(page, "Another chair");
  await page.getByRole("dialog").getByLabel("Agent").selectOption("pine");
  await press(page, "Choose");
  await page.locator("#synthesis").getByRole("heading", { name: "pine" }).first().waitFor();
  for (const [round, to] of ["", "elm"].entries()) {
    await page.getByLabel("Ask a follow-up").fill(`And at scale ${round}?`);
    await page.getByLabel("Whom to ask").selectOption(to);
    await press(page, "Ask");
    await page
      .locator(`#follow-up-${round + 1} .card[data-state=success]`)
      .nth(to ? 0 : 2)
      .waitFor();
  }
  assert.deepEqual(w.turns(before), [
    "chair pine",
    "follow-up birch",
    "follow-up cedar",
    "follow-up elm",
    "follow-up elm",
  ]);
  assert.match(w.prompts("follow-up").at(-1), /Use an outbox[\s\S]*And at scale 0\?[\s\S]*And at scale 1\?$/);

  w.replies["follow-up elm"] = FAILURE;
  await page.getByLabel("Ask a follow-up").fill("And the cost?");
  await page.getByLabel("Ask a follow-up").press("Enter");
  await page.locator("#follow-up-3 .card[data-state=error]").waitFor();
  delete w.replies["follow-up elm"];
  await press(page.locator("#follow-up-3"), "Ask again");
  await page.locator("#follow-up-3 .card[data-state=success]").waitFor();
  assert.equal(await page.locator("#follow-up-3 .card").count(), 1);
});

test("a room is taken to a council with its discussion, and a saved panel is used again", async (t) => {
  const w = await councilWorld(t);
  const link = await roomLink(w, "ash,birch,cedar");
  await w.ok("chat", "say", "plan", "--message", "@ash @birch Why do we lose events?");
  const page = await visit(t, link);
  await follow(page, "Take to council");
  const question = page.getByLabel("What should they decide?");
  assert.equal(await question.inputValue(), "Why do we lose events?");
  await question.fill("Queue or outbox?");
  await page.getByRole("checkbox", { name: "cedar" }).uncheck();
  await page.getByLabel("Chair").selectOption("pine");
  await page.getByText("5 turns").waitFor();
  await page.getByText("Save this panel").click();
  await page.getByLabel("Name of the panel").fill("Two trees");
  await page.getByLabel("Name of the panel").press("Enter");
  await page.locator(".panels [aria-current]").waitFor();
  await page.locator("#link-state[data-state=live]").waitFor();
  assert.equal(w.turns().length, 2);

  await press(page, "Convene");
  await page.getByText("no ranking is claimed").waitFor();
  await page.getByRole("heading", { name: "Queue or outbox?" }).waitFor();
  const carried = w.mock.requests[2].prompt;
  assert.match(carried, /The person:\nSpeaker 1 Speaker 2 Why do we lose events\?[\s\S]*Speaker 2:\nIdea number 1\./);
  assertFields(await w.ok("council", "--question", "Again?", "--panel", "two trees", "--dry-run"), {
    members: [{ agent: "ash" }, { agent: "birch" }],
    chairman: { agent: "pine" },
    turns: 5,
  });
});
