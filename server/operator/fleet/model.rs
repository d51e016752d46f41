//! A lane: the agents that may do a kind of work, the limits on them, and the owner's approval of it.
//!
//! These are Summon's documents, and are stored as JSON.

use crate::model::{
    Error, ErrorKind, Result, Tier,
    checked::Id,
    lane::{Corrective, Scope},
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
    /// The agent's name.
    pub seat: String,
    /// The candidate with the lowest number is tried first.
    pub priority: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constraints {
    /// An empty list allows any provider. The same holds for models.
    pub provider_allowlist: Vec<String>,
    pub model_allowlist: Vec<String>,
    pub required_capabilities: Vec<Capability>,
    pub permission_ceiling: Tier,
    pub data_boundary: Boundary,
    pub corrective: Corrective,
    pub spend: Spend,
}

/// The variants are in alphabetical order, which is how the documents list them.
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

/// Who may pay, and how many turns may be launched. The counts are for the whole life of one approval.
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

/// What has been launched under an approval.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Used {
    pub provider_contacts: u32,
    pub billable_attempts: u32,
    pub running: u32,
}

impl Approval {
    pub fn state(&self, now_ms: i64) -> &'static str {
        if self.is_revoked {
            "revoked"
        } else if now_ms >= self.expires_ms {
            "expired"
        } else {
            "active"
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
    /// Refuses one more turn if the limits do not allow it, and otherwise returns whether it is billable. A turn whose
    /// payer is unknown counts as metered.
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
