// Manifests: many jobs, none paid for twice.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, screenshot, visit } from "../support/browser.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields, until, world } from "../support/world.js";

const save = (w, jobs, name = "m.json") => w.write(name, JSON.stringify({ defaults: { agent: "api" }, jobs }));
const result = (w, id) => JSON.parse(w.read(`.agents/results/${id}.json`));
const run = async (w, file, ...more) => {
  const { code, json, stderr } = await w.run(["manifest", file, ...more]);
  return { code, stderr, ...json };
};

async function withApi(t) {
  const w = await world(t);
  w.apiAgent("api");
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  w.mock.script = ({ prompt }) => ({ say: [`Answer to ${prompt}`], cost: 0.25 });
  return w;
}

test("a run gives each job its own terms, a result file, and a line in the summary", async (t) => {
  const w = await withApi(t);
  w.write("plans/task.md", "from-a-file");
  w.write("plans/schema.json", '{"type": "array"}');
  w.mock.script = ({ prompt, from }) => (prompt === "fail" ? { status: 500 } : { say: [`["${from}"]`], cost: 0.25 });
  const jobs = [
    { prompt_file: "task.md", json_schema: "schema.json", debug_dir: "debug", model: "chosen" },
    { id: "real", agent: "claude", cli: "codex", prompt: "hi", effort: "low", max_permission: "read-only" },
    { id: "broken", prompt: "fail" },
    { id: "lost", agent: "claued", prompt: "hi" },
  ];
  const file = save(w, jobs, "plans/m.json");
  assertFields(await run(w, file, "--retries", "1"), {
    code: 1,
    total: 4,
    succeeded: 2,
    failed: ["broken", "lost"],
    cost_usd: 0.25,
    unpriced_jobs: 2,
    stderr: /\[4\/4\]/,
    jobs: [{ id: "api-000", backend: "openai-compat" }, { backend: "codex" }, { error: /500/ }, { error: /claued/ }],
  });
  assertFields(result(w, "api-000"), { parsed: ["api"], model: { requested: "chosen" }, debug_file: /plans\/debug/ });
  assertFields(result(w, "real"), { cli: "codex", effort: "low", permission: "read-only" });
  assertFields([result(w, "broken"), result(w, "lost")], [{ attempts: 2 }, { hints: /`claude`/ }]);

  w.mock.requests.length = 0;
  assertFields(await run(w, file), { skipped: ["api-000", "real"], cost_usd: null });
  assertFields(w.mock.requests, [{ prompt: "fail" }]);
  delete w.env.SUMMON_ALLOW_TEXT_ONLY;
  assertFields((await run(w, file)).jobs[0], { status: "blocked", error_kind: "text_seat_no_tools" });
  assertFields(result(w, "api-000"), { status: "success" });
});

test("a job waits for those it names and gets their handoff, and a failure blocks what depends on it", async (t) => {
  const w = await withApi(t);
  let broken = true;
  w.mock.script = ({ prompt }) =>
    broken && prompt === "build" ? { status: 500 } : "STATUS: DONE\nHANDOFF: use-the-index";
  const file = save(w, [
    { id: "ship", prompt: "ship", depends_on: ["test"] },
    { id: "test", prompt: "test", depends_on: ["plan", "build"], forward_handoff: true },
    { id: "build", prompt: "build", depends_on: ["plan"] },
    { id: "plan", prompt: "plan" },
  ]);
  const blocked = { status: "blocked", error_kind: "dependency_failed" };
  assertFields(await run(w, file), { jobs: [blocked, blocked, { status: "error" }, { status: "success" }] });
  broken = false;
  assertFields(await run(w, file), { code: 0, skipped: ["plan"] });
  assertFields(
    w.mock.requests.map(({ prompt }) => prompt),
    ["plan", "build", "build", /^test.*`plan`\n\nuse-the-index.*`build`/s, "ship"],
  );
});

