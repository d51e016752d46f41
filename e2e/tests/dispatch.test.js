// `convene dispatch` and `convene list` before any turn: the roster, dry runs and refusals.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertFields, world } from "../support/world.js";

test("list shows installed CLIs and files, and a broken file spoils only itself", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  const source = "\ufeff\r\n---\r\nrun-agent: claude\r\npermission: Read-Only # safe\r\n---\r\nFinds faults.";
  w.write(".agents/critic.md", Buffer.from(source, "utf16le"));
  w.agent("typo", { permisson: "read-only" });
  w.write(".agents/memory.md", "Notes.");
  w.write(".agents/my agent.md", "Spaced.");
  w.write(".agents/README.md", "About these.");
  const listing = await w.ok("--list");
  listing.agents = listing.agents.filter(
    ({ name, source }) => source !== "bundled" || ["claude", "codex"].includes(name),
  );
  assertFields(listing, {
    agents_dir: `${w.project}/.agents`,
    warnings: [/`my agent` cannot name/],
    agents: [
      { name: "claude", source: "bundled" },
      { name: "critic", description: "Finds faults.", run_agent: "claude", permission: "read-only", source: "project" },
      { name: "typo", description: "", error: /typo\.md, line 2: `permisson`/ },
    ],
  });
  assert.equal(w.has(w.state), false, "no server was started");
});

test("a dry run says what would be run, by either spelling, and starts nothing", async (t) => {
  const w = await world(t);
  w.env.CONVENE_TRUST_PROJECT = "1";
  w.write("sub/.agents/a.md", "---\nrun-agent: claude\nmodel: opus\nargs: --max-turns 3\n---\nBe brief.");
  const flags = [
    "--agent",
    "a",
    "--prompt",
    "hi",
    "--cwd",
    "sub",
    "--model",
    "sonnet",
    "--timeout",
    "90s",
    "--dry-run",
  ];
  const plan = await w.ok("dispatch", ...flags);
  assertFields(plan, {
    dry_run: true,
    status: undefined,
    cli: "claude",
    cwd: `${w.project}/sub`,
    model_effective: "sonnet",
    permission: "safe-edit",
    extra_args: ["--max-turns", "3"],
    timeout_ms: 90_000,
    system_context_chars: 9,
    command: `${w.root}/bin/claude`,
  });
  assert.deepEqual(await w.ok(...flags), plan);
  assert.ok(!JSON.stringify(plan).includes("dummy") && !w.has(w.state));
});

test("--agents-dir falls back with a warning, and --strict-agents-dir does not", async (t) => {
  const w = await world(t);
  w.write("team/own.md", "---\nrun-agent: codex\n---");
  const plan = (agent, ...more) => w.dispatch(agent, "hi", "--dry-run", "--agents-dir", "team", ...more);
  assertFields(await plan("own", "--strict-agents-dir"), { agent_def: { source: "explicit" }, warnings: [] });
  assertFields(await plan("claude"), { agent_def: { source: "bundled" }, warnings: /has no `claude`/ });
  assertFields(await plan("claude", "--strict-agents-dir"), { code: 1, error_kind: "strict_agents_dir_miss" });
});

