// Reads and changes a world's database from outside, with the SQLite of a newer Node than the tests need.
import { execFileSync } from "node:child_process";
import { E2E } from "./world.js";

export function sql(w, statement, ...values) {
  const script = `const [file, sql, ...values] = process.argv.slice(1);
    const db = new (require("node:sqlite").DatabaseSync)(file, { timeout: 10000 });
    console.log(JSON.stringify(db.prepare(sql).all(...values)))`;
  const args = ["--no-warnings", "-e", script, `${w.state}/convene.db`, statement, ...values];
  return JSON.parse(execFileSync(`${E2E}/node_modules/.bin/node`, args));
}
