//! The part of the network's tables that lower layers need: which machines are paired, and adding to their outboxes.

use super::{
    Db, Tx,
    sql::{Json, json},
};
use crate::model::{Result, event::EventKind, id::TurnId, network::Machine};
use rusqlite::params;
use serde::Serialize;

impl Db<'_> {
    pub fn pairs(&self) -> Result<Vec<Machine>> {
        self.all("SELECT record FROM pairs ORDER BY name", [], |row| json(row, "record"))
    }
}

impl Tx<'_> {
    /// Queues a note for the machine with this id or name, and returns its `seq`. Nothing is queued for a machine that is
    /// no longer paired. With `held_for`, the note is not sent until that turn has ended.
    pub fn add_to_outbox(&self, pair: &str, note: &impl Serialize, held_for: Option<&TurnId>) -> Result<Option<i64>> {
        let sql = "INSERT INTO outbox (pair, note, held_for) SELECT id, ?2, ?3 FROM pairs WHERE id = ?1 OR name = ?1
                   RETURNING seq";
        let seq = self.first(sql, params![pair, Json(note), held_for], |row| row.get(0))?;
        self.note_network_change()?;
        Ok(seq)
    }

    /// Makes the pages that show the network refresh, also for a change that is only in memory.
    pub fn note_network_change(&self) -> Result<()> {
        self.record(EventKind::NetworkChanged, None, None)
    }
}
