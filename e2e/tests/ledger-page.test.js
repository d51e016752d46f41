// Votes and decisions in the atlas, and the links that open them.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, cards, follow, press, roomLink, say, screenshot, visit } from "../support/browser.js";
import { asShown, councilWorld, SYNTHESIS, stageOf } from "../support/councils.js";
import { ballot, packetOf, voteWorld } from "../support/votes.js";
import { assertFields, world } from "../support/world.js";

const baseOf = (link) => link.match(/^.*\/s\/\w+/)[0];

/** The page has nothing that changes anything, and no way to another page. */
async function assertReadOnly(page, ownerLink) {
  await page.locator("#link-state[data-state=live]").waitFor();
  assert.equal(await page.locator("form :is(button, textarea, select), nav").count(), 0);
  assert.ok(!(await page.content()).includes(baseOf(ownerLink).slice(-64)));
  const paths = await page.locator("a[href^='/']").evaluateAll((links) => links.map((link) => link.pathname));
  assert.deepEqual(
    paths.filter((path) => !path.startsWith(new URL(page.url()).pathname)),
    [],
  );
}

test("room, council, vote, approval and decision on real CLIs; then the ledger alone from a view link", async (t) => {
  const w = await world(t, { clis: ["claude", "codex", "gemini"] });
  w.mock.script = (request) => {
    const [packet, { from }] = [packetOf(request), request];
    if (from === "gemini" && packet) return ballot("log-stream", "Polling will not last past the marketplace launch.");
    if (packet)
      return ballot(from === "codex" && packet.round === 1 ? "queue" : "outbox", "Only the outbox closes the gap.");
    return { chair: SYNTHESIS, review: asShown(request) }[stageOf(request)] ?? "It is a dual write.";
  };
  const owner = await roomLink(w, "claude,codex,gemini");
  const page = await visit(t, owner, { colorScheme: "dark" });
  page.setDefaultTimeout(120_000);
  await say(page, "@claude How are order events delivered?");
  await cards(page, "claude", "success").waitFor();
  await follow(page, "Take to council");
  await press(page, "Convene");
  await follow(page, "Put to a vote");
  const council = new URL(page.url()).searchParams.get("council");
  assert.match(
    await page.getByLabel("Options, one on each line").inputValue(),
    /^outbox: Write each.*\nlog-stream: .*\nqueue: /,
  );
  await page.getByText("2 of 3 seats must agree. Up to 6 turns.").waitFor();
  await screenshot(page, "vote-form");
  await assertAccessible(page);
  assertFields(await w.ok("deliberate", "list"), { deliberations: [] });
  await press(page, "Confirm and start the vote");

  await page.locator("#latest[data-state=WAITING_HUMAN]").waitFor();
  await page.getByText("was queue").waitFor();
  await screenshot(page, "ledger");
  await assertAccessible(page);
  const [{ run_id }] = (await w.ok("deliberate", "list")).deliberations;
  const { url } = await w.ok("deliberate", "open", run_id, "--browser", "link");
  const guest = await visit(t, url, { viewport: { width: 400, height: 900 } });
  await assertReadOnly(guest, owner);
  const [view, project] = [baseOf(url), owner.replace(/.*\/s\/\w+/, "")];
  const statusOf = (path, init) => guest.evaluate(async (args) => (await fetch(...args)).status, [view + path, init]);
  const stream = (subject) => `/stream?project=x&subject=${subject}&after=0`;
  const others = [
    "/",
    project,
    `/councils/${council}`,
    `/councils/${council}/export`,
    "/api/v1/rooms",
    `/share/deliberation.${run_id}`,
  ];
  for (const path of [...others, stream("other"), stream("jobs"), stream(`council.${council}`)])
    assert.equal(await statusOf(path), 403, path);
  assert.equal(
    await statusOf(`/deliberations/${run_id}/commands`, { method: "POST", body: "command=approve&entries=1" }),
    403,
  );
  assert.equal(await guest.evaluate(() => localStorage.length), 0);

  await press(page, "Approve outbox");
  await guest.locator("#ruling").getByText("the owner approved it").waitFor();
  await page.locator("#ruling:focus").waitFor();
  await guest.locator("#round-2-latest summary").first().click();
  await assertReadOnly(guest, owner);
  assert.ok(await guest.locator(".scroller").evaluate((it) => it.scrollWidth <= it.clientWidth));
  await screenshot(guest, "ledger-guest");
  await follow(page, "See the decision");
  assert.match(
    await page.locator("#decisions").innerText(),
    /How are order events delivered\?\s+this project[\s\S]*outbox: Write each[\s\S]*approved by you/,
  );
  await follow(page, "Ledger");
  await page.getByText("chain verified").waitFor();

  await w.ok("deliberate", "export", run_id, "--format", "html", "--out", "ledger.html");
  await w.ok("stop");
  const copy = await visit(t, `file://${w.project}/ledger.html`);
  await copy.getByText("was queue").waitFor();
  await screenshot(copy, "ledger-export");
});

