// Mail counts as read only when a real host has given all of it, unaltered, to the session's own model.
import assert from "node:assert/strict";
import { test } from "node:test";
import { sql } from "../support/database.js";
import { HEADLESS, hosted, runHeadless } from "../support/hosts.js";
import { until } from "../support/world.js";

/** How each host's model starts a subagent of its own, and how that one's model ends. */
const SUBAGENT = {
  claude: {
    start: { name: "Agent", args: { description: "Look", prompt: "%%kid Look.", run_in_background: false } },
  },
  codex: { start: { namespace: "multi_agent_v1", name: "spawn_agent", args: { message: "%%kid Look." } } },
  gemini: {
    start: { name: "invoke_agent", args: { agent_name: "generalist", prompt: "%%kid Look." } },
    end: { tool: { name: "complete_task", args: { result: { response: "Looked." } } } },
  },
  opencode: { start: { name: "task", args: { description: "Look", prompt: "%%kid Look.", subagent_type: "general" } } },
};

const numbered = (mark, count) => Array.from({ length: count }, (_, line) => `${mark}${line}. some text`);

async function started(t, cli, args) {
  const { w, model, ann } = await hosted(t, cli);
  const [child, host] = [runHeadless(w, cli, args), model("host")];
  await host.call("peers");
  const isRead = async (id) => (await ann.json("send_status", { message_id: id })).receipts[0].readAt !== null;
  const step = () => host.play({ tool: { read: w.write("a.txt", "a") } });
  const notices = async () => (await host.request()).all.split("cannot be shown here").length - 1;
  let obeyed = 0;
  /** Plays a model that calls `inbox` for as long as it is told to, and gives all that it has been sent by then. */
  async function obey() {
    if ((await notices()) > obeyed) while (/Call `inbox` for its next part/.test(await host.call("inbox")));
    obeyed = await notices();
    return (await host.request()).all;
  }
  return { w, model, ann, child, host, name: `${cli}-shop-api`, isRead, step, obey };
}

for (const [cli, { start, end = "Looked." }] of Object.entries(SUBAGENT)) {
  test(`${cli}'s own subagent leaves the session's mail, and its id, to the session`, async (t) => {
    const { w, model, ann, host, name, isRead, step } = await started(t, cli);
    const whoIsOnline = async () => (await ann.call("peers")).match(/^- \S+|session=\S+/gm);
    const [before, kid] = [await whoIsOnline(), model("kid")];
    await host.play({ tool: start });
    await kid.request();
    // codex's goes on beside its session, whose own next hook must not come after the mail.
    if (cli === "codex") await host.request();
    const id = await ann.send(name, "The schema has changed.");
    await kid.play({ tool: { read: w.write("a.txt", "a") } });
    assert.doesNotMatch((await kid.request()).all, /The schema has changed/);
    assert.match(await kid.call("inbox"), /The schema has changed.*stays unread/s);
    assert.deepEqual([await isRead(id), await whoIsOnline()], [false, before]);
    assert.doesNotMatch(await ann.call("send", { to: "*", message: "Noted.", message_kind: "note" }), /shop-api-2/);

    await kid.play(end);
    if (cli === "codex") await step();
    assert.match((await host.request()).all, /The schema has changed/);
    assert.match(await ann.call("wait_for_message", { read_receipt_of: id }), /has been read/);
  });
}

/** codex cuts soonest for a model that it does not know. gemini has to allow `inbox` with nobody to ask. */
const STRICTEST = { claude: HEADLESS.claude, codex: [...HEADLESS.codex, "-m", "new"], gemini: ["-p", "%%host Work."] };

for (const [cli, args] of Object.entries(STRICTEST)) {
  test(`${cli}'s model gets every line of long mail, and its markup as it was written`, async (t) => {
    const { w, ann, host, name, isRead, step, obey } = await started(t, cli, args);
    async function arrives(lines, move) {
      const id = await ann.send(name, lines.join("\n"));
      await move();
      const sent = await obey();
      assert.deepEqual(lines.filter((line) => !sent.includes(line)).slice(0, 3), []);
      assert.match(await ann.call("wait_for_message", { read_receipt_of: id, timeout_sec: 5 }), /has been read/);
    }
    const stop = () => host.play("Done.");
    await arrives(numbered("fits at a step ", 270), step);
    await arrives(numbered("fits at a stop ", 270), stop);
    await arrives(["At a step, Vec<String> && more"], step);
    await arrives(["At a stop, Vec<String> && more"], stop);
    await arrives(numbered("twelve kilobytes ", 400), step);
    await arrives(numbered("sixty-five kilobytes ", 1800), stop);

    await host.start("wait_for_message", { mode: "block" });
    await until(() => sql(w, "SELECT id FROM waits").length, "the wait");
    const awaited = await ann.send(name, "For a waiting call.");
    assert.match(await host.result(), /For a waiting call/);
    assert.match(await ann.call("wait_for_message", { read_receipt_of: awaited, timeout_sec: 5 }), /has been read/);

    // gemini drops what a hook adds to a tool that failed.
    const id = await ann.send(name, "After a failure.");
    await host.play({ tool: { read: `${w.project}/missing.txt` } });
    if (!/After a failure/.test((await host.request()).all)) {
      assert.equal(await isRead(id), false);
      await step();
    }
    assert.match((await host.request()).all, /After a failure/);
  });
}

test("mail for claude's ninth Stop in a row, which it would ignore, stays unread", async (t) => {
  const { ann, child, host, name, isRead } = await started(t, "claude");
  for (let stop = 1; stop <= 8; stop++) {
    await ann.send(name, `Message ${stop}.`);
    await host.play("Done.");
    assert.match((await host.request()).all, RegExp(`Message ${stop}\\.`));
  }
  const ninth = await ann.send(name, "Message 9.");
  await host.play("Done.");
  await until(() => child.exitCode !== null, "claude to end");
  assert.equal(await isRead(ninth), false);
});
