//! Renders a room's feed: each message with the answers under it, and the jobs that were started from the room.

use super::{Card, CardContext, PageKind, handovers, markdown, steps};
use crate::{
    flows::store::Build,
    host::attachments,
    http::{App, access::Reader},
    model::{Result, author::Author, budget::Budget, text},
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
    pub pending_answers: Vec<Message>,
    pub tally: Tally,
    pub relay: Relay,
    pub budget: Budget,
    pub builds: Vec<Build>,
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
            builds: db.builds(&room.id)?,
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
        let build = self.snapshot.builds.iter().find(|build| build.notice == self.message.number)?;
        Some(BuildLine { snapshot: self.snapshot, build })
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

/// The line that shows how a job that was started from the room is going.
#[derive(Template)]
#[template(path = "parts/build.html")]
pub struct BuildLine<'a> {
    pub snapshot: &'a RoomSnapshot,
    pub build: &'a Build,
}

impl BuildLine<'_> {
    /// Says what has become of the job's work since it ended, with the CSS class of that badge.
    fn fate(&self) -> Option<(&'static str, &'static str)> {
        let Build { job, notice, .. } = self.build;
        let is_continued = self.snapshot.builds.iter().any(|later| later.notice > *notice && later.job.continues(job));
        if self.build.is_applied() {
            Some(("applied", "good"))
        } else if job.worktree.as_ref().is_some_and(|worktree| worktree.discarded.is_some()) {
            Some(("discarded", ""))
        } else if is_continued {
            Some(("continued below", ""))
        } else {
            None
        }
    }

    fn next_step(&self) -> &'static str {
        match self.fate() {
            _ if !self.build.job.has_ended => "Watch or steer",
            Some(_) => "Open the job",
            None => "Review and apply",
        }
    }

    fn progress(&self) -> String {
        let mut turn = self.build.job.turn().clone();
        self.snapshot.context.refresh(&mut turn);
        match turn.progress.steps.last() {
            Some(step) if turn.ending.is_none() => format!("{} {}", step.verb(true), text::tail(&step.subject, 80)),
            Some(_) => steps::summary(&turn.progress.steps),
            None => String::new(),
        }
    }
}
