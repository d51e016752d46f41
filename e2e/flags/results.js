// Time, further turns, and what is done with the answer. These are rows of the table in tests/flags.test.js.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { extraUsageHeaders } from "../mock/accounts.js";
import { gate } from "../mock/server.js";
import { subscribe } from "../support/logins.js";
import { commit, git } from "../support/repository.js";
import { assertFields, until } from "../support/world.js";
import { calls, NOT_RUN, REPORT, replies, tool, trickle } from "./script.js";

export default {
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

  async "--allow-payg"(w) {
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
    await w.dispatch("plan", "hi", "--allow-payg", "--json-schema", w.write("object.json", '{"type": "object"}'));
    assert.deepEqual(paths.slice(4), [paths[2], paths[2]], "the correction takes the fallback's route");
  },

  async "--allow-credit"(w) {
    subscribe(w, "claude");
    w.mock.script = () => ({ say: ["Hello."], headers: extraUsageHeaders() });
    await w.dispatch("claude", "hi");
    const manifest = ["--manifest", w.write("m.json", '[{"id": "a", "agent": "claude", "prompt": "hi"}]')];
    assertFields(await w.run(manifest), { code: 1, json: { paused: ["a"] } });
    assertFields(await w.ok(...manifest, "--allow-credit"), { succeeded: 1 });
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
    assertFields(await w.dispatch("api", "Count.", ...flags), {
      parse_ok: false,
      suspect_reason: /no JSON/,
      attempts: 2,
    });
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
};
