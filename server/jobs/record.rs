//! Jobs as JSON, for the `jobs` commands and the launch record. The names are Summon's, and a public contract.

use super::{envelope::Envelope, model::Job};
use crate::model::record::seconds;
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
        "warnings": job.findings.warnings,
    })
}

pub fn row(job: &Job, pid: Option<i32>) -> Value {
    let has_ended = job.has_ended;
    json!({
        "job_id": job.id,
        "state": job.state(),
        "attempt_id": job.turn().started_ms.map(|_| &job.turn().id),
        "trusted": true,
        "agent": job.first.receipt.agent,
        "host": job.first.receipt.host,
        "title": job.title,
        "pid": pid,
        "prepared_at": seconds(job.first.queued_ms),
        "result_status": has_ended.then(|| job.state()),
        "error_kind": job.turn().failure().map(|error| error.kind),
        "liveness": if has_ended { "dead" } else { "alive" },
        "resumes": job.resumes,
        "resumed_by": job.resumed_by,
        "manifest": job.source.manifest(),
        "suspect": has_ended && job.envelope().is_suspect(),
        "worktree_state": job.worktree.as_ref().map(|worktree| worktree.state()),
    })
}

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

pub fn status(job: &Job, pid: Option<i32>) -> Value {
    let mut status = row(job, pid);
    status["spawned_at"] = json!(job.first.started_ms.map(seconds));
    status["result_file"] = json!(job.result_file());
    status["worktree_notice"] = json!(job.worktree.as_ref().map(|worktree| &worktree.recovery_notice));
    status["record"] = launch(job, pid);
    status["result"] = json!(job.has_ended.then(|| job.envelope()));
    status
}
