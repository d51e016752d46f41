//! The MCP tools that read a room and post in one. The answers to a post come later, as mail.

use super::{Bridge, Member, Reply, envelope::escape_tags};
use crate::{
    mail::model::CONVENE,
    model::{Error, Result, text},
    rooms::{
        Asked, Question, Until,
        model::{Body, Message},
    },
    runs::delivery::{PendingDelivery, Report, Reporter},
    store::Db,
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::{collections::BTreeMap, sync::Arc};

#[derive(Deserialize, JsonSchema)]
pub struct ReadRoomArgs {
    room: Option<String>,
    /// A message's number, for earlier ones
    before: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PostInRoomArgs {
    room: String,
    message: String,
}

/// Reports the answers to a message, once all are posted. The subject of such a delivery is `ROOM#NUMBER`.
#[derive(Clone)]
pub(super) struct RoomAnswers(pub Arc<Bridge>);

impl Reporter for RoomAnswers {
    const SOURCE: &'static str = "room";

    async fn report(&self, pending: &PendingDelivery) -> Result<Report> {
        let bridge = &self.0;
        let (room, number) = pending.subject.split_once('#').unwrap_or_default();
        let number = number.parse().map_err(Error::internal)?;
        let key = room.to_owned();
        let room = bridge.store.read(move |db| db.room(None, &key)).await?;
        let answers = bridge.rooms.wait(room.clone(), number, Until::AllPosted).await?;
        let body = format!("Answers in “{}”: {}/rooms/{}{}", room.title, bridge.origin, room.id, transcript(answers));
        Ok(Report::promised(pending, &room.project, &room.id, &body))
    }
}

impl Bridge {
    pub(super) async fn read_room(
        self: Arc<Self>,
        member: Member,
        ReadRoomArgs { room, before }: ReadRoomArgs,
    ) -> Result<Reply> {
        let origin = self.origin.clone();
        let read = move |db: &Db| {
            let Some(key) = room else {
                let rooms = db.rooms(Some(&member.project), 50)?;
                let lines: Vec<String> = rooms.iter().map(|room| format!("- {}: {}", room.name, room.title)).collect();
                return Ok(if lines.is_empty() { "This project has no rooms.".into() } else { lines.join("\n") });
            };
            let room = db.room(Some(&member.project), &key)?;
            let participants: Vec<String> =
                db.participants(&room.id)?.into_iter().map(|it| format!("@{}", it.agent)).collect();
            let messages = transcript(db.page(&room.id, before.unwrap_or(i64::MAX), 10)?);
            Ok(format!("“{}”, with {}: {origin}/rooms/{}{messages}", room.title, participants.join(", "), room.id))
        };
        self.store.read(read).await.map(Reply::from)
    }

    pub(super) async fn post_in_room(
        self: Arc<Self>,
        member: Member,
        PostInRoomArgs { room, message }: PostInRoomArgs,
    ) -> Result<Reply> {
        let project = member.project.clone();
        let room = self.store.read(move |db| db.room(Some(&project), &room)).await?;
        let url = format!("{}/rooms/{}", self.origin, room.id);
        let (number, asked) = match self
            .rooms
            .ask(room.clone(), Question { text: message, ..Question::default() }, &member.caller())
            .await?
        {
            Asked::Queued { message, answers } => (message.number, answers),
            Asked::Forked(_) => {
                return Ok(
                    format!("Nobody was asked, since an agent has changed. The room says what to do: {url}").into()
                );
            }
        };
        if asked.is_empty() {
            return Ok(format!("Posted as #{number}: {url}").into());
        }
        let who: Vec<&str> = asked.iter().map(Message::author).collect();
        let text = format!(
            "Posted as #{number}: {url}\nAsked {}. The answers will come as mail from {CONVENE}.",
            who.join(", ")
        );
        let pending = PendingDelivery { subject: format!("{}#{number}", room.id), recipient: member.name };
        self.runs.promise(RoomAnswers(self.clone()), pending).await?;
        Ok(text.into())
    }
}

/// Writes messages out for an agent. Those for the owner or for one participant alone are left out.
fn transcript(messages: Vec<Message>) -> String {
    let public = messages.iter().filter(|it| matches!(it.body, Body::Answer { .. } | Body::Note { to: None, .. }));
    let part = |message: &Message| {
        let failure =
            message.turn().and_then(|turn| turn.failure()).map(|error| format!(" (failed: {})", error.message));
        let state =
            failure.unwrap_or(if message.posted.is_none() { " (still answering)".into() } else { String::new() });
        let said = text::quoted(message.text());
        (message.number, format!("\n\n#{} {}{state}:\n{said}", message.number, message.author()))
    };
    escape_tags(&public.map(part).collect::<BTreeMap<_, _>>().into_values().collect::<String>())
}