test("a bad manifest names its fault and runs nothing, and an untidy one is the same manifest", async (t) => {
  const w = await withApi(t);
  const clean = '[\n{"id": "a", "agent": "api", "prompt": "Café?"}\n]\n';
  for (const [source, error] of [
    [clean.replace(",", ""), /m.json: Expected comma on line 2/],
    [clean.replace("prompt", "Prompt"), /unknown field `Prompt`.*line 2/],
    [clean.replace("}", ', "depends_on": ["a"]}'), /a → a/],
    [Buffer.from(clean, "latin1"), /line 2 is not UTF-8/],
  ])
    assertFields(await run(w, w.write("m.json", source)), { code: 1, status: "error", error });
  assert.equal(w.mock.requests.length, 0);

  for (const source of [
    clean,
    `\ufeff${clean.replaceAll("\n", " \r\n")}`,
    Buffer.from(`\ufeff${clean}`, "utf16le"),
    `// One job.\n${clean.replace('"api"', '" api "').replace("}", ",},")}`,
  ])
    assertFields(await run(w, w.write(`${w.home}/m.json`, source)), { code: 0 });
  assertFields(w.mock.requests, [{ prompt: "Café?" }]);
});

for (const [killed, total, kill] of [
  ["the server is killed", 200, (w) => w.killServer()],
  ["its command is interrupted", 16, (_, child) => child.kill("SIGINT")],
  ["its command is killed", 16, (_, child) => child.kill("SIGKILL")],
]) {
  test(`when ${killed} halfway through ${total} jobs that edit files, no finished job is paid for again`, async (t) => {
    const w = await world(t);
    shellAgent(w);
    const half = total / 2;
    // A job in the second half waits for the file `go` before it edits.
    const wait = (n) => (n < half ? "" : `touch ${w.home}/held-${n}; until [ -e ${w.home}/go ]; do sleep 0.05; done; `);
    const jobs = Array.from({ length: total }, (_, n) => ({
      agent: "claude",
      prompt: `${wait(n)}echo ${n} >> edited.txt`,
    }));
    const file = save(w, jobs);
    commit(w, { "edited.txt": "" });

    const first = w.run(["manifest", file, "--concurrency", "4"]);
    await until(() => [0, 1, 2, 3].every((n) => w.has(`${w.home}/held-${half + n}`)), "half of the jobs", 240_000);
    await kill(w, first.child);
    const { json } = await first;
    if (killed !== "its command is killed") assertFields(json, { total, succeeded: half });
    w.write(`${w.home}/go`, "");

    const second = await run(w, file, "--concurrency", "4");
    assertFields(second, { code: 0, succeeded: total });
    assert.ok(second.skipped.length >= half);
    assertFields(await run(w, file), { skipped: { length: total } });
    const edits = w.read("edited.txt").trim().split("\n").map(Number);
    assert.deepEqual(
      edits.sort((a, b) => a - b),
      jobs.map((_, n) => n),
    );
  });
}

test("once a run has finished, a change to the code or to a job runs it again, and the old answer is kept", async (t) => {
  const w = await withApi(t);
  const file = save(w, [{ id: "a", prompt: "one" }], `${w.home}/m.json`);
  commit(w, { "code.txt": "1" });
  for (const change of [() => {}, () => w.write("code.txt", "2"), () => save(w, [{ id: "a", prompt: "two" }], file)]) {
    change();
    assertFields([await run(w, file), await run(w, file)], [{ skipped: [] }, { skipped: ["a"] }]);
  }
  assert.equal(fs.readdirSync(`${w.project}/.agents/results/.superseded`).length, 2);
});

test("two manifests that share a results folder cannot mix or overwrite answers, or pay twice", async (t) => {
  const w = await withApi(t);
  const held = gate();
  w.mock.script = ({ prompt }) => ({ say: [prompt === "own" || held, `Answer to ${prompt}`] });
  const same = { id: "same", prompt: "shared" };
  const ours = save(w, [same, { id: "x", prompt: "ours" }]);
  const theirs = save(w, [{ id: "own", prompt: "own" }, same, { id: "x", prompt: "theirs" }], "other.json");

  const first = run(w, ours, "--concurrency", "1");
  await until(() => w.mock.requests.length === 1, "the first job");
  const second = run(w, theirs);
  await until(() => w.has(".agents/results/own.json"), "the other manifest's own job");
  held.open();
  assertFields(await first, { code: 0 });
  const conflict = {
    code: 1,
    failed: ["x"],
    jobs: [{}, { skipped: true }, { result_path_conflict: true, result_file: null }],
  };
  assertFields([await second, await run(w, theirs)], [conflict, conflict]);
  assertFields(result(w, "x"), { result: "Answer to ours" });
  assertFields(w.mock.requests, [{ prompt: "shared" }, { prompt: "own" }, { prompt: "ours" }]);
});

