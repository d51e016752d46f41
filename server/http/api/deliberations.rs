//! Deliberations, for the `deliberate` commands.

use crate::{
    deliberations::{Vote, VoteRequest},
    host::{git, off_thread},
    http::{
        App,
        extract::{Body, InVote, Query, Sender},
        pages::ledger::Exporting,
        wire::{Listing, VoteCommand, VoteView, Watching, WithEnv},
    },
    model::Result,
};
use axum::{Json, extract::State};
use serde_json::{Value, json};

pub async fn open(
    State(app): State<App>,
    sender: Sender,
    Body(body): Body<WithEnv<VoteRequest>>,
) -> Result<Json<(VoteView, bool)>> {
    let caller = sender.caller(&app, &git::project(&body.request.venue.cwd).id, body.env);
    let (vote, is_new) = app.deliberations.open(body.request, caller).await?;
    Ok(Json((view(&app, vote), is_new)))
}

/// One whose ledger is damaged is listed with what is wrong.
pub async fn list(State(app): State<App>, Query(listing): Query<Listing>) -> Result<Json<Vec<Value>>> {
    let runs = app.store.read(move |db| db.deliberations(&listing.project, listing.limit)).await?;
    let rows = runs.into_iter().map(|run| {
        let (id, title) = (run.id.clone(), run.title.clone());
        match Vote::read(run) {
            Ok(vote) => vote.status("status", &app.deliberations.url(&id)),
            Err(error) => {
                json!({"run_id": id, "title": title, "status": "error", "consistent": false, "headline": error.message})
            }
        }
    });
    Ok(Json(rows.collect()))
}

pub async fn watch(
    State(app): State<App>,
    InVote(mut vote): InVote,
    Query(Watching { seen }): Query<Watching>,
) -> Result<Json<VoteView>> {
    if let Some(seen) = seen {
        let changed =
            app.store.wait_for(move |db| Ok(Some(db.deliberation(&vote.run.id)?).filter(|it| it.revision() != seen)));
        vote = Vote::read(changed.await?)?;
    }
    Ok(Json(view(&app, vote)))
}

pub async fn command(
    State(app): State<App>,
    InVote(vote): InVote,
    sender: Sender,
    Body(WithEnv { env, request }): Body<WithEnv<VoteCommand>>,
) -> Result<Json<(VoteView, bool)>> {
    let caller = sender.caller(&app, &vote.run.project, env);
    let (vote, is_applied) =
        app.deliberations.command(&vote.run.id, request.action, request.command_id, caller).await?;
    Ok(Json((view(&app, vote), is_applied)))
}

pub async fn recover(State(app): State<App>, InVote(vote): InVote) -> Result<Json<VoteView>> {
    Ok(Json(view(&app, app.deliberations.recover(&vote.run.id).await?)))
}

pub async fn export(InVote(vote): InVote, Query(Exporting { format }): Query<Exporting>) -> Result<Json<String>> {
    off_thread(move || format.render(&vote)).await.map(Json)
}

fn view(app: &App, vote: Vote) -> VoteView {
    VoteView { url: app.deliberations.url(&vote.run.id), run: vote.run }
}
