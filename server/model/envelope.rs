//! The JSON envelope that `convene dispatch` prints. Its names are Summon's, and a public contract.

use super::{
    BUILD, Effort, Error, ErrorKind, Tier, VERSION,
    id::TurnId,
    report::{self, Declared, Report, Verdict},
    terms::Transport,
    text,
    turn::{AgentDef, Billing, Step, StepState, Tokens, Turn, TurnState},
};
use serde::Serialize;
use serde_json::{Value, json};
use std::path::PathBuf;

const NOT_RUN: &str = "not_run";

#[derive(Debug, Serialize)]
pub struct Envelope {
    envelope: u8,
    status: Status,
    execution_status: String,
    dispatcher_status: Status,
    normalization_reason: String,
    exit_code: i32,
    backend_exit_code: Option<i32>,
    raw_backend_exit_code: Option<i32>,
    normalized_exit_code: i32,
    #[serde(flatten)]
    error: Option<Error>,
    retryable: bool,
    result_usable: bool,
    provider_contacted: bool,
    attempts: u8,
    attempt_status: &'static str,
    #[serde(flatten)]
    run: Option<Run>,
    /// Fields that only some refusals carry.
    #[serde(flatten)]
    pub details: serde_json::Map<String, Value>,
    summon: Value,
    pub result: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Status {
    Success,
    Partial,
    Blocked,
    Error,
}

/// The fields that exist once a turn does.
#[derive(Debug, Serialize)]
struct Run {
    job_id: TurnId,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt_id: Option<TurnId>,
    state: TurnState,
    agent: String,
    cli: String,
    cwd: PathBuf,
    report: Option<Report>,
    report_ok: bool,
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    suspect: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    blocked_indicators: Vec<String>,
    environment_handoff: Value,
    session_id: Option<String>,
    resume: Value,
    resumed: bool,
    usage: Option<Value>,
    tokens: Option<Tokens>,
    cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    uncertain_spend: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    text_seat: Option<Value>,
    billing: Billing,
    elapsed_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<Value>,
    model: Value,
    served_model_evidence: &'static str,
    model_match: Option<bool>,
    named_model_verified: bool,
    permission: Tier,
    permission_flags: Vec<String>,
    transport: Transport,
    #[serde(flatten)]
    details: serde_json::Map<String, Value>,
    effort: Option<Effort>,
    backend_type: &'static str,
    served_via: &'static str,
    served: Value,
    provider: Value,
    agent_def: AgentDef,
    prompt_sha256: String,
    request_sha256: String,
    git_head_before: Option<String>,
    steps: Vec<Step>,
    ended_processes: Vec<String>,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_tail: Option<String>,
    /// What the agent wrote on its way to `result`.
    #[serde(skip_serializing_if = "String::is_empty")]
    earlier_text: String,
}

impl Envelope {
    /// For a request that launched nothing.
    pub fn refusal(error: Error) -> Self {
        let blocked = matches!(error.kind, ErrorKind::TextSeatNoTools | ErrorKind::BackendModelIncompatible);
        let status = if blocked { Status::Blocked } else { Status::Error };
        let exit_code = if error.kind == ErrorKind::MissingExecutable { 127 } else { 1 };
        let mut envelope = Self::new(status, exit_code, Some(error));
        let unproven = [
            ("model", json!({"served": null})),
            ("served_model_evidence", json!("absent")),
            ("model_match", json!(null)),
            ("named_model_verified", json!(false)),
        ];
        envelope.details.extend(unproven.map(|(key, value)| (key.to_owned(), value)));
        envelope
    }

    /// For a turn that has ended.
    pub fn of(turn: &Turn) -> Self {
        let backend_exit_code = turn.ending.as_ref().and_then(|ending| ending.exit_code);
        let (status, exit_code) = match turn.state() {
            TurnState::Success => (Status::Success, 0),
            TurnState::Timeout if turn.progress.text.is_empty() => (Status::Error, 124),
            TurnState::Timeout => (Status::Partial, 124),
            _ => (Status::Error, backend_exit_code.filter(|code| *code > 0).unwrap_or(1)),
        };
        let result = if status == Status::Success { turn.progress.answer() } else { &turn.progress.text };
        let run = Run::of(turn, result);
        let mut envelope = Self {
            backend_exit_code,
            raw_backend_exit_code: backend_exit_code,
            execution_status: turn.started_ms.map_or(NOT_RUN.into(), |_| status.to_string()),
            attempt_status: match turn.state() {
                _ if turn.started_ms.is_none() => NOT_RUN,
                TurnState::Success => "completed",
                TurnState::Error => "failed",
                TurnState::Cancelled => "cancelled",
                TurnState::Timeout => "timed_out",
                _ => "unknown",
            },
            provider_contacted: turn.started_ms.is_some(),
            attempts: turn.started_ms.is_some().into(),
            result: result.to_owned(),
            ..Self::new(status, exit_code, turn.failure().cloned())
        };
        if let Some((lowered, reason)) = run.lowers_success(turn).filter(|_| status == Status::Success) {
            (envelope.status, envelope.dispatcher_status) = (lowered, lowered);
            envelope.normalized_exit_code = (lowered == Status::Error).into();
            envelope.result_usable = lowered == Status::Partial;
            envelope.details.insert("error".into(), reason.clone().into());
            envelope.normalization_reason = reason;
        }
        envelope.run = Some(Run { suspect: run.suspect && envelope.status == Status::Success, ..run });
        envelope
    }

