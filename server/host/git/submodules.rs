//! Checks out, in a new worktree, the submodules that the user has checked out.
//!
//! Each gets a repository of its own that borrows the objects and settings of the user's copy, so nothing is
//! downloaded. A linked worktree of that copy would not do: `git submodule update` in it rewrites `core.worktree`
//! in the user's settings.

use super::{
    Git,
    file_state::is_behind_link,
    trees::{self, SUBMODULE_MODE},
    worktree::{check_out_files, share_encryption_keys},
};
use crate::{
    host::{files, platform},
    model::{
        Env, Error, Result,
        worktree::{Submodule, Worktree},
    },
};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// The files of a git folder that bear on what its commits and files mean.
const COPIED_GIT_FILES: [&str; 3] = ["shallow", "info/attributes", "info/exclude"];
/// In a submodule's git folder, a link to the settings of the user's copy, which name its remotes and filters.
const USER_SETTINGS: &str = "user-config";

/// Checks out the submodules at every depth, and adds each to `worktree.submodules`.
pub async fn check_out_all(worktree: &mut Worktree, env: &Env) -> Result<()> {
    let mut pending = listed_in(&Git::pinned(&worktree.git_dir, &worktree.path, env)?, Path::new("")).await?;
    while let Some(submodule) = pending.pop() {
        let folder = worktree.path.join(&submodule.path);
        // A sparse checkout has no folder for a submodule that it leaves out.
        if !folder.is_dir() || submodule.path.to_str().is_none() {
            continue;
        }
        let Some(source) = super::own_git_dir(&worktree.repo.join(&submodule.path)) else { continue };
        let git_dir = git_dir(worktree, worktree.submodules.len());
        let git = Git::pinned(&git_dir, &folder, env)?;
        create_repository(&git_dir, &folder, &submodule, env).await?;
        borrow_from(&source, &git_dir).map_err(|cause| Error::io("write to", &git_dir, &cause))?;
        git.run(["config", "include.path", USER_SETTINGS]).await?;
        let commit = format!("{}^{{commit}}", submodule.commit);
        if git.try_run(["cat-file", "-e", &commit], b"").await?.code != Some(0) {
            let message = format!(
                "The worktree's base has the submodule {} at {:.12}, and your copy of it lacks that commit.",
                submodule.path.display(),
                submodule.commit
            );
            return Err(Error::invalid(message)
                .hint("Run `git submodule update --recursive`, or `git fetch` in it, and try again."));
        }
        git.run(["update-ref", "--no-deref", "HEAD", &submodule.commit]).await?;
        check_out_files(&git).await?;
        pending.extend(listed_in(&git, &submodule.path).await?);
        worktree.submodules.push(submodule);
    }
    Ok(())
}

/// Points a worktree's submodules at the user's copies again, after the repository has moved.
pub fn reconnect(worktree: &Worktree) -> Result<()> {
    for (number, submodule) in worktree.submodules.iter().enumerate() {
        let git_dir = git_dir(worktree, number);
        let Some(source) = super::own_git_dir(&worktree.repo.join(&submodule.path)) else { continue };
        if git_dir.is_dir() {
            borrow_from(&source, &git_dir).map_err(|cause| Error::io("write to", &git_dir, &cause))?;
        }
        let dot_git = submodule.path.join(".git");
        if worktree.path.join(&dot_git).is_file() && !is_behind_link(&worktree.path, &dot_git) {
            files::write_private(&worktree.path.join(dot_git), &format!("gitdir: {}\n", git_dir.display()))?;
        }
    }
    Ok(())
}

/// The git folder of `worktree.submodules[number]`. It is removed together with the worktree's own git folder.
pub fn git_dir(worktree: &Worktree, number: usize) -> PathBuf {
    worktree.git_dir.join("modules").join(format!("convene-{number}"))
}

/// Whether a submodule has moved to another commit, or has a branch or stash with commits of its own.
pub async fn has_new_commits(git: &Git, submodule: &Submodule) -> Result<bool> {
    if git.line(["rev-parse", "HEAD"]).await? != submodule.commit {
        return Ok(true);
    }
    let own = ["rev-list", "-1", "--branches", "--glob=refs/stash*", "--not", &submodule.commit, "--remotes"];
    Ok(!git.line(own).await?.is_empty())
}

/// The submodules of one repository, whose own path in the worktree is `prefix`.
async fn listed_in(git: &Git, prefix: &Path) -> Result<Vec<Submodule>> {
    let listing = git.run(["ls-files", "-z", "-v", "--stage", "--sparse"]).await?;
    let submodules = trees::parse_index(&listing).filter(|file| file.entry.mode == SUBMODULE_MODE);
    Ok(submodules.map(|file| Submodule { path: prefix.join(file.path), commit: file.entry.object }).collect())
}

async fn create_repository(git_dir: &Path, folder: &Path, submodule: &Submodule, env: &Env) -> Result<()> {
    fs::create_dir_all(git_dir.parent().unwrap_or(git_dir)).map_err(|cause| Error::io("create", git_dir, &cause))?;
    let format = if submodule.commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
    let command = ["init", "--quiet", "--template=", format, "--separate-git-dir", &git_dir.to_string_lossy()];
    Git::new(folder, env)?.run(command).await.map(drop)
}

/// Lets the repository in `git_dir` use the objects and settings of the user's copy, whose git folder is `source`.
fn borrow_from(source: &Path, git_dir: &Path) -> io::Result<()> {
    let shared = super::common_dir(source);
    fs::create_dir_all(git_dir.join("info"))?;
    fs::write(git_dir.join("objects/info/alternates"), format!("{}\n", shared.join("objects").display()))?;
    for name in COPIED_GIT_FILES {
        if shared.join(name).is_file() {
            fs::copy(shared.join(name), git_dir.join(name))?;
        }
    }
    let _ = fs::remove_file(git_dir.join(USER_SETTINGS));
    platform::make_link(&shared.join("config"), &git_dir.join(USER_SETTINGS))?;
    share_encryption_keys(source, git_dir)
}
