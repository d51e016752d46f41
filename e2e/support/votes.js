// A world of cheap seats, and a script that casts their ballots.
import { until, world } from "./world.js";

export const packetOf = ({ prompt }) => JSON.parse(prompt.match(/^\{"schema_version".*$/m)?.[0] ?? "null");

export function ballot(option_id, reasoning = "It is safer.") {
  return `I have read the code.\n\n${JSON.stringify({ ballot: { decision: "vote", option_id, confidence: "high", reasoning } })}`;
}

/**
 * Seats ash, birch and cedar call the mock directly. `w.replies` has a reply for "ROUND seat" or for a seat; the rest
 * vote for outbox. `w.turns()` lists the calls so far in the first form.
 */
export async function voteWorld(t) {
  const w = await world(t, { clis: [] });
  const seats = "ash,birch,cedar";
  for (const name of seats.split(",")) w.apiAgent(name);
  const nameOf = (request) => `${packetOf(request)?.round} ${request.body.model}`;
  w.replies = {};
  w.mock.script = (request) => {
    const reply = w.replies[nameOf(request)] ?? w.replies[request.body.model] ?? ballot("outbox");
    return typeof reply === "function" ? reply(request) : reply;
  };
  w.turns = () => w.mock.requests.map(nameOf).sort();
  const usual = { seats, options: "outbox,queue,log", quorum: "2/3", rounds: 1, "max-attempts": 3, deadline: "10m" };
  /** `policy` replaces flags by name; `true` is a bare flag, and `null` leaves one out. */
  w.flags = (policy) =>
    Object.entries({ question: "Queue or outbox?", ...usual, "text-only-consent": seats, ...policy })
      .filter(([, value]) => value !== null)
      .flatMap(([name, value]) => (value === true ? [`--${name}`] : [`--${name}`, `${value}`]));
  w.vote = (policy) => w.run(["deliberate", ...w.flags(policy)]);
  /** Waits until this many attempts of the newest vote have finished, and this many calls were made. */
  w.reach = (finished, calls) =>
    until(async () => {
      // The calls come first: until they are made, the newest vote may be an earlier one.
      if (w.turns().length !== calls) return false;
      const [status] = (await w.ok("deliberate", "list")).deliberations;
      return status?.projection.physical_attempts.finished === finished && status.run_id;
    }, `${finished} attempts`);
  return w;
}
