//! The requests that read a room's messages, add one, or copy them into a fork.

use super::{RoomContext, RoomRequest};
use crate::{
    http::api::Route,
    model::{Result, author::HUMAN, event::EventKind, id::RoomId},
    rooms::{
        Asked, Forking, Note, Question,
        model::Message,
        record::{History, MessageRecord},
    },
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct GetHistory {
    /// Only what came after this cursor is given.
    #[serde(default)]
    pub after: i64,
}

impl RoomRequest for GetHistory {
    const ROUTE: Route = Route::Get("/rooms/history");
    type Response = History;

    async fn handle(self, RoomContext { app, room, .. }: RoomContext) -> Result<History> {
        let origin = app.access.origin();
        app.store.read(move |db| History::read(db, &room, &origin, self.after)).await
    }
}

/// Asks for the messages that are addressed to one participant.
#[derive(Serialize, Deserialize)]
pub struct GetInbox {
    /// Only what came after this cursor is given.
    #[serde(default)]
    pub after: i64,
    /// The default is the owner.
    pub participant: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct MessageList {
    /// The room's name, which Summon's format calls a session's id.
    #[serde(rename = "session_id")]
    pub room_name: String,
    pub cursor: i64,
    pub messages: Vec<MessageRecord>,
    /// Why the agents that are to speak next wait for a person, if they do.
    pub held: Option<String>,
}

impl RoomRequest for GetInbox {
    const ROUTE: Route = Route::Get("/rooms/inbox");
    type Response = MessageList;

    async fn handle(self, RoomContext { app, room, .. }: RoomContext) -> Result<MessageList> {
        let reader = self.participant.unwrap_or(HUMAN.into());
        let (messages, cursor) = app.rooms.inbox(room.clone(), reader, self.after).await?;
        Ok(MessageList { room_name: room.name, cursor, messages: records(&messages), held: None })
    }
}

/// What came of a request that may add a message or start turns. Each `session_id` is a room's name.
#[derive(Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum SendResponse {
    /// The message is stored, and nobody was asked.
    Posted { session_id: String, message: MessageRecord },
    /// The message is stored, and `answers` are still to be written.
    Queued { session_id: String, room_id: RoomId, message: MessageRecord, answers: Vec<MessageRecord> },
    /// A pause is lifted, but nobody was due to speak.
    Idle { session_id: String },
    /// The conversation goes on in a new room.
    Forked {
        session_id: String,
        parent_session_id: String,
        reason: String,
        prompt_preserved: bool,
        url: String,
        event: ForkEvent,
    },
}

/// The event that a fork added to the room that it came from.
#[derive(Serialize, Deserialize)]
pub struct ForkEvent {
    event: EventKind,
    cursor: i64,
}

impl SendResponse {
    pub(super) fn of(asked: Asked, RoomContext { app, room, .. }: RoomContext) -> Self {
        match asked {
            Asked::Queued { message, answers } if answers.is_empty() => {
                Self::Posted { session_id: room.name, message: (&message).into() }
            }
            Asked::Queued { message, answers } => Self::Queued {
                session_id: room.name,
                room_id: room.id,
                message: (&message).into(),
                answers: records(&answers),
            },
            Asked::Forked(fork) => Self::Forked {
                event: ForkEvent { event: EventKind::ForkCreated, cursor: fork.cursor },
                url: format!("{}/rooms/{}", app.access.origin(), fork.child.id),
                session_id: fork.child.name,
                parent_session_id: room.name,
                reason: fork.reason,
                prompt_preserved: fork.prompt_preserved,
            },
        }
    }
}

impl RoomRequest for Note {
    const ROUTE: Route = Route::Post("/rooms/post");
    type Response = SendResponse;

    async fn handle(self, context: RoomContext) -> Result<SendResponse> {
        let message = context.app.rooms.post(context.room.clone(), self, &context.caller()).await?;
        Ok(SendResponse::Posted { session_id: context.room.name, message: (&message).into() })
    }
}

impl RoomRequest for Question {
    const ROUTE: Route = Route::Post("/rooms/ask");
    type Response = SendResponse;

    async fn handle(self, context: RoomContext) -> Result<SendResponse> {
        let asked = context.app.rooms.ask(context.room.clone(), self, &context.caller()).await?;
        Ok(SendResponse::of(asked, context))
    }
}

impl RoomRequest for Forking {
    const ROUTE: Route = Route::Post("/rooms/fork");
    type Response = SendResponse;

    async fn handle(self, context: RoomContext) -> Result<SendResponse> {
        let fork = context.app.rooms.fork(context.room.clone(), self, &context.caller()).await?;
        Ok(SendResponse::of(fork.into(), context))
    }
}

pub(super) fn records(messages: &[Message]) -> Vec<MessageRecord> {
    messages.iter().map(Into::into).collect()
}
