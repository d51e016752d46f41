//! Lets agents speak without a person asking each time: when another agent mentions them, and in the steps of a format
//! such as a debate.
//!
//! `reply_queue.rs` has the rules of who is due. This file feeds that queue, and launches what is due.

use super::{
    Asked, Caller, Rooms, mentions,
    model::{Body, Message, Room},
    participant,
    reply_queue::{Cause, QueuedReply, Relay},
    round::Round,
    store::messages::Draft,
};
use crate::{
    model::{
        Error, ErrorKind, Result,
        id::RoomId,
        turn::{Turn, TurnState},
    },
    runtime::credit,
    store::{Db, Tx},
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::EnumString, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    /// One after another, each reading those before it
    RoundRobin,
    /// The first two argue for and against, twice each
    Debate,
    /// The first makes one answer of the latest ones
    Merge,
}

impl Format {
    /// Returns the message as it is posted, and the speakers in order, each with the notice that announces it.
    pub(super) fn script(self, text: &str, agents: &[String]) -> Result<(String, Vec<(String, String)>)> {
        let step = |agent: &String, lead: &str| (agent.clone(), format!("{agent} {lead}"));
        let (rules, steps) = match (self, agents) {
            (Self::RoundRobin, [_, _, ..]) => (
                "Round-robin: answer in turn, and add to what was said before you instead of repeating it.".to_owned(),
                agents.iter().map(|agent| step(agent, "is next.")).collect(),
            ),
            (Self::Debate, [pro, con, ..]) => (
                format!(
                    "Debate: {pro} argues for this and {con} against it, twice each. Answer the other side's strongest point."
                ),
                vec![
                    step(pro, "argues for."),
                    step(con, "argues against."),
                    step(pro, "replies."),
                    step(con, "closes."),
                ],
            ),
            (Self::Merge, [agent, ..]) => (
                "Merge the latest answers into one. Keep what holds, and say where they disagree.".to_owned(),
                vec![step(agent, "merges.")],
            ),
            (Self::Merge, _) => return Err(Error::invalid("Merging needs an agent to do it.")),
            _ => return Err(Error::invalid("That format needs at least two agents.")),
        };
        Ok((format!("{}\n\n{rules}", text.trim_end()).trim_start().to_owned(), steps))
    }
}

/// Queues a reply from each participant that a finished answer mentions, if `mentions_count`. A turn that was stopped
/// pauses the queue, and so does any failure during a format.
pub(super) fn queue_mentions(
    tx: &Tx,
    room: &RoomId,
    answer: &Message,
    turn: &Turn,
    mentions_count: bool,
) -> Result<()> {
    let mut relay = tx.relay(room)?;
    if let Some(failure) = turn.failure() {
        let was_stopped =
            matches!(failure.kind, ErrorKind::Cancelled | ErrorKind::Interrupted | ErrorKind::BudgetExceeded);
        let in_format = relay.queue.iter().any(|reply| reply.cause == Cause::Format);
        let more_may_follow = !relay.queue.is_empty() || !tx.pending_answers(room)?.is_empty();
        relay.paused |= more_may_follow && (in_format || was_stopped && answer.number > relay.heeds_after);
    }
    let text = turn.progress.answer();
    if mentions_count && turn.state() == TurnState::Success && text.contains('@') {
        let mut others = tx.participants(room)?;
        others.retain(|participant| participant.agent != answer.author());
        for name in mentions::find(text) {
            let Some(called) = others.iter().find(|other| other.agent.eq_ignore_ascii_case(&name)) else { continue };
            let cause = if called.tier > turn.receipt.tier { Cause::MentionFromBelow } else { Cause::Mention };
            let lead = format!("{} asks {}.", answer.author(), called.agent);
            relay.mention(QueuedReply { agent: called.agent.clone(), question: answer.number, lead, cause });
        }
    }
    tx.set_relay(room, &relay)
}

