// Swarms: leases under a race and a crash, frames, and the page.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { follow, press, visit } from "../support/browser.js";
import { line, sha256, taskFile } from "../support/documents.js";
import { assertFields, BINARY, until, world } from "../support/world.js";

async function swarmOf(t, tasks, attempts) {
  const w = await world(t, { clis: [] });
  const created = await w.ok("swarm", "create", "r", "--tasks", taskFile(w, tasks), "--max-attempts", `${attempts}`);
  return { w, created, swarm: (verb, more = "") => line(w, `swarm ${verb} r ${more}`) };
}

/** A worker's connection. `send` gives the payload of the reply, with the reply's `type`. */
function connect(w, worker_id, { project_root_sha256, roster_definition_sha256 }) {
  const child = spawn(BINARY, ["swarm", "stdio", "r"], { cwd: w.project, env: w.env });
  w.children.push(child);
  const replies = createInterface(child.stdout)[Symbol.asyncIterator]();
  let count = 0;
  const raw = async (text) => {
    child.stdin.write(`${text}\n`);
    const { type, payload } = JSON.parse((await replies.next()).value);
    return { type, ...payload };
  };
  const send = (type, payload, more) => {
    const ids = { run_id: "r", message_id: `m${++count}` };
    return raw(JSON.stringify({ protocol: "summon.swarm/v1", ...ids, type, sent_at_ms: Date.now(), payload, ...more }));
  };
  const self = { worker_id, worker_instance_id: "i", capabilities: [], permission_ceiling: "read-only" };
  return {
    raw,
    send,
    register: () => send("register_worker", { ...self, project_root_sha256, roster_definition_sha256 }),
  };
}

test("32 workers race through two server kills: no task is held twice, and every stale update is refused", async (t) => {
  const tasks = Array.from({ length: 40 }, (_, i) => `t${i}`);
  const { w, created, swarm } = await swarmOf(t, tasks, 2);
  const [granted, stale] = [[], []];
  async function work(id) {
    const { send, register } = connect(w, id, created);
    await register();
    for (const task_id of tasks) {
      if (id === "w0" && ["t10", "t25"].includes(task_id)) await w.killServer();
      for (const attempt of [1, 2]) {
        const held = { claim_id: `${task_id}.${attempt}.${id}`, lease_generation: attempt };
        const claim = { ...held, task_id, attempt, request_sha256: sha256(task_id) };
        const [ending, lease_expires_at_ms] = [{ ...claim, envelope_sha256: sha256(id) }, Date.now() + 600_000];
        const answer = await send("claim", { ...claim, lease_expires_at_ms });
        if (answer.type !== "ack") {
          assert.equal(answer.error_kind, "conflict", answer.error);
          if (attempt === 2) stale.push(await send("complete", { ...ending, claim_id: granted.at(-1) }));
          continue;
        }
        granted.push(held.claim_id);
        stale.push(await send("renew", { ...held, lease_generation: attempt + 1, lease_expires_at_ms }));
        assertFields(await send(attempt === 1 ? "fail" : "complete", ending), { type: "ack" });
        stale.push(await send("complete", ending), await send("renew", { ...held, lease_expires_at_ms }));
      }
    }
  }
  await Promise.all(Array.from({ length: 32 }, (_, i) => work(`w${i}`)));

  assert.deepEqual([...new Set(stale.map(({ error_kind }) => error_kind))], ["conflict"]);
  const { events } = await swarm("events");
  const grants = events.filter(({ event }) => event === "claim_granted");
  assert.deepEqual(grants.map(({ claim_id }) => claim_id).sort(), granted.sort());
  for (const task of tasks) {
    const life = events
      .filter(({ task_id }) => task_id === task)
      .map(({ event, worker_id }) => `${event} ${worker_id}`);
    assert.match(life.join(), /^claim_granted (\w+),task_failed \1,claim_granted (\w+),task_completed \2$/);
  }
  assertFields([await swarm("status"), await swarm("close")], [{ status: "completed" }, { status: "closed" }]);
});

