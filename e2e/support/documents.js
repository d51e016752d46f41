// The JSON documents that other programs write, and their digests, made without Convene's help.
import { createHash } from "node:crypto";

export const sha256 = (text) => createHash("sha256").update(text).digest("hex");

/** Keys sorted, and no white space. */
export const canonical = (value) =>
  JSON.stringify(value, (_, it) =>
    it?.constructor === Object ? Object.fromEntries(Object.entries(it).sort(([a], [b]) => (a < b ? -1 : 1))) : it,
  );

export const writeJson = (w, file, value) => w.write(file, JSON.stringify(value));
export const readJson = (w, file) => JSON.parse(w.read(file));

export function editJson(w, file, change) {
  const document = readJson(w, file);
  change(document);
  return writeJson(w, file, document);
}

/** Runs a line of words that need no quoting. Gives its JSON, with the exit code as `code`. */
export async function line(w, words, ...more) {
  const { code, json, stderr } = await w.run([...words.trim().split(/\s+/), ...more]);
  return { code, ...(json ?? { stderr }) };
}

/** The digest of each task's request is that of its id. */
export const taskFile = (w, ids) =>
  writeJson(
    w,
    "tasks.json",
    ids.map((task_id) => ({ task_id, request_sha256: sha256(task_id) })),
  );

/** Proposes and approves a lane. `run` dispatches in it. */
export async function approvedLane(w, name, limits) {
  const [file, words] = [`${w.root}/${name}.json`, (text) => text.split(" ")];
  await w.ok("fleet", "propose", name, "--out", file, ...words(limits));
  const { generation } = await w.ok("fleet", "approval", "status");
  const { approval } = await w.ok(
    ...words(`fleet approval approve ${file} ${name} --expires-in 1h --expect-generation ${generation}`),
  );
  const flags = `--lane ${name} --fleet-file ${file} --fleet-approval-id ${approval.approval_id}`;
  const run = (more = "") => line(w, `dispatch ${flags} --fleet-data-proof operator_attested --prompt hi ${more}`);
  return { file, flags, id: approval.approval_id, run };
}
