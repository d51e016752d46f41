// Runs `convene` as a person sees it, with a terminal for its stdout.
import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { BINARY, which } from "./world.js";

/** Gives everything that was shown. No word may need quoting. */
export async function onTerminal(w, ...args) {
  const words = [BINARY, ...args];
  const flags = process.platform === "linux" ? ["-qc", words.join(" "), "/dev/null"] : ["-q", "/dev/null", ...words];
  const child = spawn(which("script"), flags, { cwd: w.project, env: w.env, stdio: ["ignore", "pipe", "inherit"] });
  w.children.push(child);
  return (await text(child.stdout)).replaceAll("\r\n", "\n");
}
