//! The envelope of a job: its answer, with what its other turns and its checks add.

use super::{Envelope, NOT_RUN, Status};
use crate::{
    jobs::model::{Job, Role},
    model::{
        Error, ErrorKind, charge,
        check::{Check, CommandRun},
        report::Report,
        turn::{BillingSource, Turn, Usage},
    },
};
use serde::Serialize;
use serde_json::{Value, json};

impl Envelope {
    pub fn of_job(job: &Job) -> Self {
        let repaired_report = repaired_report(job);
        let was_repaired = repaired_report.is_some();
        let mut envelope = Self::with_report(&latest_attempt_with_totals(job), repaired_report);
        let json_fits = job.observations.parse.as_ref().is_none_or(|parse| parse.parse_ok);
        if json_fits && let Some(corrected) = job.answer_of(Role::Correction) {
            envelope.result = corrected.to_owned();
        }
        envelope.result_usable &= json_fits;
        envelope.attempts = job.attempts().count();
        envelope.provider_contacted = envelope.attempts > 0;
        // The latest attempt never started, but an earlier one did.
        if envelope.execution_status == NOT_RUN && envelope.provider_contacted {
            envelope.execution_status = envelope.status.to_string();
            envelope.attempt_status = "cancelled";
        }
        if let Some(error) = &mut envelope.error {
            error.hints.extend(job.hand_over_hint());
        }
        envelope.hold_to_check(job);
        envelope.describe_whole_job(job);
        if was_repaired {
            envelope.add("contract_repaired", Some(true));
        }
        envelope.add_job_details(job);
        envelope
    }

    /// A job that was to be checked is a success only if its check passed, whatever its agent says.
    fn hold_to_check(&mut self, job: &Job) {
        if !job.ends_with_check() || !job.has_ended || self.status != Status::Success {
            return;
        }
        let failure = match &job.observations.check {
            Some(check) => check.failure(),
            None => Some(Error::new(ErrorKind::Interrupted, "The server stopped before the check ran.")),
        };
        let Some(mut failure) = failure else { return };
        let id = &job.id.as_str()[..8];
        failure = match &job.observations.check {
            Some(check) if check.may_need_network() => failure.hint(job.network_hint()),
            Some(check) if check.run.has_found_fault() => {
                failure.hint(format!("`convene jobs resume {id}` gives the output to the agent, and checks again."))
            }
            _ => failure.hint(format!("`convene jobs check {id}` runs it.")),
        };
        self.status = Status::Error;
        self.dispatcher_status = Status::Error;
        self.normalization_reason = failure.kind.to_string();
        self.exit_code = 1;
        self.normalized_exit_code = 1;
        self.result_usable = false;
        self.error = Some(failure);
    }

    /// Makes the fields that describe one turn describe all of the job's turns.
    fn describe_whole_job(&mut self, job: &Job) {
        let Some(fields) = &mut self.turn else { return };
        fields.job_id = job.id.clone();
        fields.request_sha256.clone_from(&job.request_sha256);
        fields.prompt_sha256.clone_from(&job.prompt_sha256);
        fields.elapsed_ms = fields.elapsed_ms.and(job.elapsed_ms());
        fields.uncertain_spend = job.attempts().any(Turn::has_uncertain_spend);
        fields.warnings.extend(job.observations.warnings.iter().cloned());
        fields.warnings.extend(job.observations.check.iter().flat_map(Check::warnings));
        fields.suspect_reason = match self.status {
            Status::Success => job.observations.doubt().or(fields.suspect_reason.take()),
            _ => None,
        };
        fields.suspect = fields.suspect_reason.is_some();
        // Some vendors give each turn of a session a new id.
        if let Some(session) = job.session() {
            fields.resume["session_id"] = json!(session);
            fields.session_id = Some(session.to_owned());
        }
    }

    /// Adds the fields that only some jobs have.
    fn add_job_details(&mut self, job: &Job) {
        let observations = &job.observations;
        self.add("parse_retry", job.turn_as(Role::Correction).map(|_| true));
        if let Value::Object(parse) = json!(observations.parse) {
            self.details.extend(parse);
        }
        self.add("gate", observations.gate.as_ref());
        if let Some(gate) = observations.gate.as_ref().filter(|gate| !gate.approved) {
            self.add("blocked_reason", Some(&gate.reason));
            self.add("requires_human_review", Some(gate.needs_a_person()));
        }
        self.add("worktree_setup", observations.setup.as_ref().map(CommandRun::to_json));
        self.add("check", observations.check.as_ref().map(Check::to_json));
        self.add("fallback", observations.fallback.as_ref());
        self.add("artifacts", observations.artifacts.as_ref());
        self.add("workspace_evidence", observations.workspace_evidence.as_ref());
        self.add("request_sha256_after", observations.request_sha256_after.as_ref());
        self.add("worktree", job.worktree.as_ref().map(|worktree| worktree.summary()));
        self.add("worktree_preserved", observations.worktree_cleanup.as_ref().map(|cleanup| cleanup.preserved));
        self.add("worktree_cleanup", observations.worktree_cleanup.as_ref());
        self.add("debug_file", job.debug_file());
        self.add("job_nonce", job.spec.job_dir.as_ref().map(|_| &job.nonce));
        self.add("manifest", job.source.manifest());
        self.add("fleet", job.source.lane());
        self.add("context_compilation", job.spec.context.as_ref());
        if let Some(role) = &job.first.receipt.agent_def.role {
            self.add("agent_requested", Some(&role.name));
            self.add("agent_resolved", Some(&role.resolved_agent));
            self.add("role", Some(role));
        }
    }

    /// Sets a field, if there is a value for it.
    pub fn add(&mut self, key: &str, value: Option<impl Serialize>) {
        self.details.extend(value.map(|value| (key.to_owned(), json!(value))));
    }
}

/// The job's latest attempt, with the usage of all of its attempts. If any drew on extra usage, so does this.
fn latest_attempt_with_totals(job: &Job) -> Turn {
    let mut turn = job.turn().clone();
    turn.progress.usage = job.attempts().filter_map(|turn| turn.progress.usage.clone()).reduce(Usage::plus);
    turn.progress.list_price_usd = charge::sum(job.attempts().map(|turn| turn.progress.list_price_usd));
    if let Some(on_credit) = job.attempts().find(|turn| turn.billing().source == BillingSource::Credit) {
        turn.progress.billing = Some(on_credit.billing().clone());
    }
    turn
}

/// The complete report block from a repair or a correction, if the answer itself has none.
fn repaired_report(job: &Job) -> Option<Report> {
    let complete_report = |answer: &str| Report::parse(answer).filter(Report::is_complete);
    if complete_report(job.turn().progress.answer()).is_some() {
        return None;
    }
    [Role::Repair, Role::Correction].into_iter().find_map(|role| complete_report(job.answer_of(role)?))
}
