//! How a job went, in the few facts that its run keeps of it.

use super::{
    envelope::{Envelope, Status},
    model::Job,
};
use crate::model::{Error, ErrorKind, check::CommandState, id::TurnId, report::Report, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Of an answer that has no HANDOFF, this much of its end is passed on instead.
const ANSWER_FORWARDED: usize = 4000;
/// This many characters of each of a report's findings are passed on.
const FIELD_FORWARDED: usize = 20_000;
/// Every report has these fields. Any other holds what its kind of agent found.
const COMMON_FIELDS: [&str; 4] = ["status", "summary", "follow_up", "handoff"];

/// This is stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSummary {
    /// The job that gave the answer. A result file can name a job that is gone, or one of another database.
    #[serde(default)]
    pub job: Option<TurnId>,
    pub status: Status,
    /// Whether an answer that was already in the result file was used.
    pub skipped: bool,
    pub suspect: bool,
    pub suspect_reason: Option<String>,
    pub report_status: Option<String>,
    pub error: Option<String>,
    pub error_kind: Option<ErrorKind>,
    pub hints: Vec<String>,
    pub in_worktree: bool,
    /// Whether this run paid for a turn.
    pub paid: bool,
    pub cost_usd: Option<f64>,
    /// Whether a subscription covered the job.
    #[serde(default)]
    pub on_subscription: bool,
    #[serde(default)]
    pub list_price_usd: Option<f64>,
    /// Whether the job's result file holds the envelope that this sums up.
    pub written: bool,
    /// Whether the job may have changed the user's own checkout.
    #[serde(default)]
    pub changed_checkout: bool,
    /// What the job passes on to later jobs, if its run asked to keep that.
    #[serde(default)]
    pub handoff: Option<String>,
    /// The findings in the job's report and the verdict of its check, which are kept with the handoff.
    #[serde(default)]
    pub findings: Option<String>,
    /// The branch of the job's worktree.
    #[serde(default)]
    pub branch: Option<String>,
    #[serde(default)]
    pub check: Option<CheckVerdict>,
}

/// The envelope's `check`, without its output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckVerdict {
    pub passed: bool,
    pub state: CommandState,
    pub exit_code: Option<i32>,
    pub commands: Vec<String>,
    pub tree: Option<String>,
}

impl CheckVerdict {
    pub fn words(&self) -> &'static str {
        match self.state {
            CommandState::Passed => "check passed",
            CommandState::Failed | CommandState::TimedOut | CommandState::TooMuchOutput => "check failed",
            _ => "not checked",
        }
    }
}

impl JobSummary {
    /// Sums up an envelope, whether it is fresh or was found in a result file.
    pub(super) fn of_envelope(envelope: &Value, written: bool) -> Self {
        let text = |value: &Value| value.as_str().map(String::from);
        let skipped = envelope["skipped"] == true;
        let was_launched = envelope["provider_contacted"] == true;
        let could_write = envelope["permission"] != "read-only"
            && envelope["text_seat"].is_null()
            && !envelope["worktree"].is_object();
        let in_worktree = envelope["worktree"].is_object() && envelope["worktree_cleanup"].is_null();
        Self {
            job: TurnId::deserialize(&envelope["job_id"]).ok(),
            status: Status::deserialize(&envelope["status"]).unwrap_or(Status::Error),
            skipped,
            suspect: envelope["suspect"] == true,
            suspect_reason: text(&envelope["suspect_reason"]),
            report_status: text(&envelope["report"]["status"]),
            error: text(&envelope["error"]),
            error_kind: ErrorKind::deserialize(&envelope["error_kind"]).ok(),
            hints: Vec::deserialize(&envelope["hints"]).unwrap_or_default(),
            in_worktree,
            paid: was_launched && !skipped,
            cost_usd: if skipped { None } else { envelope["cost_usd"].as_f64() },
            on_subscription: envelope["billing"]["source"] == "subscription",
            list_price_usd: if skipped { None } else { envelope["list_price_usd"].as_f64() },
            written,
            changed_checkout: was_launched && could_write && envelope["workspace_evidence"]["mutation"] != false,
            handoff: None,
            findings: None,
            branch: if in_worktree { text(&envelope["worktree"]["branch"]) } else { None },
            check: CheckVerdict::deserialize(&envelope["check"]).ok(),
        }
    }

    /// Keeps what later jobs are to be told of this one.
    pub(super) fn keep_handoff(&mut self, envelope: &Value) {
        let answer = || text::tail(envelope["result"].as_str().unwrap_or_default(), ANSWER_FORWARDED);
        self.handoff = Some(envelope["report"]["handoff"].as_str().unwrap_or_else(answer).to_owned());
        let mut findings = Vec::new();
        if let Ok(report) = Report::deserialize(&envelope["report"]) {
            for (key, value) in report.fields() {
                if !COMMON_FIELDS.contains(&key) {
                    let field = format!("{}: {}", key.to_uppercase(), text::head(value, FIELD_FORWARDED));
                    findings.push(text::quoted(&field));
                }
            }
        }
        if let Some(check) = &self.check {
            findings.push(format!("Convene itself ran `{}` after it: {}.", check.commands.join("`, `"), check.words()));
        }
        if !findings.is_empty() {
            self.findings = Some(findings.join("\n").trim_end().to_owned());
        }
    }

    /// Sums up a step that was refused before it had a job.
    pub fn refused(error: Error) -> Self {
        Self::of_envelope(&json!(Envelope::refusal(error)), false)
    }

    /// Sums up a step that lost its server. It has no `job` if that happened before the job was stored.
    pub fn after_crash(job: Option<&Job>) -> Self {
        let lost =
            |when: &str| Self::refused(Error::new(ErrorKind::Interrupted, format!("The server stopped {when}.")));
        match job {
            Some(job) if job.has_ended => Self::of_envelope(&json!(job.envelope()), job.has_result_file()),
            Some(job) => Self {
                job: Some(job.id.clone()),
                paid: job.turns().any(|(_, turn)| turn.started_ms.is_some()),
                ..lost("during this job")
            },
            None => lost("before this job began"),
        }
    }

    /// The error of a job that did not succeed.
    pub fn to_error(&self) -> Option<Error> {
        Some(Error { hints: self.hints.clone(), ..Error::new(self.error_kind?, self.error.clone()?) })
    }

    pub fn succeeded(&self) -> bool {
        self.status == Status::Success
    }

    /// Whether the job was not started because it would have been billed as extra usage.
    pub fn is_paused(&self) -> bool {
        self.error_kind == Some(ErrorKind::CreditNotAllowed)
    }

    /// What went wrong and what to do, on one line.
    pub fn problem(&self) -> Option<String> {
        let cause = text::head(self.error.as_deref().or(self.suspect_reason.as_deref())?.lines().next()?, 300);
        Some(match self.hints.first() {
            Some(hint) => format!("{cause} {hint}"),
            None => cause,
        })
    }

    /// How the job went, in one word for a person.
    pub fn word(&self) -> String {
        match (self.status, self.error_kind) {
            (Status::Success, _) if self.skipped => "skipped".into(),
            (Status::Success, _) if self.suspect => "suspect".into(),
            (Status::Success, _) => "done".into(),
            (_, Some(ErrorKind::Cancelled)) => "stopped".into(),
            (_, Some(ErrorKind::Interrupted)) => "interrupted".into(),
            _ if self.is_paused() => "paused".into(),
            (status, _) => status.to_string(),
        }
    }
}

impl Job {
    pub(super) fn has_result_file(&self) -> bool {
        self.result_file().is_some_and(|file| file.is_file())
    }
}
