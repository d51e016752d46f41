//! Proposes the commands of a folder with a `package.json`.

use super::{Proposal, folder::Folder};
use serde_json::Value;

const MANIFEST: &str = "package.json";

struct Manager {
    name: &'static str,
    lock_files: &'static [&'static str],
    /// Installs exactly what the lock file says.
    frozen_install: &'static str,
    /// Installs where there is no lock file.
    install: &'static str,
}

/// Of several lock files, the first in this order counts. A stray `npm install` often leaves npm's beside the real one.
const MANAGERS: [Manager; 4] = [
    Manager {
        name: "pnpm",
        lock_files: &["pnpm-lock.yaml"],
        frozen_install: "pnpm install --frozen-lockfile",
        install: "pnpm install --no-frozen-lockfile",
    },
    Manager {
        name: "yarn",
        lock_files: &["yarn.lock"],
        frozen_install: "yarn install --frozen-lockfile",
        install: "yarn install --no-lockfile",
    },
    Manager {
        name: "bun",
        lock_files: &["bun.lock", "bun.lockb"],
        frozen_install: "bun install --frozen-lockfile",
        install: "bun install",
    },
    NPM,
];
const NPM: Manager = Manager {
    name: "npm",
    lock_files: &["package-lock.json", "npm-shrinkwrap.json"],
    frozen_install: "npm ci",
    install: "npm install --no-package-lock",
};
/// Yarn 2 and later, which has other flags.
const YARN_BERRY: Manager = Manager {
    name: "yarn",
    lock_files: &["yarn.lock"],
    frozen_install: "yarn install --immutable",
    install: "yarn install --no-immutable",
};

pub(super) fn propose(folder: &Folder) -> Option<Proposal> {
    let Ok(package) = serde_json::from_str::<Value>(&folder.text(MANIFEST)) else {
        let note = format!("{MANIFEST} is not valid JSON, so it was left out.");
        return Some(Proposal { notes: vec![note], ..Proposal::default() });
    };
    let manager = manager_of(folder, package["packageManager"].as_str().unwrap_or_default());
    let mut proposal = Proposal::of(manager.name);
    if manager.lock_files.iter().any(|name| folder.has_lock(name, MANIFEST)) {
        proposal.setup.push(manager.frozen_install.into());
    } else {
        proposal.setup.push(manager.install.into());
        proposal
            .notes
            .push("Git has no lock file for package.json, so a worktree may get other versions than yours.".into());
    }

    let script = package["scripts"]["test"].as_str().unwrap_or_default();
    if is_placeholder(script) {
        proposal.notes.push(format!("{MANIFEST} has no `test` script that tests anything."));
        return Some(proposal);
    }
    // `bun test` is bun's own runner, and not the script.
    let run = if manager.name == "bun" { "bun run test".to_owned() } else { format!("{} test", manager.name) };
    // Without this variable, these runners wait for files to change.
    let watches_by_default = script.contains("react-scripts test") || script.contains("craco test");
    proposal.check.push(if watches_by_default { format!("CI=true {run}") } else { run });
    if script.split_whitespace().any(|word| ["--watch", "--watchAll"].contains(&word)) {
        proposal.notes.push("The `test` script watches for changes, so it would never end. Name another check.".into());
    }
    Some(proposal)
}

/// `declared` is the manifest's `packageManager`, such as `yarn@4.1.0`.
fn manager_of(folder: &Folder, declared: &str) -> &'static Manager {
    let (name, version) = declared.split_once('@').unwrap_or((declared, ""));
    let by_name = MANAGERS.iter().find(|manager| manager.name == name);
    let by_lock_file = MANAGERS.iter().find(|manager| manager.lock_files.iter().any(|file| folder.has(file)));
    let manager = by_name.or(by_lock_file).unwrap_or(&NPM);
    if manager.name != "yarn" || version.starts_with("1.") {
        return manager;
    }
    let is_berry = name == "yarn" || folder.has(".yarnrc.yml") || folder.text("yarn.lock").contains("\n__metadata:");
    if is_berry { &YARN_BERRY } else { manager }
}

/// Whether a script only prints and exits, as the one that `npm init` writes does.
fn is_placeholder(script: &str) -> bool {
    let mut programs = script.split(['&', ';', '|']).filter_map(|command| command.split_whitespace().next());
    programs.all(|program| ["echo", "exit", "true", "false", ":"].contains(&program))
}
