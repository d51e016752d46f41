// A world whose Convene is bound by file permissions, as its users' is. Root would pass every such test by ignoring them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { BINARY, which, world } from "./world.js";

const NOBODY = 65534;

/** The command that drops root's powers before it runs its arguments, and the user that it leaves, if another. */
function wayDown() {
  if (process.getuid() !== 0) return { prefix: "" };
  // When an ordinary user runs the suite, its namespace only calls that user root, and has no other to become.
  const idsInNamespace = Number(fs.readFileSync("/proc/self/uid_map", "utf8").trim().split(/\s+/)[2]);
  if (idsInNamespace <= NOBODY) return { prefix: `${which("setpriv")} --bounding-set=-all --inh-caps=-all` };
  return { prefix: `${which("setpriv")} --reuid=${NOBODY} --regid=${NOBODY} --clear-groups`, user: NOBODY };
}

/**
 * Nothing in it depends on a file outside it, since that user may not be able to reach the repository.
 * Its `claude` answers at once and does nothing. `w.shell(script, folder)` runs a script as the user.
 */
export async function unprivilegedWorld(t) {
  const w = await world(t, { clis: [] });
  const { prefix, user } = wayDown();
  const binary = `${w.root}/convene`;
  try {
    fs.linkSync(BINARY, binary);
  } catch {
    fs.copyFileSync(BINARY, binary);
  }
  const script = (name, body) => {
    fs.rmSync(`${w.root}/bin/${name}`, { force: true });
    fs.writeFileSync(`${w.root}/bin/${name}`, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
    return `${w.root}/bin/${name}`;
  };
  w.binary = script("convene", `exec ${prefix} ${binary} "$@"`);
  const answer = { type: "result", is_error: false, result: "Done.", session_id: "stand-in" };
  script("claude", `cat > /dev/null; echo '${JSON.stringify(answer)}'`);
  for (const tool of ["chmod", "rm"]) fs.symlinkSync(which(tool), `${w.root}/bin/${tool}`);
  const shell = script("shell", `exec ${prefix} sh -ec "$1"`);
  w.shell = (commands, cwd = w.project) => execFileSync(shell, [commands], { cwd, env: w.env, encoding: "utf8" });

  if (user) {
    execFileSync("chown", ["-R", `${user}:${user}`, w.home, w.project, `${w.root}/tmp`]);
    fs.chownSync(w.root, user, user);
  }
  w.leaving.push(() => execFileSync("chmod", ["-R", "u+rwX", w.root]));
  w.shell("git config --global user.name Test; git config --global user.email test@example.invalid");
  assert.throws(
    () => w.shell("mkdir -m 500 locked; touch locked/file 2> /dev/null", w.home),
    "permissions are ignored",
  );
  return w;
}
