//! The trait that every call of the API implements, and the code that serves any such call.

use super::Sender;
use crate::{
    http::{
        App,
        extract::malformed,
        routing::{get, post},
    },
    model::{Error, Result},
};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A request that a command sends to the server over the local socket. The request is the JSON body, even of a GET.
pub trait Call: Serialize + DeserializeOwned + Send + 'static {
    const ROUTE: Route;

    type Response: Serialize + DeserializeOwned;

    /// Carries the request out, in the server.
    fn handle(self, app: App, sender: Sender) -> impl Future<Output = Result<Self::Response>> + Send;
}

/// The HTTP method and the path of a call.
#[derive(Clone, Copy)]
pub enum Route {
    /// The call reads or waits. The server abandons it when its client hangs up.
    Get(&'static str),
    /// The call changes something. The server finishes it even if its client hangs up.
    Post(&'static str),
}

/// An error as JSON: the body of a failed response, and what a failed command prints.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    status: String,
    #[serde(flatten)]
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: "error".into(), error }
    }
}

pub trait CallRouter {
    /// Adds the route of the call `C`.
    fn serve<C: Call>(self) -> Self;
}

impl CallRouter for Router<App> {
    fn serve<C: Call>(self) -> Self {
        match C::ROUTE {
            Route::Get(path) => self.route(path, get(respond::<C>)),
            Route::Post(path) => self.route(path, post(respond::<C>)),
        }
    }
}

async fn respond<C: Call>(
    State(app): State<App>,
    sender: Sender,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<C::Response>> {
    let body = body.map_err(malformed)?;
    // A call that has no fields is sent without a body.
    let json: &[u8] = if body.is_empty() { b"null" } else { &body };
    let request: C = serde_json::from_slice(json).map_err(malformed)?;
    drop(body);
    request.handle(app, sender).await.map(Json)
}
