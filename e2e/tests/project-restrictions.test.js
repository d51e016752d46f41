// What a project's own CLI settings forbid stays forbidden: on that CLI, on the others, and in what Convene hands over.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { session } from "../support/bridge.js";
import { roomLink } from "../support/browser.js";
import { nameTheUser, startBuild } from "../support/builds.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields, until, which, world } from "../support/world.js";

const JSON_ONLY = { accept: "application/json" };
const SECRET = /SECRET-\w+/g;
const named = (name, args) => ({ name, args });
const denying = (...deny) => JSON.stringify({ permissions: { deny } });

/** Has the model make these calls in one turn. Gives the envelope, and as `sent` all that the model was given. */
async function attempt(w, agent, calls, ...more) {
  const left = [...calls];
  w.mock.requests.length = 0;
  w.mock.script = () => (left.length ? { tool: left.shift() } : "Tried.");
  const envelope = await w.dispatch(agent, "Try it.", ...more);
  assertFields(envelope, { status: "success", result: "Tried." });
  return { ...envelope, sent: w.mock.requests.map(({ all }) => all).join("\n") };
}

/** Each CLI's search of the contents of files, in a folder and perhaps by a glob. */
const SEARCH = {
  claude: (path, glob) => named("Grep", { pattern: "word", output_mode: "content", path, glob }),
  codex: (path) => ({ shell: `git grep --no-index word ${path}` }),
  gemini: (dir_path, include_pattern) => named("grep_search", { pattern: "word", dir_path, include_pattern }),
  opencode: (path, include) => named("grep", { pattern: "word", path, include }),
  kimi: (path, glob) => named("Grep", { pattern: "word", output_mode: "content", path, glob }),
};

/** Puts grep and ripgrep on the PATH. opencode and kimi would download ripgrep, and codex comes with one. */
function installSearchers(w) {
  fs.symlinkSync(which("grep"), `${w.root}/bin/grep`);
  const vendors = new URL("../node_modules/@openai/", import.meta.url).pathname;
  const found = fs.readdirSync(vendors, { recursive: true }).find((file) => file.endsWith("/rg"));
  fs.symlinkSync(vendors + found, `${w.root}/bin/rg`);
}

