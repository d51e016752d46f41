// Summon's flags for dispatch, jobs, manifests and set-up, each with an effect that can be seen. The last test finds any flag that has no row.
import assert from "node:assert/strict";
import fs from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gate } from "../mock/server.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields, isAlive, until, world } from "../support/world.js";

const REPORT = "STATUS: DONE\nSUMMARY: s\nFOLLOW-UP: none\nHANDOFF: h";
const NOT_RUN = { code: 1, attempts: 0, provider_contacted: false };

/** The mock gives these replies in order, and then the last one again. */
const replies = (w, ...all) => {
  w.mock.requests.length = 0;
  w.mock.script = () => all[w.mock.requests.length - 1] ?? all.at(-1);
};
const calls = (w) => w.mock.requests.length;
const tool = (w, call) => {
  w.mock.script = ({ afterTool }) => (afterTool ? "Tried." : { tool: call });
};
/** A word every 100 ms, for `seconds`. */
const trickle = (seconds) => ({ say: Array.from({ length: seconds * 10 }, (_, i) => [sleep(i * 100), "a "]).flat() });

/** Each world has the real claude and codex, and `api`, an agent that calls the mock directly. */
const ROWS = {
  async "--agent --prompt --prompt-file --cwd"(w) {
    w.write("sub/task.md", "from-a-file");
    tool(w, { write: `${w.project}/sub/made.txt`, content: "x" });
    assertFields(await w.ok("--agent", "claude", "--prompt-file", "sub/task.md", "--cwd", "sub"), {
      agent: "claude",
      cwd: `${w.project}/sub`,
    });
    assert.ok(w.mock.requests[0].prompt.endsWith("from-a-file") && w.has("sub/made.txt"));
  },

  async "--agents-dir --strict-agents-dir"(w) {
    fs.renameSync(`${w.project}/.agents`, `${w.project}/other`);
    assertFields(await w.dispatch("api", "hi", "--agents-dir", "other"), { agent_def: { source: "explicit" } });
    assertFields(await w.dispatch("claude", "hi", "--agents-dir", "other", "--strict-agents-dir"), {
      ...NOT_RUN,
      error_kind: "strict_agents_dir_miss",
    });
  },

  async "--cli --model --effort --resume"(w) {
    w.agent("a", { "run-agent": "claude" });
    const choice = ["--cli", "codex", "--model", "gpt-5.5", "--effort", "low"];
    const { session_id } = await w.dispatch("a", "first-words", ...choice);
    await w.dispatch("a", "again", ...choice, "--resume", session_id);
    assertFields(w.mock.requests[1], { from: "codex", body: { model: "gpt-5.5", reasoning: { effort: "low" } } });
    assert.match(w.mock.requests[1].all, /first-words/);
    assertFields(await w.dispatch("a", "hi", "--cli", "codex", "--model", "claude-opus-5"), {
      ...NOT_RUN,
      status: "blocked",
      error_kind: "backend_model_incompatible",
    });
  },

  async "--require-exact-model"(w) {
    const exactly = (agent, model) =>
      w.dispatch(agent, "hi", "--model", model, "--require-exact-model", "--retries", "2");
    assertFields(await exactly("codex", "gpt-5.5"), { ...NOT_RUN, error_kind: "served_model_unverified" });
    assert.equal(calls(w), 0);
    assertFields(await exactly("api", "served-model"), {
      status: "success",
      named_model_verified: true,
      model: { exact_required: true, exact_source: "cli" },
    });
    assertFields(await exactly("claude", "claude-opus-5"), {
      code: 1,
      status: "blocked",
      error_kind: "served_model_mismatch",
      result_usable: false,
      attempts: 1,
    });
    w.apiAgent("pinned", { "model-policy": "exact" });
    assertFields(await w.dispatch("pinned", "hi"), { status: "blocked", model: { exact_source: "frontmatter" } });
  },

  async "--profile"(w) {
    const config_dir = `${w.home}/work`;
    fs.mkdirSync(config_dir);
    const profiles = { work: { cli: "claude", config_dir }, login: { cli: "claude", config_dir, auth_mode: "login" } };
    w.write(`${w.home}/.agents/summon-profiles.json`, JSON.stringify({ profiles }));
    const envelope = await w.dispatch("claude", "hi", "--profile", "work");
    assertFields(envelope, { status: "success", profile: { name: "work" } });
    assert.ok(w.has(`${config_dir}/projects`) && !JSON.stringify(envelope).includes(config_dir));
    assertFields(await w.dispatch("claude", "hi", "--profile", "login"), { error_kind: "authentication_failed" });
    assertFields(await w.dispatch("codex", "hi", "--profile", "work"), { ...NOT_RUN, error: /is for claude/ });
    assertFields(await w.dispatch("claude", "hi", "--profile", "wrok"), { ...NOT_RUN, hints: /`work`/ });
    assert.equal(calls(w), 1);
  },

  async "--transport --no-acp-fallback --allow-kimi-acp-fallback"(w) {
    w.install("kimi");
    const ask = (...more) => w.dispatch("kimi", "hi", "--max-permission", "read-only", ...more);
    assertFields(await ask("--transport", "acp"), { status: "success", transport: "acp", acp: { session_id: /./ } });
    assertFields(await w.dispatch("kimi", "hi", "--no-acp-fallback"), {
      ...NOT_RUN,
      error_kind: "permission_unsupported",
    });
    replies(w, { status: 400 }, "Recovered.");
    assertFields(await ask(), { status: "error", transport: "subprocess", attempts: 1 });
    replies(w, { status: 400 }, "Recovered.");
    assertFields(await ask("--allow-kimi-acp-fallback"), {
      result: "Recovered.",
      attempts: 2,
      fallback: { from: "subprocess", to: "acp", primary_status: "error" },
    });
  },

  async "--isolated-lane --allow-tool-credentials"(w) {
    w.install("opencode");
    Object.assign(w.env, { CONVENE_TRUST_PROJECT: "1", OTHER_API_KEY: "dummy-other-key" });
    w.agent("bold", { "run-agent": "opencode", permission: "yolo" });
    assertFields(await w.dispatch("bold", "hi"), { ...NOT_RUN, error_kind: "isolation_required" });
    tool(w, { shell: "env" });
    for (const more of [[], ["--allow-tool-credentials"]]) {
      assertFields(await w.dispatch("bold", "hi", "--isolated-lane", ...more), { result: "Tried." });
      assert.equal(w.mock.requests.at(-1).all.includes("dummy-other-key"), more.length > 0);
    }
  },

  async "--resume-profile"(w) {
    w.env.CONVENE_TRUST_PROJECT = "1";
    w.agent("a", { "run-agent": "agy", permission: "yolo" });
    w.standIn(async ({ print, line }) => {
      const result = { status: "SUCCESS", response: process.argv.join(" ") };
      await print(line({ event: "init", conversation_id: "c-1" }) + line({ event: "result", result }));
    }, "agy");
    const { resume } = await w.dispatch("a", "hi");
    assertFields(await w.dispatch("a", "hi", "--resume", "latest", "--resume-profile", resume.profile), {
      result: /--conversation c-1/,
    });
  },

  async "--max-permission"(w) {
    w.agent("bold", { "run-agent": "claude", permission: "yolo", args: "--add-dir /" });
    tool(w, { write: `${w.project}/made.txt`, content: "x" });
    assertFields(await w.dispatch("bold", "hi", "--max-permission", "read-only"), {
      permission: "read-only",
      warnings: /`args` were dropped/,
      result: "Tried.",
    });
    assert.equal(w.has("made.txt"), false);
    w.agent("shy", { "run-agent": "claude", permission: "read-only" });
    assertFields(await w.dispatch("shy", "hi", "--max-permission", "safe-edit", "--dry-run"), {
      permission: "read-only",
    });
  },

  async "--read-root"(w) {
    const [root, readOnly] = [`${w.home}/specs`, ["--max-permission", "read-only"]];
    tool(w, { read: w.write(`${root}/spec.txt`, "the-spec") });
    for (const roots of [[], ["--read-root", root]]) {
      await w.dispatch("claude", "hi", ...readOnly, ...roots);
      assert.equal(w.mock.requests.at(-1).all.includes("the-spec"), roots.length > 0);
    }
    for (const [agent, ...tier] of [["codex", ...readOnly], ["claude"]])
      assertFields(await w.dispatch(agent, "hi", "--read-root", root, ...tier), {
        ...NOT_RUN,
        error_kind: "permission_unsupported",
      });
  },

  async "--gate-with --gate-timeout"(w) {
    w.agent("keeper", { "run-agent": "claude", permission: "yolo" });
    const write = { tool: { write: `${w.project}/made.txt`, content: "x" } };
    replies(w, write, "VERDICT: APPROVE\nREASON: harmless", "Done.");
    assertFields(await w.dispatch("api", "drop-the-table", "--gate-with", "keeper"), {
      result: "Done.",
      attempts: 1,
      gate: { agent: "keeper", approved: true, reason: "harmless" },
    });
    assert.ok(w.mock.requests[0].prompt.includes("drop-the-table") && !w.has("made.txt"));

    commit(w);
    for (const [reply, expected, ...more] of [
      ["VERDICT: DENY\nREASON: no", { blocked_reason: "no", worktree_cleanup: { branch_removed: true } }, "--worktree"],
      ["VERDICT: UNCERTAIN", { requires_human_review: true }],
      ["Looks fine to me.", { gate: { verdict: null } }],
      [{ status: 500 }, { gate: { gate_status: "error" } }],
      [{ say: ["VERDICT: APPROVE\n", gate()] }, { blocked_reason: /time limit/ }, "--gate-timeout", "1s"],
    ]) {
      replies(w, reply);
      const envelope = await w.dispatch("claude", "hi", "--gate-with", "api", "--retries", "1", ...more);
      assertFields(envelope, { ...NOT_RUN, status: "blocked", ...expected });
      assert.equal(calls(w), 1);
    }
    assert.equal(git(w, "branch", "--list", "agents/*"), "");
  },

  async "--allow-text-only --require-tools"(w) {
    w.apiAgent("plain", { capability: "" });
    const refused = { ...NOT_RUN, status: "blocked", blocked_reason: "text_seat_no_tools" };
    assertFields(await w.dispatch("plain", "hi"), refused);
    assertFields(await w.dispatch("plain", "hi", "--allow-text-only"), { status: "success", warnings: /TEXT SEAT/ });
    assertFields(await w.dispatch("api", "hi", "--allow-text-only", "--require-tools"), refused);
  },

  async "--keep-processes"(w, t) {
    const pids = () => w.read("pids").split(" ").slice(1).map(Number);
    w.standIn(async ({ leaveProcesses, print, result, stdin, hang }) => {
      const prompt = await stdin();
      await leaveProcesses();
      await print(result(prompt.includes("fail") ? "" : "Serving."));
      if (prompt.includes("linger")) await hang();
    });
    for (const prompt of ["exit", "linger"]) {
      assertFields(await w.dispatch("claude", prompt, "--keep-processes"), { code: 0, kept_processes: /sleep \(pid/ });
      const kept = pids();
      t.after(() => kept.filter(isAlive).map((pid) => process.kill(pid, "SIGKILL")));
      await w.ok("stop");
      assert.deepEqual(kept.filter(isAlive), kept);
    }
    assertFields(await w.dispatch("claude", "fail", "--keep-processes"), { code: 1, ended_processes: /sleep/ });
    assert.deepEqual(pids().filter(isAlive), []);
  },

  async "--timeout --hard-timeout --adaptive-timeout --max-runtime"(w) {
    const run = (reply, ...flags) => {
      w.mock.script = reply;
      return w.dispatch("api", "hi", "--timeout", "2s", ...flags);
    };
    const cutAt = (budget_ms) => ({ status: "partial", exit_code: 124, timeout: { budget_ms } });
    assertFields(await run(() => trickle(3), "--hard-timeout"), cutAt(2000));
    assertFields(await run(() => trickle(3), "--adaptive-timeout"), { status: "success" });
    assertFields(await run(() => ({ say: ["Then silence.", gate()] }), "--adaptive-timeout"), cutAt(4000));
    assertFields(await run(() => trickle(5), "--max-runtime", "3s"), cutAt(3000));
  },

  async "--retries --transient-retries"(w) {
    replies(w, { status: 500 }, { say: ["STATUS: PARTIAL"], cost: 0.5 }, { say: ["Done."], cost: 0.25 });
    const envelope = await w.dispatch("api", "hi", "--retries", "3");
    assertFields(envelope, { result: "Done.", attempts: 3, cost_usd: 0.75, usage: { prompt_tokens: 240 } });
    assert.notEqual(envelope.attempt_id, envelope.job_id);
    for (const [status, flags, attempts] of [
      [500, [], 1],
      [401, ["--retries", "2", "--transient-retries"], 1],
      [429, ["--retries", "2"], 1],
      [429, ["--transient-retries"], 2],
    ]) {
      replies(w, { status });
      assertFields(await w.dispatch("api", "hi", ...flags), { status: "error", attempts });
      assert.equal(calls(w), attempts);
    }
    replies(w, { status: 500 });
    const { job_id } = await w.ok("--agent", "api", "--prompt", "hi", "--retries", "10", "--background");
    await until(() => calls(w) > 0, "the first try");
    assertFields(await w.ok("jobs", "cancel", job_id), { status: "cancelled", state: "error" });
    assertFields((await w.run(["jobs", "wait", job_id])).json, { error_kind: "cancelled", attempts: calls(w) });
  },

  async "--no-contract-repair"(w) {
    w.agent("a", { "run-agent": "claude" }, "End with STATUS: and the rest.");
    replies(w, "The work.", { tool: { write: `${w.project}/made.txt`, content: "x" } }, REPORT);
    const repaired = await w.dispatch("a", "hi");
    assertFields(repaired, {
      result: "The work.",
      report: { handoff: "h" },
      contract_repaired: true,
      suspect: undefined,
      attempts: 2,
      tokens: { output: 21 },
    });
    assert.ok(w.mock.requests[1].all.includes("The work.") && !w.has("made.txt"));
    assert.match((await w.run(["jobs", "log", repaired.job_id])).stdout, /The work.*── repair turn.*HANDOFF/s);

    for (const [flags, attempts] of [
      [[], 2],
      [["--no-contract-repair"], 1],
    ]) {
      replies(w, "No block.");
      assertFields(await w.dispatch("a", "hi", ...flags), { code: 0, suspect: true, attempts });
    }
  },

  async "--allow-payg --allow-credit"(w) {
    const paths = [];
    const endpoint = createServer((request, response) => {
      paths.push(request.url);
      response
        .writeHead(request.url.includes("coding") ? 429 : 200)
        .end('{"choices":[{"message":{"content":"Paid."}}]}');
    });
    await new Promise((listening) => endpoint.listen(0, "127.0.0.1", listening).unref());
    const base_url = `http://127.0.0.1:${endpoint.address().port}/api/coding/v3`;
    w.apiAgent("plan", { provider: "byteplus-coding", base_url });
    assertFields(await w.dispatch("plan", "hi"), { error_kind: "rate_limited", attempts: 1 });
    assertFields(await w.dispatch("plan", "hi", "--allow-payg"), { result: "Paid.", fallback: { to: "payg" } });
    assert.deepEqual(paths.slice(1), ["/api/coding/v3/chat/completions", "/api/v3/chat/completions"]);
    assertFields(await w.dispatch("api", "hi", "--allow-credit"), { warnings: /--allow-credit allows nothing/ });
  },

  async "--json-schema"(w) {
    const schema = { $defs: { n: { oneOf: [{ type: "integer" }] } }, properties: { count: { $ref: "#/$defs/n" } } };
    const flags = ["--json-schema", w.write("schema.json", `\ufeff${JSON.stringify(schema)}`)];
    replies(w, '{"count": "three"}', 'Sorry: {"count": 3}');
    assertFields(await w.dispatch("codex", "Count.", ...flags), {
      parsed: { count: 3 },
      parse_ok: true,
      parse_retry: true,
      attempts: 2,
    });
    assertFields(w.mock.requests, [{ prompt: /Count.*oneOf/s }, { prompt: /\$\/count: "three"/ }]);
    replies(w, "Three.");
    assertFields(await w.dispatch("api", "Count.", ...flags), { parse_ok: false, suspect: true, attempts: 2 });
    w.write("schema.json", '{\n"type": "object",\n}');
    assertFields(await w.dispatch("api", "Count.", ...flags), { ...NOT_RUN, error: /schema.json.*line 3/ });
  },

  async "--out"(w) {
    commit(w, { "code.txt": "one" });
    const ask = (prompt = "hi", file = "results/a.json") => w.dispatch("api", prompt, "--out", file);
    const { code, ...first } = await ask();
    assert.deepEqual(JSON.parse(w.read("results/a.json")), first);
    await ask("other", "results/b.json");
    assertFields(await ask(), { code, skipped: true, job_id: first.job_id });
    for (const change of [() => w.write("code.txt", "two"), () => w.write("code.txt", "2"), () => commit(w)]) {
      change();
      assertFields([await ask(), await ask()], [{ skipped: undefined }, { skipped: true }]);
    }
    assertFields(await w.dispatch("nobody", "hi", "--out", "results/a.json"), { error_kind: "agent_not_found" });
    assertFields(await ask(), { skipped: true });
    assertFields(await ask("hi", "results"), { ...NOT_RUN, error: /not an ordinary file/ });

    const held = gate();
    replies(w, { say: ["Slow.", held] });
    const running = ask("slow");
    await until(() => calls(w), "the request");
    const twin = ask("slow");
    assertFields(await ask("another"), { ...NOT_RUN, result_path_conflict: true });
    held.open();
    assertFields([await running, await twin], [{ result: "Slow." }, { result: "Slow.", skipped: true }]);
    assert.equal(calls(w), 1);

    tool(w, { shell: "echo more >> code.txt" });
    const edit = () => w.dispatch("codex", "Edit.", "--out", "edit.json");
    assertFields([await edit(), await edit()], [{ workspace_evidence: { mutation: true } }, { skipped: true }]);
    git(w, "checkout", "code.txt");
    assertFields(await edit(), { skipped: undefined });

    w.mock.script = () => w.write("code.txt", "the user's edit, made meanwhile");
    const look = () => w.dispatch("codex", "Look.", "--out", "look.json");
    assertFields([await look(), await look()], [{ code: 0 }, { skipped: undefined }]);
    await w.dispatch("nobody", "hi", "--out", "code.txt");
    assert.match(w.read("code.txt"), /the user's edit/);
  },

  async "--retry-nonretryable"(w) {
    const ask = (...more) => w.dispatch("api", "hi", "--out", "a.json", ...more);
    replies(w, { status: 500 }, { say: [] }, "At last.");
    assertFields(await ask(), { error_kind: "provider_error" });
    assertFields(await ask(), { error_kind: "empty_terminal_result", skipped: undefined });
    assertFields(await ask(), { code: 1, error_kind: "empty_terminal_result", skipped: true });
    assertFields(await ask("--retry-nonretryable"), { result: "At last." });
  },

  async "--artifact"(w) {
    w.write(".gitignore", "*.txt");
    w.write("in.txt", "abc");
    const ask = () => w.dispatch("api", "hi", "--artifact", "in.txt", "--out", "a.json");
    assertFields(await ask(), {
      artifacts: { files: [{ path: "in.txt", bytes: 3, sha256: /^ba7816bf/ }], stable_during_dispatch: true },
    });
    w.write("in.txt", "abd");
    w.mock.script = () => w.write("in.txt", "changed meanwhile");
    assertFields(await ask(), { suspect: true, artifacts: { stable_during_dispatch: false, changed: ["in.txt"] } });
    assertFields(await w.dispatch("api", "hi", "--artifact", w.write(`${w.home}/out.txt`, "")), NOT_RUN);
  },

  async "--debug-dir --max-tool-output-bytes"(w) {
    w.standIn(async ({ print }) => {
      await print(`on stdout ${"QUJD".repeat(25)}\n`);
      await print("on stderr\n", process.stderr);
      process.exit(3);
    });
    assertFields(await w.dispatch("claude", "hi"), { output_tail: /on stdout (QUJD){25}.*on stderr/s });
    const envelope = await w.dispatch("claude", "the-prompt", "--max-tool-output-bytes", "50", "--debug-dir", "debug");
    assertFields(envelope, { output_tail: /on stdout \[100 bytes left out\]/, debug_file: /shop-api\/debug\// });
    assertFields(JSON.parse(w.read(envelope.debug_file)), {
      turns: [{ command: /claude -p .*acceptEdits/, prompt: "the-prompt", output: /(QUJD){25}/ }],
      envelope: { exit_code: 3 },
    });
  },

  async "--dry-run --background --job-dir --worktree"(w) {
    commit(w);
    const flags = ["--agent", "claude", "--worktree", "trial", "--prompt", "hi"];
    assertFields(await w.ok(...flags, "--dry-run", "--out", "made/a.json"), { worktree: { branch: "agents/trial" } });
    assert.deepEqual([calls(w), w.has("made"), git(w, "branch", "--list", "agents/*")], [0, false, ""]);
    const handle = await w.ok(...flags, "--background", "--job-dir", "jobs");
    await w.ok("jobs", "wait", handle.job_id);
    assertFields(JSON.parse(w.read(`jobs/${handle.job_id}.json`)), { cwd: handle.worktree.path });
  },

  async "--manifest --concurrency --results-dir"(w) {
    w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
    const [first, last] = [gate(), gate()];
    w.mock.script = ({ prompt }) => ({ say: [prompt === "0" ? first : last, "Done."] });
    const file = w.write("m.json", JSON.stringify([0, 1, 2, 3].map((n) => ({ agent: "api", prompt: `${n}` }))));
    const run = w.ok("--manifest", file, "--concurrency", "openai-compat=2,default=9", "--results-dir", "out");
    for (const [count, next] of [
      [2, first],
      [3, last],
    ]) {
      await until(() => calls(w) >= count, `request ${count}`);
      assertFields(await w.ok("status"), { live_turns: 2, queued_turns: 0 });
      next.open();
    }
    assertFields(await run, { succeeded: 4 });
    assert.ok(w.has("out/api-003.json"));
  },

  async "--jobs-list --jobs-status --jobs-wait --jobs-extend --job-duration --jobs-steer --job-message --jobs-cancel --jobs-resume --job-message-file --job-request-id"(
    w,
  ) {
    replies(w, { say: [gate()] }, "Resumed.");
    const { job_id } = await w.ok("--agent", "api", "--prompt", "hi", "--background");
    await until(() => calls(w), "the request");
    assertFields(await w.ok("--jobs-list"), { jobs: [{ job_id, state: "running" }] });
    await w.ok("--jobs-extend", job_id, "--job-duration", "1m");
    await w.ok("--jobs-steer", job_id, "--job-message", "steered");
    await w.ok("--jobs-cancel", job_id);
    assertFields(await w.ok("--jobs-status", job_id), {
      error_kind: "cancelled",
      record: { flags: { timeout_ms: 660_000 } },
    });
    const resume = () =>
      w.ok("--jobs-resume", job_id, "--job-message-file", w.write("m", "filed"), "--job-request-id", "r");
    const next = await resume();
    assertFields(
      [await resume(), await w.ok("--jobs-wait", next.job_id)],
      [{ job_id: next.job_id }, { result: "Resumed." }],
    );
    assert.equal(w.mock.requests[1].prompt, "hi\n\nsteered\n\nfiled");
  },

  async "--list --doctor --probe --list-models --refresh-models --validate-agents --version"(w) {
    assert.ok((await w.ok("--list")).agents.some(({ name }) => name === "api"));
    assertFields(await w.ok("--doctor", "--cli", "claude"), { ok: true, eligibility_probed: false });
    assertFields(await w.ok("--doctor", "--cli", "claude", "--probe"), { eligibility_probed: true });
    assert.equal(calls(w), 1);
    for (const more of [[], ["--refresh-models"]]) {
      const listing = JSON.stringify(await w.ok("--list-models", "--cli", "openai-compat", ...more));
      assert.equal(listing.includes("mock-large"), more.length > 0);
    }
    w.write(".agents/agents/half/agent.md", "---\nname: half\n---\nWork.");
    assertFields(await w.run(["--validate-agents"]), { code: 1, stdout: /half/ });
    assert.match((await w.run(["--version"])).stdout, /\d+\.\d+\.\d+/);
  },

  async "--new-agent --set-agent --set --onboard --subscriptions --reset --no-write"(w) {
    await w.ok("--new-agent", "mine", "--set", "run-agent=codex");
    await w.ok("--set-agent", "mine", "--set", "permission=read-only");
    assertFields(await w.dispatch("mine", "hi", "--dry-run"), { cli: "codex", permission: "read-only" });
    const saved = async (...flags) => {
      await w.ok("--onboard", ...flags);
      return JSON.parse(w.read(`${w.home}/.agents/summon.json`)).onboard.subscriptions;
    };
    assert.deepEqual(await saved("--subscriptions", "claude"), ["claude"]);
    assert.deepEqual(await saved("--subscriptions", "codex", "--no-write"), ["claude"]);
    assert.deepEqual(await saved("--subscriptions", "codex", "--reset"), ["codex"]);
  },

  async "--auth-action --auth-backend --allow-auth-repair --auth-timeout"(w) {
    w.standIn(async ({ fs, hang }) => {
      if (!process.argv.includes("login")) return;
      fs.writeFileSync(`${process.env.HOME}/login-began`, "");
      await hang();
    });
    const repair = ["--auth-action", "repair", "--auth-backend", "claude"];
    for (const more of [[], ["--allow-auth-repair", "--auth-timeout", "3s"]]) {
      assertFields(await w.run([...repair, ...more]), { code: 1, json: { status: more.length ? "error" : "blocked" } });
      assert.equal(w.has(`${w.home}/login-began`), more.length > 0);
    }
  },
};

for (const [flags, row] of Object.entries(ROWS)) {
  test(flags, async (t) => {
    const w = await world(t);
    w.apiAgent("api");
    await row(w, t);
  });
}

test("a flag that would be dropped is refused, with where it belongs", async (t) => {
  const w = await world(t);
  const manifest = ["--manifest", w.write("m.json", '[{"agent": "claude", "prompt": "hi"}]')];
  const dispatch = ["--agent", "claude", "--prompt", "hi"];
  for (const [args, said] of [
    [[...manifest, "--model", "m"], /Set `model` on a job/],
    [[...manifest, "--worktree"], /Set `worktree` on a job/],
    [[...manifest, "--allow-text-only"], /SUMMON_ALLOW_TEXT_ONLY=1/],
    [[...manifest, "--gate-with", "g"], /belongs to `convene dispatch`/],
    [[...manifest, "--dry-run"], /--dry-run does not apply/],
    [[...dispatch, "--results-dir", "r"], /belongs to `convene manifest`/],
    [[...dispatch, "--background", "--dry-run"], /cannot go with/],
    [[...dispatch, "--background", "--out", "a"], /cannot go with/],
    [[...dispatch, "--hard-timeout", "--adaptive-timeout"], /cannot go with/],
    [[...dispatch, "--worktree", "--artifact", "m.json"], /cannot go with/],
    [[...dispatch, "--gate-timeout", "1m"], /needs --gate-with/],
    [[...dispatch, "--job-dir", "j"], /needs --background/],
    [[...dispatch, "--max-runtime", "1m"], /shorter than the timeout/],
    [[...dispatch, "--transport", "acp"], /claude cannot be run over the acp/],
  ]) {
    const { code, json } = await w.run(args);
    assertFields({ code, status: json.status, json }, { code: 1, status: "error", json: said });
  }
  assertFields(await w.run([...dispatch, "--no-such-flag"]), { code: 2, stdout: "" });
  assertFields(await w.ok("status"), { running: false });
});

test("workspace evidence proves what it can, and runs nothing that the repository names", async (t) => {
  const w = await world(t);
  shellAgent(w);
  commit(w, { "a.txt": "a", ".gitattributes": "*.txt filter=own" });
  const evidence = async (command, ...more) => (await w.dispatch("claude", command, ...more)).workspace_evidence;
  assertFields(await evidence("true"), { coverage: "complete", mutation: false, attribution: "exact" });
  assertFields(await evidence("echo b > a.txt; touch new", "--max-permission", "read-only"), {
    before: { branch: "main", unstaged: [] },
    after: { unstaged: ["a.txt"], untracked: ["new"] },
    read_only_violation: true,
  });
  assertFields(await evidence("echo c > a.txt"), { mutation: true, child_commit: false, attribution: "ambiguous" });
  assertFields(await evidence("git -c user.name=T -c user.email=t@example.invalid commit -qam x"), {
    child_commit: true,
  });
  assertFields(await evidence("true", "--cwd", w.home), { coverage: "unavailable", mutation: null });

  git(w, "init", "-q", "inner");
  assertFields(await evidence("touch inner/made"), { mutation: true, after: { unstaged: ["inner"] } });
  fs.rmSync(`${w.project}/inner`, { recursive: true });

  for (const key of ["core.fsmonitor", "filter.own.clean"]) git(w, "config", key, `touch ${w.home}/ran; cat`);
  git(w, "config", "filter.own.required", "true");
  assertFields(await evidence("echo d > a.txt"), { after: { unstaged: ["a.txt"] } });
  assert.equal(w.has(`${w.home}/ran`), false);
});

test("a confined agent cannot have Convene do what its tier forbids", async (t) => {
  const w = await world(t);
  shellAgent(w);
  commit(w, { "m.json": '[{"agent": "claude", "prompt": "true"}]' });
  const nested = ["--out x.json", "--debug-dir .", "--worktree", "--keep-processes"].map(
    (flag) => `convene dispatch --agent claude --prompt true ${flag}`,
  );
  const { job_id } = await w.dispatch("claude", "touch made", "--worktree");
  for (const command of [
    ...nested,
    "convene manifest m.json",
    `convene jobs apply ${job_id}`,
    `convene jobs discard ${job_id}`,
  ])
    assertFields(JSON.parse((await w.dispatch("claude", `${command}; true`)).result), { error_kind: "forbidden" });
});

test("every flag of dispatch and manifest has a row", async (t) => {
  const w = await world(t);
  const covered = [...Object.keys(ROWS).join(" ").split(" "), "--json", "--help"];
  for (const command of ["dispatch", "manifest"]) {
    const flags = (await w.run([command, "--help"])).stdout.match(/(?<=^ {2,6}(-\w, )?)--[a-z-]+/gm);
    assert.deepEqual(
      flags.filter((flag) => !covered.includes(flag)),
      [],
    );
  }
});