test("a room's options go to a vote, which is cancelled, held anew, resumed and denied on its page", async (t) => {
  const w = await voteWorld(t);
  const link = await roomLink(w, "ash,birch");
  await w.ok(
    "chat",
    "post",
    "plan",
    "--message",
    "Which?\n\nOptions:\n- outbox: Poll a table.\n- queue: Use a broker.",
  );
  const page = await visit(t, link);
  await follow(page, "Put to a vote");
  assert.equal(
    await page.getByLabel("Options, one on each line").inputValue(),
    "outbox: Poll a table.\nqueue: Use a broker.",
  );
  await press(page, "Confirm and start the vote");
  await page.getByRole("alert").getByText("is text-only").waitFor();
  await page.getByLabel("Quorum", { exact: true }).fill("all");
  const start = async () => {
    for (const seat of ["ash", "birch"]) await page.locator(`[name=text_only_consent][value=${seat}]`).check();
    await press(page, "Confirm and start the vote");
    await cards(page, "ash", "running").getByText("Hm").waitFor();
    await page.locator(".entries").getByText("voted").waitFor();
  };
  w.replies = { ash: () => ({ say: ["Hm", gate()] }) };
  await start();
  await screenshot(page, "ledger-live");
  await press(page, "Cancel run");
  await press(page, "Cancel the vote");
  await follow(page, "Vote again…");
  assert.equal(await page.getByLabel("Quorum", { exact: true }).inputValue(), "all");
  await start();

  const plain = page.url().replace(/\/s\/\w+/, "");
  await w.killServer();
  await page.goto(await w.link());
  await page.goto(plain);
  w.replies = {};
  await press(page, "Ask again · 1 turn");
  await press(page, "Deny");
  await press(page, "Deny it");
  await page.locator("#ruling").getByText("you denied it").waitFor();
  assert.equal(w.turns().length, 5);
  await follow(page, "Decisions");
  await page.getByText("Nothing has been decided").waitFor();
});

test("the owner writes and revises a decision, which a vote without approval does not replace", async (t) => {
  const w = await voteWorld(t);
  await w.vote({ topic: "Event delivery" });
  const page = await visit(t, await w.link());
  await follow(page, "Decisions");
  await follow(page, "Revise Event delivery");
  await page.getByLabel("What is decided").fill("An outbox, polled each second.");
  await press(page, "Record");
  await page.getByText("1 other revision").waitFor();
  await page.getByText("Write a decision").click();
  await page.getByLabel("Topic").fill("Licence");
  await page.getByLabel("Where it holds").selectOption("all");
  await page.getByLabel("What is decided").fill("MIT.");
  await press(page, "Record");
  await page.locator("#decisions").getByText("all projects").waitFor();
  await w.vote({ topic: "event DELIVERY" });
  await page.getByText("it does not replace this").waitFor();
  assert.deepEqual(await page.locator("#decisions section > .prose").allInnerTexts(), [
    "An outbox, polled each second.",
    "MIT.",
  ]);
  await screenshot(page, "decisions");
  await assertAccessible(page);

  fs.mkdirSync(`${w.root}/other`);
  await page.goto((await w.ok("open", "--browser", "link", "--cwd", `${w.root}/other`)).url);
  await follow(page, "Decisions");
  assert.deepEqual(await page.locator("#decisions").getByRole("heading").allInnerTexts(), ["Licence"]);
  await page.getByText("Write a decision").click();
  await page.getByLabel("Topic").fill("Licence");
  await page.getByLabel("What is decided").fill("GPL.");
  await press(page, "Record");
  await page.locator("#decisions section > .prose").getByText("GPL.").waitFor();
  await w.vote({ topic: "Licence" });
  await page.goto(await w.link());
  await follow(page, "Decisions");
  await page.locator("#decisions section > .prose").getByText("MIT.").waitFor();
});

