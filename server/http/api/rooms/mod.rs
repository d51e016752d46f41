//! Calls for the `chat` commands. `rooms_v1` offers the same requests to scripts, so their fields are documented.
//!
//! This file lists and opens rooms, and defines [`RoomCall`], which addresses any other request to one room.

mod messages;
mod questions;
mod turns;

pub use messages::{GetHistory, GetInbox, MessageList, SendResponse};
pub use questions::{AskInProject, RoomChoice, WatchAnswers};
pub use turns::{CancelTurns, ContinueRoom, PauseRoom, RecoverTurn, RetryTurn, WaitForAnswers};

use super::{Call, CallRouter, Route, Sender};
use crate::{
    host::{files, git},
    http::App,
    model::{Env, Error, Result, id::ProjectId},
    rooms::{Forking, Note, OpenedRoom, Opening, Question, model::Room, record::RoomRecord},
    runtime::Caller,
    store::Db,
};
use axum::Router;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<ListRooms>()
        .serve::<OpenRoom>()
        .serve::<AskInProject>()
        .serve::<RoomCall<WatchAnswers>>()
        .serve::<RoomCall<GetHistory>>()
        .serve::<RoomCall<GetInbox>>()
        .serve::<RoomCall<Note>>()
        .serve::<RoomCall<Forking>>()
        .serve::<RoomCall<Question>>()
        .serve::<RoomCall<WaitForAnswers>>()
        .serve::<RoomCall<RetryTurn>>()
        .serve::<RoomCall<CancelTurns>>()
        .serve::<RoomCall<RecoverTurn>>()
        .serve::<RoomCall<PauseRoom>>()
        .serve::<RoomCall<ContinueRoom>>()
}

#[derive(Serialize, Deserialize)]
pub struct ListRooms {
    /// A project's id or label. Without one, the rooms of every project are listed.
    pub project: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RoomList {
    pub rooms: Vec<RoomRecord>,
}

impl Call for ListRooms {
    const ROUTE: Route = Route::Get("/rooms/list");
    type Response = RoomList;

    async fn handle(self, app: App, _: Sender) -> Result<RoomList> {
        let origin = app.access.origin();
        let rooms = app.store.read(move |db| {
            let found = db.rooms(project_id(db, self.project)?.as_ref(), u32::MAX)?;
            found.iter().map(|room| RoomRecord::read(db, room, &origin)).collect()
        });
        Ok(RoomList { rooms: rooms.await? })
    }
}

/// Creates a room, or opens the one that has this name.
#[derive(Serialize, Deserialize)]
pub struct OpenRoom {
    pub request: Opening,
    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct RoomOpened {
    /// `created` or `opened`.
    pub status: String,
    #[serde(flatten)]
    pub room: RoomRecord,
}

impl Call for OpenRoom {
    const ROUTE: Route = Route::Post("/rooms/open");
    type Response = RoomOpened;

    async fn handle(self, app: App, sender: Sender) -> Result<RoomOpened> {
        if !self.request.cwd.is_absolute() {
            return Err(Error::invalid("`cwd` must be an absolute path."));
        }
        let project = git::project(&files::existing_folder(&self.request.cwd, "project folder")?);
        let caller = sender.caller(&app, &project.id, self.env);
        let OpenedRoom { room, is_new } = app.rooms.open(self.request, &caller).await?;
        let status = if is_new { "created" } else { "opened" };
        Ok(RoomOpened { status: status.into(), room: record_of(&app, room).await? })
    }
}

/// A request about one room. It is sent inside a [`RoomCall`], which names the room.
pub trait RoomRequest: Serialize + DeserializeOwned + Send + 'static {
    const ROUTE: Route;

    type Response: Serialize + DeserializeOwned;

    fn handle(self, context: RoomContext) -> impl Future<Output = Result<Self::Response>> + Send;
}

#[derive(Serialize, Deserialize)]
pub struct RoomCall<R> {
    pub room: RoomKey,
    pub request: R,
    /// The environment for any turn that the request starts.
    pub env: Env,
}

impl<R: RoomRequest> Call for RoomCall<R> {
    const ROUTE: Route = R::ROUTE;
    type Response = R::Response;

    async fn handle(self, app: App, sender: Sender) -> Result<R::Response> {
        let room = match R::ROUTE {
            Route::Get(_) => self.room.find(&app).await?,
            Route::Post(_) => self.room.find_to_change(&app).await?,
        };
        self.request.handle(RoomContext { app, room, sender, env: self.env }).await
    }
}

/// What the handler of a [`RoomRequest`] is given.
pub struct RoomContext {
    pub(super) app: App,
    pub(super) room: Room,
    pub(super) sender: Sender,
    pub(super) env: Env,
}

impl RoomContext {
    fn caller(&self) -> Caller {
        self.sender.clone().caller(&self.app, &self.room.project, self.env.clone())
    }
}

/// Names a room as a user does.
#[derive(Serialize, Deserialize)]
pub struct RoomKey {
    /// The room's id or name, or a unique prefix of either.
    pub key: String,
    /// The id or label of the project in which a name is looked for. The default is every project.
    pub project: Option<String>,
}

impl RoomKey {
    pub(in crate::http) async fn find(self, app: &App) -> Result<Room> {
        app.store.read(move |db| db.room(project_id(db, self.project)?.as_ref(), &self.key)).await
    }

    /// If the room's folder has gone, this first looks for where its project moved.
    pub(in crate::http) async fn find_to_change(self, app: &App) -> Result<Room> {
        let room = self.find(app).await?;
        if room.cwd.is_dir() {
            return Ok(room);
        }
        app.projects().look_for(room.project).await?;
        app.store.read(move |db| db.room(None, &room.id)).await
    }
}

/// Resolves a project that is given by its id, or by the label that its rooms show.
fn project_id(db: &Db, key: Option<String>) -> Result<Option<ProjectId>> {
    let Some(key) = key else { return Ok(None) };
    match &db.projects_labelled(&key)?[..] {
        [] => Ok(Some(key.into())),
        [only] => Ok(Some(only.clone())),
        several => {
            let ids: Vec<String> = several.iter().map(ProjectId::to_string).collect();
            Err(Error::invalid(format!("`{key}` could mean the project {}.", ids.join(" or "))))
        }
    }
}

async fn record_of(app: &App, room: Room) -> Result<RoomRecord> {
    let origin = app.access.origin();
    app.store.read(move |db| RoomRecord::read(db, &room, &origin)).await
}
