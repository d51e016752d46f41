// Which agent runs, on what, and with what authority. These are rows of the table in tests/flags.test.js.
import assert from "node:assert/strict";
import fs from "node:fs";
import { gate } from "../mock/server.js";
import { commit, git } from "../support/repository.js";
import { assertFields, isAlive, until } from "../support/world.js";
import { calls, NOT_RUN, replies, tool } from "./script.js";

export default {
  async "--ask-approval"(w) {
    replies(w, { tool: { shell: "touch asked" } }, "Done.");
    const run = w.dispatch("claude", "hi", "--ask-approval", "--max-permission", "read-only");
    const link = await w.link();
    const action = await until(
      async () => (await (await fetch(`${link}/waiting`)).text()).match(/\/s\/\w+\/approvals\/[\w-]+/),
      "the request",
    );
    assert.equal(w.has("asked"), false);
    await fetch(new URL(action[0], link), { method: "POST", body: "decision=allow" });
    assertFields([await run, w.has("asked")], [{ status: "success" }, true]);
    assertFields(await w.dispatch("api", "hi", "--ask-approval"), { error_kind: "backend_unsupported" });
  },

  async "--agent --prompt --prompt-file --cwd"(w) {
    w.write("sub/task.md", "from-a-file");
    tool(w, { write: `${w.project}/sub/made.txt`, content: "x" });
    assertFields(await w.ok("--agent", "claude", "--prompt-file", "sub/task.md", "--cwd", "sub"), {
      agent: "claude",
      cwd: `${w.project}/sub`,
    });
    assert.ok(w.mock.requests[0].prompt.endsWith("from-a-file") && w.has("sub/made.txt"));
    w.mock.script = () => "Done.";
    await w.ok("--agent", "api", "--prompt", "in-the-flag");
    assert.ok(w.mock.requests.at(-1).prompt.endsWith("in-the-flag"));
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
    const long = [
      "--agent",
      "kimi",
      "--max-permission",
      "read-only",
      "--prompt-file",
      w.write("long", "x".repeat(200_000)),
    ];
    assertFields(await w.ok(...long, "--dry-run"), { transport: "acp" });
    assertFields((await w.run([...long, "--no-acp-fallback"])).json, { error_kind: "prompt_too_large" });
    replies(w, { status: 400 }, "Recovered.");
    const subprocess = ["--transport", "subprocess"];
    assertFields(await ask(...subprocess), { status: "error", attempts: 1, warnings: /on kimi's command line/ });
    replies(w, { status: 400 }, "Recovered.");
    assertFields(await ask(...subprocess, "--allow-kimi-acp-fallback"), {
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
};
