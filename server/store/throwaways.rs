//! Worktrees that must not outlive their turn, even through a crash.

use super::{
    Db, Tx,
    sql::{Json, json},
};
use crate::model::{Result, worktree::Worktree};
use rusqlite::params;

impl Db<'_> {
    pub fn throwaways(&self) -> Result<Vec<Worktree>> {
        self.all("SELECT worktree FROM throwaways", [], |row| json(row, "worktree"))
    }
}

impl Tx<'_> {
    pub fn note_throwaway(&self, worktree: &Worktree) -> Result<()> {
        self.forget_pending_worktree(&worktree.path)?;
        self.run("INSERT INTO throwaways (id, worktree) VALUES (?, ?)", params![worktree.id, Json(worktree)]).map(drop)
    }

    pub fn forget_throwaway(&self, id: &str) -> Result<()> {
        self.run("DELETE FROM throwaways WHERE id = ?", [id]).map(drop)
    }
}
