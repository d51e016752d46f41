// The real CLIs on dummy subscription logins: nothing that Convene does may cost the user a login, or overrule it.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { codexToken } from "../mock/accounts.js";
import { gate } from "../mock/server.js";
import { savedRefreshToken, subscribe } from "../support/logins.js";
import { assertFields, descendants, isAlive, until, world } from "../support/world.js";

/** Longer than the warden takes from SIGTERM to SIGKILL. */
const SLOW_REFRESH_MS = 1500;

async function signedIn(t, cli, options) {
  const w = await world(t, { clis: [cli] });
  subscribe(w, cli, options);
  return w;
}

async function withSlowRefresh(t, cli) {
  const w = await signedIn(t, cli, { expired: true });
  w.mock.accounts.beforeRefreshReply = () => sleep(SLOW_REFRESH_MS);
  return w;
}

function assertRefreshedOnce(w, cli) {
  assertFields(w.mock.accounts.refreshes, [{ accepted: true }]);
  assert.equal(savedRefreshToken(w, cli), `dummy-${cli}-refresh-1`);
}

const refreshBegins = (w) => until(() => w.mock.accounts.refreshes.length > 0, "the refresh");
const startTurn = (w, cli, ...more) => w.run(["dispatch", "--agent", cli, "--prompt", "Hi.", ...more]);

/** Each way of ending a CLI returns once that CLI is gone. */
const ENDINGS = {
  async "a probe's time limit"(w, cli) {
    await w.run(["auth", "status", "--cli", cli, "--auth-timeout", "1s"]);
  },
  async Stop(w, cli) {
    const turn = startTurn(w, cli);
    await refreshBegins(w);
    turn.child.kill("SIGINT");
    assertFields((await turn).json, { error_kind: "cancelled" });
  },
  async "a timeout"(w, cli) {
    assertFields((await startTurn(w, cli, "--timeout", "400ms")).json, { error_kind: "timeout" });
  },
  async "a crash of the server"(w, cli) {
    startTurn(w, cli);
    await refreshBegins(w);
    const family = descendants((await w.ok("status")).pid);
    await w.killServer();
    await until(() => !family.some(isAlive), "the turn's processes to end");
  },
  async "the killing of its warden"(w, cli) {
    const turn = startTurn(w, cli);
    await refreshBegins(w);
    const [warden] = descendants((await w.ok("status")).pid);
    process.kill(warden, "SIGKILL");
    await turn;
  },
};

// These spend their time waiting for the token endpoint, so they run side by side.
test("a CLI that is saving a refreshed login is left to finish", { concurrency: 5 }, async (t) => {
  const cases = ["claude", "codex"].flatMap((cli) =>
    Object.entries(ENDINGS).map(([name, end]) =>
      t.test(`${cli}, at ${name}`, async (t) => {
        const w = await withSlowRefresh(t, cli);
        await end(w, cli);
        // On a busy machine a time limit can pass before the refresh begins. The next turn then makes it.
        assertFields(await w.dispatch(cli, "Still there?"), { status: "success" });
        assertRefreshedOnce(w, cli);
      }),
    ),
  );
  await Promise.all(cases);
});

test("doctor leaves claude signed in", async (t) => {
  const w = await withSlowRefresh(t, "claude");
  assertFields(await w.ok("doctor"), { backends: { claude: { auth_ok: true, billing: { source: "subscription" } } } });
  assertFields(await w.dispatch("claude", "Hi."), { status: "success" });
  assertRefreshedOnce(w, "claude");
  assert.ok(!w.has(`${w.home}/.claude/.oauth_refresh.lock`));
});

test("of codex turns and a probe that start together at expiry, one refreshes; then they run side by side", async (t) => {
  const w = await withSlowRefresh(t, "codex");
  const allAsked = gate();
  w.mock.script = () => {
    if (w.mock.requests.length === 3) allAsked.open();
    return { say: [allAsked, "Hello."] };
  };
  const turns = [1, 2, 3].map(() => w.dispatch("codex", "Hi.", "--timeout", "30s"));
  assertFields(await w.run(["doctor"]), { json: { backends: { codex: { auth_ok: true } } } });
  assertFields(await Promise.all(turns), Array(3).fill({ status: "success" }));
  assertRefreshedOnce(w, "codex");
});

test("Stop waits for a codex login that falls due in the middle of a turn", async (t) => {
  const w = await withSlowRefresh(t, "codex");
  const file = `${w.home}/.codex/auth.json`;
  const auth = JSON.parse(w.read(file));
  const dueAt = Date.now() + 2500;
  auth.tokens.access_token = codexToken(dueAt + 5 * 60_000);
  w.write(file, JSON.stringify(auth));
  const isDue = until(() => Date.now() > dueAt, "the token to fall due");
  w.mock.script = () => ({ say: [isDue], tool: { shell: "ls" } });
  await ENDINGS.Stop(w, "codex");
  assertRefreshedOnce(w, "codex");
});

