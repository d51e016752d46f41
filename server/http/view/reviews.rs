//! Lists the reviews of a worktree's changes, each with its verdict, for the panel beside the diff.

use super::{JobSnapshot, job::badge};
use crate::{
    jobs::model::Job,
    model::{Tier, report::Verdict},
};

pub struct ReviewLine {
    pub job: String,
    pub vendor: String,
    /// The review's verdict or state, and the CSS class of that badge.
    pub label: String,
    pub badge_class: &'static str,
    /// The reviewer read another diff than the one that is shown, so its verdict is not given.
    pub is_outdated: bool,
}

impl ReviewLine {
    /// Lists the reviews of the job's worktree. `tree` is the state of the worktree that the page shows, if it shows one.
    pub fn all(snapshot: &JobSnapshot, tree: Option<&str>) -> Vec<Self> {
        let mut lines = Vec::new();
        for (position, review) in snapshot.neighbours.iter().enumerate() {
            let Some(changes) = review.source.review() else { continue };
            if review.id == snapshot.job.id {
                continue;
            }
            let is_outdated = match (changes.tree.as_deref(), tree) {
                (Some(reviewed), Some(shown)) => reviewed != shown,
                // Without both states to compare, any later job that could write has outdated it.
                _ => snapshot.neighbours[position + 1..].iter().any(|later| later.first.receipt.tier > Tier::ReadOnly),
            };
            let (label, badge_class) = if is_outdated { ("outdated".to_owned(), "") } else { label_of(review) };
            lines.push(Self {
                job: review.id.to_string(),
                vendor: review.spec.agent.clone(),
                label,
                badge_class,
                is_outdated,
            });
        }
        lines
    }
}

fn label_of(review: &Job) -> (String, &'static str) {
    match review.envelope().report().and_then(|report| report.verdict()) {
        Some(verdict) if review.has_ended && !review.observations.warnings.is_empty() => {
            (format!("{verdict}, with warnings"), "warn")
        }
        Some(verdict) if review.has_ended => {
            (verdict.to_string(), if verdict == Verdict::Pass { "good" } else { "warn" })
        }
        _ => badge(review),
    }
}
