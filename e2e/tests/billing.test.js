// Who pays for a turn, by the real CLIs' own word, and what pauses once a subscription is on extra usage.
import assert from "node:assert/strict";
import { test } from "node:test";
import { extraUsageHeaders } from "../mock/accounts.js";
import { session } from "../support/bridge.js";
import { cards, press, roomLink, say, visit } from "../support/browser.js";
import { SYNTHESIS, stageOf } from "../support/councils.js";
import { approvedLane } from "../support/documents.js";
import { subscribe } from "../support/logins.js";
import { ballot } from "../support/votes.js";
import { assertFields, world } from "../support/world.js";

/** claude on a subscription, also as ash and birch. It answers with `w.reply`, and on extra usage while `w.isOver`. */
async function subscribed(t, { isOver = true } = {}) {
  const w = await world(t, { clis: ["claude"] });
  subscribe(w, "claude");
  for (const name of ["ash", "birch"]) w.agent(name, { "run-agent": "claude" }, `You are called ${name}.`);
  Object.assign(w, { isOver, reply: () => "Hello." });
  w.mock.script = (request) => ({ say: [w.reply(request)], headers: w.isOver ? extraUsageHeaders() : {} });
  return w;
}

const isAsh = ({ all }) => all.includes("You are called ash");
const DOLLARS = /^0\.0\d+$/;

test("a key that claude finds for itself is reported as metered", async (t) => {
  const w = await subscribed(t, { isOver: false });
  const metered = (note) => ({ billing: { source: "api", note }, cost_usd: DOLLARS, list_price_usd: null });
  for (const [settings, note] of [
    [{ apiKeyHelper: "echo dummy-helper-key" }, /apiKeyHelper/],
    [{ env: { ANTHROPIC_API_KEY: "dummy-key" } }, /ANTHROPIC_API_KEY/],
    [{ env: { ANTHROPIC_AUTH_TOKEN: "dummy-token" } }, /ANTHROPIC_AUTH_TOKEN/],
  ]) {
    w.write(`${w.home}/.claude/settings.json`, JSON.stringify(settings));
    assertFields(await w.dispatch("claude", "Hi."), metered(note));
    assertFields(await w.dispatch("claude", "Hi.", "--dry-run"), { billing_predicted: { source: "api" } });
  }

  // A Console login looks like a subscription on disk, so only claude's report tells them apart.
  w.write(`${w.home}/.claude/settings.json`, "{}");
  w.write(`${w.home}/.claude/.credentials.json`, "{}");
  const account = JSON.parse(w.read(`${w.home}/.claude.json`));
  w.write(`${w.home}/.claude.json`, JSON.stringify({ ...account, primaryApiKey: "dummy-console-key" }));
  assertFields(await w.dispatch("claude", "Hi."), metered(/managed key/));
  assertFields(await w.ok("doctor"), { billing_guard: { claude: { source: "api" } } });
});

test("a key is not held back from a CLI that would not use its login", async (t) => {
  const w = await world(t);
  for (const cli of ["claude", "codex"]) subscribe(w, cli);
  w.configureCodex({ auth: 'env_key = "OPENAI_API_KEY"' });
  Object.assign(w.env, { ANTHROPIC_API_KEY: "dummy-key", OPENAI_API_KEY: "dummy-key", CONVENE_TRUST_PROJECT: "1" });
  w.agent("bare", { "run-agent": "claude", args: "--bare" });
  for (const agent of ["bare", "codex"])
    assertFields(await w.dispatch(agent, "Hi."), { status: "success", billing: { source: "api" } });
});

