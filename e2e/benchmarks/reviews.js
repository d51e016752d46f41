// Convene's own time for a review: a change of 20 files in a repository of 50,000, with a reviewer that answers at once.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { commit, git } from "../support/repository.js";
import { which } from "../support/world.js";
import { bare, elapsed, medians, ratio } from "./kit.js";

const FILES = 50_000;
const CHANGED = 20;

const pathOf = (n) => `packages/p${n % 50}/src/m${Math.floor(n / 50) % 50}/f${n}.js`;
const textOf = (n) => Array.from({ length: 40 }, (_, line) => `export const value${line} = ${n * line};\n`).join("");

/** Rewrites some of the files that make up the change. */
function edit(w, from, to, mark) {
  for (let i = from; i < to; i++) {
    const n = (i * 2477) % FILES;
    w.write(pathOf(n), `${textOf(n)}// ${mark}\n`);
  }
}

/** The reviewer's file is on main, and half of the change is on a branch. The repository is packed, as a clone is. */
function fillRepository(w) {
  git(w, "init", "-q", "-b", "main");
  git(w, "config", "gc.auto", "0");
  const files = Array.from({ length: FILES }, (_, n) => `M 100644 inline ${pathOf(n)}\ndata <<END\n${textOf(n)}END\n`);
  const stream = `commit refs/heads/main\ncommitter A <a@example.invalid> 0 +0000\ndata 0\n${files.join("")}`;
  execFileSync(which("git"), ["fast-import", "--quiet"], { cwd: w.project, env: w.env, input: stream });
  git(w, "reset", "-q", "--hard");
  commit(w);
  git(w, "switch", "-q", "-c", "topic");
  edit(w, 0, CHANGED / 2, "committed");
  commit(w);
}

export default {
  async review(t) {
    const w = await bare(t);
    w.apiAgent("ash");
    w.mock.script = () => JSON.stringify({ findings: [], files_read: [pathOf(0)] });
    fillRepository(w);
    await w.ok("review", "--dry-run", "--reviewers", "ash");

    // The mock answers from this process, so the command cannot be timed by one that blocks it.
    let edits = 0;
    const review = () => {
      edit(w, CHANGED / 2, CHANGED, `edit ${edits++}`);
      return elapsed(async () => {
        const { verdict, coverage } = await w.ok("review", "--reviewers", "ash");
        assert.deepEqual([verdict, coverage.reviewed.length], ["pass", CHANGED]);
      });
    };
    const firstReview = () => {
      fs.rmSync(`${w.state}/reviews`, { recursive: true, force: true });
      return review();
    };
    const addWorktree = () => {
      const folder = `${w.root}/worktree`;
      if (fs.existsSync(folder)) git(w, "worktree", "remove", folder);
      return w.time(which("git"), "worktree", "add", "-q", "--detach", folder);
    };
    const [first, added] = await medians(3, firstReview, addWorktree);
    ratio("A first `review` of 20 files among 50,000", first, "`git worktree add`", added, 1.5);
    const [later, status] = await medians(7, review, () => w.time(which("git"), "status"));
    ratio("Each later one", later, "`git status`", status, 5);
  },
};
