//! Pairs, their outboxes, and transfers.

use crate::{
    model::{
        Result,
        id::TurnId,
        network::{self, Machine, Note},
        room::EventKind,
        transfer::{Contents, Transfer},
    },
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;

impl Db<'_> {
    pub fn pairs(&self) -> Result<Vec<Machine>> {
        self.all("SELECT record FROM pairs ORDER BY name", [], |row| json(row, "record"))
    }

    /// By its name or its id.
    pub fn pair(&self, name: &str) -> Result<Machine> {
        network::find(self.pairs()?, name)
    }

    /// Oldest first, each with its `seq`.
    pub fn outbox(&self, pair: &str, limit: u32) -> Result<Vec<(i64, Note)>> {
        let sql = "SELECT seq, note FROM outbox WHERE pair = ?
                   AND NOT EXISTS (SELECT 1 FROM turns WHERE id = held_for AND ending IS NULL) ORDER BY seq LIMIT ?";
        self.all(sql, params![pair, limit], |row| Ok((row.get(0)?, json(row, "note")?)))
    }

    pub fn undelivered_mail(&self, pair: &str) -> Result<u32> {
        self.value("SELECT count(*) FROM outbox WHERE pair = ? AND note LIKE '{\"mail\"%'", [pair])
    }

    pub fn transfer(&self, id: &str) -> Result<Option<Transfer>> {
        self.first("SELECT record FROM transfers WHERE id = ?", [id], |row| json(row, "record"))
    }

    pub fn transfer_contents(&self, id: &str) -> Result<Contents> {
        let sql = "SELECT record FROM transfer_contents WHERE transfer = ?";
        Ok(self.first(sql, [id], |row| json(row, "record"))?.unwrap_or_default())
    }

    /// Oldest first.
    pub fn active_transfers(&self) -> Result<Vec<Transfer>> {
        self.all("SELECT record FROM transfers WHERE is_active ORDER BY seq", [], |row| json(row, "record"))
    }

    /// Those that are active, and then the newest.
    pub fn latest_transfers(&self, limit: u32) -> Result<Vec<Transfer>> {
        self.all("SELECT record FROM transfers ORDER BY is_active DESC, seq DESC LIMIT ?", [limit], |row| {
            json(row, "record")
        })
    }

    pub fn guest_job(&self, pair: &str, turn: &TurnId) -> Result<Option<TurnId>> {
        let sql = "SELECT id FROM jobs WHERE spec ->> '$.guest.pair' = ? AND spec ->> '$.guest.turn' = ?";
        self.first(sql, params![pair, turn], |row| row.get(0))
    }
}

impl Tx<'_> {
    pub fn save_pair(&self, pair: &Machine) -> Result<()> {
        let sql = "INSERT INTO pairs (id, name, record) VALUES (?, ?2, ?3) ON CONFLICT (id) DO UPDATE SET name = ?2, record = ?3";
        self.run(sql, params![pair.id, pair.name, Json(pair)])?;
        self.note_network_change()
    }

    /// With its outbox.
    pub fn remove_pair(&self, id: &str) -> Result<()> {
        self.run("DELETE FROM pairs WHERE id = ?", [id])?;
        self.note_network_change()
    }

    /// Gives its `seq`. A machine that is no longer paired is told nothing.
    pub fn tell(&self, pair: &str, note: &Note) -> Result<Option<i64>> {
        let held_for = if let Note::Stop { turn } = note { Some(turn) } else { None };
        let sql = "INSERT INTO outbox (pair, note, held_for) SELECT id, ?2, ?3 FROM pairs WHERE id = ?1 OR name = ?1
                   RETURNING seq";
        let seq = self.first(sql, params![pair, Json(note), held_for], |row| row.get(0))?;
        self.note_network_change().map(|()| seq)
    }

    pub fn remove_note(&self, seq: i64) -> Result<()> {
        self.run("DELETE FROM outbox WHERE seq = ?", [seq])?;
        self.note_network_change()
    }

    pub fn save_transfer(&self, transfer: &Transfer) -> Result<()> {
        let sql = "INSERT INTO transfers (id, is_active, record) VALUES (?, ?2, ?3)
                   ON CONFLICT DO UPDATE SET is_active = ?2, record = ?3";
        self.run(sql, params![transfer.id, transfer.is_active(), Json(transfer)])?;
        self.note_network_change()
    }

    pub fn save_transfer_contents(&self, id: &str, contents: &Contents) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO transfer_contents (transfer, record) VALUES (?, ?)";
        self.run(sql, params![id, Json(contents)]).map(drop)
    }

    /// Also for a change that is only in memory, so that pages show it.
    pub fn note_network_change(&self) -> Result<()> {
        self.record(EventKind::NetworkChanged, None, None)
    }
}
