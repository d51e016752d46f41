//! One run of a manifest, and how each of its jobs came out.

use crate::{
    jobs::envelope::Status,
    model::{ErrorKind, charge, id::TurnId, text},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::PathBuf};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub project: String,
    pub file: PathBuf,
    pub results_dir: PathBuf,
    pub started_ms: i64,
    pub ended_ms: Option<i64>,
    pub entries: Vec<Entry>,
}

/// By working folder, the state of the repository there. Stored as JSON.
pub type Trees = BTreeMap<PathBuf, Tree>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// What requests are hashed with. It is the same for any manifest, and for `--out`.
    pub digest: String,
    /// The digest without the manifest's own files, which tells whether the code has changed.
    pub code: String,
    /// Why the state could not be read, if it could not. Both digests then equal no other.
    #[serde(default)]
    pub unknown_because: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub agent: String,
    pub backend: String,
    /// Set once it has been dispatched, or when an earlier job's answer is used.
    pub job: Option<TurnId>,
    pub outcome: Option<Outcome>,
}

/// Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub skipped: bool,
    pub suspect: bool,
    pub suspect_reason: Option<String>,
    pub report_status: Option<String>,
    pub error: Option<String>,
    pub error_kind: Option<ErrorKind>,
    pub hints: Vec<String>,
    pub in_worktree: bool,
    /// Whether this run paid for a turn, and what it cost if that was reported.
    pub paid: bool,
    pub cost_usd: Option<f64>,
    /// A subscription covered it, at this list price if the vendor gave one.
    #[serde(default)]
    pub on_subscription: bool,
    #[serde(default)]
    pub list_price_usd: Option<f64>,
    /// Whether its result file holds this outcome.
    pub written: bool,
}

impl Outcome {
    /// From an envelope, fresh or found in a file.
    pub fn of(envelope: &Value, written: bool) -> Self {
        let (text, skipped) = (|value: &Value| value.as_str().map(String::from), envelope["skipped"] == true);
        Self {
            status: Status::deserialize(&envelope["status"]).unwrap_or(Status::Error),
            skipped,
            suspect: envelope["suspect"] == true,
            suspect_reason: text(&envelope["suspect_reason"]),
            report_status: text(&envelope["report"]["status"]),
            error: text(&envelope["error"]),
            error_kind: ErrorKind::deserialize(&envelope["error_kind"]).ok(),
            hints: Vec::deserialize(&envelope["hints"]).unwrap_or_default(),
            in_worktree: envelope["worktree"].is_object() && envelope["worktree_cleanup"].is_null(),
            paid: !skipped && envelope["provider_contacted"] == true,
            cost_usd: envelope["cost_usd"].as_f64().filter(|_| !skipped),
            on_subscription: envelope["billing"]["source"] == "subscription",
            list_price_usd: if skipped { None } else { envelope["list_price_usd"].as_f64() },
            written,
        }
    }

    pub fn succeeded(&self) -> bool {
        self.status == Status::Success
    }

    /// It was not started, because it would have been billed as extra usage.
    pub fn is_paused(&self) -> bool {
        self.error_kind == Some(ErrorKind::CreditNotAllowed)
    }

    /// What went wrong and what to do, on one line.
    pub fn problem(&self) -> Option<String> {
        let cause = text::head(self.error.as_deref().or(self.suspect_reason.as_deref())?.lines().next()?, 300);
        Some(self.hints.iter().take(1).fold(cause, |cause, hint| format!("{cause} {hint}")))
    }

    /// In a word or two, for a person.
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

impl Run {
    pub fn name(&self) -> String {
        self.file.file_name().unwrap_or_default().display().to_string()
    }

    pub fn result_file(&self, id: &str) -> PathBuf {
        self.results_dir.join(format!("{id}.json"))
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.entries.iter().filter_map(|entry| entry.outcome.as_ref())
    }

    pub fn succeeded(&self) -> bool {
        self.outcomes().filter(|outcome| outcome.succeeded()).count() == self.entries.len()
    }

    /// What this run's jobs reported, and how many of those that it paid for reported nothing.
    pub fn cost(&self) -> (Option<f64>, usize) {
        let total = self.outcomes().filter_map(|outcome| outcome.cost_usd).reduce(|a, b| a + b);
        let is_unpriced = |outcome: &&Outcome| outcome.paid && !outcome.on_subscription && outcome.cost_usd.is_none();
        (total, self.outcomes().filter(is_unpriced).count())
    }

    fn list_price_usd(&self) -> Option<f64> {
        charge::sum(self.outcomes().map(|outcome| outcome.list_price_usd))
    }

    /// `12 of 20 succeeded · 3 skipped · 1 failed · $0.42`.
    pub fn progress(&self) -> String {
        let count = |label: &str, pick: fn(&Outcome) -> bool| {
            Some(self.outcomes().filter(|outcome| pick(outcome)).count())
                .filter(|n| *n > 0)
                .map(|n| format!("{n} {label}"))
        };
        let (cost, unpriced) = self.cost();
        let parts = [
            Some(format!("{} of {} succeeded", self.outcomes().filter(|o| o.succeeded()).count(), self.entries.len())),
            count("skipped", |outcome| outcome.skipped),
            count("suspect", |outcome| outcome.suspect),
            count("paused", Outcome::is_paused),
            count("failed", |outcome| !outcome.succeeded() && !outcome.is_paused()),
            cost.map(text::dollars),
            self.list_price_usd().map(|price| format!("subscriptions covered {} at list price", text::dollars(price))),
            (unpriced > 0).then(|| format!("cost not reported for {unpriced}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    /// What `convene manifest` prints. The names are Summon's, and a public contract.
    pub fn summary(&self) -> Value {
        let ended = || self.entries.iter().filter_map(|entry| Some((entry, entry.outcome.as_ref()?)));
        let ids = |pick: fn(&Outcome) -> bool| -> Vec<&String> {
            ended().filter(|(_, outcome)| pick(outcome)).map(|(entry, _)| &entry.id).collect()
        };
        let row = |(entry, outcome): (&Entry, &Outcome)| {
            json!({
                "id": entry.id,
                "backend": entry.backend,
                "status": outcome.status,
                "skipped": outcome.skipped,
                "result_file": outcome.written.then(|| self.result_file(&entry.id)),
                "report_status": outcome.report_status,
                "suspect": outcome.suspect,
                "error": outcome.error,
                "error_kind": outcome.error_kind,
                "hints": outcome.hints,
                "result_path_conflict": outcome.error_kind == Some(ErrorKind::ResultPathConflict),
                "job_id": entry.job,
                "cost_usd": outcome.cost_usd,
                "list_price_usd": outcome.list_price_usd,
            })
        };
        json!({
            "manifest_run": self.id,
            "manifest": self.file,
            "total": self.entries.len(),
            "succeeded": ids(Outcome::succeeded).len(),
            "failed": ids(|outcome| !outcome.succeeded()),
            "paused": ids(Outcome::is_paused),
            "skipped": ids(|outcome| outcome.skipped),
            "suspect": ids(|outcome| outcome.suspect),
            "results_dir": self.results_dir,
            "elapsed_ms": self.ended_ms.map(|ended| ended - self.started_ms),
            "cost_usd": self.cost().0,
            "list_price_usd": self.list_price_usd(),
            "unpriced_jobs": self.cost().1,
            "jobs": ended().map(row).collect::<Vec<_>>(),
        })
    }
}
