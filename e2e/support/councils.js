// A world of cheap council members, and a script that plays their parts.
import { until, world } from "./world.js";

export const SYNTHESIS = `## Recommendation
Use an outbox, and make billing idempotent first. Only the outbox closes the gap between the commit and the publish. It needs no new service, and at today's volume a one-second poll is enough.

## Agreed
- The loss is a dual write.
- Consumers must tolerate duplicates.

## Dissent
- Position 2: Polling will not last past the planned marketplace launch.

## Nobody checked
- Whether consumers rely on the order of events.

## Options
- outbox: Write each event to a table, and poll it.
- log-stream: Stream the database log.
- queue: Publish to a durable queue.`;

export function stageOf({ prompt }) {
  if (prompt.includes("The council has ended")) return "follow-up";
  if (prompt.includes("You chair this council")) return "chair";
  return prompt.includes("POSITION: HELD") ? "review" : "position";
}

/** Ranks the others in the order shown. */
export function asShown({ prompt }) {
  const labels = [...prompt.matchAll(/title="Advisor (\w)"/g)].map(([, label]) => label);
  return `All are sound.\n\n**RANKING: ${labels.join(", ")}**\n\nPOSITION: HELD`;
}

export const FAILURE = { status: 400, error: { message: "Segmentation fault" } };

/**
 * Its agents call the mock directly. `w.replies` overrides a reply by "stage agent" or by stage, and `w.turns()` lists
 * the calls so far in that form.
 */
export async function councilWorld(t, members = ["ash", "birch", "cedar"]) {
  const w = await world(t, { clis: [] });
  for (const name of [...members, "oak", "pine"]) w.apiAgent(name);
  w.env.SUMMON_ALLOW_TEXT_ONLY = "1";
  const nameOf = (request) => `${stageOf(request)} ${request.body.model}`;
  const usual = {
    position: ({ body }) => `Idea number ${members.indexOf(body.model)}.`,
    review: asShown,
    chair: SYNTHESIS,
    "follow-up": "It would still hold.",
  };
  w.replies = {};
  w.mock.script = (request) => {
    const reply = w.replies[nameOf(request)] ?? w.replies[stageOf(request)] ?? usual[stageOf(request)];
    return typeof reply === "function" ? reply(request) : reply;
  };
  w.turns = (from = 0) => w.mock.requests.slice(from).map(nameOf).sort();
  w.prompts = (stage) => w.mock.requests.filter((request) => stageOf(request) === stage).map(({ prompt }) => prompt);
  w.convene = (...more) =>
    w.run(["council", "--question", "Queue or outbox?", "--members", members.join(), "--chairman", "oak", ...more]);
  /** Waits until the newest council's stages match, and gives its status. */
  w.reach = (stages) =>
    until(async () => {
      const [status] = (await w.ok("council", "list")).councils;
      return Object.entries(stages).every(([name, state]) => status?.stages[name]?.status === state) && status;
    }, JSON.stringify(stages));
  return w;
}
