//! Reads the user's own version of the files that a change touches, uncommitted work included.

use super::{
    Git,
    file_state::{FileState, Spelling, parents},
    trees::{self, Difference, Entry, TemporaryIndex},
    unconverted,
};
use crate::{
    host::off_thread,
    model::{Error, Result},
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

pub const ATTRIBUTES_FILE: &str = ".gitattributes";

/// The checkout that a job's changes are applied to.
pub struct UserCheckout {
    pub git: Git,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The commit at which the job began.
    pub start: String,
}

pub struct UserFiles {
    /// The id of a tree that holds those files, any that the user has renamed them to, and the attributes files that
    /// govern them.
    pub tree: String,
    /// Each file's state. It is read before git reads the file, so that any edit which the tree lacks shows as a
    /// different state.
    pub on_disk: BTreeMap<PathBuf, OnDisk>,
    /// Files that are in the tree but not on disk, because the checkout is sparse.
    pub outside_sparse_checkout: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub struct OnDisk {
    pub state: FileState,
    pub spelling: Spelling,
}

impl UserCheckout {
    pub async fn read(&self, change: &[Difference]) -> Result<UserFiles> {
        let mut on_disk = self.read_states(change.iter().map(|file| file.path.clone()).collect()).await?;
        let is_missing = |file: &&Difference| file.old.is_some() && on_disk[&file.path].state == FileState::Absent;
        let missing: BTreeSet<&PathBuf> = change.iter().filter(is_missing).map(|file| &file.path).collect();
        // The entries that git should start from. They tell it a file's mode and line endings where the disk cannot.
        let mut known: BTreeMap<PathBuf, Entry> = BTreeMap::new();
        for file in change {
            if let Some(entry) = file.old.as_ref().or(file.new.as_ref()) {
                known.insert(file.path.clone(), entry.clone());
            }
        }

        // The index is as large as the repository, so it is read only to find out where a missing file went.
        let needs_index = !missing.is_empty() || self.git_dir.join("info/sparse-checkout").exists();
        if !missing.is_empty() {
            let mut names = BTreeSet::new();
            for rename in self.staged_renames().await? {
                if missing.contains(&rename.from) && !on_disk.contains_key(&rename.to) {
                    if let Some(entry) = known.get(&rename.from).cloned() {
                        known.insert(rename.to.clone(), entry);
                    }
                    names.insert(rename.to);
                }
            }
            names.extend(on_disk.into_keys());
            on_disk = self.read_states(names).await?;
        }

        let mut present = Vec::new();
        let mut absent = Vec::new();
        for (path, file) in &on_disk {
            if file.state == FileState::Absent {
                absent.push(path.clone());
            } else {
                present.push(path.clone());
            }
        }
        let skipped = if needs_index { self.skipped_among(&absent).await? } else { BTreeMap::new() };

        let index = TemporaryIndex::empty(&self.git)?;
        let mut entries: Vec<_> = present.iter().filter_map(|path| Some((&**path, known.get(path)?))).collect();
        entries.extend(skipped.iter().map(|(path, entry)| (&**path, entry)));
        index.insert(&entries).await?;
        let known_tree = index.write_tree().await?;
        index.add(&present).await?;
        let mut tree = index.write_tree().await?;
        let edits = trees::diff(&self.git, &known_tree, &tree).await?;
        if unconverted::take_as_they_are(&index, &self.root, &edits).await? {
            tree = index.write_tree().await?;
        }
        Ok(UserFiles { tree, on_disk, outside_sparse_checkout: skipped.into_keys().collect() })
    }

    /// The files that the user has renamed since the job began, as far as their index knows.
    async fn staged_renames(&self) -> Result<Vec<trees::Rename>> {
        let command = ["diff-index", "--cached", "-z", "-M", "--name-status", "--diff-filter=R", &self.start];
        Ok(trees::parse_renames(&self.git.run(command).await?))
    }

    /// The index entries of those `absent` files that a sparse checkout leaves out. `absent` must be sorted.
    async fn skipped_among(&self, absent: &[PathBuf]) -> Result<BTreeMap<PathBuf, Entry>> {
        let listing = self.git.run_on(["ls-files", "-z", "-v", "--stage"], absent).await?;
        let mut skipped = BTreeMap::new();
        for file in trees::parse_index(&listing) {
            // To git, a path also matches what is under it.
            if file.tag.eq_ignore_ascii_case(&'S') && absent.binary_search(&file.path).is_ok() {
                skipped.insert(file.path, file.entry);
            }
        }
        Ok(skipped)
    }

    /// Reads these paths and their attributes files.
    async fn read_states(&self, mut paths: BTreeSet<PathBuf>) -> Result<BTreeMap<PathBuf, OnDisk>> {
        let folders: BTreeSet<&Path> = paths.iter().flat_map(|path| parents(path)).chain([Path::new("")]).collect();
        let attributes: Vec<_> = folders.into_iter().map(|folder| folder.join(ATTRIBUTES_FILE)).collect();
        paths.extend(attributes);
        let root = self.root.clone();
        off_thread(move || {
            let mut states = BTreeMap::new();
            for (path, spelling) in spellings(&paths) {
                let state = FileState::read(&root, path, spelling)
                    .map_err(|cause| Error::io("read", &root.join(path), &cause).hint("Nothing was changed."))?;
                states.insert(path.clone(), OnDisk { state, spelling });
            }
            Ok(states)
        })
        .await
    }
}

/// Says how to match each path on disk. Paths that differ only in case must be told apart letter for letter.
fn spellings(paths: &BTreeSet<PathBuf>) -> Vec<(&PathBuf, Spelling)> {
    let folded = |path: &PathBuf| path.to_string_lossy().to_lowercase();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for path in paths {
        *counts.entry(folded(path)).or_default() += 1;
    }
    let spelling = |path| if counts[&folded(path)] > 1 { Spelling::Exact } else { Spelling::Native };
    paths.iter().map(|path| (path, spelling(path))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_differ_in_case_alone_are_matched_exactly() {
        let paths = ["README.md", "Readme.md", "other.md"].map(PathBuf::from).into();
        let found: Vec<_> = spellings(&paths).into_iter().map(|(_, spelling)| spelling).collect();
        assert_eq!(found, [Spelling::Exact, Spelling::Exact, Spelling::Native]);
    }
}
