// The packaged extension, in code-server.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import path from "node:path";
import { test } from "node:test";
import { cards, say, screenshot, visit } from "../support/browser.js";
import { E2E, until, which, world } from "../support/world.js";

test("the pane shows the atlas, follows the theme, takes a selection and a link, and outlives a restart", async (t) => {
  const w = await world(t);
  w.write("place.rs", "fn place(order: Order) {\n    db.commit(order);\n    bus.publish(order);\n}\n");
  await w.ok("chat", "open", "plan", "--title", "Order events", "--participants", "claude,codex");
  await w.ok("chat", "open", "other", "--title", "Another room");
  w.write(
    `${w.root}/editor/User/settings.json`,
    JSON.stringify({
      "workbench.colorTheme": "Default Light Modern",
      "workbench.startupEditor": "none",
      "chat.disableAIFeatures": true,
      "telemetry.telemetryLevel": "off",
      "workbench.secondarySideBar.defaultVisibility": "hidden",
    }),
  );
  const program = process.env.CODE_SERVER;
  const env = { ...w.env, PATH: [path.dirname(program), w.env.PATH, path.dirname(which("dirname"))].join(":") };
  // The editor takes its PATH from a login shell.
  w.write(`${w.home}/.profile`, `export PATH=${w.env.PATH}\n`);
  const data = ["--user-data-dir", `${w.root}/editor`, "--extensions-dir", `${w.root}/extensions`];
  execFileSync(program, [...data, "--install-extension", path.join(E2E, "../editors/vscode/convene.vsix")], { env });
  const quiet = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust", "--disable-proxy"];
  const editor = spawn(program, [...data, ...quiet, "--auth", "none", "--bind-addr", "127.0.0.1:0"], {
    env,
    detached: true,
  });
  // Its launcher is a script, which passes no signal on.
  t.after(() => process.kill(-editor.pid, "SIGKILL"));
  let log = "";
  editor.stdout.on("data", (data) => {
    log += data;
  });
  const address = await until(() => log.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0], "the editor");

  const page = await visit(t, `${address}/?folder=${w.project}`, { isOurs: false });
  async function command(name) {
    await page.locator(".command-center-center").click();
    await page.locator(".quick-input-box input").fill(`>${name}`);
    await page.locator(".quick-input-list").getByText(name).first().click();
  }
  await page.locator(".activitybar").getByRole("tab", { name: "Convene" }).waitFor();
  await page.getByRole("treeitem", { name: "place.rs" }).click();
  await page.locator(".view-lines").getByText("publish").click();
  await page.keyboard.press("Control+a");
  await command("Convene: Send Selection to a Room");
  await page.locator(".quick-input-list").getByText("Order events").click();
  const pane = page.frameLocator("iframe.webview").frameLocator("#active-frame").frameLocator("iframe");
  await pane.getByText("place.rs:1-4").waitFor();
  await say(pane, "@claude What can go wrong?");
  await cards(pane, "claude", "success").waitFor();
  assert.match(w.mock.requests[0].prompt, /bus\.publish/);
  await pane.locator("html[data-theme=light]").waitFor();
  await screenshot(page, "editor-light");

  await command("Preferences: Toggle between Light/Dark Themes");
  await pane.locator("html[data-theme=dark]").waitFor();
  await w.killServer();
  await w.ok("chat", "post", "plan", "--message", "After the restart.");
  await pane.getByText("After the restart.").waitFor();
  await screenshot(page, "editor-dark");

  await command("Terminal: Create New Terminal");
  await page.locator(".xterm").first().click();
  await page.keyboard.type("convene chat open other --chat-browser ide >/dev/null\n");
  await pane.getByRole("heading", { name: "Another room" }).waitFor();
});
