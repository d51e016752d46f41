//! Worktrees that are being made, and that no job owns yet.

use super::{
    Db, Tx,
    sql::{Json, json},
};
use crate::{host::git::PendingWorktree, model::Result};
use rusqlite::params;
use std::path::Path;

impl Db<'_> {
    pub fn pending_worktrees(&self) -> Result<Vec<PendingWorktree>> {
        self.all("SELECT record FROM pending_worktrees", [], |row| json(row, "record"))
    }
}

impl Tx<'_> {
    pub fn note_pending_worktree(&self, pending: &PendingWorktree) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO pending_worktrees (path, record) VALUES (?, ?)";
        self.run(sql, params![pending.path.to_string_lossy(), Json(pending)]).map(drop)
    }

    pub fn forget_pending_worktree(&self, path: &Path) -> Result<()> {
        self.run("DELETE FROM pending_worktrees WHERE path = ?", [path.to_string_lossy()]).map(drop)
    }
}
