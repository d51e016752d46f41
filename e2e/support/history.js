// Gives a world one of everything that Convene stores.
import { question, session } from "./bridge.js";
import { asShown, SYNTHESIS, stageOf } from "./councils.js";
import { line, sha256, taskFile, writeJson } from "./documents.js";
import { commit, git, shellAgent } from "./repository.js";
import { answer, BUG, NAN } from "./reviews.js";
import { ballot, packetOf } from "./votes.js";

/** Gives, by its path in the atlas, words that each page must show. */
export async function makeHistory(w) {
  for (const name of ["ash", "birch", "cedar"]) w.apiAgent(name);
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  w.mock.script = (request) =>
    packetOf(request)
      ? ballot("outbox", "Medlar is safer.")
      : ({ review: asShown(request), chair: SYNTHESIS }[stageOf(request)] ?? "Quince, 한글.");
  const made = async (words, ...more) => new URL((await w.ok(...words.split(" "), ...more)).url).pathname;
  const seats = "--seats ash,birch --text-only-consent ash,birch --options outbox,queue --quorum all";
  const pages = {
    [await made("chat open plan --participants ash,birch")]: "Quince, 한글.",
    [await made("council --question Why? --members ash,birch --chairman cedar --rounds 2")]: "Use an outbox",
    [await made(`deliberate --question Which? ${seats} --rounds 1 --max-attempts 2 --deadline 10m`)]:
      "Medlar is safer.",
    [await made("manifest", writeJson(w, "m.json", [{ id: "loquat", agent: "ash", prompt: "One." }]))]: "loquat",
    [await made("swarm create night --tasks", taskFile(w, ["parser"]))]: "w1",
    [`/jobs/${(await w.dispatch("ash", "Sloe.")).job_id}`]: "Sloe.",
  };
  await w.ok("chat", "say", "plan", "--message", "@all Queue or outbox?");
  await line(w, "swarm register night --worker w1");
  await line(w, `swarm claim night --worker w1 --task-id parser --request-sha256 ${sha256("parser")}`);
  const ann = await session(w, "ann");
  await ann.send("bob", "Damson, unread.");
  await ann.call("ask_owner", question());
  await ann.next({ from: (await ann.call("dispatch", { agent: "ash", prompt: "Rowan." })).match(/\w+-job-\w+/)[0] });
  await ann.client.close();
  const review = await makeReview(w);
  const implementation = await makeImplementation(w);
  const [project] = (await w.link()).match(/\/projects\/\w+/);
  return {
    ...pages,
    [review]: "Callers always pass one.",
    [implementation]: "Grafted the pear.",
    [`${project}/peers`]: "Damson, unread.",
    [`${project}/waiting`]: "Where do order events go?",
    [`${project}/decisions`]: "Which",
    [`${project}/search?q=medlar`]: "Which?",
  };
}

/** Reviews a document, and dismisses one of the findings. Gives the path of the review's page. */
async function makeReview(w) {
  const earlier = w.mock.script;
  w.mock.script = () => answer(BUG, NAN);
  w.write("plan.md", "Add a discount.\n");
  const { url } = await w.ok("review", "--file", "plan.md", "--reviewers", "ash", "--no-verify", "--fail-on", "never");
  await w.ok("review", "dismiss", "f2", "--reason", "Callers always pass one.");
  w.mock.script = earlier;
  return new URL(url).pathname;
}

/** Takes a task to a branch, and discards that. Gives the path of the implementation's page. */
async function makeImplementation(w) {
  const earlier = w.mock.script;
  w.mock.script = () => answer();
  shellAgent(w);
  commit(w);
  git(w, "config", "user.name", "Owner");
  git(w, "config", "user.email", "owner@example.invalid");
  const task = "touch pear; echo Grafted the pear.";
  const { url } = await w.ok("implement", task, "--check", "true", "--reviewers", "ash");
  await w.ok("implement", "discard");
  w.mock.script = earlier;
  return new URL(url).pathname;
}
