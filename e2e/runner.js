// Runs end-to-end files in Node's test runner, the longest first. `node --test` would sort them by name, and leave a
// core idle at the end. With CONVENE_NO_SKIPS set, as in .ci/run, a test that is skipped fails the run.
import fs from "node:fs";
import { availableParallelism } from "node:os";
import { run } from "node:test";
import { spec } from "node:test/reporters";

const LONGEST = ["network", "vendors", "vendor-tiers", "pages", "mail", "setup", "subagents", "hosts", "worktrees"];

/** @returns {string[]} */
function allFiles() {
  const longest = LONGEST.map((name) => `${name}.test.js`);
  const others = fs.readdirSync("tests").filter((name) => name.endsWith(".test.js") && !longest.includes(name));
  return [...longest, ...others].map((name) => `tests/${name}`);
}

const named = process.argv.slice(2);
const events = run({
  files: named.length ? named : allFiles(),
  // Many tests wait for a time limit to pass, so there are more files at once than cores.
  concurrency: Math.min(2 * availableParallelism(), 8),
  timeout: 600_000,
});

events.on("test:fail", () => {
  process.exitCode = 1;
});
events.on("test:pass", ({ name, skip, todo }) => {
  if (!process.env.CONVENE_NO_SKIPS || !(skip || todo)) return;
  process.exitCode = 1;
  process.on("exit", () => console.error(`Not run, which CONVENE_NO_SKIPS forbids: ${name} (${skip || todo})`));
});
events.compose(new spec()).pipe(process.stdout);
