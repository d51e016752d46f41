//! Decisions as a command shows them: where each one stands in a project, and its record in Markdown for the repository.

use super::{Vote, export, model::Decision};
use crate::{
    model::{
        Error, ErrorKind, Result,
        id::{ProjectId, RunId},
        text,
    },
    store::Db,
};
use serde::{Deserialize, Serialize};

/// Begins the one line of a record that changes after the record is written.
const STATUS_LINE: &str = "Status: ";

/// A decision, as seen from one project. The field names are those of `convene decisions --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionSummary {
    pub id: String,
    pub topic: String,
    pub text: String,
    pub status: DecisionStatus,
    pub all_projects: bool,
    /// Whether the owner wrote it or approved it. Only such a decision is given to agents.
    pub ratified: bool,
    pub author: String,
    /// If any sessions are named, the decision is for them alone.
    pub sessions: Vec<String>,
    pub vote: Option<RunId>,
    pub created_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum DecisionStatus {
    #[strum(to_string = "in force")]
    InForce,
    /// It is for all projects, and this project has its own on the topic.
    #[strum(to_string = "overridden here")]
    Overridden,
    #[strum(to_string = "replaced")]
    Replaced,
    #[strum(to_string = "withdrawn")]
    Withdrawn,
    /// The owner did not approve it, and had a decision of their own on the topic.
    #[strum(to_string = "never in force")]
    NeverInForce,
}

impl DecisionStatus {
    /// What a record's status line is to say in place of `words`. Whatever the user has written there is kept.
    fn replacing(self, words: &str) -> String {
        for earlier in [Self::InForce, Self::Overridden, Self::Replaced, Self::Withdrawn, Self::NeverInForce] {
            if let Some(remark) = words.strip_prefix(earlier.to_string().as_str()) {
                return format!("{self}{remark}");
            }
        }
        if self == Self::InForce { words.to_owned() } else { format!("{self} ({words})") }
    }
}

/// Every revision that applies to the project, newest first.
pub fn summaries(db: &Db, project: &ProjectId) -> Result<Vec<DecisionSummary>> {
    let known = db.decisions(project)?;
    Ok(known.iter().map(|decision| DecisionSummary::of(decision, project, &known)).collect())
}

/// Finds the one decision of `candidates` that has this topic, or else whose id begins so.
pub fn find<'a>(candidates: &[&'a DecisionSummary], typed: &str) -> Result<&'a DecisionSummary> {
    let key = text::label(Some(typed), usize::MAX).unwrap_or_default().to_lowercase();
    let mut found: Vec<&DecisionSummary> =
        candidates.iter().copied().filter(|decision| decision.topic.to_lowercase() == key).collect();
    if found.is_empty() && key.len() >= 4 {
        found.extend(candidates.iter().copied().filter(|it| it.id == key || it.digits().starts_with(&key)));
    }
    match found[..] {
        [only] => Ok(only),
        [] => {
            let message = format!("No decision in force has the topic or the id `{}`.", text::visible(typed));
            Err(Error::new(ErrorKind::NotFound, message)
                .suggest(typed, candidates.iter().map(|decision| decision.topic.as_str()))
                .hint("`convene decisions` lists them."))
        }
        _ => {
            let ids: Vec<&str> = found.iter().map(|decision| decision.short_id()).collect();
            let message = format!("`{}` could be any of {}.", text::visible(typed), ids.join(", "));
            Err(Error::invalid(message).hint("Name one by its id."))
        }
    }
}

impl DecisionSummary {
    fn of(decision: &Decision, project: &ProjectId, known: &[Decision]) -> Self {
        let status = if decision.current && decision.project.is_none() && decision.is_overridden_in(project, known) {
            DecisionStatus::Overridden
        } else if decision.current {
            DecisionStatus::InForce
        } else if decision.withdrawn_ms.is_some() {
            DecisionStatus::Withdrawn
        } else if decision.replaced_by.is_some() {
            DecisionStatus::Replaced
        } else {
            DecisionStatus::NeverInForce
        };
        Self {
            id: decision.id.clone(),
            topic: decision.topic.clone(),
            text: decision.text.clone(),
            status,
            all_projects: decision.project.is_none(),
            ratified: decision.ratified,
            author: decision.author.clone(),
            sessions: decision.sessions().to_vec(),
            vote: decision.deliberation.clone(),
            created_ms: decision.created_ms,
        }
    }

    pub fn is_in_force(&self) -> bool {
        self.status == DecisionStatus::InForce
    }

    /// The start of the id's digits, which is enough for a command.
    pub fn short_id(&self) -> &str {
        self.digits().get(..8).unwrap_or(self.digits())
    }

    fn digits(&self) -> &str {
        self.id.trim_start_matches("decision-")
    }

    /// The day in UTC, so that a record's name is the same wherever it is exported.
    pub fn date(&self) -> String {
        jiff::Timestamp::from_millisecond(self.created_ms).unwrap_or_default().strftime("%Y-%m-%d").to_string()
    }

    /// Says who made the decision, and for whom if that is not just this project. `owner` is what to call the owner.
    pub fn source(&self, owner: &str) -> String {
        let maker = match (&self.vote, self.ratified) {
            (None, true) => format!("written by {owner}"),
            (None, false) => format!("recorded by {}", self.author),
            (Some(_), true) => format!("voted, and approved by {owner}"),
            (Some(_), false) => "voted".to_owned(),
        };
        if self.all_projects {
            format!("{maker}, for all projects")
        } else if self.sessions.is_empty() {
            maker
        } else {
            format!("{maker}, for {}", self.sessions.join(", "))
        }
    }

    /// The name of the record's file, as in `2026-03-01-events-1a2b3c4d.md`.
    pub fn file_name(&self) -> String {
        let topic = text::slug(&self.topic, 60).unwrap_or("decision".into());
        format!("{}-{}-{}.md", self.date(), topic.trim_end_matches('-'), self.short_id())
    }

    /// The decision in Markdown. If a vote reached it, the vote's question, policy and ballots follow.
    pub fn record(&self, db: &Db) -> Result<String> {
        let mut record = format!(
            "# {}\n\n{STATUS_LINE}{}\n\nDate: {}\n\nSource: {}\n\n## Decision\n\n{}\n",
            self.topic,
            self.status,
            self.date(),
            self.source("the owner"),
            self.text.trim_end()
        );
        if let Some(id) = &self.vote {
            let proceedings = match Vote::read(db, id) {
                Ok(vote) => export::proceedings(&vote),
                Err(error) if error.kind == ErrorKind::LedgerInvalid => format!("{}\n", error.message),
                Err(error) => return Err(error),
            };
            record += &format!("\n## Vote\n\n{proceedings}");
        }
        Ok(record)
    }

    /// Brings the status in a record that was exported earlier up to date. The rest stays as the user has edited it.
    pub fn with_current_status(&self, record: &str) -> String {
        let mut start = 0;
        // Below the first section's heading, a line that begins in the same way belongs to the decision's own text.
        for line in record.split_inclusive('\n').take_while(|line| !line.starts_with("## ")) {
            if let Some(words) = line.trim_end().strip_prefix(STATUS_LINE) {
                let (before, rest) = record.split_at(start + STATUS_LINE.len());
                return format!("{before}{}{}", self.status.replacing(words), &rest[words.len()..]);
            }
            start += line.len();
        }
        record.to_owned()
    }
}
