//! One decision to ask some agents something, and what it writes to the room.

use super::{
    Asked, Caller, fork, handover, participant, prompt,
    relay_state::{Cause, Debate, QueuedReply, Relay},
    store::messages::Draft,
};
use crate::{
    model::{
        Error, Result, Tier, duration,
        room::{Author, Body, Message, Room},
        turn_options::{TextSeat, TurnOptions},
    },
    runtime::TurnSetup,
    store::{Db, Tx},
};
use std::time::Duration;

pub struct Round {
    pub room: Room,
    pub agents: Vec<String>,
    pub permission: Option<Tier>,
    pub timeout: Duration,
    pub author: Author,
    pub text: String,
    /// The number of the question, when it is already in the room.
    pub again: Option<i64>,
    /// What the room is then told.
    pub lead: Option<String>,
    pub fresh: bool,
    pub message_id: Option<String>,
    /// Whether mentions in the answers ask anyone.
    pub relays: bool,
    /// The entry of the room's queue that this is.
    pub cue: Option<QueuedReply>,
    /// In a format, who speaks afterwards, each with its lead.
    pub later: Option<Vec<(String, String)>>,
    /// The format is a debate, which the one agent that is asked opens.
    pub is_debate: bool,
    /// Who hands over.
    pub leaver: Option<String>,
}

impl Round {
    pub fn new(room: Room, caller: &Caller) -> Self {
        let (agents, permission, text, again, lead, fresh) = Default::default();
        let (message_id, relays, cue, later, leaver) = Default::default();
        let (timeout, author) = (duration::DEFAULT_TIMEOUT, caller.author());
        Self {
            room,
            agents,
            permission,
            timeout,
            author,
            text,
            again,
            lead,
            fresh,
            message_id,
            relays,
            cue,
            later,
            is_debate: false,
            leaver,
        }
    }

    /// A person's new question takes the place of whatever the agents were about to say.
    pub fn restart_relay(&self, tx: &Tx, question: i64) -> Result<()> {
        if !self.relays || self.again.is_some() || self.agents.is_empty() {
            return Ok(());
        }
        let (room, present) = (&self.room.id, tx.participants(&self.room.id)?);
        let mut queue = Vec::new();
        for (agent, lead) in self.later.iter().flatten().cloned() {
            let tier = self.permission.or(participant(&present, &agent).ok().map(|seated| seated.tier));
            tx.seat(room, &agent, tier.unwrap_or(Tier::ReadOnly))?;
            queue.push(QueuedReply { agent, question, lead, cause: Cause::Format });
        }
        let heeds_after = if self.later.is_some() { i64::MAX } else { question };
        let debate = match queue.first() {
            Some(second) if self.is_debate => {
                Some(Debate { question, proposers: self.agents.clone(), opposers: vec![second.agent.clone()] })
            }
            _ => None,
        };
        tx.change_relay(room, |relay| *relay = Relay { cap: relay.cap, queue, heeds_after, debate, ..Relay::default() })
    }

    pub fn setup(&self, agent: &str, tier: Tier, model: Option<String>, caller: &Caller) -> TurnSetup {
        let options =
            TurnOptions { model, timeout: self.timeout, text_seat: TextSeat::Allowed, ..TurnOptions::default() };
        TurnSetup {
            watched: true,
            system_suffix: Some(prompt::system_suffix(agent)),
            ..TurnSetup::new(self.room.cwd.clone(), caller.env.clone(), tier, options)
        }
    }

    /// What came of it the first time, if this is a repeat: by its id, or of a retry that is still under way.
    pub fn already_sent(&self, db: &Db) -> Result<Option<Asked>> {
        let room = &self.room.id;
        let by_id = super::notes::sent_before(db, room, self.message_id.as_deref(), &self.text)?;
        let under_way = db.owed(room)?.into_iter().find_map(|answer| match answer.body {
            Body::Answer { question, under, turn } if Some(question) == self.again => {
                self.agents.contains(&turn.receipt.agent).then_some(under)
            }
            _ => None,
        });
        by_id.or(under_way).map(|number| outcome(db, room, number)).transpose()
    }

    /// Refuses a turn that cannot join `agent`'s line, and says whether there is a line.
    pub fn check_line(&self, agent: &str, owed: &[Message], caller: &Caller) -> Result<bool> {
        let line: Vec<_> = owed.iter().filter(|answer| answer.author() == agent).filter_map(Message::turn).collect();
        if caller.job.iter().flat_map(|job| job.lineage()).any(|live| line.iter().any(|turn| turn.id == live.id)) {
            let message = format!("`{agent}` is waiting for this very turn, so it could never answer it.");
            return Err(Error::conflict(message));
        }
        if self.fresh && !line.is_empty() {
            let message = format!("`{agent}` is still answering, so its session cannot be replaced yet.");
            return Err(Error::conflict(message).hint("Wait for it, or stop it."));
        }
        Ok(!line.is_empty())
    }

    /// Seats whoever is asked, and returns the message that their answers go under.
    pub fn record(&self, tx: &Tx, seats: &[(String, Tier)]) -> Result<i64> {
        let (room, key) = (&self.room.id, self.message_id.as_deref());
        // The room may have been renamed since it was read for this round.
        tx.update_room(&Room { title: tx.room(None, room)?.title, ..self.room.clone() })?;
        if self.cue.is_none() {
            tx.archive_room(room, false)?;
        }
        for (agent, tier) in seats {
            tx.seat(room, agent, *tier)?;
            if self.fresh {
                tx.set_session(room, agent, None)?;
            }
        }
        if let [(successor, _)] = seats {
            handover::pass_part(tx, self, successor)?;
        }
        if let Some(text) = &self.lead {
            return tx.post(room, &Draft::Notice { text }, key);
        }
        // A message that is waiting unanswered, as after a fork, is asked where it stands rather than said twice.
        let is_waiting = |last: &Message| matches!(&last.body, Body::Note { author, to: None, text } if (author, text) == (&self.author, &self.text));
        match tx.last_message(room)?.filter(|last| !seats.is_empty() && is_waiting(last)) {
            Some(waiting) => tx.set_sender_key(room, waiting.number, key).map(|()| waiting.number),
            None => tx.post(room, &Draft::Note { author: &self.author, to: None, text: &self.text }, key),
        }
    }
}

/// What came of sending message `number`.
pub fn outcome(db: &Db, room: &str, number: i64) -> Result<Asked> {
    Ok(match db.message(room, number)? {
        Message { body: Body::Notice { text, room: Some(child) }, posted, .. } => Asked::from(fork::Fork {
            child: db.room(None, &child)?,
            reason: text,
            prompt_preserved: true,
            cursor: posted.unwrap_or_default(),
        }),
        message => Asked::Queued { message, answers: db.answers_under(room, number)? },
    })
}
