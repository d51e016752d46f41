//! Decides which reports are about one fault, by their words and their places. No model is asked.

use super::model::Report;

/// Groups reports by their indexes, with at most one report of a reviewer in a group. Each group of `settled` stays
/// whole, may gain reports, and is never joined to another of them.
pub fn group(_reports: &[Report], _settled: &[Vec<usize>]) -> Vec<Vec<usize>> {
    todo!()
}

/// For each finding of a review, the indexes of the findings of earlier reviews that are the same fault. A finding is
/// given as its reports. Lines may have moved in between, and other reviewers may have used other words.
pub fn recognise(_current: &[Vec<&Report>], _earlier: &[Vec<&Report>]) -> Vec<Vec<usize>> {
    todo!()
}
