// gemini, opencode and kimi on each transport, with the tiers that hold there.
import { world } from "./world.js";

const EVERY_TIER = ["read-only", "safe-edit", "yolo"];

export const ROUTES = [
  { cli: "gemini", transport: "subprocess", tiers: EVERY_TIER },
  { cli: "gemini", transport: "acp", tiers: ["yolo"] },
  { cli: "opencode", transport: "subprocess", tiers: ["read-only", "yolo"] },
  { cli: "opencode", transport: "acp", tiers: EVERY_TIER },
  { cli: "kimi", transport: "subprocess", tiers: ["read-only", "yolo"] },
  { cli: "kimi", transport: "acp", tiers: EVERY_TIER },
];

/** A world with an agent named for each tier. `ask` dispatches one, with the consent that opencode's yolo needs. */
export async function onRoute(t, { cli, transport }, body = "") {
  const w = await world(t, { clis: [cli] });
  for (const permission of EVERY_TIER) w.agent(permission, { "run-agent": cli, permission, transport }, body);
  w.env.CONVENE_TRUST_PROJECT = "1";
  const lane = (tier) => (cli === "opencode" && tier === "yolo" ? ["--isolated-lane"] : []);
  return { w, ask: (tier, prompt, ...more) => w.dispatch(tier, prompt, ...lane(tier), ...more) };
}
