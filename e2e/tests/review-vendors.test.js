// Reviews by the real claude, codex and gemini: what they are told, what they can read, and their structured output.
import assert from "node:assert/strict";
import { test } from "node:test";
import { session } from "../support/bridge.js";
import { commit } from "../support/repository.js";
import { answer, BUG, plantBug, SAME_BUG } from "../support/reviews.js";
import { assertFields, world } from "../support/world.js";

const RULE_FILES = ["AGENTS.md", "CLAUDE.md", "GEMINI.md", ".agents/memory.md"];
const BASE_COPY = ".convene-review/base/src/orders.js";

const rules = (mark) => Object.fromEntries(RULE_FILES.map((file) => [file, `${mark} in ${file}\n`]));
const requestsOf = (w, vendor) => w.mock.requests.filter(({ from }) => from === vendor);
const structured = (...findings) => ({
  tool: { name: "StructuredOutput", args: { findings, files_read: ["src/orders.js"] } },
});

/** Each vendor's model gives its replies in turn. */
function play(w, replies) {
  w.mock.script = ({ from }) => replies[from][requestsOf(w, from).length - 1] ?? { status: 400 };
}

test("three vendors' answers are one anchored finding everywhere, under the base's rules", async (t) => {
  const vendors = ["claude", "codex", "gemini"];
  const w = await world(t, { clis: vendors });
  const review = (...more) => w.run(["review", "--reviewers", vendors.join(), ...more]);
  commit(w, rules("OLD-RULE"));
  plantBug(w);
  commit(w, { ...rules("NEW-RULE"), "src/AGENTS.md": "NEW-RULE below\n", "src/CLAUDE.md": "NEW-RULE below\n" });
  const reads = ["src/orders.js", BASE_COPY].map((read) => ({ tool: { read } }));
  const loose = {
    title: "Out-of-bounds index",
    description: "total() throws a TypeError, since the last value of i is items.length.",
    severity: "Critical",
    confidence: 0.9,
    file: "./src/orders.js:30",
    quote: "+  for (let i = 0; i <= items.length; i++) {",
  };
  play(w, {
    claude: [...reads, answer(BUG)],
    codex: [...reads, JSON.stringify({ findings: [SAME_BUG], files_read: ["src/orders.js"] })],
    gemini: [...reads, `One fault: ${JSON.stringify({ findings: [loose] })}\nAsk if you want more.`],
  });

  const { code, json, stderr } = await review();
  assert.equal(code, 3, stderr);
  const finding = { title: BUG.title, severity: "high", path: "src/orders.js", line: 3, state: "agreed" };
  assertFields(json, { failures: [], findings: [{ ...finding, reports: vendors.map((reviewer) => ({ reviewer })) }] });

  for (const vendor of vendors) {
    const [asked, afterFile, afterBase, ...more] = requestsOf(w, vendor).map(({ all }) => all);
    const added = (request, before, text) => request.split(text).length - before.split(text).length;
    assert.equal(added(afterFile, asked, "i <= items.length"), 1, `${vendor} reads the snapshot`);
    assert.equal(added(afterBase, afterFile, "const item of items"), 1, `${vendor} reads the base version`);
    assert.deepEqual(more, []);
    const outsideDiff = afterBase.replace(/<(diff-\w+)>.*?<\/\1>/g, "");
    assert.match(afterBase, /NEW-RULE/);
    assert.doesNotMatch(outsideDiff, /NEW-RULE/, vendor);
    for (const file of ["AGENTS.md", "CLAUDE.md", ".agents/memory.md"])
      assert.ok(outsideDiff.includes(`OLD-RULE in ${file}`), `${vendor} is given the base's ${file}`);
  }
  assert.match(requestsOf(w, "gemini")[0].all, /OLD-RULE in GEMINI\.md/);

  const { stdout } = await review("--format", "text");
  assert.deepEqual(stdout.match(/^src\/orders\.js:.*/gm), [`src/orders.js:3: high: ${BUG.title} [f1]`]);
  assert.match(stdout, /claude, codex and gemini agree/);

  const sarif = await review("--format", "sarif");
  const physicalLocation = { artifactLocation: { uri: "src/orders.js" }, region: { startLine: 3 } };
  assertFields(sarif.json.runs[0], { results: [{ level: "error", locations: [{ physicalLocation }] }] });

  const [owners] = (await w.link()).match(/^.*\/s\/\w+/);
  const page = await (await fetch(owners + new URL(json.url).pathname)).text();
  assert.deepEqual(page.match(/ id="f\d+"/g), [' id="f1"']);
  assert.ok(page.includes(BUG.title));

  const agent = await session(w, "author");
  const said = await agent.call("review", { reviewers: vendors });
  assert.ok(said.includes(BUG.title) && said.includes("src/orders.js:3"), said);
  assert.equal(w.mock.requests.length, 9, "the repeats cost no turn");
});

test("claude and codex are given the schema, and claude's answer may come through its tool", async (t) => {
  const w = await world(t);
  plantBug(w);
  play(w, { claude: [{ say: ["I found one fault."], ...structured(BUG) }], codex: [answer(SAME_BUG)] });

  const { json } = await w.run(["review"]);
  assertFields(json, { failures: [], findings: [{ line: 3, state: "agreed" }], spend: { turns: 2 } });
  assert.equal(w.mock.requests.length, 2);
  const schema = { required: ["findings", "files_read"], additionalProperties: false };
  const tool = requestsOf(w, "claude")[0].body.tools.find(({ name }) => name === "StructuredOutput");
  assertFields(tool.input_schema, schema);
  assertFields(requestsOf(w, "codex")[0].body.text.format, { type: "json_schema", strict: true, schema });
});

test("an answer that breaks the schema costs no request but the review's own correction", async (t) => {
  const w = await world(t);
  plantBug(w);
  play(w, {
    claude: ["The loop looks wrong.", structured({ ...BUG, severity: "blocker", confidence: 1 })],
    codex: ["The loop looks wrong.", answer(SAME_BUG)],
  });

  const { json } = await w.run(["review"]);
  assertFields(json, { failures: [], findings: [{ severity: "high", state: "agreed" }], spend: { turns: 4 } });
  assert.equal(w.mock.requests.length, 4);
  for (const vendor of ["claude", "codex"]) {
    const correction = requestsOf(w, vendor)[1];
    assert.match(correction.prompt, /Your answer could not be used/);
    assert.match(correction.all, /The loop looks wrong/, "the session is resumed");
    assert.match(correction.all, /"required":\["findings","files_read"\]/);
  }
});
