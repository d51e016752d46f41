// A small Node, Python and Rust project, each with a dependency to set up and a test that fails until `add` is written.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { commit, git } from "./repository.js";
import { E2E, which } from "./world.js";

/** Puts real programs on a world's PATH, by their names. */
function link(w, programs) {
  for (const [name, real] of Object.entries(programs)) fs.symlinkSync(fs.realpathSync(real), `${w.root}/bin/${name}`);
}

const output = (program, ...args) => execFileSync(program, args, { encoding: "utf8" }).trim();

/** `file` with `solution` in it makes the tests pass, `installed` is what set-up makes, and `passed` is in their output. */
export const PROJECTS = {
  Node: {
    file: "add.js",
    solution: "module.exports = (a, b) => a + b;\n",
    installed: "node_modules/answer/index.js",
    passed: /pass 1/,
    make(w) {
      link(w, { npm: which("npm") });
      Object.assign(w.env, { npm_config_offline: "true", npm_config_update_notifier: "false" });
      const dependencies = { answer: "file:vendor/answer" };
      const packages = {
        "": { name: "shop", dependencies },
        "node_modules/answer": { resolved: "vendor/answer", link: true },
        "vendor/answer": { version: "1.0.0" },
      };
      return {
        ".gitignore": "node_modules\n",
        "package.json": JSON.stringify({ name: "shop", scripts: { test: "node --test" }, dependencies }),
        "package-lock.json": JSON.stringify({ name: "shop", lockfileVersion: 3, packages }),
        "vendor/answer/package.json": JSON.stringify({ name: "answer", version: "1.0.0" }),
        "vendor/answer/index.js": "module.exports = 42;\n",
        "add.test.js": 'require("node:assert").equal(require("./add.js")(40, 2), require("answer"));\n',
      };
    },
  },

  Python: {
    file: "add.py",
    solution: "def add(a, b):\n    return a + b\n",
    installed: ".venv/bin/pytest",
    passed: /1 passed/,
    make(w) {
      link(w, { python3: output("python3", "-c", "import sys; print(sys.executable)") });
      const wheels = fs.realpathSync(path.join(E2E, "node_modules/.wheels"));
      Object.assign(w.env, { PIP_NO_INDEX: "1", PIP_FIND_LINKS: wheels, PIP_NO_COMPILE: "0" });
      // Nothing is ignored here, so the virtualenv and pytest's caches must be kept out of the commit in another way.
      return {
        "requirements.txt": "pytest\n",
        "test_add.py": "from add import add\n\ndef test_add():\n    assert add(40, 2) == 42\n",
      };
    },
  },

  Rust: {
    file: "src/add.rs",
    solution: "pub fn add(a: u8, b: u8) -> u8 { a + b }\n",
    installed: "Cargo.lock",
    passed: /1 passed/,
    make(w) {
      const toolchain = `${output("rustc", "--print", "sysroot")}/bin`;
      link(w, { cargo: `${toolchain}/cargo`, rustc: `${toolchain}/rustc`, cc: which("cc"), ld: which("ld") });
      return {
        ".gitignore": "/target\n",
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
        "src/lib.rs": "pub mod add;\n\n#[test]\nfn adds() {\n    assert_eq!(add::add(40, 2), 42);\n}\n",
      };
    },
  },
};

/** Commits one of the projects in a world, whose user has told git their name. */
export function makeProject(w, project) {
  git(w, "config", "--global", "user.name", "Owner");
  git(w, "config", "--global", "user.email", "owner@example.invalid");
  commit(w, project.make(w));
}
