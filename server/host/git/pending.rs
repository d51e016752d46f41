//! A worktree that is still being made, and how to undo that at whatever point it was cut off.

use super::{Git, worktree};
use crate::model::{Env, Error, Result};
use serde::{Deserialize, Serialize};
use std::{
    io,
    path::{Path, PathBuf},
};

/// Stored as JSON, from before git is run until a job owns the worktree.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingWorktree {
    pub path: PathBuf,
    repo: PathBuf,
    /// The full name of its branch.
    branch: String,
    base_head: String,
}

impl PendingWorktree {
    /// `None` if there will be nothing to undo: there is no commit to start from, or the folder or the branch is somebody
    /// else's, so git will refuse.
    pub async fn plan(repo: &Path, path: &Path, name: &str, env: &Env) -> Result<Option<Self>> {
        let git = Git::new(repo, env)?;
        let branch = format!("refs/heads/{}", worktree::branch_for(name));
        let Some(base_head) = commit_of(&git, "HEAD").await? else { return Ok(None) };
        if path.symlink_metadata().is_ok() || commit_of(&git, &branch).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(Self { path: crate::host::files::resolved(path), repo: repo.to_owned(), branch, base_head }))
    }

    /// Removes as much of the folder, of git's record of it and of its branch as there is. A branch that has moved stays.
    pub async fn remove(&self, env: &Env) -> Result<()> {
        match tokio::fs::remove_dir_all(&self.path).await {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(Error::io("remove", &self.path, &cause));
            }
            _ => {}
        }
        if !self.repo.is_dir() {
            return Ok(());
        }
        let git = Git::new(&self.repo, env)?;
        // Git locks a worktree while it makes it, hence the second `--force`. This fails if git had not got that far.
        git.try_run(["worktree", "remove", "--force", "--force", &self.path.to_string_lossy()], b"").await?;
        if commit_of(&git, &self.branch).await?.as_ref() == Some(&self.base_head) {
            git.run(["update-ref", "-d", &self.branch, &self.base_head]).await?;
        }
        Ok(())
    }
}

async fn commit_of(git: &Git, name: &str) -> Result<Option<String>> {
    let answer = git.try_run(["rev-parse", "--verify", "--quiet", name], b"").await?;
    match answer.code {
        Some(0) => Ok(Some(String::from_utf8_lossy(&answer.stdout).trim().to_owned())),
        Some(1) => Ok(None),
        _ => Err(answer.failure("rev-parse")),
    }
}
