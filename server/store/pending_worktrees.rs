//! Worktrees on which something is under way: those that no job owns yet, and those being applied or discarded.

use super::{
    Db, Tx,
    sql::{Json, json},
};
use crate::model::{Result, worktree::Worktree};
use rusqlite::params;
use std::path::Path;

impl Db<'_> {
    pub fn pending_worktrees(&self) -> Result<Vec<Worktree>> {
        self.all("SELECT record FROM pending_worktrees", [], |row| json(row, "record"))
    }

    pub fn worktrees_being_applied(&self) -> Result<Vec<Worktree>> {
        let sql = "SELECT worktree FROM worktrees WHERE worktree ->> 'pending_apply' IS NOT NULL";
        self.all(sql, [], |row| json(row, "worktree"))
    }

    pub fn worktrees_being_removed(&self) -> Result<Vec<Worktree>> {
        let sql = "SELECT worktree FROM worktrees WHERE worktree ->> 'pending_removal' IS NOT NULL";
        self.all(sql, [], |row| json(row, "worktree"))
    }

    /// Whether a later worktree was made at the same path.
    pub fn is_worktree_replaced(&self, id: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM worktrees AS own, worktrees AS later
                   WHERE own.id = ? AND later.rowid > own.rowid AND later.worktree ->> 'path' = own.worktree ->> 'path')";
        self.value(sql, [id])
    }
}

impl Tx<'_> {
    pub fn note_pending_worktree(&self, pending: &Worktree) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO pending_worktrees (path, record) VALUES (?, ?)";
        self.run(sql, params![pending.path.to_string_lossy(), Json(pending)]).map(drop)
    }

    pub fn forget_pending_worktree(&self, path: &Path) -> Result<()> {
        self.run("DELETE FROM pending_worktrees WHERE path = ?", [path.to_string_lossy()]).map(drop)
    }
}
