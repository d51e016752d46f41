// Worlds that are paired: on the suite's loopback, or in network namespaces of their own with a wire that can be cut.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { BINARY, E2E, until, which, world } from "./world.js";

/** As the `skip` of a test, so that the report says why. */
export const NO_NAMESPACES =
  spawnSync("unshare", ["--net", "ip", "link", "add", "type", "veth"]).status !== 0 &&
  "this system lets the tests make no network namespace";

export async function machine(t, name, options) {
  const w = await world(t, { clis: [], ...options });
  w.status = () => w.ok("network", "status");
  w.enable = (bind = "127.0.0.1:0", ...more) => w.ok("network", "enable", "--name", name, "--bind", bind, ...more);
  w.sees = (connected) =>
    until(
      async () => (await w.status()).paired[0].connected === connected,
      `${name}'s link to be ${connected}`,
      60_000,
    );
  /** Replaces what follows the settings that `enable` wrote. */
  w.configure = (more) => {
    const [own] = w.read(`${w.state}/config.toml`).split("# more");
    w.write(`${w.state}/config.toml`, `${own}# more\n${more}\n`);
  };
  w.allow = (agents, more = "") =>
    w.configure(`[network.remote_jobs]
      enabled = true
      allow_peers = ["laptop"]
      allow_roots = ["${w.project}"]
      agents = ${JSON.stringify(agents)}
      ${more}`);
  return w;
}

export async function pair(laptop, box) {
  await laptop.ok("network", "link", (await box.ok("network", "pair")).code);
  await box.sees(true);
}

export async function paired(t, options) {
  const [laptop, box] = [await machine(t, "laptop"), await machine(t, "box", options)];
  await Promise.all([laptop.enable(), box.enable()]);
  await pair(laptop, box);
  return { laptop, box };
}

/** Two machines that are not paired yet. With `areApart`, each has a namespace; otherwise they share one's loopback. */
export async function wired(t, areApart, options) {
  const [laptop, box] = [await machine(t, "laptop"), await machine(t, "box", options)];
  const there = await namespace(t, box);
  const here = areApart ? await namespace(t, laptop) : there;
  here.take(laptop);
  there.take(box);
  const device = areApart ? "wire" : "lo";
  if (areApart) {
    here.ip(`link add wire type veth peer name wire netns ${there.pid}`);
    for (const [i, end] of [here, there].entries()) {
      end.ip(`address add 10.77.0.${i + 1}/24 dev wire`);
      end.ip("link set wire up");
      end.ip("route add 224.0.0.0/4 dev wire");
    }
  }
  const addresses = areApart ? ["10.77.0.1", "0.0.0.0"] : [];
  await Promise.all([laptop.enable(addresses[0]), box.enable(addresses[1])]);
  const wire = {
    cut: () => here.ip(`link set ${device} down`),
    mend: () => here.ip(`link set ${device} up`),
    carried: () => JSON.parse(here.ip(`-json -stats link show ${device}`))[0].stats64.tx.bytes,
    /** Puts another machine where the laptop is. */
    join: here.take,
  };
  return { laptop, box, wire };
}

/** In it, `w`'s mock is at its usual address. */
async function namespace(t, w) {
  const [socket, { port }] = [`${w.root}/mock.sock`, new URL(w.mock.url)];
  const relay = createServer((client) => pipeline(client, connect(port, "127.0.0.1"), client, () => {})).listen(socket);
  const keeper = [process.execPath, `${E2E}/support/namespace.js`, port, socket];
  const holder = spawn("unshare", ["--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...keeper]);
  await once(holder.stdout, "data");
  const { pid } = holder;
  const users = [];
  t.after(() => {
    for (const user of users) user.binary = BINARY;
    holder.stdin.end();
    relay.close();
  });
  const enter = ["--target", `${pid}`, "--net"];
  return {
    pid,
    ip: (words) => execFileSync("nsenter", [...enter, "ip", ...words.split(" ")], { encoding: "utf8" }),
    take(user) {
      users.push(user);
      user.binary = `${user.root}/convene-inside`;
      const script = `#!/bin/sh\nexec ${which("nsenter")} ${enter.join(" ")} "${BINARY}" "$@"\n`;
      fs.writeFileSync(user.binary, script, { mode: 0o755 });
    },
  };
}
