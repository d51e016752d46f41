// Files between paired machines: what is refused, fetching, cancelling, and the Network page.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { session } from "../support/bridge.js";
import { follow, press, visit } from "../support/browser.js";
import { sha256 } from "../support/documents.js";
import { machine, paired } from "../support/machines.js";
import { assertFields, until } from "../support/world.js";

async function ends(t) {
  const { laptop, box } = await paired(t);
  return { laptop, box, ann: await session(laptop, "ann"), bob: await session(box, "bob") };
}

test("a folder arrives whole and not runnable; links, odd names and too much are refused", async (t) => {
  const { laptop, box, ann, bob } = await ends(t);
  const files = { "d/é 1.txt": "one", "d/deep/same.txt": "one", "d/empty": "", "d/run.sh": "#!/bin/sh\n".repeat(9000) };
  for (const [name, contents] of Object.entries(files)) fs.chmodSync(laptop.write(name, contents), 0o755);
  fs.mkdirSync(`${laptop.project}/d/hollow`);
  const { id } = await ann.json("send_files", { to: "BOX/claude", paths: ["d"] });
  assertFields(await bob.next(), { from: "laptop/ann", body: /4 files/ });
  for (const [name, contents] of Object.entries(files)) {
    const file = `${box.state}/inbox/${id}/${name}`;
    assert.deepEqual([box.read(file), fs.statSync(file).mode & 0o111], [contents, 0]);
    assert.ok(box.read(`${box.state}/inbox/${id}.sha256`).includes(`${sha256(contents)}  ${name}\n`));
  }
  assertFields([box.has(`${box.state}/inbox/${id}/d/hollow`), await ann.next()], [true, { body: /completed/ }]);
  assertFields(await ann.json("cancel_transfer", { id }), { id, cancelled: false });

  fs.symlinkSync(laptop.home, `${laptop.project}/d/link`);
  for (const name of ["odd/a:b", "case/a", "case/A"]) laptop.write(name, "x");
  for (let i = 0; i < 4096; i++) laptop.write(`many/${i}`, "");
  for (const [to, path, error] of [
    ["box/bob", "d", /is a link/],
    ["box/bob", "odd", /colon/],
    ["box/bob", "case", /letter case/],
    ["box/bob", "many", /4,096/],
    ["box/bob", "gone", /Could not read/],
    ["bix/bob", "d/empty", /No machine named `bix`/],
    ["box/a/b", "d/empty", /host\/peer/],
  ])
    assert.match(await ann.fails("send_files", { to, paths: [path] }), error);
  box.configure("maxTransferBytes = 10");
  await ann.call("send_files", { to: "box/bob", paths: ["d/run.sh"] });
  assertFields([await ann.next(), await bob.inbox()], [{ body: /failed.*max_transfer_bytes/ }, []]);
});

test("only what is under a fetch root can be fetched", async (t) => {
  const { laptop, box, ann } = await ends(t);
  box.write("out/report.txt", "green");
  fs.symlinkSync(box.home, `${box.project}/out/home`);
  const fetch = async (path) => {
    await ann.call("fetch_files", { from: "box/bob", paths: [path] });
    return (await ann.next()).body;
  };
  assert.match(await fetch("out/report.txt"), /failed.*fetch_roots/);
  box.configure(`fetch_roots = ["${box.project}/out"]`);
  for (const path of [".git/config", "out/../.git/config", "out/home/.codex/config.toml", "out/home/none", "/nowhere"])
    assert.match(await fetch(path), /failed.*not under one of its `fetch_roots`/);
  assert.match(await fetch("out"), /failed.*is a link/);
  const [, folder] = (await fetch("out/report.txt")).match(/arrived in (\S+)\./);
  assert.equal(laptop.read(`${folder}/report.txt`), "green");
});

test("a cancel or a changed source reaches the other end when the link is back, and publishes nothing", async (t) => {
  const { laptop, box, ann, bob } = await ends(t);
  await box.ok("network", "disable");
  const MANY = 200_000;
  const send = async (name) => {
    laptop.write(name, name.repeat(MANY));
    const { id } = await ann.json("send_files", { to: "box/bob", paths: [name] });
    await until(async () => (await ann.json("network_status")).transfers[0].status === "running", "the offer");
    return id;
  };
  const id = await send("a");
  assert.match(await (await session(laptop, "other")).fails("cancel_transfer", { id }), /not yours/);
  assertFields(
    [await ann.json("cancel_transfer", { id }), await ann.next()],
    [{ cancelled: true }, { body: /cancelled/ }],
  );
  await send("b");
  laptop.write("b", "c".repeat(MANY));
  await box.ok("network", "enable");
  assertFields(await ann.next(), { body: /failed.*b changed while/ });
  const states = async () => (await box.status()).transfers.map(({ status }) => status).join();
  await until(async () => (await states()) === "failed,cancelled", "the box to hear");
  assertFields([await bob.inbox(), box.has(`${box.state}/inbox`)], [[], false]);
});

test("two machines are paired, watched and unlinked from their Network pages", async (t) => {
  const [laptop, box] = [await machine(t, "laptop"), await machine(t, "box")];
  for (const w of [laptop, box]) w.write(`${w.state}/config.toml`, '[network]\nbind = "127.0.0.1:0"');
  const open = async (w, name) => {
    const page = await visit(t, await w.link());
    await follow(page, "Network");
    await page.getByLabel("This machine's name").fill(name);
    await press(page, "Turn on");
    await page.getByText(`This machine is ${name}`).waitFor();
    return page;
  };
  const [here, there] = [await open(laptop, "laptop"), await open(box, "box")];
  await press(there, "Make a code");
  await here
    .getByLabel("The other machine's code")
    .fill(await there.getByLabel("Pairing command", { exact: true }).inputValue());
  await press(here, "Link");
  await there.locator("#pair-laptop").getByText("connected").waitFor();
  await there.locator("#code-note").waitFor({ state: "detached" });

  const [ann, bob] = [await session(laptop, "ann"), await session(box, "bob")];
  await here.getByRole("link", { name: "box/bob" }).waitFor();
  assert.match(await ann.call("peers"), /box\/bob \(claude\)/);
  await ann.send("*", "To all.");
  assertFields(await bob.next(), { body: "To all." });
  await press(there, "Turn off");
  await press(there, "Turn it off");
  await here.locator("#pair-box").getByText("down").waitFor();
  await ann.call("send_files", { to: "box/bob", paths: [laptop.write("a.txt", "a")] });
  await press(here, "Cancel");
  await press(here, "Cancel the transfer");
  await here.locator("#transfers").getByText("cancelled").waitFor();
  await press(here, "Unlink box");
  await press(here, "Unlink");
  await here.locator("#pair-box").waitFor({ state: "detached" });
});
