//! Calls that commit a job's work and publish its branch. `env` is the environment that git and `gh` run with.

use super::{Call, CallRouter, Route, Sender, jobs::find_to_change};
use crate::{
    http::App,
    jobs::PublishOptions,
    model::{
        Env, Result,
        branch_report::{CommitReport, Publication},
        id::TurnId,
    },
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<CommitJob>().serve::<PublishJob>()
}

#[derive(Serialize, Deserialize)]
pub struct CommitJob {
    pub job: TurnId,
    pub message: Option<String>,
    pub env: Env,
}

impl Call for CommitJob {
    const ROUTE: Route = Route::Post("/branches/commit");
    type Response = CommitReport;

    async fn handle(self, app: App, sender: Sender) -> Result<CommitReport> {
        if let Some(agent) = &sender.job {
            agent.must_be_unconfined("commit a worktree")?;
        }
        let job = find_to_change(&app, self.job.to_string()).await?;
        app.jobs.commit(&job, None, self.message, &self.env).await
    }
}

/// Commits, pushes and opens a pull request.
#[derive(Serialize, Deserialize)]
pub struct PublishJob {
    pub job: TurnId,
    pub options: PublishOptions,
    pub env: Env,
}

impl Call for PublishJob {
    const ROUTE: Route = Route::Post("/branches/publish");
    type Response = Publication;

    async fn handle(self, app: App, sender: Sender) -> Result<Publication> {
        sender.must_be_owner("push a branch")?;
        let job = find_to_change(&app, self.job.to_string()).await?;
        app.jobs.publish(&job, self.options, &self.env).await
    }
}
