//! How an agent was set up at one moment, so that a run can tell later whether it has changed.

use crate::model::{Tier, turn::Receipt};
use serde::{Deserialize, Serialize};

/// Votes hash this into their ledgers, so its fields must stay as they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSnapshot {
    pub agent: String,
    pub backend: String,
    pub model: Option<String>,
    pub tier: Tier,
    pub text_only: bool,
    pub definition_sha256: String,
}

impl AgentSnapshot {
    /// Describes the agent in the form `claude · opus · read-only`.
    pub fn line(&self) -> String {
        format!("{} · {} · {}", self.backend, self.model.as_deref().unwrap_or("default"), self.tier)
    }
}

impl From<&Receipt> for AgentSnapshot {
    fn from(receipt: &Receipt) -> Self {
        let Receipt { agent, backend, model, tier, text_only, agent_def, .. } = receipt.clone();
        Self { agent, backend, model, tier, text_only, definition_sha256: agent_def.sha256 }
    }
}
