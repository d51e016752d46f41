// Background jobs, and what can be done to a job, from the command line and in the atlas.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertAccessible, cards, screenshot, visit } from "../support/browser.js";
import { assertFields, isAlive, until, world } from "../support/world.js";

const background = (w, agent, prompt, ...more) =>
  w.ok("dispatch", "--agent", agent, "--prompt", prompt, "--background", ...more);
const asked = (w, count) => until(() => w.mock.requests.length >= count, `request ${count}`);
const jobs = async (w, ...args) => {
  const { code, json } = await w.run(["jobs", ...args]);
  return { code, ...json };
};

test("a background job returns a handle at once, and leaves its record and result as files", async (t) => {
  const w = await world(t);
  const held = gate();
  w.mock.script = () => ({ say: ["Half", held, " and whole"] });
  const handle = await background(w, "claude", "Count the orders.\nCarefully.", "--job-dir", "out");
  const id = handle.job_id;
  assertFields(handle, { status: "background", job_id: /^[0-9a-f]{32}$/, result_file: `${w.project}/out/${id}.json` });
  assert.ok(isAlive(handle.pid) && !w.has(handle.result_file));
  assertFields(await w.ok("--jobs-list", "--job-dir", "out"), {
    jobs: [{ job_id: id, state: "running", title: "Count the orders." }],
  });
  assertFields(await jobs(w, "wait", id, "--timeout", "50"), { code: 124 });
  assertFields(await jobs(w, "status", id, "--job-dir", "."), { code: 1, error_kind: "not_found" });

  const following = w.run(["jobs", "log", id.slice(0, 6), "--follow"]);
  await new Promise((printed) => following.child.stdout.once("readable", printed));
  held.open();
  const envelope = await w.ok("--jobs-wait", id);
  assertFields(envelope, {
    status: "success",
    result: "Half and whole",
    job_nonce: JSON.parse(w.read(handle.record_file)).nonce,
  });
  assert.deepEqual(JSON.parse(w.read(handle.result_file)), envelope);
  assert.equal((await following).stdout, "Half and whole\n── success\n");
  assertFields(await jobs(w, "status", id), { state: "success", liveness: "dead", result: envelope });
  assert.equal(isAlive(handle.pid), false);
});

test("extend moves the deadline, and cancel ends any job, a foreground one too", async (t) => {
  const w = await world(t);
  w.apiAgent("a");
  w.mock.script = () => ({ say: ["So far", gate()] });
  const { job_id } = await background(w, "a", "extended", "--timeout", "4s");
  assertFields(await jobs(w, "extend", job_id, "--duration", "1h"), { status: "extended", timeout_ms: 3_604_000 });
  assertFields(await jobs(w, "extend", job_id, "--duration", "168h"), { code: 1, error: /seven days/ });
  assertFields(await w.dispatch("a", "started later, with the same limit", "--timeout", "4s"), { state: "timeout" });
  assertFields(await jobs(w, "status", job_id), { state: "running" });

  const foreground = w.dispatch("a", "foreground");
  await asked(w, 3);
  const [newest] = (await jobs(w, "list")).jobs;
  for (const id of [job_id, newest.job_id]) assertFields(await jobs(w, "cancel", id), { status: "cancelled" });
  assertFields(await foreground, { code: 1, error_kind: "cancelled", result: "So far" });
  assertFields(await jobs(w, "cancel", job_id), { status: "already_ended" });
  assertFields(await jobs(w, "extend", job_id, "--duration", "1m"), { code: 1, error_kind: "conflict" });
});

// claude lets the request that is under way finish, and codex breaks it off.
for (const [cli, during, expected] of [
  ["claude", "a tool call", { tokens: { input: 240 }, usage: { input_tokens: 200 }, warnings: [] }],
  ["claude", "its last answer", { tokens: { input: 240 }, usage: { input_tokens: 200 }, warnings: [] }],
  ["codex", "its last answer", { tokens: { input: 120 }, warnings: [/broke off a request/] }],
]) {
  test(`${cli}: steering during ${during} reaches the running turn, and loses no text`, async (t) => {
    const w = await world(t);
    const [held, tool] = [gate(), during === "a tool call" && { read: w.write("a.txt", "a") }];
    w.mock.script = () => (w.mock.requests.length === 1 ? { say: ["Before.", held], tool } : "After.");
    // A job in the foreground can be steered as well.
    const started = during === "a tool call" ? w.dispatch(cli, "Go.") : background(w, cli, "Go.");
    await asked(w, 1);
    const [{ job_id }] = (await jobs(w, "list")).jobs;
    await until(async () => (await w.run(["jobs", "log", job_id])).stdout.includes("Before."), "the first words");
    assertFields(await jobs(w, "steer", job_id, "--message", "/turn-left"), { status: "delivered" });
    if (cli === "claude") held.open();
    assertFields(await jobs(w, "wait", job_id), {
      status: "success",
      earlier_text: "Before.",
      result: "After.",
      ...expected,
    });
    assertFields(await started, { job_id });
    assert.deepEqual(
      w.mock.requests.map(({ all }) => all.includes("/turn-left")),
      [false, true],
    );
  });
}

