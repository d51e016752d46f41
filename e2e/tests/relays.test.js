// Agents that answer each other, formats, budgets, and changing who is in a room.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, cards, press, roomLink, say, screenshot, visit } from "../support/browser.js";
import { assertFields, until, world } from "../support/world.js";

async function withRoom(t, names = "a,b", clis = []) {
  const w = await world(t, { clis });
  for (const name of ["a", "b", "c"]) w.apiAgent(name);
  w.asked = () => w.mock.requests.map(({ body }) => body.model).join("");
  w.say = (message, ...more) => w.run(["chat", "say", "plan", "--message", message, ...more]);
  return { w, link: await roomLink(w, names) };
}

const thank = ({ body }) => (body.model === "a" ? "Thank you, @b." : "No, thank you, @A.");

test("two agents that keep thanking each other stop at the cap, and go on when told", async (t) => {
  const { w } = await withRoom(t);
  w.mock.script = thank;
  assertFields(await w.say("@a Hello."), {
    code: 0,
    json: { held: /4 times/, answers: [..."ababa"].map((author) => ({ author })) },
  });
  assert.match(w.mock.requests[1].prompt, /Hello\.[\s\S]*Answer this message:[\s\S]*from="a">\nThank you, @b/);
  await w.killServer();
  assertFields(await w.ok("chat", "show", "plan"), { busy: false, held: "Paused." });
  assert.equal((await w.ok("chat", "continue", "plan")).answers.length, 4);
  await w.ok("chat", "turn", "plan", "a", "--message", "Only you.");
  await w.ok("chat", "open", "plan", "--reply-cap", "0");
  assertFields((await w.say("@a Hello.")).json, { held: null, answers: [{}] });
  await w.ok("chat", "open", "plan", "--reply-cap", "2");
  w.mock.script = () => "Mail ops@b.example, run `@b`, ask @a or @c or @all.";
  await w.say("@a Hello.");
  assert.equal(w.asked(), "ababababaaaa");

  w.mock.script = (request) => (request.body.model === "b" ? { say: ["Hm @a", gate()] } : thank(request));
  const running = w.say("@a Once more.");
  await until(() => w.asked().endsWith("ab"), "b");
  running.child.kill("SIGINT");
  assertFields((await running).json, { answers: [{ status: "success" }, { status: "cancelled" }] });

  w.mock.script = thank;
  await w.ok("chat", "open", "plan", "--participants", "b", "--permission", "safe-edit");
  assertFields((await w.say("@a Hello.")).json, { held: /up to you/, answers: [{}] });
});

test("the atlas pauses and continues them, and runs each format", async (t) => {
  const { w, link } = await withRoom(t, "a,b,c");
  const slow = gate();
  w.mock.script = (request) => ({ say: [request.body.model === "b" ? slow : "", thank(request)] });
  const page = await visit(t, link);
  await say(page, "@a Hello.");
  await press(page, "Pause");
  await page.getByText("They will wait for you").waitFor();
  slow.open();
  await page.getByText("Paused. Next: b asks a.").waitFor();
  assert.equal(w.asked(), "ab");
  await screenshot(page, "relay");
  await press(page, "Continue · up to 4 turns");
  await page.getByText("which is this room's cap").waitFor();

  w.mock.script = ({ body }) => `Words of ${body.model}.`;
  for (const [name, message, order] of [
    [/^Round-robin/, "Which store?", "abc"],
    [/^Debate/, "We need Kafka.", "abab"],
    [/^Merge/, "", "a"],
  ]) {
    const before = w.asked().length;
    await page.getByRole("textbox", { name: "Message" }).fill(message);
    await press(page, "Formats");
    await screenshot(page, "formats");
    await page.getByRole("button", { name }).click();
    await page
      .locator(".card[data-state=success]")
      .nth(before + order.length - 1)
      .waitFor();
    assert.equal(w.asked().slice(before), order);
  }
  assert.match(w.mock.requests[8].prompt, /Words of a\.[\s\S]*Words of b\.[\s\S]*Which store\?\n\nRound-robin/);
  assertFields((await w.say("@c @b Tabs.", "--format", "debate")).json, {
    answers: [..."cbcb"].map((author) => ({ author })),
  });
  assertFields((await w.say("@c Tabs.", "--format", "debate")).json, { error: /at least two/ });
  await assertAccessible(page);
});

test("parallel launches cannot pass a budget, and unreported cost is shown as such", async (t) => {
  const { w, link } = await withRoom(t, "a,b,c");
  const page = await visit(t, link);
  await press(page, "Settings");
  await page.getByLabel("Title").fill("Order events");
  await page.getByLabel("Budget in turns").fill("2");
  await press(page, "Save");
  await page.getByRole("heading", { name: "Order events" }).waitFor();
  await w.say("@all Hello.");
  await page.getByText("This room's budget of 2 turns is used up").waitFor();
  const fork = (await w.ok("chat", "fork", "plan")).session_id;
  assertFields(await w.ok("budget", "--room", fork), { budget: { turns: 0 } });
  assert.equal(w.asked().length, 2);

  await w.ok("budget", "--turns", "7");
  const jobs = await Promise.all(Array.from({ length: 12 }, () => w.dispatch("a", "hi", "--retries", "2")));
  assert.deepEqual(
    jobs.filter(({ code }) => code).map((it) => `${it.status} ${it.error_kind}`),
    Array(7).fill("blocked budget_exceeded"),
  );
  assert.equal(w.asked().length, 7);

  await page.getByRole("link", { name: "Spend", exact: true }).click();
  await page.getByText("7 of 7").waitFor();
  await page.getByLabel("Budget in turns").fill("");
  await page.getByLabel("Budget in dollars").fill("$0.50");
  await press(page, "Save");
  await page.getByText("7 of 7").waitFor({ state: "detached" });
  w.mock.script = () => ({ say: ["Dear."], cost: 0.3 });
  const kinds = [];
  for (const _ of [1, 2, 3]) kinds.push((await w.dispatch("b", "hi")).error_kind);
  assert.deepEqual(kinds, [undefined, undefined, "budget_exceeded"]);
  const all = { turns: 9, cost_usd: 0.6, unpriced_turns: 7 };
  assertFields(await w.ok("spend"), {
    today: all,
    by_day: [all],
    by_project: [{ name: "shop-api" }],
    by_model: [{ name: "served-model" }],
  });
  await page.reload();
  await page.getByText("7 turns reported no cost").waitFor();
  await screenshot(page, "spend");
  await assertAccessible(page);
  assertFields(await w.run(["budget", "--usd", "1,5"]), { code: 1, json: { error: /`1,5` is not an amount/ } });
});

