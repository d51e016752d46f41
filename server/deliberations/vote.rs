//! A vote as the run engine holds it. Its ledger is its only state, and each attempt in the ledger is one step.

use super::{
    VoteWorkflow,
    ledger::Ledger,
    machine::{Attempt, Machine},
    model::NotInForce,
};
use crate::{
    model::{id::VOTE_PREFIX, turn::Turn},
    roster::Search,
    runs::Run,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A vote's id is `deliberation-` and 32 hex digits, which is Summon's `run_id`.
pub type Vote = Run<VoteWorkflow>;

/// What concerns this machine alone, and so stays out of the ledger. It is stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VotePaths {
    pub cwd: PathBuf,
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    pub enable_roles: bool,
    pub run_dir: PathBuf,
    pub out: Option<PathBuf>,
    /// The id of the room that the vote came from.
    pub room: Option<String>,
    /// The id of the council that the vote came from.
    pub council: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VoteData {
    pub ledger: Ledger,
    /// This is set if the vote reached a decision that is not in force.
    pub not_in_force: Option<NotInForce>,
}

impl Vote {
    pub fn machine(&self) -> &Machine {
        &self.data.ledger.machine
    }

    /// The turn of each attempt, in the ledger's order.
    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.steps.iter().map(|step| &step.work)
    }

    pub fn attempts(&self) -> impl Iterator<Item = (&Attempt, &Turn)> {
        self.machine().attempts.iter().zip(self.turns())
    }

    /// Whether an attempt is still open in the ledger.
    pub fn is_voting(&self) -> bool {
        self.machine().open().next().is_some()
    }

    /// The start of the id's digits, which is enough for a command.
    pub fn short_id(&self) -> &str {
        let id = self.id.as_str();
        id.get(VOTE_PREFIX.len()..VOTE_PREFIX.len() + 8).unwrap_or(id)
    }
}

impl From<&VotePaths> for Search {
    fn from(config: &VotePaths) -> Self {
        let agents_dir = config.agents_dir.clone();
        Self { agents_dir, strict_agents_dir: config.strict_agents_dir, enable_roles: config.enable_roles }
    }
}
