// `convene review`: its formats and exit codes, what can be done to a review afterwards, and the documented hook.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { session } from "../support/bridge.js";
import { commit, git } from "../support/repository.js";
import { AFTER, answer, BEFORE, BUG, FAILURE, FALSE_ALARM, NAN, reviewWorld } from "../support/reviews.js";
import { onTerminal } from "../support/terminal.js";
import { assertFields, E2E, until, which } from "../support/world.js";

const ALL_TURNS = ["review ash", "review birch", "verify ash", "verify birch"];

/** Validates against the copy of the schema that Microsoft publishes, with the validator that comes with it. */
function assertValidSarif(log) {
  const require = createRequire(`${E2E}/node_modules/@microsoft/jest-sarif/`);
  const Ajv = require("ajv");
  const ajv = new Ajv({ schemaId: "id", format: "full", meta: false, validateSchema: false });
  assert.ok(ajv.validate(require("./lib/schemas/sarif-2.1.0-rtm.5.json"), log), ajv.errorsText());
}

/** Runs a line of shell in the project. */
async function shell(w, line) {
  const child = spawn(which("sh"), ["-c", line], { cwd: w.project, env: w.env, stdio: ["ignore", "pipe", "pipe"] });
  w.children.push(child);
  const [[code], stdout, stderr] = await Promise.all([once(child, "exit"), text(child.stdout), text(child.stderr)]);
  return { code, stdout, stderr };
}

