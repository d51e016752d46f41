//! Making a worktree, reading its changes, and removing it.

use super::Git;
use crate::{
    host::files,
    model::{
        Env, Error, ErrorKind, Result,
        findings::WorktreeCleanup,
        id,
        worktree::{ChangedFile, Changes, Worktree},
    },
};
use std::{collections::BTreeSet, path::Path};

/// The mode that git gives a repository inside another.
const SUBMODULE: &str = "160000";

/// Git does not take well to two worktrees being added or removed at once.
static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// A worktree's files at one moment.
pub struct Capture {
    /// The id of a tree that holds them, less those that git ignores.
    pub tree: String,
    /// Submodules and other repositories inside it. No tree can hold what was done in them.
    pub left_out: Vec<String>,
}

pub fn branch_for(name: &str) -> String {
    format!("agents/{name}")
}

/// Checks out the last commit of `repo` as `path`. `cwd` is a folder in `repo`.
pub async fn create(repo: &Path, cwd: &Path, path: &Path, name: &str, env: &Env) -> Result<Worktree> {
    let _alone = ONE_AT_A_TIME.lock().await;
    let git = Git::new(repo, env)?;
    let head = git.try_run(["rev-parse", "--verify", "--quiet", "HEAD"], b"").await?;
    let base_head = match head.code {
        Some(0) => String::from_utf8_lossy(&head.stdout).trim().to_owned(),
        Some(1) => return Err(Error::invalid("A worktree starts from a commit, and this repository has none yet.")),
        _ => return Err(head.failure("rev-parse")),
    };
    let branch = branch_for(name);
    git.run(["worktree", "add", "--quiet", "-b", &branch, &path.to_string_lossy(), &base_head]).await?;
    let path = files::existing_folder(path, "worktree")?;
    let cwd = path.components().chain(cwd.strip_prefix(repo).map_err(Error::internal)?.components()).collect();
    // The folder may hold nothing that is committed.
    std::fs::create_dir_all(&cwd).map_err(|cause| Error::io("create", &path, &cause))?;
    let git_dir = super::git_dir(&path).ok_or(Error::internal("a new worktree has no git folder"))?;
    let (id, repo) = (id::random_hex::<16>(), repo.to_owned());
    Ok(Worktree { id, path, cwd, branch, repo, git_dir, base_head, applied: None, discarded: None })
}

pub async fn changes(worktree: &Worktree, env: &Env) -> Result<Changes> {
    let (git, Capture { tree, left_out }) = (Git::new(&worktree.repo, env)?, capture(worktree, env).await?);
    let mut counts =
        names(&git.run(["diff-tree", "-r", "-z", "-M", "--numstat", &worktree.base_head, &tree]).await?).into_iter();
    let next_file = || {
        let record = counts.next()?;
        let mut fields = record.splitn(3, '\t');
        let (added, removed) = (fields.next()?.parse().ok(), fields.next()?.parse().ok());
        // A rename has no path here, and its two in the records that follow.
        let (renamed_from, path) = match fields.next()? {
            "" => (counts.next(), counts.next()?),
            path => (None, path.to_owned()),
        };
        Some(ChangedFile { path, renamed_from, added, removed })
    };
    let files = std::iter::from_fn(next_file).collect();
    let patch = git.run(["diff-tree", "-r", "-M", "--patch", "--binary", &worktree.base_head, &tree]).await?;
    Ok(Changes { files, patch, tree, left_out })
}

/// Removes the worktree, whatever it holds. Says whether its branch went too, as it cannot while it is checked out.
pub async fn discard(worktree: &Worktree, env: &Env) -> Result<bool> {
    let _alone = ONE_AT_A_TIME.lock().await;
    let git = Git::new(&worktree.repo, env)?;
    // Git refuses to remove a worktree whose `.git` file was changed, but not one that is gone.
    match std::fs::remove_dir_all(&worktree.path) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            return Err(Error::io("remove", &worktree.path, &cause));
        }
        _ => {}
    }
    if worktree.git_dir.exists() {
        git.run(["worktree", "remove", "--force", &worktree.path.to_string_lossy()]).await?;
    }
    git.try_run(["branch", "-D", &worktree.branch], b"").await?;
    Ok(!super::has_branch(&worktree.repo, &worktree.branch))
}

