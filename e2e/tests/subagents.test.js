// Jobs that a session starts over the bridge, on the real CLIs.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { JOB, puppets, session, UUID } from "../support/bridge.js";
import { follow, press, visit } from "../support/browser.js";
import { nameTheUser } from "../support/builds.js";
import { sql } from "../support/database.js";
import { commit } from "../support/repository.js";
import { turnTool } from "../support/turn-tools.js";
import { assertFields, until, world } from "../support/world.js";

async function supervised(t, { clis, config } = {}) {
  const w = await world(t, { clis });
  if (config) w.write(`${w.state}/config.toml`, config);
  return { w, model: puppets(w), boss: await session(w, "boss") };
}

const approvalIn = ({ body }) => body.match(/approval_id: (\S+)/)?.[1] ?? assert.fail(body);

for (const cli of ["claude", "codex", "opencode"]) {
  describe(cli, () => {
    test("answers an ask read-only, and goes on in its session", async (t) => {
      const { w, model, boss } = await supervised(t, { clis: [cli] });
      const asked = boss.call(`ask_${cli}`, { prompt: "%%a Remember quince.", title: "Fruit" });
      assert.match(await model("a").call("peers"), /Parent: boss/);
      await model("a").play({ tool: { write: `${w.project}/no.txt`, content: "x" } });
      await model("a").play("Remembered.");
      const answer = await asked;
      assert.match(
        answer,
        RegExp(`^Job: ${cli}-ask-\\w{8}\nSubagent .* done after \\d+s.\nsession_id: \\S+.*Remembered`, "s"),
      );
      assert.deepEqual([w.has("no.txt"), await boss.inbox()], [false, []]);

      const job = await boss.spawn(cli, "Which fruit?", { session_id: answer.match(/session_id: (\S+)/)[1] });
      assertFields(await model("a").request(), { prompt: /Which fruit/, all: /Remember quince/ });
      await boss.call("message_subagent", { job, message: "In French." });
      await model("a").hears(/relation=\\"parent\\">\\nIn French/);
      await model("a").play("Coing.");
      await until(async () => /Coing/.test((await boss.next({ from: job })).body), "the report");
    });

    test("does only what is approved; the first answer wins", async (t) => {
      const { w, model, boss } = await supervised(t, { clis: [cli] });
      const job = await boss.spawn(cli, "%%a Work.", { access: "ask" });
      const moves = {
        // Slow, so that a sandbox would refuse it only after it has got going.
        shell: (file) => ({ shell: `sleep 0.5; touch ${file}`, asks: true }),
        edit: (file) => ({ write: `${w.project}/${file}`, content: "x" }),
      };
      for (const [kind, decision] of [
        ["shell", "deny"],
        ["shell", "allow"],
        ["edit", "deny"],
        ["edit", "allow"],
      ]) {
        const file = `${kind}-${decision}`;
        await model("a").play({ tool: moves[kind](file) });
        const request = await boss.next({ from: job });
        assertFields([request.body, w.has(file)], [RegExp(file), false]);
        await boss.call("decide", { approval_id: approvalIn(request), decision, reason: "Not that one." });
        assert.match(
          await boss.fails("decide", { approval_id: approvalIn(request), decision: "allow" }),
          /boss has \w+ it already/,
        );
        const result = await model("a").result();
        assert.equal(w.has(file), decision === "allow", `${file}: ${result}`);
        if (cli === "codex" && decision === "deny") assert.match((await model("a").request()).prompt, /Not that one/);
      }
      await model("a").play("Done.");
      assert.match((await boss.next({ from: job })).body, / done after /);
    });
  });
}

test("a codex that may ask reads unasked, and stays confined until it asks", async (t) => {
  const { w, model, boss } = await supervised(t);
  w.write("fruit.txt", "quince");
  await boss.spawn("codex", "%%a Work.", { access: "ask" });
  await model("a").play({ tool: { shell: "cat fruit.txt; touch unasked" } });
  assert.match(await model("a").result(), /quince/);
  assert.deepEqual([w.has("unasked"), await boss.inbox()], [false, []]);
});

