//! The SQL of builds, which are jobs that were started from a room and report back to it.

use crate::{
    jobs::model::Job,
    model::{
        Result,
        event::EventKind,
        id::{ProjectId, RoomId, TurnId},
    },
    store::{Db, Tx},
};
use rusqlite::params;

/// A job that reports back to a room.
pub struct Build {
    /// The number of the notice that announced it.
    pub notice: i64,
    pub job: Job,
    /// The tree that had been applied from its worktree before this job changed it again.
    applied_before: Option<String>,
}

impl Build {
    /// Whether the worktree has been applied with this job's work in it.
    pub fn is_applied(&self) -> bool {
        self.job.worktree.as_ref().is_some_and(|it| it.applied.is_some() && it.applied != self.applied_before)
    }
}

/// A job that continues a build's work, and that the build's room does not follow yet.
pub struct Continuation {
    pub job: TurnId,
    pub room: RoomId,
    pub project: ProjectId,
}

impl Db<'_> {
    /// A room's builds, oldest first.
    pub fn builds(&self, room: &RoomId) -> Result<Vec<Build>> {
        let sql = "SELECT message, job, applied_before FROM builds WHERE room = ? ORDER BY message";
        let rows: Vec<(i64, String, Option<String>)> = self.all(sql, [room], |row| row.try_into())?;
        rows.into_iter()
            .map(|(notice, job, applied_before)| Ok(Build { notice, job: self.job(&job)?, applied_before }))
            .collect()
    }

    /// The job of each build whose report is not posted yet, with its project.
    pub(super) fn unreported_builds(&self) -> Result<Vec<(TurnId, ProjectId)>> {
        let sql = "SELECT job, project FROM builds JOIN rooms ON id = room WHERE NOT reported";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The oldest job that resumes a build or works in its worktree, and is not yet recorded as a build itself.
    pub(super) fn next_continuation(&self) -> Result<Option<Continuation>> {
        let sql = "SELECT later.id, room, project FROM builds
                   CROSS JOIN jobs built ON built.id = builds.job
                   CROSS JOIN jobs later ON later.resumes = built.id OR later.worktree = built.worktree
                   JOIN rooms ON rooms.id = room
                   WHERE later.seq > built.seq AND later.id NOT IN (SELECT job FROM builds)
                   ORDER BY later.seq";
        for later in
            self.all(sql, [], |row| Ok(Continuation { job: row.get(0)?, room: row.get(1)?, project: row.get(2)? }))?
        {
            // A review runs in the build's worktree too, but does not continue its work.
            if self.job(&later.job)?.source.review().is_none() {
                return Ok(Some(later));
            }
        }
        Ok(None)
    }
}

impl Tx<'_> {
    pub(super) fn add_build(&self, job: &Job, room: &RoomId, notice: i64) -> Result<()> {
        let applied_before = job.worktree.as_ref().and_then(|worktree| worktree.applied.as_ref());
        let sql = "INSERT INTO builds (job, room, message, applied_before) VALUES (?, ?, ?, ?)";
        self.run(sql, params![job.id, room, notice, applied_before]).map(drop)
    }

    /// Marks a build as reported, and returns its room unless it was reported before.
    ///
    /// `tree` is the state that the job left its worktree in, if that is known. If that very state was applied before,
    /// the job has changed nothing since.
    pub(super) fn claim_build(&self, job: &TurnId, tree: Option<&str>) -> Result<Option<RoomId>> {
        let sql = "UPDATE builds SET reported = 1, applied_before = nullif(applied_before, ?)
                   WHERE job = ? AND NOT reported RETURNING room";
        self.first(sql, params![tree, job], |row| row.get(0))
    }

    /// Changes the text of a build's report, and of the copies that forks have of it.
    pub(super) fn amend_report(&self, room: &RoomId, number: i64, text: &str) -> Result<()> {
        let sql = "UPDATE messages SET text = ?3 WHERE number = ?2
                   AND (at_ms, text) = (SELECT at_ms, text FROM messages WHERE room = ?1 AND number = ?2) RETURNING room";
        let rooms: Vec<RoomId> = self.all(sql, params![room, number, text], |row| row.get(0))?;
        for room in &rooms {
            self.record_in_room(EventKind::SessionChanged, room, Some(number))?;
        }
        Ok(())
    }
}
