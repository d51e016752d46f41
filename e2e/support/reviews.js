// A repository whose branch has a planted bug, cheap reviewers, and a script that plays their parts.
import { commit, git } from "./repository.js";
import { world } from "./world.js";

/** `src/orders.js` on main. */
export const BEFORE = `export function total(items) {
  let sum = 0;
  for (const item of items) {
    sum += item.price * item.count;
  }
  return sum;
}
`;

/** `src/orders.js` on the branch. Its line 3 reads past the end of the list. */
export const AFTER = `export function total(items, discount) {
  let sum = 0;
  for (let i = 0; i <= items.length; i++) {
    sum += items[i].price * items[i].count;
  }
  return sum - sum * discount;
}
`;

/** The planted bug, as one reviewer puts it. */
export const BUG = {
  title: "The loop reads past the end of items",
  body: "With `i <= items.length`, the last pass reads `items[items.length]`, which is undefined, so total() throws.",
  severity: "high",
  path: "src/orders.js",
  line: 3,
  end_line: 3,
  quote: "for (let i = 0; i <= items.length; i++) {",
  suggestion: "  for (let i = 0; i < items.length; i++) {",
};

/** The same bug in other words, with a wrong line and the diff's form of the path. */
export const SAME_BUG = {
  ...BUG,
  title: "Off-by-one: the loop runs past the end of items",
  body: "The loop condition `i <= items.length` makes total() read an undefined item and throw on every call.",
  path: "b/src/orders.js",
  line: 5,
  end_line: 5,
  suggestion: null,
};

/** Another fault, which the verifier confirms. */
export const NAN = {
  title: "A missing discount gives NaN",
  body: "Existing callers pass one argument, so `discount` is undefined and the result is NaN.",
  severity: "medium",
  path: "src/orders.js",
  line: 6,
  quote: "return sum - sum * discount;",
};

/** A false alarm with no place, which the verifier rejects. */
export const FALSE_ALARM = {
  title: "Prices may overflow",
  body: "A large basket could exceed the integer range.",
  severity: "high",
};

export const FAILURE = { status: 400, error: { message: "Segmentation fault" } };

/** A reviewer's answer, as models give it: fenced, after prose. */
export function answer(...findings) {
  const json = JSON.stringify({ findings, files_read: ["src/orders.js"] });
  return `I read the change.\n\n\`\`\`json\n${json}\n\`\`\``;
}

/** The findings that a request asks to have verified, or null if it asks for a review. */
export function toVerify({ prompt }) {
  const line = prompt.split("\n").find((line) => line.startsWith('{"verify":'));
  return line ? JSON.parse(line).verify : null;
}

/** A verifier's answer, which rejects the false alarm and confirms all else. */
export function verdicts(request) {
  const judge = ({ id, title }) =>
    title === FALSE_ALARM.title
      ? { id, verdict: "rejected", duplicate_of: null, reason: "JavaScript numbers are doubles." }
      : { id, verdict: "confirmed", duplicate_of: null, reason: "I traced it." };
  return JSON.stringify({ verdicts: toVerify(request).map(judge) });
}

/** Commits what the project has to main, and then the bug to the branch `discounts`, which stays checked out. */
export function plantBug(w) {
  commit(w, { "src/orders.js": BEFORE });
  git(w, "switch", "-q", "-c", "discounts");
  commit(w, { "src/orders.js": AFTER });
}

/**
 * The reviewers ash and birch call the mock directly. Both find the bug; ash also finds NAN, and birch the false alarm.
 * So f1 is agreed, f2 rejected and f3 confirmed. `w.replies` overrides a reply by "stage agent" or by stage, where the
 * stages are `review` and `verify`. `w.turns()` lists the calls so far in that form, and `w.review()` runs the command.
 */
export async function reviewWorld(t, { clis = [] } = {}) {
  const w = await world(t, { clis });
  for (const name of ["ash", "birch"]) w.apiAgent(name);
  plantBug(w);
  const stageOf = (request) => (toVerify(request) ? "verify" : "review");
  const nameOf = (request) => `${stageOf(request)} ${request.body.model}`;
  const usual = { "review ash": answer(BUG, NAN), "review birch": answer(SAME_BUG, FALSE_ALARM) };
  w.replies = {};
  w.mock.script = (request) => {
    const [name, stage] = [nameOf(request), stageOf(request)];
    const reply = w.replies[name] ?? w.replies[stage] ?? usual[name] ?? (stage === "verify" ? verdicts : answer(BUG));
    return typeof reply === "function" ? reply(request) : reply;
  };
  w.turns = (from = 0) => w.mock.requests.slice(from).map(nameOf).sort();
  w.review = (...more) => w.run(["review", "--reviewers", "ash,birch", ...more]);
  return w;
}
