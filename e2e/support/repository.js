// The project of a world, as a git repository with a commit.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { STAND_IN } from "./world.js";

export function git(w, ...args) {
  const author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
  return execFileSync(`${w.root}/bin/git`, [...author, ...args], { cwd: w.project, env: w.env, encoding: "utf8" });
}

/** Writes these files, and commits everything. */
export function commit(w, files = {}) {
  for (const [file, contents] of Object.entries(files)) w.write(file, contents);
  git(w, "add", "-A");
  git(w, "commit", "-q", "--allow-empty", "-m", "Change");
}

/** Puts in claude's place an agent that runs its prompt's first line as a shell command, and answers with the output. */
export function shellAgent(w) {
  const isBuilt = fs.existsSync(STAND_IN) && fs.readFileSync(STAND_IN).includes("--shell");
  assert.ok(isBuilt, `${STAND_IN} is missing or out of date; build it with e2e/build`);
  const program = `${w.root}/bin/claude`;
  fs.rmSync(program, { force: true });
  fs.writeFileSync(program, `#!/bin/sh\nexec "${STAND_IN}" --shell "$@"\n`, { mode: 0o755 });
}
