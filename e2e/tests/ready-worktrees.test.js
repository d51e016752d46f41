// A worktree that starts from the user's uncommitted work, with their ignored files and the project's set-up.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { git } from "../support/repository.js";
import { onTerminal } from "../support/terminal.js";
import { jobs, worldWith } from "../support/worktrees.js";
import { assertFields } from "../support/world.js";

test("only the agent's own work comes back, even after the project has moved", async (t) => {
  const w = await worldWith(t, {
    ".gitignore": ".env\n",
    ".worktreeinclude": ".env\n",
    "deps.lock": "old\n",
    ".agents/convene.toml":
      'setup = "mkdir node_modules && ln ../../../../cached node_modules/a && echo new > deps.lock"\n',
  });
  w.env.CONVENE_TRUST_PROJECT = "1";
  w.write(".env", "TOKEN=not-for-others\n");
  w.write("draft.txt", "draft\n");
  const cached = `${w.state}/../cached`;
  w.write(cached, "cached\n");

  const task =
    ": Finish the announcement draft properly; test -s .env && echo more >> draft.txt; " +
    "echo x > node_modules/a; : > .gitignore; echo Done.";
  const flags = ["--worktree", "--with-changes"];
  const worktree = { branch: "agents/finish-the-announcement-draft" };
  assertFields(await w.dispatch("claude", task, ...flags, "--dry-run"), { worktree });
  assertFields(await w.dispatch("claude", task, "--worktree", "--base=-p", "--dry-run"), {
    error: /`-p` names no commit/,
  });
  const envelope = await w.dispatch("claude", task, ...flags);
  assertFields(envelope, { status: "success", worktree });
  assert.equal(fs.readFileSync(cached, "utf8"), "cached\n");

  fs.renameSync(w.project, `${w.project}-moved`);
  w.project = `${w.project}-moved`;
  const id = envelope.job_id;
  assertFields(await jobs(w, "diff", id), { by_products: ["deps.lock"], ignored: ["node_modules/a"] });
  assert.match(await onTerminal(w, "jobs", "apply", id), /Changed 2 files.*set-up or a check wrote.*deps\.lock/s);
  assert.equal(git(w, "diff", "--name-only"), ".gitignore\n");
  assert.equal(fs.readFileSync(`${w.project}/draft.txt`, "utf8"), "draft\nmore\n");
  assertFields(await jobs(w, "discard", id), { code: 0 });
  assert.equal(git(w, "for-each-ref", "refs/convene"), "");
});
