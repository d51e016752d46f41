// Who pays for a turn, by the real CLIs' own word, and what pauses once a subscription is on extra usage.
import assert from "node:assert/strict";
import { test } from "node:test";
import { extraUsageHeaders } from "../mock/accounts.js";
import { subscribe } from "../support/logins.js";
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
