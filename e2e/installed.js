// What e2e/package asks of a binary whose sources are gone.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { cards, roomLink, say, visit } from "./support/browser.js";
import { line } from "./support/documents.js";
import { assertFields, E2E, world } from "./support/world.js";

test("it runs a room, has every asset and bundled agent, and says whether it has the network", async (t) => {
  const w = await world(t, { clis: ["claude"] });
  w.binary = process.env.INSTALLED;
  const link = await roomLink(w, "reviewer");
  const page = await visit(t, link);
  await say(page, "@reviewer Hello.");
  await cards(page, "reviewer", "success").getByText("Hello from the mock.").waitFor();
  const assets = fs
    .readdirSync(`${E2E}/../assets`, { recursive: true })
    .filter((name) => /^(css|js|vendor|icon).*\.(css|js|svg)$/.test(name));
  assert.ok(assets.length > 30);
  for (const name of assets)
    assert.equal(await (await fetch(new URL(`/assets/${name}`, link))).text(), w.read(`${E2E}/../assets/${name}`));
  const status = await line(w, "network status");
  assertFields(
    status,
    process.env.HAS_NETWORK ? { code: 0, enabled: false } : { code: 1, hints: /cargo install .* --features network/ },
  );
});
