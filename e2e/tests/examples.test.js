// The examples run as their READMEs say.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { assertFields, E2E, world } from "../support/world.js";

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