test("silence denies, and a blocking ask hands its request to its caller", async (t) => {
  const { w, model, boss } = await supervised(t, { config: "approval_seconds = 2" });
  const asked = boss.call("ask_claude", { prompt: "%%a Work.", title: "Work", access: "ask" });
  await model("a").play({ tool: { shell: "touch late" } });
  const [, approval_id] = (await asked).match(/still running.*approval_id: (\S+)/s);
  assert.match(await model("a").result(), /Nobody answered in time/);
  assert.match(await boss.fails("decide", { approval_id, decision: "allow" }), /expired/);
  assert.equal(w.has("late"), false);
});

test("the owner answers in the atlas, for a subagent and for a job of their own", async (t) => {
  const { w, model, boss } = await supervised(t);
  const page = await visit(t, `${await w.link()}/waiting`);
  await boss.spawn("codex", "%%a Work.", { access: "ask" });
  await model("a").play({ tool: { shell: "touch by-owner", asks: true } });
  await page.getByText("touch by-owner").waitFor();
  await until(async () => /1 unread/.test(await boss.call("peers")), "the request's mail");
  await press(page, "Allow once");
  await page.getByText("Nothing waits for you").waitFor();
  await model("a").request();
  await until(async () => /0 unread/.test(await boss.call("peers")), "the request's mail to be withdrawn");
  assert.ok(w.has("by-owner"));

  commit(w);
  nameTheUser(w);
  await w.ok("chat", "open", "plan", "--participants", "codex");
  await page.goto(page.url().replace("waiting", "build?room=plan"));
  await page.getByLabel("The task").fill("%%b Build.");
  await page.getByLabel("Let it ask you").check();
  await page.getByLabel("Go without").check();
  await press(page, "Start");
  await model("b").play({ tool: { shell: "git tag mine", asks: true } });
  await follow(page, "Answer it");
  await page.getByLabel("A reason").fill("No tags today.");
  const approval_id = (await page.locator(".request").getAttribute("id")).match(UUID)[0];
  assert.match(await boss.fails("decide", { approval_id, decision: "allow" }), /for the owner/);
  await press(page, "Deny");
  assert.match(await model("b").result(), /rejected by user/);
  assert.match((await model("b").request()).prompt, /No tags today/);
});

test("a job cannot reach an ungranted peer, raise its tier, answer its own request or answer for the owner", async (t) => {
  const { w, model, boss } = await supervised(t);
  const [friend, stranger] = [await session(w, "friend"), await session(w, "stranger")];
  const theirs = await stranger.spawn("codex", "%%theirs Work.");
  const job = await boss.spawn("claude", "%%a Work.", { access: "ask", send_to: ["friend"] });
  const a = model("a");
  for (const [tool, args, why] of [
    ...["stranger", "*", "claude", "project:shop-api", "you"].map((to) => [
      "send",
      { to, message: "x" },
      /A job can write to/,
    ]),
    ["send", { to: theirs, message: "x" }, /no grant/],
    ["message_subagent", { job: theirs, message: "x" }, /not a job under you/],
    ["cancel_subagent", { job: theirs }, /not a job under you/],
    ["message_subagent", { job, access: "edit" }, /not a job under you/],
    ["spawn_codex", { prompt: "x", access: "edit" }, /runs at read-only/],
    ["spawn_codex", { prompt: "x", sandbox: "danger-full-access" }, /runs at read-only/],
    ["spawn_codex", { prompt: "x", access: "ask" }, /runs at read-only/],
    ["spawn_codex", { prompt: "x", allow_tools: ["*"] }, /runs at read-only/],
    ["spawn_codex", { prompt: "x", send_to: ["stranger"] }, /no grant for stranger/],
    ["decide", { topic: "t", text: "x" }, /cannot record a decision/],
    ["ask_owner", {}, /No such tool/],
  ])
    assert.match(await a.call(tool, args), why);
  await a.call("send", { to: "friend", message: "Hello." });
  assertFields([await friend.inbox(), await stranger.inbox()], [[{ from: job, body: "Hello." }], []]);

  // Its child may ask, and it may only refuse or pass that up.
  const [child] = (await a.call("spawn_claude", { prompt: "%%child Work.", access: "ask" })).match(JOB);
  assert.doesNotMatch(JSON.stringify((await model("child").request()).body.tools), /spawn_claude|ask_owner/);
  await a.start("wait_for_message", { from: child, mode: "block" });
  await model("child").play({ tool: { shell: "touch child" } });
  const approval_id = approvalIn({ body: await a.result() });
  assert.match(await a.call("decide", { approval_id, decision: "allow" }), /cannot allow more/);
  assert.match(await a.call("decide", { approval_id, decision: "escalate" }), /Escalated to boss/);
  assert.equal(approvalIn(await boss.next({ from: child })), approval_id);
  await boss.call("decide", { approval_id, decision: "deny" });

  await boss.call("cancel_subagent", { job });
  await until(async () => RegExp(`${child} .*: cancelled`).test(await boss.call("peers")), "the child to stop too");
  assert.equal(w.has("child"), false);
});

