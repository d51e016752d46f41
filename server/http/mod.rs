//! The server: its life, its two doors, and the routes behind them.
//!
//! The Unix socket serves the JSON API to commands. The loopback port serves the atlas, and the rooms API, to whoever
//! holds the secret.

mod access;
mod api;
mod assets;
mod daemon;
mod extract;
mod pages;
mod state_watch;
mod subject;
mod view;
pub mod wire;

pub use daemon::Server;
use subject::Subject;
pub use view::Format;

use crate::{
    bridge::Bridge,
    councils::Councils,
    deliberations::Deliberations,
    host::Home,
    jobs::Jobs,
    model::{Env, Error, ErrorKind},
    network::Network,
    projects::Projects,
    rooms::Rooms,
    runtime::{Caller, Environments, Runtime},
    store::Store,
};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request},
    http::StatusCode,
    middleware::{Next, from_fn, from_fn_with_state},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};
use tower_http::catch_panic::CatchPanicLayer;

/// The longest prompt, even if JSON has to escape every byte of it.
const BODY_LIMIT: usize = 7 * crate::backends::PROMPT_LIMIT;

/// Set for the whole of a process that plays the tour, so that no page of it can fail to say so.
static IS_SCRIPTED: AtomicBool = AtomicBool::new(false);

pub fn mark_as_scripted() {
    IS_SCRIPTED.store(true, Ordering::Relaxed);
}

fn is_scripted() -> bool {
    IS_SCRIPTED.load(Ordering::Relaxed)
}

type App = Arc<Shared>;

struct Shared {
    home: Home,
    store: Store,
    runtime: Runtime,
    rooms: Arc<Rooms>,
    jobs: Arc<Jobs>,
    councils: Arc<Councils>,
    deliberations: Arc<Deliberations>,
    access: access::Access,
    life: daemon::Life,
    bridge: Arc<Bridge>,
    network: Arc<Network>,
    environments: Environments,
}

impl Shared {
    /// What a turn started in the browser runs with.
    fn env_of(&self, project: &str) -> Env {
        self.environments.of(project)
    }

    fn projects(&self) -> Projects<'_> {
        Projects { home: &self.home, store: &self.store }
    }

    /// Whoever is using the browser.
    fn owner_in(&self, project: &str) -> Caller {
        Caller { env: self.env_of(project), job: None, peer: None }
    }
}

fn rooms_api() -> Router<App> {
    use api::rooms;
    Router::new()
        .route("/api/v1/rooms", get(rooms::list).post(rooms::open))
        .route("/api/v1/rooms/{room}", get(rooms::show))
        .route("/api/v1/rooms/{room}/messages", post(rooms::post))
        .route("/api/v1/rooms/{room}/turns", post(rooms::ask))
        .route("/api/v1/rooms/{room}/answers", get(rooms::wait))
        .route("/api/v1/rooms/{room}/inbox", get(rooms::inbox))
        .route("/api/v1/rooms/{room}/cancel", post(rooms::cancel))
        .route("/api/v1/rooms/{room}/retry", post(rooms::retry))
        .route("/api/v1/rooms/{room}/pause", post(rooms::pause))
        .route("/api/v1/rooms/{room}/continue", post(rooms::go_on))
        .route("/api/v1/rooms/{room}/fork", post(rooms::fork))
        .route("/api/v1/rooms/{room}/recover", post(rooms::recover))
}

