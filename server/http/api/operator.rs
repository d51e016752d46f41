//! Swarms, lanes and imports.

use crate::{
    http::{
        App,
        extract::{Body, Query, Sender},
        wire::JobView,
    },
    model::Result,
    operator::{
        fleet::{self, Approving, Fleet, Launch},
        import::{Import, Imported},
        swarms::{self, SwarmConfig, order::Order},
    },
};
use axum::{
    Json,
    extract::{Path, State},
};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct After {
    after: i64,
}

pub async fn create_swarm(
    State(app): State<App>,
    Path(id): Path<String>,
    Body(charter): Body<SwarmConfig>,
) -> Result<Json<Value>> {
    let origin = app.access.origin();
    app.store
        .write(move |tx| swarms::create(tx, id.clone(), charter).and_then(|()| swarms::status(tx, &id, &origin)))
        .await
        .map(Json)
}

pub async fn swarm_status(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Value>> {
    let origin = app.access.origin();
    app.store.read(move |db| swarms::status(db, &id, &origin)).await.map(Json)
}

pub async fn swarm_events(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(After { after }): Query<After>,
) -> Result<Json<Vec<Value>>> {
    app.store.read(move |db| db.swarm_events(&swarms::find(db, &id)?.id, after)).await.map(Json)
}

pub async fn order_swarm(
    State(app): State<App>,
    sender: Sender,
    Path(id): Path<String>,
    Body(order): Body<Order>,
) -> Result<Json<Value>> {
    if order.verb.is_for_a_person() {
        sender.must_be_owner("settle a task whose spend is uncertain")?;
    }
    app.store.write(move |tx| swarms::execute(tx, &id, &order)).await.map(Json)
}

pub async fn approvals(State(app): State<App>) -> Result<Json<fleet::Register>> {
    fleet(&app).register().await.map(Json)
}

pub async fn approve(State(app): State<App>, sender: Sender, Body(approving): Body<Approving>) -> Result<Json<Value>> {
    sender.must_be_owner("approve a lane")?;
    fleet(&app).approve(approving).await.map(Json)
}

pub async fn revoke(
    State(app): State<App>,
    sender: Sender,
    Path(id): Path<String>,
    Body(expected): Body<i64>,
) -> Result<Json<Value>> {
    sender.must_be_owner("revoke a lane")?;
    fleet(&app).revoke(id, expected).await.map(Json)
}

pub async fn preview_lane(State(app): State<App>, sender: Sender, Body(launch): Body<Launch>) -> Result<Json<Value>> {
    fleet(&app).preview(launch, sender.job).await.map(Json)
}

pub async fn launch_in_lane(
    State(app): State<App>,
    sender: Sender,
    Body(launch): Body<Launch>,
) -> Result<Json<Option<JobView>>> {
    let job = fleet(&app).launch(launch, sender.job).await?;
    Ok(Json(job.map(|job| super::jobs::view(&app, job, 0).0)))
}

pub async fn import(State(app): State<App>, sender: Sender, Body(import): Body<Import>) -> Result<Json<Vec<Imported>>> {
    sender.must_be_owner("import rooms")?;
    app.rooms.import(import).await.map(Json)
}

fn fleet(app: &App) -> Fleet {
    Fleet { home: app.home.clone(), store: app.store.clone(), jobs: app.jobs.clone() }
}
