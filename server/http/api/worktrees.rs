//! Calls that show, apply and discard the changes in a job's worktree, and that clean up worktrees. `env` is the
//! environment that git runs with.

use super::{Call, CallRouter, Route, Sender, jobs::find_to_change};
use crate::{
    clean::{Cleaner, Entry, Removal},
    http::App,
    model::{
        Env, Result,
        id::{ProjectId, TurnId},
        worktree::{ApplyReport, DiffReport, Discarded, WorktreeId},
    },
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<DiffWorktree>()
        .serve::<ApplyWorktree>()
        .serve::<DiscardWorktree>()
        .serve::<ListWorktrees>()
        .serve::<CleanWorktree>()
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
    /// If this is set, any other state of the worktree is refused.
    pub tree: Option<String>,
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
        app.jobs.apply(&job, self.tree.as_deref(), &self.env).await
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

#[derive(Serialize, Deserialize)]
pub struct ListWorktrees {
    pub project: Option<ProjectId>,
    pub env: Env,
}

impl Call for ListWorktrees {
    const ROUTE: Route = Route::Post("/worktrees/list");
    type Response = Vec<Entry>;

    async fn handle(self, app: App, sender: Sender) -> Result<Vec<Entry>> {
        cleaner(&app, &sender, &self.env)?.list(self.project).await
    }
}

/// Discards a worktree, provided that nothing needs it and its work is safe elsewhere.
#[derive(Serialize, Deserialize)]
pub struct CleanWorktree {
    pub id: WorktreeId,
    pub env: Env,
}

impl Call for CleanWorktree {
    const ROUTE: Route = Route::Post("/worktrees/clean");
    type Response = Removal;

    async fn handle(self, app: App, sender: Sender) -> Result<Removal> {
        Ok(cleaner(&app, &sender, &self.env)?.discard(&self.id).await)
    }
}

fn cleaner<'a>(app: &'a App, sender: &Sender, env: &'a Env) -> Result<Cleaner<'a>> {
    sender.must_be_owner("clean up worktrees")?;
    Ok(Cleaner { home: &app.home, store: &app.store, jobs: &app.jobs, env })
}