pub(super) fn check_cap(cap: usize, caller: &Caller) -> Result<()> {
    if caller.job.is_some() {
        return Err(Error::new(ErrorKind::Forbidden, "An agent cannot change a room's cap on replies."));
    }
    if cap > Relay::MOST {
        return Err(Error::invalid(format!("The cap on replies can be at most {}.", Relay::MOST)));
    }
    Ok(())
}

impl Rooms {
    pub async fn pause(&self, room: Room) -> Result<()> {
        self.store.write(move |tx| tx.change_relay(&room.id, |relay| relay.paused = true)).await
    }

    /// Lifts a pause, and resets the count of replies against the cap. Returns the question that is then being
    /// answered, if there is one.
    pub async fn go_on(self: &Arc<Self>, room: Room, caller: &Caller) -> Result<Option<Asked>> {
        let mut caller = caller.clone();
        let id = room.id.clone();
        // A person who continues from this pause has been told that the next turn is billed as extra usage.
        if caller.job.is_none() && self.store.read(move |db| db.relay(&id)).await?.awaits_credit {
            credit::allow(&mut caller.env);
        }
        self.queues.lock().await.set_asker(&room.id, &caller, None);
        let id = room.id.clone();
        self.store.write(move |tx| tx.change_relay(&id, Relay::release)).await?;
        if let Some(asked) = self.relay(room.id.clone()).await? {
            return Ok(Some(asked));
        }
        let under_way = move |db: &Db| {
            let under = db.pending_answers(&room.id)?.into_iter().find_map(|answer| match answer.body {
                Body::Answer { under, .. } => Some(under),
                _ => None,
            });
            under.map(|number| super::round::outcome_of(db, &room.id, number)).transpose()
        };
        self.store.read(under_way).await
    }

    /// Launches the queued replies that are due, once nobody is answering. If that fails, it posts the reason in the
    /// room and pauses the queue.
    pub(super) async fn relay(self: &Arc<Self>, room: RoomId) -> Result<Option<Asked>> {
        let error = match self.launch_due(room.clone()).await {
            Ok(asked) => return Ok(asked),
            Err(error) => error,
        };
        let text = format!("The next agent could not be asked. {}", error.message);
        let awaits_credit = error.kind == ErrorKind::CreditNotAllowed;
        let pause = self.store.write(move |tx| {
            tx.post(&room, &Draft::Notice { text: &text }, None)?;
            tx.change_relay(&room, |relay| {
                relay.paused = true;
                relay.awaits_credit = awaits_credit;
            })
        });
        pause.await.unwrap_or_else(|error| tracing::error!("could not pause a room: {error}"));
        Err(error)
    }

    async fn launch_due(self: &Arc<Self>, room: RoomId) -> Result<Option<Asked>> {
        let caller = {
            let mut queues = self.queues.lock().await;
            let id = room.clone();
            let is_at_rest = move |db: &Db| Ok(db.pending_answers(&id)?.is_empty() && db.relay(&id)?.queue.is_empty());
            if self.store.read(is_at_rest).await? {
                queues.forget_asker(&room);
                return Ok(None);
            }
            queues.asker(&room)
        };
        let read = self.store.read(move |db| {
            let due = if db.pending_answers(&room)?.is_empty() { db.relay(&room)?.due().to_vec() } else { Vec::new() };
            let present = db.participants(&room)?;
            for reply in &due {
                participant(&present, &reply.agent)?;
            }
            Ok((db.room(None, &room)?, due))
        });
        let (room, due) = read.await?;
        let mut first = None;
        for reply in due {
            let (caller, timeout) = caller.as_ref().ok_or(Error::invalid("It waits for you to continue."))?;
            let round = Round {
                agents: vec![reply.agent.clone()],
                asked_before: Some(reply.question),
                lead: Some(reply.lead.clone()),
                timeout: *timeout,
                relays: true,
                queued_reply: Some(reply),
                ..Round::new(room.clone(), caller)
            };
            first = first.or(self.run(round, caller).await?);
        }
        Ok(first)
    }
}