for (const agent of ["claude", "codex", "api"]) {
  test(`${agent}: resume continues the session once, with the steering that was queued`, async (t) => {
    const w = await world(t);
    w.apiAgent("api");
    const { job_id, session_id } = await w.dispatch(agent, "first-task");
    assertFields(await jobs(w, "resume", job_id), { code: 1, error: /nothing new/ });
    assertFields(await jobs(w, "steer", job_id, "--message", "queued-note"), { status: "queued" });

    const resume = (...more) => jobs(w, "resume", job_id, "--message", "second-task", ...more);
    const [next, repeat] = await Promise.all([resume("--request-id", "r1"), resume("--request-id", "r1")]);
    assertFields([next, repeat], [{ status: "background", resumes: job_id }, { job_id: next.job_id }]);
    assertFields(await jobs(w, "wait", next.job_id), { status: "success", resumed: true, session_id });
    assert.match(w.mock.requests[1].all, /first-task.*queued-note\\n\\nsecond-task/);
    for (const refused of [resume(), jobs(w, "steer", job_id, "--message", "late")])
      assertFields(await refused, { error_kind: "conflict" });
    assert.equal(w.mock.requests.length, 2);
  });
}

test("after a crash, result files say interrupted, and a job runs again only when it is resumed", async (t) => {
  const w = await world(t);
  w.write(`${w.state}/config.toml`, "max_live_turns = 1");
  w.apiAgent("a", { permission: "read-only" });
  w.mock.script = () => ({ say: [gate()] });
  const handles = [await background(w, "a", "was running"), await background(w, "a", "was queued")];
  await asked(w, 1);
  await w.killServer();
  assertFields(await jobs(w, "list"), { jobs: [{ error_kind: "interrupted" }, { error_kind: "interrupted" }] });
  assertFields(
    handles.map(({ result_file }) => JSON.parse(w.read(result_file))),
    [{ uncertain_spend: true }, { attempts: 0 }],
  );

  w.apiAgent("a", { permission: "safe-edit" });
  assertFields(await jobs(w, "resume", handles[1].job_id), { code: 1, error: /at read-only.*at safe-edit/ });
  w.apiAgent("a", { permission: "read-only" });
  w.mock.script = () => "Now.";
  assertFields(await jobs(w, "wait", (await jobs(w, "resume", handles[1].job_id)).job_id), { result: "Now." });
  assert.deepEqual(
    w.mock.requests.map(({ prompt }) => prompt),
    ["was running", "was queued"],
  );
});

test("a script's job appears in the atlas, where it is watched, extended, steered, stopped and resumed", async (t) => {
  const w = await world(t);
  const page = await visit(t, await w.link());
  await page.getByRole("link", { name: "Jobs" }).click();
  await page.getByText("No jobs yet").waitFor();
  const report =
    "Added the index.\n\nSTATUS: DONE\nSUMMARY: One unique index on the order id.\nFOLLOW-UP: none\nHANDOFF: Migration 0042.";
  const replies = [{ tool: { read: w.write("schema.sql", "") } }, { say: ["The table has no unique key, so", gate()] }];
  w.mock.script = () => replies.shift() ?? report;
  await background(w, "claude", "Add a unique index on the order id.");
  await page.getByText("1 running").waitFor();
  await assertAccessible(page);
  await page.getByRole("link", { name: "Add a unique index" }).click();

  await cards(page, "claude", "running").getByText("no unique key").waitFor();
  await page.getByRole("listitem").getByText("schema.sql").waitFor();
  await page.getByRole("button", { name: "Extend by 10 minutes" }).click();
  await page.locator("#receipt").getByText("20:00").waitFor();
  await page.getByRole("textbox").fill("Build it concurrently.");
  await page.getByRole("button", { name: "Steer" }).click();
  await page.getByText("reached the running turn").waitFor();
  await screenshot(page, "job-running");
  await page.getByRole("button", { name: "Stop claude" }).click();
  await page.getByRole("button", { name: "Resume" }).click();

  await page.locator("#report").getByText("Migration 0042.").waitFor();
  assert.match(w.mock.requests.at(-1).prompt, /cut off.*Add a unique index.*Build it concurrently/s);
  await assertAccessible(page);
  await page.setViewportSize({ width: 400, height: 900 });
  await screenshot(page, "job-400");
  await page.getByRole("button", { name: "Projects and rooms" }).click();
  await page.getByRole("link", { name: "Jobs" }).click();
  await page.locator("#job-list").waitFor();
  await screenshot(page, "jobs-400");
  assert.deepEqual(await page.locator("#job-list .badge").allInnerTexts(), ["done", "stopped"]);
});

