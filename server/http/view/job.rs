//! Jobs: the list, and the parts of one job's page.

use super::{Card, Stage, markdown, time_of_day};
use crate::{
    http::App,
    model::{
        Result, duration,
        job::{Job, Steering},
        report::Report,
        room::Project,
        text,
        turn::TurnState,
    },
    store::Db,
};
use askama::Template;

const PAGE: u32 = 50;
/// A prompt can be megabytes long.
const PROMPT_SHOWN: usize = 20_000;

#[derive(Template)]
#[template(path = "parts/jobs.html")]
pub struct JobList {
    base: String,
    jobs: Vec<Job>,
    is_latest: bool,
}

impl JobList {
    pub fn read(db: &Db, base: String, before: Option<&str>) -> Result<Self> {
        Ok(Self { base, jobs: db.jobs(None, before, PAGE)?, is_latest: before.is_none() })
    }

    /// The `before` of the next page, if there may be one.
    fn older(&self) -> Option<&Job> {
        self.jobs.last().filter(|_| self.jobs.len() == PAGE as usize)
    }

    fn detail(&self, job: &Job) -> String {
        let (turn, receipt) = (&job.turn, &job.turn.receipt);
        let parts = [
            Some(receipt.agent.clone()),
            receipt.cwd.file_name().map(|name| name.display().to_string()),
            Some(time_of_day(turn.queued_ms)),
            turn.elapsed_ms().map(duration::display),
            turn.progress.usage.as_ref().and_then(|usage| usage.cost_usd).map(text::dollars),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

/// A job's state in a word, and the look of its badge.
pub fn badge(job: &Job) -> (String, &'static str) {
    match (job.turn.state(), job.state()) {
        (TurnState::Success, status) if status == "success" => ("done".into(), "good"),
        (TurnState::Success, status) => (status, "warn"),
        (state @ (TurnState::Queued | TurnState::Running), _) => (state.to_string(), "busy"),
        (TurnState::Cancelled, _) => ("stopped".into(), ""),
        (TurnState::Timeout, _) => ("timed out".into(), "warn"),
        (state, _) => (state.to_string(), "warn"),
    }
}

/// What every part of a job's page needs to know.
pub struct JobScene {
    pub stage: Stage,
    pub job: Job,
    pub project: Project,
    steering: Vec<Steering>,
}

impl JobScene {
    pub fn read(app: &App, db: &Db, id: &str) -> Result<Self> {
        let job = db.job(id)?;
        let stage = Stage::new(app, &format!("/jobs/{}", job.id()), vec![job.turn.receipt.agent.clone()], false);
        Ok(Self { stage, project: db.project_of(job.id())?, steering: db.steering(job.id())?, job })
    }

    pub fn card(&self) -> Card<'_> {
        Card::new(&self.stage, 1, &self.job.turn)
    }

    pub fn prompt_html(prompt: &str) -> String {
        markdown::as_typed(&text::head(prompt, PROMPT_SHOWN), &[])
    }
}

/// What follows the answer: the report, and the steering.
#[derive(Template)]
#[template(path = "parts/job-notes.html")]
pub struct JobNotes<'a> {
    pub scene: &'a JobScene,
}

impl JobNotes<'_> {
    fn report(&self) -> Vec<(String, String)> {
        let turn = &self.scene.job.turn;
        let report = Report::parse(turn.progress.answer()).filter(|_| turn.ending.is_some());
        report.iter().flat_map(Report::fields).map(|(key, value)| (key.replace('_', " "), value.to_owned())).collect()
    }
}

/// The button under the message box, which steers a live job and resumes one that has ended.
#[derive(Template)]
#[template(path = "parts/job-controls.html")]
pub struct JobControls<'a> {
    pub scene: &'a JobScene,
}

#[derive(Template)]
#[template(path = "parts/receipt.html")]
pub struct JobReceipt<'a> {
    pub scene: &'a JobScene,
}

impl JobReceipt<'_> {
    fn rows(&self) -> Vec<(&'static str, String)> {
        let turn = &self.scene.job.turn;
        let (receipt, progress) = (&turn.receipt, &turn.progress);
        let served = progress.served_model.clone().or(turn.ending.as_ref().map(|_| "not reported".into()));
        let rows = [
            ("Agent", Some(format!("{} ({})", receipt.agent, receipt.agent_def.source))),
            ("Backend", Some(receipt.backend.clone())),
            ("Permission", Some(receipt.tier.to_string())),
            ("Model asked for", Some(receipt.model.clone().unwrap_or("default".into()))),
            ("Model served", served),
            ("Effort", receipt.effort.map(|effort| effort.to_string())),
            ("Billing", Some(receipt.billing.source.to_string())),
            ("Time limit", Some(duration::display(receipt.timeout_ms as i64))),
            ("Dispatched", Some(time_of_day(turn.queued_ms))),
            ("Commit", receipt.git_head.as_ref().map(|head| head.chars().take(10).collect())),
            ("Folder", Some(receipt.cwd.display().to_string())),
        ];
        rows.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
