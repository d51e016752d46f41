//! Merges a worktree's changes into the user's checkout as it stands, uncommitted work included.
//!
//! Git only computes the result, and reads no file of the user's but those that the change touches. The writing is
//! left to [`replacement`](super::replacement). The index and the history are left alone.

pub use super::replacement::ApplyResult;

use super::{
    Git,
    file_state::{FileState, parents},
    filters,
    reapply::{self, Presence},
    replacement::{self, FileChange},
    trees::{self, Difference, TemporaryIndex},
    user_files::{ATTRIBUTES_FILE, UserCheckout, UserFiles},
};
use crate::{
    host::{off_thread, platform},
    model::{
        Env, Error, ErrorKind, Result,
        worktree::{ApplyHistory, ApplyRecord, Worktree, list},
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// What applying would do. Nothing has been written yet.
pub struct Plan {
    pub action: Action,
    /// The earlier applies that the user has not undone.
    pub standing: ApplyHistory,
    /// Files of an earlier apply that the user has undone. They are not applied again, because the user kept the rest.
    pub undone: Vec<String>,
}

pub enum Action {
    /// The checkout has everything already, so the apply is only recorded.
    Record(ApplyHistory),
    /// These files conflict, so nothing is written.
    Conflict(Vec<String>),
    Write(ApplyHistory, Box<Writes>),
}

/// The files that an apply is to write.
pub struct Writes {
    checkout: UserCheckout,
    /// The user's files as they were when the merge was computed.
    own: UserFiles,
    /// The id of the merged tree.
    merged: String,
    files: Vec<Difference>,
}

/// Works out what applying would do. `tree` is the id of the tree that holds the worktree's files.
pub async fn plan(worktree: &Worktree, tree: &str, env: &Env) -> Result<Plan> {
    let thread_env = env.clone();
    off_thread(move || super::version::check(&thread_env)).await?;
    let checkout = UserCheckout {
        git: Git::new(&worktree.repo, env)?,
        root: worktree.repo.clone(),
        git_dir: git_dir_of(worktree)?,
        start: worktree.base_head.clone(),
    };
    let Baseline { standing, undone } = baseline(&checkout, worktree, tree).await?;
    let action = decide(checkout, &standing, tree).await?;
    Ok(Plan { action, standing, undone })
}

/// Merges whatever the worktree has gained since the `standing` applies into the user's files.
async fn decide(checkout: UserCheckout, standing: &ApplyHistory, tree: &str) -> Result<Action> {
    let git = &checkout.git;
    let base = standing.tree.clone();
    let mut result = ApplyHistory { tree: tree.to_owned(), applies: standing.applies.clone() };
    let change = trees::diff(git, &base, tree).await?;
    if change.is_empty() {
        return Ok(Action::Record(result));
    }
    let own = checkout.read(&change).await?;
    let merge = trees::merge(git, &own.tree, &change).await?;
    if !merge.conflicts.is_empty() {
        return Ok(Action::Conflict(trees::displayed(&merge.conflicts)));
    }
    let files = trees::diff(git, &own.tree, &merge.tree).await?;
    if files.is_empty() {
        result.applies.push(ApplyRecord { base: base.clone(), before: base, after: tree.to_owned() });
        return Ok(Action::Record(result));
    }
    result.applies.push(ApplyRecord { base, before: own.tree.clone(), after: merge.tree.clone() });
    let writes = Writes { checkout, own, merged: merge.tree, files };
    let conflicts = writes.conflicts().await?;
    Ok(if conflicts.is_empty() { Action::Write(result, Box::new(writes)) } else { Action::Conflict(conflicts) })
}

/// The earlier applies that are still in the user's files. The fields mean the same as those of [`Plan`].
struct Baseline {
    standing: ApplyHistory,
    undone: Vec<String>,
}

/// Finds the last apply that the user has not undone. The user may edit applied changes freely, so an apply is repeated
/// only if they have undone all of it.
async fn baseline(checkout: &UserCheckout, worktree: &Worktree, tree: &str) -> Result<Baseline> {
    let start = &worktree.base_head;
    let from_start =
        Baseline { standing: ApplyHistory { tree: start.clone(), applies: Vec::new() }, undone: Vec::new() };
    let Some(mut base) = worktree.applied.clone() else { return Ok(from_start) };
    let mut applies = worktree.applies.clone();
    if applies.is_empty() {
        // Earlier releases stored only the last applied tree, and no record of each apply.
        applies.push(ApplyRecord { base: start.clone(), before: start.clone(), after: base.clone() });
    }
    while let Some(last) = applies.last() {
        if !trees::all_exist(&checkout.git, &[&base, &last.base, &last.before, &last.after]).await? {
            return Ok(from_start);
        }
        let finding = reapply::look_for(checkout, last).await?;
        let is_in_effect = match finding.presence {
            Presence::Present => true,
            Presence::Undone => false,
            // If the worktree is unchanged since the last apply, the user must be asking to repeat it. It then counts
            // as undone, so that it is applied again or shown as a conflict.
            Presence::Unclear => worktree.applied.as_deref() != Some(tree),
        };
        if is_in_effect {
            let undone = trees::displayed(&finding.missing_from);
            return Ok(Baseline { standing: ApplyHistory { tree: base, applies }, undone });
        }
        base = last.base.clone();
        applies.pop();
    }
    Ok(from_start)
}

impl Writes {
    pub fn paths(&self) -> Vec<String> {
        trees::displayed(self.files.iter().map(|file| &file.path))
    }

    /// The files that git could merge, but that cannot be written without destroying something of the user's.
    async fn conflicts(&self) -> Result<Vec<String>> {
        let root = &self.checkout.root;
        let deleted: BTreeSet<PathBuf> =
            self.files.iter().filter(|file| file.new.is_none()).map(|file| file.path.clone()).collect();
        let unreachable = trees::displayed(deleted.intersection(&self.own.outside_sparse_checkout));
        if !unreachable.is_empty() {
            let message = format!(
                "Nothing was changed: the job deletes {}, which your sparse checkout leaves out.",
                list(&unreachable)
            );
            return Err(Error::conflict(message).hint("Widen it with `git sparse-checkout add`, and apply again."));
        }
        let touched: Vec<PathBuf> = self.files.iter().map(|file| file.path.clone()).collect();
        let written = touched.iter().filter(|path| !deleted.contains(*path));
        let mut conflicts = trees::displayed(written.filter(|path| is_obstructed(root, path, &deleted)));
        let replaced: Vec<PathBuf> =
            self.files.iter().filter(|file| file.old.is_some()).map(|file| file.path.clone()).collect();
        let hidden = filters::partly_hidden(&self.checkout.git, root, &self.own.tree, &replaced).await?;
        conflicts.extend(trees::displayed(&hidden));
        Ok(conflicts)
    }

    /// Writes all of the files or none. The caller calls [`clean_up`] both before it stores that an apply is pending
    /// and after it has stored the outcome. After an error, [`recover`] says where things stand.
    pub async fn write(self, worktree: &Worktree) -> Result<ApplyResult> {
        let folder = work_folder(worktree)?;
        self.stage(&replacement::staging_folder(&folder)).await?;
        let changes = self.file_changes().await?;
        let root = self.checkout.root;
        off_thread(move || replacement::run(&root, &folder, changes)).await
    }

    /// Has git write the merged files into `staging`, as it would write them in the checkout.
    async fn stage(&self, staging: &Path) -> Result<()> {
        platform::create_private_dir(staging).map_err(|cause| Error::io("write to", staging, &cause))?;
        let mut git = self.checkout.git.clone();
        if self.files.iter().any(|file| file.path.ends_with(ATTRIBUTES_FILE)) {
            // Git prefers the attributes on disk, which are the old ones. Where it finds none, it takes the index's.
            git = git.with("GIT_DIR", &self.checkout.git_dir).with("GIT_WORK_TREE", staging).in_folder(staging);
        }
        let index = TemporaryIndex::empty(&git)?;
        index.git.run(["read-tree", &self.merged]).await?;
        let written: Vec<PathBuf> =
            self.files.iter().filter(|file| file.new.is_some()).map(|file| file.path.clone()).collect();
        let prefix = format!("--prefix={}/", staging.display());
        index.git.feed(["checkout-index", &prefix, "-z", "--stdin"], &trees::nul_separated(&written)).await.map(drop)
    }

    async fn file_changes(&self) -> Result<Vec<FileChange>> {
        // A private file stays private under its new name.
        let mut former_names = BTreeMap::new();
        if self.files.iter().any(|file| file.new.is_none()) {
            let command =
                ["diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", &self.own.tree, &self.merged];
            for rename in trees::parse_renames(&self.checkout.git.run(command).await?) {
                former_names.insert(rename.to, rename.from);
            }
        }
        let old_modes: BTreeMap<&PathBuf, &String> =
            self.files.iter().filter_map(|file| Some((&file.path, &file.old.as_ref()?.mode))).collect();
        let mut changes = Vec::new();
        for file in &self.files {
            let on_disk = self.own.on_disk.get(&file.path).ok_or(Error::internal("a merge touched an unread file"))?;
            let former_name = former_names.get(&file.path).unwrap_or(&file.path);
            let is_on_disk = self.own.on_disk.get(former_name).is_some_and(|it| it.state != FileState::Absent);
            changes.push(FileChange {
                path: file.path.clone(),
                old: on_disk.state.clone(),
                spelling: on_disk.spelling,
                is_deletion: file.new.is_none(),
                permissions_from: if is_on_disk { Some(former_name.clone()) } else { None },
                changes_mode: old_modes.get(former_name).copied() != file.new.as_ref().map(|entry| &entry.mode),
            });
        }
        Ok(changes)
    }
}

/// Finishes or undoes an apply that was cut off. It runs no git.
pub async fn recover(worktree: &Worktree) -> Result<ApplyResult> {
    let folder = work_folder(worktree)?;
    let root = worktree.repo.clone();
    off_thread(move || replacement::recover(&root, &folder)).await
}

/// Removes the copies that an apply made.
pub async fn clean_up(worktree: &Worktree) -> Result<()> {
    let Ok(folder) = work_folder(worktree) else {
        // The copies were deleted with the repository.
        return Ok(());
    };
    off_thread(move || replacement::remove(&folder)).await
}

/// Where an apply keeps its copies. It is in the git folder, where no tool lists it, and from where a file can usually
/// be moved in one step.
fn work_folder(worktree: &Worktree) -> Result<PathBuf> {
    Ok(git_dir_of(worktree)?.join(format!("convene-apply-{}", worktree.id)))
}

fn git_dir_of(worktree: &Worktree) -> Result<PathBuf> {
    super::own_git_dir(&worktree.repo).ok_or_else(|| {
        let message = format!("The checkout that the job began in is no longer at {}.", worktree.repo.display());
        Error::new(ErrorKind::NotFound, message)
            .hint("In another checkout, `convene jobs diff ID | git apply` brings its changes there.")
    })
}

/// Whether a file cannot be written because of something that the apply does not delete: a folder with files at its
/// path, or a file where one of its parent folders should be.
fn is_obstructed(repo: &Path, path: &Path, deleted: &BTreeSet<PathBuf>) -> bool {
    let is_dir = |path: &Path| repo.join(path).symlink_metadata().ok().map(|meta| meta.is_dir());
    if parents(path).any(|folder| is_dir(folder) == Some(false) && !deleted.contains(folder)) {
        return true;
    }
    let mut folders = Vec::new();
    if is_dir(path) == Some(true) {
        folders.push(path.to_owned());
    }
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(repo.join(&folder)).into_iter().flatten().flatten() {
            let inside = folder.join(entry.file_name());
            if is_dir(&inside) == Some(true) {
                folders.push(inside);
            } else if !deleted.contains(&inside) {
                return true;
            }
        }
    }
    false
}
