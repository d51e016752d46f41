//! Turning the network on and off, and pairing.

use crate::{
    http::{
        App,
        extract::{Body, Sender},
    },
    model::{Result, network::Machine},
    network::{Enabling, Invitation, Status},
};
use axum::{Json, extract::State};
use std::time::Duration;

pub async fn status(State(app): State<App>) -> Result<Json<Status>> {
    app.store.clone().read(move |db| app.network.status(db)).await.map(Json)
}

pub async fn enable(State(app): State<App>, sender: Sender, Body(enabling): Body<Enabling>) -> Result<Json<Status>> {
    sender.must_be_owner("turn the network on")?;
    app.network.enable(enabling).await?;
    status(State(app)).await
}

pub async fn disable(State(app): State<App>, sender: Sender) -> Result<Json<Status>> {
    sender.must_be_owner("turn the network off")?;
    app.network.disable().await?;
    status(State(app)).await
}

pub async fn pair(State(app): State<App>, sender: Sender, Body(lifetime): Body<Duration>) -> Result<Json<Invitation>> {
    sender.must_be_owner("pair a machine")?;
    app.network.invite(lifetime).await.map(Json)
}

pub async fn link(State(app): State<App>, sender: Sender, Body(code): Body<String>) -> Result<Json<Machine>> {
    sender.must_be_owner("pair a machine")?;
    app.network.link(&code).await.map(Json)
}

pub async fn unlink(State(app): State<App>, sender: Sender, Body(name): Body<String>) -> Result<Json<Machine>> {
    sender.must_be_owner("unlink a machine")?;
    app.network.unlink(name).await.map(Json)
}
