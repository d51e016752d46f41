// Set-up and checks as a user meets them: in the envelope, on a terminal and on the job's page.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertAccessible, press, screenshot, visit } from "../support/browser.js";
import { onTerminal } from "../support/terminal.js";
import { jobLink, jobs, worldWith } from "../support/worktrees.js";
import { assertFields, until } from "../support/world.js";

/** The check passes once `answer` holds 42. Its output has markup and an escape, which must stay text. */
const CHECK = `test "$(cat answer)" = 42 || { printf '<b>expected 42</b>\\033[2J\\n'; exit 3; }`;

async function project(t, setup = "echo Installed.") {
  const w = await worldWith(t, {
    "check.sh": CHECK,
    ".agents/convene.toml": `setup = ${JSON.stringify(setup)}\ncheck = "sh check.sh"\n`,
  });
  w.env.CONVENE_TRUST_PROJECT = "1";
  return w;
}

test("a failed check fails the command, and a later one follows the worktree", async (t) => {
  const w = await project(t);
  const envelope = await w.dispatch("claude", "echo 41 > answer; echo All tests pass.", "--worktree", "--check");
  const check = { passed: false, exit_code: 3, output_tail: /^<b>expected 42<\/b>\s*$/ };
  assertFields(envelope, { code: 1, status: "error", error_kind: "check_failed", result: /All tests pass/, check });
  const id = envelope.job_id;
  assert.equal(envelope.check.tree, (await jobs(w, "diff", id)).tree);
  assert.match(await onTerminal(w, "jobs", "wait", id), /expected 42.*`sh check.sh` exited with code 3.*jobs resume/s);
  const log = (await w.run(["jobs", "log", id])).stdout;
  assert.match(log, /^── Set-up passed.*All tests pass.*expected 42.*── The check failed.*code 3\.\n$/s);
  assertFields(await jobs(w, "check", id), { code: 1, status: "failed", check });

  w.write(`${envelope.worktree.path}/answer`, "42\n");
  assert.match(await onTerminal(w, "jobs", "check", id), /^The check passed in /);
  assertFields(await jobs(w, "status", id), { check: { passed: true }, result: { check: { passed: false } } });
  assertFields(await jobs(w, "check", id, "--check", "exit 7"), { code: 1, check: { exit_code: 7 } });
});

test("Ctrl-C stops a check, and frees its worktree", async (t) => {
  const w = await project(t);
  const { job_id: id, worktree } = await w.dispatch("claude", "echo 42 > answer; echo Done.", "--worktree");
  const checking = w.run(["jobs", "check", id, "--check", "touch begun; sleep 600"]);
  await until(() => w.has(`${worktree.path}/begun`), "the check to begin");
  checking.child.kill("SIGINT");
  assertFields(await checking, { code: 1, json: { check: { state: "cancelled" } } });
  assertFields(await jobs(w, "apply", id), { code: 0, files: ["answer"] });
});

test("a terminal shows what a job is waiting for", async (t) => {
  const w = await project(t, "until test -e ~/go; do sleep 0.05; done");
  w.env.TERM = "xterm";
  const shown = onTerminal(w, "dispatch", "--agent", "claude", "--prompt", "true", "--worktree");
  let screen = "";
  w.children.at(-1).stdout.on("data", (bytes) => {
    screen += bytes;
  });
  await until(() => screen.includes("Set-up is running `until test"), "the status line");
  w.write(`${w.home}/go`, "");
  await shown;
  assert.match(screen, /Next: `convene jobs diff \w{8}`/);
});

test("the job's page shows set-up live, and tells Convene's check from the agent's word", async (t) => {
  const w = await project(t, "echo Installing.; until test -e ../go; do sleep 0.05; done");
  const flags = ["--worktree", "--check", "--background"];
  const { job_id: id, worktree } = await w.dispatch("claude", "echo 41 > answer; echo All tests pass.", ...flags);
  const page = await visit(t, await jobLink(w, id));
  await page.getByRole("region", { name: "Set-up: output" }).getByText("Installing.").waitFor();
  await screenshot(page, "job-setting-up");

  w.write(`${worktree.path}/../go`, "");
  const panel = page.getByRole("region", { name: "Checked by Convene" });
  await panel.getByText("<b>expected 42</b>").waitFor();
  await panel.getByRole("button", { name: "Check again" }).waitFor();
  await screenshot(page, "job-check-failed");
  await assertAccessible(page);

  w.write(`${worktree.path}/answer`, "42\n");
  await page.reload();
  await panel.getByText("The files have changed since this check.").waitFor();
  await press(panel, "Check again");
  await panel.getByText("passed", { exact: true }).waitFor();
  await screenshot(page, "job-check-passed");
});

test("a set-up that fails shows its output, and no agent is started", async (t) => {
  const w = await project(t, "echo No lock file. >&2; exit 1");
  const shown = await onTerminal(w, "dispatch", "--agent", "claude", "--prompt", "true", "--worktree");
  assert.match(shown, /No lock file\.\n.*Set-up failed/s);
  const [{ job_id: id }] = (await jobs(w, "list")).jobs;
  assertFields(await jobs(w, "wait", id), { code: 1, error_kind: "setup_failed", provider_contacted: false });
});
