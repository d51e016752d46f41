//! The SQL of claims on shared resources.

use crate::{
    model::Result,
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;
use serde::{Deserialize, Serialize};

/// One claim on a resource, held or waiting. Stored as JSON, and given to agents in the same form.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Slot {
    pub resource: String,
    /// Whose claim it is: the name of a session or a job, or `pid-N`.
    pub id: String,
    /// The claim ends with this process.
    pub pid: i32,
    pub ticket: i64,
    pub held: bool,
    pub expires_at: i64,
}

impl Db<'_> {
    /// All claims, in the order that they were made.
    pub(in crate::bridge) fn slots(&self) -> Result<Vec<Slot>> {
        self.all("SELECT * FROM slots ORDER BY ticket", [], |row| {
            Ok(Slot { ticket: row.get("ticket")?, ..json(row, "record")? })
        })
    }
}

impl Tx<'_> {
    /// Stores a claim. One with ticket 0 joins the end of the queue.
    pub(in crate::bridge) fn save_slot(&self, slot: &Slot) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO slots (ticket, resource, record) VALUES (nullif(?, 0), ?, ?)";
        self.run(sql, params![slot.ticket, slot.resource, Json(slot)])?;
        self.note_bridge_change()
    }

    pub(in crate::bridge) fn remove_slot(&self, slot: &Slot) -> Result<()> {
        self.run("DELETE FROM slots WHERE ticket = ?", [slot.ticket])?;
        self.note_bridge_change()
    }
}
