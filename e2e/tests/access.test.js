// Who may use the atlas.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { cards, profile, roomLink, say, visit } from "../support/browser.js";
import { until, world } from "../support/world.js";

async function send(url, { method = "GET", headers, body } = {}) {
  const [response] = await once(request(url, { method, headers, agent: false }).end(body), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

async function withRoom(t) {
  const w = await world(t);
  w.apiAgent("a");
  const link = await roomLink(w, "a");
  await w.ok("chat", "post", "plan", "--message", "private-words");
  const [, origin, secret, room] = link.match(/^(.*)\/s\/(\w+)(.*)$/);
  return { w, link, origin, secret, room };
}

/** Serves one page from another origin on loopback. */
async function otherSite(t, html) {
  const server = createServer((_, res) => res.setHeader("content-type", "text/html").end(html)).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  return `http://localhost:${server.address().port}/`;
}

test("no secret, a stale secret, a foreign Host or a foreign origin reads nothing and starts nothing", async (t) => {
  const { w, origin, room, secret: stale } = await withRoom(t);
  await w.killServer();
  const secret = (await roomLink(w, "a")).match(/\/s\/(\w+)/)[1];
  const routes = [
    [room],
    ["/"],
    ["/jobs/0"],
    ["/api/v1/rooms"],
    ["/api/v1/rooms/plan"],
    [`/stream?project=x&subject=room.${room.split("/")[2]}&after=0`],
    [`${room}/send`, { method: "POST", body: "message=@a+hi" }],
    ["/api/v1/rooms/plan/turns", { method: "POST", body: '{"message": "@a hi"}' }],
  ];
  for (const [prefix, headers, status] of [
    ["", {}, 401],
    [`/s/${stale}`, {}, 401],
    [`/s/${secret.slice(0, -1)}`, {}, 401],
    ["/s/", {}, 401],
    ["", { authorization: `Bearer ${secret}`, cookie: `secret=${secret}` }, 401],
    [`/s/${secret}`, { host: "rebound.example" }, 403],
    [`/s/${secret}`, { origin: "https://other.example" }, 403],
    [`/s/${secret}`, { origin: w.mock.url }, 403],
    [`/s/${secret}`, { origin: "null" }, 403],
  ]) {
    for (const [path, options] of routes) {
      const response = await send(origin + prefix + path, { ...options, headers });
      assert.equal(response.status, status, JSON.stringify([prefix, path, headers]));
      assert.doesNotMatch(response.body, new RegExp(`private-words|shop-api|${secret}`));
      assert.equal(response.headers["access-control-allow-origin"], undefined);
    }
  }
  assert.equal((await send(`${origin}/s/${secret}${room}/send?message=@a+hi`)).status, 405);
  assert.equal((await send(`${origin}/s/${secret}/stop`, { method: "POST", body: "{}" })).status, 404);
  assert.deepEqual([w.mock.requests.length, (await w.ok("chat", "show", "plan")).messages.length], [0, 1]);

  // The same requests do work for the owner.
  assert.match((await send(`${origin}/s/${secret}${room}`)).body, /private-words/);
  for (const [path, options] of routes.slice(-2))
    await send(`${origin}/s/${secret}${path}`, { ...options, headers: { origin } });
  await until(() => w.mock.requests.length === 2, "the owner's turns");
});

test("every response is locked down, a ticket works once, and the secret is nowhere on disk", async (t) => {
  const { w, link, origin, secret } = await withRoom(t);
  for (const url of [link, `${origin}/`, `${origin}/assets/missing.js`]) {
    const { headers } = await send(url);
    assert.match(headers["content-security-policy"], /^default-src 'none'(?!.*(frame-ancestors|unsafe))/);
    const rest = ["referrer-policy", "cache-control", "x-content-type-options", "set-cookie"].map(
      (name) => headers[name],
    );
    assert.deepEqual(rest, ["same-origin", "no-store", "nosniff", undefined]);
  }
  const [script] = (await send(link)).body.match(/\/assets\/\w+\/js\/atlas.js/);
  assert.match((await send(origin + script)).headers["cache-control"], /immutable/);

  await w.run(["open", "--browser", "ide"], { env: { TERM_PROGRAM: "vscode", BROWSER: `sh -c 'echo $0 > ticket'` } });
  const ticket = w.read("ticket").trim();
  assert.ok(!ticket.includes(secret));
  assert.ok((await send(ticket)).headers.location.startsWith(`/s/${secret}/`));
  assert.equal((await send(ticket)).status, 401);

  for (const entry of fs.readdirSync(w.state, { withFileTypes: true }).filter((entry) => entry.isFile())) {
    assert.ok(!fs.readFileSync(`${w.state}/${entry.name}`).includes(secret), entry.name);
  }
});

test("a plain link opens only in a browser that holds the secret, and never in a frame", async (t) => {
  const { link, origin, room } = await withRoom(t);
  const page = await visit(t, origin + room);
  await page.getByText("convene open", { exact: true }).waitFor();
  const owner = await page.context().newPage();
  await owner.goto(link);
  await page.getByText("private-words").waitFor();

  await owner.goto(await otherSite(t, `<iframe src="${origin}${room}"></iframe>`), { waitUntil: "networkidle" });
  assert.match(await owner.frameLocator("iframe").locator("h1").innerText(), /does not open/);
});

test("the atlas works in an editor's cross-site, sandboxed frame", async (t) => {
  const { link } = await withRoom(t);
  const sandbox = "allow-scripts allow-forms allow-same-origin";
  const page = await visit(
    t,
    await otherSite(t, `<iframe sandbox="${sandbox}" width=900 height=700 src="${link}"></iframe>`),
  );
  const frame = page.frameLocator("iframe");
  await say(frame, "@a hi");
  await cards(frame, "a", "success").getByText("Hello from the mock.").waitFor();
  await frame.getByRole("link", { name: "Agents", exact: true }).click();
  await frame.getByRole("heading", { name: "Coding CLIs" }).waitFor();
});

test("an answer made of script, onerror and javascript: stays text, streamed or reloaded", async (t) => {
  const { w, link, origin } = await withRoom(t);
  const tags = ["<script>window.ran = 1</script>", '<img src=x onerror="window.ran = 1">'];
  const markdown = [
    "[click](javascript:window.ran=1)",
    `![pixel](${w.mock.url}/pixel.png)`,
    `\`\`\`html\n${tags[1]}\n\`\`\``,
  ];
  w.mock.script = () => [...tags, ...markdown].join("\n\n");
  await w.ok("chat", "open", "plan", "--title", tags[1]);
  const page = await (await profile(t)).newPage();
  const elsewhere = [];
  page.on("request", (request) => request.url().startsWith(origin) || elsewhere.push(request.url()));
  await page.goto(link);
  await say(page, `@a ${tags[1]}`);
  for (const load of [() => {}, () => page.reload()]) {
    await load();
    const card = cards(page, "a", "success");
    const shown = await card.innerText();
    for (const text of [...tags, "click (javascript:window.ran=1)"]) assert.ok(shown.includes(text), text);
    assert.equal(await page.locator("body :is(script, img, [onerror], [href^='javascript' i])").count(), 0);
    assert.equal(await card.getByRole("link", { name: "pixel" }).getAttribute("rel"), "noreferrer");
    assert.deepEqual([await page.evaluate(() => window.ran), elsewhere], [undefined, []]);
  }
});
