//! The SQL of builds, which are implementations that were started from a room and report back to it.

use crate::{
    implement::model::Implementation,
    model::{
        Result,
        id::{RoomId, RunId},
    },
    store::{Db, Tx},
};
use rusqlite::params;

pub struct Build {
    /// The number of the notice that announced it.
    pub notice: i64,
    pub run: Implementation,
}

/// A build that has ended, and has changed since its room last heard of it.
pub(super) struct DueReport {
    pub run: RunId,
    /// Identifies what the room was last told, if it has been told anything.
    pub last_digest: Option<String>,
}

impl Db<'_> {
    /// A room's builds, oldest first.
    pub fn builds(&self, room: &RoomId) -> Result<Vec<Build>> {
        let sql = "SELECT message, run FROM room_runs WHERE room = ? ORDER BY message";
        let rows: Vec<(i64, RunId)> = self.all(sql, [room], |row| row.try_into())?;
        rows.into_iter().map(|(notice, run)| Ok(Build { notice, run: Implementation::read(self, &run)? })).collect()
    }

    pub(super) fn notice_of_build(&self, run: &RunId) -> Result<Option<i64>> {
        self.first("SELECT message FROM room_runs WHERE run = ?", [run], |row| row.get(0))
    }

    pub(super) fn due_reports(&self) -> Result<Vec<DueReport>> {
        let sql = "SELECT run, reported_digest FROM room_runs CROSS JOIN runs ON id = run
                   WHERE ended_ms IS NOT NULL AND revision IS NOT reported_revision";
        self.all(sql, [], |row| Ok(DueReport { run: row.get(0)?, last_digest: row.get(1)? }))
    }
}

impl Tx<'_> {
    pub(super) fn add_build(&self, run: &RunId, room: &RoomId, notice: i64) -> Result<()> {
        self.run("INSERT INTO room_runs (run, room, message) VALUES (?, ?, ?)", params![run, room, notice]).map(drop)
    }

    /// Returns the build's room, unless that has been deleted.
    pub(super) fn mark_reported(&self, run: &RunId, revision: i64, digest: &str) -> Result<Option<RoomId>> {
        let sql = "UPDATE room_runs SET reported_revision = ?, reported_digest = ? WHERE run = ? RETURNING room";
        self.first(sql, params![revision, digest, run], |row| row.get(0))
    }
}
