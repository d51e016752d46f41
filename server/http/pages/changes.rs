//! Handles the buttons under a worktree's diff, which check, apply, commit, publish or discard a job's changes.

use super::jobs::{env_of, to_job};
use crate::{
    http::{
        App,
        extract::InJob,
        form::{self, Form},
    },
    jobs::{LaterCheck, PublishOptions, model::Job},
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
pub struct ShownTree {
    /// The state of the worktree whose diff the page showed.
    tree: String,
}

pub async fn apply(State(app): State<App>, InJob(job): InJob, Form(form): Form<ShownTree>) -> Result<Redirect> {
    apply_shown(&app, &job, &form.tree).await?;
    Ok(to_job(&app, &job.id))
}

/// Applies the tree that a page showed. A conflict is an error, so that the page says why nothing was written.
pub(super) async fn apply_shown(app: &App, job: &Job, tree: &str) -> Result<()> {
    let report = app.jobs.apply(job, Some(tree), &env_of(app, job).await?).await?;
    match (&report.outcome, report.undone_warning()) {
        (Applied::Conflict { conflicts }, _) => Err(Applied::conflict(conflicts)),
        (Applied::Unchanged, Some(warning)) => Err(Error::conflict(format!("Nothing was written. {warning}"))),
        (Applied::Written { .. } | Applied::Unchanged, _) => Ok(()),
    }
}

pub async fn commit(State(app): State<App>, InJob(job): InJob, Form(form): Form<ShownTree>) -> Result<Redirect> {
    app.jobs.commit(&job, Some(&form.tree), None, &env_of(&app, &job).await?).await?;
    Ok(to_job(&app, &job.id))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PublishForm {
    tree: String,
    #[serde(deserialize_with = "form::trimmed")]
    base: Option<String>,
    #[serde(deserialize_with = "form::checked")]
    confirmed: bool,
}

/// Opens a pull request. If the push is held instead, the job's page then shows why, with a button that confirms it.
pub async fn publish(State(app): State<App>, InJob(job): InJob, Form(form): Form<PublishForm>) -> Result<Redirect> {
    let options = PublishOptions { tree: Some(form.tree), base: form.base, is_confirmed: form.confirmed };
    let env = env_of(&app, &job).await?;
    let page = to_job(&app, &job.id);
    // A task of its own goes on if the page is closed, so that a push is never left without its pull request.
    tokio::spawn(async move { app.jobs.publish(&job, options, &env).await }).await.map_err(Error::internal)??;
    Ok(page)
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
