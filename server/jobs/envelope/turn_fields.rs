//! The part of an envelope that describes a turn.

use super::{Status, text_seat};
use crate::model::{
    Effort, Tier,
    id::TurnId,
    report::{self, Declared, Report, Verdict},
    text,
    turn::{AgentDef, Billing, ProfileStamp, Step, StepState, Tokens, Turn, TurnState},
    turn_options::Transport,
};
use serde::Serialize;
use serde_json::{Value, json};
use std::path::PathBuf;

/// The fields that an envelope has once its job has a turn, and that a refusal lacks.
#[derive(Debug, Serialize)]
pub struct TurnFields {
    pub job_id: TurnId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt_id: Option<TurnId>,
    pub state: TurnState,
    pub agent: String,
    pub cli: String,
    pub cwd: PathBuf,
    pub report: Option<Report>,
    pub report_ok: bool,
    pub verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspect: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspect_reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocked_indicators: Vec<String>,
    pub environment_handoff: Value,
    pub session_id: Option<String>,
    pub resume: Value,
    pub resumed: bool,
    pub usage: Option<Value>,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    pub list_price_usd: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uncertain_spend: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_seat: Option<Value>,
    pub billing: Billing,
    pub elapsed_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Value>,
    pub model: Value,
    pub served_model_evidence: &'static str,
    pub model_match: Option<bool>,
    pub named_model_verified: bool,
    pub permission: Tier,
    pub permission_flags: Vec<String>,
    pub transport: Transport,
    #[serde(flatten)]
    pub details: serde_json::Map<String, Value>,
    pub effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<ProfileStamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_allowlist: Option<Value>,
    pub backend_type: &'static str,
    pub served_via: &'static str,
    pub served: Value,
    pub provider: Value,
    pub agent_def: AgentDef,
    pub prompt_sha256: String,
    pub request_sha256: String,
    pub git_head_before: Option<String>,
    pub steps: Vec<Step>,
    /// The tool uses among `steps` that were not allowed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Step>,
    pub ended_processes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_processes: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tail: Option<String>,
    /// What the agent wrote on its way to `result`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub earlier_text: String,
}

impl TurnFields {
    pub fn of(turn: &Turn, result: &str, report: Option<Report>) -> Self {
        let receipt = turn.receipt.clone();
        let progress = &turn.progress;
        let state = turn.state();
        let ending = turn.ending.clone().unwrap_or_default();

        let report_ok = report.as_ref().is_some_and(Report::is_complete);
        let left_behind = report.as_ref().and_then(|report| report.get("left_behind"));
        let served = progress.served_model.as_ref();
        let targeted = progress.targeted_model.as_ref().or(receipt.model.as_ref());
        let model_match =
            receipt.model.as_ref().zip(served).map(|(asked, served)| asked == served && targeted == Some(served));
        let mut resume = json!({"cli": receipt.backend, "session_id": progress.session_id});
        if receipt.backend == "agy" {
            // Summon's scripts resume agy by a profile, which here is just another name for the session.
            resume["profile"] = json!(progress.session_id);
        }
        let backend_type = if receipt.transport == Transport::Api { "chat_completions" } else { "cli_agent" };
        let stage = progress.stage.as_deref().unwrap_or("backend-execution");
        let timeout = json!({"budget_ms": receipt.timeout_ms, "stage": stage, "partial_output": !result.is_empty()});
        let suspect_reason = if progress.is_unstructured {
            Some("The CLI printed plain text in place of its usual output, so this may not be an answer.".into())
        } else if receipt.wants_report && !report_ok {
            Some("Its report block is missing or incomplete.".into())
        } else {
            None
        };
        Self {
            job_id: turn.id.clone(),
            attempt_id: turn.started_ms.map(|_| turn.id.clone()),
            state,
            report_ok,
            verdict: report.as_ref().and_then(Report::verdict),
            suspect: suspect_reason.is_some(),
            suspect_reason,
            blocked_indicators: report::approval_phrases(result),
            environment_handoff: json!({"declared": left_behind.is_some(), "left_behind": left_behind}),
            report,
            session_id: progress.session_id.clone(),
            resume,
            resumed: receipt.resumes.is_some(),
            usage: progress.usage.as_ref().map(|usage| usage.vendor.clone()),
            tokens: progress.usage.as_ref().map(|usage| usage.tokens),
            cost_usd: progress.usage.as_ref().and_then(|usage| usage.cost_usd),
            list_price_usd: progress.list_price_usd,
            uncertain_spend: turn.has_uncertain_spend(),
            text_seat: receipt.text_only.then(|| text_seat(true)),
            billing: turn.billing().clone(),
            elapsed_ms: turn.elapsed_ms(),
            timeout: (state == TurnState::Timeout).then_some(timeout),
            model: json!({
                "requested": receipt.model,
                "targeted": targeted,
                "served": served,
                "resolved": served.or(progress.targeted_model.as_ref()),
                "models_used": progress.models_used,
                "exact_required": receipt.exact.is_some(),
                "exact_source": receipt.exact,
                "evidence_source": served.map(|_| format!("{}_response", receipt.backend.replace('-', "_"))),
            }),
            served_model_evidence: if served.is_some() { "reported" } else { "absent" },
            model_match,
            named_model_verified: model_match == Some(true),
            permission: receipt.tier,
            permission_flags: receipt.permission_flags,
            transport: receipt.transport,
            details: progress.details.clone(),
            effort: receipt.effort,
            profile: receipt.profile,
            read_allowlist: super::read_allowlist(&receipt.read_roots),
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
            denied: progress.steps.iter().filter(|step| step.denied).cloned().collect(),
            ended_processes: ending.ended_processes,
            kept_processes: ending.kept_processes,
            warnings: [receipt.warnings, progress.warnings.clone()].concat(),
            output_tail: ending.output_tail,
            earlier_text: progress.text.strip_suffix(result).unwrap_or_default().trim_end().to_owned(),
        }
    }

    /// The lower status, and why, when the answer itself says that the work was not done.
    pub fn lowers_success(&self, turn: &Turn) -> Option<(Status, String)> {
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
        if declared.is_none() && awaiting {
            return Some((Status::Blocked, "The agent ended its turn waiting for an approval.".into()));
        }
        declared
    }
}
