//! The SQL of pairing and unpairing, of reading the outbox, and of transfers.

use super::{
    model::Note,
    transfer::{Contents, Transfer, TransferId},
};
use crate::{
    mail::model::MailNote,
    model::{
        Result,
        id::{MachineId, TurnId},
        network::{self, Machine},
    },
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;

impl Db<'_> {
    /// Finds a paired machine by its name or its id.
    pub fn pair(&self, name: &str) -> Result<Machine> {
        network::find(self.pairs()?, name)
    }

    /// The oldest `limit` notes that may be sent to a machine now, each with its `seq`.
    pub(super) fn outbox(&self, pair: &MachineId, limit: u32) -> Result<Vec<(i64, Note)>> {
        let sql = "SELECT seq, note FROM outbox WHERE pair = ?
                   AND NOT EXISTS (SELECT 1 FROM turns WHERE id = held_for AND ending IS NULL) ORDER BY seq LIMIT ?";
        self.all(sql, params![pair, limit], |row| Ok((row.get(0)?, json(row, "note")?)))
    }

    pub(super) fn undelivered_mail(&self, pair: &MachineId) -> Result<u32> {
        let notes: Vec<Note> = self.all("SELECT note FROM outbox WHERE pair = ?", [pair], |row| json(row, "note"))?;
        Ok(notes.iter().filter(|note| matches!(note, Note::AboutMail(MailNote::Mail { .. }))).count() as u32)
    }

    pub(super) fn transfer(&self, id: &TransferId) -> Result<Option<Transfer>> {
        self.first("SELECT record FROM transfers WHERE id = ?", [id], |row| json(row, "record"))
    }

    pub(super) fn transfer_contents(&self, id: &TransferId) -> Result<Contents> {
        let sql = "SELECT record FROM transfer_contents WHERE transfer = ?";
        Ok(self.first(sql, [id], |row| json(row, "record"))?.unwrap_or_default())
    }

    /// The transfers that are queued or running, oldest first.
    pub(super) fn active_transfers(&self) -> Result<Vec<Transfer>> {
        self.all("SELECT record FROM transfers WHERE is_active ORDER BY seq", [], |row| json(row, "record"))
    }

    /// The active transfers, and then the newest of the rest.
    pub fn latest_transfers(&self, limit: u32) -> Result<Vec<Transfer>> {
        self.all("SELECT record FROM transfers ORDER BY is_active DESC, seq DESC LIMIT ?", [limit], |row| {
            json(row, "record")
        })
    }

    /// The job that runs here for a turn of the machine `pair`.
    pub(super) fn guest_job(&self, pair: &MachineId, turn: &TurnId) -> Result<Option<TurnId>> {
        let sql = "SELECT id FROM jobs WHERE guest_pair = ? AND guest_turn = ?";
        self.first(sql, params![pair, turn], |row| row.get(0))
    }
}

impl Tx<'_> {
    pub(super) fn save_pair(&self, pair: &Machine) -> Result<()> {
        let sql = "INSERT INTO pairs (id, name, record) VALUES (?, ?2, ?3) ON CONFLICT (id) DO UPDATE SET name = ?2, record = ?3";
        self.run(sql, params![pair.id, pair.name, Json(pair)])?;
        self.note_network_change()
    }

    /// Forgets a machine, together with its outbox.
    pub(super) fn remove_pair(&self, id: &MachineId) -> Result<()> {
        self.run("DELETE FROM pairs WHERE id = ?", [id])?;
        self.note_network_change()
    }

    /// Puts a note in a machine's outbox, and returns its `seq`. A stop is held back until its turn has ended here.
    pub(super) fn tell(&self, pair: &MachineId, note: &Note) -> Result<Option<i64>> {
        let held_for = if let Note::Stop { turn } = note { Some(turn) } else { None };
        self.add_to_outbox(pair, note, held_for)
    }

    pub(super) fn remove_note(&self, seq: i64) -> Result<()> {
        self.run("DELETE FROM outbox WHERE seq = ?", [seq])?;
        self.note_network_change()
    }

    pub(super) fn save_transfer(&self, transfer: &Transfer) -> Result<()> {
        let sql = "INSERT INTO transfers (id, is_active, record) VALUES (?, ?2, ?3)
                   ON CONFLICT DO UPDATE SET is_active = ?2, record = ?3";
        self.run(sql, params![transfer.id, transfer.is_active(), Json(transfer)])?;
        self.note_network_change()
    }

    pub(super) fn save_transfer_contents(&self, id: &TransferId, contents: &Contents) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO transfer_contents (transfer, record) VALUES (?, ?)";
        self.run(sql, params![id, Json(contents)]).map(drop)
    }
}
