//! `get` and `post` for the route tables, in place of axum's own.
//!
//! axum instantiates dozens of generic items for each type of handler, and for most of them the compiler proves again
//! that the handler's whole future is `Send`. These two hand it one boxed type, which makes a build much quicker.

use super::App;
use axum::{
    extract::{Request, State},
    handler::Handler,
    response::Response,
    routing::{MethodFilter, MethodRouter, on},
};
use std::{pin::Pin, sync::Arc};

type BoxedHandler = Arc<dyn Fn(Request, App) -> Pin<Box<dyn Future<Output = Response> + Send>> + Send + Sync>;

pub fn get<T: 'static>(handler: impl Handler<T, App>) -> MethodRouter<App> {
    route(MethodFilter::GET, boxed(handler))
}

/// A path that takes both methods is routed as `get(page).merge(post(submit))`.
pub fn post<T: 'static>(handler: impl Handler<T, App>) -> MethodRouter<App> {
    route(MethodFilter::POST, boxed(handler))
}

fn boxed<T: 'static>(handler: impl Handler<T, App>) -> BoxedHandler {
    Arc::new(move |request, app| Box::pin(handler.clone().call(request, app)))
}

fn route(method: MethodFilter, handler: BoxedHandler) -> MethodRouter<App> {
    on(method, move |State(app): State<App>, request: Request| handler(request, app))
}
