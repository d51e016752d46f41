//! Who wrote or started something: the owner or an agent, and from which program.

use serde::{Deserialize, Serialize};

/// Who started a room, a council or a vote, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Initiator {
    /// `browser`, `terminal`, or the CLI that the command was run from.
    pub host: String,
    /// An agent's name, or [`HUMAN`].
    pub agent: String,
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
