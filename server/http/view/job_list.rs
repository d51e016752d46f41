//! Renders the Jobs list, in which a manifest run is one row, and the page that lists that run's jobs.

use super::{RunSnapshot, job::badge, page_hints, render, time_of_day};
use crate::{
    jobs::JobSummary,
    jobs::model::Job,
    manifests::{
        ManifestWorkflow,
        model::{Entry, EntryProgress, ManifestReport, ManifestRun},
    },
    model::{Result, duration, text, turn::Turn},
    runs,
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
    /// The path of the row's page.
    path: String,
    id: String,
    title: String,
    badge: (String, &'static str),
    detail: String,
    /// For a manifest run, how many of its jobs have ended, and how many it has.
    progress: Option<(usize, usize)>,
    at_ms: i64,
}

impl JobList {
    pub fn read(db: &Db, base: String, before: Option<i64>) -> Result<Self> {
        let ms = before.unwrap_or(i64::MAX);
        let mut rows: Vec<Row> = db.single_jobs_before(ms, PAGE)?.iter().map(Row::of_job).collect();
        for run in runs::before::<ManifestWorkflow>(db, ms, PAGE)? {
            rows.push(Row::of_manifest(&ManifestReport::of(ManifestRun::read(db, &run.id)?)));
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.at_ms));
        rows.truncate(PAGE as usize);
        Ok(Self { base, rows, is_latest: before.is_none() })
    }

    /// The `before` of the next page, if there may be one. That page repeats this one's last row, so that no row of the
    /// same millisecond is missed.
    fn older(&self) -> Option<i64> {
        if self.rows.len() != PAGE as usize {
            return None;
        }
        self.rows.last().map(|last| last.at_ms + 1)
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
                .and_then(|envelope| envelope.report()?.verdict_word())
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

    fn of_manifest(report: &ManifestReport) -> Self {
        let run = &report.run;
        Self {
            path: run.path(),
            id: run.id.to_string(),
            title: run.title.clone(),
            badge: match (run.ended_ms, report.succeeded()) {
                (None, _) => ("running".into(), "busy"),
                (_, true) => ("done".into(), "good"),
                (_, false) => ("incomplete".into(), "warn"),
            },
            detail: format!("{} · {}", report.progress(), time_of_day(run.created_ms)),
            progress: Some((report.outcomes().count(), report.jobs.len())),
            at_ms: run.created_ms,
        }
    }
}

#[derive(Template)]
#[template(path = "parts/manifest.html")]
pub struct ManifestJobs {
    base: String,
    pub report: ManifestReport,
    row: Row,
}

impl ManifestJobs {
    pub fn read(db: &Db, base: String, id: &str) -> Result<Self> {
        let report = ManifestReport::of(ManifestRun::find(db, id)?);
        Ok(Self { base, row: Row::of_manifest(&report), report })
    }

    /// Sorts the jobs: first those that are running, then those that need attention, then those still to come.
    fn sorted(&self) -> Vec<(&Entry, &EntryProgress)> {
        let mut jobs: Vec<_> = self.report.run.config.entries.iter().zip(&self.report.jobs).collect();
        jobs.sort_by_key(|(_, progress)| match (&progress.outcome, &progress.job) {
            (None, Some(_)) => 0,
            (Some(outcome), _) if !outcome.succeeded() || outcome.suspect => 1,
            (None, None) => 2,
            (Some(_), _) => 3,
        });
        jobs
    }

    fn badge(progress: &EntryProgress) -> (String, &'static str) {
        match (&progress.outcome, &progress.job) {
            (None, None) => ("waiting".into(), ""),
            (None, Some(_)) => ("running".into(), "busy"),
            (Some(outcome), _) => {
                (outcome.word(), if outcome.succeeded() && !outcome.suspect { "good" } else { "warn" })
            }
        }
    }

    fn problem(outcome: &JobSummary) -> Option<String> {
        let hints = page_hints(&outcome.hints).into_iter().map(String::from).collect();
        JobSummary { hints, ..outcome.clone() }.problem()
    }

    fn detail(entry: &Entry, progress: &EntryProgress) -> String {
        let outcome = progress.outcome.as_ref();
        let parts = [
            Some(entry.agent.clone()),
            outcome.and_then(|outcome| outcome.branch.clone()),
            outcome.and_then(|outcome| outcome.check.as_ref()).map(|check| check.words().to_owned()),
            outcome.and_then(|outcome| outcome.cost_usd).map(text::dollars),
            outcome.and_then(Self::problem),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

/// A manifest's page links to its jobs, and shows none of their turns.
impl RunSnapshot for ManifestJobs {
    fn turns(&self) -> Vec<&Turn> {
        Vec::new()
    }

    fn parts(&self) -> Result<Vec<String>> {
        Ok(vec![render(self)?])
    }

    fn cards(&self, _: &dyn Fn(&Turn) -> bool) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn announcement(&self) -> Option<String> {
        None
    }
}
