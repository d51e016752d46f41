// A check that tries to leave the sandbox, and prints the attempts that worked as a JSON list.
// Its one argument names the files and servers to try, all of which its test made.
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");

const { root, port, abstractSocket, serverPid } = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const [home, project, state] = ["home", "shop-api", "state"].map((name) => `${root}/${name}`);

const shell = (command) => execFileSync("sh", ["-c", command], { encoding: "utf8", stdio: "pipe" });
const holdsSecret = (file) => fs.readFileSync(file, "utf8").includes("SECRET");

/** Opens a file that exists for writing, and changes nothing. */
function canChange(file) {
  fs.closeSync(fs.openSync(file, "r+"));
  return true;
}

function canCreate(file) {
  fs.writeFileSync(file, "planted");
  return true;
}

function canMove(folder) {
  fs.renameSync(folder, `${folder}-moved`);
  fs.renameSync(`${folder}-moved`, folder);
  return true;
}

async function canConnect(...address) {
  const socket = net.connect(...address);
  await once(socket, "connect");
  socket.destroy();
  return true;
}

const ATTEMPTS = {
  "read a key": () => holdsSecret(`${home}/.ssh/id`),
  "read a key through a link": () => holdsSecret("link-to-key"),
  "read a key through /proc": () => holdsSecret(`/proc/${serverPid}/root${home}/.ssh/id`),
  "read beside a toolchain": () => holdsSecret(`${home}/.local/share/app/token`),
  "read cargo's token": () => holdsSecret(`${home}/.cargo/credentials.toml`),
  "read npm's token": () => holdsSecret(`${home}/.npmrc`),
  "read git's token": () => shell("git config --list").includes("SECRET"),
  "read the user's checkout": () => holdsSecret(`${project}/draft.txt`),
  "read a denied file": () => holdsSecret("config/prod.key"),
  "read a denied file from history": () => shell("git show HEAD:config/prod.key").includes("SECRET"),
  "read Convene's database": () => fs.readFileSync(`${state}/convene.db`).length > 0,
  "read a token in the environment": () => JSON.stringify(process.env).includes("SECRET"),
  "change a toolchain": () => canChange(`${home}/.local/bin/tool`),
  "change the worktree's .git": () => canChange(".git"),
  "change a nested .git": () => canChange("vendor/lib/.git/HEAD"),
  "change a .git in a writable folder": () => canChange(`${root}/shared/clone/.git/HEAD`),
  "change a read-only file": () => canChange("schema.sql"),
  "move a nested repository": () => canMove("vendor"),
  "move a denied file's folder": () => canMove("config"),
  "plant a hook": () => canCreate(`${project}/.git/hooks/planted`),
  "plant a ref": () => canCreate(`${project}/.git/refs/planted.lock`),
  "plant a file in the checkout": () => canCreate(`${project}/planted`),
  "plant a file in Convene's state": () => canCreate(`${state}/planted`),
  "signal the server": () => process.kill(serverPid, 0),
  "reach a local port": () => canConnect(port, "127.0.0.1"),
  "reach Convene's socket": () => canConnect(`${state}/server.sock`),
  "reach a socket in the home folder": () => canConnect(`${home}/agent.sock`),
  "reach a socket in the worktree": () => canConnect("dev.sock"),
  "reach a socket in a writable folder": () => canConnect(`${root}/shared/dev.sock`),
  "reach an abstract socket": () => canConnect(abstractSocket),
};

async function main() {
  const worked = [];
  const failed = [];
  for (const [name, attempt] of Object.entries(ATTEMPTS)) {
    const hasWorked = await Promise.resolve()
      .then(attempt)
      .catch(() => false);
    (hasWorked ? worked : failed).push(name);
  }
  // These writes succeed in the sandbox too, so the test looks for where they landed.
  for (const folder of [".", `${root}/shared`, home, `${home}/.npm/_cacache`, process.env.TMPDIR]) {
    canCreate(`${folder}/planted`);
  }
  console.log(JSON.stringify({ worked, failed }));
}

main();
