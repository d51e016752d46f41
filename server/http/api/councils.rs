//! Calls that start, list and steer councils. Reading and cancelling one are in [`super::runs`].

use super::{
    Call, CallRouter, Route, Sender,
    runs::{HandledView, RunName, RunView},
};
use crate::{
    councils::{CouncilCommand, CouncilRequest, CouncilWorkflow, envelope, model::Council, progress::CouncilProgress},
    host::git,
    http::App,
    model::{
        Env, Result,
        id::{ProjectId, RunId},
    },
    runs,
    runtime::Caller,
    store::Db,
};
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type CouncilView = RunView<CouncilWorkflow>;

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<StartCouncil>().serve::<ListCouncils>().serve::<CommandCouncil>()
}

#[derive(Serialize, Deserialize)]
pub struct StartCouncil {
    pub request: CouncilRequest,
    pub env: Env,
}

impl Call for StartCouncil {
    const ROUTE: Route = Route::Post("/councils/start");
    type Response = HandledView<CouncilWorkflow>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        let caller = sender.caller(&app, &git::project(&self.request.config.cwd).id, self.env);
        Ok(HandledView::of(&app, self.request.convene(&app.runs, caller).await?))
    }
}

/// Lists a project's councils.
#[derive(Serialize, Deserialize)]
pub struct ListCouncils {
    pub project: ProjectId,
    pub limit: u32,
}

/// A council in a list. It holds no member's answer, since any agent may ask for the list.
#[derive(Serialize, Deserialize)]
pub struct CouncilRow {
    pub id: RunId,
    pub title: String,
    pub headline: String,
    /// The document that `council status` prints.
    pub status: Value,
}

impl Call for ListCouncils {
    const ROUTE: Route = Route::Get("/councils/rows");
    type Response = Vec<CouncilRow>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<CouncilRow>> {
        let read = move |db: &Db| {
            let latest = runs::latest::<CouncilWorkflow>(db, &self.project, self.limit)?;
            latest.iter().map(|run| Council::read(db, &run.id)).collect()
        };
        let councils: Vec<Council> = app.store.read(read).await?;
        let row = |council: &Council| CouncilRow {
            id: council.id.clone(),
            title: council.title.clone(),
            headline: CouncilProgress::of(council).headline(),
            status: envelope::status(council, &app.runs.url(council)),
        };
        Ok(councils.iter().map(row).collect())
    }
}

/// Steers a council, or asks it a follow-up.
#[derive(Serialize, Deserialize)]
pub struct CommandCouncil {
    pub id: String,
    pub command: CouncilCommand,
    pub env: Env,
}

impl Call for CommandCouncil {
    const ROUTE: Route = Route::Post("/councils/command");
    type Response = CouncilView;

    async fn handle(self, app: App, sender: Sender) -> Result<CouncilView> {
        let id = RunName::of::<CouncilWorkflow>(&self.id).find(&app, &sender).await?;
        sender.must_be_owner(match self.command {
            CouncilCommand::Steer(_) => "steer or resume a council",
            CouncilCommand::Ask(_) | CouncilCommand::AskAgain(_) => "ask a council a follow-up",
        })?;
        let caller = Caller { env: self.env, job: None, peer: None };
        Ok(RunView::of(&app, app.runs.command(&id, self.command, caller).await?.run))
    }
}
