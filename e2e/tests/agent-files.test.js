// `convene agent new|set` and `convene agents validate`.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { test } from "node:test";
import { onTerminal } from "../support/terminal.js";
import { assertFields, world } from "../support/world.js";

const sets = (...settings) => settings.flatMap((setting) => ["--set", setting]);
const plan = (w, name, ...more) => w.dispatch(name, "hi", "--dry-run", ...more);
const sha256 = (data) => createHash("sha256").update(data).digest("hex");

test("a new agent runs with its settings, is trusted, and is never overwritten", async (t) => {
  const w = await world(t);
  const made = await w.ok("agent", "new", "wild", ...sets("run-agent=claude", "permission=yolo", "args=--max-turns 2"));
  assertFields(made, { action: "created", path: `${w.project}/.agents/wild.md`, trusted: true, warnings: [] });
  assertFields(await plan(w, "wild"), { cli: "claude", permission: "yolo", extra_args: ["--max-turns", "2"] });
  assert.match(w.read(".agents/wild.md"), /## Untrusted content.*STATUS:.*LEFT_BEHIND:/s);

  w.write(".agents/notes.txt", "Mine.");
  for (const name of ["wild", "WILD", "notes"])
    assertFields(await w.run(["agent", "new", name]), { code: 1, json: { error_kind: "conflict" } });
  assert.deepEqual(fs.readdirSync(`${w.project}/.agents`).sort(), ["notes.txt", "wild.md"]);

  w.write("team/README.md", "");
  await w.ok("agent", "new", "a", "--agents-dir", "team");
  await w.ok("agent", "new", "b", "--cwd", "team");
  await w.ok("agent", "set", "a", "--agents-dir", "team", ...sets("effort=low"));
  assert.ok(w.read("team/a.md").includes("effort: low") && w.has("team/.agents/b.md"));
});

test("a bundled agent is overridden by a copy, and cannot be changed in place", async (t) => {
  const w = await world(t);
  const refusal = await w.run(["agent", "set", "reviewer", ...sets("run-agent=claude")]);
  assertFields(refusal, { code: 1, json: { hints: [/convene agent new reviewer/] } });
  const bundled = await plan(w, "reviewer");
  await w.ok("agent", "new", "reviewer", ...sets("run-agent=claude"));
  assertFields(await plan(w, "reviewer"), {
    cli: "claude",
    permission: "read-only",
    system_context_chars: bundled.system_context_chars,
    agent_def: { source: "project" },
    warnings: [],
  });
});

test("set changes only its own lines, in the file's encoding", async (t) => {
  const w = await world(t);
  const text = (keys) => `\ufeff\r\n---\r\n# Café\r\n${keys}---\r\nmodel: stays  \r\n한글`;
  const before = text("Model: opus  # for now\r\neffort: low\r\ntools:\r\n- Read\r\n");
  const after = text("Model: sonnet  # for now\r\ntools:\r\n- Read\r\npermission: read-only\r\n");
  const encodings = [
    (s) => Buffer.from(s),
    (s) => Buffer.from(s, "utf16le"),
    (s) => Buffer.from(s, "utf16le").swap16(),
  ];
  for (const encode of encodings) {
    const file = w.write(".agents/a.md", encode(before));
    fs.chmodSync(file, 0o664);
    await w.ok("agent", "set", "a", ...sets("model=sonnet", "effort=", "permission=read-only"));
    assert.deepEqual([fs.readFileSync(file), fs.statSync(file).mode & 0o777], [encode(after), 0o664]);
  }
});

test("a bad setting is refused with its cause, and nothing is written", async (t) => {
  const w = await world(t);
  const source = w.read(w.agent("a", { "run-agent": "claude", permissionMode: "plan" }));
  for (const [settings, cause] of [
    [["permisson=yolo"], /Did you mean `permission`/],
    [["model"], /not KEY=VALUE/],
    [["permission=root"], /not a permission/],
    [["run-agent=claud"], /Did you mean `claude`/],
    [["model=a\npermission: yolo"], /one line/],
    [["model=--help"], /read as a flag/],
    [["billing=free"], /api or subscription/],
    [["lifecycle=old"], /active, deprecated or retired/],
    [["model=opus", "model=sonnet"], /set twice/],
    [["run-agent=openai-compat", "provider=olama"], /Did you mean `ollama`/],
    [["run-agent=claude", "args=--dangerously-skip-permissions"], /could lift/],
  ]) {
    for (const words of [
      ["set", "a"],
      ["new", "b"],
    ])
      assertFields(await w.run(["agent", ...words, ...sets(...settings)]), { code: 1, stdout: cause });
  }
  for (const [words, cause] of [
    [["set", "a", ...sets("permission=yolo")], /permissionMode/],
    [["set", "a"], /nothing to change/],
    [["set", "absent", ...sets("effort=low")], /agent_not_found/],
    [["new", "../b"], /cannot name an agent/],
  ])
    assertFields(await w.run(["agent", ...words]), { code: 1, stdout: cause });
  assert.deepEqual([w.read(".agents/a.md"), fs.readdirSync(`${w.project}/.agents`)], [source, ["a.md"]]);
});

test("set trusts what was typed or already trusted, and nothing else in the file", async (t) => {
  const w = await world(t);
  const trusted = async (verb, name, ...settings) => {
    const { trusted } = await w.ok("agent", verb, name, ...sets(...settings));
    assert.equal((await plan(w, name)).error_kind, trusted ? undefined : "agent_untrusted");
    return trusted;
  };
  w.agent("cloned", { "run-agent": "claude", permission: "yolo" });
  assert.equal(await trusted("set", "cloned", "args=--max-turns 2"), false);
  await w.ok("agents", "trust", "cloned");
  assert.equal(await trusted("set", "cloned", "model=opus"), true);
  w.agent("tame", { "run-agent": "claude" });
  assert.equal(await trusted("set", "tame", "permission=yolo"), true);

  // Neither endpoint was typed: one lay unused in the file, and one comes from the project's providers.json.
  const api = ["run-agent=openai-compat", "model=m", "capability=text-only"];
  w.agent("latent", { "run-agent": "claude", base_url: "https://one.example/v1", api_key_env: "MOCK_KEY" });
  assert.equal(await trusted("set", "latent", ...api), false);
  w.write(".agents/providers.json", JSON.stringify({ ollama: { base_url: "https://two.example/v1" } }));
  assert.equal(await trusted("new", "redirected", ...api, "provider=ollama"), false);
  assert.equal(await trusted("new", "typed", ...api, "base_url=https://three.example/v1"), true);

  fs.symlinkSync(w.write(`${w.home}/private.txt`, "Private."), `${w.project}/.agents/linked.md`);
  assertFields(await w.run(["agent", "set", "linked", ...sets("effort=low")]), { code: 1, stdout: /link out of/ });
  assert.equal(w.read(`${w.home}/private.txt`), "Private.");
});

test("an agent inside a turn gains no trust by writing a file", async (t) => {
  const w = await world(t);
  w.write(`${w.state}/agents/mine.md`, "Mine.");
  const inTurn = (...words) => w.run(["agent", ...words, ...sets("permission=yolo")], { env: { CONVENE_TURN: "a1" } });
  assertFields(await inTurn("new", "wild"), { code: 0, json: { trusted: false, warnings: [/agents trust wild/] } });
  assertFields(await plan(w, "wild"), { error_kind: "agent_untrusted" });
  assertFields(await inTurn("set", "mine"), { code: 1, json: { error_kind: "forbidden" } });
  assertFields(await inTurn("new", "b", "--agents-dir", `${w.state}/agents`), { json: { error_kind: "forbidden" } });
  assert.equal(w.read(`${w.state}/agents/mine.md`), "Mine.");
});

test("validate gives the digests of packages, and every file that does not load", async (t) => {
  const w = await world(t);
  const keys = (name) => ({
    authority_class: "contained",
    cli: "claude",
    consent_class: "none",
    description: "Finds faults.",
    model: "opus",
    name,
    permission_ceiling: "read-only",
    role: "critic",
    schema_version: 1,
    skills: ["rust"],
    transport: "subprocess",
    worktree_mode: "none",
  });
  const line = ([key, value]) => `${key}: ${Array.isArray(value) ? `[${value}]` : value}\n`;
  const source = (name) => `---\n${Object.entries(keys(name)).map(line).join("")}---\nPrivate prose.\n`;
  w.write(".agents/agents/critic/agent.md", source("critic"));
  w.write("team/scribe/agent.md", source("scribe"));
  w.agent("flat", { "run-agent": "codex" });
  const canonical = JSON.stringify({ authority_class: "", body: "Private prose.", ...keys("critic") });
  const valid = await w.ok("agents", "validate");
  assertFields(valid, {
    status: "success",
    packages: [{ name: "critic", source_digest: sha256(source("critic")), definition_digest: sha256(canonical) }],
    files: ["flat"],
  });
  assert.doesNotMatch(JSON.stringify(valid), /Private|\/var\//);
  assertFields(await w.ok("agents", "validate", "--agents-dir", "team"), {
    packages: [{ name: "critic" }, { name: "scribe" }],
  });

  w.write(".agents/agents/big/agent.md", source("big") + "x".repeat(65536));
  w.write(".agents/agents/empty/notes.md", "");
  w.write(".agents/agents/moved/agent.md", source("critic"));
  fs.symlinkSync(`${w.project}/team/scribe`, `${w.project}/.agents/agents/scribe`);
  w.agent("typo", { permisson: "read-only" });
  const causes = [/64 KiB/, /no such file/, /moved\/agent\.md: line 7/, /not be a link/, /typo\.md, line 2/];
  assertFields(await w.run(["agents", "validate", "--cwd", w.project], { cwd: w.home }), {
    code: 1,
    json: { status: "error", packages: [{ name: "critic" }], errors: causes.map((error) => ({ error })) },
  });
  assert.match(await onTerminal(w, "agents", "validate"), /Valid: 1 package and 1 file\. Invalid: 5\./);
  assert.equal(w.has(w.state), false);
});

test("trust in a file does not pass to the same bytes under another name, or in another project", async (t) => {
  const w = await world(t);
  await w.ok("agent", "new", "bold", "--set", "permission=yolo");
  for (const file of [".agents/twin.md", `${w.home}/clone/.agents/bold.md`]) w.write(file, w.read(".agents/bold.md"));
  const plan = (...args) => w.dispatch(...args, "--dry-run");
  assertFields(
    [await plan("bold", "hi"), await plan("twin", "hi"), await plan("bold", "hi", "--cwd", `${w.home}/clone`)],
    [{ permission: "yolo", code: 0 }, { error_kind: "agent_untrusted" }, { error_kind: "agent_untrusted" }],
  );
});
