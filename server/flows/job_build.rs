//! Builds that an earlier version stored as single jobs. None is started any more, but their rooms still show them.

use super::build_report::{POSTED_CHAR_LIMIT, PostedDiff};
use crate::{
    jobs::model::Job,
    model::{
        Result,
        author::Author,
        id::{ProjectId, RoomId, TurnId},
        report, text,
    },
    rooms::store::messages::Draft,
    runs::Runs,
    runtime::Environments,
    store::{Db, Tx},
};
use rusqlite::params;

pub struct JobBuild {
    /// The number of the notice that announced it.
    pub notice: i64,
    pub job: Job,
    /// The tree that had been applied from its worktree before this job changed it again.
    applied_before: Option<String>,
}

impl JobBuild {
    /// A room's builds of this kind, oldest first.
    pub fn all_in(db: &Db, room: &RoomId) -> Result<Vec<Self>> {
        let sql = "SELECT message, job, applied_before FROM builds WHERE room = ? ORDER BY message";
        let rows: Vec<(i64, String, Option<String>)> = db.all(sql, [room], |row| row.try_into())?;
        rows.into_iter()
            .map(|(notice, job, applied_before)| Ok(Self { notice, job: db.job(&job)?, applied_before }))
            .collect()
    }

    /// Whether the worktree has been applied with this job's work in it.
    pub fn is_applied(&self) -> bool {
        self.job.worktree.as_ref().is_some_and(|it| it.applied.is_some() && it.applied != self.applied_before)
    }
}

/// Posts the reports that the earlier version still owed when it stopped.
pub(super) async fn report_all(runs: &Runs, environments: &Environments) -> Result<()> {
    let sql = "SELECT job, project FROM builds JOIN rooms ON id = room WHERE NOT reported";
    let owed: Vec<(TurnId, ProjectId)> = runs.store().read(move |db| db.all(sql, [], |row| row.try_into())).await?;
    for (id, project) in owed {
        let job = runs.jobs().wait(id.to_string()).await?;
        let diff = PostedDiff::of(runs.jobs(), &job, &environments.of(&project)).await;
        // The diff goes first, so that a fence which the agent left open cannot swallow it.
        let text = format!("{}\n\n{}", diff.text, outcome(&job));
        let post = move |tx: &Tx| {
            let sql = "UPDATE builds SET reported = 1, applied_before = nullif(applied_before, ?)
                       WHERE job = ? RETURNING room";
            if let Some(room) = tx.first(sql, params![diff.tree, job.id], |row| row.get::<_, RoomId>(0))? {
                tx.post(&room, &Draft::Note { author: &Author::Agent(job.spec.agent), to: None, text: &text }, None)?;
            }
            Ok(())
        };
        runs.store().write(post).await?;
    }
    Ok(())
}

fn outcome(job: &Job) -> String {
    let turn = job.turn();
    if let Some(failure) = turn.failure() {
        return format!("The job did not finish. {}", failure.message);
    }
    let answer = turn.progress.answer();
    let prose = report::without_block(answer).trim();
    text::head(if prose.is_empty() { answer } else { prose }, POSTED_CHAR_LIMIT)
}
