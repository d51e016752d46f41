//! Calls about the server itself: its status, stopping it, and links into the atlas.
//!
//! [`GetStatus`] and [`Stop`] are how one version of Convene replaces another, so their routes and fields never change.

use super::{Call, CallRouter, Route, Sender, version::Build};
use crate::{
    deliberations::VoteWorkflow,
    host::{files, git},
    http::{
        App, Subject,
        pages::{Workspace, share},
    },
    model::{Env, Error, Result, id::TurnId, turn::TurnState},
};
use axum::Router;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<GetStatus>()
        .serve::<Stop>()
        .serve::<OpenAtlas>()
        .serve::<VisitFolder>()
        .serve::<ShareLedger>()
        .serve::<SetPassphrase>()
}

#[derive(Serialize, Deserialize)]
pub struct GetStatus;

#[derive(Serialize, Deserialize)]
pub struct ServerInfo {
    pub pid: u32,
    pub port: u16,
    pub live_turns: usize,
    pub queued_turns: usize,
    pub turns: Vec<ActiveTurn>,
    /// What the server repaired as it started, which the user should be told.
    #[serde(default)]
    pub notices: Vec<String>,
    #[serde(flatten)]
    pub build: Build,
}

/// A turn that is queued or running.
#[derive(Serialize, Deserialize)]
pub struct ActiveTurn {
    pub id: TurnId,
    pub agent: String,
    pub state: TurnState,
}

impl Call for GetStatus {
    const ROUTE: Route = Route::Get("/status");
    type Response = ServerInfo;

    async fn handle(self, app: App, _: Sender) -> Result<ServerInfo> {
        let mut turns = Vec::new();
        for turn in app.runtime.all_live() {
            let state = if turn.is_launched() { TurnState::Running } else { TurnState::Queued };
            turns.push(ActiveTurn { id: turn.id.clone(), agent: turn.agent.clone(), state });
        }
        let live_turns = turns.iter().filter(|turn| turn.state == TurnState::Running).count();
        Ok(ServerInfo {
            pid: std::process::id(),
            port: app.access.port,
            live_turns,
            queued_turns: turns.len() - live_turns,
            turns,
            notices: app.jobs.recovery_notices().to_vec(),
            build: app.life.build.clone(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Stop {
    /// When this is set, the server refuses to stop while it has a turn or another client.
    pub if_idle: bool,
}

impl Call for Stop {
    const ROUTE: Route = Route::Post("/stop");
    type Response = ();

    async fn handle(self, app: App, sender: Sender) -> Result<()> {
        sender.must_be_owner("stop the server")?;
        // This request is itself a client.
        if self.if_idle && (app.life.clients.len() > 1 || !app.runtime.all_live().is_empty()) {
            return Err(Error::conflict("The server is in use."));
        }
        app.life.stopping.cancel();
        Ok(())
    }
}

/// Asks for the owner's link to a page of the atlas.
#[derive(Serialize, Deserialize)]
pub struct OpenAtlas {
    pub cwd: PathBuf,
    /// A path in the atlas. The default is the project's page.
    pub page: Option<String>,
    /// The environment for the turns that the owner then starts in this project's pages.
    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct AtlasLinks {
    pub url: String,
    /// A one-time link to the same page, which is safe on a command line.
    pub ticket_url: String,
}

impl Call for OpenAtlas {
    const ROUTE: Route = Route::Post("/open");
    type Response = AtlasLinks;

    async fn handle(self, app: App, sender: Sender) -> Result<AtlasLinks> {
        sender.must_be_owner("be given a link to the atlas")?;
        let folder = files::existing_folder(&self.cwd, "project folder")?;
        app.projects().visit(&folder).await?;
        let workspace = Workspace { project: git::project(&folder), folder };
        let path = self.page.unwrap_or(workspace.path(""));
        let project = workspace.project;
        app.environments.set(project.id.clone(), self.env);
        app.store.write(move |tx| tx.open_project(&project)).await?;
        app.life.pin();
        let url = format!("{}{}{path}", app.access.origin(), app.access.base());
        Ok(AtlasLinks { url, ticket_url: app.access.ticket_to(&path) })
    }
}

/// Tells the server which folder a command works in, so that it can recognise a project that has moved there.
#[derive(Serialize, Deserialize)]
pub struct VisitFolder {
    pub folder: PathBuf,
}

impl Call for VisitFolder {
    const ROUTE: Route = Route::Post("/visit");
    type Response = ();

    async fn handle(self, app: App, sender: Sender) -> Result<()> {
        sender.must_be_owner("move a project")?;
        let folder = files::existing_folder(&self.folder, "project folder")?;
        let visited = app.projects().visit(&folder).await;
        if let Err(error) = &visited {
            tracing::warn!("could not follow a project: {error}");
        }
        visited
    }
}

/// Asks for a view link, which reads one vote's ledger and nothing else.
#[derive(Serialize, Deserialize)]
pub struct ShareLedger {
    pub vote: String,
}

#[derive(Serialize, Deserialize)]
pub struct ViewLink {
    pub url: String,
}

impl Call for ShareLedger {
    const ROUTE: Route = Route::Post("/share");
    type Response = ViewLink;

    async fn handle(self, app: App, sender: Sender) -> Result<ViewLink> {
        sender.must_be_owner("be given a link to the atlas")?;
        let name = Subject::of_run::<VoteWorkflow>(&self.vote).to_string();
        let subject = share::find(&app, name).await?.subject;
        app.life.pin();
        let view = app.access.views.grant(&subject);
        Ok(ViewLink { url: format!("{}{}{}", app.access.origin(), view.base, subject.path().unwrap_or_default()) })
    }
}

#[derive(Serialize, Deserialize)]
pub struct SetPassphrase {
    /// `None` removes the passphrase.
    pub passphrase: Option<String>,
}

impl Call for SetPassphrase {
    const ROUTE: Route = Route::Post("/passphrase");
    type Response = ();

    async fn handle(self, app: App, sender: Sender) -> Result<()> {
        sender.must_be_owner("set the passphrase")?;
        if self.passphrase.is_some() {
            // A passphrase unlocks a bookmark, which is of no use once the server has idled out.
            app.life.pin();
        }
        app.access.passphrase.set(&app.store, self.passphrase).await
    }
}
