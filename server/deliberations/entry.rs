//! What a ledger's entries can say. The names are stored and exported, and are Summon's where it has one.

use super::{
    ballot::{Ballot, Binding},
    policy::Policy,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The number of the entry, from 1, which is also its line in an export.
    pub seq: usize,
    pub at_ms: i64,
    /// The same time, in whole seconds.
    pub ts: i64,
    pub generation: u32,
    /// The digest of the entry before it.
    pub prev: Option<String>,
    #[serde(flatten)]
    pub event: Event,
    /// The digest of this entry's canonical JSON without this field.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunPrepared {
        policy: Box<Policy>,
        receipt_sha256: String,
    },
    AttemptStarted {
        #[serde(flatten)]
        binding: Binding,
        round: usize,
    },
    AttemptFinished {
        #[serde(flatten)]
        binding: Binding,
        #[serde(flatten)]
        finish: Finish,
    },
    BallotAccepted {
        #[serde(flatten)]
        binding: Binding,
        #[serde(flatten)]
        ballot: Ballot,
    },
    BallotInert {
        #[serde(flatten)]
        binding: Binding,
        reason: String,
    },
    RoundTallied(Tally),
    HumanCommand(Command),
    RunFaulted {
        reason: Reason,
        detail: String,
    },
    StateTransition {
        from: State,
        to: State,
        reason: Reason,
        decision_option: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub status: AttemptEnd,
    /// Only the kind of error is kept, since a vendor's message can hold paths and account names.
    pub error_kind: Option<String>,
    pub served_model: Option<String>,
    pub answer_sha256: Option<String>,
}

impl From<AttemptEnd> for Finish {
    fn from(status: AttemptEnd) -> Self {
        Self { status, error_kind: None, served_model: None, answer_sha256: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptEnd {
    Answered,
    Failed,
    /// The vote ended while the attempt was under way.
    Stopped,
    /// The server stopped while the attempt was under way, so what it cost is unknown.
    Indeterminate,
    /// The server stopped before the turn began, so it costs no attempt.
    NotLaunched,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub round: usize,
    /// The number of votes for each option.
    pub votes: BTreeMap<String, usize>,
    /// The one option at the quorum, if exactly one is.
    pub winner: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub action: Action,
    pub command_id: String,
    pub actor: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Approve,
    Deny,
    Cancel,
    Resume,
    /// A resume that asks again the voters whose attempts were cut off.
    RetryIndeterminate,
    /// A resume that counts them as absent.
    SkipIndeterminate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Prepared,
    Running,
    WaitingHuman,
    Decided,
    Unresolved,
    Rejected,
    Cancelled,
    TimedOut,
    AttemptBudgetExhausted,
    Failed,
}

impl State {
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Prepared | Self::Running | Self::WaitingHuman)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Started,
    Consensus,
    ApprovalRequired,
    HumanApproved,
    HumanDenied,
    HumanCancel,
    Cancelled,
    MaxRounds,
    Deadline,
    AttemptBudget,
    SnapshotDrift,
    AdapterError,
}