test("one review gives the same findings in every format, and is paid for once", async (t) => {
  const w = await reviewWorld(t);
  commit(w, { "package-lock.json": "{}\n" });
  const [base, head] = git(w, "rev-parse", "main", "HEAD").trim().split("\n");
  assertFields(await w.review("--dry-run"), { code: 0, json: { base, head, turns: 2, max_turns: 8 } });
  assert.deepEqual(w.turns(), []);

  const first = await w.review();
  const place = { path: "src/orders.js", line: 3, end_line: 3 };
  assertFields(first, {
    code: 3,
    stderr: RegExp(`${head.slice(0, 7)} against ${base.slice(0, 7)}.*2 turns, and at most 8.*orders.js:3: high`, "s"),
    json: {
      review_id: /^review-/,
      url: /\/reviews\/review-/,
      verdict: "changes_needed",
      base,
      head,
      coverage: { reviewed: ["src/orders.js"], skipped: ["package-lock.json"], unreviewed: [] },
      reviewers: [{ name: "ash", text_only: true }, { name: "birch" }],
      spend: { turns: 4 },
      findings: [
        { id: "f1", ...place, state: "agreed", reports: [{ reviewer: "ash", body: BUG.body }, { reviewer: "birch" }] },
        { id: "f3", title: NAN.title, severity: "medium", line: 6, state: "confirmed" },
        { id: "f2", path: null, line: null, end_line: null, state: "rejected", reason: /doubles/ },
      ],
    },
  });

  const inSubfolder = { cwd: `${w.project}/src` };
  const readable = await w.run(["review", "--reviewers", "birch,ash", "--cwd", "..", "--format", "text"], inSubfolder);
  assert.equal(readable.code, 3);
  assert.match(readable.stdout, /^orders.js:3: high: The loop .*\n {2}ash and birch agree\n {2}3 │ {3}for \(let i/m);
  assert.match(readable.stdout, /rejected by ash: Prices may overflow .*doubles/);
  assert.match(readable.stdout, /Skipped \(lock file\): ..\/package-lock.json.*no tools/s);
  const [, shortId] = readable.stdout.match(/convene implement --from-review (\w+)\n/);
  const fix = await w.run(["implement", "--from-review", shortId, "--findings", "f9", "--dry-run"]);
  assertFields(fix, { code: 1, json: { error: /f9/ } });
  assert.match(readable.stdout, /cost nothing. --fresh asks again.\nChanges needed: 1 high, 1 medium\n$/);
  assertFields(await w.review("--format", "markdown"), { code: 3, stdout: /\n## f1 · high · The loop/ });
  assertFields(await w.review("--fail-on", "never"), { code: 0, json: { verdict: "pass", is_repeat: true } });

  // Neither report is part of the change, while it is being written or afterwards.
  assertFields(await w.review("--out", "review.sarif"), { code: 3, json: { is_repeat: true } });
  assert.equal((await shell(w, "convene review --reviewers ash,birch > review.json 2> review.log")).code, 3);
  assertFields(JSON.parse(w.read("review.json")), { review_id: first.json.review_id });
  assertFields(await w.run(["review", "show"]), { code: 3, json: { has_changed_since: false } });
  const log = JSON.parse(w.read("review.sarif"));
  assertValidSarif(log);
  const region = { startLine: 3, startColumn: 1, endLine: 3, endColumn: 44 };
  assertFields(log.runs[0], {
    invocations: [{ executionSuccessful: true }],
    results: [
      { level: "error", locations: [{ physicalLocation: { artifactLocation: { uri: "src/orders.js" }, region } }] },
      { level: "warning" },
    ],
  });
  assert.deepEqual(w.turns(), ALL_TURNS);
  assertFields((await w.ok("review", "stats")).reviewers, [
    { reviewer: "ash", found: 2, found_alone_and_confirmed: 1, rejected: 0 },
    { reviewer: "birch", found: 2, found_alone_and_confirmed: 0, rejected: 1 },
  ]);
});

test("flags that conflict or would be ignored are refused, and nobody is called", async (t) => {
  const w = await reviewWorld(t);
  for (const [flags, code, said] of [
    ["--staged --base main", 2, /cannot be used with/],
    ["- --commit HEAD", 2, /cannot be used with/],
    ["--file src/orders.js -- src", 2, /cannot be used with/],
    ["--background --out a.json", 2, /cannot be used with/],
    ["--background --format sarif", 1, /text or json/],
    ["--json --format sarif", 1, /different formats/],
    ["--out -", 1, /needs a file/],
    ["--out src", 1, /not an ordinary file/],
    ["--file src/orders.js --out src/orders.js", 1, /would replace/],
    ["--timeout 300", 1, /no unit/],
    ["main", 1, /--base main/],
    ["list", 1, /`convene review list` first/],
  ])
    assertFields({ flags, ...(await w.review(...flags.split(" "))) }, { code, stderr: said });
  assertFields(await w.run(["review", "dismiss", "f1"]), { code: 2, stderr: /--reason/ });
  assertFields(await w.run(["review", "show"]), { code: 1, json: { error_kind: "not_found" } });
  const empty = { code: 0, json: { verdict: "nothing_to_review" }, stderr: /convene review --uncommitted/ };
  assertFields(await w.review("--staged"), empty);
  assert.deepEqual(w.turns(), []);
});

test("a piped diff is reviewed, a failure comes first, and a resume asks only who failed", async (t) => {
  const w = await reviewWorld(t);
  const input = git(w, "diff", "main");
  git(w, "switch", "-q", "main");
  w.replies = { review: FAILURE };
  const failed = await w.run(["review", "--reviewers", "ash,birch", "--format", "sarif", "-"], { input });
  assertFields(failed, { code: 1, json: { runs: [{ invocations: [{ executionSuccessful: false }], results: [] }] } });
  assertValidSarif(failed.json);

  w.replies = { "review ash": answer(), "review birch": FAILURE };
  const passed = await w.run(["review", "resume", "--format", "text"]);
  assertFields(passed, { code: 0, stdout: /\n\nbirch failed.*convene review resume \w{4}\n.*\nPass\n$/s });
  w.replies = { "review birch": answer(BUG) };
  const findings = [{ path: "src/orders.js", line: 3, state: "confirmed" }];
  assertFields(await w.run(["review", "resume"]), { code: 3, json: { findings } });
  assert.deepEqual(w.turns(4), ["review birch", "verify ash"]);
});

test("a dismissal and an alert's fingerprint follow a finding whose lines move", async (t) => {
  const w = await reviewWorld(t);
  const fingerprints = async () =>
    (await w.run(["review", "show", "--format", "sarif"])).json.runs[0].results.map((it) => it.partialFingerprints);
  await w.review();
  const [, before] = await fingerprints();
  // The default is the review that was last shown, and not the newest.
  await w.review("--staged");
  await w.review();
  const dismiss = ["review", "dismiss", "f1", "--reason", "The list ends with a sentinel."];
  assertFields(await w.run(dismiss, { env: { CONVENE_TURN: "1" } }), { code: 1, stderr: /An agent cannot/ });
  assertFields(await w.run(dismiss), { code: 0, json: { verdict: "pass" } });

  w.write("src/orders.js", `// Totals.\n\n${AFTER}`);
  assertFields(await w.run(["review", "show", "--format", "text"]), { code: 0, stdout: /code has changed since/ });
  const { code, json } = await w.review();
  assert.equal(code, 0);
  assertFields(json.findings[0], { title: NAN.title, line: 8, is_new: false });
  const moved = json.findings.find(({ line }) => line === 5);
  assertFields(moved, { state: "dismissed", reason: /sentinel/ });
  assert.deepEqual(await fingerprints(), [before]);
  assertFields(await w.ok("review", "dismiss", json.review_id, moved.id, "--undo"), { verdict: "changes_needed" });
});

test("no control character from an agent, a file's name or its code is printed", async (t) => {
  const w = await reviewWorld(t);
  const noise = "\x1b]0;title\x07\r\x9b2J";
  const path = `src/a b${noise}.js`;
  w.write(path, `alarm("${noise}");\n`);
  const finding = { ...BUG, title: `T${noise}`, body: `B${noise}`, suggestion: noise, path, line: 1, end_line: 1 };
  w.replies = { review: answer({ ...finding, quote: null }, FALSE_ALARM) };
  for (const format of ["text", "markdown", "json", "sarif"]) {
    const { code, stdout, stderr, json } = await w.review("--format", format);
    assert.equal(code, 3);
    assert.doesNotMatch(stdout + stderr, /(?!\n)\p{Cc}/u, format);
    if (format !== "sarif") continue;
    assertValidSarif(json);
    const uris = json.runs[0].results.map(({ locations }) => locations[0].physicalLocation.artifactLocation.uri);
    assert.deepEqual(uris.map(decodeURIComponent), [path, path]);
  }
  w.env.TERM = "xterm";
  assert.ok((await onTerminal(w, "review", "show")).includes("\x1b[31m"));
  w.env.NO_COLOR = "1";
  assert.doesNotMatch(await onTerminal(w, "review", "show"), /(?!\n)\p{Cc}/u);
});

test("after kill -9 during reviewing and during verifying, a resume repeats no finished turn", async (t) => {
  const w = await reviewWorld(t);
  /** Kills the server once birch's turn in this stage hangs, and ash's has ended. */
  async function crashIn(stage, start) {
    w.replies = { [`${stage} birch`]: { say: ["I am ", gate()] } };
    const command = start();
    const isHalfDone = async () => {
      const [ash] = (await w.run(["review", "show"])).json.reviewers ?? [];
      return ash?.state === "done" && w.turns().includes(`${stage} birch`);
    };
    await until(isHalfDone, `ash to ${stage}`);
    await w.killServer();
    return command;
  }
  const stderr = /interrupted before its end.*convene review resume \w{4}/s;
  assertFields(await crashIn("review", () => w.review()), { code: 3, stderr, json: { state: "interrupted" } });
  assertFields(await crashIn("verify", () => w.run(["review", "resume"])), { code: 3, stderr });
  w.replies = {};
  const findings = [{ state: "agreed" }, { state: "confirmed" }, { state: "rejected" }];
  assertFields(await w.run(["review", "resume"]), { code: 3, json: { state: "finished", failures: [], findings } });
  assert.deepEqual(w.turns(), [...ALL_TURNS, "review birch", "verify birch"].sort());
});

test("Ctrl-C cancels only a review that the command started", async (t) => {
  const w = await reviewWorld(t);
  w.replies = { review: { say: ["I am ", gate()] } };
  async function interrupt(command) {
    await once(command.child.stderr, "readable");
    command.child.kill("SIGINT");
    return command;
  }
  assertFields(await w.review("--background"), { code: 0, json: { verdict: null } });
  assertFields(await interrupt(w.review()), { code: 1, json: { state: "running" }, stderr: /goes on without/ });
  assertFields(await w.ok("review", "cancel"), { state: "cancelled", verdict: "incomplete" });
  const cancelled = await interrupt(w.review());
  assertFields(cancelled, { code: 1, json: { state: "cancelled" } });
  assert.doesNotMatch(cancelled.stderr, /failed/);
});

test("the documented pre-push hook reviews what is pushed, and stops a push that needs changes", async (t) => {
  const w = await reviewWorld(t);
  // The hook names no reviewers, so the default vendor's file points to the mock.
  w.write(`${w.state}/agents/claude.md`, w.read(".agents/ash.md"));
  const [, hook] = fs
    .readFileSync(`${E2E}/../docs/guides/pull-requests.md`, "utf8")
    .match(/```sh\n(#!\/bin\/sh\n.*?)```/s);
  fs.chmodSync(w.write(".git/hooks/pre-push", hook), 0o755);
  fs.symlinkSync(which("sed"), `${w.root}/bin/sed`);
  git(w, "init", "-q", "--bare", `${w.root}/remote.git`);
  git(w, "remote", "add", "origin", `${w.root}/remote.git`);
  const pushed = () => git(w, "ls-remote", "origin").match(/(?<=heads\/)\w+/g);

  w.replies = { review: ({ prompt }) => (prompt.includes("i <= items.length") ? answer(BUG) : answer()) };
  assertFields(await shell(w, "git push origin main"), { code: 0, stdout: /\nPass\n$/ });
  // It is the pushed commits that count, and not the checkout.
  git(w, "switch", "-q", "main");
  assertFields(await shell(w, "git push origin discounts"), { code: 1, stdout: /src\/orders.js:3: high/ });
  assert.deepEqual(pushed(), ["main"]);
  git(w, "switch", "-q", "discounts");
  commit(w, { "src/orders.js": `// Totals.\n${BEFORE}` });
  assertFields(await shell(w, "git push origin discounts"), { code: 0, stdout: /\nPass\n$/ });
  commit(w, { "src/orders.js": AFTER });
  assert.equal((await shell(w, "git push origin discounts")).code, 1);

  const calls = w.mock.requests.length;
  assert.equal((await shell(w, "git push origin :discounts main:copy")).code, 0);
  assert.deepEqual([pushed(), w.mock.requests.length], [["copy", "main"], calls]);
});

test("the MCP tool gives a result once: in the call if it is quick, and otherwise as mail", async (t) => {
  const w = await reviewWorld(t);
  const [ann, bob] = [await session(w, "ann"), await session(w, "bob")];
  const reviewers = ["ash", "birch"];
  const result = /Changes needed: 1 high, 1 medium.*`src\/orders.js:3` · ash and birch agree/s;
  assert.match(await ann.fails("review", { staged: true, base: "main" }), /at most one/);
  for (const asker of [ann, ann, bob]) assert.match(await asker.call("review", { reviewers }), result);
  assert.deepEqual([w.turns(), await ann.inbox(), await bob.inbox()], [ALL_TURNS, [], []]);

  const slow = { reviewers, focus: "Rounding.", wait_sec: 0 };
  const held = gate();
  w.replies = { "review ash": { say: [held, answer(BUG, NAN)] } };
  for (const asker of [ann, ann, bob]) assert.match(await asker.call("review", slow), /will come as mail/);
  held.open();
  for (const asker of [ann, bob]) {
    assert.match((await asker.next()).body, result);
    assert.deepEqual(await asker.inbox(), []);
  }

  // The mail that says that a crash cut the review off is replaced by the result of asking again.
  w.replies = { review: { say: [gate()] } };
  await ann.call("review", { ...slow, focus: "Currency." });
  await w.killServer();
  await until(async () => (await ann.call("inbox", { mark_read: false })).includes("interrupted"), "the mail");
  w.replies = {};
  assert.match(await ann.call("review", { reviewers, focus: "Currency." }), result);
  assert.deepEqual(await ann.inbox(), []);
});
