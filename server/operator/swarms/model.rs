//! The types of a swarm: tasks that outside workers claim under leases. They are stored as JSON, under Summon's field
//! names.

use crate::model::{
    checked::{Digest, Id},
    id::{ProjectId, id_type},
};
use serde::{Deserialize, Serialize};

id_type!(
    /// A swarm's id: a digest of its name and its folder.
    SwarmId
);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Swarm {
    /// The id in the URL of the swarm's page.
    pub id: SwarmId,
    /// The name that commands and frames use.
    pub run_id: Id,
    pub project: ProjectId,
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
    /// The claim of its latest attempt.
    pub claim: Option<Claim>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TaskState {
    Pending,
    Claimed,
    /// A task that is `Claimed`, past the end of its lease. This state is never stored.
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

    /// The claim that holds the task, even if its lease has run out.
    pub fn active_claim(&self) -> Option<&Claim> {
        if self.state == TaskState::Claimed { self.claim.as_ref() } else { None }
    }

    /// The time from which the task needs a person's decision, unless its worker acts first.
    pub fn uncertain_ms(&self) -> Option<i64> {
        if self.state == TaskState::Indeterminate {
            return Some(0);
        }
        self.active_claim().map(|claim| claim.lease_expires_at_ms)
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
