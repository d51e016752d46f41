// Turns on the real claude and codex, and on an OpenAI-compatible endpoint.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertFields, world } from "../support/world.js";

const REPORT = "Fine.\nSTATUS: DONE\nSUMMARY: all good\nVERDICT: clean\nFOLLOW-UP: none\nHANDOFF: h\nLEFT_BEHIND: none";

async function withAgent(t, backend, body = "") {
  const w = await world(t);
  if (backend === "openai-compat") w.apiAgent("a", {}, body);
  else w.agent("a", { "run-agent": backend }, body);
  return w;
}

for (const backend of ["claude", "codex", "openai-compat"]) {
  test(`${backend}: a turn gives a full envelope, and a resume shows only its own share`, async (t) => {
    const w = await withAgent(t, backend, "Review well. End with STATUS: and the rest.");
    w.write(".agents/memory.md", "We deploy on Tuesdays.");
    w.write("AGENTS.md", "Indent with tabs.");
    w.mock.script = () => REPORT;
    const first = await w.dispatch("a", "first-question");
    const reportsModel = backend !== "codex";
    assertFields(first, {
      code: 0,
      envelope: 1,
      status: "success",
      cli: backend,
      result: REPORT,
      report: { status: "DONE", summary: "all good", follow_up: "none" },
      report_ok: true,
      verdict: "pass",
      environment_handoff: { declared: true },
      resumed: false,
      resume: { session_id: /^[0-9a-f-]{32,36}$/ },
      tokens: { input: 120, output: 7 },
      model: { served: reportsModel ? "served-model" : null },
      served_model_evidence: reportsModel ? "reported" : "absent",
      agent_def: { source: "project" },
      summon: { scripts_sha256: /^[0-9a-f]{64}$/ },
    });
    assert.ok(backend === "claude" ? first.cost_usd > 0 : first.cost_usd === null);
    assert.match(w.mock.requests[0].all, /Review well.*We deploy on Tuesdays.*Indent with tabs/);

    const { session_id, tokens, usage, cost_usd } = first;
    const second = await w.dispatch("a", "second-question", "--resume", session_id);
    assertFields(second, { status: "success", resumed: true, session_id, tokens, usage, cost_usd });
    assert.match(w.mock.requests[1].all, /first-question.*all good.*second-question/);
    for (const { all } of w.mock.requests) assert.equal(all.split("Indent with tabs").length, 2);

    const lost = await w.dispatch("a", "third", "--resume", "d5510cae-d28e-49f5-b683-1ede449a6e2c");
    assertFields(lost, { code: 1, status: "error", error_kind: "session_not_found" });
    assert.equal(w.mock.requests.length, 2);
  });

  test(`${backend}: any prompt reaches the model whole, as text`, async (t) => {
    const w = await withAgent(t, backend);
    const secret = w.write(`${w.home}/private.txt`, "never-send-this");
    for (const prompt of ["-1 + 2 = ?", "- [ ] x", "/usage", `see @${secret}`, "한글🙂"]) {
      assertFields(await w.dispatch("a", prompt), { status: "success" });
      assert.ok(w.mock.requests.at(-1).prompt.endsWith(prompt), prompt);
    }
    const long = `${"0123456789 ".repeat(90_909)}.`;
    await w.ok("dispatch", "--agent", "a", "--prompt-file", w.write("long.txt", `\ufeff${long}`));
    assert.ok(w.mock.requests.at(-1).prompt.endsWith(long));
    assert.ok(!w.mock.requests.some(({ all }) => all.includes("never-send-this")));
  });

  test(`${backend}: failures are typed, and come long before the vendor would give up`, async (t) => {
    const w = await withAgent(t, backend);
    for (const [reply, error_kind, hints] of [
      [{ status: 401 }, "authentication_failed", /login|api_key_env/],
      [{ status: 429 }, "rate_limited", /reset/],
      [{ say: [] }, "empty_terminal_result", undefined],
    ]) {
      w.mock.requests.length = 0;
      w.mock.script = () => reply;
      assertFields(await w.dispatch("a", "hi"), { code: 1, status: "error", error_kind, hints, result: "" });
      assert.ok(w.mock.requests.length <= 6, `${w.mock.requests.length} requests`);
    }
  });

  test(`${backend}: a timeout after some text is partial, with that text`, async (t) => {
    const w = await withAgent(t, backend);
    w.mock.script = () => ({ say: ["So far ", "so good", gate()] });
    assertFields(await w.dispatch("a", "hi", "--timeout", backend === "openai-compat" ? "2s" : "10s"), {
      code: 1,
      status: "partial",
      exit_code: 124,
      result: "So far so good",
      timeout: { partial_output: true },
    });
  });
}