fn socket_routes(app: &App) -> Router {
    use api::{bridge, councils, deliberations, jobs, network, operator, records, server};
    let routes = rooms_api()
        .route("/status", get(server::status))
        .route("/stop", post(server::stop))
        .route("/open", post(server::open))
        .route("/visit", post(server::visit))
        .route("/search", get(records::search))
        .route("/spend/{days}", get(records::spend))
        .route("/budget", post(records::budget))
        .route("/prune", post(records::prune))
        .route("/share", post(server::share))
        .route("/passphrase", post(server::set_passphrase))
        .route("/jobs", get(jobs::list).post(jobs::start))
        .route("/jobs/{id}", get(jobs::watch))
        .route("/jobs/{id}/end", get(jobs::wait))
        .route("/jobs/{id}/approvals", get(jobs::approvals))
        .route("/jobs/{id}/extend", post(jobs::extend))
        .route("/jobs/{id}/steer", post(jobs::steer))
        .route("/jobs/{id}/resume", post(jobs::resume))
        .route("/jobs/{id}/cancel", post(jobs::cancel))
        .route("/jobs/{id}/diff", post(jobs::diff))
        .route("/jobs/{id}/apply", post(jobs::apply))
        .route("/jobs/{id}/discard", post(jobs::discard))
        .route("/councils", get(councils::list).post(councils::convene))
        .route("/councils/{id}", get(councils::watch))
        .route("/councils/{id}/steer", post(councils::steer))
        .route("/councils/{id}/cancel", post(councils::cancel))
        .route("/councils/{id}/ask", post(councils::ask))
        .route("/deliberations", get(deliberations::list).post(deliberations::open))
        .route("/deliberations/{id}", get(deliberations::watch))
        .route("/deliberations/{id}/commands", post(deliberations::command))
        .route("/deliberations/{id}/recover", post(deliberations::recover))
        .route("/deliberations/{id}/export", get(deliberations::export))
        .route("/manifests", post(jobs::start_manifest))
        .route("/manifests/{id}", get(jobs::watch_manifest))
        .route("/manifests/{id}/cancel", post(jobs::stop_manifest))
        .route("/swarms/{id}", get(operator::swarm_status).post(operator::create_swarm))
        .route("/swarms/{id}/events", get(operator::swarm_events))
        .route("/swarms/{id}/orders", post(operator::order_swarm))
        .route("/fleet/approvals", get(operator::approvals).post(operator::approve))
        .route("/fleet/approvals/{id}/revoke", post(operator::revoke))
        .route("/fleet/preview", post(operator::preview_lane))
        .route("/fleet/launch", post(operator::launch_in_lane))
        .route("/import", post(operator::import))
        .route("/network", get(network::status))
        .route("/network/enable", post(network::enable))
        .route("/network/disable", post(network::disable))
        .route("/network/pair", post(network::pair))
        .route("/network/link", post(network::link))
        .route("/network/unlink", post(network::unlink))
        .route("/bridge/attach", post(bridge::attach))
        .route("/bridge/tools", get(bridge::list))
        .route("/bridge/fronts/{front}/call", post(bridge::call))
        .route("/bridge/fronts/{front}/wait", get(bridge::wait))
        .route("/bridge/fronts/{front}/confirm", post(bridge::confirm))
        .route("/bridge/hook", post(bridge::hook))
        .route("/bridge/slots", post(bridge::slot))
        .route("/bridge/reindex", post(bridge::reindex));
    // It waits for days, and finds the next server by itself, so it is not counted as a client.
    let wake = Router::new().route("/bridge/wake", get(bridge::wake)).with_state(app.clone());
    finish(routes, app).merge(wake).layer(from_fn_with_state(app.clone(), extract::identify_peer))
}

