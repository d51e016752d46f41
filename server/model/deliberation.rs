//! A deliberation as it is stored, and the decision that it may lead to. Its ledger says everything else.
//!
//! `Venue` is stored as JSON, so a new field needs a default.

use super::{Error, Result, room::Initiator, text, turn::Turn};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deliberation {
    /// `deliberation-` and 32 hex digits, which is Summon's `run_id`.
    pub id: String,
    pub project: String,
    pub title: String,
    pub initiator: Initiator,
    pub created_ms: i64,
    pub venue: Venue,
    pub lines: Vec<String>,
    /// One for each attempt, in the ledger's order.
    pub turns: Vec<Turn>,
}

/// What concerns this machine alone, and so stays out of the ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Venue {
    pub cwd: PathBuf,
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    pub enable_roles: bool,
    pub run_dir: PathBuf,
    pub out: Option<PathBuf>,
    /// The ids of the room and of the council that it came from.
    pub room: Option<String>,
    pub council: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Activity {
    Voting,
    /// For an approval or a resume.
    Waiting,
    Ended,
}

impl Deliberation {
    pub const PREFIX: &str = "deliberation-";

    pub fn is_id(name: &str) -> bool {
        name.strip_prefix(Self::PREFIX).is_some_and(|hex| hex.len() == 32 && hex.chars().all(|c| c.is_ascii_hexdigit()))
    }

    /// Enough of its id for a command.
    pub fn short_id(&self) -> &str {
        self.id.get(Self::PREFIX.len()..Self::PREFIX.len() + 8).unwrap_or(&self.id)
    }

    pub fn live_turns(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().filter(|turn| turn.ending.is_none())
    }

    /// Changes whenever there is something new to show, short of the text of a live turn.
    pub fn revision(&self) -> String {
        format!("{}.{}", self.lines.len(), self.live_turns().count())
    }
}

/// One revision of what was decided on a topic.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    pub id: String,
    pub topic: String,
    pub text: String,
    /// `None` where it holds in every project.
    pub project: Option<String>,
    /// Who wrote it, or who called the vote.
    pub author: String,
    /// The owner wrote it or approved it.
    pub ratified: bool,
    pub deliberation: Option<String>,
    pub created_ms: i64,
    pub current: bool,
    pub note: Option<AgentNote>,
}

/// Of a decision that an agent recorded. Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentNote {
    pub agent: super::mail::Host,
    /// If there are any, it is for these alone.
    pub sessions: Vec<String>,
    pub source_message: Option<String>,
}

impl Decision {
    pub const TOPIC_LIMIT: usize = 160;

    /// On one line. `None` if it is blank.
    pub fn check_topic(typed: Option<&str>) -> Result<Option<String>> {
        match text::label(typed, usize::MAX) {
            Some(topic) if topic.chars().count() > Self::TOPIC_LIMIT => {
                Err(Error::invalid(format!("A topic can be at most {} characters.", Self::TOPIC_LIMIT)))
            }
            topic => Ok(topic),
        }
    }

    /// The only sessions that it is for. With none, it is for all.
    pub fn sessions(&self) -> &[String] {
        self.note.as_ref().map_or(&[], |note| &note.sessions)
    }

    /// Whether it is for everyone whom `other` is for.
    pub fn covers(&self, other: &Self) -> bool {
        let (own, others) = (self.sessions(), other.sessions());
        (self.project.is_none() || self.project == other.project)
            && (own.is_empty() || !others.is_empty() && others.iter().all(|name| own.contains(name)))
    }

    pub fn topic_key(&self) -> String {
        self.topic.to_lowercase()
    }
}