test("steering that comes before a turn begins is in its prompt, and steering that never arrives is owned up to", async (t) => {
  const w = await world(t);
  w.write(`${w.state}/config.toml`, "max_live_turns = 1");
  w.apiAgent("a");
  const held = gate();
  w.mock.script = () => ({ say: ["Done.", held] });
  const handles = [await background(w, "a", "running"), await background(w, "a", "waiting")];
  await asked(w, 1);
  const steer = ({ job_id }) => jobs(w, "steer", job_id, "--message", "more");
  assertFields(await Promise.all(handles.map(steer)), [{ status: "queued" }, { status: "delivered" }]);
  held.open();
  assertFields(await jobs(w, "wait", handles[0].job_id), { warnings: /did not reach the agent/ });
  await jobs(w, "wait", handles[1].job_id);
  assert.equal(w.mock.requests[1].prompt, "waiting\n\nmore");
});

for (const signal of ["SIGTERM", "SIGKILL"]) {
  test(`${signal} to a job's pid ends the job, and is no reason for a retry`, async (t) => {
    const w = await world(t);
    w.mock.script = () => ({ say: [gate()] });
    const { job_id } = await background(w, "claude", "hi", "--retries", "1");
    await asked(w, 1);
    process.kill((await jobs(w, "status", job_id)).pid, signal);
    assertFields(await jobs(w, "wait", job_id), { error_kind: "cancelled", attempts: 1, uncertain_spend: true });
  });
}

test("a wrapper that reads its input to the end still finishes in the background", async (t) => {
  const w = await world(t);
  w.standIn(async ({ stdin, print, result }) => print(result((await stdin()) && "Read it all.")));
  assertFields(await jobs(w, "wait", (await background(w, "claude", "hi")).job_id), { result: "Read it all." });
});

test("a list that is cut short says so, and still has every live job", async (t) => {
  const w = await world(t);
  w.apiAgent("a");
  w.mock.script = ({ prompt }) => ({ say: [prompt !== "long" || gate(), "Done."] });
  await background(w, "a", "long");
  for (const prompt of ["second", "third"]) await w.dispatch("a", prompt);
  assertFields(await jobs(w, "list", "--limit", "1"), { total: 3, jobs: [{ title: "third" }, { title: "long" }] });
});

test("a role runs on the backend that the request needs, and a session stays on its own", async (t) => {
  const w = await world(t);
  const plan = (...more) => w.dispatch("reviewer", "hi", "--dry-run", ...more);
  assertFields(
    [await plan(), await plan("--model", "opus"), await plan("--read-root", w.home)],
    [{ cli: "codex" }, { cli: "claude" }, { cli: "claude" }],
  );
  const { session_id } = await w.dispatch("reviewer", "hi", "--cli", "claude");
  assertFields(await w.dispatch("reviewer", "more", "--resume", session_id), { status: "success", cli: "claude" });
});

test("a job whose retry a crash cut off waits for the owner", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const hold = gate();
  w.mock.script = () => (w.mock.requests.length === 1 ? { status: 500 } : { say: [hold] });
  const cut = w.dispatch("ash", "Try twice.", "--retries", "1", "--allow-text-only");
  await until(() => w.mock.requests.length === 2, "the retry");
  await w.killServer();
  const { job_id } = await cut;
  assert.match(await (await fetch(`${await w.link()}/waiting`)).text(), RegExp(`/jobs/${job_id}`));
});
