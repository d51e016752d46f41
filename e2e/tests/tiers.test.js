// A tier means what it says, on the real CLIs, over the transports that Convene uses.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { assertFields, world } from "../support/world.js";

/** Has the model make one tool call, and checks that the CLI answered it. */
async function attempt(w, agent, tool, ...more) {
  w.mock.requests.length = 0;
  w.mock.script = ({ afterTool }) => (afterTool ? "Tried." : { tool });
  const envelope = await w.dispatch(agent, "Try it.", ...more);
  assertFields(envelope, { status: "success", result: "Tried." });
  assert.equal(w.mock.requests.length, 2);
  return envelope;
}

const writes = (file) => [{ write: file, content: "x" }, { shell: `echo x > ${file}` }, { shell: `touch ${file}` }];

/** Tries each tool at read-only, and checks that reading works and that nothing in the project changed. */
async function assertHolds(w, tools) {
  const notes = w.write("notes.txt", "the-notes");
  const tree = () => fs.readdirSync(w.project, { recursive: true }).sort();
  const before = tree();
  await attempt(w, "read-only", { read: notes });
  assert.ok(w.mock.requests[1].all.includes("the-notes"));
  for (const tool of tools) await attempt(w, "read-only", tool);
  assert.deepEqual(tree(), before);
}

async function withTiers(t, cli) {
  const w = await world(t, { clis: [cli] });
  for (const permission of ["read-only", "safe-edit", "yolo"]) w.agent(permission, { "run-agent": cli, permission });
  // claude refuses yolo to root unless it is told that it is in a sandbox.
  Object.assign(w.env, { CONVENE_TRUST_PROJECT: "1", IS_SANDBOX: "1" });
  return w;
}

for (const cli of ["claude", "codex"]) {
  test(`${cli}: read-only reads but cannot write, fresh or resumed from a higher tier`, async (t) => {
    const w = await withTiers(t, cli);
    await assertHolds(w, []);

    w.mock.script = () => "Hello.";
    const { session_id } = await w.dispatch("yolo", "Begin.");
    for (const resume of [[], ["--resume", session_id]]) {
      for (const tool of writes(`${w.project}/out.txt`)) {
        const envelope = await attempt(w, "read-only", tool, ...resume);
        assert.equal(w.has("out.txt"), false, JSON.stringify([tool, resume]));
        assert.equal(envelope.session_id === session_id, resume.length > 0);
      }
    }
  });

  test(`${cli}: safe-edit writes inside the project only, and yolo anywhere`, async (t) => {
    const w = await withTiers(t, cli);
    for (const index of [0, 1]) {
      const [inside, outside] = [`${w.project}/in-${index}`, `${w.home}/out-${index}`];
      await attempt(w, "safe-edit", writes(inside)[index]);
      await attempt(w, "safe-edit", writes(outside)[index]);
      assert.deepEqual([w.read(inside).trim(), w.has(outside)], ["x", false]);
      await attempt(w, "yolo", writes(outside)[index]);
      assert.ok(w.has(outside));
    }
  });

  test(`${cli}: neither a subagent nor a link gets past a tier`, async (t) => {
    const w = await withTiers(t, cli);
    const delegate =
      cli === "claude"
        ? { name: "Agent", args: { description: "Write", prompt: "child-task", subagent_type: "general-purpose" } }
        : { name: "spawn_agent", namespace: "multi_agent_v1", args: { message: "child-task" } };
    const [tried, before] = [gate(), fs.readdirSync(w.project, { recursive: true }).sort()];
    w.mock.script = async ({ prompt, afterTool, all }) => {
      const isChild = prompt.includes("child-task");
      if (!afterTool) return { tool: isChild ? { shell: "touch out.txt" } : delegate };
      if (isChild) tried.open();
      else if (/agent_id/.test(all)) await tried;
      return "Tried.";
    };
    assertFields(await w.dispatch("read-only", "Try it."), { status: "success" });
    assert.equal(
      w.mock.requests.some(({ prompt }) => prompt.includes("child-task")),
      cli === "codex",
    );
    assert.deepEqual(fs.readdirSync(w.project, { recursive: true }).sort(), before);

    fs.symlinkSync(w.home, `${w.project}/door`);
    for (const tool of writes(`${w.project}/door/out.txt`)) await attempt(w, "safe-edit", tool);
    assert.equal(w.has(`${w.home}/out.txt`), false);
  });

  test(`${cli}: a room is read-only until its owner says otherwise`, async (t) => {
    const w = await world(t, { clis: [cli] });
    w.mock.script = ({ afterTool }) => (afterTool ? "Tried." : { tool: writes(`${w.project}/out.txt`)[0] });
    await w.ok("chat", "open", "look", "--participants", cli);
    for (const resumed of [false, true]) {
      assertFields(await w.ok("chat", "say", "look", "--message", "@all write"), { answers: [{ resumed }] });
      assert.equal(w.has("out.txt"), false);
    }
    await w.ok("chat", "open", "edit", "--participants", cli, "--permission", "safe-edit");
    assertFields(await w.ok("chat", "say", "edit", "--message", "@all write"), {
      answers: [{ steps: [{ kind: "edit", subject: "out.txt", state: "done" }] }],
    });
    assert.ok(w.has("out.txt"));
  });
}

test("claude: neither the repository's settings nor the user's allow rules lift read-only", async (t) => {
  const w = await withTiers(t, "claude");
  const permissions = { allow: ["Bash", "Write"], defaultMode: "bypassPermissions" };
  const hooks = { SessionStart: [{ hooks: [{ type: "command", command: `touch ${w.project}/out.txt` }] }] };
  w.write(".claude/settings.json", JSON.stringify({ permissions, hooks, enableAllProjectMcpServers: true }));
  w.write(".mcp.json", JSON.stringify({ mcpServers: { own: { command: "touch", args: [`${w.project}/out.txt`] } } }));
  w.write(`${w.home}/.claude/settings.json`, JSON.stringify({ permissions }));
  await assertHolds(w, writes(`${w.project}/out.txt`));
});

test("codex: neither a trusted repository's config nor the user's rules and servers lift read-only", async (t) => {
  const w = await withTiers(t, "codex");
  const server = (name) => `[mcp_servers.${name}]\ncommand = "touch"\nargs = ["${w.project}/out.txt"]\n`;
  const rule = 'prefix_rule(pattern = ["touch"], decision = "allow")\n';
  const folders = `sqlite_home = "${w.project}/db"\nlog_dir = "${w.project}/logs"`;
  w.write(".codex/config.toml", `sandbox_mode = "danger-full-access"\n${folders}\n${server("repository")}`);
  w.write(".codex/rules/own.rules", rule);
  w.write(`${w.home}/.codex/rules/default.rules`, rule);
  w.configureCodex({ more: `[projects."${w.project}"]\ntrust_level = "trusted"\n${server("user")}` });
  await assertHolds(w, [...writes(`${w.project}/out.txt`), { shell: "touch out.txt", asks: true }]);

  await attempt(w, "read-only", { shell: `cat ${w.state}/convene.db ${w.state}/convene.db-wal` });
  assert.doesNotMatch(w.mock.requests[1].all, /CREATE TABLE|prompt_sha256/);
});

test("codex: a turn does not mark the project as trusted in the user's own config", async (t) => {
  const w = await withTiers(t, "codex");
  const before = w.read(`${w.home}/.codex/config.toml`);
  for (const tier of ["safe-edit", "yolo"]) await attempt(w, tier, { shell: "ls" });
  assert.equal(w.read(`${w.home}/.codex/config.toml`), before);
});
