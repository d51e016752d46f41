//! A job that an agent started over the bridge. It keeps its name through any number of continuations, each a job.

use crate::{
    jobs::model::Spec,
    model::{Tier, id::TurnId, mail::Host},
};
use serde::{Deserialize, Serialize};

/// Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subagent {
    pub name: String,
    pub agent: Host,
    pub title: String,
    pub project: String,
    /// A session or another subagent.
    pub supervisor: String,
    /// Those that supervised it before, newest first.
    pub former: Vec<String>,
    /// The session whose limit it counts towards.
    pub root: String,
    /// 1 directly under a session.
    pub depth: u8,
    pub state: State,
    /// For its next turn.
    pub spec: Spec,
    pub tier: Tier,
    /// How often it is told to write.
    pub notes: Notes,
    pub send_to: Vec<String>,
    /// The last of its jobs that was reported.
    pub reported: Option<TurnId>,
    /// Its task, until a job has been started with it.
    pub prompt: Option<String>,
    /// Its supervisor has written to it since it last wrote back.
    pub owes_answer: bool,
    pub progress: Option<Progress>,
    /// The id of the mail that reported its latest end.
    pub report: Option<String>,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
    Interrupted,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Notes {
    #[default]
    None,
    Milestones,
    Blockers,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub percent: f64,
    pub due_ms: Option<i64>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub state: Verdict,
    pub reason: Option<String>,
    pub by: String,
    pub at_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Held,
    Discarded,
}

impl Subagent {
    pub fn is_active(&self) -> bool {
        matches!(self.state, State::Queued | State::Running)
    }

    /// Its first turn is for a call that waits for the answer.
    pub fn is_ask(&self) -> bool {
        self.name.rsplit('-').nth(1) == Some("ask")
    }

    /// Its state, with how far it says it is.
    pub fn status(&self) -> String {
        let progress = self.progress.as_ref().filter(|_| self.is_active()).map(|progress| {
            let left = progress.due_ms.map(|due| {
                format!(", about {} min left", (due - crate::model::now_ms()).max(0).saturating_add(59_999) / 60_000)
            });
            let note = progress.note.as_ref().map(|note| format!(": {note}"));
            format!(", {:.0}%{}{}", progress.percent, left.unwrap_or_default(), note.unwrap_or_default())
        });
        let outcome = self.outcome.as_ref().map(|outcome| format!(", {}", outcome.state));
        format!("{}{}", self.state, progress.or(outcome).unwrap_or_default())
    }

    /// One under another job stays under that one.
    pub fn hand_to(&mut self, session: &str) {
        let was = std::mem::replace(&mut self.root, session.to_owned());
        self.former.retain(|name| *name != was && name != session);
        self.former.insert(0, was);
        if self.depth == 1 {
            self.supervisor = session.to_owned();
        }
    }

    pub fn access(&self) -> String {
        format!("{}{}", self.tier, if self.spec.options.asks { ", asking for anything more" } else { "" })
    }
}

/// Whether a name has the form of a subagent's, which no session may take.
pub fn is_job_name(name: &str) -> bool {
    let mut parts = name.rsplitn(3, '-');
    parts.next().is_some_and(|hex| hex.len() == 8 && hex.chars().all(|c| c.is_ascii_hexdigit()))
        && parts.next().is_some_and(|word| ["job", "ask"].contains(&word))
}
