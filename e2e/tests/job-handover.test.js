// Handing a job to another vendor, and opening its session in the vendor's own terminal interface.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertAccessible, screenshot, visit } from "../support/browser.js";
import { subscribe } from "../support/logins.js";
import { commit } from "../support/repository.js";
import { inTmux } from "../support/terminal.js";
import { assertFields, world } from "../support/world.js";

test("a job that met a limit goes on with another vendor, from its page", async (t) => {
  const w = await world(t);
  w.standIn(async () => {
    (await import("node:fs")).writeFileSync("half.txt", "half done\n");
    console.log(JSON.stringify({ type: "result", is_error: true, result: "You've hit your session limit" }));
  });
  w.env.OPENAI_API_KEY = "dummy-openai-key";
  w.write("README.md", "A shop.\n");
  commit(w);
  const limited = await w.dispatch("claude", "Retry the webhooks.", "--worktree", "--model", "opus");
  assertFields(limited, { error_kind: "rate_limited", hints: /jobs resume \w{8} --agent OTHER/ });

  let told = "";
  w.mock.script = ({ prompt }) => {
    told = prompt;
    return { say: ["Finished by codex."] };
  };
  const page = await visit(t, `${(await w.link()).match(/.*\/s\/[^/]+/)[0]}/jobs/${limited.job_id}`);
  await assertAccessible(page);
  await screenshot(page, "job-hand-over");
  await page.getByRole("textbox", { name: "Message" }).fill("Mind the tests.");
  await page.getByRole("button", { name: /Hand over to codex \(.*metered\)/ }).click();
  await page.getByText("Finished by codex.").first().waitFor();
  assert.match(told, /Retry the webhooks\..*\+half done.*session limit.*Mind the tests\./s);
  const id = new URL(page.url()).pathname.split("/").at(-1);
  assertFields(await w.ok("jobs", "wait", id), { cli: "codex", worktree: { path: limited.worktree.path } });
});

test("claude's session opens on the subscription, once the owner has agreed to its changed settings", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  subscribe(w, "claude");
  const projects = { [w.project]: { hasTrustDialogAccepted: true } };
  w.write(`${w.home}/.claude.json`, JSON.stringify({ ...JSON.parse(w.read(`${w.home}/.claude.json`)), projects }));
  w.env.ANTHROPIC_API_KEY = "dummy-held-back";
  w.write(".gitignore", ".claude/\n");
  commit(w);
  w.mock.script = () => ({ say: ["An answer from before."] });
  const { job_id: id, session_id, worktree } = await w.dispatch("claude", "Hello.", "--worktree");
  w.write(`${worktree.path}/.claude/settings.local.json`, "{}");

  assertFields(await w.ok("jobs", "open", id), {
    cwd: worktree.cwd,
    args: ["--resume", session_id],
    unset_env: ["ANTHROPIC_API_KEY"],
    changed_settings: [".claude/settings.local.json"],
  });
  assertFields(await w.run(["jobs", "open", id, "--print"]), {
    stdout: /^cd \S+ && env -u ANTHROPIC_API_KEY \S+claude --resume/,
  });
  assertFields(await w.run(["jobs", "open", id]), { code: 1, stderr: /needs a terminal.*settings\.local\.json/ });

  const { shows, type } = inTmux(t, w, `convene jobs open ${id}; convene jobs open ${id}`);
  await shows(/settings\.local\.json.*\[y\/N\]/s);
  type("n");
  await shows(/was not opened.*\[y\/N\]/s);
  type("y");
  await shows(/Claude Max.*An answer from before\./s);
});

test("codex's session opens, although the permission profile of its turn is gone", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  w.configureCodex({ more: `[projects."${w.project}"]\ntrust_level = "trusted"` });
  w.mock.script = () => ({ say: ["An answer from before."] });
  const { job_id: id } = await w.dispatch("codex", "Hello.", "--model", "gpt-mock");
  w.write(".codex/config.toml", "");
  const { shows, type } = inTmux(t, w, `convene jobs open ${id}`);
  await shows(/\.codex\/config\.toml.*\[y\/N\]/s);
  type("y");
  await shows(/An answer from before\./);
});