test("a bad frame is refused by its cause, and a repeated one changes nothing", async (t) => {
  const { w, created, swarm } = await swarmOf(t, ["t"], 1);
  const { raw, send, register } = connect(w, "w", created);
  assertFields(await send("poll", {}), { error: /register_worker/ });
  assertFields(await connect(w, "x", { ...created, project_root_sha256: sha256("") }).register(), {
    error: /another project/,
  });
  await register();
  const [offer] = (await send("poll", {})).claimable;
  const held = { ...offer, claim_id: "c" };
  const claim = { ...held, lease_expires_at_ms: Date.now() + 600_000 };
  const first = await send("claim_requested", claim, { message_id: "m" });
  assert.deepEqual(await send("claim", claim, { message_id: "m" }), first);
  const artifact = { ...held, artifact_id: "a", sha256: sha256("a"), bytes: 1, media_type: "text/plain" };
  for (const [refused, error] of [
    [() => raw("{"), /malformed/],
    [() => raw("x".repeat(200_000)), /64 KiB/],
    [() => send("dance", {}), /unknown variant/],
    [() => send("poll", { task_id: "t" }), /has no `task_id`/],
    [() => send("complete", held), /needs `envelope_sha256`/],
    [() => send("poll", {}, { sent_at_ms: 0 }), /five minutes/],
    [() => send("authorize_retry", { task_id: "t" }), /Only a person/],
    [() => send("claim", { ...claim, claim_id: "d" }, { message_id: "m" }), /something else/],
    [() => send("publish_artifact", { ...artifact, relative_path: "../a" }), /relative/],
    [() => send("publish_artifact", { ...artifact, opaque_uri: "https://me@a.invalid/" }), /no user/],
  ])
    assertFields(await refused(), { type: "error", error });
  w.write("out.txt", "made");
  const holding = "--worker w --claim-id c --lease-generation 1";
  assertFields(await swarm("renew", holding), { lease_expires_at_ms: claim.lease_expires_at_ms });
  assertFields(await swarm("artifact", `${holding} --artifact-id a --file ./out.txt`), { sha256: sha256("made") });
  assertFields(await swarm("message", "--worker w --to human --message /etc/a"), { preview: "[path]" });
  assertFields(await swarm("close"), { error: /t is claimed/ });
  await swarm("complete", `${holding} --envelope out.txt`);
  assertFields(await swarm("status"), { status: "completed", artifact_count: 1, message_count: 1, generation: 7 });
});

test("a lease that runs out frees nothing until the owner settles it, on a page that is live", async (t) => {
  const { w, swarm } = await swarmOf(t, ["a", "b"], 2);
  await swarm("register", "--worker w");
  const page = await visit(t, await w.link());
  await follow(page, "r", "#rail");
  await page.locator("#link-state[data-state=live]").waitFor();
  const claim = (task, ms) =>
    swarm("claim", `--worker w --task-id ${task} --request-sha256 ${sha256(task)} --lease-ms ${ms}`);
  const { claim_id } = await claim("a", 1000);
  await page.locator("#task-a").getByText("expired").waitFor();
  await page.locator("#waiting-link .badge").waitFor();
  const late = () => swarm("complete", `--worker w --claim-id ${claim_id} --lease-generation 1 --envelope tasks.json`);
  assertFields([await late(), await claim("a", 1000)], Array(2).fill({ error_kind: "uncertain_spend" }));
  await press(page, "Allow a retry of a");
  const second = await until(async () => (await claim("a", 600_000)).claim_id, "the retry");
  assertFields(await late(), { error: /no longer stands/ });
  await press(page, "Cancel a");
  await press(page, "Cancel the task");
  await page.getByText("asked to cancel").waitFor();
  await swarm("cancelled", `--worker w --claim-id ${second} --lease-generation 2 --indeterminate`);
  assertFields(await swarm("authorize-retry", "--task-id a"), { error: /all of its 2 attempts/ });
  await press(page, "Give up a");
  await press(page, "Give it up");
  await swarm("block", "--task-id b");
  await page.getByText("2 of 2 tasks finished").waitFor();
});
