// Holds a network namespace open, and joins a port of its loopback to a Unix socket. It ends with its stdin.
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const [port, socket] = process.argv.slice(2);
createServer((client) => pipeline(client, connect(socket), client, () => {})).listen(Number(port), "127.0.0.1", () =>
  console.log("ready"),
);
process.stdin.resume().on("end", () => process.exit());
