//! Handles the buttons under a worktree's diff, which check, apply or discard a job's changes.

use super::jobs::{env_of, to_job};
use crate::{
    http::{
        App,
        extract::InJob,
        form::{self, Form},
    },
    jobs::LaterCheck,
    model::{Error, Result, check::SandboxConsent, worktree::Applied},
};
use axum::{extract::State, response::Redirect};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CheckForm {
    #[serde(deserialize_with = "form::checked")]
    setup_network: bool,
}

/// Starts a check, which the page then follows.
pub async fn check(State(app): State<App>, InJob(job): InJob, Form(form): Form<CheckForm>) -> Result<Redirect> {
    let consent = SandboxConsent { setup_network: form.setup_network, no_sandbox: false };
    let request = LaterCheck { consent, env: env_of(&app, &job).await?, ..LaterCheck::default() };
    app.jobs.start_check(&job, request).await?;
    Ok(to_job(&app, &job.id))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApplyForm {
    /// The state of the worktree whose diff the page showed.
    tree: String,
}

pub async fn apply(State(app): State<App>, InJob(job): InJob, Form(form): Form<ApplyForm>) -> Result<Redirect> {
    let report = app.jobs.apply(&job, Some(&form.tree), &env_of(&app, &job).await?).await?;
    match (&report.outcome, report.undone_warning()) {
        (Applied::Conflict { conflicts }, _) => Err(Applied::conflict(conflicts)),
        (Applied::Unchanged, Some(warning)) => Err(Error::conflict(format!("Nothing was written. {warning}"))),
        (Applied::Written { .. } | Applied::Unchanged, _) => Ok(to_job(&app, &job.id)),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DiscardForm {
    #[serde(deserialize_with = "form::checked")]
    force: bool,
}

pub async fn discard(State(app): State<App>, InJob(job): InJob, Form(form): Form<DiscardForm>) -> Result<Redirect> {
    app.jobs.discard(&job, form.force, &env_of(&app, &job).await?).await?;
    Ok(to_job(&app, &job.id))
}
