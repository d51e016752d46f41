//! Forks: a new room with the same history and participants, and no vendor sessions. Nobody is called.

use super::{Caller, Rooms, check_text, label, participant, relay_state::Relay, store::messages::Draft};
use crate::{
    model::{
        Result, Tier,
        budget::Budget,
        id, now_ms,
        room::{Author, Room},
    },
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
    /// A message was waiting to be sent, and is now the last in the child.
    pub prompt_preserved: bool,
    /// Of the parent's `fork_created` event.
    pub cursor: i64,
}

pub(super) struct Split {
    pub reason: String,
    /// Participants that join the child, or have another tier there.
    pub seats: Vec<(String, Tier)>,
    pub pending: Option<(Author, String)>,
    pub sender_key: Option<String>,
    pub upto: Option<i64>,
}

impl Rooms {
    pub async fn fork(&self, room: Room, forking: Forking, caller: &Caller) -> Result<Fork> {
        let Forking { participant: agent, reason, message, upto } = forking;
        message.iter().try_for_each(|text| check_text(text))?;
        let split = Split {
            reason: label(reason.as_deref(), 512)
                .unwrap_or_else(|| format!("{} asked for a fork", caller.author().name())),
            seats: Vec::new(),
            pending: message.map(|text| (caller.author(), text)),
            sender_key: None,
            upto,
        };
        let fork = move |tx: &Tx| {
            let present = tx.participants(&room.id)?;
            agent.iter().try_for_each(|agent| participant(&present, agent).map(drop))?;
            split.apply(tx, &room)
        };
        self.store.write(fork).await
    }
}

impl Split {
    pub fn apply(self, tx: &Tx, parent: &Room) -> Result<Fork> {
        let stem: String = parent.name.chars().take(40).collect();
        let nth = tx.count_rooms_named(&parent.project, &format!("{stem}-fork-"))? + 1;
        let child = Room {
            id: id::random_hex::<8>(),
            name: format!("{stem}-fork-{}", id::random_hex::<4>()),
            title: format!("{} (fork {nth})", parent.title),
            archived: false,
            created_ms: now_ms(),
            ..parent.clone()
        };
        tx.create_room(&child)?;
        // Sessions stay behind: two rooms that resumed the same one would each see the other's turns.
        let inherited = tx.participants(&parent.id)?.into_iter().map(|seated| (seated.agent, seated.tier));
        inherited.chain(self.seats).try_for_each(|(agent, tier)| tx.seat(&child.id, &agent, tier))?;
        for seated in tx.participants(&parent.id)?.iter().filter(|seated| seated.model.is_some()) {
            tx.set_model(&child.id, &seated.agent, seated.model.as_deref())?;
        }
        tx.set_relay(&child.id, &Relay { cap: tx.relay(&parent.id)?.cap, ..Relay::default() })?;
        // A fork must not be a way past a budget.
        let (budget, spent) = (tx.budget(Some(&parent.id))?, tx.spent_in(&parent.id)?);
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
        let (prompt_preserved, cursor) = (self.pending.is_some(), tx.room_cursor(&parent.id)?);
        Ok(Fork { child, reason: self.reason, prompt_preserved, cursor })
    }
}
