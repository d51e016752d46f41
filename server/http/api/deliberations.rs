//! Calls for the `deliberate` commands, which run votes.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    deliberations::{Vote, VoteRequest, entry::Action, model::Deliberation},
    host::{git, off_thread},
    http::{App, Format},
    model::{Env, Error, ErrorKind, Result},
};
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<StartVote>()
        .serve::<ListVotes>()
        .serve::<GetVote>()
        .serve::<CommandVote>()
        .serve::<RecoverVote>()
        .serve::<ExportVote>()
}

#[derive(Serialize, Deserialize)]
pub struct VoteView {
    pub run: Deliberation,
    /// A link to the vote's page, without the secret.
    pub url: String,
}

impl VoteView {
    fn of(app: &App, vote: Vote) -> Self {
        Self { url: app.deliberations.url(&vote.run.id), run: vote.run }
    }

    pub fn vote(&self) -> Result<Vote> {
        Vote::read(self.run.clone())
    }
}

#[derive(Serialize, Deserialize)]
pub struct StartVote {
    pub request: VoteRequest,
    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct VoteStarted {
    pub view: VoteView,
    /// This is false when the request repeats an earlier one, whose vote this is.
    pub is_new: bool,
}

impl Call for StartVote {
    const ROUTE: Route = Route::Post("/votes/start");
    type Response = VoteStarted;

    async fn handle(self, app: App, sender: Sender) -> Result<VoteStarted> {
        let caller = sender.caller(&app, &git::project(&self.request.venue.cwd).id, self.env);
        let (vote, is_new) = app.deliberations.open(self.request, caller).await?;
        Ok(VoteStarted { view: VoteView::of(&app, vote), is_new })
    }
}

/// Lists a project's votes, each as the document that `deliberate status` prints, or with the fault in its ledger.
#[derive(Serialize, Deserialize)]
pub struct ListVotes {
    pub project: String,
    pub limit: u32,
}

impl Call for ListVotes {
    const ROUTE: Route = Route::Get("/votes/list");
    type Response = Vec<Value>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<Value>> {
        let runs = app.store.read(move |db| db.deliberations(&self.project, self.limit)).await?;
        let rows = runs.into_iter().map(|run| {
            let id = run.id.clone();
            let title = run.title.clone();
            match Vote::read(run) {
                Ok(vote) => vote.status("status", &app.deliberations.url(&id)),
                Err(error) => json!({
                    "run_id": id, "title": title, "status": "error", "consistent": false, "headline": error.message,
                }),
            }
        });
        Ok(rows.collect())
    }
}

#[derive(Serialize, Deserialize)]
pub struct GetVote {
    pub id: String,
    /// If this is set, the call waits until the vote's revision is another.
    pub seen: Option<String>,
}

impl Call for GetVote {
    const ROUTE: Route = Route::Get("/votes/get");
    type Response = VoteView;

    async fn handle(self, app: App, sender: Sender) -> Result<VoteView> {
        let mut vote = find(&app, &sender, self.id).await?;
        if let Some(seen) = self.seen {
            let changed = app.store.wait_for(move |db| {
                let run = db.deliberation(&vote.run.id)?;
                Ok(if run.revision() == seen { None } else { Some(run) })
            });
            vote = Vote::read(changed.await?)?;
        }
        Ok(VoteView::of(&app, vote))
    }
}

/// Approves, denies, cancels or resumes a vote.
#[derive(Serialize, Deserialize)]
pub struct CommandVote {
    pub id: String,
    pub action: Action,
    pub command_id: Option<String>,
    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct VoteCommanded {
    pub view: VoteView,
    /// This is false when the command changed nothing, as when it repeats an earlier one.
    pub is_applied: bool,
}

impl Call for CommandVote {
    const ROUTE: Route = Route::Post("/votes/command");
    type Response = VoteCommanded;

    async fn handle(self, app: App, sender: Sender) -> Result<VoteCommanded> {
        let vote = find(&app, &sender, self.id).await?;
        let caller = sender.caller(&app, &vote.run.project, self.env);
        let (vote, is_applied) = app.deliberations.command(&vote.run.id, self.action, self.command_id, caller).await?;
        Ok(VoteCommanded { view: VoteView::of(&app, vote), is_applied })
    }
}

#[derive(Serialize, Deserialize)]
pub struct RecoverVote {
    pub id: String,
}

impl Call for RecoverVote {
    const ROUTE: Route = Route::Post("/votes/recover");
    type Response = VoteView;

    async fn handle(self, app: App, sender: Sender) -> Result<VoteView> {
        let vote = find(&app, &sender, self.id).await?;
        Ok(VoteView::of(&app, app.deliberations.recover(&vote.run.id).await?))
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
        let vote = find(&app, &sender, self.id).await?;
        off_thread(move || self.format.render(&vote)).await
    }
}

/// Looks a vote up. Its own turns may not read it, since its ballots are sealed.
pub(in crate::http) async fn find(app: &App, sender: &Sender, id: String) -> Result<Vote> {
    let vote = app.deliberations.load(id).await?;
    if sender.is_within(vote.run.turns.iter()) {
        return Err(Error::new(ErrorKind::Forbidden, "An agent cannot look into a vote that it has a seat in."));
    }
    Ok(vote)
}