    fn new(status: Status, exit_code: i32, error: Option<Error>) -> Self {
        let kind = error.as_ref().map(|error| error.kind);
        Self {
            envelope: 1,
            status,
            execution_status: NOT_RUN.into(),
            dispatcher_status: status,
            normalization_reason: kind.map_or("the backend returned an answer".into(), |kind| kind.to_string()),
            exit_code,
            backend_exit_code: None,
            raw_backend_exit_code: None,
            normalized_exit_code: if status == Status::Error { exit_code } else { 0 },
            error,
            retryable: matches!(
                kind,
                Some(ErrorKind::Timeout | ErrorKind::ProviderError | ErrorKind::ProviderUnreachable)
            ),
            result_usable: matches!(status, Status::Success | Status::Partial),
            provider_contacted: false,
            attempts: 0,
            attempt_status: NOT_RUN,
            run: None,
            details: serde_json::Map::new(),
            summon: json!({"version": VERSION, "script": "convene", "scripts_sha256": BUILD}),
            result: String::new(),
        }
    }

    pub fn status(&self) -> String {
        self.status.to_string()
    }

    /// What a person should know besides the answer, a line or two each.
    pub fn remarks(&self) -> Vec<String> {
        let warnings = self.run.iter().flat_map(|run| &run.warnings).map(|warning| format!("warning: {warning}"));
        let outcome = match (&self.error, self.status) {
            (Some(error), status) => Some(format!("{status}: {error}")),
            (None, Status::Success) => None,
            (None, status) => Some(format!("{status}: {}", self.normalization_reason)),
        };
        let receipt = self.run.iter().map(|run| {
            let spent = run.tokens.map(|tokens| tokens.spent(run.cost_usd));
            let session = run.session_id.as_ref().map(|id| format!("--resume {id}"));
            let parts = [Some(run.agent.clone()), run.elapsed_ms.map(super::duration::display), spent, session];
            format!("── {}", parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
        });
        warnings.chain(outcome).chain(receipt).collect()
    }

    /// The exit code of the `convene` process.
    pub fn process_exit_code(&self) -> u8 {
        match (self.status, self.error.as_ref().map(|error| error.kind)) {
            (Status::Success, _) => 0,
            (_, Some(ErrorKind::MissingExecutable)) => 127,
            _ => 1,
        }
    }
}

/// How an envelope describes an agent that has no tools.
pub fn text_seat(allowed: bool) -> Value {
    json!({"no_tools": true, "no_filesystem": true, "allowed": allowed, "would_block": !allowed})
}

impl Run {
    fn of(turn: &Turn, result: &str) -> Self {
        let (receipt, progress, state) = (turn.receipt.clone(), &turn.progress, turn.state());
        let ending = turn.ending.clone().unwrap_or_default();
        let report = Report::parse(result);
        let report_ok = report.as_ref().is_some_and(Report::is_complete);
        let left_behind = report.as_ref().and_then(|report| report.get("left_behind"));
        let served = progress.served_model.as_ref();
        let targeted = progress.targeted_model.as_ref().or(receipt.model.as_ref());
        let model_match =
            receipt.model.as_ref().zip(served).map(|(asked, served)| asked == served && targeted == Some(served));
        let backend_type = if receipt.transport == Transport::Api { "chat_completions" } else { "cli_agent" };
        Self {
            job_id: turn.id.clone(),
            attempt_id: turn.started_ms.map(|_| turn.id.clone()),
            state,
            report_ok,
            verdict: report.as_ref().and_then(Report::verdict),
            suspect: receipt.wants_report && !report_ok,
            blocked_indicators: report::approval_phrases(result),
            environment_handoff: json!({"declared": left_behind.is_some(), "left_behind": left_behind}),
            report,
            session_id: progress.session_id.clone(),
            resume: json!({"cli": receipt.backend, "session_id": progress.session_id}),
            resumed: receipt.resumes.is_some(),
            usage: progress.usage.as_ref().map(|usage| usage.vendor.clone()),
            tokens: progress.usage.as_ref().map(|usage| usage.tokens),
            cost_usd: progress.usage.as_ref().and_then(|usage| usage.cost_usd),
            uncertain_spend: turn.started_ms.is_some()
                && matches!(state, TurnState::Interrupted | TurnState::Cancelled | TurnState::Timeout),
            text_seat: receipt.text_only.then(|| text_seat(true)),
            billing: receipt.billing,
            elapsed_ms: turn.elapsed_ms(),
            timeout: (state == TurnState::Timeout).then(|| {
                json!({"budget_ms": receipt.timeout_ms, "stage": progress.stage.as_deref().unwrap_or("backend-execution"), "partial_output": !result.is_empty()})
            }),
            model: json!({
                "requested": receipt.model,
                "targeted": targeted,
                "served": served,
                "resolved": served.or(progress.targeted_model.as_ref()),
                "models_used": progress.models_used,
            }),
            served_model_evidence: if served.is_some() { "reported" } else { "absent" },
            model_match,
            named_model_verified: model_match == Some(true),
            permission: receipt.tier,
            permission_flags: receipt.permission_flags, transport: receipt.transport, details: progress.details.clone(),
            effort: receipt.effort,
            backend_type,
            served_via: backend_type,
            served: json!({"via": backend_type}),
            provider: json!({"driver": receipt.backend}),
            agent: receipt.agent,
            cli: receipt.backend,
            cwd: receipt.cwd,
            agent_def: receipt.agent_def,
            prompt_sha256: receipt.prompt_sha256,
            request_sha256: receipt.request_sha256,
            git_head_before: receipt.git_head,
            steps: progress.steps.clone(),
            ended_processes: ending.ended_processes,
            warnings: [receipt.warnings, progress.warnings.clone()].concat(),
            output_tail: ending.output_tail,
            earlier_text: progress.text.strip_suffix(result).unwrap_or_default().trim_end().to_owned(),
        }
    }

