//! The private copy of the code that reviewers work in.

mod imports;
mod layout;
mod pool;

pub use pool::prune;

use super::{
    comparison::Comparison,
    content::{FILE_LIMIT, Text},
    denials::Denials,
    names,
    repository::Repository,
};
use crate::{
    host::{
        Home,
        git::{
            history::History,
            trees::{self, Entry},
        },
        off_thread,
    },
    model::{Env, Error, ErrorKind, Result},
    reviews::change::{Change, Selection},
};
use layout::Layout;
use pool::Lease;
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// The folder of a snapshot that holds the base version of each changed file.
pub const BASE_FOLDER: &str = ".convene-review/base";

/// A folder that holds the code after a change. No other review uses it until this is dropped.
pub struct Snapshot {
    lease: Lease,
    repository: Box<Repository>,
    layout: Box<Layout>,
}

impl Snapshot {
    pub async fn open(home: &Home, selection: &Selection, change: &Change, env: &Env) -> Result<Self> {
        let repository = Box::new(Repository::open(home, selection, env).await?);
        let state = repository.state.clone();
        let key = format!("{} {}", change.base_tree, change.head_tree);
        let lease = off_thread(move || Lease::take(&state, &key)).await?;
        let filled = async {
            let (layout, tree) = Box::pin(plan(&repository, change)).await?;
            Box::pin(lease.fill(&repository.store, &tree)).await?;
            Ok(layout)
        };
        match filled.await {
            Ok(layout) => Ok(Self { lease, repository, layout }),
            Err(error) => Err(explain(&repository, change, error).await),
        }
    }

    pub fn root(&self) -> &Path {
        self.lease.root()
    }

    /// The history of the real repository up to the change's base, if it has one. The change's own commits are left
    /// out, since they may hold more than the change does, such as a secret that a later one removed.
    pub fn history(&self, change: &Change) -> Option<History> {
        let Repository { git, top, .. } = &*self.repository;
        Some(History::up_to(change.base.clone()?, git.clone(), top.clone(), self.layout.denials(top)))
    }

    /// A file as the change has it, even where the folder holds its base version. `None` if there is no such text file,
    /// or if reviewers are kept from it.
    pub async fn read(&self, path: &str) -> Option<String> {
        let changed = self.layout.comparison.files.keys().find(|known| names::display(known) == path);
        let path = changed.cloned().unwrap_or_else(|| PathBuf::from(path));
        if self.layout.is_withheld(&path) {
            return None;
        }
        let entry: Entry = self.layout.after_change(&path)?;
        let objects = BTreeSet::from([entry.object.as_str()]);
        let contents = self.repository.store.read_small(&objects, FILE_LIMIT).await.ok()?;
        let text = Text::of(&path, contents.get(&entry.object)?)?;
        Some(String::from_utf8_lossy(&text.bytes).replace('\0', "␀"))
    }
}

/// Works out what the folder is to hold, and gives the id of that tree as well.
async fn plan(repository: &Repository, change: &Change) -> Result<(Box<Layout>, String)> {
    let comparison = Comparison::of(&repository.store, &change.base_tree, &change.head_tree).await?;
    let denials = Box::pin(Denials::load(repository, &comparison)).await?;
    let layout = Box::new(Layout::new(comparison, denials, change));
    let edits = Box::pin(layout.edits(repository)).await?;
    let tree = repository.store.edit(&change.head_tree, &edits).await?;
    Ok((layout, tree))
}

/// Replaces git's complaint with its cause, if that is an object which is no longer there.
async fn explain(repository: &Repository, change: &Change, error: Error) -> Error {
    let git = &repository.store.git;
    let trees = [change.base_tree.as_str(), change.head_tree.as_str()];
    let missing = if repository.is_partial { "--missing=allow-any" } else { "--missing=error" };
    let is_whole = trees::all_exist(git, &trees).await.unwrap_or(true)
        && git.run(["rev-list", "--objects", "--quiet", missing, trees[0], trees[1]]).await.is_ok();
    if is_whole || error.kind != ErrorKind::GitFailed {
        return error;
    }
    Error::new(
        ErrorKind::NotFound,
        "The code of this review is gone: `git gc` or `convene prune` has removed part of it.",
    )
    .hint("Start a new review.")
}
