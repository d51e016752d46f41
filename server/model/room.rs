//! Projects, rooms, and what is said in them.

use super::{
    Tier,
    spend::Spend,
    turn::{BillingSource, Turn},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A git repository with all its worktrees, or a plain folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// A short digest of the git common directory, or of the folder.
    pub id: String,
    pub name: String,
    /// The main checkout.
    pub root: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    /// Random, and unique across projects. It is what links use.
    pub id: String,
    /// Unique within the project. It is what commands use, and Summon's `session_id`.
    pub name: String,
    pub title: String,
    pub project: String,
    /// What to call the project: its name, unless the opener chose a label.
    pub project_label: String,
    pub cwd: PathBuf,
    pub initiator_host: String,
    pub initiator_agent: String,
    pub mode: String,
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    /// It is left out of the rail.
    pub archived: bool,
    pub created_ms: i64,
}

/// Who started something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Initiator {
    /// `browser`, `terminal`, or the CLI that the command was run from.
    pub host: String,
    /// An agent's name, or [`HUMAN`].
    pub agent: String,
}

/// What a room's own turns have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub turns: u32,
    /// Turns that reported no cost, and so are missing from `cost_usd`.
    pub unpriced_turns: u32,
    /// `None` until a turn has reported one.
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

#[derive(Clone, Debug, PartialEq)]
pub struct Participant {
    pub agent: String,
    pub tier: Tier,
    /// In place of the one in its file.
    pub model: Option<String>,
    /// Who answered under this name when it was last asked.
    pub identity: Option<Identity>,
    pub session: Option<Session>,
}

/// A vendor session is resumed only while all of this stays the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub backend: String,
    pub model: Option<String>,
    pub tier: Tier,
    pub cwd: PathBuf,
    pub definition_sha256: String,
    /// A digest of where the login is kept and which endpoint is called.
    pub account_sha256: String,
    pub billing: BillingSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub served_model: Option<String>,
    pub seen: Seen,
}

/// Which messages a session has been given: those posted up to a cursor, but for a few held back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub upto: i64,
    pub except: Vec<i64>,
}

#[derive(Clone, Debug)]
pub struct Message {
    /// Its place in the feed, from 1. Forks keep the numbers.
    pub number: i64,
    /// The room's cursor when it became readable. An answer has none until its turn ends.
    pub posted: Option<i64>,
    pub at_ms: i64,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    /// Written by the owner, or by an agent outside a turn of this room. With `to`, only that one is given it.
    Note { author: Author, to: Option<String>, text: String },
    /// Shown under message `under`. That is the question itself, unless the question was asked again.
    Answer { question: i64, under: i64, turn: Box<Turn> },
    /// From Convene, for the owner alone. `room` is the id of a room that it points to.
    Notice { text: String, room: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Author {
    Human,
    Agent(String),
}

/// The name that stands for the owner wherever an agent's name could.
pub const HUMAN: &str = "human";

impl Author {
    pub fn name(&self) -> &str {
        match self {
            Self::Human => HUMAN,
            Self::Agent(name) => name,
        }
    }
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

/// What happened, in the journal. The names are stored, and Summon's where it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    ProjectOpened,
    SessionCreated,
    SessionChanged,
    SessionDeleted,
    HumanMessage,
    AgentMessage,
    MessagePosted,
    NoticePosted,
    ForkCreated,
    TurnQueued,
    TurnStarted,
    TurnCancelRequested,
    TurnFinished,
    TurnRecovered,
    TurnExtended,
    SteeringQueued,
    SteeringDelivered,
    JobChanged,
    ManifestChanged,
    CouncilChanged,
    LedgerExtended,
    DecisionRecorded,
    MailStored,
    BridgeChanged,
    NetworkChanged,
    ApprovalChanged,
    QuestionChanged,
    SwarmChanged,
}
