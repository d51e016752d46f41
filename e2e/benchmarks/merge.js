// Scores how `convene review` merges findings, on labelled findings of real reviewers. docs/performance.md has the method.
import assert from "node:assert/strict";
import fs from "node:fs";
import { plantBug } from "../support/reviews.js";
import { world } from "../support/world.js";

const PANELS = ["claude,gemini,copilot", "augment,bugbot,coderabbit", "greptile,qodo,propel"];

/** Some tools have the names of built-in agents. */
const agentOf = (tool) => `as-${tool}`;

const [file, ...chosen] = process.argv.slice(2);
assert.ok(file, "Name the labelled findings: e2e/bench merge PATH [A,B,C …]");
const lines = fs.readFileSync(file, "utf8").split("\n");
const changes = lines.filter((line) => line.trim()).map((line) => JSON.parse(line));
const panels = (chosen.length > 0 ? chosen : PANELS).map((panel) => panel.split(","));
for (const tool of panels.flat()) {
  const hasFindings = changes.some(({ reviewers }) => reviewers[tool]);
  assert.ok(hasFindings, `${file} has no reviewer called ${tool}.`);
}

const endings = [];
try {
  const w = await world({ after: (end) => endings.push(end) }, { clis: [] });
  for (const tool of panels.flat()) w.apiAgent(agentOf(tool), { model: tool });
  plantBug(w);
  console.log("| Reviewers | Pairs of duplicates | Precision | Recall |\n|---|---|---|---|");
  const all = [];
  for (const panel of panels) {
    const pairs = [];
    for (const change of changes) pairs.push(...(await labelledPairs(w, change, panel)));
    printRow(panel.join(", "), pairs);
    all.push(...pairs);
  }
  printRow("Together", all);
} finally {
  for (const end of endings) await end();
}

/** Runs one review in which each reviewer says what its tool said. Gives `{ isDuplicate, isMerged }` for each pair. */
async function labelledPairs(w, { reviewers }, panel) {
  w.mock.script = ({ body }) => {
    const said = reviewers[body.model] ?? [];
    const findings = said.map(({ text }) => ({ title: text.slice(0, 80), body: text, severity: "low" }));
    return { say: [JSON.stringify({ findings })] };
  };
  const agents = panel.map(agentOf).join(",");
  const { findings } = await w.ok("review", "--reviewers", agents, "--no-verify", "--fresh");

  const labelled = [];
  for (const tool of panel)
    for (const { text, issues } of reviewers[tool] ?? []) {
      const isThis = ({ reviewer, body }) => reviewer === agentOf(tool) && body === text.trim();
      const finding = findings.find(({ reports }) => reports.some(isThis));
      assert.ok(finding, `The review has lost this finding of ${tool}: ${text}`);
      if (issues.length > 0) labelled.push({ tool, issues, finding });
    }
  const pairs = [];
  for (const [index, a] of labelled.entries())
    for (const b of labelled.slice(0, index).filter(({ tool }) => tool !== a.tool)) {
      const isDuplicate = a.issues.some((issue) => b.issues.includes(issue));
      pairs.push({ isDuplicate, isMerged: a.finding === b.finding });
    }
  return pairs;
}

function printRow(name, pairs) {
  const duplicates = pairs.filter(({ isDuplicate }) => isDuplicate);
  const merged = pairs.filter(({ isMerged }) => isMerged);
  const right = duplicates.filter(({ isMerged }) => isMerged);
  const share = (whole) => (whole.length > 0 ? (right.length / whole.length).toFixed(3) : "none");
  console.log(`| ${name} | ${duplicates.length} | ${share(merged)} | ${share(duplicates)} |`);
}
