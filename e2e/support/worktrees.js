// What the tests of worktrees share.
import { commit, shellAgent } from "./repository.js";
import { world } from "./world.js";

/** Eight lines, of which only the first and the last vary, so that edits to both merge. */
export const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n7\n${last}\n`;

/** Runs `convene jobs …`, and gives its JSON with the exit code as `code`. */
export async function jobs(w, ...args) {
  const { code, json } = await w.run(["jobs", ...args, "--json"]);
  return { code, ...json };
}

/** A world whose project has these files committed, and whose `claude` runs its prompt as a shell command. */
export async function worldWith(t, files) {
  const w = await world(t, { clis: [] });
  shellAgent(w);
  commit(w, files);
  return w;
}

/** Runs a job that does nothing in a new worktree, and then writes these files there in its stead. */
export async function jobThatWrote(w, files, ...flags) {
  const envelope = await w.dispatch("claude", "true", ...flags, "--worktree");
  if (envelope.code !== 0) throw new Error(JSON.stringify(envelope));
  for (const [file, contents] of Object.entries(files)) w.write(`${envelope.worktree.path}/${file}`, contents);
  return { id: envelope.job_id, ...envelope.worktree };
}

/** The address of a job's page. */
export async function jobLink(w, id) {
  const link = new URL(await w.link());
  return `${link.origin}${link.pathname.match(/^\/s\/[^/]+/)}/jobs/${id}`;
}
