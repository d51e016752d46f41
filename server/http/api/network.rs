//! Calls that turn the network on and off, and pair this machine with others.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    http::App,
    model::{Result, network::Machine},
    network::{Enabling, Invitation, NetworkStatus},
};
use axum::Router;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<GetNetwork>()
        .serve::<Enabling>()
        .serve::<DisableNetwork>()
        .serve::<CreateInvitation>()
        .serve::<LinkMachine>()
        .serve::<UnlinkMachine>()
}

#[derive(Serialize, Deserialize)]
pub struct GetNetwork;

impl Call for GetNetwork {
    const ROUTE: Route = Route::Get("/network");
    type Response = NetworkStatus;

    async fn handle(self, app: App, _: Sender) -> Result<Self::Response> {
        app.store.clone().read(move |db| app.network.status(db)).await
    }
}

impl Call for Enabling {
    const ROUTE: Route = Route::Post("/network/enable");
    type Response = NetworkStatus;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        sender.must_be_owner("turn the network on")?;
        app.network.enable(self).await?;
        GetNetwork.handle(app, sender).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct DisableNetwork;

impl Call for DisableNetwork {
    const ROUTE: Route = Route::Post("/network/disable");
    type Response = NetworkStatus;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        sender.must_be_owner("turn the network off")?;
        app.network.disable().await?;
        GetNetwork.handle(app, sender).await
    }
}

/// Asks for a code that lets one other machine pair with this one.
#[derive(Serialize, Deserialize)]
pub struct CreateInvitation {
    pub lifetime: Duration,
}

impl Call for CreateInvitation {
    const ROUTE: Route = Route::Post("/network/pair");
    type Response = Invitation;

    async fn handle(self, app: App, sender: Sender) -> Result<Invitation> {
        sender.must_be_owner("pair a machine")?;
        app.network.invite(self.lifetime).await
    }
}

/// Pairs with the machine that printed `code`.
#[derive(Serialize, Deserialize)]
pub struct LinkMachine {
    pub code: String,
}

impl Call for LinkMachine {
    const ROUTE: Route = Route::Post("/network/link");
    type Response = Machine;

    async fn handle(self, app: App, sender: Sender) -> Result<Machine> {
        sender.must_be_owner("pair a machine")?;
        app.network.link(&self.code).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct UnlinkMachine {
    /// The machine's name or id.
    pub machine: String,
}

impl Call for UnlinkMachine {
    const ROUTE: Route = Route::Post("/network/unlink");
    type Response = Machine;

    async fn handle(self, app: App, sender: Sender) -> Result<Machine> {
        sender.must_be_owner("unlink a machine")?;
        app.network.unlink(self.machine).await
    }
}
