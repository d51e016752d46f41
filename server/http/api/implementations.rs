//! Calls that start, list and change implementations. Reading and cancelling one are in [`super::runs`].

use super::{
    Call, CallRouter, Route, Sender,
    jobs::find_to_change,
    runs::{self, HandledView, RunView},
};
use crate::{
    host::git,
    http::App,
    implement::{
        ImplementCommand, ImplementRequest, ImplementWorkflow, Preview,
        model::Implementation,
        scores::{self, Totals},
        summary::{Outcome, Summary},
    },
    jobs::{PublishOptions, model::Job},
    model::{
        Env, Error, Result,
        branch_report::Publication,
        id::{ProjectId, RunId},
    },
    runs::RunState,
    store::Db,
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub type ImplementView = RunView<ImplementWorkflow>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<StartImplementation>()
        .serve::<PreviewImplementation>()
        .serve::<ListImplementations>()
        .serve::<CommandImplementation>()
        .serve::<PublishImplementation>()
        .serve::<GetImplementationScores>()
}

#[derive(Serialize, Deserialize)]
pub struct StartImplementation {
    pub request: ImplementRequest,
    pub env: Env,
}

impl Call for StartImplementation {
    const ROUTE: Route = Route::Post("/implementations/start");
    type Response = ImplementView;

    async fn handle(self, app: App, sender: Sender) -> Result<ImplementView> {
        let caller = sender.caller(&app, &git::project(&self.request.cwd).id, self.env);
        Ok(RunView::of(&app, self.request.start(&app.runs, caller).await?.run))
    }
}

#[derive(Serialize, Deserialize)]
pub struct PreviewImplementation {
    pub request: ImplementRequest,
    pub env: Env,
}

impl Call for PreviewImplementation {
    const ROUTE: Route = Route::Post("/implementations/preview");
    type Response = Preview;

    async fn handle(self, app: App, sender: Sender) -> Result<Preview> {
        let caller = sender.caller(&app, &git::project(&self.request.cwd).id, self.env);
        self.request.preview(&app.runs, &caller).await
    }
}

/// Lists a project's implementations, newest first.
#[derive(Serialize, Deserialize)]
pub struct ListImplementations {
    pub project: ProjectId,
    pub limit: u32,
}

#[derive(Serialize, Deserialize)]
pub struct ImplementationRow {
    pub run_id: RunId,
    pub url: String,
    pub title: String,
    pub created_ms: i64,
    pub state: RunState,
    pub outcome: Option<Outcome>,
    pub checked: bool,
    /// The outcome in a few words.
    pub label: String,
    pub branch: Option<String>,
    pub applied: bool,
    pub discarded: bool,
    pub pull_request: Option<String>,
}

impl Call for ListImplementations {
    const ROUTE: Route = Route::Get("/implementations/list");
    type Response = Vec<ImplementationRow>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<ImplementationRow>> {
        let read = move |db: &Db| {
            let latest = crate::runs::latest::<ImplementWorkflow>(db, &self.project, self.limit)?;
            latest.iter().map(|run| Implementation::read(db, &run.id)).collect()
        };
        let runs: Vec<Implementation> = app.store.read(read).await?;
        let row = |run: &Implementation| {
            let summary = Summary::of(run);
            ImplementationRow {
                run_id: run.id.clone(),
                url: app.runs.url(run),
                title: run.title.clone(),
                created_ms: run.created_ms,
                state: run.state,
                outcome: summary.outcome,
                checked: summary.is_checked(),
                label: summary.label(),
                branch: summary.chosen().branch().map(String::from),
                applied: summary.is_applied(),
                discarded: summary.chosen().is_discarded(),
                pull_request: summary.pull_request().map(String::from),
            }
        };
        Ok(runs.iter().map(row).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub struct CommandImplementation {
    pub id: String,
    pub command: ImplementCommand,
    pub env: Env,
}

impl Call for CommandImplementation {
    const ROUTE: Route = Route::Post("/implementations/command");
    type Response = HandledView<ImplementWorkflow>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        sender.must_be_owner("change an implementation")?;
        let run = runs::read::<ImplementWorkflow>(&app, &sender, &self.id).await?;
        let caller = sender.caller(&app, &run.project, self.env);
        Ok(HandledView::of(&app, app.runs.command(&run.id, self.command, caller).await?))
    }
}

/// Pushes an attempt's branch, and opens a pull request that describes the task, the check and the review.
#[derive(Serialize, Deserialize)]
pub struct PublishImplementation {
    pub id: String,
    /// The attempt's number, or its author's name.
    pub attempt: String,
    pub options: PublishOptions,
    pub env: Env,
}

impl Call for PublishImplementation {
    const ROUTE: Route = Route::Post("/implementations/publish");
    type Response = Publication;

    async fn handle(self, app: App, sender: Sender) -> Result<Publication> {
        sender.must_be_owner("push a branch")?;
        let run = runs::read::<ImplementWorkflow>(&app, &sender, &self.id).await?;
        publish(&app, &run, &self.attempt, self.options, &self.env).await
    }
}

pub(in crate::http) async fn publish(
    app: &App,
    run: &Implementation,
    attempt: &str,
    options: PublishOptions,
    env: &Env,
) -> Result<Publication> {
    let index = run.find_attempt(attempt)?;
    let worktree = app.jobs.finished_worktree(&job_at_rest(app, run, index).await?).await?;
    let words = run.attempt(index).pull_request_text(env);
    app.jobs.publish_worktree(&worktree, &words, options, env).await
}

/// The latest job of an attempt, provided that the run is not changing its worktree.
pub(in crate::http) async fn job_at_rest(app: &App, run: &Implementation, index: usize) -> Result<Job> {
    must_be_at_rest(run)?;
    let turn = run.attempt(index).latest_job().ok_or_else(|| Error::invalid("That attempt has no worktree."))?;
    find_to_change(app, turn.job.to_string()).await
}

pub fn must_be_at_rest(run: &Implementation) -> Result<()> {
    if run.state == RunState::Running {
        return Err(Error::conflict("The implementation is still running.").hint("Wait for it, or cancel it."));
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct GetImplementationScores {
    /// `None` counts the runs of every project.
    pub project: Option<ProjectId>,
    pub since_ms: i64,
}

impl Call for GetImplementationScores {
    const ROUTE: Route = Route::Get("/implementations/scores");
    type Response = Vec<Totals>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<Totals>> {
        app.store.read(move |db| scores::totals(db, self.project.as_ref(), self.since_ms)).await
    }
}
