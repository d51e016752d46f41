//! Renders a room's feed: each message with the answers under it, and the builds that were started from the room.

use super::{
    Avatar, Card, CardContext, PageKind,
    builds::{BuildLine, RoomBuilds},
    handovers, markdown,
};
use crate::{
    host::attachments,
    http::{App, access::Reader},
    model::{Result, author::Author, budget::Budget},
    rooms::{
        model::{Body, Message, Participant, Room, Tally},
        reply_queue::Relay,
    },
    store::Db,
};
use askama::Template;

/// What every part of a room's page needs to know.
pub struct RoomSnapshot {
    pub context: CardContext,
    pub room: Room,
    pub participants: Vec<Participant>,
    /// One for each participant, in the same order.
    pub avatars: Vec<Avatar>,
    pub pending_answers: Vec<Message>,
    pub tally: Tally,
    pub relay: Relay,
    pub budget: Budget,
    pub builds: RoomBuilds,
}

impl RoomSnapshot {
    pub fn read(app: &App, reader: &Reader, db: &Db, room: Room) -> Result<Self> {
        let participants = db.participants(&room.id)?;
        let names = participants.iter().map(|participant| participant.agent.clone()).collect();
        let mut context = CardContext::new(app, reader, &format!("/rooms/{}", room.id), names, PageKind::Room);
        let vendors = handovers::vendors(&app.env_of(&room.project));
        let pending_answers = db.pending_answers(&room.id)?;
        let failures = handovers::open_failures(db, &room.id, &participants, &pending_answers)?;
        context.handovers = handovers::offers(db, &room.id, &failures, &vendors)?;
        context.open_failures = failures.iter().map(|answer| answer.number).collect();
        let relay = db.relay(&room.id)?;
        let budget = db.budget(Some(&room.id))?;
        Ok(Self {
            builds: RoomBuilds::read(db, &room.id)?,
            avatars: participants.iter().map(|it| Avatar::of_participant(app, &room, it, &context.names)).collect(),
            context,
            relay,
            budget,
            participants,
            pending_answers,
            tally: db.tally(&room.id)?,
            room,
        })
    }
}

/// One message, and the cards of its answers.
#[derive(Template)]
#[template(path = "parts/exchange.html")]
pub struct Exchange<'a> {
    snapshot: &'a RoomSnapshot,
    message: &'a Message,
    cards: Vec<Card<'a>>,
}

impl<'a> Exchange<'a> {
    pub fn new(snapshot: &'a RoomSnapshot, message: &'a Message) -> Self {
        Self { snapshot, message, cards: Vec::new() }
    }

    /// Puts each answer under its message. Answers are numbered straight after the message that they are under.
    pub fn group(snapshot: &'a RoomSnapshot, messages: &'a [Message]) -> Vec<Self> {
        let mut exchanges: Vec<Self> = Vec::new();
        for message in messages {
            match (message.turn(), exchanges.last_mut()) {
                (Some(turn), Some(exchange)) => exchange.cards.push(Card::new(&snapshot.context, message.number, turn)),
                (Some(_), None) => {}
                (None, _) => exchanges.push(Self::new(snapshot, message)),
            }
        }
        exchanges
    }

    fn html(&self) -> String {
        let names = &self.snapshot.context.names;
        if !self.is_own() {
            return markdown::render(self.message.text(), names);
        }
        let typed: String =
            self.message.text().split_inclusive('\n').filter(|line| attachments::name_in(line).is_none()).collect();
        markdown::as_typed_reply(&typed, names)
    }

    fn attached(&self) -> Vec<&str> {
        if !self.is_own() {
            return Vec::new();
        }
        self.message.text().lines().filter_map(attachments::name_in).collect()
    }

    /// Whether this is the owner's message to the whole room, and has no answer under it.
    fn is_unanswered(&self) -> bool {
        self.cards.is_empty() && matches!(self.message.body, Body::Note { author: Author::Human, to: None, .. })
    }

    fn build(&self) -> Option<BuildLine<'a>> {
        self.snapshot.builds.line_under(self.message.number, &self.snapshot.context)
    }

    fn is_own(&self) -> bool {
        matches!(self.message.body, Body::Note { author: Author::Human, .. })
    }

    /// Says who wrote a note and to whom, unless it is the owner's to the whole room.
    fn byline(&self) -> Option<String> {
        match &self.message.body {
            Body::Note { author: Author::Human, to: None, .. } => None,
            Body::Note { author, to: Some(to), .. } => Some(format!("{} to {to}", author.name())),
            _ => Some(self.message.author().to_owned()),
        }
    }

    fn time(&self) -> String {
        super::time_of_day(self.message.at_ms)
    }
}
