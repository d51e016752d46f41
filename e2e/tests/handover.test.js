// Handing a participant's part to an agent that already has one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { cards, press, roomLink, say, screenshot, visit } from "../support/browser.js";
import { assertFields, world } from "../support/world.js";

/** `a` and `b` have hit their limits. */
async function withLimits(t, participants, clis = []) {
  const w = await world(t, { clis });
  for (const name of ["a", "b", "c", "d"]) w.apiAgent(name);
  const nameOf = ({ from, body }) => (from === "api" ? body.model : from);
  w.reply = "An outbox.";
  w.mock.script = (request) => ("ab".includes(nameOf(request)) ? { status: 429 } : w.reply);
  w.asked = () => w.mock.requests.map(nameOf);
  w.say = (...more) => w.run(["chat", "say", "plan", "--message", ...more]);
  w.handOver = (from, to) => w.run(["chat", "retry", "plan", from, "--hand-to", to]);
  return { w, link: await roomLink(w, participants) };
}

test("a hand-over to an agent that is answering the question, or has answered it, asks nobody", async (t) => {
  const { w, link } = await withLimits(t, "a,b,codex", ["codex"]);
  const slow = gate();
  w.reply = { say: ["An outbox", slow, "."] };
  const page = await visit(t, link);
  await say(page, "Queue or outbox?");
  await cards(page, "codex", "running").getByText("An outbox").waitFor();
  await cards(page, "b", "error").waitFor();
  await screenshot(page, "handover-offered");
  await press(cards(page, "a"), "Hand over to codex");
  await page.getByText("It is already answering, so nobody was asked").waitFor();
  await cards(page, "a").getByRole("button").first().waitFor({ state: "detached" });

  slow.open();
  await cards(page, "codex", "success").waitFor();
  assertFields(await w.handOver("b", "codex"), { code: 0, json: { warnings: [/has already answered/] } });
  assertFields(await w.ok("chat", "show", "plan"), { busy: false, participants: [{ agent: "codex" }] });
  assert.deepEqual(w.asked().sort(), ["a", "b", "codex"]);
});

test("in a debate a side goes to a third agent, which is told its side, and never to the other side", async (t) => {
  const { w, link } = await withLimits(t, "a,codex", ["codex"]);
  await w.say("@a @codex We need Kafka.", "--format", "debate");
  const page = await visit(t, link);
  assert.deepEqual(await cards(page, "a", "error").getByRole("button").allInnerTexts(), ["Ask again"]);
  assertFields(await w.handOver("a", "codex"), { code: 1, json: { error: /other side of this debate/ } });
  await w.handOver("a", "b");
  assertFields(await w.handOver("b", "codex"), { code: 1, json: { error: /other side of this debate/ } });
  await w.handOver("b", "c");
  assert.match(w.mock.requests.at(-1).prompt, /taken over from a, so you argue for\./);
  assert.deepEqual(w.asked(), ["a", "b", "c"]);
});

test("in a round-robin, a successor that was still to speak speaks once", async (t) => {
  const { w } = await withLimits(t, "a,c,d");
  await w.say("@all Which store?", "--format", "round-robin");
  await w.handOver("a", "d");
  await w.ok("chat", "continue", "plan");
  assert.deepEqual(w.asked(), ["a", "d", "c"]);
});
