//! The envelope of a job: its answer, with what its other turns and its checks add.

use super::{Envelope, NOT_RUN, Status};
use crate::{
    jobs::model::{Job, Role},
    model::{
        charge,
        report::Report,
        turn::{BillingSource, Turn, Usage},
    },
};
use serde::Serialize;
use serde_json::json;

impl Envelope {
    pub fn of_job(job: &Job) -> Self {
        let paid: Vec<&Turn> = job.attempts().collect();
        let (mut turn, findings) = (job.turn().clone(), &job.findings);
        turn.progress.usage = paid.iter().filter_map(|turn| turn.progress.usage.clone()).reduce(Usage::plus);
        turn.progress.list_price_usd = charge::sum(paid.iter().map(|turn| turn.progress.list_price_usd));
        if let Some(on_credit) = paid.iter().find(|turn| turn.billing().source == BillingSource::Credit) {
            turn.progress.billing = Some(on_credit.billing().clone());
        }
        let later_reports = [Role::Repair, Role::Correction].map(|role| Report::parse(job.answer_of(role)?));
        let later_report = later_reports.into_iter().flatten().find(Report::is_complete);
        let repaired =
            later_report.filter(|_| !Report::parse(turn.progress.answer()).is_some_and(|own| own.is_complete()));

        let mut envelope = Self::with_report(&turn, repaired.clone());
        if let Some(corrected) =
            job.answer_of(Role::Correction).filter(|_| findings.parse.iter().all(|parse| parse.parse_ok))
        {
            envelope.result = corrected.to_owned();
        }
        (envelope.attempts, envelope.provider_contacted) = (paid.len(), !paid.is_empty());
        if envelope.execution_status == NOT_RUN && !paid.is_empty() {
            (envelope.execution_status, envelope.attempt_status) = (envelope.status.to_string(), "cancelled");
        }
        if let Some(run) = &mut envelope.run {
            (run.job_id, run.request_sha256) = (job.id.clone(), job.request_sha256.clone());
            run.prompt_sha256.clone_from(&job.prompt_sha256);
            run.elapsed_ms = run.elapsed_ms.and(job.elapsed_ms());
            run.uncertain_spend = paid.iter().any(|turn| turn.has_uncertain_spend());
            run.warnings.extend(findings.warnings.iter().cloned());
            if envelope.status == Status::Success {
                run.suspect_reason = findings.doubt().or(run.suspect_reason.take());
            }
            run.suspect = run.suspect_reason.is_some();
            envelope.result_usable &= findings.parse.iter().all(|parse| parse.parse_ok);
            // Some vendors give each turn of a session a new id.
            if let Some(session) = job.session() {
                (run.resume["session_id"], run.session_id) = (json!(session), Some(session.to_owned()));
            }
        }

        envelope.add("contract_repaired", repaired.map(|_| true));
        envelope.add("parse_retry", job.turn_as(Role::Correction).map(|_| true));
        envelope.details.extend(findings.parse.iter().filter_map(|parse| json!(parse).as_object().cloned()).flatten());
        envelope.add("gate", findings.gate.as_ref());
        if let Some(gate) = findings.gate.as_ref().filter(|gate| !gate.approved) {
            envelope.add("blocked_reason", Some(&gate.reason));
            envelope.add("requires_human_review", Some(gate.needs_a_person()));
        }
        envelope.add("fallback", findings.fallback.as_ref());
        envelope.add("artifacts", findings.artifacts.as_ref());
        envelope.add("workspace_evidence", findings.workspace_evidence.as_ref());
        envelope.add("request_sha256_after", findings.request_sha256_after.as_ref());
        envelope.add("worktree", job.worktree.as_ref().map(|worktree| worktree.summary()));
        envelope.add("worktree_preserved", findings.worktree_cleanup.as_ref().map(|cleanup| cleanup.preserved));
        envelope.add("worktree_cleanup", findings.worktree_cleanup.as_ref());
        envelope.add("debug_file", job.debug_file());
        envelope.add("job_nonce", job.spec.job_dir.as_ref().map(|_| &job.nonce));
        envelope.add("manifest", job.source.manifest());
        envelope.add("fleet", job.source.lane());
        envelope.add("context_compilation", job.spec.context.as_ref());
        if let Some(role) = &job.first.receipt.agent_def.role {
            envelope.add("agent_requested", Some(&role.name));
            envelope.add("agent_resolved", Some(&role.resolved_agent));
            envelope.add("role", Some(role));
        }
        envelope
    }

    pub fn add(&mut self, key: &str, value: Option<impl Serialize>) {
        self.details.extend(value.map(|value| (key.to_owned(), json!(value))));
    }
}
