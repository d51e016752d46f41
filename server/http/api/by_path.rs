//! The routes that `convene dispatch` and `convene fleet` address by a path. Each hands over to its typed call.

use super::{
    Call, Sender,
    jobs::{CancelJob, WaitForJob},
    operator::RevokeLaneApproval,
};
use crate::{
    http::{App, extract::Body},
    jobs::Dispatch,
    operator::fleet::Approving,
};
use axum::{
    Json, Router,
    extract::{Path, State},
    routing::{get, post},
};

pub fn routes() -> Router<App> {
    let start = async |State(app): State<App>, sender: Sender, Body(call): Body<Dispatch>| {
        call.handle(app, sender).await.map(Json)
    };
    let wait = async |State(app): State<App>, sender: Sender, Path(id): Path<String>| {
        WaitForJob { id: id.into() }.handle(app, sender).await.map(Json)
    };
    let cancel = async |State(app): State<App>, sender: Sender, Path(id): Path<String>| {
        CancelJob { id: id.into() }.handle(app, sender).await.map(|done| Json(done.was_running))
    };
    let approve = async |State(app): State<App>, sender: Sender, Body(call): Body<Approving>| {
        call.handle(app, sender).await.map(Json)
    };
    let revoke = async |State(app): State<App>,
                        sender: Sender,
                        Path(approval_id): Path<String>,
                        Body(expected_generation): Body<i64>| {
        RevokeLaneApproval { approval_id, expected_generation }.handle(app, sender).await.map(Json)
    };
    Router::new()
        .route("/jobs", post(start))
        .route("/jobs/{id}/end", get(wait))
        .route("/jobs/{id}/cancel", post(cancel))
        .route("/fleet/approvals", post(approve))
        .route("/fleet/approvals/{id}/revoke", post(revoke))
}
