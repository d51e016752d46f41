// `review --pr`, `review --post` and `review post`, with the real `gh` against a mock of GitHub.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { startGitHub } from "../mock/github.js";
import { press, visit } from "../support/browser.js";
import { commit, git, shellAgent } from "../support/repository.js";
import { AFTER, answer, BUG, FAILURE, NAN, reviewWorld, SAME_BUG } from "../support/reviews.js";
import { assertFields } from "../support/world.js";

/** The branch with the planted bug is pushed, and is pull request 1. */
async function pullRequestWorld(t, files = {}) {
  const w = await reviewWorld(t);
  commit(w, files);
  const github = await startGitHub(w);
  git(w, "push", "-q", "origin", "main", "discounts");
  return { w, github, pull: github.open({ branch: "discounts" }) };
}

async function assertRefused(running, message) {
  const { code, stdout, stderr } = await running;
  assert.equal(code, 1, stdout + stderr);
  assert.match(stdout + stderr, message);
}

test("a fork's pull request is reviewed and posted without touching the user's repository", async (t) => {
  const w = await reviewWorld(t);
  const github = await startGitHub(w);
  git(w, "push", "-q", "origin", "main", "discounts:refs/pull/1/head");
  const [base, head] = git(w, "rev-parse", "main", "discounts").split("\n");
  git(w, "switch", "-q", "main");
  commit(w, { "later.txt": "The base has moved on.\n" });
  git(w, "push", "-q", "origin", "main");
  git(w, "branch", "-q", "-D", "discounts");
  git(w, "reflog", "expire", "--expire=now", "--all");
  git(w, "prune");
  const branch = "--upload-pack=touch";
  const pull = github.open({ branch, ref: "refs/pull/1/head", owner: "bob", body: "Closes the coupon ticket." });
  const repository = () => [git(w, "for-each-ref"), fs.readdirSync(`${w.project}/.git`, { recursive: true })];
  const before = repository();

  const { code, json, stderr } = await w.review("--pr", "1", "--post");
  assert.equal(code, 3, stderr);
  assertFields(json, { base, head, coverage: { reviewed: ["src/orders.js"] } });
  assert.match(stderr, /Posted to acme\/shop#1: 2 inline comments\.\s+https:\S+\/pull\/1#pullrequestreview-100/);
  assert.match(w.mock.requests[0].all, /Add discounts.*Closes the coupon ticket/);
  assert.deepEqual(repository(), before);
  assertFields(github.posts, [
    {
      commit_id: head,
      event: "COMMENT",
      body: /Changes needed: 1 high, 1 medium.*Left out: 1 rejected finding\.$/s,
      comments: [
        { path: "src/orders.js", line: 3, side: "RIGHT", body: /```suggestion\n {2}for \(let i = 0; i < items/ },
        { line: 6, body: /ash only, confirmed by birch/ },
      ],
    },
  ]);
  assert.doesNotMatch(JSON.stringify(pull), /overflow|127\.0\.0\.1|\/var\/tmp/);

  const shallow = `${w.root}/shallow`;
  git(w, "clone", "-q", "--depth=1", git(w, "remote", "get-url", "origin").trim(), shallow);
  await assertRefused(w.run(["review", "--pr", "1", "--reviewers", "ash"], { cwd: shallow }), /git fetch --unshallow/);
});

test("a finding goes inline only inside GitHub's hunks, and pings nobody", async (t) => {
  const { w, github } = await pullRequestWorld(t, { "a.txt": "a\n", "b.txt": "b\n", "@acme/big.txt": "big\n" });
  github.large = ["@acme/big.txt"];
  const low = { severity: "low", body: "It matters." };
  w.replies["review birch"] = FAILURE;
  w.replies["review ash"] = answer(
    {
      ...NAN,
      line: 5,
      end_line: 6,
      quote: null,
      body: `Ask @bob. ![](https://a.test/x) ${w.project}/a ${w.env.MOCK_KEY}`,
    },
    { ...low, title: "Iterables no longer work", path: "src/orders.js", line: 3, quote: "for (const item of items) {" },
    { ...low, title: "Too big", path: "@acme/big.txt", line: 1 },
  );
  assert.equal((await w.review("--no-verify")).code, 0);

  assertFields(await w.ok("review", "post", "--dry-run"), { took_effect: false, review: { event: "COMMENT" } });
  assert.deepEqual(github.posts, []);
  assertFields(await w.ok("review", "post"), { took_effect: true, in_body: 1, warnings: [] });
  assertFields(github.posts, [
    {
      body: /birch failed \(.*\), and covers nothing.*Too big\n\n`@acme\/big\.txt:1`/s,
      comments: [
        {
          start_line: 5,
          line: 6,
          side: "RIGHT",
          body: /Ask @\u200bbob\. !\\\[\]\(https:\/\/a\.test\/x\) a \\\[secret\]/,
        },
        { line: 3, side: "LEFT" },
      ],
    },
  ]);
  assert.doesNotMatch(JSON.stringify(github.posts), /@bob|dummy-mock-key|Segmentation/);
});

test("nothing is posted twice, whoever asks and whatever crashes", async (t) => {
  const { w, github, pull } = await pullRequestWorld(t);
  await w.review();
  const { review } = await w.ok("review", "post", "--dry-run");
  const forger = { login: "mallory" };
  pull.reviews.push({ user: forger, body: review.body }, { user: null, body: null });
  pull.comments.push(...review.comments.map(({ body }) => ({ user: forger, body })));

  // The server dies after GitHub has stored the review, and before it learns so.
  github.intercept = async (sent) => {
    const created = github.createReview(pull, sent);
    await w.killServer();
    return created;
  };
  await w.run(["review", "post"]);
  github.intercept = () => undefined;
  assertFields(await w.ok("review", "post"), { took_effect: false, already_posted: 2 });
  assertFields(github.posts, [{ comments: [{ line: 3 }, { line: 6 }] }]);

  // The lines move, and a later review has the same bug in other words, and one new finding.
  commit(w, { "src/orders.js": `// Sums up an order.\n${AFTER}` });
  git(w, "push", "-q", "origin", "discounts");
  const comment = { title: "The comment omits discounts", body: "Mention them.", severity: "low" };
  w.replies = { "review ash": answer(SAME_BUG), "review birch": answer({ ...comment, path: BUG.path, line: 1 }) };
  await w.review("--no-verify");
  const both = await Promise.all([w.ok("review", "post"), w.ok("review", "post")]);
  assert.deepEqual(both.map((posted) => posted.took_effect).sort(), [false, true]);
  assertFields(github.posts.slice(1), [{ body: /earlier comments: 1 finding/, comments: [{ line: 1 }] }]);
});

test("a review is posted only on the code that it read", async (t) => {
  const { w, github } = await pullRequestWorld(t);
  w.write("notes.txt", "Not committed yet.\n");
  await assertRefused(w.review("--post"), /uncommitted work.*Commit and push/s);
  assert.deepEqual(w.turns(), []);
  await w.review();
  commit(w);
  git(w, "push", "-q", "origin", "discounts");
  git(w, "switch", "-q", "main");
  const { review } = await w.ok("review", "post", "--dry-run");
  assert.equal(review.commit_id, git(w, "rev-parse", "discounts").trim());

  git(w, "switch", "-q", "discounts");
  await w.review();
  commit(w, { "notes.txt": "Edited.\n" });
  git(w, "push", "-q", "origin", "discounts");
  await assertRefused(w.run(["review", "post"]), /has moved.*convene review --pr 1 --post/s);
  assert.deepEqual(github.posts, []);
});

test("when GitHub refuses, the findings are not lost", async (t) => {
  const { w, github, pull } = await pullRequestWorld(t);
  github.intercept = () => [403, { message: "Resource not accessible by integration" }];
  const { code, json, stderr } = await w.review("--post");
  assert.deepEqual([code, json.verdict], [1, "changes_needed"]);
  assert.match(stderr, /write access.*convene review post/s);

  const refusal = [422, { message: "Unprocessable Entity", errors: ["Diff is too large"] }];
  github.intercept = ({ comments }) => (comments.length > 0 ? refusal : undefined);
  assertFields(await w.ok("review", "post", "--pr", "1"), { in_body: 2, warnings: [/Diff is too large/] });
  assertFields(pull.reviews, [{ body: /`src\/orders\.js:3`/ }]);
});

test("what would keep a review from being posted is said before anything is paid for", async (t) => {
  const { w, github, pull } = await pullRequestWorld(t);
  await assertRefused(w.review("--pr", "7"), /no pull request #7/);
  await assertRefused(w.review("--post", "--file", `${w.project}/src/orders.js`), /document/);
  pull.reviews.push({ user: { login: "ann" }, state: "PENDING", body: "" });
  await assertRefused(w.review("--post"), /pending review/);
  pull.state = "closed";
  await assertRefused(w.review("--post"), /No open pull request.*gh pr create/s);
  git(w, "remote", "remove", "origin");
  await assertRefused(w.review("--pr", "1"), /no git remote on a GitHub host/);
  fs.rmSync(github.logins);
  await assertRefused(w.review("--pr", "1"), /not signed in.*gh auth login/s);
  fs.rmSync(`${w.root}/bin/gh`);
  await assertRefused(w.review("--post"), /`gh`, which is not installed/);
  assert.deepEqual(w.turns(), []);
});

test("an agent cannot post, even if it hides the variable that marks its turn", async (t) => {
  const { w, github } = await pullRequestWorld(t);
  await w.review();
  shellAgent(w);
  const commands = ["review post", "review --reviewers ash --post"];
  const prompt = commands.map((command) => `env -u CONVENE_TURN convene ${command} 2>&1`).join("; ");
  const { result } = await w.dispatch("claude", `${prompt}; true`);
  assert.equal(result.match(/error: An agent cannot post a review/g)?.length, 2, result);
  assert.deepEqual(github.posts, []);
});

test("the review's page posts it", async (t) => {
  const { w, github } = await pullRequestWorld(t);
  const { json } = await w.review();
  const page = await visit(t, await w.link());
  await page.goto(
    await page
      .locator(`a[href$="${json.review_id}"]`)
      .first()
      .evaluate((link) => link.href),
  );
  await press(page, "Post to PR");
  await press(page, "Post it");
  await page.getByText("Posted to pull request #1.").waitFor();
  assertFields(github.posts, [{ comments: [{ line: 3 }, { line: 6 }] }]);
});