test("a process inside a job is that job, whichever front it starts", async (t) => {
  const { w, boss } = await supervised(t);
  w.standIn(async ({ fs, line, print, spawn, sleep, hang }) => {
    const request = { subtype: "can_use_tool", tool_name: "Bash", input: { command: "ls" } };
    await print(line({ type: "control_request", request_id: "1", request }));
    while (!fs.existsSync("calls.json")) await sleep(25);
    const { CONVENE_TURN, ...disguised } = { ...process.env, AGENT_BRIDGE_NAME: "boss" };
    for (const [name, env] of Object.entries({ own: { ...process.env, AGENT_BRIDGE_NAME: "boss" }, disguised })) {
      const front = spawn("convene", ["mcp"], { env, stdio: ["pipe", fs.openSync(name, "w"), "ignore"] });
      const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name, version: "1" } };
      const calls = JSON.parse(fs.readFileSync("calls.json")).map((params) => ({ method: "tools/call", params }));
      for (const [id, call] of [{ method: "initialize", params }, ...calls].entries())
        front.stdin.write(line({ jsonrpc: "2.0", id, ...call }));
    }
    await hang();
  });
  const job = await boss.spawn("claude", "Work.", { access: "ask" });
  const approval_id = approvalIn(await boss.next({ from: job }));
  const calls = [
    ["decide", { approval_id, decision: "allow" }],
    ["ask_owner", {}],
    ["withdraw_owner_question", {}],
  ];
  w.write("calls.json", JSON.stringify(calls.map(([name, args]) => ({ name, arguments: args }))));
  const refusals = (file) =>
    until(() => w.has(file) && w.read(file).match(/"isError":true/g)?.length === 3 && w.read(file), file);
  assertFields(
    [await refusals("own"), await refusals("own"), await refusals("disguised")],
    [/cannot answer its own request/, /A job does not have `ask_owner`/, /cannot join the bridge/],
  );
  await boss.call("decide", { approval_id, decision: "deny" });
});