test("after a hand-over the new vendor has the history; a participant is re-modelled and removed", async (t) => {
  const { w, link } = await withRoom(t, "a,b", ["codex"]);
  w.mock.script = () => "It is a dual write.";
  await w.say("@a Why do we lose events?");
  w.mock.script = ({ from }) => (from === "codex" ? "Add an outbox." : { status: 429 });
  const page = await visit(t, link);
  await say(page, "@a What do we do?");
  await press(cards(page, "a", "error"), "Hand over to codex");
  await cards(page, "codex", "success").getByText("Add an outbox.").waitFor();
  assert.match(
    w.mock.requests.at(-1).prompt,
    /Why do we lose events\?[\s\S]*It is a dual write\.[\s\S]*What do we do\?$/,
  );
  assertFields(await w.ok("chat", "show", "plan"), { participants: [{ agent: "b" }, { agent: "codex" }] });

  w.mock.script = () => "Fine.";
  await w.say("@b And you?");
  await page.getByLabel("Change b").click();
  await page.getByLabel("Model of b").fill("larger");
  await screenshot(page, "participants");
  await press(page.locator("#seat-b"), "Apply");
  await page.getByText("b now uses larger, in a fresh session.").waitFor();
  assertFields((await w.say("@b Sure?")).json, { status: "success" });
  assertFields(w.mock.requests.at(-1), { body: { model: "larger" }, prompt: /Add an outbox/ });
  await press(page.locator("#seat-b"), "Remove");
  await press(page, "Remove it");
  await page.getByText("b left the room.").waitFor();
  assertFields(await w.ok("chat", "retry", "plan", "codex", "--hand-to", "c"), { participant: "c" });
  assertFields(await w.ok("chat", "show", "plan"), { participants: [{ agent: "c" }] });
});

test("no turn is started by a format's mentions, a Stop, a superseded question or an archived room", async (t) => {
  const { w, link } = await withRoom(t, "a,b,c");
  assert.match((await w.say("@a", "--format", "merge")).json.error, /no answers to merge/);
  w.mock.script = thank;
  await w.say("@a @b Outbox?", "--format", "debate");
  assert.equal(w.asked(), "abab");

  const stopB = () => w.ok("chat", "cancel", "plan", "b");
  const askC = () => w.ok("chat", "turn", "plan", "c", "--message", "No.").then(() => w.say("@c New."));
  const archive = () => fetch(`${link}/archive`, { method: "POST" });
  for (const [message, meanwhile, asked] of [
    ["@a @b Hi.", stopB, "ab"],
    ["@a Old.", askC, "acc"],
    ["@a Hi.", archive, "a"],
  ]) {
    const slow = gate();
    w.mock.requests.length = 0;
    w.mock.script = ({ body }) => ({ say: { a: [slow, "@b?"], b: [gate()], c: ["Fine."] }[body.model] });
    const running = w.say(message);
    await until(() => w.asked().length === message.match(/@/g).length, "the turns");
    const acted = meanwhile();
    await (meanwhile === askC ? until(() => w.asked() === asked, "c") : acted);
    slow.open();
    await Promise.all([running, acted]);
    assert.equal([...w.asked()].sort().join(""), asked);
  }
  assertFields(await w.ok("chat", "show", "plan"), { archived: true, busy: false });
});

test("a debate waits when a side hits a limit, and its successor argues on, at no more than the tier left", async (t) => {
  const { w } = await withRoom(t);
  await w.ok("chat", "open", "plan", "--participants", "a", "--permission", "safe-edit");
  w.mock.script = ({ body }) => (body.model === "a" ? { status: 429 } : "So I say.");
  assertFields((await w.say("@a @b Outbox?", "--format", "debate")).json, { held: "Paused.", answers: [{}] });
  await w.ok("chat", "open", "plan", "--participants", "a", "--permission", "read-only");
  assertFields(await w.ok("chat", "retry", "plan", "a", "--hand-to", "c"), { answers: [{ permission: "read-only" }] });
  await w.ok("chat", "continue", "plan");
  assert.equal(w.asked(), "acbcb");
});

test("a retry that forks the room does not post an agent's words as the owner's", async (t) => {
  const { w } = await withRoom(t);
  w.mock.script = ({ body }) => (body.model === "a" ? "Over to @b." : "Done.");
  await w.say("@a Hello.");
  w.apiAgent("b", { model: "other" });
  const { json } = await w.run(["chat", "retry", "plan", "b"]);
  const { messages } = await w.ok("chat", "show", json.session_id);
  assertFields(
    messages.filter(({ text }) => text === "Over to @b."),
    [{ author: "a" }],
  );
});