test("a room and a council are shared live, until sharing stops", async (t) => {
  const w = await councilWorld(t);
  const room = await roomLink(w, "ash");
  const page = await visit(t, room);
  const share = async () => {
    await press(page, "Share");
    return visit(t, await page.getByRole("textbox", { name: "View link" }).inputValue());
  };
  const guest = await share();
  await screenshot(page, "share");
  await assertAccessible(page);
  w.replies = { position: { status: 400 } };
  await w.run(["chat", "say", "plan", "--message", "@ash Are you there?"]);
  await cards(guest, "ash", "error").waitFor();
  await assertReadOnly(guest, room);
  await press(page, "Stop sharing");
  await press(page, "End the link");
  await guest.getByText("This link no longer works").waitFor();

  w.replies = { "position ash": { status: 400 } };
  const { run_id } = (await w.convene("--rounds", "2", "--pause")).json;
  await page.goto(`${baseOf(room)}/councils/${run_id}`);
  const reader = await share();
  await assertReadOnly(reader, room);
  for (const _ of [1, 2]) await w.run(["council", "resume", run_id]);
  await reader.locator("#synthesis").waitFor();
  await assertReadOnly(reader, room);
});

test("a passphrase unlocks a plain link after a restart, is kept as a hash, and cannot be guessed quickly", async (t) => {
  const w = await voteWorld(t);
  const { url } = (await w.vote()).json;
  const page = await visit(t, url);
  assert.equal(await page.getByLabel("passphrase").count(), 0);
  assertFields(await w.run(["passphrase"], { input: "short\n" }), { code: 1, json: { error: /8 to 1,024/ } });
  assertFields(await w.run(["passphrase"], { input: "correct horse 🐴\r\n" }), { code: 0 });
  await w.ok("stop");
  const stored = fs
    .readdirSync(w.state)
    .filter((name) => name.startsWith("convene.db"))
    .map((name) => w.read(`${w.state}/${name}`));
  assert.ok(stored.join().includes("$argon2id$") && !stored.join().includes("correct horse"));

  await w.ok("deliberate", "list");
  await page.reload();
  assert.doesNotMatch(await page.content(), /outbox|shop-api/);
  const unlock = async (passphrase) => {
    await page.getByLabel("passphrase").fill(passphrase);
    await press(page, "Unlock");
  };
  await unlock("wrong horse");
  await page.getByText("That is not the passphrase").waitFor();
  await assertAccessible(page);
  await unlock("correct horse 🐴");
  await page.getByText("chain verified").waitFor();

  const offer = async (passphrase) =>
    (
      await fetch(new URL("/unlock", url), {
        method: "POST",
        body: new URLSearchParams({ passphrase }),
        redirect: "manual",
      })
    ).status;
  assert.deepEqual((await Promise.all(Array.from("1234567", offer))).sort(), [401, 401, 401, 401, 401, 429, 429]);
  assert.equal(await offer("correct horse 🐴"), 429);
  await w.ok("passphrase", "--clear");
  assert.deepEqual([await offer("correct horse 🐴"), await offer("")], [401, 401]);
});
