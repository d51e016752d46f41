// Where a worktree starts, and how its set-up and check run. These are rows of the table in tests/flags.test.js.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { commit, git, shellAgent } from "../support/repository.js";
import { assertFields } from "../support/world.js";

/** Commits a set-up, and a branch `other` that the user's own does not contain. */
function projectWithSetup(w, setup) {
  shellAgent(w);
  w.env.CONVENE_TRUST_PROJECT = "1";
  commit(w, { notes: "first", ".agents/convene.toml": `setup = ${JSON.stringify(setup)}\n` });
  git(w, "checkout", "-q", "-b", "other");
  commit(w, { notes: "other" });
  git(w, "checkout", "-q", "-");
}

export default {
  async "--base --with-changes --no-setup"(w) {
    projectWithSetup(w, "echo ready > state");
    w.write("notes", "unsaved");
    for (const [flags, result] of [
      [[], /^firstready/],
      [["--base", "other"], /^otherready/],
      [["--with-changes", "--no-setup"], /^unsaved\s*$/],
    ]) {
      assertFields(await w.dispatch("claude", "cat notes; cat state 2>/dev/null; true", "--worktree", ...flags), {
        result,
      });
    }
  },

  async "--check --check-timeout --setup-network --no-sandbox"(w, t) {
    const reached = [];
    const server = createServer((request, response) => {
      reached.push(request.url.split("/")[1]);
      response.writeHead(404).end();
    }).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const reach = (name) => `git ls-remote http://127.0.0.1:${server.address().port}/${name} || true`;
    projectWithSetup(w, reach("setup"));
    const run = (...flags) => w.dispatch("claude", "echo Done.", "--worktree", "--base", "other", "--check", ...flags);

    for (const [flags, expected] of [
      [[], []],
      [["--setup-network"], ["setup"]],
      [["--no-sandbox"], ["setup", "check"]],
    ]) {
      assertFields(await run(reach("check"), ...flags), { check: { passed: true } });
      assert.deepEqual(reached.splice(0), expected);
    }
    assertFields(await run("sleep 600", "--check-timeout", "1s"), { check: { state: "timed_out" } });
  },
};
