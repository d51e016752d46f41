// ACP agents that are added in config.toml.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFields, world } from "../support/world.js";

function configure(w, text) {
  w.env.CONVENE_TRUST_PROJECT = "1";
  return w.write(`${w.state}/config.toml`, text);
}

test("a real agent is added with a command line, at yolo only, and with no restart", async (t) => {
  const w = await world(t, { clis: ["kimi"] });
  w.apiAgent("first");
  await w.dispatch("first", "Start the server.");
  const { pid } = await w.ok("status");

  configure(w, '[acp.own]\ncommand = "kimi acp"\n');
  assertFields(await w.dispatch("own", "hi"), {
    error_kind: "permission_unsupported",
    hints: /`run-agent: own` and `permission: yolo`/,
    attempts: 0,
  });
  w.agent("a", { "run-agent": "own", permission: "yolo", model: "gpt-5.5" }, "Be brief.");
  w.mock.script = ({ afterTool }) => (afterTool ? "Done." : { tool: { shell: "touch made.txt" } });
  const envelope = await w.dispatch("a", "Make it.");
  assertFields(envelope, { cli: "own", transport: "acp", result: "Done.", steps: [{ kind: "run", state: "done" }] });
  assert.ok(w.has("made.txt"));

  w.mock.script = () => "Again.";
  assertFields(await w.dispatch("a", "Go on.", "--resume", envelope.session_id), { result: "Again." });
  assertFields(w.mock.requests.at(-1), { all: /Be brief.*Make it.*Go on/, body: { model: "gpt-5.5" } });

  await w.ok("chat", "open", "talk", "--participants", "own", "--permission", "yolo");
  assertFields(await w.ok("chat", "say", "talk", "--message", "@own hi"), {
    answers: [{ cli: "own", text: "Again." }],
  });

  configure(w, '[acp.own]\ncommand = ["renamed", "acp"]\n');
  assertFields(await w.dispatch("a", "hi"), { error_kind: "missing_executable", error: /`renamed`/ });
  assertFields(await w.ok("status"), { pid });
});

test("a timeout names the step of the protocol, and a missing interpreter is named", async (t) => {
  const w = await world(t, { clis: [] });
  configure(w, `[acp.own]\ncommand = "${w.root}/bin/own"\n`);
  w.agent("a", { "run-agent": "own", permission: "yolo" });
  const program = (text) => {
    w.standIn("() => {}", "own");
    w.write(`${w.root}/bin/own`, text);
  };
  program(`#!/bin/sh\necho 'A banner'\necho '{"id":1,"result":{"protocolVersion":1}}'\nsleep 600\n`);
  assertFields(await w.dispatch("a", "hi", "--timeout", "4s"), {
    error_kind: "timeout",
    timeout: { stage: "session/new" },
  });
  program("#!/usr/bin/env absent-runtime\n");
  assertFields(await w.dispatch("a", "hi"), {
    error_kind: "backend_failed",
    tool_failure: { kind: "missing_executable", executable: "absent-runtime" },
  });
});

test("a mistake in config.toml is named with its file, line and cause", async (t) => {
  const w = await world(t, { clis: [] });
  for (const [text, error] of [
    ['\ufeff[acp.own]\r\ncomand = "x"\r\n', /config.toml: line 2: unknown field `comand`/],
    ['\n[acp.claude]\ncommand = "x"\n', /config.toml: line 2: `claude` is the name of a built-in/],
  ]) {
    configure(w, text);
    assertFields(await w.dispatch("own", "hi"), { error_kind: "config_invalid", error });
  }
});
