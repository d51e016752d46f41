//! What a job that was dispatched in a lane carries with it: the approval that it runs under, and how its agent was
//! chosen.
//!
//! These are Summon's documents, and are stored as JSON. Lanes themselves are in `operator/fleet`.

use super::{
    Error, ErrorKind, Result,
    checked::{Digest, Id},
    id::TurnId,
};
use serde::{Deserialize, Serialize};

/// What the caller vouches for about a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Proof {
    OperatorAttested,
    PublicPromptVerified,
}

/// Which further turns a lane allows after a first one that went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Corrective {
    pub contract_repair: bool,
    pub retry: bool,
    pub fallback: bool,
    pub continuation: bool,
}

/// The digests of all that an approval is bound to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub fleet_sha256: Digest,
    pub plan_sha256: Digest,
    pub project_sha256: Digest,
    pub catalog_sha256: Digest,
    pub lane: Id,
    pub lane_sha256: Digest,
    /// The digest of the project memory that every agent is given, if there is any.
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

/// How one candidate of the lane fared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub seat: String,
    pub priority: u32,
    pub outcome: CandidateState,
    /// Why the candidate was not chosen.
    pub reasons: Vec<String>,
    pub job_id: Option<TurnId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CandidateState {
    Selected,
    Eligible,
    Ineligible,
    Failed,
}

impl Scope {
    pub fn digest_of_memory(memory: &str) -> Option<Digest> {
        if memory.is_empty() { None } else { Some(Digest::of_json(&memory)) }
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
    /// Fails if the digest of the roster or of the project differs from the one recorded in this selection.
    pub fn must_be_unmoved(&self, roster: &Digest, project: &Digest) -> Result<()> {
        if *roster == self.roster_sha256 && *project == self.scope.project_sha256 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::SnapshotDrift, "The agents or the folder have changed since the lane was approved."))
    }
}
