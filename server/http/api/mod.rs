//! The API between the commands and the server, with a file of calls for each feature.
//!
//! Each call is a request type that implements [`Call`]. That one `impl` states its route, its response type and its
//! handler, and both the router below and `cli::Client` are driven by it.

pub mod branches;
pub mod bridge;

mod call;
pub mod checks;
pub mod councils;
pub mod decisions;
pub mod deliberations;
pub mod implementations;
pub mod jobs;
pub mod manifests;
pub mod network;
pub mod operator;
pub mod pull_requests;
pub mod records;
pub mod reviews;
pub mod rooms;
pub(super) mod rooms_v1;
pub mod runs;
pub mod server;
pub mod sessions;
#[cfg(test)]
mod tests;
pub mod turn_tools;
pub mod version;
pub mod worktrees;

pub use call::{Call, Failure, Route};

use super::{App, extract::Sender};
use crate::model::{Error, ErrorKind};
use axum::Router;
use call::CallRouter;

/// Routes the calls whose clients keep the server from idling out.
pub(super) fn routes() -> Router<App> {
    Router::new()
        .merge(server::routes())
        .merge(records::routes())
        .merge(rooms::routes())
        .merge(implementations::routes())
        .merge(jobs::routes())
        .merge(worktrees::routes())
        .merge(branches::routes())
        .merge(runs::routes())
        .merge(manifests::routes())
        .merge(sessions::routes())
        .merge(checks::routes())
        .merge(turn_tools::routes())
        .merge(councils::routes())
        .merge(decisions::routes())
        .merge(deliberations::routes())
        .merge(reviews::routes())
        .merge(pull_requests::routes())
        .merge(operator::routes())
        .merge(network::routes())
        .merge(bridge::routes())
        .fallback(async || unknown_call())
        .method_not_allowed_fallback(async || unknown_call())
}

/// Routes the one call whose client does not count as a client. It waits for days, and finds the next server itself.
pub(super) fn uncounted_routes() -> Router<App> {
    Router::new().serve::<bridge::WaitToWake>()
}

fn unknown_call() -> Error {
    Error::new(ErrorKind::ServerIncompatible, "The running server is another version of Convene than this program.")
        .hint("Restart the program that sent this request, or run `convene stop` once the server's turns are done.")
}
