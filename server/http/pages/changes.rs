//! The forms under a worktree's diff.

use super::jobs::{env_of, to_job};
use crate::{
    http::{
        App,
        extract::{Fields, InJob},
    },
    model::{Error, Result, worktree::Applied},
};
use axum::{extract::State, response::Redirect};

pub async fn apply(State(app): State<App>, InJob(job): InJob, form: Fields) -> Result<Redirect> {
    let report = app.jobs.apply(&job, Some(&form.text("tree")), &env_of(&app, &job).await?).await?;
    match (&report.outcome, report.undone_warning()) {
        (Applied::Conflict { conflicts }, _) => Err(Applied::conflict(conflicts)),
        (Applied::Unchanged, Some(warning)) => Err(Error::conflict(format!("Nothing was written. {warning}"))),
        (Applied::Written { .. } | Applied::Unchanged, _) => Ok(to_job(&app, &job.id)),
    }
}

pub async fn discard(State(app): State<App>, InJob(job): InJob, form: Fields) -> Result<Redirect> {
    app.jobs.discard(&job, form.get("force").is_some(), &env_of(&app, &job).await?).await.map(|_| to_job(&app, &job.id))
}

pub async fn review(State(app): State<App>, InJob(job): InJob, form: Fields) -> Result<Redirect> {
    let review = app.jobs.review(&job, &form.text("vendor"), &env_of(&app, &job).await?).await?;
    Ok(to_job(&app, &review.id))
}