test("each job can have a worktree of its own", async (t) => {
  const w = await world(t);
  shellAgent(w);
  const job = (id, worktree) => ({ id, agent: "claude", prompt: `echo ${id} > made.txt`, worktree });
  const file = save(w, [job("a", true), job("b", "named"), job("c", "taken")]);
  commit(w);
  git(w, "branch", "agents/taken");
  assertFields(await run(w, file), { code: 0 });
  for (const id of ["a", "b", "c"]) assert.equal(w.read(`${result(w, id).worktree.path}/made.txt`), `${id}\n`);
  assert.equal(w.has("made.txt"), false);
});

test("the atlas shows a manifest as one group with its progress, and can stop it", async (t) => {
  const w = await withApi(t);
  const page = await visit(t, await w.link());
  await page.getByRole("link", { name: "Jobs" }).click();
  w.mock.script = ({ prompt }) => ({ say: ["Checked.", prompt === "orders" || gate()], cost: 0.25 });
  const jobs = ["orders", "refunds", "invoices"].map((id) => ({ id, prompt: id }));
  const running = run(w, save(w, jobs, "audit.json"), "--concurrency", "1");
  await page.locator("#job-list").getByText("1 of 3 succeeded · $0.25").waitFor();
  assert.equal(await page.locator("#job-list li").count(), 1);
  await screenshot(page, "jobs-manifest");

  await page.getByRole("link", { name: "audit.json" }).click();
  await page.locator("#entry-refunds").getByText("running").waitFor();
  await assertAccessible(page);
  await screenshot(page, "manifest");
  await page.getByRole("button", { name: "Stop all" }).click();
  await page.getByRole("button", { name: "Stop them" }).click();
  assertFields(await running, { code: 1, failed: ["refunds", "invoices"] });
  await page.getByText("Run the same command again").waitFor();
  await page.getByRole("link", { name: "orders" }).click();
  await page.getByText("Checked.").waitFor();
  assert.equal(w.mock.requests.length, 2);
});

test("mending one job runs that job and what depends on it, and nothing else", async (t) => {
  const w = await world(t);
  shellAgent(w);
  commit(w);
  const job = (id, more) => ({ id, agent: "claude", prompt: `echo ${id} >> log.txt`, ...more });
  const jobs = (mended) => [job("a"), job("b", mended), job("c", { depends_on: ["b"] }), job("d", { worktree: true })];
  assertFields(await run(w, save(w, jobs({ agent: "claued" }))), { failed: ["b", "c"] });
  assertFields(await run(w, save(w, jobs())), { code: 0, skipped: ["a", "d"], warnings: [] });
  assertFields(await run(w, save(w, jobs({ prompt: "true" }))), { code: 0, skipped: ["a", "d"] });
  assert.equal(w.read("log.txt"), "a\nb\nc\nc\n");
  fs.rmSync(`${w.project}/log.txt`);
  assertFields(await run(w, "m.json"), { skipped: ["d"], stderr: /The code has changed/ });
  assertFields(await w.dispatch("claude", "true", "--out", ".agents/results/a.json"), { result_path_conflict: true });
});

test("an edit of the user's during a run that wrote nothing makes its answers stale", async (t) => {
  const w = await withApi(t);
  const file = save(w, [{ prompt: "review" }]);
  commit(w);
  w.mock.script = () => w.write("code.txt", "edited meanwhile");
  for (const skipped of [[], [], ["api-000"]]) assertFields(await run(w, file), { code: 0, skipped });
});
