// A turn's result says what really happened: what was denied, cut short, limited, or answered in time.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { cards, roomLink, say, screenshot, visit } from "../support/browser.js";
import { onRoute, ROUTES } from "../support/routes.js";
import { onTerminal } from "../support/terminal.js";
import { assertFields, until, world } from "../support/world.js";

/** The model tries each tool in turn, and then claims success. */
function tries(w, ...tools) {
  w.mock.script = () => (tools.length ? { tool: tools.shift() } : "The tests passed.");
}

describe("denials", { concurrency: 2 }, () => {
  test("claude's refused test runs are named in the envelope, on a terminal and on the page", async (t) => {
    const w = await world(t);
    const runTests = { shell: "npm test" };
    tries(w, runTests, runTests, { read: `${w.project}/missing.txt` }, runTests);
    const denied = { kind: "run", subject: "npm test", state: "failed", denied: true };
    assertFields(await w.dispatch("claude", "Fix it."), {
      status: "success",
      denied: [denied, denied, denied],
      warnings: [
        /no shell at safe-edit.*bubblewrap/,
        /not allowed to run `npm test` \(3 times\).*--ask-approval.*yolo/,
      ],
    });

    tries(w, runTests);
    const shown = await onTerminal(w, "dispatch", "--agent", "claude", "--prompt", "Fix.");
    assert.match(shown, /warning: The agent was not allowed to run `npm test`/);

    tries(w, runTests);
    const page = await visit(t, await roomLink(w, "claude"));
    await say(page, "Fix it.");
    const card = cards(page, "claude", "success");
    assert.match(await card.locator(".warning").innerText(), /not allowed to run npm test/);
    assert.equal(await card.locator("summary").innerText(), "1 tool use denied");
    await screenshot(page, "denied");
  });

  test("what codex's sandbox or policy refuses is listed, though codex reports no item for it", async (t) => {
    const w = await world(t);
    const outside = `${w.home}/outside.txt`;
    const first = [{ shell: `touch ${outside}` }, { shell: "ls missing" }, { write: outside, content: "x" }];
    tries(w, ...first, { shell: "touch anywhere", asks: true });
    const envelope = await w.dispatch("codex", "Fix it.");
    assertFields(envelope, {
      denied: [
        { kind: "run", subject: `touch ${outside}` },
        { kind: "edit", subject: outside },
        { kind: "run", subject: "touch anywhere" },
      ],
    });
    assertFields(await w.dispatch("codex", "More.", "--resume", envelope.session_id), { denied: undefined });
  });

  for (const route of ROUTES.filter(({ tiers }) => tiers.includes("safe-edit"))) {
    test(`${route.cli}'s refused command and edit are listed`, async (t) => {
      const { w, ask } = await onRoute(t, route);
      tries(w, { shell: "npm test" }, { write: `${w.home}/outside.txt`, content: "x" }, { read: `${w.project}/none` });
      assertFields(await ask("safe-edit", "Fix it."), { denied: [{ kind: "run" }, { kind: "edit" }] });
    });
  }

  test("--ask-approval prints each request, with a link at which to answer it", async (t) => {
    const w = await world(t);
    tries(w, { shell: "npm test" });
    const { child } = w.run(["dispatch", "--agent", "claude", "--prompt", "Fix it.", "--ask-approval"]);
    let printed = "";
    child.stderr.on("data", (chunk) => {
      printed += chunk;
    });
    await until(() => printed.includes("http"), "the request");
    assert.match(
      printed,
      /claude waits for your approval of Bash:\n {2}npm test\nAllow or deny it at http:\S+\/jobs\/\w+ /,
    );
    assert.doesNotMatch(printed, /\/s\//, "a log gets no token");
  });
});

describe("an answer that stops short", { concurrency: 2 }, () => {
  const cutShort = { code: 1, status: "partial", error_kind: "answer_incomplete", result: "Half an answ" };

  for (const route of ROUTES.filter(({ cli }) => cli !== "gemini")) {
    test(`a length cut on ${route.cli} over ${route.transport} is partial`, async (t) => {
      const { w, ask } = await onRoute(t, route);
      w.mock.script = () => ({ say: ["Half an answ"], finish: "length" });
      assertFields(await ask("read-only", "Explain."), cutShort);
    });
  }

  test("an endpoint's answer is a success only with a good ending", async (t) => {
    const w = await world(t, { clis: [] });
    w.apiAgent("ash");
    const broken = { status: "error", error_kind: "provider_error", result: "Half an answ" };
    for (const [finish, expected] of Object.entries({ length: cutShort, insufficient_system_resource: broken })) {
      w.mock.script = () => ({ say: ["Half an answ"], finish });
      assertFields(await w.dispatch("ash", "Explain."), expected);
    }
  });
});

test("a limit in prose is rate_limited with its reset, and a spend cap is not", async (t) => {
  const w = await world(t, { clis: [] });
  w.standIn(({ line, print }) => {
    const is_error = !process.env.AS_SUCCESS;
    return print(line({ type: "result", subtype: "success", is_error, result: process.env.NOTICE }));
  });
  const limited = { error_kind: "rate_limited", hints: /resets 10am/, result: "" };
  for (const [env, expected] of [
    [{ NOTICE: "You've hit your session limit · resets 10am" }, limited],
    [{ NOTICE: "Weekly limit reached · resets 10am", AS_SUCCESS: "1" }, limited],
    [{ NOTICE: "You've hit your monthly spend limit" }, { error_kind: "provider_forbidden", hints: /Raise the cap/ }],
  ]) {
    assertFields((await w.run(["dispatch", "--agent", "claude", "--prompt", "hi"], { env })).json, expected);
  }
});

test("prose in place of a protocol is kept and flagged, and a shim's error keeps its cause", async (t) => {
  const w = await world(t, { clis: [] });
  w.standIn(({ print }) => print('Use an outbox.\n\n{"retries": 3}\nIt survives a crash.\n'));
  assertFields(await w.dispatch("claude", "hi"), {
    status: "success",
    result: 'Use an outbox.\n\n{"retries": 3}\nIt survives a crash.',
    suspect: true,
    suspect_reason: /plain text/,
  });

  // codex is asked only after a handshake, so what it prints before that is no answer.
  w.standIn(({ print }) => print("Usage: codex [OPTIONS]\n"), "codex");
  assertFields(await w.dispatch("codex", "hi"), { status: "error", result: "", error: /Usage: codex/ });

  w.standIn(async ({ print }) => {
    await print("No version is set for command claude\nConsider adding one of these:\nnodejs 22.1.0\n", process.stderr);
    process.exit(126);
  });
  assertFields(await w.dispatch("claude", "hi"), { error_kind: "backend_failed", error: /No version is set/ });
});

test("answers that came in time while the server was stopped are not timeouts", async (t) => {
  const w = await world(t, { clis: [] });
  w.standIn(async ({ fs, print, result, sleep }) => {
    fs.appendFileSync("started", ".");
    while (!fs.existsSync("go")) await sleep(10);
    await print(result("In time."));
    fs.appendFileSync("answered", ".");
  });
  const allHave = (file) => until(() => w.has(file) && w.read(file).length === 3, `three agents to have ${file}`);
  const runs = [1, 2, 3].map(() => w.dispatch("claude", "hi", "--timeout", "4s"));
  await allHave("started");
  const { pid } = await w.ok("status");
  process.kill(pid, "SIGSTOP");
  try {
    w.write("go", "");
    await Promise.all([allHave("answered"), sleep(4100)]);
  } finally {
    process.kill(pid, "SIGCONT");
  }
  for (const envelope of await Promise.all(runs)) assertFields(envelope, { status: "success", result: "In time." });
});