fn atlas_routes(app: &App) -> Router {
    use pages::{
        agent_form, agents, build, changes, composer, convening, council, decisions, forms, jobs, ledger, motion,
        network, peers, project, resubmission, room, search, share, spend, stream, swarm, unlock, waiting,
    };
    let owners = rooms_api()
        .route("/", get(project::latest))
        .route("/ping", get(StatusCode::NO_CONTENT))
        .route("/stream", get(stream::stream))
        .route("/projects/{project}", get(project::page))
        .route("/projects/{project}/rooms", post(project::create_room))
        .route("/projects/{project}/agents", get(agents::page).post(agents::add_endpoint))
        .route("/projects/{project}/agents/allowances", post(agents::read_allowances))
        .route("/projects", post(project::open))
        .route("/projects/{project}/agents/edit", get(agent_form::page).post(agent_form::submit))
        .route("/projects/{project}/build", get(build::page).post(build::submit))
        .route("/projects/{project}/jobs", get(jobs::list))
        .route("/projects/{project}/councils", get(convening::page).post(convening::submit))
        .route("/councils/{council}", get(council::page))
        .route("/councils/{council}/export", get(council::export))
        .route("/councils/{council}/{verb}", post(council::act))
        .route("/projects/{project}/deliberations", get(motion::page).post(motion::submit))
        .route("/deliberations/{vote}", get(ledger::page))
        .route("/deliberations/{vote}/export", get(ledger::export))
        .route("/deliberations/{vote}/commands", post(ledger::command))
        .route("/projects/{project}/decisions", get(decisions::page).post(decisions::submit))
        .route("/projects/{project}/decisions/withdraw", post(decisions::withdraw))
        .route("/projects/{project}/waiting", get(waiting::page).post(waiting::submit))
        .route("/approvals/{approval}", post(waiting::rule))
        .route("/projects/{project}/peers", get(peers::page).post(peers::send))
        .route("/projects/{project}/network", get(network::page).post(network::act))
        .route("/share/{subject}", get(share::page).post(share::submit))
        .route("/projects/{project}/search", get(search::page))
        .route("/projects/{project}/spend", get(spend::page).post(spend::set_budget))
        .route("/jobs/{job}", get(jobs::page))
        .route("/jobs/{job}/stop", post(jobs::stop))
        .route("/jobs/{job}/extend", post(jobs::extend))
        .route("/jobs/{job}/send", post(jobs::send))
        .route("/jobs/{job}/apply", post(changes::apply))
        .route("/jobs/{job}/discard", post(changes::discard))
        .route("/jobs/{job}/review", post(changes::review))
        .route("/manifests/{run}", get(jobs::manifest))
        .route("/manifests/{run}/stop", post(jobs::stop_manifest))
        .route("/swarms/{swarm}", get(swarm::page).post(swarm::act))
        .route("/rooms/{room}", get(room::page))
        .route("/rooms/{room}/send", post(composer::send))
        .route("/rooms/{room}/preview", post(composer::preview))
        .route("/rooms/{room}/completions", get(composer::complete))
        .route("/rooms/{room}/attachments", post(composer::attach))
        .route("/rooms/{room}/attachments/remove", post(composer::detach))
        .route("/rooms/{room}/messages/{number}", get(room::message))
        .route("/rooms/{room}/export", get(room::export))
        .route("/rooms/{room}/build", get(room::build))
        .route("/rooms/{room}/archive", post(forms::archive))
        .route("/rooms/{room}/delete", post(forms::delete))
        .route("/rooms/{room}/stop", post(forms::stop))
        .route("/rooms/{room}/retry", post(forms::retry))
        .route("/rooms/{room}/participants", post(forms::add))
        .route("/rooms/{room}/participant", post(forms::change))
        .route("/rooms/{room}/relay", post(forms::relay))
        .route("/rooms/{room}/settings", post(forms::settings))
        .route("/rooms/{room}/fork", post(forms::fork))
        .route("/turns/{turn}/output", get(room::raw_output))
        .layer(from_fn_with_state(resubmission::Submissions::default(), resubmission::act_once));
    let owners = finish(owners, app).layer(from_fn(access::confine)).layer(from_fn(pages::negotiate));
    let public = Router::new()
        .route("/assets/{*path}", get(assets::serve))
        .route("/unlock", post(unlock::submit).layer(DefaultBodyLimit::max(16 << 10)).get(Redirect::to("/")))
        .route("/t/{ticket}", get(access::redeem))
        .fallback_service(
            Router::new().fallback_service(owners).layer(from_fn_with_state(app.clone(), access::unlock)),
        );
    access::guard(public.with_state(app.clone()))
}

fn finish(routes: Router<App>, app: &App) -> Router {
    routes
        .fallback(async || Error::new(ErrorKind::NotFound, "There is nothing at this address."))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .layer(CatchPanicLayer::custom(|_| Error::internal("a request panicked").into_response()))
        .layer(from_fn(see_through))
        .layer(from_fn_with_state(app.clone(), daemon::count_client))
        .with_state(app.clone())
}

/// Finishes a write even if its client hangs up, which would otherwise stop it between storing a turn and running it.
async fn see_through(request: Request, next: Next) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    tokio::spawn(next.run(request)).await.unwrap_or_else(|cause| Error::internal(cause).into_response())
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (status_of(&self), Json(wire::Failure::from(self.clone()))).into_response();
        response.extensions_mut().insert(self);
        response
    }
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::ServerUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Internal | ErrorKind::JournalFailure | ErrorKind::Io => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    }
}
