//! Captures a worktree's files as a git tree, and lists the changes that a tree cannot hold.

use super::{
    Git,
    file_state::is_behind_link,
    filters, ignored, submodules,
    trees::{self, Difference, Entry, SUBMODULE_MODE, TemporaryIndex},
    unconverted,
    worktree::{gone, repository_gone, shared_repository},
};
use crate::{
    host::off_thread,
    model::{Env, Error, ErrorKind, Result, worktree::Worktree},
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// A worktree's files at one moment.
#[derive(Default)]
pub struct Capture {
    /// The id of a tree that holds the files, except those that git ignores.
    pub tree: String,
    /// Submodules in which something was done, and other repositories inside the worktree. No tree can hold their
    /// changes.
    pub left_out: Vec<String>,
    /// Files that the tree lacks or holds only part of, except dependencies and caches.
    pub ignored: Vec<PathBuf>,
}

impl Capture {
    pub fn ignored_names(&self) -> Vec<String> {
        trees::displayed(&self.ignored)
    }
}

/// Reads a worktree's files. For one that has been discarded, gives the tree that was saved then.
pub async fn capture(worktree: &Worktree, env: &Env) -> Result<Capture> {
    if let Some(tree) = &worktree.discarded {
        let git = shared_repository(worktree, env)?.ok_or_else(|| repository_gone(worktree))?;
        if !trees::all_exist(&git, &[tree]).await? {
            let message = "The worktree was discarded, and git has since pruned its changes.";
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        return Ok(Capture { tree: tree.clone(), ..Capture::default() });
    }
    check_exists(worktree)?;
    let (index, status) = read_status(&worktree.git_dir, &worktree.path, env).await?;
    index.update("--force-remove", &status.deleted).await?;
    index.add(&status.modified).await?;
    let mut tree = index.write_tree().await?;

    let changes = trees::diff(&index.git, &worktree.base_head, &tree).await?;
    let untracked = newly_ignored(&worktree.path, &changes, &status.ignored);
    index.add(&untracked).await?;
    let has_unconverted = unconverted::take_as_they_are(&index, &worktree.path, &changes).await?;
    if has_unconverted || !untracked.is_empty() {
        tree = index.write_tree().await?;
    }

    let mut left_out: BTreeSet<PathBuf> = status.repositories.into_iter().collect();
    let is_submodule = |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.mode == SUBMODULE_MODE);
    let moved: Vec<_> = changes.iter().filter(|file| is_submodule(&file.old) || is_submodule(&file.new)).collect();
    if !moved.is_empty() {
        let paths: Vec<PathBuf> = moved.iter().map(|file| file.path.clone()).collect();
        let original: Vec<_> = moved.iter().filter_map(|file| Some((&*file.path, file.old.as_ref()?))).collect();
        index.update("--force-remove", &paths).await?;
        index.insert(&original).await?;
        tree = index.write_tree().await?;
        left_out.extend(paths);
    }

    let in_submodules = inspect_submodules(worktree, status.submodules, env).await?;
    left_out.extend(in_submodules.changed);
    let ignored_paths = [status.ignored, in_submodules.ignored].concat();

    let root = worktree.path.clone();
    let mut ignored = off_thread(move || Ok(ignored::worth_keeping(&root, &ignored_paths))).await?;
    ignored.retain(|path| untracked.binary_search(path).is_err());
    ignored.extend(filters::partly_hidden(&index.git, &worktree.path, &tree, &status.changed).await?);
    Ok(Capture { tree, left_out: trees::displayed(&left_out), ignored })
}

/// Fails if a worktree's files or its repository have been removed.
pub fn check_exists(worktree: &Worktree) -> Result<()> {
    if !worktree.git_dir.is_dir() && super::own_git_dir(&worktree.repo).is_none() {
        return Err(repository_gone(worktree));
    }
    if !worktree.path.is_dir() || !worktree.git_dir.is_dir() {
        return Err(gone(&worktree.path));
    }
    Ok(())
}

#[derive(Default)]
struct SubmoduleChanges {
    /// The submodules in which something was done.
    changed: Vec<PathBuf>,
    /// The files and folders in submodules that git ignores.
    ignored: Vec<PathBuf>,
}

/// Looks into a worktree's submodules. `listed` are those in its own index, whether or not they were checked out.
async fn inspect_submodules(worktree: &Worktree, mut listed: Vec<PathBuf>, env: &Env) -> Result<SubmoduleChanges> {
    let mut found = SubmoduleChanges::default();
    for (number, submodule) in worktree.submodules.iter().enumerate() {
        let folder = worktree.path.join(&submodule.path);
        let git_dir = submodules::git_dir(worktree, number);
        if !folder.is_dir() || !git_dir.is_dir() {
            found.changed.push(submodule.path.clone());
            continue;
        }
        let (index, status) = read_status(&git_dir, &folder, env).await?;
        if status.is_dirty || submodules::has_new_commits(&index.git, submodule).await? {
            found.changed.push(submodule.path.clone());
        }
        found.ignored.extend(status.ignored.iter().map(|path| submodule.path.join(path)));
        listed.extend(status.submodules.iter().map(|path| submodule.path.join(path)));
    }
    for path in listed {
        // A submodule that Convene left empty has files only if the agent put them there.
        let was_checked_out = worktree.submodules.iter().any(|submodule| submodule.path == path);
        if !was_checked_out && has_files(&worktree.path.join(&path)) {
            found.changed.push(path);
        }
    }
    Ok(found)
}

/// The files, in order, that git takes for deleted although they are there, as after `git rm --cached` of an ignored
/// file. Applying that as a deletion would remove the user's copy.
fn newly_ignored(root: &Path, changes: &[Difference], ignored: &[PathBuf]) -> Vec<PathBuf> {
    let ignored: BTreeSet<&Path> = ignored.iter().map(PathBuf::as_path).collect();
    let mut files = Vec::new();
    for path in changes.iter().filter(|file| file.new.is_none()).map(|file| &file.path) {
        let is_ignored = path.ancestors().any(|part| ignored.contains(part));
        let is_there = root.join(path).symlink_metadata().is_ok_and(|meta| !meta.is_dir());
        if is_ignored && is_there && !is_behind_link(root, path) {
            files.push(path.clone());
        }
    }
    files.sort();
    files
}

/// How a checkout's files differ from its index.
#[derive(Debug, Default, PartialEq)]
struct IndexComparison {
    /// Whether anything differs from the last commit, staged or not.
    is_dirty: bool,
    /// Files that are new or changed, staged or not.
    changed: Vec<PathBuf>,
    /// The changed files that the index does not hold as they are.
    modified: Vec<PathBuf>,
    deleted: Vec<PathBuf>,
    /// Files and folders that git ignores or cannot open.
    ignored: Vec<PathBuf>,
    /// Untracked repositories.
    repositories: Vec<PathBuf>,
    submodules: Vec<PathBuf>,
}

pub struct UnmarkedIndex {
    pub index: TemporaryIndex,
    submodules: Vec<PathBuf>,
}

/// Copies a checkout's index without the marks assume-unchanged and skip-worktree, which keep git from checking a file.
pub async fn index_without_marks(git: Git, git_dir: &Path, folder: &Path) -> Result<UnmarkedIndex> {
    let git = git.setting("sparse.expectFilesOutsideOfPatterns", "false");
    let index = TemporaryIndex::copy_of(git, &git_dir.join("index"))?;

    let mut assumed_unchanged = Vec::new();
    let mut skipped = Vec::new();
    let mut submodules = Vec::new();
    let is_sparse = git_dir.join("info/sparse-checkout").exists();
    for file in trees::parse_index(&index.git.run(["ls-files", "-z", "-v", "--stage", "--sparse"]).await?) {
        if file.tag.is_ascii_lowercase() {
            assumed_unchanged.push(file.path.clone());
        }
        // In a sparse checkout, git itself takes the mark off a file that is there.
        if file.tag.eq_ignore_ascii_case(&'S') && !is_sparse && folder.join(&file.path).exists() {
            skipped.push(file.path.clone());
        }
        if file.entry.mode == SUBMODULE_MODE {
            submodules.push(file.path);
        }
    }
    index.update("--no-assume-unchanged", &assumed_unchanged).await?;
    index.update("--no-skip-worktree", &skipped).await?;
    Ok(UnmarkedIndex { index, submodules })
}

/// Compares a checkout's files with a copy of its index, and also returns that copy.
async fn read_status(git_dir: &Path, folder: &Path, env: &Env) -> Result<(TemporaryIndex, IndexComparison)> {
    let git = Git::pinned(git_dir, folder, env)?;
    let UnmarkedIndex { index, submodules } = index_without_marks(git, git_dir, folder).await?;
    let command = [
        "status",
        "--porcelain=v1",
        "-z",
        "--no-renames",
        "--untracked-files=all",
        "--ignored=matching",
        "--ignore-submodules=all",
    ];
    let output = index.git.try_run(command, b"").await?;
    if output.code != Some(0) {
        return Err(output.failure("status"));
    }
    Ok((index, IndexComparison { submodules, ..parse_status(&output.stdout, &output.stderr) }))
}

/// Reads `git status --porcelain=v1`. A record is `XY PATH`, where X is the path's state in the index and Y its state
/// in the folder.
fn parse_status(listing: &[u8], warnings: &str) -> IndexComparison {
    let mut status = IndexComparison::default();
    for record in trees::records(listing) {
        let [_, in_folder, b' ', name @ ..] = record else { continue };
        let path = trees::to_path(name.strip_suffix(b"/").unwrap_or(name));
        status.is_dirty |= *in_folder != b'!';
        match in_folder {
            b'!' => status.ignored.push(path),
            // Git lists an untracked folder, and not its files, only if it is a repository.
            b'?' if name.ends_with(b"/") => status.repositories.push(path),
            b'D' if record[0] != b'U' => status.deleted.push(path),
            b' ' if record[0] == b'D' => {}
            b' ' => status.changed.push(path),
            _ => {
                status.changed.push(path.clone());
                status.modified.push(path);
            }
        }
    }
    status.ignored.extend(trees::unopened_folders(warnings));
    status
}

fn has_files(folder: &Path) -> bool {
    std::fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some())
}
