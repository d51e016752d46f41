// The flat spellings of the other commands. These are rows of the table in tests/flags.test.js.
import assert from "node:assert/strict";
import { gate } from "../mock/server.js";
import { paired } from "../support/machines.js";
import { commit } from "../support/repository.js";
import { assertFields, until } from "../support/world.js";
import { calls, replies } from "./script.js";

export default {
  async "--host"(_, t) {
    const { laptop, box } = await paired(t);
    box.apiAgent("api");
    box.allow(["api"]);
    assertFields(await laptop.dispatch("api", "hi", "--host", "box", "--cwd", box.project), {
      remote: { host: "box" },
    });
    assert.deepEqual([calls(laptop), calls(box)], [0, 1]);
  },

  async "--manifest --concurrency --results-dir --keep-results"(w) {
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
    commit(w);
    assertFields(await w.ok("--manifest", file, "--results-dir", "out", "--keep-results"), { skipped: { length: 4 } });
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
