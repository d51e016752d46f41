//! The facts about an agent that must stay the same for its vendor session to be resumed.

use super::{Tier, turn::BillingSource};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Stored as JSON with each participant of a room.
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