pub fn is_locked(worktree: &Worktree) -> bool {
    worktree.git_dir.join("locked").exists()
}

/// Removes a worktree only if nothing has been done in it.
pub async fn remove_unused(worktree: &Worktree, env: &Env) -> WorktreeCleanup {
    let mut checkout_removed = false;
    let remove = async {
        let (git, branch) = (Git::new(&worktree.repo, env)?, format!("refs/heads/{}", worktree.branch));
        if super::head(&worktree.path).is_some_and(|head| head != worktree.base_head) {
            return Err(Error::conflict("It has a new commit."));
        }
        git.run(["worktree", "remove", &worktree.path.to_string_lossy()]).await?;
        checkout_removed = true;
        git.run(["update-ref", "-d", &branch, &worktree.base_head]).await
    };
    let failure = remove.await.err();
    let (branch_removed, preserved) = (failure.is_none(), failure.is_some());
    let reason = failure.map_or("Nothing had been done in it.".into(), |error| error.message);
    WorktreeCleanup { checkout_removed, branch_removed, preserved, reason }
}

pub async fn capture(worktree: &Worktree, env: &Env) -> Result<Capture> {
    if let Some(tree) = &worktree.discarded {
        return Ok(Capture { tree: tree.clone(), left_out: Vec::new() });
    }
    if !worktree.path.is_dir() || !worktree.git_dir.is_dir() {
        return Err(gone(&worktree.path));
    }
    let git = Git::new(&worktree.path, env)?.with("GIT_DIR", &worktree.git_dir).with("GIT_WORK_TREE", &worktree.path);
    let (git, _folder) = with_own_index(git, &worktree.git_dir)?;

    // Git lists an untracked repository as a folder, and has a submodule in the index with a mode of its own.
    let untracked = names(&git.run(["ls-files", "-z", "--others", "--exclude-standard"]).await?);
    let index = names(&git.run(["ls-files", "-z", "--stage"]).await?);
    let submodules = index.iter().filter_map(|entry| Some(entry.strip_prefix(SUBMODULE)?.split_once('\t')?.1));
    let has_files =
        |path: &&str| std::fs::read_dir(worktree.path.join(path)).is_ok_and(|mut files| files.next().is_some());
    let nested = untracked.iter().filter_map(|path| path.strip_suffix('/')).chain(submodules.filter(has_files));
    let mut left_out: BTreeSet<String> = nested.map(String::from).collect();
    let paths: String = left_out.iter().map(|path| format!(":(exclude,literal){path}\0")).collect();
    git.feed(
        ["add", "--all", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul"],
        format!(".\0{paths}").as_bytes(),
    )
    .await?;

    let staged = names(&git.run(["diff-index", "--cached", "-z", &worktree.base_head]).await?);
    let moved = staged.chunks_exact(2).filter(|entry| entry[0].split([':', ' ']).any(|field| field == SUBMODULE));
    for path in moved.map(|entry| &entry[1]) {
        git.run(["reset", "--quiet", &worktree.base_head, "--", &format!(":(literal){path}")]).await?;
        left_out.insert(path.clone());
    }
    Ok(Capture { tree: git.line(["write-tree"]).await?, left_out: left_out.into_iter().collect() })
}

/// A git that works on a copy of the index, which lasts as long as the folder.
pub(super) fn with_own_index(git: Git, git_dir: &Path) -> Result<(Git, tempfile::TempDir)> {
    let index = git_dir.join("index");
    let copied = tempfile::tempdir().and_then(|folder| {
        if let Ok(modified) = index.metadata().and_then(|meta| meta.modified()) {
            std::fs::copy(&index, folder.path().join("index"))?;
            // Git tells from the index's own time which files may have changed without showing it.
            std::fs::File::options().write(true).open(folder.path().join("index"))?.set_modified(modified)?;
        }
        Ok(folder)
    });
    let folder = copied.map_err(|cause| Error::io("copy", &index, &cause))?;
    Ok((git.with("GIT_INDEX_FILE", folder.path().join("index")).setting("core.splitIndex", "false"), folder))
}

pub(super) fn names(listing: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(listing).split_terminator('\0').map(String::from).collect()
}

pub(super) fn gone(path: &Path) -> Error {
    Error::new(ErrorKind::NotFound, format!("{} is no longer a git checkout.", path.display()))
}
