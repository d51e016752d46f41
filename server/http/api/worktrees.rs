//! Calls that show, apply and discard the changes in a job's worktree. `env` is the environment that git runs with.

use super::{Call, CallRouter, Route, Sender, jobs::find_to_change};
use crate::{
    http::App,
    model::{
        Env, Result,
        id::TurnId,
        worktree::{ApplyReport, DiffReport, Discarded},
    },
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<DiffWorktree>().serve::<ApplyWorktree>().serve::<DiscardWorktree>()
}

#[derive(Serialize, Deserialize)]
pub struct DiffWorktree {
    pub job: TurnId,
    pub env: Env,
}

impl Call for DiffWorktree {
    const ROUTE: Route = Route::Post("/worktrees/diff");
    type Response = DiffReport;

    async fn handle(self, app: App, sender: Sender) -> Result<DiffReport> {
        let job = find_to_change(&app, self.job.to_string()).await?;
        let env = match &sender.job {
            Some(agent) => agent.env_for_child(self.env),
            None => self.env,
        };
        app.jobs.diff(&job, &env).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct ApplyWorktree {
    pub job: TurnId,
    pub env: Env,
}

impl Call for ApplyWorktree {
    const ROUTE: Route = Route::Post("/worktrees/apply");
    type Response = ApplyReport;

    async fn handle(self, app: App, sender: Sender) -> Result<ApplyReport> {
        let job = find_to_change(&app, self.job.to_string()).await?;
        if let Some(agent) = &sender.job {
            agent.must_be_unconfined("apply a worktree")?;
        }
        app.jobs.apply(&job, None, &self.env).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct DiscardWorktree {
    pub job: TurnId,
    /// When this is set, nothing is kept, not even work that the diff cannot show.
    pub force: bool,
    pub env: Env,
}

impl Call for DiscardWorktree {
    const ROUTE: Route = Route::Post("/worktrees/discard");
    type Response = Discarded;

    async fn handle(self, app: App, sender: Sender) -> Result<Discarded> {
        let job = find_to_change(&app, self.job.to_string()).await?;
        if let Some(agent) = &sender.job {
            agent.must_be_unconfined("discard a worktree")?;
        }
        app.jobs.discard(&job, self.force, &self.env).await
    }
}
