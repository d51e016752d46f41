//! A round: one decision to ask some agents a question, and what that writes to the room.

use super::{
    Asked, Caller, OnDrift, fork, handover,
    model::{Body, Message, Room},
    participant, prompt,
    reply_queue::{Cause, Debate, QueuedReply, Relay},
    store::messages::Draft,
};
use crate::{
    model::{
        Env, Error, Result, Tier,
        author::Author,
        duration,
        id::RoomId,
        turn_options::{TextSeat, TurnOptions},
    },
    runtime::TurnSetup,
    store::{Db, Tx},
};
use std::{path::Path, time::Duration};

pub struct Round {
    pub room: Room,
    pub agents: Vec<String>,
    pub permission: Option<Tier>,
    pub timeout: Duration,
    pub author: Author,
    pub text: String,
    /// The number of the question, if it is in the room already.
    pub asked_before: Option<i64>,
    /// A notice to post in place of the question, if that is in the room already.
    pub lead: Option<String>,
    /// Whether the agents start new vendor sessions.
    pub fresh_session: bool,
    pub on_drift: OnDrift,
    pub message_id: Option<String>,
    /// Whether mentions in the answers ask anyone.
    pub relays: bool,
    /// The queued reply that this round carries out, if no person asked for it.
    pub queued_reply: Option<QueuedReply>,
    /// In a format, the agents that speak afterwards, each with the notice that announces it.
    pub later: Option<Vec<(String, String)>>,
    /// Whether the format is a debate, which the one agent that is asked opens.
    pub is_debate: bool,
    /// In a hand-over, the participant that leaves.
    pub leaver: Option<String>,
}

impl Round {
    pub fn new(room: Room, caller: &Caller) -> Self {
        Self {
            room,
            agents: Vec::new(),
            permission: None,
            timeout: duration::DEFAULT_TIMEOUT,
            author: caller.author(),
            text: String::new(),
            asked_before: None,
            lead: None,
            fresh_session: false,
            on_drift: OnDrift::Fork,
            message_id: None,
            relays: false,
            queued_reply: None,
            later: None,
            is_debate: false,
            leaver: None,
        }
    }

    /// Resets the room's queue of replies, since a person's new question takes the place of whatever the agents were
    /// about to say.
    pub fn restart_relay(&self, tx: &Tx, question: i64) -> Result<()> {
        if !self.relays || self.asked_before.is_some() || self.agents.is_empty() {
            return Ok(());
        }
        let room = &self.room.id;
        let present = tx.participants(room)?;
        let mut queue = Vec::new();
        for (agent, lead) in self.later.iter().flatten().cloned() {
            let tier = self.permission.or(participant(&present, &agent).ok().map(|known| known.tier));
            tx.add_participant(room, &agent, tier.unwrap_or(Tier::ReadOnly))?;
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
        let mut setup = turn_setup(agent, &self.room.cwd, &caller.env, tier, self.timeout);
        setup.options.model = model;
        setup
    }

    /// Returns the earlier result if this round is a repeat: it has the same message id, or is a retry that is still
    /// running.
    pub fn already_sent(&self, db: &Db) -> Result<Option<Asked>> {
        let room = &self.room.id;
        let by_id = super::notes::sent_before(db, room, self.message_id.as_deref(), &self.text)?;
        let under_way = db.pending_answers(room)?.into_iter().find_map(|answer| match answer.body {
            Body::Answer { question, under, turn }
                if Some(question) == self.asked_before && self.agents.contains(&turn.receipt.agent) =>
            {
                Some(under)
            }
            _ => None,
        });
        by_id.or(under_way).map(|number| outcome_of(db, room, number)).transpose()
    }

    /// Refuses a turn that cannot be queued behind `agent`'s pending answers, and returns whether it has any.
    pub fn check_queue(&self, agent: &str, pending: &[Message], caller: &Caller) -> Result<bool> {
        let queue: Vec<_> =
            pending.iter().filter(|answer| answer.author() == agent).filter_map(Message::turn).collect();
        if caller.job.iter().flat_map(|job| job.lineage()).any(|live| queue.iter().any(|turn| turn.id == live.id)) {
            let message = format!("`{agent}` is waiting for this very turn, so it could never answer it.");
            return Err(Error::conflict(message));
        }
        if self.fresh_session && !queue.is_empty() {
            return Err(session_in_use(agent));
        }
        Ok(!queue.is_empty())
    }

    /// Adds whoever is asked to the room and posts the question. Returns the number of the message that the answers go
    /// under.
    pub fn record(&self, tx: &Tx, admitted: &[(String, Tier)]) -> Result<i64> {
        let room = &self.room.id;
        let key = self.message_id.as_deref();
        // The room may have been renamed since it was read for this round.
        tx.update_room(&Room { title: tx.room(None, room)?.title, ..self.room.clone() })?;
        if self.queued_reply.is_none() {
            tx.archive_room(room, false)?;
        }
        for (agent, tier) in admitted {
            tx.add_participant(room, agent, *tier)?;
            if self.fresh_session {
                tx.set_session(room, agent, None)?;
            }
        }
        if let [(successor, _)] = admitted {
            handover::transfer_part(tx, self, successor)?;
        }
        if let Some(text) = &self.lead {
            return tx.post(room, &Draft::Notice { text }, key);
        }
        // If the last message is the same question and is unanswered, as after a fork, it is reused and not posted
        // again.
        if !admitted.is_empty()
            && let Some(Message { number, body: Body::Note { author, to: None, text }, .. }) = tx.last_message(room)?
            && author == self.author
            && text == self.text
        {
            tx.set_sender_key(room, number, key)?;
            return Ok(number);
        }
        tx.post(room, &Draft::Note { author: &self.author, to: None, text: &self.text }, key)
    }
}

/// How an agent is run when it answers in a room whose folder is `cwd`.
pub fn turn_setup(agent: &str, cwd: &Path, env: &Env, tier: Tier, timeout: Duration) -> TurnSetup {
    let options = TurnOptions { timeout, text_seat: TextSeat::Allowed, ..TurnOptions::default() };
    TurnSetup {
        watched: true,
        system_suffix: Some(prompt::system_suffix(agent)),
        ..TurnSetup::new(cwd.to_owned(), env.clone(), tier, options)
    }
}

/// The refusal to start a fresh session for an agent that is using its present one.
pub fn session_in_use(agent: &str) -> Error {
    Error::conflict(format!("`{agent}` is still answering, so its session cannot be replaced yet."))
        .hint("Wait for it, or stop it.")
}

/// Reads the result of sending message `number`: either its answers, or the fork that it caused.
pub fn outcome_of(db: &Db, room: &RoomId, number: i64) -> Result<Asked> {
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
