// The README's commands, and the examples, run as they are written.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { isReview, nameTheUser } from "../support/builds.js";
import { commit } from "../support/repository.js";
import { assertFields, E2E, world } from "../support/world.js";

test("the README's commands ask two vendors, follow up, review a change and bring in tested work", async (t) => {
  const w = await world(t);
  nameTheUser(w);
  // This project has no package manager for `init` to find, so the check is named here.
  await w.ok("init", "--check", "test -f orders.js");
  commit(w, { "orders.js": "// Orders.\n", ".agents/convene.toml": w.read(".agents/convene.toml") });
  w.write("orders.js", "// Orders, with uncommitted work.\n");
  w.mock.script = (request) => {
    if (isReview(request)) return JSON.stringify({ findings: [], files_read: ["orders.js", "retry.js"] });
    if (!request.all.includes("Retry failed webhooks")) return `This is what ${request.from} thinks.`;
    return request.afterTool ? "STATUS: DONE\nSUMMARY: I added the retries." : { tool: { shell: "touch retry.js" } };
  };

  const printed = [];
  for (const line of w.read(`${E2E}/../README.md`).match(/^convene .*$/gm)) {
    const running = promisify(execFile)("sh", ["-c", line], { cwd: w.project, env: w.env });
    running.child.stdin.end();
    printed.push((await running).stdout);
  }

  const [doctor, answers, , review, , implementation] = printed;
  assertFields(JSON.parse(doctor), { usable_backends: ["claude", "codex"] });
  for (const vendor of ["claude", "codex"]) assert.ok(answers.includes(`what ${vendor} thinks`), answers);
  const followUp = w.mock.requests.find(({ from, prompt }) => from === "codex" && prompt.includes("fix first?"));
  assert.match(followUp.prompt, /what claude thinks/);
  assertFields(JSON.parse(review), { verdict: "pass", coverage: { reviewed: ["orders.js"] } });
  assertFields(JSON.parse(implementation), { outcome: "ready", checked: true });
  assert.ok(w.has("retry.js"));
  assert.match(w.read("orders.js"), /uncommitted work/);
});

test("the document audit gives three auditors' findings to its chair, and a second run pays for nothing", async (t) => {
  const w = await world(t);
  fs.cpSync(path.join(E2E, "../examples/document-audit"), w.project, { recursive: true });
  const claim = {
    claim: "The move cost 18,400.",
    artifact: "documents/report.md",
    locator: "Section 1",
    evidence: "Table 1 sums to 19,400.",
    severity: "major",
    confidence: "high",
    disposition: "contradicted",
    correction: null,
  };
  const ledger = { claims: [claim], not_checked: [] };
  w.mock.script = ({ all }) => {
    const [, role] = all.match(/# audit-(\w+)/);
    const report = `STATUS: DONE\nSUMMARY: One fault.\nVERDICT: CONCERNS\nFOLLOW-UP: none\nHANDOFF: Found by ${role}.`;
    return `${JSON.stringify(ledger)}\n\n${report}`;
  };
  const [command, council] = [...w.read("README.md").matchAll(/^convene (.*)$/gm)].map(([, words]) => words.split(" "));
  assertFields(await w.ok(...command), { total: 4, succeeded: 4, suspect: [] });
  assertFields(JSON.parse(w.read("audit-results/chair.json")), {
    parsed: ledger,
    verdict: "conditional",
    permission: "read-only",
  });
  for (const role of ["correspondence", "mechanics", "contradictions"])
    assert.ok(w.mock.requests.at(-1).prompt.includes(`Found by ${role}.`), role);
  assert.equal((await w.ok(...command)).skipped.length, 4);
  assert.equal(w.mock.requests.length, 4);
  assertFields(await w.ok(...council, "--dry-run"), { turns: 7, chairman: { agent: "audit-chair" } });
});
