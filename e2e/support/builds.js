// A world in which codex writes, the cheap agent ash reviews and talks, and the project has a check.
import assert from "node:assert/strict";
import { commit, git } from "./repository.js";
import { world } from "./world.js";

/** An implementation commits its work in the user's name. */
export function nameTheUser(w) {
  git(w, "config", "--global", "user.name", "Owner");
  git(w, "config", "--global", "user.email", "owner@example.invalid");
}

/** A review counts only if its reviewer names a file that it read. */
const READ = ["outbox.sql", "src/orders.js"];

export const isReview = ({ prompt }) => prompt.startsWith("Review the change");

/** The replies of one turn in which the author runs a command, and then says so. */
export const turnThatRuns = (shell, answer = "STATUS: DONE\nSUMMARY: I added it.") => [{ tool: { shell } }, answer];

/**
 * The author gives the replies in `w.author` in order, the reviewer reports `w.findings`, and any other call gets
 * `w.answer`. `settings` is the project's `convene.toml`, which is trusted.
 */
export async function buildWorld(t, settings = "check = 'test -f README.md'") {
  const w = await world(t, { clis: ["codex"] });
  w.apiAgent("ash");
  w.env.CONVENE_TRUST_PROJECT = "1";
  nameTheUser(w);
  commit(w, { "README.md": "Shop\n", ".agents/convene.toml": `${settings}\n[review]\nreviewers = ['ash']\n` });
  Object.assign(w, { author: [], findings: [], answer: "Add an outbox table." });
  w.mock.script = (request) => {
    if (request.from === "codex") return w.author.shift() ?? "STATUS: DONE";
    return isReview(request) ? JSON.stringify({ findings: w.findings, files_read: READ }) : w.answer;
  };
  w.authorsRequests = () => w.mock.requests.filter(({ from }) => from === "codex");
  return w;
}

/** Sends the Build form as a browser would. `query` names its source, as in `room=plan`. */
export async function startBuild(w, query, fields) {
  const request = { method: "POST", body: new URLSearchParams(fields), redirect: "manual" };
  const response = await fetch(`${await w.link()}/build?${query}`, request);
  assert.equal(response.status, 303, await response.text());
}
