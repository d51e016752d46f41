//! Calls that commit a job's work and publish its branch. `env` is the environment that git and `gh` run with.

use super::{Call, CallRouter, Route, Sender, jobs::find_to_change};
use crate::{
    http::App,
    model::{Env, Result, branch::CommitReport, id::TurnId},
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<CommitJob>()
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