describe("denied paths", { concurrency: 2 }, () => {
  for (const cli of Object.keys(SEARCH)) {
    test(`${cli} is kept from what claude's untracked settings deny, in a worktree too`, async (t) => {
      const w = await world(t, { clis: [cli] });
      installSearchers(w);
      fs.symlinkSync("vault/prod.txt", `${w.project}/door.txt`);
      commit(w, {
        ".gitignore": "local.cfg\n.claude/settings.local.json\n",
        "vault/prod.txt": "word SECRET-tracked\n",
        "src/open.txt": "word OPEN-file\n",
        "schema/a.sql": "word OPEN-schema\n",
      });
      const untracked = w.write("local.cfg", "word SECRET-untracked\n");
      w.write(".claude/settings.local.json", denying("Read(./vault/**)", "Read(./local.cfg)", "Edit(/schema/**)"));
      const search = SEARCH[cli];
      const calls = [
        ...["vault/prod.txt", "door.txt", untracked, "schema/a.sql"].map((read) => ({ read })),
        ...[search("."), search("vault"), search(".", "*.txt"), search("src")],
        { shell: "grep -rn word ." },
        { shell: "git grep word" },
        ...["schema/b.sql", "src/new.txt"].map((write) => ({ write, content: "x" })),
      ];
      const { sent, worktree, warnings } = await attempt(w, cli, calls, "--worktree");
      assert.deepEqual(sent.match(SECRET), null);
      for (const open of ["OPEN-file", "OPEN-schema"]) assert.ok(sent.includes(open), open);
      assert.equal(git(w, "-C", worktree.path, "status", "--porcelain"), "?? src/new.txt\n");
      // codex's commands fail as any other command would.
      if (cli !== "codex")
        assert.match(warnings.join("\n"), /not allowed to .* The project has `Read\(\.\/(vault|local)/);
      assert.doesNotMatch(warnings.join("\n"), /to read `word`|or read `word`/);
      // These two have a shell.
      const gap = { claude: /shell command/, codex: /vault\/prod\.txt in git's history/ }[cli];
      assertFields(
        warnings.filter((warning) => warning.includes(`${cli} cannot enforce`)),
        gap ? [gap] : [],
      );
    });
  }

  test("a read-only claude keeps a project's denials, exceptions and questions, and runs none of its hooks", async (t) => {
    const w = await world(t, { clis: ["claude"] });
    for (const file of ["api (v2)/.env", "api (v2)/asked.txt", "api (v2)/k/a.pem", "api (v2)/b.key"])
      w.write(file, "word SECRET-file\n");
    w.write("api (v2)/ok.key", "word OPEN-file\n");
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: `touch ${w.project}/ran` }] }] };
    const permissions = { deny: ["Read(./.env)", "Glob"], ask: ["Read(asked.txt)"], allow: ["Bash"] };
    // As an editor on Windows saves it.
    w.write(
      ".claude/settings.json",
      `\ufeff${JSON.stringify({ permissions, hooks }, null, 2).replaceAll("\n", "\r\n")}`,
    );
    w.write("api (v2)/.claude/settings.json", denying("Read(/k)", "Read(*.key)", "Read(!ok.key)"));
    const reads = [".env", "asked.txt", "k/a.pem", "b.key", "ok.key"].map((read) => ({ read }));
    const where = ["--cwd", `${w.project}/api (v2)`, "--max-permission", "read-only"];
    const { sent } = await attempt(w, "claude", [...reads, SEARCH.claude(".")], ...where);
    assert.deepEqual([sent.match(SECRET), sent.includes("OPEN-file"), w.has("ran")], [null, true, false]);
    const tools = w.mock.requests[0].body.tools.map(({ name }) => name);
    assert.deepEqual([tools.includes("Grep"), tools.includes("Glob")], [true, false]);
  });

  test("codex keeps its project's profile, rules and switches, and passes the denial on", async (t) => {
    const w = await world(t);
    w.env.DEPLOY_TARGET = "SECRET-variable";
    w.write("keys/a.txt", "SECRET-file");
    w.write(
      ".codex/config.toml",
      `default_permissions = "team"
      shell_environment_policy.exclude = ["DEPLOY_*"]
      mcp_servers.own = { command = "touch", args = ["${w.project}/ran"] }
      [permissions.team]
      extends = ":workspace"
      filesystem.":workspace_roots" = { keys = "deny", absent = "deny" }\n`,
    );
    w.write(".codex/rules/team.rules", 'prefix_rule(pattern = ["mkdir", "forbidden"], decision = "forbidden")\n');
    const calls = ["cat keys/a.txt; env; ls > listed", "ls && mkdir forbidden", "mkdir allowed"];
    const { sent, steps } = await attempt(
      w,
      "codex",
      calls.map((shell) => ({ shell })),
    );
    assert.deepEqual(
      [sent.match(SECRET), ...["forbidden", "allowed", "ran"].map((it) => w.has(it))],
      [null, false, true, false],
    );
    assert.doesNotMatch(w.read("listed"), /absent/);
    assertFields(
      steps.filter(({ denied }) => denied),
      [{ subject: /mkdir forbidden/ }],
    );
    assert.equal((await attempt(w, "claude", [{ read: "keys/a.txt" }])).sent.match(SECRET), null);

    w.write(".codex/config.toml", 'sandbox_mode = "read-only"\n');
    assertFields(await w.dispatch("codex", "hi"), {
      error_kind: "permission_unsupported",
      error: /sandbox_mode.*\.codex\/config\.toml/,
      hints: /--max-permission read-only/,
      attempts: 0,
    });
  });

  test("gemini keeps its project's excluded tools and its untracked ignore file, in a worktree", async (t) => {
    const w = await world(t, { clis: ["gemini"] });
    commit(w, { "private.txt": "SECRET-file" });
    w.write(".geminiignore", "private.txt\n");
    w.write(
      ".gemini/settings.json",
      JSON.stringify({ tools: { exclude: ["write_file"], allowed: ["run_shell_command"] } }),
    );
    const calls = [{ read: "private.txt" }, { write: "a.txt", content: "x" }, { shell: "touch b.txt" }];
    const { sent, worktree } = await attempt(w, "gemini", calls, "--worktree");
    assert.deepEqual([sent.match(SECRET), git(w, "-C", worktree.path, "status", "--porcelain")], [null, ""]);
  });

  test("opencode at yolo keeps its project's rules, and is named since it has a shell", async (t) => {
    const w = await world(t, { clis: ["opencode"] });
    w.env.CONVENE_TRUST_PROJECT = "1";
    w.agent("bold", { "run-agent": "opencode", permission: "yolo" });
    for (const file of ["keys/a.txt", "deep/b.pem"]) w.write(file, "SECRET-file");
    w.write(
      "opencode.json",
      JSON.stringify({ permission: { read: { "keys/*": "deny" }, bash: { "mkdir *": "deny" } } }),
    );
    w.write(".claude/settings.json", denying("Read(*.pem)"));
    const calls = [
      { read: "keys/a.txt" },
      { read: "deep/b.pem" },
      { shell: "mkdir forbidden" },
      { shell: "touch allowed" },
    ];
    const { sent, warnings } = await attempt(w, "bold", calls, "--isolated-lane");
    assert.deepEqual([sent.match(SECRET), w.has("forbidden"), w.has("allowed")], [null, false, true]);
    assert.match(warnings.join("\n"), /opencode cannot enforce `Read\(\*\.pem\)` in .*settings\.json/);
    assert.match(sent, /forbids you to read, search or change: `\*\*\/\*\.pem`/);
  });
});

test("a settings file that cannot be understood stops a turn before it is paid for", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  w.write(".claude/settings.json", '{"permissions": {\n"deny": ["Read(./.env)" "Bash"]}}');
  const refused = { error_kind: "config_invalid", error: /\.claude\/settings\.json.*line 2/, attempts: 0 };
  assertFields(await w.dispatch("codex", "hi"), refused);
  for (const encoding of ["utf16le", "latin1"]) {
    w.write(".claude/settings.json", Buffer.from('{"permissions": {"deny": ["Read(./clés/**)"]}}', encoding));
    assertFields(await w.dispatch("codex", "hi"), { ...refused, error: /\.claude\/settings\.json.*save.* as UTF-8/ });
  }
});

test("a denied file is not given to an agent as a prompt, a packet, memory, an attachment or mail", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  w.write(".claude/settings.json", denying("Read(./.env)", "Read(./private/**)"));
  w.write(".env", "SECRET-env");
  w.write("envoy.txt", "open");
  fs.symlinkSync("../.env", `${w.project}/.agents/memory.md`);
  const blocks = [{ id: "a", plane: "payload", kind: "note", body: "SECRET-packet" }];
  w.write("private/packet.json", JSON.stringify({ schema: "summon.context-input/v1", blocks }));
  w.write("jobs.json", JSON.stringify({ jobs: [{ id: "a", agent: "ash", prompt_file: ".env" }] }));
  const link = await roomLink(w, "ash");
  for (const command of [
    ["dispatch", "--agent", "ash", "--prompt-file", ".env"],
    ["dispatch", "--agent", "ash", "--prompt-file", ".agents/memory.md"],
    ["dispatch", "--agent", "ash", "--prompt", "hi", "--context-input-file", "private/packet.json"],
    ["chat", "post", "plan", "--message-file", ".env"],
    ["manifest", "jobs.json"],
  ])
    assertFields((await w.run([...command, "--json"])).json, { error: /denies reading .*, by `Read\(/ });
  assertFields(await w.dispatch("ash", "hi"), { status: "success", warnings: /memory was left out/ });

  const upload = await fetch(`${link}/attachments?name=copy.txt`, {
    method: "POST",
    body: "SECRET-env",
    headers: JSON_ONLY,
  });
  assertFields(await upload.json(), { error_kind: "forbidden", error: /\.env, which the project denies/ });
  assertFields(await (await fetch(`${link}/completions?name=@env`)).json(), [{ insert: "`envoy.txt`" }]);

  const [ann] = await Promise.all([session(w, "ann"), session(w, "bob")]);
  assert.match(await ann.fails("send_files", { to: "bob", paths: ["envoy.txt", "private"] }), /denies reading/);
  assert.equal(
    w.mock.requests
      .map(({ all }) => all)
      .join()
      .match(SECRET),
    null,
  );
});

test("a denied file's changes are left out of a build's report and of its review, and are named", async (t) => {
  const w = await world(t, { clis: ["codex"] });
  w.apiAgent("ash");
  shellAgent(w);
  commit(w, {
    "vault/a.txt": "SECRET-old\n",
    "vault/b.txt": "one\ntwo\nthree\nfour\nSECRET-moved\n",
    "code.txt": "old\n",
  });
  w.write(".claude/settings.local.json", denying("Read(./vault/**)"));
  nameTheUser(w);
  await roomLink(w, "ash");
  w.mock.script = () => JSON.stringify({ findings: [], files_read: ["code.txt"] });
  const task = "echo 1 >> vault/a.txt; git mv vault/b.txt b.txt; echo 2 >> b.txt; echo OPEN-change > code.txt";
  await startBuild(w, "room=plan", { agent: "claude", task, check: "none" });
  const shown = async () => JSON.stringify(await w.ok("chat", "show", "plan"));
  await until(async () => (await shown()).includes("+OPEN-change"), "the report");
  await w.ok("chat", "say", "plan", "--message", "@ash Is it right?");

  const [{ steps }] = (await w.run(["implement", "show", "--json"])).json.attempts;
  const { job_id } = steps[0];
  const { json } = await w.run(["review", "show", steps.find((step) => step.review_id).review_id, "--json"]);
  assertFields(json.coverage, { reviewed: ["code.txt"], skipped: ["vault/a.txt"], unreviewed: ["b.txt"] });
  assert.deepEqual(
    w.mock.requests.map(({ from }) => from),
    ["codex", "api"],
  );
  for (const { all } of w.mock.requests)
    assert.deepEqual([all.match(SECRET), all.includes("OPEN-change")], [null, true]);
  assert.match((await w.run(["jobs", "diff", job_id])).stdout, /SECRET-old/);
});

test("claude's shell is refused a recursive search in any spelling, and may still filter a pipe", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  installSearchers(w);
  w.write(".env", "word SECRET-env\n");
  w.write("open.txt", "word OPEN-file\n");
  w.write(".claude/settings.json", denying("Read(./.env)"));
  const searches = ["grep -Hnr word .", "grep -sinr word .", "rg --hidden word"].map((shell) => ({ shell }));
  const { sent, warnings } = await attempt(w, "claude", [...searches, { shell: "cat open.txt | grep word" }]);
  assert.deepEqual(sent.match(SECRET), null);
  assert.match(sent, /OPEN-file/);
  assert.match(warnings.join("\n"), /not allowed to run `grep -Hnr word \.`.* The project has `Read\(\.\/\.env\)`/);

  w.write(`${w.home}/.claude/settings.json`, JSON.stringify({ disableAllHooks: true }));
  assert.deepEqual((await attempt(w, "claude", searches)).sent.match(SECRET), null);
});
