//! Reads who is calling and what they sent. Whatever is malformed becomes our own typed error.

use super::App;
use crate::{
    councils::model::Council,
    deliberations::Vote,
    host::platform::ipc::Peer,
    jobs::model::Job,
    model::{Env, Error, ErrorKind, Result, id, room::Room, text, turn::Turn},
    runtime::{Caller, TurnHandle},
    store::Db,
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
    /// Set when it came from inside a turn.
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
    request.extensions_mut().insert(Sender { job, pid, is_command: true });
    next.run(request).await
}

impl Sender {
    /// `what` completes "An agent cannot …".
    pub fn must_be_owner(&self, what: &str) -> Result<()> {
        self.job.as_ref().map_or(Ok(()), |_| Err(Error::new(ErrorKind::Forbidden, format!("An agent cannot {what}."))))
    }

    /// Whether it is one of these turns, or was started by one.
    pub fn is_within<'a>(&self, mut turns: impl Iterator<Item = &'a Turn>) -> bool {
        self.job.as_ref().is_some_and(|job| turns.any(|turn| job.lineage().any(|live| live.id == turn.id)))
    }

    /// A command brings its own environment, and is never lent the owner's.
    pub fn caller(self, app: &App, project: &str, env: Env) -> Caller {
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

/// The room in the path. A name is looked for in `?project=`, if that is given.
pub struct InRoom(pub Room);

#[derive(Deserialize)]
pub struct Scope {
    project: Option<String>,
}

impl Scope {
    /// It may be given by its id, or by the label that its rooms show.
    pub fn project(self, db: &Db) -> Result<Option<String>> {
        let Some(key) = self.project else { return Ok(None) };
        match &db.projects_labelled(&key)?[..] {
            [] => Ok(Some(key)),
            [only] => Ok(Some(only.clone())),
            several => Err(Error::invalid(format!("`{key}` could mean the project {}.", several.join(" or ")))),
        }
    }
}

impl FromRequestParts<App> for InRoom {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let key = first_in_path(parts, app).await?;
        let Query(scope) = Query::<Scope>::from_request_parts(parts, app).await?;
        let room = app.store.read(move |db| db.room(scope.project(db)?.as_deref(), &key)).await?;
        if parts.method.is_safe() || room.cwd.is_dir() {
            return Ok(Self(room));
        }
        app.projects().look_for(room.project).await?;
        app.store.read(move |db| db.room(None, &room.id)).await.map(Self)
    }
}

/// The job in the path.
pub struct InJob(pub Job);

impl FromRequestParts<App> for InJob {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Path(id) = Path::<String>::from_request_parts(parts, app).await.map_err(malformed)?;
        let job = app.jobs.get(id.clone()).await?;
        if parts.method.is_safe() || job.spec.cwd.is_dir() {
            return Ok(Self(job));
        }
        let project = app.store.read(move |db| db.project_of(&job.id)).await?;
        app.projects().look_for(project.id).await?;
        app.jobs.get(id).await.map(Self)
    }
}

/// The council in the path. Its own turns may not read it, since its positions are sealed and its review is blind.
pub struct InCouncil(pub Council);

impl FromRequestParts<App> for InCouncil {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let council = app.councils.get(first_in_path(parts, app).await?).await?;
        let Ok(sender) = Sender::from_request_parts(parts, app).await;
        if sender.is_within(council.sittings.iter().map(|sitting| &sitting.turn)) {
            return Err(Error::new(ErrorKind::Forbidden, "An agent cannot look into a council that it sits on."));
        }
        Ok(Self(council))
    }
}

/// The deliberation in the path. Its own turns may not read it, since its ballots are sealed.
pub struct InVote(pub Vote);

impl FromRequestParts<App> for InVote {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let vote = app.deliberations.load(first_in_path(parts, app).await?).await?;
        let Ok(sender) = Sender::from_request_parts(parts, app).await;
        if sender.is_within(vote.run.turns.iter()) {
            return Err(Error::new(ErrorKind::Forbidden, "An agent cannot look into a vote that it has a seat in."));
        }
        Ok(Self(vote))
    }
}

async fn first_in_path(parts: &mut Parts, app: &App) -> Result<String> {
    let Path(names) = Path::<Vec<String>>::from_request_parts(parts, app).await.map_err(malformed)?;
    Ok(names.into_iter().next().unwrap_or_default())
}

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

/// A JSON body that a script may have written, in which a misspelt key would otherwise mean its default.
pub struct Exact<T>(pub T);

impl<T: DeserializeOwned + Serialize, S: Send + Sync> FromRequest<S> for Exact<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        // A newer command may send keys that this server does not know.
        if request.extensions().get::<Sender>().is_some_and(|sender| sender.is_command) {
            return Body::from_request(request, state).await.map(|Body(body)| Self(body));
        }
        let Body(given) = Body::<Map<String, Value>>::from_request(request, state).await?;
        let body: T = serde_json::from_value(given.clone().into()).map_err(malformed)?;
        let whole = serde_json::to_value(&body).map_err(Error::internal)?;
        let known =
            || whole.as_object().into_iter().flat_map(Map::keys).map(String::as_str).filter(|key| *key != "env");
        match given.keys().find(|key| known().all(|known| known != *key)) {
            Some(key) => Err(malformed(format!("it takes no `{}`.", text::head(key, 80))).suggest(key, known())),
            None => Ok(Self(body)),
        }
    }
}

/// A submitted form, in which a name may repeat.
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(body: &[u8]) -> Self {
        Self(form_urlencoded::parse(body).into_owned().collect())
    }

    /// The same for a form that is sent again, and different once it has been edited. `None` without a `request_key`.
    pub fn request_id(&self) -> Option<String> {
        self.get("request_key")?;
        Some(id::sha256_json(serde_json::json!(self.0)))
    }

    /// What a field holds, unless that is still what the page showed in it, which `shown_NAME` says.
    /// Saving only these keeps a form from undoing what has been changed elsewhere since it was loaded.
    pub fn edited(&self, name: &str) -> Option<String> {
        let typed = self.text(name);
        let is_untouched = self.all(&format!("shown_{name}")).contains(&typed);
        if is_untouched { None } else { Some(typed) }
    }

    /// As it was typed, but for the CRLF that forms turn line ends into.
    pub fn text(&self, name: &str) -> String {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.replace("\r\n", "\n")).unwrap_or_default()
    }

    /// Trimmed, and absent if blank.
    pub fn get(&self, name: &str) -> Option<String> {
        Some(self.text(name).trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
    }

    pub fn number(&self, name: &str) -> Result<i64> {
        self.text(name).parse().map_err(|_| malformed(format!("`{name}` must be a number")))
    }
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes = Bytes::from_request(request, state).await.map_err(malformed)?;
        Ok(Self::parse(&bytes))
    }
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("The request is malformed: {cause}"))
}
