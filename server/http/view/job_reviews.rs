//! Lists the reviews of a worktree's changes, each with its verdict, for the panel beside the diff.

use super::{JobSnapshot, job::badge, verdict_class};
use crate::{
    http::App,
    jobs::model::Job,
    model::{Tier, report::Verdict},
    reviews::{freeze, model::Review, summary::Summary},
};

pub struct ReviewLine {
    pub id: String,
    /// The path of the review's page.
    pub path: String,
    pub reviewers: String,
    /// The review's verdict or state, and the CSS class of that badge.
    pub label: String,
    pub badge_class: &'static str,
    /// The review read another diff than the one that is shown, so its verdict is not given.
    pub is_outdated: bool,
}

impl ReviewLine {
    /// Lists the reviews of the job's worktree, oldest first. `tree` is the state of the worktree that the page shows,
    /// if it shows one.
    pub async fn all(app: &App, snapshot: &JobSnapshot, tree: Option<&str>) -> Vec<Self> {
        let mut lines = Self::of_single_jobs(snapshot, tree);
        for review in snapshot.reviews.iter().rev() {
            let is_outdated = is_outdated(app, snapshot, review, tree).await;
            let summary = Summary::of(review);
            let names: Vec<&str> = review.config.reviewers.iter().map(|reviewer| reviewer.name()).collect();
            lines.push(Self {
                id: review.id.to_string(),
                path: review.path(),
                reviewers: names.join(", "),
                label: summary.headline(),
                badge_class: verdict_class(summary.verdict),
                is_outdated,
            });
        }
        lines
    }

    /// Earlier versions had one job review another, and those jobs are still stored.
    fn of_single_jobs(snapshot: &JobSnapshot, tree: Option<&str>) -> Vec<Self> {
        let mut lines = Vec::new();
        for review in snapshot.neighbours.iter().filter(|review| review.id != snapshot.job.id) {
            let Some(changes) = review.source.review() else { continue };
            let is_outdated = match (changes.tree.as_deref(), tree) {
                (Some(reviewed), Some(shown)) => reviewed != shown,
                _ => has_writer_since(snapshot, review.first.queued_ms),
            };
            let (label, badge_class) = label_of(review);
            lines.push(Self {
                id: review.id.to_string(),
                path: format!("/jobs/{}", review.id),
                reviewers: review.spec.agent.clone(),
                label,
                badge_class,
                is_outdated,
            });
        }
        lines
    }
}

async fn is_outdated(app: &App, snapshot: &JobSnapshot, review: &Review, tree: Option<&str>) -> bool {
    let config = &review.config;
    match tree {
        None => has_writer_since(snapshot, review.created_ms),
        Some(tree) if tree == config.change.head_tree => false,
        Some(_) if snapshot.job.worktree.as_ref().is_some_and(|worktree| worktree.discarded.is_some()) => true,
        // The trees also differ if the review has left a secret or a denied file out of its own.
        Some(_) => {
            let env = app.env_of(&review.project);
            freeze::has_changed_since(&app.runs, &config.selection, &config.change, &env).await.unwrap_or(true)
        }
    }
}

/// Without two states to compare, any later job that could write has outdated a review.
fn has_writer_since(snapshot: &JobSnapshot, ms: i64) -> bool {
    snapshot.neighbours.iter().any(|job| job.first.queued_ms > ms && job.first.receipt.tier > Tier::ReadOnly)
}

fn label_of(review: &Job) -> (String, &'static str) {
    let envelope = review.envelope();
    match envelope.report().and_then(|report| report.verdict().zip(report.verdict_word())) {
        Some((_, word)) if review.has_ended && !review.observations.warnings.is_empty() => {
            (format!("{word}, with warnings"), "warn")
        }
        Some((verdict, word)) if review.has_ended => (word, if verdict == Verdict::Pass { "good" } else { "warn" }),
        _ => badge(review),
    }
}
