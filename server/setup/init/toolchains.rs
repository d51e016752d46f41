//! The table of the toolchains that are recognised, and the commands of the simple ones.

use super::{Proposal, folder::Folder, node, python};

pub(super) struct Toolchain {
    /// A folder with one of these files may be a project.
    pub manifests: &'static [&'static str],
    /// A folder with one of these is a project of its own, even inside another.
    pub lock_files: &'static [&'static str],
    pub propose: fn(&Folder) -> Option<Proposal>,
}

pub(super) const TOOLCHAINS: [Toolchain; 4] = [
    Toolchain {
        manifests: &["package.json"],
        lock_files: &["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"],
        propose: node::propose,
    },
    Toolchain {
        manifests: &[
            "pyproject.toml",
            "requirements.txt",
            "requirements-dev.txt",
            "setup.py",
            "pytest.ini",
            "manage.py",
        ],
        lock_files: &["uv.lock"],
        propose: python::propose,
    },
    Toolchain { manifests: &["Cargo.toml"], lock_files: &["Cargo.lock"], propose: cargo },
    Toolchain { manifests: &["go.mod"], lock_files: &["go.mod"], propose: go },
];

fn cargo(folder: &Folder) -> Option<Proposal> {
    let manifest: toml::Table = folder.text("Cargo.toml").parse().unwrap_or_default();
    let members = if manifest.contains_key("workspace") { " --workspace" } else { "" };
    Some(Proposal {
        setup: vec!["cargo fetch".into()],
        check: vec![format!("cargo test --offline{members}")],
        ..Proposal::of("cargo")
    })
}

fn go(folder: &Folder) -> Option<Proposal> {
    let mut proposal = Proposal { check: vec!["go test ./...".into()], ..Proposal::of("go") };
    if !folder.has("vendor/modules.txt") {
        proposal.setup.push("go mod download".into());
    }
    Some(proposal)
}

pub(super) fn make(folder: &Folder) -> Option<Proposal> {
    let makefile = folder.text(["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| folder.has(name))?);
    let mut targets = Vec::new();
    for line in makefile.lines().filter(|line| !line.starts_with(['\t', '#'])) {
        // `NAME := value` and `NAME = a:b` set variables.
        if let Some((names, rest)) = line.split_once(':')
            && !names.contains('=')
            && !rest.trim_start_matches(':').starts_with('=')
        {
            targets.extend(names.split_whitespace());
        }
    }
    let target = ["test", "check", "tests"].into_iter().find(|name| targets.contains(name))?;
    Some(Proposal { check: vec![format!("make {target}")], ..Proposal::of("make") })
}
