// Runs `convene` as a person sees it, with a terminal for its stdout.
import { execFileSync, spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { BINARY, descendants, isAlive, until, which } from "./world.js";

/** Gives everything that was shown. No word may need quoting. */
export async function onTerminal(w, ...args) {
  const words = [BINARY, ...args];
  const flags = process.platform === "linux" ? ["-qc", words.join(" "), "/dev/null"] : ["-q", "/dev/null", ...words];
  const child = spawn(which("script"), flags, { cwd: w.project, env: w.env, stdio: ["ignore", "pipe", "inherit"] });
  w.children.push(child);
  return (await text(child.stdout)).replaceAll("\r\n", "\n");
}

/** Runs a shell command in tmux, which shows what is on a terminal once its escapes have been obeyed. */
export function inTmux(t, w, command, { columns = 160, rows = 40 } = {}) {
  const options = {
    env: { ...w.env, TERM: "xterm-256color", SHELL: `${w.root}/bin/sh` },
    cwd: w.project,
    encoding: "utf8",
  };
  const socket = `${w.root}/tmux-${w.leaving.length}`;
  const tmux = (...args) => execFileSync(which("tmux"), ["-u", "-S", socket, ...args], options);
  const screen = (...flags) => tmux("capture-pane", "-p", "-J", ...flags);
  tmux("new-session", "-d", "-x", `${columns}`, "-y", `${rows}`, `${command}; cat`);
  w.leaving.push(async () => {
    if (!t.passed) t.diagnostic(screen());
    const started = descendants(Number(tmux("display-message", "-p", "#{pid}")));
    tmux("kill-server");
    await until(() => !started.some(isAlive), "the terminal's programs to end");
  });
  return {
    tmux,
    screen,
    /** The screen, and everything that has scrolled off it. */
    history: (...flags) => screen("-S", "-", ...flags),
    shows: (pattern) => until(() => pattern.test(screen()), `${pattern}`, 60_000),
    type: (line) => tmux("send-keys", line, "Enter"),
  };
}
