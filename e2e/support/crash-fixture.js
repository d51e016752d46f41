// What e2e/fixtures/make.js and the upgrade tests share: the world in which a released Convene was killed at work.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { gate } from "../mock/server.js";
import { asShown, SYNTHESIS, stageOf } from "./councils.js";
import { ballot, packetOf } from "./votes.js";
import { isAlive, until, world } from "./world.js";

// A finished turn is reused only if its folder and its model's address are the same, so these two never change.
const ROOT = "/var/tmp/convene-fixture";
const PORT = 18310;

/** Waits until no other run of the tests uses the folder, and makes it. */
async function takeRoot() {
  const owner = `${ROOT}/owner.pid`;
  function take() {
    try {
      if (fs.existsSync(owner) && !isAlive(Number(fs.readFileSync(owner)))) fs.rmSync(ROOT, { recursive: true });
      fs.mkdirSync(ROOT);
    } catch (error) {
      if (["EEXIST", "ENOENT"].includes(error.code)) return false;
      throw error;
    }
    fs.writeFileSync(owner, `${process.pid}`);
    return true;
  }
  await until(take, `${ROOT} to be free`, 180_000);
}

/** Names a request by its run's tag, its stage and its agent, as in "cut review ash". A job is named by its tag alone. */
function nameOf(request) {
  // The instructions may hold another run's tag, in a decision that its vote reached.
  const asked = JSON.stringify(request.body.messages.filter(({ role }) => role !== "system"));
  const tag = asked.match(/\[\[([\w-]+)\]\]/)?.[1];
  const agent = request.body.model;
  if (packetOf(request)) return `${tag} ballot ${agent}`;
  if (tag?.endsWith("council")) return `${tag} ${stageOf(request)} ${agent}`;
  return tag;
}

function replyTo(request) {
  if (packetOf(request)) return ballot("outbox");
  return { review: asShown(request), chair: SYNTHESIS }[stageOf(request)] ?? `Answer of ${nameOf(request)}.`;
}

/**
 * Every prompt in this world has a tag, such as `[[cut-council]]`. The requests that `w.held` names are never answered.
 * `w.newCalls()` names the requests since it was last called.
 */
export async function fixtureWorld(t) {
  await takeRoot();
  const w = await world(t, { clis: [], root: ROOT, port: PORT });
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  w.standIn(async ({ firstMessage, print, result }) => {
    const messages = [await firstMessage()];
    const body = JSON.stringify({ model: "claude", messages });
    const response = await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, { method: "POST", body });
    const events = (await response.text()).match(/(?<=^data: ).*/gm).map((event) => JSON.parse(event));
    await print(result(events.map(({ delta }) => delta?.text ?? "").join("")));
    process.exit();
  });
  w.held = [];
  w.mock.script = (request) => (w.held.includes(nameOf(request)) ? { say: ["Half an ans", gate()] } : replyTo(request));
  w.calls = () => w.mock.requests.map(nameOf).sort();
  w.newCalls = () => w.mock.requests.splice(0).map(nameOf).sort();
  return w;
}

/** Puts an archive's project and state folder in place, and gives what its maker noted in `expected.json`. */
export function unpack(w, archive) {
  fs.rmSync(`${w.project}/.git`, { recursive: true });
  execFileSync("tar", ["-xzf", archive, "--no-same-owner", "-C", w.root]);
  return JSON.parse(w.read("../expected.json"));
}

/** Runs each command, and gives its JSON and exit code by the command. */
export async function printAll(w, commands) {
  const printed = {};
  for (const command of commands) {
    const { code, json } = await w.run([...command.split(" "), "--json"]);
    printed[command] = { code, json };
  }
  return printed;
}

/** Gives a vote's exported ledger, after checking that it verifies. */
export async function exportLedger(w, id) {
  const file = `${w.env.TMPDIR}/ledger.jsonl`;
  fs.rmSync(file, { force: true });
  await w.ok("deliberate", "export", id, "--out", file);
  await w.ok("deliberate", "verify", file);
  return w.read(file);
}
