// Summon's flags, each with an effect that can be seen. The last test finds any flag that has no row.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import agents from "../flags/agents.js";
import commands from "../flags/commands.js";
import groups from "../flags/groups.js";
import operator from "../flags/operator.js";
import results from "../flags/results.js";
import worktrees from "../flags/worktrees.js";
import { assertFields, E2E, world } from "../support/world.js";

/** Each row's world has the real claude and codex, and `api`, an agent that calls the mock directly. */
const ROWS = { ...agents, ...results, ...commands, ...groups, ...worktrees, ...operator };

for (const [flags, row] of Object.entries(ROWS)) {
  test(flags, async (t) => {
    const w = await world(t);
    w.apiAgent("api");
    await row(w, t);
    const given = t.worlds.flatMap(({ children }) => children.flatMap((child) => child.spawnargs));
    assert.deepEqual(
      flags.split(" ").filter((flag) => !given.includes(flag)),
      [],
      "its name has flags that it never gave",
    );
  });
}

test("a flag that would be dropped is refused, with where it belongs", async (t) => {
  const w = await world(t);
  const manifest = ["--manifest", w.write("m.json", '[{"agent": "claude", "prompt": "hi"}]')];
  const dispatch = ["--agent", "claude", "--prompt", "hi"];
  for (const [args, said] of [
    [[...manifest, "--model", "m"], /Set `model` on a job/],
    [[...manifest, "--worktree"], /Set `worktree` on a job/],
    [[...manifest, "--allow-text-only"], /SUMMON_ALLOW_TEXT_ONLY=1/],
    [[...manifest, "--gate-with", "g"], /belongs to `convene dispatch`/],
    [[...manifest, "--dry-run"], /--dry-run does not apply/],
    [[...dispatch, "--results-dir", "r"], /belongs to .*`convene manifest`/],
    [[...dispatch, "--background", "--dry-run"], /cannot go with/],
    [[...dispatch, "--background", "--out", "a"], /cannot go with/],
    [[...dispatch, "--hard-timeout", "--adaptive-timeout"], /cannot go with/],
    [[...dispatch, "--worktree", "--artifact", "m.json"], /cannot go with/],
    [[...dispatch, "--gate-timeout", "1m"], /needs --gate-with/],
    [[...dispatch, "--job-dir", "j"], /needs --background/],
    [[...dispatch, "--max-runtime", "1m"], /shorter than the timeout/],
    [[...dispatch, "--transport", "acp"], /claude cannot be run over the acp/],
  ]) {
    const { code, json } = await w.run(args);
    assertFields({ code, status: json.status, json }, { code: 1, status: "error", json: said });
  }
  assertFields(await w.run([...dispatch, "--no-such-flag"]), { code: 2, stdout: "" });
  assertFields(await w.ok("status"), { running: false });
});

test("every flag of Summon's manual, of dispatch and of manifest has a row", async (t) => {
  const w = await world(t);
  const covered = [...Object.keys(ROWS).join(" ").split(" "), "--help"];
  const flags = fs.readFileSync(`${E2E}/flags/manual.txt`, "utf8").match(/\S+/g);
  for (const command of ["dispatch", "manifest"])
    flags.push(...(await w.run([command, "--help"])).stdout.match(/(?<=^ {2,6}(-\w, )?)--[a-z-]+/gm));
  assert.deepEqual(
    flags.filter((flag) => !covered.includes(flag)),
    [],
  );
});
