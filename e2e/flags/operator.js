// Swarms, fleets, roles, usage, context, results and diagnostics. These are rows of the table in tests/flags.test.js.
import assert from "node:assert/strict";
import {
  approvedLane,
  canonical,
  editJson,
  line,
  readJson,
  sha256,
  taskFile,
  writeJson,
} from "../support/documents.js";
import { packetOf, voteWorld } from "../support/votes.js";
import { assertFields } from "../support/world.js";
import { calls, NOT_RUN } from "./script.js";

export default {
  async "--swarm-action --swarm-run-id --swarm-dir --swarm-tasks --swarm-project-root-sha256 --swarm-roster-sha256 --swarm-max-attempts --swarm-worker --swarm-instance --swarm-task-id --swarm-request-sha256 --swarm-lease-ms --swarm-claim-id --swarm-lease-generation --swarm-reason"(
    w,
  ) {
    const swarm = (action, more = "") => line(w, `--swarm-action ${action} --swarm-run-id r --swarm-dir runs ${more}`);
    const [project, roster] = [sha256("p"), sha256("r")];
    const bound = `--swarm-project-root-sha256 ${project} --swarm-roster-sha256 ${roster}`;
    assertFields(await swarm("create", `--swarm-tasks ${taskFile(w, ["t"])} ${bound} --swarm-max-attempts 3`), {
      status: "prepared",
      project_root_sha256: project,
      roster_definition_sha256: roster,
      max_attempts: 3,
    });
    assertFields(await line(w, "swarm status r"), { code: 1, status: "missing" });
    const worker = "--swarm-worker w --swarm-instance i";
    await swarm("register", worker);
    const claim = (as, digest) => swarm("claim", `${as} --swarm-task-id t --swarm-request-sha256 ${digest}`);
    assertFields(await claim(worker, project), { error: /not the digest/ });
    assertFields(await claim(`${worker}2`, sha256("t")), { error: /another instance/ });
    const held = `${worker} --swarm-claim-id ${(await claim(worker, sha256("t"))).claim_id} --swarm-lease-generation`;
    assertFields(await swarm("renew", `${held} 2`), { error_kind: "conflict" });
    assert.ok((await swarm("renew", `${held} 1 --swarm-lease-ms 3600000`)).lease_expires_at_ms > Date.now() + 3e6);
    await swarm("cancel", "--swarm-task-id t --swarm-reason token=hunter22");
    assertFields(await swarm("renew", `${held} 1`), { error: /being cancelled/ });
    assertFields((await swarm("events")).events.at(-1), { event: "cancel_requested", reason: "[secret]" });
    assert.equal(w.read("runs/r/events.jsonl").trim().split("\n").length, 5);
  },

  async "--fleet-action --fleet-file --fleet-lane --fleet-seats --fleet-provider-allowlist --fleet-model-allowlist --fleet-required-capabilities --fleet-permission-ceiling --fleet-data-boundary --fleet-allow-contract-repair --fleet-allow-retry --fleet-allow-fallback --fleet-allow-continuation --fleet-allow-subscription --fleet-allow-credit --fleet-allow-payg --fleet-max-provider-contacts --fleet-max-billable-attempts --fleet-max-parallel --fleet-expires-in --fleet-expect-generation --fleet-approval-id"(
    w,
  ) {
    const fleet = (action, more) => line(w, `--fleet-action ${action} ${more}`);
    w.agent("named", { "run-agent": "claude", model: "claude-opus-5" });
    const allowed = "contract-repair retry fallback continuation subscription credit payg".replace(
      /\S+/g,
      "--fleet-allow-$&",
    );
    await fleet(
      "propose",
      `--fleet-lane l --fleet-seats api,codex,claude,named --fleet-provider-allowlist anthropic --out f.json ${allowed}
      --fleet-model-allowlist claude-opus-5 --fleet-required-capabilities tools --fleet-permission-ceiling safe-edit
      --fleet-data-boundary public --fleet-max-provider-contacts 4 --fleet-max-billable-attempts 3 --fleet-max-parallel 2`,
    );
    const { schema, sha256: seal, ...value } = readJson(w, "f.json");
    assert.equal(seal, sha256(canonical({ schema_version: schema, value })));
    assertFields((await fleet("inspect", "--fleet-file f.json")).fleet.lanes[0].constraints, {
      permission_ceiling: "safe-edit",
      data_boundary: "public",
      corrective: { contract_repair: true, retry: true, fallback: true, continuation: true },
      spend: {
        subscription: true,
        credit: true,
        payg: true,
        max_provider_contacts: 4,
        max_billable_attempts: 3,
        max_parallel: 2,
      },
    });
    assertFields(await fleet("explain", "--fleet-file f.json --fleet-lane l"), {
      selection: { status: "not_authorized" },
      candidates: [
        { reasons: /lacks tools/ },
        { reasons: /provider, openai/ },
        { reasons: /Its model/ },
        { outcome: "eligible" },
      ],
    });
    const { approval } = await fleet(
      "approval-approve",
      "--fleet-file f.json --fleet-lane l --fleet-expires-in 2d --fleet-expect-generation 0",
    );
    assert.equal(new Date(approval.expires_at) - new Date(approval.issued_at), 2 * 86_400_000);
    const revoke = (seen) =>
      fleet("approval-revoke", `--fleet-approval-id ${approval.approval_id} --fleet-expect-generation ${seen}`);
    assertFields(await revoke(0), { error_kind: "conflict" });
    assertFields(
      [await revoke(1), await revoke(1)],
      Array(2).fill({ approval: { state: "revoked", store_generation: 2 } }),
    );
    assert.equal(calls(w), 0);
  },

  async "--lane --fleet-data-proof --expires-in --expect-generation"(w) {
    const lane = await approvedLane(w, "l", "--seats api");
    assertFields(await line(w, `${lane.flags} --prompt hi --fleet-data-proof public_prompt_verified`), {
      ...NOT_RUN,
      error_kind: "lane_refused",
    });
    assertFields(await lane.run("--dry-run"), { agent: "api", fleet: { preview_only: true } });
    assertFields(await lane.run(), { status: "success", fleet: { seat: "api", approval_id: lane.id } });
    assertFields([await lane.run(), calls(w)], [{ ...NOT_RUN, hints: /contacts are used up/ }, 1]);
  },

  async "--role-propose --role-approve --role-list --role-resolve --enable-roles"(w) {
    const asRole = () => w.dispatch("gate", "hi", "--enable-roles");
    await w.ok("--role-propose", "gate", "api");
    assertFields(await asRole(), { ...NOT_RUN, error_kind: "agent_not_found" });
    await w.ok("--role-approve", "gate");
    assertFields(await w.ok("--role-list"), { roles: [{ role: "gate", state: "approved" }] });
    assertFields(await w.ok("--role-resolve", "gate"), { maps_to: "api" });
    assertFields(await w.dispatch("gate", "hi"), { error_kind: "agent_not_found" });
    assertFields(await asRole(), { status: "success", agent_requested: "gate", agent_resolved: "api" });
    w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
    assertFields(await w.ok("manifest", writeJson(w, "m.json", [{ agent: "gate", prompt: "hi" }]), "--enable-roles"), {
      succeeded: 1,
    });
    assertFields(await line(w, "council --question q --members gate,api --chairman gate --enable-roles"), {
      summary: { members_succeeded: 2 },
    });
    const before = calls(w);
    w.apiAgent("api", {}, "Changed.");
    assertFields(await asRole(), { ...NOT_RUN, error_kind: "snapshot_drift", error: /not the agent that it was/ });
    editJson(w, `${w.home}/.claude/summon/roles.json`, ({ roles }) => Object.assign(roles.gate, { maps_to: "claude" }));
    assertFields([await asRole(), calls(w)], [{ ...NOT_RUN, error: /altered/ }, before]);
    w.apiAgent("gate");
    assertFields(await asRole(), { status: "success", role: undefined });
  },

  async "--usage-action --usage-from --usage-cache --usage-live-store --usage-providers --allow-account-usage-read --providers --cache --live-store"(
    w,
  ) {
    assertFields(await w.ok("usage", "status"), { cache_state: "missing" });
    await w.ok("usage", "example", "--out", "example.json");
    assertFields(await line(w, "--usage-action import --usage-from example.json --usage-cache c.json"), {
      cache_state: "stale",
      observations: [{ provider: "codex", remaining: { value: 75 }, freshness: "stale" }],
    });
    const refresh = "--usage-action refresh --usage-live-store live.json --usage-providers";
    assertFields(await line(w, `${refresh} codex`), { code: 1, hints: /--allow-account-usage-read/ });
    assertFields(await line(w, `${refresh} codex,kimi --allow-account-usage-read`), { error: /schema_unverified/ });
    assert.ok(!w.has("live.json"));
    // The real CLIs have no subscription here.
    assertFields(
      await line(w, "usage refresh --providers claude,codex --allow-account-usage-read --live-store live.json"),
      {
        observations: ["claude", "codex"].map((provider) => ({
          provider,
          support: "unavailable",
          remaining: undefined,
        })),
      },
    );
    await line(w, "usage export --out all.json --cache c.json --live-store live.json");
    assertFields(readJson(w, "all.json"), { observations: Array(3).fill({ source: "operator_export" }) });
    assertFields(
      await w.dispatch("api", "hi", "--dry-run", "--usage-cache", "c.json", "--usage-live-store", "live.json"),
      {
        effective_decision: { usage: { fresh: 2, stale: 1 } },
      },
    );
    assert.equal(calls(w), 0);
  },

  async "--context-input-file --context-profile --context-reference"(w) {
    const kept = { plane: "payload", kind: "immutable_artifact", immutable: true, stable: true };
    const blocks = [
      { ...kept, id: "a", body: "Said twice." },
      { ...kept, id: "b", body: "Said twice." },
      { ...kept, id: "c", body: "In a file.", externalize: true },
    ];
    await w.ok(
      "context",
      "seal",
      writeJson(w, "draft.json", { schema: "summon.context-input/v1", blocks }),
      "--out",
      "p.json",
    );
    const reference = ["--context-reference", `sha256:${sha256("In a file.")}=${w.write("big.txt", "In a file.")}`];
    const ask = (agent, ...more) => w.dispatch(agent, "hi", "--context-input-file", "p.json", ...more);
    assertFields(await ask("api", ...reference), { ...NOT_RUN, error: /cannot read files/ });
    assertFields(await ask("claude", ...reference), {
      context_compilation: { blocks: ["preserved", "deduplicated", "referenced"].map((action) => ({ action })) },
    });
    assertFields(w.mock.requests[0].prompt.match(/Said twice|In a file|"big\.txt/g), ["Said twice", '"big.txt']);
    await ask("api", "--context-profile", "off");
    assert.ok(w.mock.requests[1].prompt.includes(w.read("p.json").trim()));
    w.write("big.txt", "Changed.");
    assertFields(await ask("claude", ...reference), { ...NOT_RUN, error: /does not have the digest/ });
  },

  async "--context-file --context-observation-file --accept-stale-file"(_, t) {
    const w = await voteWorld(t);
    const manifest = w.write("revision.txt", "1");
    const observed = `--context-observation-file ${manifest}`;
    writeJson(w, "draft.json", {
      schema: "summon.deliberation-context/v1",
      freshness_policy: { fresh_max_age_ms: 0, hard_max_age_ms: 3_600_000, hard_max_revision_delta: 0 },
      entries: [{ id: "e", kind: "constraint", body: "No Kafka." }],
    });
    await line(w, `context seal draft.json --out p.json ${observed}`);
    const policy = { "context-file": "p.json", "context-observation-file": manifest };
    assertFields((await w.vote(policy)).json, { error: /stale_refused/ });
    await line(w, `context accept p.json --reason holds --out yes.json ${observed}`);
    const accepted = (more) => w.vote({ ...policy, "accept-stale-file": "yes.json", ...more });
    assertFields([(await accepted({ "run-dir": "other" })).json, calls(w)], [{ error: /another --run-dir/ }, 0]);
    assertFields((await accepted()).json, { state: "DECIDED", run_id: readJson(w, "yes.json").run_id });
    assertFields(packetOf(w.mock.requests[0]).durable_context, {
      state: "accepted_stale",
      entries: [{ body: "No Kafka." }],
    });
    assertFields((await accepted()).json, { error: /was for one vote/ });
    w.write(manifest, "2");
    assertFields([(await accepted()).json, calls(w)], [{ error: /manifest has changed/ }, 3]);
  },

  async "--kind --from --repo-root --adapter"(w) {
    const { job_id, result_file } = await w.dispatch("api", "hi", "--background");
    await w.ok("jobs", "wait", job_id);
    const project = (kind, from, root = ".") =>
      line(w, `result project --kind ${kind} --from ${from} --repo-root ${root} --out p.json`);
    assertFields(await project("council", result_file), { error_kind: "backend_unsupported" });
    assertFields(await project("job", result_file, w.home), { error: /outside --repo-root/ });
    assertFields(await project("job", w.write("copy.json", w.read(result_file))), { hints: /launch record/ });
    const { code, ...portable } = await project("job", result_file);
    const { projection_sha256, ...integrity } = portable.integrity;
    assertFields([code, projection_sha256], [0, sha256(canonical({ ...portable, integrity }))]);
    assertFields(await w.ok("result", "consume", "p.json", "--adapter", "reference"), {
      status: "accepted",
      authority_granted: false,
      source_receipt_sha256: sha256(w.read(result_file)),
    });
    assertFields(await project("job", result_file), { error: /exists already/ });
    editJson(w, "p.json", ({ model }) => Object.assign(model, { named_model_verified: true }));
    assertFields(await line(w, "result validate p.json"), { code: 1, error_kind: "snapshot_drift" });
  },

  async "--telemetry-enable --telemetry-disable --telemetry-status --telemetry-clear"(w) {
    const after = async (...flags) => {
      for (const flag of flags) await w.ok(flag);
      await w.dispatch("api", "hi");
      const { enabled, event_count } = await w.ok("--telemetry-status");
      return `${enabled} ${event_count}`;
    };
    assert.deepEqual(
      [
        await after(),
        await after("--telemetry-enable"),
        await after(),
        await after("--telemetry-clear"),
        await after("--telemetry-disable"),
      ],
      ["false 0", "true 1", "true 2", "true 1", "false 1"],
    );
    w.env.SUMMON_TELEMETRY = "1";
    w.write(`${w.state}/telemetry.jsonl`, `${"x".repeat(1023)}\n`.repeat(2048));
    assert.equal(await after(), "true 1024");
  },

  async "--bug-report --output --bug-description --submit-github --github-repo --bug-title"(w) {
    w.standIn(async ({ record, print }) => (await record()) && print("issue-1"), "gh");
    await w.dispatch("api", "hi", "--out", "e.json");
    await line(w, "--bug-report --from e.json --output r.md --bug-description It-broke.");
    const submit = (file) => line(w, `--bug-report --submit-github --github-repo a/b --bug-title T --from ${file}`);
    assertFields([await submit("e.json"), w.has("called.json")], [{ error: /bug report begins with/ }, false]);
    w.write("r.md", `${w.read("r.md")}Reviewed.`);
    assertFields(await submit("r.md"), { submitted: true, url: "issue-1" });
    assertFields(readJson(w, "called.json"), {
      args: /"issue","create","--repo=a\/b","--title=T"/,
      input: w.read("r.md"),
    });
    assert.match(w.read("r.md"), /It-broke\.[\s\S]*"cli": "openai-compat"/);
  },
};
