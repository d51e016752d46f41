//! A room, its participants and its messages.

use crate::{
    model::{
        Tier,
        author::Author,
        id::{ProjectId, RoomId},
        identity::Identity,
        spend::Spend,
        turn::Turn,
    },
    roster::Search,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub id: RoomId,
    /// A name that is unique within the project. Commands use it, and Summon calls it `session_id`.
    pub name: String,
    pub title: String,
    pub project: ProjectId,
    /// What to call the project: its name, unless the opener chose a label.
    pub project_label: String,
    pub cwd: PathBuf,
    pub initiator_host: String,
    pub initiator_agent: String,
    pub mode: String,
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    /// Whether the room is hidden from the atlas's side rail.
    pub archived: bool,
    pub created_ms: i64,
}

/// The running totals of a room's own turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub turns: u32,
    /// Turns that reported no cost, and so are missing from `cost_usd`.
    pub unpriced_turns: u32,
    /// The total cost, which is `None` until a turn has reported a cost.
    pub cost_usd: Option<f64>,
    pub subscription_turns: u32,
    pub list_price_usd: Option<f64>,
}

impl Tally {
    pub fn spend(self) -> Spend {
        Spend {
            turns: self.turns as usize,
            tokens: None,
            cost_usd: self.cost_usd,
            unpriced_turns: self.unpriced_turns as usize,
            subscription_turns: self.subscription_turns as usize,
            list_price_usd: self.list_price_usd,
        }
    }
}

/// An agent that is in a room.
#[derive(Clone, Debug, PartialEq)]
pub struct Participant {
    pub agent: String,
    pub tier: Tier,
    /// A model to use in place of the one in the agent's file.
    pub model: Option<String>,
    /// What the agent's name resolved to when it was last asked.
    pub identity: Option<Identity>,
    pub session: Option<Session>,
}

/// The vendor session that a participant's next turn resumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub served_model: Option<String>,
    pub seen: Seen,
}

/// Which messages a session has been given: those posted up to the cursor `upto`, other than the numbers in `except`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub upto: i64,
    pub except: Vec<i64>,
}

#[derive(Clone, Debug)]
pub struct Message {
    /// The message's place in the feed, from 1. Forks keep the numbers.
    pub number: i64,
    /// The room's cursor when it became readable. An answer has none until its turn ends.
    pub posted: Option<i64>,
    pub at_ms: i64,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    /// Text from the owner, or from an agent outside a turn of this room. With `to`, only that participant is given it.
    Note { author: Author, to: Option<String>, text: String },
    /// An agent's turn. It is shown under message `under`, which is the question itself unless that was asked again.
    Answer { question: i64, under: i64, turn: Box<Turn> },
    /// Text from Convene, for the owner alone. `room` is the id of a room that it points to.
    Notice { text: String, room: Option<RoomId> },
}

impl Message {
    pub fn turn(&self) -> Option<&Turn> {
        match &self.body {
            Body::Answer { turn, .. } => Some(turn),
            _ => None,
        }
    }

    pub fn author(&self) -> &str {
        match &self.body {
            Body::Note { author, .. } => author.name(),
            Body::Answer { turn, .. } => &turn.receipt.agent,
            Body::Notice { .. } => "convene",
        }
    }

    pub fn text(&self) -> &str {
        match &self.body {
            Body::Note { text, .. } | Body::Notice { text, .. } => text,
            Body::Answer { turn, .. } => &turn.progress.text,
        }
    }
}

impl From<&Room> for Search {
    fn from(room: &Room) -> Self {
        Self { agents_dir: room.agents_dir.clone(), strict_agents_dir: room.strict_agents_dir, enable_roles: false }
    }
}
