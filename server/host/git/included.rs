//! Copies the ignored files that `.worktreeinclude` names into a new worktree, and keeps them out of its changes.

use crate::model::{Env, Result, worktree::Worktree};

/// Copies from the user's checkout, unless that was done for this worktree before. Returns warnings.
pub async fn copy(_worktree: &Worktree, _patterns: &str, _env: &Env) -> Result<Vec<String>> {
    Ok(Vec::new()) // TODO(worktree)
}
