//! A project's files as a worktree would have them, which is without those that git ignores.

use crate::{
    host::{
        files,
        git::{self, Git},
    },
    model::Env,
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

const SIZE_LIMIT: usize = 16 << 20;
/// How far below the top a project is looked for, as in `services/api`.
const DEPTH: usize = 2;
/// Folders whose manifests are samples or other people's code.
const SKIPPED: [&str; 15] = [
    "benchmarks",
    "demo",
    "doc",
    "docs",
    "example",
    "examples",
    "fixtures",
    "node_modules",
    "samples",
    "templates",
    "test",
    "testdata",
    "tests",
    "third_party",
    "vendor",
];

pub(super) struct Listing {
    root: PathBuf,
    files: BTreeSet<String>,
    untracked: BTreeSet<String>,
}

/// One folder of a [`Listing`]. Its methods take paths from that folder.
pub(super) struct Folder<'a> {
    listing: &'a Listing,
    /// The path from the listing's root, which is empty for the root itself.
    pub path: &'a str,
}

impl Listing {
    pub async fn of(root: &Path, env: &Env) -> Self {
        let tracked = async { Git::new(root, env)?.run(["ls-files", "-z"]).await };
        let (files, tracked) = tokio::join!(git::files(root, env), tracked);
        let tracked = String::from_utf8_lossy(&tracked.unwrap_or_default()).into_owned();
        let tracked: BTreeSet<&str> = tracked.split_terminator('\0').collect();
        let untracked = files.iter().filter(|file| !tracked.contains(file.as_str())).cloned().collect();
        Self { root: root.to_owned(), files: files.into_iter().collect(), untracked }
    }

    pub fn folder<'a>(&'a self, path: &'a str) -> Folder<'a> {
        Folder { listing: self, path }
    }

    /// The folders that have a file with one of these names. Each comes before those inside it.
    pub fn folders_with(&self, names: &[&str]) -> Vec<Folder<'_>> {
        // The shell's `cd` would take a leading hyphen for an option.
        let is_skipped = |part: &str| part.starts_with(['.', '-']) || SKIPPED.contains(&part);
        let mut found = BTreeSet::new();
        for file in &self.files {
            let (folder, name) = file.rsplit_once('/').unwrap_or(("", file));
            if names.contains(&name) && folder.split('/').count() <= DEPTH && !folder.split('/').any(is_skipped) {
                found.insert(folder);
            }
        }
        found.into_iter().map(|path| self.folder(path)).collect()
    }
}

impl<'a> Folder<'a> {
    pub fn has(&self, name: &str) -> bool {
        self.listing.files.contains(&self.path_of(name))
    }

    /// Whether a worktree that has `manifest` will have `lock_file` too. One that was never added to git is not in it.
    pub fn has_lock(&self, lock_file: &str, manifest: &str) -> bool {
        let is_untracked = |name| self.listing.untracked.contains(&self.path_of(name));
        self.has(lock_file) && (!is_untracked(lock_file) || is_untracked(manifest))
    }

    /// The file's text. It is empty if there is no such file, or if it is a link out of the project.
    pub fn text(&self, name: &str) -> String {
        let real = files::resolved(&self.listing.root.join(self.path_of(name)));
        if !self.has(name) || !real.starts_with(&self.listing.root) || !real.is_file() {
            return String::new();
        }
        files::read_text(&real, SIZE_LIMIT).unwrap_or_default()
    }

    /// The files at any depth.
    pub fn files(&self) -> Vec<&'a str> {
        let prefix = self.path_of("");
        self.listing.files.iter().filter_map(|file| file.strip_prefix(&prefix)).collect()
    }

    pub fn contains(&self, inner: &Folder) -> bool {
        inner.path.starts_with(&self.path_of(""))
    }

    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) }
    }
}
