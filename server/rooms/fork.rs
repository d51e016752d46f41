//! Forks a room: makes a new one with the same history and participants, and no vendor sessions. No agent is called.

use super::{Caller, Rooms, check_text, label, model::Room, participant, reply_queue::Relay, store::messages::Draft};
use crate::{
    model::{Result, Tier, author::Author, budget::Budget, id, now_ms},
    store::Tx,
};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Forking {
    pub participant: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
    /// The number of the last message that is copied.
    pub upto: Option<i64>,
}

pub struct Fork {
    pub child: Room,
    pub reason: String,
    /// Whether a message was waiting to be sent, and is now the last in the new room.
    pub prompt_preserved: bool,
    /// The cursor of the parent's `fork_created` event.
    pub cursor: i64,
}

pub(super) struct ForkPlan {
    pub reason: String,
    /// The agents that join the new room, or have another tier there.
    pub joining: Vec<(String, Tier)>,
    /// A message that was not sent in the parent, and is posted unanswered in the new room.
    pub pending: Option<(Author, String)>,
    pub sender_key: Option<String>,
    pub upto: Option<i64>,
}

impl Rooms {
    pub async fn fork(&self, room: Room, forking: Forking, caller: &Caller) -> Result<Fork> {
        let Forking { participant: agent, reason, message, upto } = forking;
        if let Some(text) = &message {
            check_text(text)?;
        }
        let plan = ForkPlan {
            reason: label(reason.as_deref(), 512)
                .unwrap_or_else(|| format!("{} asked for a fork", caller.author().name())),
            joining: Vec::new(),
            pending: message.map(|text| (caller.author(), text)),
            sender_key: None,
            upto,
        };
        let fork = move |tx: &Tx| {
            if let Some(agent) = &agent {
                participant(&tx.participants(&room.id)?, agent)?;
            }
            plan.apply(tx, &room)
        };
        self.store.write(fork).await
    }
}

impl ForkPlan {
    pub fn apply(self, tx: &Tx, parent: &Room) -> Result<Fork> {
        let stem: String = parent.name.chars().take(40).collect();
        let nth = tx.count_rooms_named(&parent.project, &format!("{stem}-fork-"))? + 1;
        let child = Room {
            id: id::random_hex::<8>().into(),
            name: format!("{stem}-fork-{}", id::random_hex::<4>()),
            title: format!("{} (fork {nth})", parent.title),
            archived: false,
            created_ms: now_ms(),
            ..parent.clone()
        };
        tx.create_room(&child)?;
        // Vendor sessions are not copied: two rooms that resumed the same one would each see the other's turns.
        for participant in tx.participants(&parent.id)? {
            tx.add_participant(&child.id, &participant.agent, participant.tier)?;
            if participant.model.is_some() {
                tx.set_model(&child.id, &participant.agent, participant.model.as_deref())?;
            }
        }
        for (agent, tier) in &self.joining {
            tx.add_participant(&child.id, agent, *tier)?;
        }
        tx.set_relay(&child.id, &Relay { cap: tx.relay(&parent.id)?.cap, ..Relay::default() })?;
        // The fork gets only what is left of the parent's budget, so that forking cannot reset it.
        let budget = tx.budget(Some(&parent.id))?;
        let spent = tx.spent_in(&parent.id)?;
        if budget.is_set() {
            let turns = budget.turns.map(|turns| turns.saturating_sub(spent.turns as u32));
            let usd = budget.usd.map(|usd| (usd - spent.cost_usd.unwrap_or(0.0)).max(0.0));
            tx.set_budget(Some(&child.id), Budget { turns, usd })?;
        }
        tx.copy_history(&parent.id, &child.id, self.upto.unwrap_or(i64::MAX))?;

        let why = format!("{}. Nobody was called.", self.reason.trim_end_matches('.'));
        let next = if self.pending.is_some() { " Send the message again to go on here." } else { "" };
        let text = format!("Forked from “{}”: {why}{next}", parent.title);
        tx.post(&child.id, &Draft::Fork { text: &text, room: &parent.id }, None)?;
        if let Some((author, text)) = &self.pending {
            tx.post(&child.id, &Draft::Note { author, to: None, text }, None)?;
        }
        let text = format!("Forked into “{}”: {why}", child.title);
        tx.post(&parent.id, &Draft::Fork { text: &text, room: &child.id }, self.sender_key.as_deref())?;
        Ok(Fork {
            child,
            reason: self.reason,
            prompt_preserved: self.pending.is_some(),
            cursor: tx.room_cursor(&parent.id)?,
        })
    }
}
