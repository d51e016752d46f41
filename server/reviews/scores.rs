//! Counts what each reviewer has contributed, so that the owner can tell whether it is worth its cost.

use super::{findings::State, summary::Summary};
use crate::model::spend::Spend;
use serde::{Deserialize, Serialize};

/// One reviewer's counts over some reviews. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Score {
    pub reviewer: String,
    pub reviews: usize,
    /// The findings that it reported, alone or not.
    pub found: usize,
    /// Those that only it reported, and that a verifier confirmed.
    pub found_alone_and_confirmed: usize,
    pub rejected: usize,
    pub dismissed: usize,
    /// The cost of its turns, including those as a verifier.
    pub spend: Spend,
}

/// The score of each reviewer that took a turn in one review.
pub(super) fn of(summary: &Summary) -> Vec<Score> {
    let mut scores = Vec::new();
    for progress in summary.reviewers.iter().filter(|progress| !progress.turns.is_empty()) {
        let name = progress.reviewer.name();
        let own = summary.findings.iter().filter(|finding| finding.reviewers().contains(&name));
        let count = |state: State| own.clone().filter(|finding| finding.state == state).count();
        scores.push(Score {
            reviewer: name.to_owned(),
            reviews: 1,
            found: own.clone().count(),
            found_alone_and_confirmed: count(State::Confirmed),
            rejected: count(State::Rejected),
            dismissed: count(State::Dismissed),
            spend: progress.spend(),
        });
    }
    scores
}

/// Adds up the scores of each reviewer, and sorts them by name.
pub(super) fn totals(mut scores: Vec<Score>) -> Vec<Score> {
    scores.sort_by(|a, b| a.reviewer.cmp(&b.reviewer));
    let mut totals: Vec<Score> = Vec::new();
    for score in scores {
        match totals.last_mut() {
            Some(total) if total.reviewer == score.reviewer => total.add(&score),
            _ => totals.push(score),
        }
    }
    totals
}

impl Score {
    fn add(&mut self, other: &Self) {
        self.reviews += other.reviews;
        self.found += other.found;
        self.found_alone_and_confirmed += other.found_alone_and_confirmed;
        self.rejected += other.rejected;
        self.dismissed += other.dismissed;
        self.spend = self.spend.plus(other.spend);
    }
}
