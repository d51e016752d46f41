//! Calls that start, list, command and export votes. Reading one is in [`super::runs`].

use super::{
    Call, CallRouter, Route, Sender,
    runs::{HandledView, RunName, RunView, read},
};
use crate::{
    deliberations::{Vote, VoteCommand, VoteRequest, VoteWorkflow},
    host::{git, off_thread},
    http::{App, Format},
    model::{Env, ErrorKind, Result, id::ProjectId},
    runs,
    store::Db,
};
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub type VoteView = RunView<VoteWorkflow>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<StartVote>()
        .serve::<ListVotes>()
        .serve::<CommandVote>()
        .serve::<RecoverVote>()
        .serve::<ExportVote>()
}

#[derive(Serialize, Deserialize)]
pub struct StartVote {
    pub request: VoteRequest,
    pub env: Env,
}

impl Call for StartVote {
    const ROUTE: Route = Route::Post("/votes/start");
    type Response = HandledView<VoteWorkflow>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        let caller = sender.caller(&app, &git::project(&self.request.paths.cwd).id, self.env);
        Ok(HandledView::of(&app, self.request.open(&app.runs, caller).await?))
    }
}

/// Lists a project's votes, each as the document that `deliberate status` prints, or with the fault in its ledger.
#[derive(Serialize, Deserialize)]
pub struct ListVotes {
    pub project: ProjectId,
    pub limit: u32,
}

impl Call for ListVotes {
    const ROUTE: Route = Route::Get("/votes/list");
    type Response = Vec<Value>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<Value>> {
        let store = app.store.clone();
        let list = move |db: &Db| {
            let mut rows = Vec::new();
            for run in runs::latest::<VoteWorkflow>(db, &self.project, self.limit)? {
                rows.push(match Vote::read(db, &run.id) {
                    Ok(vote) => vote.status("status", &app.runs.url(&vote)),
                    Err(error) if error.kind == ErrorKind::LedgerInvalid => json!({
                        "run_id": run.id,
                        "title": run.title,
                        "status": "error",
                        "consistent": false,
                        "headline": error.message,
                    }),
                    Err(error) => return Err(error),
                });
            }
            Ok(rows)
        };
        store.read(list).await
    }
}

/// Approves, denies, cancels or resumes a vote.
#[derive(Serialize, Deserialize)]
pub struct CommandVote {
    pub id: String,
    pub command: VoteCommand,
    pub env: Env,
}

impl Call for CommandVote {
    const ROUTE: Route = Route::Post("/votes/command");
    type Response = HandledView<VoteWorkflow>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        let vote: Vote = read(&app, &sender, &self.id).await?;
        let caller = sender.caller(&app, &vote.project, self.env);
        Ok(HandledView::of(&app, self.command.send(&app.runs, &vote.id, caller).await?))
    }
}

/// Brings a vote's ledger up to date with what is stored, and calls nobody.
#[derive(Serialize, Deserialize)]
pub struct RecoverVote {
    pub id: String,
}

impl Call for RecoverVote {
    const ROUTE: Route = Route::Post("/votes/recover");
    type Response = VoteView;

    async fn handle(self, app: App, sender: Sender) -> Result<VoteView> {
        let id = RunName::of::<VoteWorkflow>(&self.id).find(&app, &sender).await?;
        Ok(RunView::of(&app, app.runs.refresh(&id).await?))
    }
}

/// Asks for a vote as a document in `format`.
#[derive(Serialize, Deserialize)]
pub struct ExportVote {
    pub id: String,
    pub format: Format,
}

impl Call for ExportVote {
    const ROUTE: Route = Route::Get("/votes/export");
    type Response = String;

    async fn handle(self, app: App, sender: Sender) -> Result<String> {
        let vote: Vote = read(&app, &sender, &self.id).await?;
        off_thread(move || self.format.render(&vote)).await
    }
}
