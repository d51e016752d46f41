//! Starting, awaiting and cancelling a dispatch.

use crate::{
    http::{
        App,
        extract::{Body, Sender},
    },
    jobs::Dispatch,
    model::{Result, turn::Turn},
};
use axum::{
    Json,
    extract::{Path, State},
};

pub async fn start(State(app): State<App>, sender: Sender, Body(dispatch): Body<Dispatch>) -> Result<Json<Turn>> {
    app.jobs.start(dispatch, sender.job.as_ref()).await.map(Json)
}

pub async fn wait(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Turn>> {
    app.jobs.wait(id).await.map(Json)
}

pub async fn cancel(State(app): State<App>, sender: Sender, Path(id): Path<String>) -> Result<Json<()>> {
    app.jobs.cancel(id, sender.job.as_deref()).await.map(Json)
}
