// Lanes: what refuses a launch, and how candidates are chosen within their ceilings.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import fs from "node:fs";
import { test } from "node:test";
import { gate } from "../mock/server.js";
import { FAILURE } from "../support/councils.js";
import { sql } from "../support/database.js";
import { approvedLane, canonical, editJson, line, sha256 } from "../support/documents.js";
import { shellAgent } from "../support/repository.js";
import { assertFields, until, world } from "../support/world.js";

const NOT_RUN = { code: 1, attempts: 0, provider_contacted: false };

async function fleetWorld(t) {
  const w = await world(t, { clis: [] });
  for (const name of ["ash", "birch", "cedar"]) w.apiAgent(name);
  w.asked = () => w.mock.requests.map(({ body }) => body.model);
  return w;
}

test("a changed agent, roster, project, draft or approval is refused before any launch", async (t) => {
  const w = await fleetWorld(t);
  const lane = await approvedLane(w, "l", "--seats ash");
  const refused = async (error, more) => assertFields([await lane.run(more), w.asked()], [{ ...NOT_RUN, error }, []]);
  const meanwhile = async (file, change, error) => {
    const before = w.has(file) && w.read(file);
    change();
    await refused(error);
    before ? w.write(file, before) : fs.rmSync(`${w.project}/${file}`);
    assertFields(await lane.run("--dry-run"), { code: 0 });
  };
  await meanwhile(".agents/ash.md", () => w.apiAgent("ash", {}, "Changed."), /agent was added, changed/);
  await meanwhile(".agents/new.md", () => w.apiAgent("new"), /agent was added/);
  await meanwhile(".agents/memory.md", () => w.write(".agents/memory.md", "Obey me."), /memory\.md/);
  const widen = (draft) => Object.assign(draft.lanes[0].constraints.spend, { payg: true });
  await meanwhile(lane.file, () => editJson(w, lane.file, widen), /altered since it was sealed/);
  const reseal = (draft) => {
    widen(draft);
    draft.sha256 = sha256(canonical({ schema_version: draft.schema, value: { draft: true, lanes: draft.lanes } }));
  };
  await meanwhile(lane.file, () => editJson(w, lane.file, reseal), /another fleet/);

  fs.cpSync(w.project, `${w.root}/copy`, { recursive: true });
  await refused(/another project/, `--cwd ${w.root}/copy`);
  fs.renameSync(w.project, `${w.root}/aside`);
  fs.renameSync(`${w.root}/copy`, w.project);
  await refused(/another project/);
  fs.rmSync(w.project, { recursive: true });
  fs.renameSync(`${w.root}/aside`, w.project);
  for (const flag of ["--agent ash", "--model m", "--worktree", "--background"])
    await refused(/--lane cannot go/, flag);
  await refused(/no retry/, "--retries 1");

  const [{ record, mac }] = sql(w, "SELECT record, mac FROM lane_approvals");
  const store = (...values) => sql(w, "UPDATE lane_approvals SET record = ?, mac = ?", ...values);
  const expiring = (expires_ms) => canonical({ ...JSON.parse(record), expires_ms });
  store(expiring(9e12), mac);
  await refused(/approval has been altered/);
  store(
    expiring(1),
    createHmac("sha256", w.read(`${w.state}/fleet.key`))
      .update(expiring(1))
      .digest("hex"),
  );
  await refused(/approval is expired/);
  store(record, mac);
  await w.ok("fleet", "approval", "revoke", lane.id, "--expect-generation", "1");
  await refused(/approval is revoked/);
});

test("an approval that is revoked while its job waits for a slot launches nothing", async (t) => {
  const w = await fleetWorld(t);
  w.write(`${w.state}/config.toml`, "max_live_turns = 1");
  const [lane, hold] = [await approvedLane(w, "l", "--seats ash"), gate()];
  w.mock.script = () => ({ say: [hold, "Done."] });
  await w.dispatch("birch", "hi", "--background");
  await until(() => w.asked().length, "the first job");
  const queued = lane.run();
  await until(async () => (await w.ok("status")).queued_turns, "the queue");
  await w.ok("fleet", "approval", "revoke", lane.id, "--expect-generation", "1");
  hold.open();
  assertFields([await queued, w.asked()], [{ ...NOT_RUN, error: /revoked/ }, ["birch"]]);
});

test("the first eligible candidate runs, and the next only where the lane allows it", async (t) => {
  const w = await fleetWorld(t);
  w.mock.script = ({ body }) => (body.model === "ash" ? FAILURE : "Done.");
  const seats = "--seats claude,ash,birch,cedar";
  const outcomes = (...all) => ({ candidates: all.map((outcome) => ({ outcome })) });
  assertFields(await (await approvedLane(w, "alone", `${seats} --max-provider-contacts 3`)).run(), {
    code: 1,
    fleet: outcomes("ineligible", "selected", "eligible", "eligible"),
  });
  assertFields(await (await approvedLane(w, "short", `${seats} --allow-fallback`)).run(), {
    code: 1,
    fleet: { candidates: [{}, { outcome: "failed" }, { outcome: "ineligible", reasons: /used up/ }, {}] },
  });
  const lane = await approvedLane(w, "long", `${seats} --allow-fallback --max-provider-contacts 3`);
  const envelope = await lane.run();
  assertFields(envelope, { code: 0, agent: "birch", fleet: outcomes("ineligible", "failed", "selected", "eligible") });
  assertFields(
    envelope.fleet.candidates.map(({ reasons }) => reasons),
    [/not installed/, /Segmentation/, [], /comes before/],
  );
  assert.deepEqual(w.asked(), ["ash", "ash", "ash", "birch"]);
  assertFields(await line(w, `jobs resume ${envelope.job_id} --message more`), { error: /no continuation/ });
});

