//! Calls for Summon's operator controls: swarms, lanes and imports.
//!
//! A response that is a `Value` is a document in Summon's format, which the command prints as it is.

use super::{Call, CallRouter, Route, Sender, jobs::JobView};
use crate::{
    http::App,
    model::Result,
    operator::{
        fleet::{self, Approving, Fleet, Launch},
        import::{self, Import, Imported},
        swarms::{self, SwarmConfig, order::Order},
    },
    store::Tx,
};
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<CreateSwarm>()
        .serve::<GetSwarm>()
        .serve::<ListSwarmEvents>()
        .serve::<ChangeSwarm>()
        .serve::<ListLaneApprovals>()
        .serve::<Approving>()
        .serve::<RevokeLaneApproval>()
        .serve::<PreviewLane>()
        .serve::<LaunchInLane>()
        .serve::<Import>()
}

#[derive(Serialize, Deserialize)]
pub struct CreateSwarm {
    pub swarm: String,
    pub config: SwarmConfig,
}

impl Call for CreateSwarm {
    const ROUTE: Route = Route::Post("/swarms/create");
    type Response = Value;

    async fn handle(self, app: App, _: Sender) -> Result<Value> {
        let origin = app.access.origin();
        let create = move |tx: &Tx| {
            swarms::create(tx, self.swarm.clone(), self.config)?;
            swarms::status(tx, &self.swarm, &origin)
        };
        app.store.write(create).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct GetSwarm {
    pub swarm: String,
}

impl Call for GetSwarm {
    const ROUTE: Route = Route::Get("/swarms/get");
    type Response = Value;

    async fn handle(self, app: App, _: Sender) -> Result<Value> {
        let origin = app.access.origin();
        app.store.read(move |db| swarms::status(db, &self.swarm, &origin)).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListSwarmEvents {
    pub swarm: String,
    /// Only the events whose `seq` is above this are listed.
    pub after: i64,
}

impl Call for ListSwarmEvents {
    const ROUTE: Route = Route::Get("/swarms/events");
    type Response = Vec<Value>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<Value>> {
        app.store.read(move |db| db.swarm_events(&swarms::find(db, &self.swarm)?.id, self.after)).await
    }
}

/// Carries out one command of a worker or of the owner, such as claiming a task.
#[derive(Serialize, Deserialize)]
pub struct ChangeSwarm {
    pub swarm: String,
    pub command: Order,
}

impl Call for ChangeSwarm {
    const ROUTE: Route = Route::Post("/swarms/change");
    type Response = Value;

    async fn handle(self, app: App, sender: Sender) -> Result<Value> {
        if self.command.verb.is_for_a_person() {
            sender.must_be_owner("settle a task whose spend is uncertain")?;
        }
        app.store.write(move |tx| swarms::execute(tx, &self.swarm, &self.command)).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListLaneApprovals;

impl Call for ListLaneApprovals {
    const ROUTE: Route = Route::Get("/fleet/approvals");
    type Response = fleet::Register;

    async fn handle(self, app: App, _: Sender) -> Result<Self::Response> {
        fleet(&app).register().await
    }
}

impl Call for Approving {
    const ROUTE: Route = Route::Post("/fleet/approve");
    type Response = Value;

    async fn handle(self, app: App, sender: Sender) -> Result<Value> {
        sender.must_be_owner("approve a lane")?;
        fleet(&app).approve(self).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct RevokeLaneApproval {
    pub approval_id: String,
    pub expected_generation: i64,
}

impl Call for RevokeLaneApproval {
    const ROUTE: Route = Route::Post("/fleet/revoke");
    type Response = Value;

    async fn handle(self, app: App, sender: Sender) -> Result<Value> {
        sender.must_be_owner("revoke a lane")?;
        fleet(&app).revoke(self.approval_id, self.expected_generation).await
    }
}

/// Asks for the dry run of a dispatch in a lane.
#[derive(Serialize, Deserialize)]
pub struct PreviewLane(pub Launch);

impl Call for PreviewLane {
    const ROUTE: Route = Route::Post("/fleet/preview");
    type Response = Value;

    async fn handle(self, app: App, sender: Sender) -> Result<Value> {
        fleet(&app).preview(self.0, sender.job).await
    }
}

/// Starts a job for the lane's next eligible candidate. The response is `None` if no other may be tried.
#[derive(Serialize, Deserialize)]
pub struct LaunchInLane(pub Launch);

impl Call for LaunchInLane {
    const ROUTE: Route = Route::Post("/fleet/launch");
    type Response = Option<JobView>;

    async fn handle(self, app: App, sender: Sender) -> Result<Option<JobView>> {
        let job = fleet(&app).launch(self.0, sender.job).await?;
        Ok(job.map(|job| JobView::of(&app, job)))
    }
}

impl Call for Import {
    const ROUTE: Route = Route::Post("/import");
    type Response = Vec<Imported>;

    async fn handle(self, app: App, sender: Sender) -> Result<Vec<Imported>> {
        sender.must_be_owner("import rooms")?;
        import::import(&app.store, self).await
    }
}

pub(super) fn fleet(app: &App) -> Fleet {
    Fleet { home: app.home.clone(), store: app.store.clone(), jobs: app.jobs.clone() }
}
