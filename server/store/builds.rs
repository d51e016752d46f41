//! Jobs that report back to a room.

use super::{Db, Tx};
use crate::model::{Result, id::TurnId, job::Job};
use rusqlite::params;

impl Db<'_> {
    /// Each with the number of the notice that announced it.
    pub fn builds(&self, room: &str) -> Result<Vec<(i64, Job)>> {
        let rows = self.all("SELECT message, job FROM builds WHERE room = ?", [room], |row| {
            Ok((row.get(0)?, row.get::<_, String>(1)?))
        })?;
        rows.into_iter().map(|(message, job)| Ok((message, self.job(&job)?))).collect()
    }

    /// Each with its project.
    pub fn unreported_builds(&self) -> Result<Vec<(TurnId, String)>> {
        let sql = "SELECT job, project FROM builds JOIN rooms ON id = room WHERE NOT reported";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

impl Tx<'_> {
    pub fn add_build(&self, job: &TurnId, room: &str, message: i64) -> Result<()> {
        self.run("INSERT INTO builds (job, room, message) VALUES (?, ?, ?)", params![job, room, message]).map(drop)
    }

    /// Gives the room to report to, once.
    pub fn claim_build(&self, job: &TurnId) -> Result<Option<String>> {
        self.first("UPDATE builds SET reported = 1 WHERE job = ? AND NOT reported RETURNING room", [job], |row| {
            row.get(0)
        })
    }
}
