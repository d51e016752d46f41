//! Axum extractors that read who sent a request, what its path names, and its query or JSON body.
//!
//! Whatever is malformed becomes Convene's own error type.

use super::{App, api};
use crate::{
    councils::model::Council,
    deliberations::Vote,
    host::platform::ipc::Peer,
    implement::model::Implementation,
    jobs::model::Job,
    model::{Env, Error, ErrorKind, Result, id::ProjectId, text},
    reviews::model::Review,
    rooms::model::Room,
    runtime::{Caller, TurnHandle},
};
use axum::{
    body::Bytes,
    extract::{self, ConnectInfo, FromRequest, FromRequestParts, Path, Request, State},
    http::request::Parts,
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use std::{convert::Infallible, sync::Arc};

/// Who made a request.
#[derive(Clone, Default)]
pub struct Sender {
    /// The turn that the request came from, if an agent sent it.
    pub job: Option<Arc<TurnHandle>>,
    /// The process id of a command. It is 0 for a request from a browser.
    pub pid: i32,
    is_command: bool,
}

/// Finds out which process sent a command, and whether it belongs to a turn. A sender that belongs to no turn is the
/// owner, so one that cannot be identified is refused.
pub async fn identify_peer(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some((pid, job)) = peer.identify(|pid| app.runtime.turn_of_process(pid)) else {
        let refusal = Error::new(ErrorKind::Forbidden, "The server cannot tell which process sent this request.");
        let hint = "If the server runs in a container, run this command in it too, or give each its own CONVENE_HOME.";
        return refusal.hint(hint).into_response();
    };
    let job = match job {
        Ok(job) => job,
        Err(refusal) => return refusal.into_response(),
    };
    request.extensions_mut().insert(Sender { job, pid, is_command: true });
    next.run(request).await
}

impl Sender {
    /// Refuses a request from an agent. `what` completes the sentence "An agent cannot".
    pub fn must_be_owner(&self, what: &str) -> Result<()> {
        if self.job.is_some() {
            return Err(Error::new(ErrorKind::Forbidden, format!("An agent cannot {what}.")));
        }
        Ok(())
    }

    /// Returns the caller for work in `project`. A command brings its own environment, and is never lent the owner's.
    pub fn caller(self, app: &App, project: &ProjectId, env: Env) -> Caller {
        let env = match &self.job {
            Some(job) => job.env_for_child(env),
            None if self.is_command => env,
            None => app.env_of(project),
        };
        Caller { env, job: self.job, peer: None }
    }
}

impl<S: Sync> FromRequestParts<S> for Sender {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.get().cloned().unwrap_or_default())
    }
}

/// The room that the path names. A name is looked for in `?project=`, if that is given.
pub struct InRoom(pub Room);

#[derive(Deserialize)]
struct ProjectQuery {
    project: Option<String>,
}

impl FromRequestParts<App> for InRoom {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let key = first_in_path(parts, app).await?;
        let Query(ProjectQuery { project }) = Query::from_request_parts(parts, app).await?;
        let key = api::rooms::RoomKey { key, project };
        let room = if parts.method.is_safe() { key.find(app).await? } else { key.find_to_change(app).await? };
        Ok(Self(room))
    }
}

/// The job that the path names.
pub struct InJob(pub Job);

impl FromRequestParts<App> for InJob {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let key = first_in_path(parts, app).await?;
        let job =
            if parts.method.is_safe() { app.jobs.get(key).await? } else { api::jobs::find_to_change(app, key).await? };
        Ok(Self(job))
    }
}

/// The council that the path names.
pub struct InCouncil(pub Council);

impl FromRequestParts<App> for InCouncil {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Ok(sender) = Sender::from_request_parts(parts, app).await;
        api::runs::read(app, &sender, &first_in_path(parts, app).await?).await.map(Self)
    }
}

/// The vote that the path names.
pub struct InVote(pub Vote);

impl FromRequestParts<App> for InVote {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Ok(sender) = Sender::from_request_parts(parts, app).await;
        api::runs::read(app, &sender, &first_in_path(parts, app).await?).await.map(Self)
    }
}

/// The review that the path names.
pub struct InReview(pub Review);

impl FromRequestParts<App> for InReview {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Ok(sender) = Sender::from_request_parts(parts, app).await;
        api::runs::read(app, &sender, &first_in_path(parts, app).await?).await.map(Self)
    }
}

/// The implementation that the path names.
pub struct InImplementation(pub Implementation);

impl FromRequestParts<App> for InImplementation {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Ok(sender) = Sender::from_request_parts(parts, app).await;
        api::runs::read(app, &sender, &first_in_path(parts, app).await?).await.map(Self)
    }
}

async fn first_in_path(parts: &mut Parts, app: &App) -> Result<String> {
    let Path(names) = Path::<Vec<String>>::from_request_parts(parts, app).await.map_err(malformed)?;
    Ok(names.into_iter().next().unwrap_or_default())
}

/// A request's query string.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(malformed)
    }
}

/// A JSON request body.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes = Bytes::from_request(request, state).await.map_err(malformed)?;
        serde_json::from_slice(&bytes).map(Self).map_err(malformed)
    }
}

/// A JSON body from a script. A key that `T` lacks is refused, since a misspelt one would otherwise mean its default.
pub struct Exact<T>(pub T);

impl<T: DeserializeOwned + Serialize, S: Send + Sync> FromRequest<S> for Exact<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Body(given) = Body::<Map<String, Value>>::from_request(request, state).await?;
        let body: T = serde_json::from_value(given.clone().into()).map_err(malformed)?;
        let whole = serde_json::to_value(&body).map_err(Error::internal)?;
        let known = || whole.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        match given.keys().find(|key| known().all(|known| known != *key)) {
            Some(key) => Err(malformed(format!("it takes no `{}`.", text::head(key, 80))).suggest(key, known())),
            None => Ok(Self(body)),
        }
    }
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("The request is malformed: {cause}"))
}
