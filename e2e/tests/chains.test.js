// Chains: the jobs of one manifest in one worktree.
import assert from "node:assert/strict";
import { test } from "node:test";
import { screenshot, visit } from "../support/browser.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields, world } from "../support/world.js";

test("a build, a review and a fix run from one manifest, and Convene checks the result", async (t) => {
  const w = await world(t);
  shellAgent(w);
  w.apiAgent("critic");
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  let reviewed = "";
  w.mock.script = ({ prompt }) => {
    reviewed = prompt;
    return { say: ["STATUS: DONE\nSUMMARY: s\nFINDINGS: The sum is wrong.\nFOLLOW-UP: none\nHANDOFF: none"] };
  };
  const jobs = [
    { id: "build", agent: "claude", prompt: "echo 5 > sum.txt; echo built > notes.txt", worktree: true },
    { id: "review", agent: "critic", prompt: "Review it.", worktree_from: "build" },
    {
      id: "fix",
      agent: "claude",
      prompt: "echo 4 > sum.txt; echo Fixed.; exit",
      worktree_from: "review",
      forward_handoff: true,
      check: ['test "$(cat sum.txt)" = 4', "test -f notes.txt"],
    },
  ];
  const file = w.write("chain.json", JSON.stringify(jobs));
  commit(w);
  const { code, json } = await w.run(["manifest", file]);
  const branch = json.jobs[0].branch;
  assertFields(json, { succeeded: 3, jobs: [{ check: null }, { branch }, { branch, check: { passed: true } }] });
  assert.equal(code, 0);
  assert.match(reviewed, /- sum\.txt \(\+1 -0\)[\s\S]*\n\+5\n/);
  assertFields(JSON.parse(w.read(".agents/results/fix.json")), { check: { sandboxed: true, exit_code: 0 } });

  const { stdout } = await w.run(["jobs", "diff", json.jobs[2].job_id]);
  assert.match(stdout, /\+built[\s\S]*\+4/);
  assert.equal(w.has("sum.txt"), false);
  assertFields((await w.run(["manifest", file])).json, { skipped: ["build", "review", "fix"] });

  git(w, "config", "user.name", "Ann");
  git(w, "config", "user.email", "ann@example.invalid");
  await w.ok("jobs", "commit", json.jobs[2].job_id);
  w.write(`${JSON.parse(w.read(".agents/results/fix.json")).worktree.path}/notes.txt`, "edited\n");
  await w.ok("jobs", "commit", json.jobs[2].job_id);
  assert.equal(git(w, "log", "-1", "--format=%B", branch).trim(), `${jobs[2].prompt}\n\nAssisted-by: claude`);

  const page = await visit(t, `${(await w.link()).match(/.*\/s\/[^/]+/)[0]}/manifests/${json.manifest_run}`);
  await page.locator("#entry-fix").getByText(`${branch} · check passed`).waitFor();
  await page.locator("#entry-fix").getByRole("link").click();
  await page.getByText("FINDINGS: The sum is wrong.").waitFor({ state: "attached" });
  await screenshot(page, "chain-job");
});