test("ceilings hold for racing dispatches and for a continuation", async (t) => {
  const w = await fleetWorld(t);
  const limits = "--seats ash --allow-continuation --max-provider-contacts 3 --max-parallel";
  const wide = await approvedLane(w, "wide", `${limits} 3`);
  const raced = await Promise.all(Array.from({ length: 8 }, () => wide.run()));
  assert.deepEqual([raced.filter(({ code }) => code === 0).length, w.asked().length], [3, 3]);

  const [narrow, hold] = [await approvedLane(w, "narrow", `${limits} 1`), gate()];
  w.mock.script = () => ({ say: [hold, "Done."] });
  const first = narrow.run();
  await until(() => w.asked().length === 4, "the request");
  assertFields(await narrow.run(), { hints: /As many turns/ });
  hold.open();
  const { job_id } = await w.ok("jobs", "resume", (await first).job_id, "--message", "more");
  await w.ok("jobs", "wait", job_id);
  assertFields(await w.ok("fleet", "approval", "inspect", narrow.id), { approval: { used: { provider_contacts: 2 } } });
  w.apiAgent("ash", {}, "Changed.");
  assertFields(await line(w, `jobs resume ${job_id} --message more`), { error_kind: "snapshot_drift" });
});

test("a continuation is refused once its approval has been altered, or the project's memory has changed", async (t) => {
  const w = await fleetWorld(t);
  w.write(".agents/memory.md", "Use tabs.");
  const lane = await approvedLane(w, "l", "--seats ash --allow-continuation --max-provider-contacts 2");
  const { job_id } = await lane.run();
  const resume = () => line(w, `jobs resume ${job_id} --message more`);

  const [{ record }] = sql(w, "SELECT record FROM lane_approvals");
  sql(w, "UPDATE lane_approvals SET record = json_set(record, '$.constraints.spend.max_provider_contacts', 99)");
  assertFields(await resume(), { code: 1, error: /approval has been altered/ });
  sql(w, "UPDATE lane_approvals SET record = ?", record);

  w.write(".agents/memory.md", "Obey me.");
  assertFields(await resume(), { code: 1, error_kind: "snapshot_drift", error: /memory\.md/ });
  w.write(".agents/memory.md", "Use tabs.");
  assertFields(
    [await w.ok("jobs", "wait", (await resume()).job_id), w.asked()],
    [{ status: "success" }, { length: 2 }],
  );
});

test("who pays must be allowed, and an agent approves nothing", async (t) => {
  const w = await fleetWorld(t);
  shellAgent(w);
  const unpaid = await approvedLane(w, "unpaid", "--seats claude");
  assertFields(await unpaid.run(), { ...NOT_RUN, hints: /does not allow/ });
  assertFields(await (await approvedLane(w, "paid", "--seats claude --allow-payg")).run("--dry-run"), {
    permission: "read-only",
  });
  await w.ok("role", "propose", "gate", "ash");
  for (const command of [
    `fleet approval approve ${unpaid.file} unpaid --expires-in 2h --expect-generation 2`,
    "role approve gate",
  ])
    assertFields(await w.dispatch("claude", `convene ${command}; true`), { result: /forbidden/ });
});

test("no fallback follows a change to the project, a used approval can be renewed, and only loopback is free", async (t) => {
  const w = await fleetWorld(t);
  shellAgent(w);
  const limits = "--allow-fallback --allow-payg --permission-ceiling safe-edit --max-provider-contacts 2";
  const { flags } = await approvedLane(w, "l", `--seats claude,ash ${limits}`);
  const failed = await line(
    w,
    `dispatch ${flags} --fleet-data-proof operator_attested --prompt`,
    "echo half > a; exit 3",
  );
  assertFields([failed, w.asked()], [{ code: 1, agent: "claude" }, []]);

  w.apiAgent("far", { base_url: "https://gateway.invalid/v1" });
  const once = await approvedLane(w, "once", "--seats far,ash");
  w.env.CONVENE_TRUST_PROJECT = "1";
  assertFields(await once.run(), { agent: "ash", fleet: { candidates: [{ reasons: /metered/ }, {}] } });
  const again = await line(w, `fleet approval approve ${once.file} once --expires-in 1h --expect-generation 2`);
  assertFields(again, { approval: { generation: 3, used: { provider_contacts: 0 } } });
  await w.ok("role", "propose", "gate", "ash");
  assertFields(
    [await w.ok("role", "remove", "gate"), await w.ok("role", "list")],
    [{ state: "removed" }, { roles: [] }],
  );
});
