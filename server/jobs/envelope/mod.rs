//! The JSON envelope that `convene dispatch` prints. Its names are Summon's, and a public contract.

mod job;
mod turn_fields;

use crate::model::{
    BUILD, Error, ErrorKind, VERSION,
    charge::Charge,
    report::Report,
    turn::{Turn, TurnState},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::PathBuf;
use turn_fields::TurnFields;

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
    attempts: usize,
    attempt_status: &'static str,
    #[serde(flatten)]
    turn: Option<TurnFields>,
    /// The fields that only some envelopes have.
    #[serde(flatten)]
    pub details: serde_json::Map<String, Value>,
    summon: Value,
    pub result: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Success,
    Partial,
    Blocked,
    Error,
}

impl Status {
    /// A failure is `blocked` if one of Convene's rules caused it, and an `error` otherwise.
    fn of_failure(error: &Error) -> Self {
        match error.kind {
            ErrorKind::TextSeatNoTools
            | ErrorKind::BackendModelIncompatible
            | ErrorKind::BudgetExceeded
            | ErrorKind::CreditNotAllowed
            | ErrorKind::GateRefused
            | ErrorKind::DependencyFailed
            | ErrorKind::TargetModelMismatch
            | ErrorKind::ServedModelMismatch
            | ErrorKind::ServedModelUnverified
            | ErrorKind::ResumeModelMismatch
            | ErrorKind::ResumeModelUnverified => Self::Blocked,
            _ => Self::Error,
        }
    }
}

impl Envelope {
    /// The build that wrote something, as the `summon` key has it.
    pub fn signature() -> serde_json::Value {
        json!({"version": VERSION, "script": "convene", "scripts_sha256": BUILD})
    }

    /// The envelope of a request that launched nothing.
    pub fn refusal(error: Error) -> Self {
        let status = Status::of_failure(&error);
        let exit_code = if error.kind == ErrorKind::MissingExecutable { 127 } else { 1 };
        let is_conflict = error.kind == ErrorKind::ResultPathConflict;
        let mut envelope = Self::new(status, exit_code, Some(error));
        if is_conflict {
            envelope.add("result_path_conflict", Some(true));
        }
        let unproven = [
            ("model", json!({"served": null})),
            ("served_model_evidence", json!("absent")),
            ("model_match", json!(null)),
            ("named_model_verified", json!(false)),
        ];
        envelope.details.extend(unproven.map(|(key, value)| (key.to_owned(), value)));
        envelope
    }

    /// The envelope of one turn that has ended.
    pub fn of(turn: &Turn) -> Self {
        Self::with_report(turn, None)
    }

    /// A `report` from a later turn stands in for the answer's own.
    fn with_report(turn: &Turn, report: Option<Report>) -> Self {
        let backend_exit_code = turn.ending.as_ref().and_then(|ending| ending.exit_code);
        let is_cut_short = turn.failure().is_some_and(|error| error.kind == ErrorKind::AnswerIncomplete);
        let (status, exit_code) = match turn.state() {
            TurnState::Success => (Status::Success, 0),
            TurnState::Timeout if turn.progress.text.is_empty() => (Status::Error, 124),
            TurnState::Timeout => (Status::Partial, 124),
            TurnState::Error if is_cut_short && !turn.progress.text.is_empty() => (Status::Partial, 1),
            _ => (
                turn.failure().map_or(Status::Error, Status::of_failure),
                backend_exit_code.filter(|code| *code > 0).unwrap_or(1),
            ),
        };
        let result = if status == Status::Success { turn.progress.answer() } else { &turn.progress.text };
        let mut fields = TurnFields::of(turn, result, report.or_else(|| Report::parse(result)));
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
        if status == Status::Success
            && let Some((lowered, reason)) = fields.lowers_success(turn)
        {
            envelope.status = lowered;
            envelope.dispatcher_status = lowered;
            envelope.normalized_exit_code = (lowered == Status::Error).into();
            envelope.result_usable = lowered == Status::Partial;
            envelope.details.insert("error".into(), reason.clone().into());
            envelope.normalization_reason = reason;
        }
        if envelope.status != Status::Success {
            fields.suspect = false;
            fields.suspect_reason = None;
        }
        envelope.turn = Some(fields);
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
            turn: None,
            details: serde_json::Map::new(),
            summon: Self::signature(),
            result: String::new(),
        }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Whether the status is a success that should not be relied on.
    pub fn is_suspect(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.suspect)
    }

    pub fn report(&self) -> Option<&Report> {
        self.turn.as_ref()?.report.as_ref()
    }

    /// The lines that a terminal shows under the answer: warnings, what went wrong, and what was spent.
    pub fn remarks(&self) -> Vec<String> {
        self.warnings().chain(self.problem_line()).chain(self.receipt_line()).collect()
    }

    fn problem_line(&self) -> Option<String> {
        match (&self.error, self.status) {
            (Some(error), status) => Some(format!("{status}: {error}")),
            (None, Status::Success) => Some(format!("suspect: {}", self.turn.as_ref()?.suspect_reason.as_ref()?)),
            (None, status) => Some(format!("{status}: {}", self.normalization_reason)),
        }
    }

    fn receipt_line(&self) -> Option<String> {
        if !self.provider_contacted {
            return None;
        }
        let turn = self.turn.as_ref()?;
        let charge =
            Charge { source: turn.billing.source, cost_usd: turn.cost_usd, list_price_usd: turn.list_price_usd };
        let mut parts = vec![turn.agent.clone()];
        if self.attempts > 1 {
            parts.push(format!("{} turns", self.attempts));
        }
        parts.extend(turn.elapsed_ms.map(crate::model::duration::display));
        parts.extend(turn.tokens.map(|tokens| charge.line(tokens)));
        parts.extend(turn.session_id.as_ref().map(|id| format!("--resume {id}")));
        Some(format!("── {}", parts.join(" · ")))
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.turn.iter().flat_map(|turn| &turn.warnings).map(|warning| format!("warning: {warning}"))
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

/// How an envelope describes an agent's read roots.
pub fn read_allowlist(roots: &[PathBuf]) -> Option<Value> {
    if roots.is_empty() {
        return None;
    }
    Some(json!({"requested_paths": roots, "effective_paths": roots, "enforced": true}))
}

/// How an envelope describes an agent that has no tools.
pub fn text_seat(allowed: bool) -> Value {
    json!({"policy": "opt_in", "opt_in": allowed, "no_tools": true, "no_filesystem": true, "allowed": allowed, "would_block": !allowed})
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