    /// The lower status, and why, when the answer itself says that the work was not done.
    fn lowers_success(&self, turn: &Turn) -> Option<(Status, String)> {
        let declared = self.report.as_ref().and_then(|report| {
            let status = match report.status()? {
                Declared::Done => return None,
                Declared::Partial => Status::Partial,
                Declared::Blocked => Status::Blocked,
                Declared::Error => Status::Error,
            };
            let summary = text::head(report.get("summary").unwrap_or("no summary given"), 200);
            Some((status, format!("The agent reported {status}: {summary}")))
        });
        // A phrase alone proves nothing, since a good answer may be about approvals.
        let went_wrong = self.suspect || turn.progress.steps.iter().any(|step| step.state == StepState::Failed);
        let awaiting = went_wrong && !self.report_ok && !self.blocked_indicators.is_empty();
        declared.or(awaiting.then(|| (Status::Blocked, "The agent ended its turn waiting for an approval.".into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::turn::Ending;

    fn pick<const N: usize>(turn: &Turn, keys: [&str; N]) -> Value {
        let envelope = json!(Envelope::of(turn));
        keys.map(|key| envelope[key].clone()).into()
    }

    #[test]
    fn a_report_can_only_lower_success() {
        let mut turn = Turn::example("a", "STATUS: BLOCKED\nSUMMARY: no access");
        let keys = ["status", "execution_status", "error"];
        assert_eq!(pick(&turn, keys), json!(["blocked", "success", "The agent reported blocked: no access"]));
        turn.progress.text = "STATUS: DONE".into();
        turn.ending = Some(Ending::failed(Error::new(ErrorKind::BackendFailed, "crashed")));
        assert_eq!(pick(&turn, keys), json!(["error", "error", "crashed"]));
    }

    #[test]
    fn a_missing_report_counts_only_when_one_was_asked_for() {
        let mut turn = Turn::example("a", "Deploys to production: this requires approval.");
        assert_eq!(pick(&turn, ["status", "suspect"]), json!(["success", null]));
        turn.receipt.wants_report = true;
        assert_eq!(pick(&turn, ["status", "suspect"]), json!(["blocked", null]));
        turn.progress.text = "Fine.".into();
        assert_eq!(pick(&turn, ["status", "suspect"]), json!(["success", true]));
    }

    #[test]
    fn what_launched_nothing_says_not_run() {
        let never_began =
            Turn { started_ms: None, ending: Some(Ending::failed(Error::invalid("no"))), ..Turn::example("a", "") };
        for envelope in
            [Envelope::refusal(Error::invalid("no")), Envelope::of(&never_began)].map(|envelope| json!(envelope))
        {
            let keys =
                ["status", "execution_status", "attempt_status", "attempts", "attempt_id", "served_model_evidence"];
            assert_eq!(
                json!(keys.map(|key| &envelope[key])),
                json!(["error", "not_run", "not_run", 0, null, "absent"])
            );
        }
    }

    #[test]
    fn a_timeout_is_partial_only_with_text() {
        for (text, status) in [("so far", "partial"), ("", "error")] {
            let ending = Some(Ending::failed(Error::new(ErrorKind::Timeout, "late")));
            let turn = Turn { ending, ..Turn::example("a", text) };
            assert_eq!(pick(&turn, ["status", "exit_code", "result"]), json!([status, 124, text]));
        }
    }

    #[test]
    fn a_model_is_verified_only_by_the_providers_word() {
        let mut turn = Turn::example("a", "hi");
        turn.receipt.model = Some("m".into());
        let keys = ["served_model_evidence", "model_match", "named_model_verified", "cost_usd"];
        assert_eq!(pick(&turn, keys), json!(["absent", null, false, null]));
        turn.progress.served_model = Some("other".into());
        assert_eq!(pick(&turn, keys), json!(["reported", false, false, null]));
        turn.progress.served_model = Some("m".into());
        assert_eq!(pick(&turn, keys), json!(["reported", true, true, null]));
    }
}