for (const cli of ["claude", "codex"]) {
  test(`${cli}: an answer after a retry is a success, with nothing repeated`, async (t) => {
    const w = await world(t);
    const answer = "Error 429 means a rate limit. Not logged in? That is a 401.";
    w.mock.script = () => (w.mock.requests.length === 1 ? { say: ["Error 429 "], cut: true } : answer);
    assertFields(await w.dispatch(cli, "hi"), { status: "success", result: answer, earlier_text: undefined });
    assert.equal(w.mock.requests.length, 2);
  });

  test(`${cli}: the model and effort are sent on every turn`, async (t) => {
    const w = await world(t);
    const model = cli === "claude" ? "claude-opus-5-6" : "gpt-5.5";
    const { session_id } = await w.dispatch(cli, "hi", "--model", model, "--effort", "low");
    await w.dispatch(cli, "hi", "--model", model, "--effort", "medium", "--resume", session_id);
    const sent = w.mock.requests.map(({ body }) => [body.model, (body.output_config ?? body.reasoning).effort]);
    assert.deepEqual(sent.flat(), [model, "low", model, "medium"]);
  });

  test(`${cli}: with no login, says how to sign in and calls nobody`, async (t) => {
    const w = await world(t);
    delete w.env.ANTHROPIC_API_KEY;
    w.configureCodex({ auth: "requires_openai_auth = true" });
    assertFields(await w.dispatch(cli, "hi"), {
      error_kind: "authentication_failed",
      hints: /`(claude auth|codex) login`/,
    });
    assert.equal(w.mock.requests.length, 0);
  });
}

test("claude: a timeout during retries names what is being retried", async (t) => {
  const w = await world(t);
  w.mock.script = () => ({ status: 500 });
  assertFields(await w.dispatch("claude", "hi", "--timeout", "8s"), { error_kind: "timeout", hints: /HTTP 500/ });
});

test("codex: a key in the environment is used without being saved, and a reroute is model evidence", async (t) => {
  const w = await world(t);
  w.configureCodex({ auth: "requires_openai_auth = true" });
  w.env.OPENAI_API_KEY = "dummy-openai-key";
  w.mock.script = () => ({ say: ["Hi."], headers: { "openai-model": "another-model" } });
  assertFields(await w.dispatch("codex", "hi", "--model", "gpt-5.5"), {
    status: "success",
    billing: { source: "api" },
    model: { requested: "gpt-5.5", served: "another-model" },
    model_match: false,
  });
  assert.equal(w.mock.requests[0].headers.authorization, "Bearer dummy-openai-key");
  assert.equal(w.has(`${w.home}/.codex/auth.json`), false);
});

test("openai-compat: providers.json, keys, cost, and endpoints that misbehave", async (t) => {
  const w = await world(t);
  w.write(
    `${w.home}/.agents/providers.json`,
    JSON.stringify({ lab: { base_url: `${w.mock.url}/v1`, api_key_env: "LAB_KEY" } }),
  );
  w.agent("a", { "run-agent": "openai-compat", provider: "lab", model: "m" });
  const ask = () => w.dispatch("a", "hi", "--allow-text-only");
  assertFields(await ask(), {
    error_kind: "authentication_failed",
    error: /LAB_KEY is not set/,
    provider_contacted: false,
  });

  w.env.LAB_KEY = "dummy-lab-key";
  w.mock.script = () => ({ say: ["Hi."], cost: 0.25 });
  assertFields(await ask(), { status: "success", cost_usd: 0.25, warnings: /TEXT SEAT/ });
  assert.equal(w.mock.requests[0].headers.authorization, "Bearer dummy-lab-key");

  for (const [reply, expected] of [
    [
      { say: ["Half "], cut: true },
      { status: "error", error_kind: "provider_error", result: "Half " },
    ],
    [{ status: 429, headers: { "retry-after": "30" } }, { hints: /wait 30 s/ }],
    [{ status: 401, error: { message: "bad key dummy-lab-key" } }, { error: /bad key \[key\]/ }],
    [
      { status: 307, headers: { location: `${w.mock.url.replace("127.0.0.1", "localhost")}/v1/chat/completions` } },
      { error: /another origin/ },
    ],
  ]) {
    w.mock.requests.length = 0;
    w.mock.script = () => reply;
    assertFields(await ask(), expected);
    assert.equal(w.mock.requests.length, 1);
  }
  w.mock.close();
  assertFields(await ask(), { error_kind: "provider_unreachable" });
});
