//! Posts a build's outcome and its diff in its room, each time that it comes to an end with something new.

use super::{job_build, store::DueReport};
use crate::{
    implement::{markdown, model::Implementation, summary::Summary},
    jobs::{Jobs, model::Job},
    model::{Env, Error, Result, author::Author, id, text, worktree::DiffReport},
    rooms::store::messages::Draft,
    runs::{self, Runs},
    runtime::{Environments, project},
    store::Tx,
};
use serde_json::json;
use std::sync::Arc;

/// How many characters of a diff or an answer are posted. The build's page has all of it.
pub(super) const POSTED_CHAR_LIMIT: usize = 20_000;

/// Runs for as long as the server does. What is owed is read from the store, so a crash neither loses a report nor
/// repeats one.
pub async fn keep_rooms_informed(runs: Arc<Runs>, environments: Environments) {
    if let Err(error) = job_build::report_all(&runs, &environments).await {
        tracing::error!("an earlier version's build could not report to its room: {error}");
    }
    let mut changes = runs.store().changes();
    loop {
        changes.mark_unchanged();
        // After a failure, such as a full disk, the next change to the journal brings another try.
        if let Err(error) = report_all(&runs, &environments).await {
            tracing::error!("a build could not report to its room: {error}");
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// One report's failure holds up no other.
async fn report_all(runs: &Runs, environments: &Environments) -> Result<()> {
    let mut result = Ok(());
    for due in runs.store().read(|db| db.due_reports()).await? {
        result = result.and(report(runs, environments, due).await);
    }
    result
}

async fn report(runs: &Runs, environments: &Environments, due: DueReport) -> Result<()> {
    let id = due.run.clone();
    let run = runs.store().read(move |db| Implementation::read(db, &id)).await?;
    if !run.state.has_ended() {
        return Ok(());
    }
    let summary = Summary::of(&run);
    let chosen = summary.chosen();
    let mut parts = vec![markdown::outcome(&summary, &runs.url(&run))];
    let mut tree = chosen.attempt.current_inspection().and_then(|step| Some(step.work.inspection()?.tree.clone()));
    if let Some(turn) = chosen.attempt.latest_job() {
        let id = turn.job.clone();
        let job = runs.store().read(move |db| db.job(&id)).await?;
        let diff = PostedDiff::of(runs.jobs(), &job, &environments.of(&run.project)).await;
        if tree.is_some() && diff.tree.is_some() && tree != diff.tree {
            parts.push("The worktree has been edited since, so that outcome is not about the diff below.".to_owned());
        }
        tree = tree.or(diff.tree);
        parts.push(diff.text);
    }

    // An apply, a push or a discard changes the run too, but is no news: the build's line in the room shows it.
    let digest = id::sha256_json(json!([summary.chosen, summary.label(), summary.reason, tree]));
    let is_news = due.last_digest.is_none_or(|last| last != digest && !chosen.is_discarded());
    let author = Author::Agent(chosen.agent().to_owned());
    let revision = run.revision;
    let post = move |tx: &Tx| {
        // The run may have gone on while git was read. Its next end is then reported instead.
        if runs::summary(tx, &due.run)?.is_none_or(|now| now.revision != revision) {
            return Ok(());
        }
        if let Some(room) = tx.mark_reported(&due.run, revision, &digest)?
            && is_news
        {
            tx.post(&room, &Draft::Note { author: &author, to: None, text: &parts.join("\n\n") }, None)?;
        }
        Ok(())
    };
    runs.store().write(post).await
}

/// The changes in a job's worktree, as a room is told of them.
pub(super) struct PostedDiff {
    pub text: String,
    /// `None` if the worktree could not be read.
    pub tree: Option<String>,
}

impl PostedDiff {
    pub async fn of(jobs: &Jobs, job: &Job, env: &Env) -> Self {
        match jobs.diff(job, env).await.and_then(|diff| Self::screened(job, &diff, env)) {
            Ok(posted) => posted,
            Err(error) => Self { text: format!("Its changes could not be read. {}", error.message), tree: None },
        }
    }

    /// The room's agents read the report, so it must not show them a file that the project denies.
    fn screened(job: &Job, diff: &DiffReport, env: &Env) -> Result<Self> {
        let worktree = job.worktree.as_ref().ok_or(Error::internal("a build has no worktree"))?;
        let changes = &diff.changes;
        let mut parts = Vec::new();
        if changes.files.is_empty() {
            parts.push("Its worktree has no changes.".to_owned());
        } else {
            let patch = text::head(project::screen_diff(worktree, changes, env)?.trim_end(), POSTED_CHAR_LIMIT);
            let fence = "`".repeat(patch.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            let files = text::count(changes.files.len(), "file");
            parts.push(format!("Changed {files} in a worktree:\n\n{fence}diff\n{patch}\n{fence}"));
        }
        parts.extend(diff.omissions());
        Ok(Self { text: parts.join("\n\n"), tree: Some(changes.tree.clone()) })
    }
}
