//! Shows a repository's history read-only, so that `git status` and `git describe` work, and nothing else of its git
//! folder. The rest may hold credentials, keys and sockets.

use super::{
    Policy,
    layout::{Layout, Mount},
    user_settings,
};
use crate::model::Result;
use std::{
    fs,
    path::{Path, PathBuf},
};

/// The entries of a git folder that reading commands need.
const HISTORY: [&str; 10] =
    ["HEAD", "commondir", "gitdir", "index", "info", "objects", "packed-refs", "refs", "reftable", "shallow"];

/// The settings that say how a repository is stored, in lower case. An empty key stands for the whole section.
const KEPT_SETTINGS: [(&str, &str); 12] = [
    ("core", "autocrlf"),
    ("core", "bare"),
    ("core", "eol"),
    ("core", "filemode"),
    ("core", "ignorecase"),
    ("core", "precomposeunicode"),
    ("core", "repositoryformatversion"),
    ("core", "sparsecheckout"),
    ("core", "sparsecheckoutcone"),
    ("core", "symlinks"),
    ("core", "worktree"),
    ("extensions", ""),
];

/// `found` lists each `.git` in the writable folders.
pub fn protect(layout: &mut Layout, policy: &Policy, found: &[PathBuf]) -> Result<()> {
    for folder in policy.git_folders.iter().filter_map(|folder| folder.canonicalize().ok()) {
        show_history(layout, &folder, policy)?;
        if !policy.hides_history && !layout.is_under_writable(&folder) {
            // A clone that was made with `--reference` borrows objects from these folders.
            for lender in user_settings::read(&folder.join("objects/info/alternates")).unwrap_or_default().lines() {
                layout.show(&folder.join("objects").join(lender));
            }
        }
    }
    for entry in found {
        if entry.is_dir() {
            show_history(layout, entry, policy)?;
        } else {
            layout.set(entry, Mount::ReadOnly);
        }
    }
    Ok(())
}

/// No link is followed, since an agent may have made the folder.
fn show_history(layout: &mut Layout, folder: &Path, policy: &Policy) -> Result<()> {
    layout.set(folder, Mount::HiddenFolder);
    if policy.hides_history {
        return Ok(());
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        let name = entry.file_name().to_string_lossy().into_owned();
        if kind.is_file() && (name == "config" || name == "config.worktree") {
            let text = user_settings::read(&entry.path()).unwrap_or_default();
            layout.redact(&entry.path(), &storage_settings(&text), may_hold_secret(&text))?;
        } else if kind.is_dir() && name == "modules" {
            show_submodules(layout, &entry.path(), policy)?;
        } else if (kind.is_dir() || kind.is_file()) && (HISTORY.contains(&&*name) || name.starts_with("sharedindex.")) {
            layout.set(&entry.path(), Mount::ReadOnly);
        }
    }
    Ok(())
}

/// A submodule's name may have slashes in it, so its git folder can be at any depth.
fn show_submodules(layout: &mut Layout, folder: &Path, policy: &Policy) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        if entry.path().join("HEAD").is_file() {
            show_history(layout, &entry.path(), policy)?;
        } else {
            show_submodules(layout, &entry.path(), policy)?;
        }
    }
    Ok(())
}

/// The lines of a git configuration that [`KEPT_SETTINGS`] names.
fn storage_settings(config: &str) -> String {
    let mut kept = String::new();
    let mut section = String::new();
    for line in config.lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            section = header.split(']').next().unwrap_or_default().trim().to_lowercase();
            continue;
        }
        let key = line.split('=').next().unwrap_or_default().trim().to_lowercase();
        let is_kept = KEPT_SETTINGS.iter().any(|kept| kept.0 == section && (kept.1.is_empty() || kept.1 == key));
        if is_kept && !line.is_empty() {
            kept.push_str(&format!("[{section}]\n\t{line}\n"));
        }
    }
    kept
}

/// The names of branches do not count, since one such as `refresh-token` would keep git from working on macOS.
fn may_hold_secret(config: &str) -> bool {
    let names_branch = |line: &str| match line.split_once('=') {
        Some((key, _)) => ["fetch", "merge", "vscode-merge-base"].contains(&key.trim()),
        None => line.starts_with("[branch ") && line.ends_with(']'),
    };
    config.lines().map(str::trim).any(|line| !names_branch(line) && user_settings::may_hold_secret(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_branch_is_no_secret() {
        let branch = "[branch \"refresh-token\"]\n\tmerge = refs/heads/refresh-token\n";
        assert!(!may_hold_secret(branch));
        assert!(may_hold_secret(&format!("{branch}\tremote = https://me:x@example.invalid/a\n")));
    }

    #[test]
    fn only_the_settings_about_storage_are_kept() {
        let config = "[Core]\r\n\tfileMode = true\r\n\tsshCommand = sshpass -p secret ssh\n\
                      [remote \"origin\"]\n\turl = https://me:secret@example.invalid/a\n\
                      [http]\n\textraheader = secret\n[extensions]\n\tobjectformat = sha256\n";
        assert_eq!(storage_settings(config), "[core]\n\tfileMode = true\n[extensions]\n\tobjectformat = sha256\n");
    }
}
