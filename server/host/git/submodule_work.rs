//! Finds the submodules that have uncommitted work. A review or a new worktree has only their commits, and must say so.

use crate::{
    host::{
        files,
        git::{
            self, Git,
            trees::{self, SUBMODULE_MODE},
        },
    },
    model::{Env, Result},
};
use std::path::{Path, PathBuf};

/// The paths, from `top`, of the submodules with uncommitted work at any depth. `git` runs at `top`.
pub async fn find(git: &Git, top: &Path, env: &Env) -> Result<Vec<PathBuf>> {
    let top = files::resolved(top);
    let mut found = Vec::new();
    for path in checked_out(git, &top).await? {
        // A submodule that git cannot read may hold anything.
        if has_uncommitted_work(top.join(&path), env).await.unwrap_or(true) {
            found.push(path);
        }
    }
    Ok(found)
}

/// Git would look into a submodule with that submodule's filters, so each is asked on its own, with none.
async fn has_uncommitted_work(submodule: PathBuf, env: &Env) -> Result<bool> {
    let mut pending = vec![submodule];
    while let Some(folder) = pending.pop() {
        let git = Git::new(&folder, env)?.without_filters().await?.offline();
        let status = ["status", "--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty"];
        let (changes, nested) = tokio::try_join!(git.run(status), checked_out(&git, &folder))?;
        if !changes.is_empty() {
            return Ok(true);
        }
        pending.extend(nested.iter().map(|path| folder.join(path)));
    }
    Ok(false)
}

/// The submodules of one repository that are checked out, and are not behind a link.
async fn checked_out(git: &Git, top: &Path) -> Result<Vec<PathBuf>> {
    let index = git.run(["ls-files", "-z", "-v", "--stage"]).await?;
    let submodules = trees::parse_index(&index).filter(|file| file.entry.mode == SUBMODULE_MODE);
    let is_checked_out = |path: &PathBuf| {
        let folder = top.join(path);
        files::resolved(&folder) == folder && git::checkout(&folder) == Some(&folder)
    };
    Ok(submodules.map(|file| file.path).filter(is_checked_out).collect())
}