test("a subscription's list price is kept apart from extra usage, which alone counts as money", async (t) => {
  const w = await subscribed(t, { isOver: false });
  await w.ok("budget", "--usd", "0.0001");
  const covered = await w.dispatch("claude", "Hi.");
  assertFields(covered, { billing: { source: "subscription" }, cost_usd: null, list_price_usd: DOLLARS });
  w.isOver = true;
  const paid = await w.dispatch("claude", "Hi.");
  assertFields(paid, {
    billing: { source: "credit" },
    cost_usd: DOLLARS,
    list_price_usd: null,
    warnings: /extra usage/,
  });
  assertFields(await w.dispatch("claude", "Hi."), { error_kind: "budget_exceeded" });
  assertFields(await w.ok("spend"), {
    total: {
      cost_usd: paid.cost_usd,
      list_price_usd: covered.list_price_usd,
      subscription_turns: 1,
      unpriced_turns: 0,
    },
    by_billing: [
      { name: "extra usage", cost_usd: paid.cost_usd },
      { name: "subscription", cost_usd: null },
    ],
  });
});

test("codex on credits is on extra usage too", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  subscribe(w, "codex");
  assertFields(await w.dispatch("codex", "Hi."), { billing: { source: "subscription" } });
  const headers = {
    "x-codex-primary-used-percent": "100",
    "x-codex-credits-has-credits": "true",
    "x-codex-credits-unlimited": "false",
  };
  w.mock.script = () => ({ say: ["Hello."], headers });
  assertFields(await w.dispatch("codex", "Hi."), { status: "success", billing: { source: "credit" } });
});

test("a manifest pauses on extra usage, also after a restart, until it is allowed or the plan is back", async (t) => {
  const w = await subscribed(t);
  const needs = { c: ["b"] };
  const listJobs = (...ids) =>
    w.write("jobs.json", JSON.stringify(ids.map((id) => ({ id, agent: "ash", prompt: id, depends_on: needs[id] }))));
  const run = (...more) => w.run(["manifest", "jobs.json", "--concurrency", "default=1", ...more]);
  listJobs("a", "b", "c");
  assertFields(await run(), {
    code: 1,
    json: { succeeded: 1, paused: ["b", "c"] },
    stderr: /b: paused.*--allow-credit/,
  });
  await w.ok("stop");
  assertFields(await run(), { code: 1, json: { skipped: ["a"], paused: ["b", "c"] } });
  assert.equal(w.mock.requests.length, 1);
  assertFields(await run("--allow-credit"), { code: 0, json: { skipped: ["a"], cost_usd: DOLLARS } });

  listJobs("d");
  assertFields(await run(), { json: { paused: ["d"] } });
  w.isOver = false;
  await w.dispatch("claude", "Is the plan back?");
  assertFields(await run(), { code: 0, json: { cost_usd: null, list_price_usd: DOLLARS, unpriced_jobs: 0 } });
});

test("a job's further turns, and a lane, need consent for extra usage", async (t) => {
  const w = await subscribed(t);
  const schema = ["--json-schema", w.write("schema.json", '{"type": "object"}')];
  assertFields(await w.dispatch("ash", "Hi.", ...schema), { attempts: 1, warnings: /No correction turn.*extra usage/ });
  assertFields(await w.dispatch("ash", "Hi.", ...schema, "--allow-credit"), { attempts: 2 });

  const lane = await approvedLane(w, "plan", "--seats ash --allow-subscription --permission-ceiling safe-edit");
  assertFields(await lane.run(), { error_kind: "lane_refused", error: /extra usage/ });
  w.write(`${w.state}/config.toml`, "allow_credit = true\n");
  assertFields(await w.dispatch("ash", "Hi.", ...schema), { attempts: 2 });
});

test("an agent cannot start another on extra usage unless its own caller allowed that", async (t) => {
  const w = await subscribed(t);
  await w.dispatch("ash", "Hi.");
  w.standIn(async ({ spawnSync, print, result, stdin }) => {
    await stdin();
    const { stdout } = spawnSync("convene", ["dispatch", "--agent", "ash", "--prompt", "Hi."]);
    const { status, error_kind } = JSON.parse(stdout);
    await print(result(error_kind ?? status));
  }, "cursor-agent");
  w.agent("boss", { "run-agent": "cursor-agent", permission: "yolo" });
  w.env.CONVENE_TRUST_PROJECT = "1";
  assertFields(await w.dispatch("boss", "Go."), { result: "credit_not_allowed" });
  assertFields(await w.dispatch("boss", "Go.", "--allow-credit"), { result: "success" });
});

