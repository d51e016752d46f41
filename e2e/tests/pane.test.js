// What an editor's pane needs of Convene. `e2e/editor` runs the extension itself, in a real editor.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer as serveHttp } from "node:http";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { visit } from "../support/browser.js";
import { world } from "../support/world.js";

test("--browser ide hands the pane a ticket; the page takes its theme, and says when its link is stale", async (t) => {
  const w = await world(t, { clis: [] });
  w.apiAgent("ash");
  const env = { CONVENE_IDE: `${w.root}/ide` };
  assert.match((await w.run(["open", "--browser", "ide", "--json"], { env })).json.error, /editor/);
  const socket = createServer().listen(env.CONVENE_IDE);
  t.after(() => socket.close());
  const opening = w.run(["chat", "open", "plan", "--participants", "ash", "--chat-browser", "ide"], { env });
  const ticket = await text((await once(socket, "connection"))[0]);
  assert.match(ticket, /^http:\/\/127\.0\.0\.1:\d+\/t\/\w+$/);
  const { room_id } = (await opening).json;

  const html = `<script>told = []; onmessage = ({ data }) => told.push(data)</script><iframe src="${ticket}"></iframe>`;
  const editor = serveHttp((_, response) => response.writeHead(200, { "content-type": "text/html" }).end(html));
  await once(editor.listen(0, "127.0.0.1"), "listening");
  t.after(() => editor.close());
  const page = await visit(t, `http://localhost:${editor.address().port}`);
  const told = (state) =>
    page.waitForFunction(
      ([state, room]) => window.told.some(({ convene, page }) => convene === state && page === `/rooms/${room}`),
      [state, room_id],
    );
  await told("live");
  await page.evaluate(() => window.frames[0].postMessage({ theme: "dark" }, "*"));
  await page.frameLocator("iframe").locator("html[data-theme=dark]").waitFor();
  await w.ok("stop");
  await w.link();
  await told("locked");
  assert.doesNotMatch(JSON.stringify(await page.evaluate(() => window.told)), /\/s\//);
});
