// What the rows of the flag table have the mock do, and expect.
import { setTimeout as sleep } from "node:timers/promises";

export const REPORT = "STATUS: DONE\nSUMMARY: s\nFOLLOW-UP: none\nHANDOFF: h";
export const NOT_RUN = { code: 1, attempts: 0, provider_contacted: false };

/** The mock gives these replies in order, and then the last one again. */
export const replies = (w, ...all) => {
  w.mock.requests.length = 0;
  w.mock.script = () => all[w.mock.requests.length - 1] ?? all.at(-1);
};
export const calls = (w) => w.mock.requests.length;
export const tool = (w, call) => {
  w.mock.script = ({ afterTool }) => (afterTool ? "Tried." : { tool: call });
};
/** A word every 100 ms, for `seconds`. */
export const trickle = (seconds) => ({
  say: Array.from({ length: seconds * 10 }, (_, i) => [sleep(i * 100), "a "]).flat(),
});
