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
        context.handovers = handovers::offers(db, &room.id, &participants, &vendors)?;
        let relay = db.relay(&room.id)?;
        let budget = db.budget(Some(&room.id))?;
        Ok(Self {
            builds: RoomBuilds::read(db, &room.id)?,
            avatars: participants.iter().map(|it| Avatar::of_participant(app, &room, it, &context.names)).collect(),
            context,
            relay,
            budget,
            participants,
            pending_answers: db.pending_answers(&room.id)?,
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
        let render = if self.is_own() { markdown::as_typed } else { markdown::render };
        let is_shown = |line: &&str| !self.is_own() || !line.starts_with(attachments::MARK);
        render(
            &self.message.text().split_inclusive('\n').filter(is_shown).collect::<String>(),
            &self.snapshot.context.names,
        )
    }

    fn attached(&self) -> Vec<&str> {
        if !self.is_own() {
            return Vec::new();
        }
        let files = self.message.text().lines().filter_map(|line| line.strip_prefix(attachments::MARK));
        files.filter_map(|path| path.rsplit('/').next()).collect()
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
