//! A fleet's lane: the agents that may do a kind of work, within limits that the owner has approved.
//!
//! These are Summon's documents, and are stored as JSON.

use super::{
    Error, ErrorKind, Result, Tier,
    checked::{Digest, Id},
    id::TurnId,
    turn::{BillingSource, Receipt},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lane {
    pub name: Id,
    pub candidates: Vec<Candidate>,
    pub constraints: Constraints,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Candidate {
    pub seat: String,
    /// The lowest is tried first.
    pub priority: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constraints {
    /// Empty allows any, as for models.
    pub provider_allowlist: Vec<String>,
    pub model_allowlist: Vec<String>,
    pub required_capabilities: Vec<Capability>,
    pub permission_ceiling: Tier,
    pub data_boundary: Boundary,
    pub corrective: Corrective,
    pub spend: Spend,
}

/// In alphabetical order, which is the documents'.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Capability {
    Filesystem,
    ReadOnlyEnforced,
    Text,
    Tools,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Boundary {
    Unspecified,
    Public,
    LocalSanitized,
    PrivateLocal,
}

/// What the caller vouches for about a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Proof {
    OperatorAttested,
    PublicPromptVerified,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Corrective {
    pub contract_repair: bool,
    pub retry: bool,
    pub fallback: bool,
    pub continuation: bool,
}

/// The counts are for the whole life of one approval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spend {
    pub subscription: bool,
    pub credit: bool,
    pub payg: bool,
    pub max_provider_contacts: u32,
    pub max_billable_attempts: u32,
    pub max_parallel: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub approval_id: String,
    pub scope: Scope,
    pub constraints: Constraints,
    pub generation: i64,
    pub issued_ms: i64,
    pub expires_ms: i64,
    pub is_revoked: bool,
}

/// All that an approval is bound to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub fleet_sha256: Digest,
    pub plan_sha256: Digest,
    pub project_sha256: Digest,
    pub catalog_sha256: Digest,
    pub lane: Id,
    pub lane_sha256: Digest,
    /// Of the project memory that every agent is given, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_sha256: Option<Digest>,
}

/// A job's place in a lane. It is the envelope's `fleet`, and no client can set it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub approval_id: String,
    #[serde(flatten)]
    pub scope: Scope,
    pub data_proof: Proof,
    pub corrective: Corrective,
    pub seat: String,
    pub roster_sha256: Digest,
    pub candidates: Vec<Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub seat: String,
    pub priority: u32,
    pub outcome: Outcome,
    /// Why it lost.
    pub reasons: Vec<String>,
    pub job_id: Option<TurnId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Selected,
    Eligible,
    Ineligible,
    Failed,
}

/// What has been launched under an approval.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Used {
    pub provider_contacts: u32,
    pub billable_attempts: u32,
    pub running: u32,
}

impl Scope {
    pub fn digest_of_memory(memory: &str) -> Option<Digest> {
        (!memory.is_empty()).then(|| Digest::of_json(&memory))
    }

    /// The memory is part of an agent's instructions, so a change to it is a change to every candidate.
    pub fn must_cover_memory(&self, memory: &str) -> Result<()> {
        if self.memory_sha256 == Self::digest_of_memory(memory) {
            return Ok(());
        }
        Err(Self::memory_drift())
    }

    pub fn memory_drift() -> Error {
        Error::new(ErrorKind::SnapshotDrift, "The approval does not cover .agents/memory.md as it is now.")
            .hint("Read that file, and approve the lane again.")
    }
}

impl Selection {
    pub fn must_be_unmoved(&self, roster: &Digest, project: &Digest) -> Result<()> {
        let drift =
            Error::new(ErrorKind::SnapshotDrift, "The agents or the folder have changed since the lane was approved.");
        (*roster == self.roster_sha256 && *project == self.scope.project_sha256).then_some(()).ok_or(drift)
    }
}

impl Approval {
    pub fn state(&self, now_ms: i64) -> &'static str {
        match self.is_revoked {
            true => "revoked",
            false if now_ms >= self.expires_ms => "expired",
            false => "active",
        }
    }

    pub fn must_be_active(&self, now_ms: i64) -> Result<()> {
        match self.state(now_ms) {
            "active" if now_ms < self.issued_ms - 60_000 => {
                Err(refusal("The clock is behind the time of this approval.").hint("Correct the clock."))
            }
            "active" => Ok(()),
            state => {
                Err(refusal(format!("The approval is {state}."))
                    .hint("`convene fleet approval approve` gives another."))
            }
        }
    }
}

impl Spend {
    /// Says whether one more turn would be billable, if it is allowed. Where nobody knows who pays, it counts as metered.
    pub fn admit(&self, receipt: &Receipt, used: Used) -> Result<bool> {
        let is_free = receipt.billing.source == BillingSource::Unknown && receipt.is_local;
        let is_billable = receipt.billing.source != BillingSource::Subscription && !is_free;
        let is_credit = receipt.billing.source == BillingSource::Credit;
        let rules = [
            (!is_credit || self.credit, "It would be billed as extra usage, and the lane does not allow credit."),
            (!is_billable || is_credit || self.payg, "It would be metered, and the lane does not allow pay as you go."),
            (
                is_billable || is_free || self.subscription,
                "It would use a subscription, and the lane does not allow that.",
            ),
            (used.provider_contacts < self.max_provider_contacts, "The approval's provider contacts are used up."),
            (
                !is_billable || used.billable_attempts < self.max_billable_attempts,
                "The approval's billable attempts are used up.",
            ),
            (used.running < self.max_parallel, "As many turns are running in the lane as may."),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(is_billable), |(_, why)| Err(refusal(why)))
    }
}

pub fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::LaneRefused, message)
}
