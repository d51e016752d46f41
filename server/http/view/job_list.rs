//! The Jobs list, in which a manifest is one row, and the page that lists a manifest's jobs.

use super::{job::badge, time_of_day};
use crate::{
    jobs::model::Job,
    manifests::model::{Entry, Outcome, Run},
    model::{Result, duration, text},
    store::Db,
};
use askama::Template;

const PAGE: u32 = 50;

#[derive(Template)]
#[template(path = "parts/jobs.html")]
pub struct JobList {
    base: String,
    rows: Vec<Row>,
    is_latest: bool,
}

struct Row {
    /// Of its page.
    path: String,
    id: String,
    title: String,
    badge: (String, &'static str),
    detail: String,
    /// A manifest's jobs: how many have ended, of how many.
    progress: Option<(usize, usize)>,
    at_ms: i64,
}

impl JobList {
    pub fn read(db: &Db, base: String, before: Option<i64>) -> Result<Self> {
        let ms = before.unwrap_or(i64::MAX);
        let mut rows: Vec<Row> = db.single_jobs_before(ms, PAGE)?.iter().map(Row::of_job).collect();
        rows.extend(db.manifests_before(ms, PAGE)?.iter().map(Row::of_manifest));
        rows.sort_by_key(|row| std::cmp::Reverse(row.at_ms));
        rows.truncate(PAGE as usize);
        Ok(Self { base, rows, is_latest: before.is_none() })
    }

    /// The `before` of the next page, if there may be one. It repeats a row sooner than miss one of the same moment.
    fn older(&self) -> Option<i64> {
        self.rows.last().filter(|_| self.rows.len() == PAGE as usize).map(|last| last.at_ms + 1)
    }
}

impl Row {
    fn of_job(job: &Job) -> Self {
        let parts = [
            Some(job.spec.agent.clone()),
            job.spec.cwd.file_name().map(|name| name.display().to_string()),
            job.worktree.as_ref().map(|worktree| format!("worktree {}", worktree.state())),
            Some(time_of_day(job.first.queued_ms)),
            job.elapsed_ms().map(duration::display),
            job.cost_usd().map(text::dollars),
            job.has_ended
                .then(|| job.envelope())
                .and_then(|envelope| envelope.report()?.verdict())
                .map(|verdict| format!("verdict: {verdict}")),
        ];
        Self {
            path: format!("/jobs/{}", job.id),
            id: job.id.to_string(),
            title: job.title.clone(),
            badge: badge(job),
            detail: parts.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            progress: None,
            at_ms: job.first.queued_ms,
        }
    }

    fn of_manifest(run: &Run) -> Self {
        Self {
            path: format!("/manifests/{}", run.id),
            id: run.id.clone(),
            title: run.name(),
            badge: match (run.ended_ms, run.succeeded()) {
                (None, _) => ("running".into(), "busy"),
                (_, true) => ("done".into(), "good"),
                (_, false) => ("incomplete".into(), "warn"),
            },
            detail: format!("{} · {}", run.progress(), time_of_day(run.started_ms)),
            progress: Some((run.outcomes().count(), run.entries.len())),
            at_ms: run.started_ms,
        }
    }
}

#[derive(Template)]
#[template(path = "parts/manifest.html")]
pub struct ManifestJobs {
    base: String,
    pub run: Run,
    row: Row,
}

impl ManifestJobs {
    pub fn read(db: &Db, base: String, id: &str) -> Result<Self> {
        let mut run = db.manifest(id)?;
        // What is running comes first, then what needs attention, then what is still to come.
        run.entries.sort_by_key(|entry| match (&entry.outcome, &entry.job) {
            (None, Some(_)) => 0,
            (Some(outcome), _) if !outcome.succeeded() || outcome.suspect => 1,
            (None, None) => 2,
            (Some(_), _) => 3,
        });
        Ok(Self { base, row: Row::of_manifest(&run), run })
    }

    fn badge(&self, entry: &Entry) -> (String, &'static str) {
        match (&entry.outcome, &entry.job) {
            (None, None) => ("waiting".into(), ""),
            (None, Some(_)) => ("running".into(), "busy"),
            (Some(outcome), _) => {
                (outcome.word(), if outcome.succeeded() && !outcome.suspect { "good" } else { "warn" })
            }
        }
    }

    fn detail(&self, entry: &Entry) -> String {
        let outcome = entry.outcome.as_ref();
        let parts = [
            Some(entry.agent.clone()),
            outcome.and_then(|outcome| outcome.cost_usd).map(text::dollars),
            outcome.and_then(Outcome::problem),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
