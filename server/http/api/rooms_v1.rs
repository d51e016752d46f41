//! The routes that docs/reference/api.md promises to scripts.
//! Each hands its query or body to the handler that `convene chat` uses.

use super::{
    Call, Sender,
    rooms::{
        CancelTurns, ContinueRoom, GetHistory, GetInbox, ListRooms, OpenRoom, PauseRoom, RecoverTurn, RetryTurn,
        RoomContext, RoomList, RoomOpened, RoomRequest, WaitForAnswers,
    },
};
use crate::{
    http::{
        App,
        extract::{Exact, InRoom, Query},
        routing::{get, post},
    },
    model::{Env, Result},
    rooms::{Forking, Note, Opening, Question},
};
use axum::{Json, Router, extract::State};

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/v1/rooms", get(list).merge(post(open)))
        .route("/api/v1/rooms/{room}", get(from_query::<GetHistory>))
        .route("/api/v1/rooms/{room}/inbox", get(from_query::<GetInbox>))
        .route("/api/v1/rooms/{room}/answers", get(from_query::<WaitForAnswers>))
        .route("/api/v1/rooms/{room}/messages", post(from_body::<Note>))
        .route("/api/v1/rooms/{room}/turns", post(from_body::<Question>))
        .route("/api/v1/rooms/{room}/cancel", post(from_body::<CancelTurns>))
        .route("/api/v1/rooms/{room}/retry", post(from_body::<RetryTurn>))
        .route("/api/v1/rooms/{room}/pause", post(from_body::<PauseRoom>))
        .route("/api/v1/rooms/{room}/continue", post(from_body::<ContinueRoom>))
        .route("/api/v1/rooms/{room}/fork", post(from_body::<Forking>))
        .route("/api/v1/rooms/{room}/recover", post(from_body::<RecoverTurn>))
}

async fn list(State(app): State<App>, sender: Sender, Query(request): Query<ListRooms>) -> Result<Json<RoomList>> {
    request.handle(app, sender).await.map(Json)
}

async fn open(State(app): State<App>, sender: Sender, Exact(request): Exact<Opening>) -> Result<Json<RoomOpened>> {
    OpenRoom { request, env: Env::default() }.handle(app, sender).await.map(Json)
}

async fn from_query<R: RoomRequest>(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Query(request): Query<R>,
) -> Result<Json<R::Response>> {
    request.handle(RoomContext { app, room, sender, env: Env::default() }).await.map(Json)
}

async fn from_body<R: RoomRequest>(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(request): Exact<R>,
) -> Result<Json<R::Response>> {
    // A script brings no environment. `Sender::caller` gives its turns the atlas's.
    request.handle(RoomContext { app, room, sender, env: Env::default() }).await.map(Json)
}