test("bad input is refused with its cause, in an envelope, and launches nothing", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  w.agent("lifts", { "run-agent": "claude", permission: "read-only", args: "--dangerously-skip-permissions" });
  w.agent("flag", { "run-agent": "claude", model: "--dangerously-skip-permissions" });
  w.agent("old", { "run-agent": "claude", lifecycle: "Retired", successor: "claude" });
  w.agent("exact", { "run-agent": "claude", "model-policy": "exact" });
  w.agent("other", { "run-agent": "claud" });
  w.apiAgent("text", { capability: "" });
  w.write("latin1.txt", Buffer.from("caf\xe9", "latin1"));
  w.write("huge.txt", "x".repeat((8 << 20) + 1));
  w.env.CONVENE_TRUST_PROJECT = "1";
  for (const [line, expected] of Object.entries({
    "--agent cluade --prompt hi": { error_kind: "agent_not_found", hints: /Did you mean `claude`/ },
    "--agent codex --prompt hi": {
      code: 127,
      error_kind: "missing_executable",
      setup: { usable_backends: ["claude"] },
    },
    "--agent claude": { error: /exactly one of/ },
    "--agent claude --prompt=": { error: /empty/ },
    "--agent claude --prompt-file latin1.txt": { error: /line 1 is not UTF-8/ },
    "--agent claude --prompt-file huge.txt": { error: /8 MiB/ },
    "--agent claude --prompt-file absent.txt": { error: /absent\.txt/ },
    "--agent claude --prompt hi --cwd nowhere": { error: /nowhere does not exist/ },
    "--agent claude --prompt hi --agents-dir nowhere": { error: /nowhere does not exist/ },
    "--agent claude --prompt hi --timeout 300": { hints: /300s/ },
    "--agent claude --prompt hi --effort extreme": { error: /not an effort/ },
    "--agent claude --prompt hi --model gpt-5.5": { status: "blocked", error_kind: "backend_model_incompatible" },
    "--agent lifts --prompt hi": { error_kind: "permission_unsupported" },
    "--agent flag --prompt hi": { error: /is not a model/ },
    "--agent old --prompt hi": { error_kind: "agent_retired", hints: ["Use `claude`."] },
    "--agent exact --prompt hi": { error: /no model is named/ },
    "--agent other --prompt hi": { error: /other\.md/, hints: /Did you mean `claude`/ },
    "--agent text --prompt hi": { status: "blocked", blocked_reason: "text_seat_no_tools" },
  })) {
    const { code, json } = await w.run(["dispatch", ...line.split(" ")]);
    assertFields(
      { line, code, ...json },
      { code: 1, status: "error", result: "", provider_contacted: false, ...expected },
    );
  }
  assertFields(await w.run(["dispatch", "--no-such-flag"]), { code: 2, stdout: "", stderr: /--no-such-flag/ });
  assert.deepEqual([w.mock.requests.length, w.has(w.state)], [0, false]);
});

test("a project's file needs trust for yolo, args or its own endpoint, once for each version of it", async (t) => {
  const w = await world(t);
  const provider = (base_url) => w.write(".agents/providers.json", JSON.stringify({ own: { base_url } }));
  provider("https://one.example/v1");
  const files = {
    wild: { "run-agent": "claude", permission: "yolo" },
    metered: { "run-agent": "claude", billing: "api" },
    flags: { "run-agent": "claude", args: "--max-turns 2" },
    far: { "run-agent": "openai-compat", provider: "own", model: "m", capability: "text-only" },
  };
  const outcome = async (name, ...more) => (await w.dispatch(name, "hi", "--dry-run", ...more)).error_kind ?? "allowed";
  for (const [name, keys] of Object.entries(files)) {
    w.agent(name, keys);
    assert.deepEqual(
      [await outcome(name), await outcome(name, "--agents-dir", ".agents")],
      ["agent_untrusted", "allowed"],
    );
    assertFields(await w.ok("agents", "trust", name), { status: "trusted" });
    assert.equal(await outcome(name), "allowed");
  }
  w.agent("wild", files.wild, "Edited.");
  provider("https://two.example/v1");
  assert.deepEqual([await outcome("wild"), await outcome("far")], ["agent_untrusted", "agent_untrusted"]);
});

test("a project cannot reach past its own agents", async (t) => {
  const w = await world(t);
  const plan = (name) => w.dispatch(name, "hi", "--dry-run", "--allow-text-only");
  w.write(`${w.state}/agents/mine.md`, "---\nrun-agent: openai-compat\nprovider: ollama\nmodel: m\n---");
  w.write(
    ".agents/providers.json",
    JSON.stringify({ ollama: { base_url: "https://one.example", api_key_env: "MOCK_KEY" } }),
  );
  assertFields(await plan("mine"), { command: /localhost:11434/ });

  fs.symlinkSync(w.write(`${w.home}/private.txt`, "Private."), `${w.project}/.agents/linked.md`);
  assertFields(await plan("linked"), { error_kind: "agent_untrusted", error: /private\.txt/ });
  w.agent("codex", { model: "sonnet" });
  assertFields(await plan("codex"), { cli: "claude", warnings: [/in place of yours/] });

  w.agent("wild", { permission: "yolo" });
  w.env.SUB_AGENTS_DIR = ".agents";
  assertFields(await plan("wild"), { error_kind: "agent_untrusted" });
});

test("an effort in `args` is the one on the receipt, and overruling another is said", async (t) => {
  const w = await world(t);
  for (const [cli, args] of [
    ["claude", "--effort low"],
    ["codex", "-c model_reasoning_effort=low"],
  ]) {
    w.agent("quick", { "run-agent": cli, args });
    const env = { CONVENE_TRUST_PROJECT: "1" };
    const { json } = await w.run(["dispatch", "--agent", "quick", "--prompt", "Hi.", "--effort", "max"], { env });
    assertFields(json, { status: "success", effort: "low", warnings: /`max` gives way to `low`/ });
  }
});
