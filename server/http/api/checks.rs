//! Calls that run a check in a job's worktree, and that stop one.

use super::{Call, CallRouter, Route, Sender, jobs::find_to_change};
use crate::{
    http::App,
    jobs::{self, LaterCheck},
    model::{Error, Result, check::Check, id::TurnId},
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<CheckJob>().serve::<CancelCheck>()
}

/// Runs a check, and waits for its end.
#[derive(Serialize, Deserialize)]
pub struct CheckJob {
    pub job: TurnId,
    pub request: LaterCheck,
}

impl Call for CheckJob {
    const ROUTE: Route = Route::Post("/checks/run");
    type Response = Check;

    async fn handle(self, app: App, sender: Sender) -> Result<Check> {
        let job = find_to_change(&app, self.job.to_string()).await?;
        if let Some(agent) = &sender.job {
            agent.must_be_unconfined("check another job's worktree")?;
            jobs::refuse_owners_choices(Some(&self.request.check), self.request.consent)?;
        }
        app.jobs.start_check(&job, self.request).await?.await.map_err(Error::internal)?
    }
}

#[derive(Serialize, Deserialize)]
pub struct CancelCheck {
    pub job: TurnId,
}

impl Call for CancelCheck {
    const ROUTE: Route = Route::Post("/checks/cancel");
    /// Whether a check was running.
    type Response = bool;

    async fn handle(self, app: App, sender: Sender) -> Result<bool> {
        if let Some(agent) = &sender.job {
            agent.must_be_unconfined("stop a check")?;
        }
        Ok(app.jobs.cancel_check(&self.job))
    }
}
