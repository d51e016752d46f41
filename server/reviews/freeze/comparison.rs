//! The files that differ between the two trees of a change, with renames found.

use super::{objects::ObjectStore, tree::Tree};
use crate::{
    host::git::trees::{self, Entry},
    model::Result,
    reviews::{
        change::{ChangeKind, Omission},
        diff::Line,
    },
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

pub struct Comparison {
    pub base: Arc<Tree>,
    /// Each file by its path after the change, or before it if the file is deleted.
    pub files: BTreeMap<PathBuf, FilePair>,
}

/// A changed file's two versions. A side that lacks it is `None`.
pub struct FilePair {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub renamed_from: Option<PathBuf>,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// What is known of a file whose change the trees do not hold.
    pub outside: Option<OutsideTrees>,
}

/// A changed file whose change is in neither tree.
pub struct ListedFile {
    pub path: PathBuf,
    /// With none, the kind follows from whether the base has the file.
    pub kind: Option<ChangeKind>,
    pub renamed_from: Option<PathBuf>,
    pub outside: OutsideTrees,
}

pub enum OutsideTrees {
    /// The file was never read, for this reason.
    Withheld(Omission),
    /// The lines of a diff that does not fit the code.
    Lines(Vec<Line>),
}

impl Comparison {
    pub async fn of(store: &ObjectStore, base_tree: &str, head_tree: &str) -> Result<Self> {
        let command = ["diff-tree", "-r", "-z", "-M", "-l1000", "--ignore-submodules=none", base_tree, head_tree];
        let (base, listing) = tokio::try_join!(Tree::list(store, base_tree), async {
            match store.git.run(command).await {
                Ok(listing) => Ok(listing),
                // Finding an edited file under a new name takes contents, which a partial clone may lack.
                Err(_) => store.git.run(command.map(|word| if word == "-M" { "-M100%" } else { word })).await,
            }
        })?;
        Ok(Self { base, files: parse_raw_diff(&listing).into_iter().map(|file| (file.path.clone(), file)).collect() })
    }

    pub fn include(&mut self, listed: Vec<ListedFile>) {
        for ListedFile { path, kind, renamed_from, outside } in listed {
            let old = self.base.get(&path);
            let kind = kind.unwrap_or(if old.is_some() { ChangeKind::Modified } else { ChangeKind::Added });
            let pair = FilePair { path: path.clone(), kind, renamed_from, old, new: None, outside: None };
            self.files.entry(path).or_insert(pair).outside = Some(outside);
        }
    }

    /// Every path that the change adds, edits or removes.
    pub fn touched(&self) -> impl Iterator<Item = &Path> {
        self.files.values().flat_map(FilePair::names)
    }
}

impl FilePair {
    /// The file's path, and the one that it had if it was renamed.
    pub fn names(&self) -> impl Iterator<Item = &Path> {
        [Some(self.path.as_path()), self.renamed_from.as_deref()].into_iter().flatten()
    }

    pub fn old_path(&self) -> &Path {
        self.renamed_from.as_deref().unwrap_or(&self.path)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.old.iter().chain(&self.new)
    }

    pub fn has_same_contents(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if old.object == new.object)
    }
}

impl ListedFile {
    pub fn withheld(path: PathBuf, omission: Omission) -> Self {
        Self { path, kind: None, renamed_from: None, outside: OutsideTrees::Withheld(omission) }
    }
}

/// Reads the output of a diff command with `--raw -z`.
pub fn parse_raw_diff(listing: &[u8]) -> Vec<FilePair> {
    let mut files = Vec::new();
    let mut records = trees::records(listing);
    while let (Some(header), Some(first)) = (records.next(), records.next()) {
        let header = String::from_utf8_lossy(header);
        let words: Vec<&str> = header.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old, new, status] = words[..] else { continue };
        let mut file = FilePair {
            path: trees::to_path(first),
            kind: ChangeKind::Modified,
            renamed_from: None,
            old: Entry::from_listing(old_mode, old),
            new: Entry::from_listing(new_mode, new),
            outside: None,
        };
        if file.old.is_none() {
            file.kind = ChangeKind::Added;
        } else if file.new.is_none() {
            file.kind = ChangeKind::Deleted;
        } else if status.starts_with('R')
            && let Some(second) = records.next()
        {
            file.kind = ChangeKind::Renamed;
            file.renamed_from = Some(std::mem::replace(&mut file.path, trees::to_path(second)));
        }
        files.push(file);
    }
    files
}
