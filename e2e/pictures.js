// Makes the pictures in docs/images from today's pages. Run it with `e2e/run pictures.js`. It needs pngquant.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { test } from "node:test";
import { cards, visit } from "./support/browser.js";
import { commit } from "./support/repository.js";
import { answer, BUG, plantBug, SAME_BUG } from "./support/reviews.js";
import { BINARY, E2E, world } from "./support/world.js";

const WINDOW = { viewport: { width: 1440, height: 900 }, reducedMotion: "reduce" };

const QUESTION = "Why do we lose an order event once a week?";
const FOLLOW_UP = "What should we fix first?";
const FIRST_ANSWERS = {
  claude:
    "The event is published **after** the commit, so a restart between the two drops it:\n\n" +
    "```rust\ntx.commit().await?;\n// a restart here loses the event\nbus.publish(event).await?;\n```",
  codex:
    "There are two gaps. `publish` runs after the commit, and it also swallows time-outs at `bus.rs:88`.\n\n" +
    "An outbox would close the first, but it delivers at least once.",
};
const SECOND_ANSWERS = {
  claude: "codex is right about delivery. `charge()` has no idempotency key, so start with a unique index.",
  codex: "1. Add the unique index.\n2. Write events to an outbox.\n3. Return the time-out from `publish`.",
};

/** Saves what the window shows, with a small palette, which makes the file about a third of the size. */
async function save(page, name) {
  await page.mouse.move(0, 0);
  const input = await page.screenshot({ animations: "disabled" });
  execFileSync("pngquant", ["--force", "--strip", "--output", path.join(E2E, `../docs/images/${name}.png`), "-"], {
    input,
  });
}

async function openFromRail(page, name) {
  await page.locator("#rail").getByRole("link", { name }).click();
  await page.getByRole("heading", { name, level: 1 }).waitFor();
}

test("a room and the first page, with the real claude and codex on the mock model", async (t) => {
  const w = await world(t);
  const source = "src/orders/place.rs";
  commit(w, { [source]: "tx.commit().await?;\nbus.publish(event).await?;\n" });
  plantBug(w);
  w.mock.script = ({ from }) => answer(from === "claude" ? BUG : SAME_BUG);
  await w.run(["review"]);

  w.mock.script = ({ from, prompt, afterTool }) => {
    if (prompt.includes(FOLLOW_UP)) return SECOND_ANSWERS[from];
    return afterTool ? FIRST_ANSWERS[from] : { tool: { read: path.join(w.project, source) } };
  };
  await w.ok("ask", "--with", "claude,codex", QUESTION);
  await w.ok("ask", "-c", FOLLOW_UP);

  const page = await visit(t, await w.link(), WINDOW);
  await page.locator("#checkout .lines-added").waitFor();
  await save(page, "home");
  await openFromRail(page, QUESTION);
  await cards(page, "claude", "success").locator(".hljs-comment").waitFor();
  await save(page, "room");
});

test("a review, a council, a vote and an implementation, from the tour", async (t) => {
  const w = await world(t, { clis: [] });
  const tour = spawn(BINARY, ["tour", "--browser", "link"], { cwd: w.project, env: w.env });
  w.children.push(tour);
  const [link] = await once(tour.stdout, "data");
  const page = await visit(t, `${link}`.trim(), WINDOW);
  page.setDefaultTimeout(120_000);

  // The implementation is the tour's last run, so the others are complete once it is ready.
  for (const [name, title, words] of [
    ["implement", "Fix 2 findings", "Ready on branch"],
    ["review", "retry-publish", "Changes needed"],
    ["council", "Should order events", "Dissent"],
    ["ledger", "How are order events", "Approve outbox"],
  ]) {
    await openFromRail(page, title);
    await page.getByText(words).first().waitFor();
    await save(page, name);
  }
  tour.kill("SIGINT");
  await once(tour, "exit");
});