test("a session's subagents are refused on extra usage, until config.toml allows it", async (t) => {
  const w = await subscribed(t);
  const boss = await session(w, "boss");
  const first = await boss.call("ask_claude", { prompt: "Hi." });
  const session_id = first.match(/session_id: (\S+)/)[1];
  const refusal = /extra usage.*wait about \d+ minutes.*`allow_credit = true`/s;
  for (const tool of ["ask_claude", "spawn_claude"])
    for (const more of [{}, { session_id }]) assert.match(await boss.fails(tool, { prompt: "Hi.", ...more }), refusal);
  assert.equal(w.mock.requests.length, 1);

  w.write(`${w.state}/config.toml`, "allow_credit = true\n");
  assert.match(await boss.call("ask_claude", { prompt: "Hi." }), /Hello\./);
});

test("agents stop answering each other on extra usage, and the cards and Spend show who paid", async (t) => {
  const w = await subscribed(t, { isOver: false });
  const link = await roomLink(w, "ash,birch");
  await w.ok("chat", "open", "plan", "--reply-cap", "2");
  const page = await visit(t, link);
  await say(page, "@ash Hello.");
  await cards(page, "ash", "success")
    .getByText(/subscription \(\$0\.\d+ at list price\)/)
    .waitFor();

  Object.assign(w, { isOver: true, reply: (request) => (isAsh(request) ? "Thanks, @birch." : "Thanks, @ash.") });
  await say(page, "@ash Again.");
  await page.getByText("Paused, because going on is billed as extra usage.").waitFor();
  await cards(page, "ash", "success")
    .getByText(/\$0\.\d+ of extra usage/)
    .waitFor();
  assert.equal(w.mock.requests.length, 2);
  await press(page, /^Continue/);
  await page.getByText("which is this room's cap").waitFor();
  assertFields(await w.ok("chat", "show", "plan"), { turns: 4, subscription_turns: 1, list_price_usd: DOLLARS });

  const ask = (...more) => w.ok("chat", "say", "plan", "--message", "@ash Once more.", ...more);
  assertFields(await ask(), { held: /extra usage/, answers: [{ billing: "credit" }] });
  assertFields(await ask("--allow-credit"), { held: /cap/, answers: [{}, {}, {}] });
  await page.getByRole("link", { name: "Spend" }).click();
  await page.getByRole("row", { name: /^extra usage 7 / }).waitFor();
  await page.getByText(/Subscriptions covered 1 turn \(\$0\.\d+ at list price\)/).waitFor();
});

test("a council pauses before its next stage on extra usage, and resumes when told", async (t) => {
  const w = await subscribed(t);
  w.reply = (request) => (stageOf(request) === "chair" ? SYNTHESIS : "Use an outbox.");
  const council = ["council", "--question", "Which?", "--members", "ash,birch", "--chairman", "claude"];
  const paused = await w.run(council);
  assertFields(paused, { code: 1, json: { credit_pause: /extra usage/ }, stderr: /council resume/ });
  assert.equal(w.mock.requests.length, 2);
  assertFields(await w.ok("council", "resume", paused.json.run_id), { status: "success", credit_pause: null });
  assertFields(await w.ok(...council, "--allow-credit"), { status: "success" });
});

test("a vote pauses before its next round on extra usage, and resumes when told", async (t) => {
  const w = await subscribed(t);
  w.reply = (request) => ballot(isAsh(request) ? "a" : "b");
  const policy = "--seats ash,birch --options a,b --quorum 2 --rounds 2 --max-attempts 4 --deadline 10m".split(" ");
  const vote = ["deliberate", "--question", "Which?", ...policy];
  const held = await w.run(vote);
  const headline = /Paused before round 2.*extra usage/;
  assertFields(held, { code: 1, json: { error_kind: "credit_not_allowed", turns_started: 2, headline } });
  assertFields((await w.run(["deliberate", "resume", held.json.run_id])).json, {
    turns_started: 4,
    credit_pause: null,
  });
  assertFields((await w.run([...vote, "--allow-credit"])).json, { turns_started: 4 });
});
