//! Finds the changed files that a vendor's terminal interface would load and run, which a turn never does.
//!
//! It reads the disk and not only the diff, since git ignores many such files, and leaves out what a check made.

use crate::{
    host::{files, git, platform},
    model::{
        path::normalize,
        worktree::{ChangedFile, Worktree},
    },
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// A folder with more entries than this is not searched, and counts as changed.
const ENTRIES_LIMIT: usize = 5000;
const SETTINGS_LIMIT: usize = 1 << 20;

/// What tells whether a file has changed.
pub(super) enum Baseline {
    /// In a worktree, a file has changed if it is in the diff, or differs from the one in the user's checkout.
    Checkout { worktree: Box<Worktree>, changed: Vec<ChangedFile> },
    /// In the user's own folder there is no copy to compare with.
    Time { since_ms: i64 },
}

/// The paths from `top` of the changed files among `loads`, in `cwd` and in each folder above it as far as `top`.
pub(super) fn changed(top: &Path, cwd: &Path, loads: &[String], baseline: &Baseline) -> Vec<String> {
    let mut changed = BTreeSet::new();
    let mut loaded = BTreeSet::new();
    for folder in cwd.ancestors().take_while(|folder| folder.starts_with(top)) {
        for place in loads.iter().map(|name| folder.join(name)).filter(|place| place.symlink_metadata().is_ok()) {
            let Some(files) = files_in(&place) else {
                changed.insert(place);
                continue;
            };
            loaded.extend(files.iter().flat_map(|file| files_named_in(file, folder, top)));
            loaded.extend(files);
        }
    }
    changed.extend(loaded.into_iter().filter(|file| baseline.has_changed(top, file)));
    if let Baseline::Checkout { worktree, changed: diff } = baseline {
        // The diff also has what was deleted, and what lies in other folders.
        let is_loaded = |path: &&String| Path::new(path).ancestors().any(|at| loads.iter().any(|it| at.ends_with(it)));
        let paths = diff.iter().flat_map(|file| file.renamed_from.iter().chain([&file.path]));
        changed.extend(paths.filter(is_loaded).map(|path| top.join(path)));
        changed.extend(stray_repository(worktree));
    }
    changed.iter().map(|file| file.strip_prefix(top).unwrap_or(file).display().to_string()).collect()
}

impl Baseline {
    fn has_changed(&self, top: &Path, file: &Path) -> bool {
        match self {
            Self::Time { since_ms } => [file.metadata(), file.symlink_metadata()]
                .iter()
                .any(|metadata| metadata.as_ref().ok().is_none_or(|it| platform::changed_ms(it) >= *since_ms)),
            Self::Checkout { worktree, changed } => {
                let path = file.strip_prefix(top).unwrap_or(file);
                let digest = |file: &Path| if file.is_file() { files::digest(file).ok() } else { None };
                let now = digest(file);
                now.is_none()
                    || now != digest(&worktree.repo.join(path))
                    || changed.iter().any(|file| Path::new(&file.path) == path)
            }
        }
    }
}

/// The files at or below `place`, through links as the vendor would go. Returns `None` if they cannot all be listed.
fn files_in(place: &Path) -> Option<Vec<PathBuf>> {
    let mut files = Vec::new();
    // A folder named `.env` is a Python environment, which no vendor loads.
    if place.ends_with(".env") && place.is_dir() {
        return Some(files);
    }
    let mut walk = ignore::WalkBuilder::new(place);
    // claude keeps worktrees of its own in its folder.
    walk.standard_filters(false).follow_links(true).filter_entry(|entry| !entry.path().ends_with(".claude/worktrees"));
    for (count, entry) in walk.build().enumerate() {
        let path = entry.ok()?.into_path();
        if count > ENTRIES_LIMIT {
            return None;
        }
        if !path.is_dir() {
            files.push(path);
        }
    }
    Some(files)
}

/// The project's files that a settings file names, such as the script of a hook or of an MCP server.
fn files_named_in(settings: &Path, folder: &Path, top: &Path) -> Vec<PathBuf> {
    let is_settings = settings.extension().is_some_and(|it| it == "json" || it == "jsonc" || it == "toml");
    if !is_settings || !settings.is_file() {
        return Vec::new();
    }
    let text = files::read_text(settings, SETTINGS_LIMIT).unwrap_or_default();
    let mut named = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric() && !"/._-$@+".contains(c)) {
        // A path often begins with a variable that stands for the project's folder.
        let path = if word.starts_with('$') { word.split_once('/').map_or("", |(_, rest)| rest) } else { word };
        let file = normalize(&folder.join(path.trim_start_matches('/')));
        if file.starts_with(top) && file.is_file() {
            named.push(file);
        }
    }
    named
}

/// A `.git` that leads git elsewhere than to the worktree's own folder. Every vendor runs git, whose config can name
/// programs.
fn stray_repository(worktree: &Worktree) -> Option<PathBuf> {
    let link = git::checkout(&worktree.cwd).unwrap_or(&worktree.path).join(".git");
    let text = files::read_text(&link, SETTINGS_LIMIT).unwrap_or_default();
    let target = text.trim().strip_prefix("gitdir: ").map(|target| files::resolved(&worktree.path.join(target)));
    if target == Some(files::resolved(&worktree.git_dir)) { None } else { Some(link) }
}
