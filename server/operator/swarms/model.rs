//! A swarm: tasks that outside workers claim under leases. All of it is stored as JSON, in Summon's names.

use crate::model::checked::{Digest, Id};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Swarm {
    /// What links use.
    pub id: String,
    /// What commands and frames use.
    pub run_id: Id,
    pub project: String,
    pub project_root_sha256: Digest,
    pub roster_definition_sha256: Digest,
    pub max_attempts: usize,
    pub is_closed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub task_id: Id,
    pub request_sha256: Digest,
    pub attempts: usize,
    pub state: TaskState,
    /// That of its latest attempt.
    pub claim: Option<Claim>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TaskState {
    Pending,
    Claimed,
    /// Never stored: it is `Claimed`, past the end of the lease.
    Expired,
    Indeterminate,
    Completed,
    Failed,
    Cancelled,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub claim_id: Id,
    pub worker_id: Id,
    pub attempt: usize,
    pub lease_generation: usize,
    pub lease_expires_at_ms: i64,
    pub cancel_requested: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Worker {
    pub worker_id: Id,
    pub worker_instance_id: Id,
}

impl Task {
    pub fn state_at(&self, now_ms: i64) -> TaskState {
        match self.active_claim() {
            Some(claim) if claim.lease_expires_at_ms <= now_ms => TaskState::Expired,
            _ => self.state,
        }
    }

    /// It may have expired.
    pub fn active_claim(&self) -> Option<&Claim> {
        self.claim.as_ref().filter(|_| self.state == TaskState::Claimed)
    }

    /// When it begins to wait for a person, unless its worker acts first.
    pub fn uncertain_ms(&self) -> Option<i64> {
        self.active_claim()
            .map(|claim| claim.lease_expires_at_ms)
            .or((self.state == TaskState::Indeterminate).then_some(0))
    }
}

impl TaskState {
    pub fn is_uncertain(self) -> bool {
        matches!(self, Self::Expired | Self::Indeterminate)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled | Self::Blocked)
    }
}
