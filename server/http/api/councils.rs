//! Councils, for the `council` commands.

use crate::{
    councils::{Proposal, Steering, envelope, model::Council},
    host::git,
    http::{
        App,
        extract::{Body, InCouncil, Query, Sender},
        wire::{CouncilView, FollowUp, Listing, Watching, WithEnv},
    },
    model::Result,
};
use axum::{Json, extract::State};
use serde_json::Value;

pub async fn convene(
    State(app): State<App>,
    sender: Sender,
    Body(body): Body<WithEnv<Proposal>>,
) -> Result<Json<(CouncilView, bool)>> {
    let caller = sender.caller(&app, &git::project(&body.request.charter.cwd).id, body.env);
    let (council, is_new) = app.councils.convene(body.request, caller).await?;
    Ok(Json((view(&app, council), is_new)))
}

pub async fn list(State(app): State<App>, Query(listing): Query<Listing>) -> Result<Json<Vec<Value>>> {
    let councils = app.store.read(move |db| db.councils(&listing.project, listing.limit)).await?;
    Ok(Json(councils.iter().map(|council| envelope::status(council, &app.councils.url(&council.id))).collect()))
}

pub async fn watch(
    State(app): State<App>,
    InCouncil(mut council): InCouncil,
    Query(Watching { seen }): Query<Watching>,
) -> Result<Json<CouncilView>> {
    if let Some(seen) = seen {
        council = app.councils.wait(council.id, move |council| council.revision() != seen).await?;
    }
    Ok(Json(view(&app, council)))
}

pub async fn steer(
    State(app): State<App>,
    InCouncil(council): InCouncil,
    sender: Sender,
    Body(body): Body<WithEnv<Steering>>,
) -> Result<Json<CouncilView>> {
    sender.must_be_owner("steer or resume a council")?;
    Ok(Json(view(&app, app.councils.steer(&council.id, body.request, &body.env).await?)))
}

pub async fn cancel(
    State(app): State<App>,
    InCouncil(council): InCouncil,
    sender: Sender,
) -> Result<Json<CouncilView>> {
    Ok(Json(view(&app, app.councils.cancel(&council.id, sender.job.as_deref()).await?)))
}

pub async fn ask(
    State(app): State<App>,
    InCouncil(council): InCouncil,
    sender: Sender,
    Body(WithEnv { env, request }): Body<WithEnv<FollowUp>>,
) -> Result<Json<(CouncilView, usize)>> {
    sender.must_be_owner("ask a council a follow-up")?;
    let (council, index) = app.councils.ask(&council.id, request.text, request.to, &env).await?;
    Ok(Json((view(&app, council), index)))
}

fn view(app: &App, council: Council) -> CouncilView {
    CouncilView { url: app.councils.url(&council.id), council }
}
