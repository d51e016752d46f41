//! Tells the files that set-up or a check made in a worktree from the agent's own change.

use crate::model::{Env, Result, worktree::Worktree};

/// Notes the worktree's files before a command runs in it. Returns the tree that [`super::worktree::capture`] gives.
pub async fn begin(worktree: &Worktree, env: &Env) -> Result<String> {
    Ok(super::worktree::capture(worktree, env).await?.tree) // TODO(worktree)
}

/// Notes whatever has changed since [`begin`] as the command's work, which later captures leave out. It does nothing if
/// no command has begun, and so can be called after a crash.
pub async fn end(_worktree: &Worktree, _env: &Env) -> Result<()> {
    Ok(()) // TODO(worktree)
}
