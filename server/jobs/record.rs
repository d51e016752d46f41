//! Builds the JSON that the `jobs` commands print about a job, and that its launch record file holds. The field names
//! are Summon's, and scripts rely on them.

use super::{
    envelope::{Envelope, Status},
    model::{Job, Membership},
};
use crate::model::{ErrorKind, check::Check, id::TurnId, record::seconds};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What `--background` and `jobs resume` print.
pub fn handle(job: &Job, pid: Option<i32>, url: &str) -> Value {
    json!({
        "status": "background",
        "job_id": job.id,
        "pid": pid,
        "result_file": job.result_file(),
        "job_dir": job.spec.job_dir,
        "worktree": job.worktree.as_ref().map(|worktree| worktree.summary()),
        "record_file": job.record_file(),
        "resumes": job.resumes,
        "url": url,
        "warnings": job.observations.warnings,
    })
}

/// One job in `convene jobs list`.
#[derive(Serialize, Deserialize)]
pub struct JobRow {
    pub job_id: TurnId,
    state: String,
    /// The id of the latest turn, once that has started.
    attempt_id: Option<TurnId>,
    trusted: bool,
    pub agent: String,
    /// The paired machine that the job runs on, if any.
    #[serde(rename = "host")]
    machine: Option<String>,
    pub title: String,
    pid: Option<i32>,
    pub prepared_at: f64,
    result_status: Option<String>,
    error_kind: Option<ErrorKind>,
    liveness: String,
    resumes: Option<TurnId>,
    resumed_by: Option<TurnId>,
    manifest: Option<Membership>,
    suspect: bool,
    pub worktree_state: Option<String>,
    /// How it went or what it is doing, for a person. A script reads `state`.
    #[serde(default)]
    pub verdict: String,
    /// The name of its project. Only a list has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

pub fn row(job: &Job, pid: Option<i32>) -> JobRow {
    JobRow {
        job_id: job.id.clone(),
        state: job.state(),
        attempt_id: job.turn().started_ms.map(|_| job.turn().id.clone()),
        trusted: true,
        agent: job.first.receipt.agent.clone(),
        machine: job.first.receipt.host.clone(),
        title: job.title.clone(),
        pid,
        prepared_at: seconds(job.first.queued_ms),
        result_status: if job.has_ended { Some(job.state()) } else { None },
        error_kind: job.envelope().error().map(|error| error.kind),
        liveness: if job.has_ended { "dead" } else { "alive" }.into(),
        resumes: job.resumes.clone(),
        resumed_by: job.resumed_by.clone(),
        manifest: job.source.manifest().cloned(),
        suspect: job.has_ended && job.envelope().is_suspect(),
        worktree_state: job.worktree.as_ref().map(|worktree| worktree.state().into()),
        verdict: verdict(job),
        project: None,
    }
}

/// The newest check speaks for a job whose agent finished its work. Any other job is known by what stopped it.
fn verdict(job: &Job) -> String {
    if !job.has_ended {
        return job.activity().into();
    }
    let envelope = job.envelope();
    let error_kind = envelope.error().map(|error| error.kind);
    let has_finished = envelope.status() == Status::Success || error_kind == Some(ErrorKind::CheckFailed);
    match (job.latest_check(), error_kind) {
        (Some(check), _) if check.run.is_running() => "checking".into(),
        (Some(check), _) if has_finished && check.run.has_found_fault() => "check failed".into(),
        _ if envelope.is_suspect() => "suspect".into(),
        (Some(check), _) if has_finished && check.passed() => "check passed".into(),
        (Some(_), _) if has_finished => "not checked".into(),
        (_, Some(kind)) if envelope.status() == Status::Error => kind.to_string(),
        _ => job.state(),
    }
}

/// The launch record, which says what a job was started with.
pub fn launch(job: &Job, pid: Option<i32>) -> Value {
    let receipt = &job.first.receipt;
    json!({
        "job_id": job.id,
        "nonce": job.nonce,
        "agent": receipt.agent,
        "prompt_sha256": job.prompt_sha256,
        "cwd": receipt.cwd,
        "flags": {
            "cli": receipt.backend,
            "model": receipt.model,
            "effort": receipt.effort,
            "permission": receipt.tier,
            "timeout_ms": receipt.timeout_ms,
        },
        "summon": Envelope::signature(),
        "prepared_at": seconds(job.first.queued_ms),
        "pid": pid,
        "spawned_at": job.first.started_ms.map(seconds),
    })
}

/// What `convene jobs status` prints: the job's row, its launch record and, once it has ended, its envelope.
pub fn status(job: &Job, pid: Option<i32>) -> Value {
    let mut status = json!(row(job, pid));
    status["spawned_at"] = json!(job.first.started_ms.map(seconds));
    status["result_file"] = json!(job.result_file());
    status["worktree_notice"] = json!(job.worktree.as_ref().map(|worktree| &worktree.recovery_notice));
    status["check"] = json!(job.latest_check().map(Check::to_json));
    status["record"] = launch(job, pid);
    status["result"] = json!(job.has_ended.then(|| job.envelope()));
    status
}