test("doctor says at once that codex could not look up its account", async (t) => {
  const w = await signedIn(t, "codex");
  w.mock.accounts.isCodexAccountDown = true;
  const notes = [/could not say whether it is signed in: workspace routing/];
  assertFields(await w.ok("doctor"), { backends: { codex: { auth_ok: null, notes } } });
});

test("gemini answers on a Google login, and the token that it refreshes is kept", async (t) => {
  const w = await signedIn(t, "gemini", { expired: true });
  assertFields(await w.dispatch("gemini", "Hi."), { status: "success", billing: { source: "subscription" } });
  const file = `${w.home}/.gemini/oauth_creds.json`;
  assertFields(JSON.parse(w.read(file)), { access_token: "dummy-gemini-access-new", refresh_token: /refresh-0/ });
  assert.equal(fs.statSync(file).mode & 0o777, 0o600);
});

test("a personal Google account is told what happened, and what it is told to do works", async (t) => {
  const w = await world(t, { clis: ["gemini"] });
  const { GEMINI_API_KEY, GOOGLE_GEMINI_BASE_URL } = w.env;
  subscribe(w, "gemini");
  Object.assign(w.env, { GEMINI_API_KEY, GOOGLE_GEMINI_BASE_URL });
  w.mock.accounts.isPersonalGoogleAccount = true;
  const [turn, doctor] = await Promise.all([w.dispatch("gemini", "Hi."), w.run(["doctor"])]);
  const advice = /selectedType.*gemini-api-key.*GEMINI_API_KEY was held back/;
  assertFields(turn, { error_kind: "provider_forbidden", error: /no longer serves personal accounts/, hints: advice });
  assertFields(doctor, { code: 1, json: { ineligible_backends: ["gemini"], backends: { gemini: { notes: advice } } } });

  const settings = `${w.home}/.gemini/settings.json`;
  w.write(settings, w.read(settings).replace("oauth-personal", "gemini-api-key"));
  assertFields(await w.dispatch("gemini", "Hi."), { status: "success", billing: { source: "api" } });
});

test("a revoked Google login fails at once, on a desktop too", async (t) => {
  const w = await signedIn(t, "gemini", { expired: true });
  w.mock.accounts.revoked.add("gemini");
  // With a display, gemini offers to open a browser, and reads the answer from its stdin.
  w.env.DISPLAY = "none";
  w.agent("over-acp", { "run-agent": "gemini", permission: "yolo", transport: "acp" });
  w.env.CONVENE_TRUST_PROJECT = "1";
  const turns = ["gemini", "over-acp"].map((agent) => w.dispatch(agent, "Hi.", "--timeout", "30s"));
  assertFields(await w.run(["doctor"]), { code: 1, json: { unauthenticated_backends: ["gemini"] } });
  const refused = { error_kind: "authentication_failed", error: /revoked/, hints: /Run `gemini`/ };
  assertFields(await Promise.all(turns), [refused, refused]);
});

for (const cli of ["claude", "codex"]) {
  test(`${cli}: the user's own effort stands unless somebody chooses another`, async (t) => {
    const w = await world(t, { clis: [cli] });
    w.agent("helper", { "run-agent": cli });
    const effortOf = async (agent, ...more) => {
      const { effort } = await w.dispatch(agent, "Hi.", ...more);
      const { body } = w.mock.requests.at(-1);
      return [effort, (body.output_config ?? body.reasoning).effort];
    };
    assert.deepEqual(await effortOf(cli), [null, "medium"]);
    assert.deepEqual(await effortOf("helper"), ["high", "high"]);

    const config = `${w.home}/.codex/config.toml`;
    w.write(config, `model_reasoning_effort = "low"\n${w.read(config)}`);
    w.write(`${w.home}/.claude/settings.json`, JSON.stringify({ model: "claude-sonnet-4-6", effortLevel: "low" }));
    assert.deepEqual(await effortOf(cli), [null, "low"]);
    assert.deepEqual(await effortOf("helper"), [null, "low"]);
    assert.deepEqual(await effortOf(cli, "--effort", "high"), ["high", "high"]);
  });
}

test("a CLI is found where its installer puts it, and a wrapper's banner is not its version", async (t) => {
  const w = await signedIn(t, "claude");
  const real = fs.realpathSync(`${w.root}/bin/claude`);
  fs.rmSync(`${w.root}/bin/claude`);
  const path = w.write(`${w.home}/.local/bin/claude`, `#!/bin/sh\necho "ACME tools 4.2 ready"\nexec "${real}" "$@"\n`);
  fs.chmodSync(path, 0o755);
  const version = /^\d+\.\d+\.\d+ \(Claude Code\)$/;
  assertFields(await w.ok("doctor"), { backends: { claude: { path, version, auth_ok: true } } });
  assertFields(await w.dispatch("claude", "Hi."), { status: "success" });
});
