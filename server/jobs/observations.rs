//! What Convene itself found out about a job, apart from what its agent said.
//!
//! These are stored as JSON, and appear in the envelope under the same names.

use crate::model::{
    check::{Check, CommandRun},
    worktree::{TreeStatus, WorktreeCleanup},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observations {
    pub gate: Option<GateDecision>,
    pub parse: Option<Parse>,
    pub fallback: Option<Fallback>,
    pub artifacts: Option<Artifacts>,
    pub workspace_evidence: Option<WorkspaceEvidence>,
    /// The hash that the same request has in the tree as the job left it, if that differs.
    pub request_sha256_after: Option<String>,
    pub worktree_cleanup: Option<WorktreeCleanup>,
    /// The project's set-up, which ran before the first turn.
    pub setup: Option<CommandRun>,
    /// The check that the job's caller asked for.
    pub check: Option<Check>,
    /// The newest check that was run after the job had ended. It is not in the envelope, which never changes.
    pub later_check: Option<Check>,
    pub warnings: Vec<String>,
}

impl Observations {
    /// Closes the commands that were running when the server stopped.
    pub fn interrupt_commands(&mut self) {
        if let Some(setup) = &mut self.setup {
            setup.interrupt();
        }
        for check in self.check.iter_mut().chain(&mut self.later_check) {
            check.interrupt();
        }
    }

    /// Why a successful answer should not be relied on, if it should not.
    pub fn doubt(&self) -> Option<String> {
        if let Some(error) = self.parse.as_ref().and_then(|parse| parse.parse_errors.first()) {
            return Some(format!("Its JSON does not fit the schema. {error}"));
        }
        if self.artifacts.as_ref().is_some_and(|artifacts| artifacts.stable_during_dispatch != Some(true)) {
            return Some("An artifact changed, or could not be checked again.".into());
        }
        None
    }
}

/// What the agent named by `--gate-with` made of the request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateDecision {
    pub agent: String,
    pub verdict: Option<GateVerdict>,
    pub approved: bool,
    pub reason: String,
    pub gate_status: super::envelope::Status,
    pub model: Option<String>,
    pub agent_def_sha256: String,
    pub session_id: Option<String>,
    pub cost_usd: Option<f64>,
    pub environment_handoff: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum GateVerdict {
    Approve,
    Deny,
    Uncertain,
}

impl GateDecision {
    pub fn needs_a_person(&self) -> bool {
        self.verdict == Some(GateVerdict::Uncertain)
    }
}

/// How an answer fits `--json-schema`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parse {
    pub parsed: Value,
    pub parse_ok: bool,
    pub parse_errors: Vec<String>,
    /// What the schema says that was not enforced.
    pub parse_warnings: Vec<String>,
}

/// The other route that a job took after a failure, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fallback {
    pub from: String,
    pub to: String,
    pub reason: crate::model::ErrorKind,
    pub primary_status: super::envelope::Status,
}

/// The digests of the files named by `--artifact`, before the job and after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifacts {
    pub files: Vec<Artifact>,
    pub sha256: String,
    /// Unknown until the job has ended, and if the files could not be read again.
    pub stable_during_dispatch: Option<bool>,
    pub after_sha256: Option<String>,
    pub changed: Option<Vec<PathBuf>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub path: PathBuf,
    pub sha256: String,
    pub bytes: u64,
    pub page_count: Option<u32>,
    pub page_count_source: Option<String>,
}

/// The repository before the job and after it. Whatever the two do not prove is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceEvidence {
    pub before: Option<TreeStatus>,
    pub after: Option<TreeStatus>,
    pub coverage: Coverage,
    pub child_commit: Option<bool>,
    pub mutation: Option<bool>,
    pub read_only_violation: Option<bool>,
    pub attribution: Attribution,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Coverage {
    Complete,
    /// The lists of paths are cut short.
    Incomplete,
    Unavailable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attribution {
    Exact,
    Ambiguous,
    Unavailable,
}
