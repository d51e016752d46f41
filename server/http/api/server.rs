//! The server's own state, and the links into it.

use crate::{
    host::{files, git},
    http::{
        App,
        extract::{Body, Sender},
        pages::{Place, share},
        wire::{Links, LiveTurn, Open, Status, Stop},
    },
    model::{Error, Result, turn::TurnState},
};
use axum::{Json, extract::State};
use std::path::PathBuf;

pub async fn status(State(app): State<App>) -> Json<Status> {
    let turns: Vec<LiveTurn> = (app.runtime.all_live().iter())
        .map(|live| LiveTurn {
            id: live.id.clone(),
            agent: live.agent.clone(),
            state: if live.is_launched() { TurnState::Running } else { TurnState::Queued },
        })
        .collect();
    let live_turns = turns.iter().filter(|turn| turn.state == TurnState::Running).count();
    let (pid, port, build) = (std::process::id(), app.access.port, app.life.build.clone());
    let notices = app.jobs.recovery_notices().to_vec();
    Json(Status { pid, port, live_turns, queued_turns: turns.len() - live_turns, turns, notices, build })
}

pub async fn stop(State(app): State<App>, sender: Sender, Body(stop): Body<Stop>) -> Result<Json<()>> {
    sender.must_be_owner("stop the server")?;
    // This request is itself a client.
    if stop.if_idle && (app.life.clients.len() > 1 || !app.runtime.all_live().is_empty()) {
        return Err(Error::conflict("The server is in use."));
    }
    app.life.stopping.cancel();
    Ok(Json(()))
}

pub async fn open(State(app): State<App>, sender: Sender, Body(open): Body<Open>) -> Result<Json<Links>> {
    sender.must_be_owner("be given a link to the atlas")?;
    let folder = files::existing_folder(&open.cwd, "project folder")?;
    app.projects().visit(&folder).await?;
    let place = Place { project: git::project(&folder), folder };
    let (path, project) = (open.page.unwrap_or(place.path("")), place.project);
    app.environments.set(project.id.clone(), open.env);
    app.store.write(move |tx| tx.open_project(&project)).await?;
    app.life.pin();
    let url = format!("{}{}{path}", app.access.origin(), app.access.base());
    Ok(Json(Links { url, ticket_url: app.access.ticket_to(&path) }))
}

/// A command says which folder it is working in, so that a project that has moved there is found first.
pub async fn visit(State(app): State<App>, sender: Sender, Body(folder): Body<PathBuf>) -> Result<Json<()>> {
    sender.must_be_owner("move a project")?;
    let folder = files::existing_folder(&folder, "project folder")?;
    let visited = app.projects().visit(&folder).await;
    visited.inspect_err(|error| tracing::warn!("could not follow a project: {error}")).map(Json)
}

/// Gives a view link.
pub async fn share(State(app): State<App>, sender: Sender, Body(name): Body<String>) -> Result<Json<String>> {
    sender.must_be_owner("be given a link to the atlas")?;
    let (subject, ..) = app.store.read(move |db| share::find(db, &name)).await?;
    app.life.pin();
    let view = app.access.views.grant(&subject);
    Ok(Json(format!("{}{}{}", app.access.origin(), view.base, subject.path().unwrap_or_default())))
}

pub async fn set_passphrase(
    State(app): State<App>,
    sender: Sender,
    Body(new): Body<Option<String>>,
) -> Result<Json<()>> {
    sender.must_be_owner("set the passphrase")?;
    // A bookmark is of no use once the server has idled out.
    new.iter().for_each(|_| app.life.pin());
    app.access.passphrase.set(&app.store, new).await.map(Json)
}
