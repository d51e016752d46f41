//! The SQL of peers: every name that a session on the bridge has had.

use super::model::Peer;
use crate::{
    model::{Result, event::EventKind, now_ms},
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;

impl Db<'_> {
    pub fn peer(&self, name: &str) -> Result<Option<Peer>> {
        self.first("SELECT record FROM peers WHERE name = ?", [name], |row| json(row, "record"))
    }

    /// The peers that were seen at or after `ms`, the most recent first.
    pub fn peers_seen_since(&self, ms: i64) -> Result<Vec<Peer>> {
        self.all("SELECT record FROM peers WHERE seen_ms >= ? ORDER BY seen_ms DESC", [ms], |row| json(row, "record"))
    }

    /// The peers that were seen at or after `ms`, or that have unread mail.
    pub fn peers_in_use(&self, ms: i64) -> Result<Vec<Peer>> {
        let sql = "SELECT record FROM peers WHERE seen_ms >= ?
                   OR EXISTS (SELECT 1 FROM deliveries WHERE recipient = name AND read_ms IS NULL AND archived = 0)";
        self.all(sql, [ms], |row| json(row, "record"))
    }
}

impl Tx<'_> {
    pub fn save_peer(&self, peer: &Peer) -> Result<()> {
        self.note_project(&peer.project)?;
        let sql = "INSERT OR REPLACE INTO peers (name, record, seen_ms) VALUES (?, ?, ?)";
        self.run(sql, params![peer.name, Json(peer), now_ms()])?;
        self.note_bridge_change()
    }

    pub fn remove_peer(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM peers WHERE name = ?", [name])?;
        self.note_bridge_change()
    }

    /// Makes the pages that show peers refresh, also for a change that is only in memory.
    pub fn note_bridge_change(&self) -> Result<()> {
        self.record(EventKind::BridgeChanged, None, None)
    }
}
