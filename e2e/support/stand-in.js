// What a stand-in for a CLI is given to work with. `World.standIn` runs a test's function in its own process with this.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

export { spawn, spawnSync } from "node:child_process";
export { setTimeout as sleep } from "node:timers/promises";
export { fs };

export const line = (event) => `${JSON.stringify(event)}\n`;
export const delta = (text) =>
  line({ type: "stream_event", event: { type: "content_block_delta", delta: { type: "text_delta", text } } });
export const result = (text) => line({ type: "result", is_error: false, result: text, session_id: "stand-in" });
export const stdin = () => text(process.stdin);
/** Gives the first message on the input, which stays open in a turn that can be steered. */
export async function firstMessage() {
  for await (const line of createInterface(process.stdin)) {
    const { message } = JSON.parse(line);
    if (message) return message;
  }
}
/** Saves the arguments, environment and input to `called.json`, for the test to read. */
export async function record() {
  const called = { args: process.argv.slice(2), env: process.env, input: await stdin() };
  fs.writeFileSync("called.json", JSON.stringify(called));
  return called;
}
export const hang = () => new Promise(() => setInterval(() => {}, 1000));

export async function print(data, stream = process.stdout) {
  await new Promise((written) => stream.write(data, written));
}

/**
 * Leaves running a child, a grandchild that ignores SIGTERM, and an orphan in a session of its own.
 * All hold our stdout. Their pids, and ours, are written to the file `pids`.
 */
export async function leaveProcesses() {
  const start = async (script, options) => {
    const child = spawn("sh", ["-c", script], { stdio: ["ignore", "inherit", "inherit", "pipe"], ...options });
    const [pids] = await once(child.stdio[3], "data");
    child.stdio[3].destroy();
    child.unref();
    return `${pids}`.trim();
  };
  const family = await start("trap '' TERM; sleep 600 & echo $$ $! >&3; wait");
  const orphan = await start("sleep 600 & echo $! >&3", { detached: true });
  fs.writeFileSync("pids.part", `${process.pid} ${family} ${orphan}`);
  fs.renameSync("pids.part", "pids");
}
