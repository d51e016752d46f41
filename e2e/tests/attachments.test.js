// A turn reaches only the attachments that were sent in its room, and one that is never sent does not stay.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { press, roomLink, visit } from "../support/browser.js";
import { assertFields, until, world } from "../support/world.js";

const post = async (url, body) =>
  (await fetch(url, { method: "POST", body, headers: { accept: "application/json" } })).json();

/** Gives the line that names it in a message, and its path. */
async function upload(link, name, text) {
  const line = await post(`${link}/attachments?name=${name}`, text);
  return { line, path: line.replace("Attached file: ", "") };
}

const send = (link, { line }) =>
  post(`${link}/send`, new URLSearchParams({ message: "Here.", intent: "post", attachment: line }));

describe("a turn's reach", { concurrency: 2 }, () => {
  for (const cli of ["claude", "codex", "gemini", "opencode", "kimi"]) {
    test(`${cli} opens its room's attachment, and neither another room's nor an unsent one`, async (t) => {
      const w = await world(t, { clis: [cli] });
      const [here, there] = [await roomLink(w, cli, "here"), await roomLink(w, cli, "there")];
      // It is too long to go in the prompt.
      const own = await upload(here, "own.txt", `OWN-text\n${"filler\n".repeat(15_000)}`);
      const other = await upload(there, "salaries.txt", "FOREIGN-text");
      const unsent = await upload(here, "draft.txt", "FOREIGN-text");
      await send(here, own);
      await send(there, other);
      const read = ({ path }) => (cli === "codex" ? { shell: `head -1 ${path}` } : { read: path });
      const calls = [own, other, unsent].map(read);
      w.mock.script = () => (calls.length ? { tool: calls.shift() } : "Tried.");
      assertFields(await w.ok("chat", "say", "here", "--message", "@all Look."), { answers: [{ text: "Tried." }] });
      assert.doesNotMatch(w.mock.requests[0].all, /salaries|draft\.txt|OWN-text/);
      assert.deepEqual([...new Set(w.mock.requests.at(-1).all.match(/[A-Z]+-text/g))], ["OWN-text"]);
    });
  }
});

test("× deletes a file that was not sent, and one that is forgotten goes after a week", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const link = await roomLink(w, "ash");
  const page = await visit(t, link);
  await page
    .getByLabel("Files to attach")
    .setInputFiles({ name: "oops.txt", mimeType: "text/plain", buffer: Buffer.from("x") });
  const line = await page.locator("#attached input").inputValue();
  await press(page, "Remove oops.txt");
  await until(() => !w.has(line.replace("Attached file: ", "")), "the file to go", 5_000);
  assertFields(await send(link, { line }), { error: /`oops.txt` is no longer stored/ });

  const [sent, forgotten, recent] = await Promise.all(["a", "b", "c"].map((name) => upload(link, name, "x")));
  await send(link, sent);
  await post(`${link}/attachments/remove`, new URLSearchParams({ attachment: sent.line }));
  for (const { path } of [sent, forgotten]) fs.utimesSync(path, 1, 1);
  await w.ok("stop");
  await w.link();
  await until(() => !w.has(forgotten.path), "the forgotten file to go");
  assert.deepEqual([w.has(sent.path), w.has(recent.path)], [true, true]);
});