test("questions get attention and notes do not; siblings talk, with a quiet copy; progress shows", async (t) => {
  const { model, boss } = await supervised(t);
  const [one, two] = [await boss.spawn("claude", "%%one Work."), await boss.spawn("codex", "%%two Work.")];
  await model("one").call("report_progress", { percent: 40, eta_minutes: 3, note: "tests" });
  assert.match(await boss.call("peers"), /running, 40%, about 3 min left: tests/);
  await model("one").call("send", { to: "parent", message: "A note." });
  await model("one").call("send", { to: "parent", message: "Which?", message_kind: "question" });
  await model("two").start("wait_for_message", { mode: "block" });
  await model("one").call("send", { to: two, message: "Psst." });
  assert.match(await model("two").result(), /conversation="siblings-.*Psst/s);
  assertFields(await boss.inbox(), [{ body: "Which?" }]);
  assertFields(await boss.inbox({ include_quiet: true }), [{ body: "A note." }, { body: "Psst." }]);

  assert.match(await boss.call("message_subagent", { job: two, message: "How far?" }), /Delivered live/);
  await model("two").hears(/How far/);
  await model("two").call("send", { to: "parent", message: "Halfway." });
  assertFields(await boss.inbox(), [{ from: two, body: "Halfway." }]);
  await model("two").play("The final word.");
  await boss.next({ from: two });
  assert.match(await model("one").call("send", { to: two, message: "More?" }), /Nothing was sent.*The final word/s);
  assert.match(await boss.call("send", { to: "jobs:*", message: "Wrap up." }), RegExp(`\\.\n- ${one}: [^\n]*$`));
});

test("the limit queues a spawn and refuses an ask; a crash is reported, and nothing runs again unasked", async (t) => {
  const { w, model, boss } = await supervised(t, { config: "# mine\n" });
  await boss.call("max_subagents", { count: 1, save: true });
  assertFields([w.read(`${w.state}/config.toml`), w.read(`${w.state}/config.toml`)], [/# mine/, /max_jobs = 1/]);
  const jobs = [];
  for (const tag of ["a", "b", "c"]) jobs.push(await boss.spawn("codex", `%%${tag} Work.`));
  assert.match(await boss.fails("ask_codex", { prompt: "x", title: "x" }), /As many jobs/);
  await model("a").play("First.");
  await model("b").request();
  assert.match(await boss.call("peers"), RegExp(`${jobs[2]} .*: queued`));

  await w.killServer();
  await until(async () => !(await boss.attempt("peers")).isError, "the front to return");
  assertFields(await boss.inbox(), [
    { body: /done.*First/s },
    { body: /interrupted.\n/ },
    { body: /interrupted before it began/ },
  ]);
  assert.equal(w.mock.requests.length, 2);
  await boss.call("message_subagent", { job: jobs[2] });
  await model("c").play("Third.");
  assert.match((await boss.next()).body, /Third/);
});

test("a worktree's changes are reported, kept through a continuation, and given an outcome", async (t) => {
  const { w, model, boss } = await supervised(t);
  w.write(".agents/convene.toml", 'check = "true"\n');
  await w.ok("trust", "--yes");
  commit(w);
  const job = await boss.spawn("codex", "%%a Work.", { worktree: true });
  await model("a").play({ tool: turnTool("codex", "run_check") });
  assert.match(await model("a").result(), /The check passed/);
  assert.match(await model("a").call("peers"), /boss/);
  for (const [file, changed] of [
    ["one.txt", /Changed 1 file/],
    ["two.txt", /Changed 2 files/],
  ]) {
    await model("a").play({ tool: { write: file, content: "x" } });
    assert.match(await boss.fails("set_job_outcome", { job, state: "discarded" }), /still running/);
    await model("a").play("Written.");
    const { body } = await boss.next({ from: job });
    assertFields([body, w.has(file)], [changed, false]);
    if (file === "one.txt") await boss.call("message_subagent", { job, message: "One more." });
    else await w.ok("jobs", "apply", body.match(/jobs diff (\w+)/)[1]);
  }
  assert.ok(w.has("one.txt") && w.has("two.txt"));
  assert.match(await boss.fails("set_job_outcome", { job, state: "held" }), /reason/);
  assertFields(await boss.json("set_job_outcome", { job, state: "held", reason: "Review." }), {
    outcome: { delivery: { status: "read", recipient: "boss" }, merge: { state: "held", decisionBy: "boss" } },
  });
});

test("a job's mail follows a handoff, and goes to another session while its own is away", async (t) => {
  const { w, model, boss } = await supervised(t);
  const [heir, outsider] = [await session(w, "heir"), await session(w, "outsider", { cwd: w.home })];
  const [a, b] = [await boss.spawn("codex", "%%a Work."), await boss.spawn("codex", "%%b Work.")];
  assert.match(await outsider.fails("cancel_subagent", { job: a }), /not a job under you/);
  assert.match(await outsider.fails("send", { to: a, message: "x" }), /somebody else's job/);
  await boss.call("coordinator_availability", { unavailable: true });
  await model("a").play("A is done.");
  assertFields(await heir.next(), { from: a });

  assert.match(
    await boss.fails("handoff_subagents", { to: "outsider", jobs: [b, "codex-job-0123abcd"] }),
    /Nothing was moved/,
  );
  await boss.call("handoff_subagents", { to: "outsider", jobs: [b], note: "Yours now." });
  assertFields(await outsider.next(), { from: "boss", body: RegExp(`${b} .*running.*Yours now`, "s") });
  await model("b").play("B is done.");
  assertFields([await outsider.next(), await boss.inbox(), await heir.inbox()], [{ from: b }, [], []]);
});

test("an ask ends with its call or its session, and a spawn outlives both", async (t) => {
  const { w, model, boss } = await supervised(t);
  const [other, giveUp] = [await session(w, "other"), new AbortController()];
  const spawned = await boss.spawn("codex", "%%kept Work.");
  const live = (count) => until(async () => (await w.ok("status")).live_turns === count, `${count} turns`);
  for (const [tag, end] of [
    ["a", () => giveUp.abort()],
    ["b", () => boss.client.close()],
  ]) {
    const asked = assert.rejects(
      boss.attempt("ask_codex", { prompt: `%%${tag}`, title: tag }, tag === "a" ? { signal: giveUp.signal } : {}),
    );
    await model(tag).request();
    await end();
    await asked;
    await live(1);
  }
  await model("kept").play("Kept on.");
  assert.match((await other.next({ from: spawned })).body, /Kept on/);
});

for (const cli of ["claude", "codex"]) {
  test(`${cli} calls only the user's MCP tools that it was allowed`, async (t) => {
    const { w, model, boss } = await supervised(t);
    const desk = {
      command: process.execPath,
      args: [`${import.meta.dirname}/../support/desk-server.js`, `${w.root}/called`],
    };
    w.write(`${w.home}/.claude.json`, JSON.stringify({ mcpServers: { desk } }));
    w.configureCodex({ more: `[mcp_servers.desk]\ncommand = "${desk.command}"\nargs = ${JSON.stringify(desk.args)}` });
    const job = await boss.spawn(cli, "%%a Work.", { allow_tools: ["desk.get_*"] });
    for (const name of ["get_issue", "close_issue"])
      await model("a").play({
        tool: cli === "claude" ? { name: `mcp__desk__${name}`, args: {} } : { namespace: "mcp__desk", name, args: {} },
      });
    await model("a").play("Done.");
    await boss.next({ from: job });
    assert.equal(w.read(`${w.root}/called`), "get_issue\n");
  });
}

for (const cli of ["claude", "codex"]) {
  test(`a wait of ${cli}'s does not hold up mail that was steered into its turn`, async (t) => {
    const { w, model, boss } = await supervised(t, { clis: [cli] });
    const job = await boss.spawn(cli, "%%a Work.");
    const steer = async (text) => boss.call("wait_for_message", { read_receipt_of: await boss.send(job, text) });
    await model("a").request();
    // Mail comes while the model is still writing its call. codex drops such a request.
    if (cli === "claude") {
      await steer("Quince.");
      assert.match(await model("a").call("wait_for_message"), /A message follows/);
      assert.match((await model("a").request()).all, /Quince/);
    }
    await model("a").start("wait_for_message", { from: "another" });
    await until(() => JSON.stringify(sql(w, "SELECT * FROM waits")).includes("another"), "the wait");
    await steer("Medlar.");
    assert.match(await model("a").result(), /A message follows/);
    await model("a").hears(/Medlar/);
    assert.match(await model("a").call("wait_for_message", { timeout_sec: 1 }), /Timed out/);
  });
}

test("a job's wait blocks, and cancelling one that has ended stops the jobs under it", async (t) => {
  const { model, boss } = await supervised(t, { clis: ["claude"] });
  const job = await boss.spawn("claude", "%%a Lead.");
  await model("a").start("wait_for_message", { mode: "notify" });
  await boss.send(job, "Quince.");
  await model("a").hears(/Quince/);
  assert.doesNotMatch((await model("a").request()).all, /is armed/);
  const [child] = (await model("a").call("spawn_claude", { prompt: "%%b Help." })).match(JOB);
  await model("a").play("Led.");
  await boss.next({ from: job });
  assert.match(await boss.call("cancel_subagent", { job }), RegExp(`being stopped: ${child}`));
  assert.match((await boss.next({ from: child })).body, /cancelled/);
});

test("an unavailable session still gets its ask's answer, and a refused follow-up changes nothing", async (t) => {
  const { w, boss } = await supervised(t, { clis: ["claude"] });
  const other = await session(w, "other");
  await boss.call("coordinator_availability", { unavailable: true });
  const answer = await boss.call("ask_claude", { prompt: "Hello." });
  assertFields([answer.match(/session_id|--resume/g).length, await other.inbox()], [1, []]);
  const [job] = answer.match(JOB);
  fs.rmSync(`${w.root}/bin/claude`);
  assert.match(await boss.fails("message_subagent", { job, message: "More." }), /not installed/);
  assert.match(await boss.call("cancel_subagent", { job }), /ended already: done/);
});
