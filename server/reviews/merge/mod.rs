//! Decides which reports are about one fault, by their words and their places. No model is asked.

mod earlier;
#[cfg(test)]
mod tests;
mod words;

pub use earlier::recognise;

use super::model::{Lines, Place, Report};
use std::{cmp::Reverse, collections::BinaryHeap};
use words::Likeness;

/// The least average score at which two groups are joined. docs/performance.md says how it was chosen.
const THRESHOLD: f64 = 0.13;
/// Reviewers point at slightly different lines for one fault, so lines this close are the same place.
const SAME_PLACE: u32 = 2;
/// Lines further apart than this are different places, however alike the words are.
const NEARBY: u32 = 20;
/// What the likeness of two reports is multiplied by if they are at the same place, and if they are at related ones.
const SAME_PLACE_FACTOR: f64 = 1.6;
const RELATED_PLACE_FACTOR: f64 = 0.6;

/// Groups reports by their indexes, with at most one report of a reviewer in a group. Each group of `settled` stays
/// whole, may gain reports, and is never joined to another of them.
///
/// The two groups whose reports score best on average are joined, again and again, until none reach the threshold.
pub fn group(reports: &[Report], settled: &[Vec<usize>]) -> Vec<Vec<usize>> {
    // Ties are broken by this order, which does not depend on who answered first.
    let mut order: Vec<usize> = (0..reports.len()).collect();
    order.sort_by_key(|index| &reports[*index].reviewer);
    let sorted: Vec<&Report> = order.iter().map(|index| &reports[*index]).collect();
    let mut grouping =
        Grouping { likeness: Likeness::of(&sorted), reports: sorted, groups: Vec::new(), joins: BinaryHeap::new() };
    for seed in settled {
        let members = (0..order.len()).filter(|at| seed.contains(&order[*at])).collect();
        grouping.add(Group { members, is_settled: true });
    }
    for (at, index) in order.iter().enumerate() {
        if !settled.iter().any(|seed| seed.contains(index)) {
            grouping.add(Group { members: vec![at], is_settled: false });
        }
    }
    grouping.join_all();

    let mut groups = Vec::new();
    for group in grouping.groups.iter().flatten() {
        let mut indexes: Vec<usize> = group.members.iter().map(|at| order[*at]).collect();
        indexes.sort_unstable();
        groups.push(indexes);
    }
    groups
}

struct Grouping<'a> {
    reports: Vec<&'a Report>,
    likeness: Likeness,
    /// A group that has become part of a larger one leaves `None` behind.
    groups: Vec<Option<Group>>,
    joins: BinaryHeap<Join>,
}

struct Group {
    members: Vec<usize>,
    is_settled: bool,
}

/// Two groups that score well enough to be joined.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Join {
    /// The score in millionths, since floats have no order.
    score: u64,
    groups: Reverse<[usize; 2]>,
}

impl Grouping<'_> {
    fn add(&mut self, group: Group) {
        for (at, other) in self.groups.iter().enumerate() {
            if let Some(score) = other.as_ref().and_then(|other| self.score(&group, other))
                && score >= THRESHOLD
            {
                self.joins.push(Join { score: (score * 1e6) as u64, groups: Reverse([at, self.groups.len()]) });
            }
        }
        self.groups.push(Some(group));
    }

    fn join_all(&mut self) {
        while let Some(Join { groups: Reverse([a, b]), .. }) = self.joins.pop() {
            let (Some(first), Some(second)) = (&self.groups[a], &self.groups[b]) else { continue };
            let members = [first.members.as_slice(), second.members.as_slice()].concat();
            let is_settled = first.is_settled || second.is_settled;
            self.groups[a] = None;
            self.groups[b] = None;
            self.add(Group { members, is_settled });
        }
    }

    /// The average score of the pairs of reports between two groups, unless something rules out joining them.
    fn score(&self, first: &Group, second: &Group) -> Option<f64> {
        if first.is_settled && second.is_settled {
            return None;
        }
        let mut sum = 0.0;
        for &a in &first.members {
            for &b in &second.members {
                if self.reports[a].reviewer == self.reports[b].reviewer {
                    return None;
                }
                sum += place_factor(self.reports[a], self.reports[b])? * self.likeness.between(a, b);
            }
        }
        Some(sum / (first.members.len() * second.members.len()) as f64)
    }
}

/// What two reports' places multiply their likeness by, or nothing if the places show that they are two faults. As a
/// factor, a place cannot join reports that have no words in common.
fn place_factor(a: &Report, b: &Report) -> Option<f64> {
    let (Some(here), Some(there)) = (&a.place, &b.place) else { return Some(1.0) };
    if here.path != there.path {
        // One reviewer may point at a function and another at the caller that it breaks.
        let is_related = file_name(here) != file_name(there) && (names_file(a, there) || names_file(b, here));
        return is_related.then_some(RELATED_PLACE_FACTOR);
    }
    let (Some(these), Some(those)) = (&here.lines, &there.lines) else { return Some(1.0) };
    match gap(these, those) {
        lines if lines <= SAME_PLACE => Some(SAME_PLACE_FACTOR),
        lines if lines <= NEARBY => Some(RELATED_PLACE_FACTOR),
        // The numbers of removed lines cannot be compared with those of new ones.
        _ if these.side != those.side => Some(RELATED_PLACE_FACTOR),
        _ => None,
    }
}

/// How far apart two ranges are, which is 0 if they overlap.
fn gap(a: &Lines, b: &Lines) -> u32 {
    a.first.max(b.first).saturating_sub(a.last.min(b.last))
}

fn file_name(place: &Place) -> &str {
    place.path.rsplit('/').next().unwrap_or_default()
}

fn names_file(report: &Report, place: &Place) -> bool {
    let name = file_name(place);
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let has_name = |text: &str| {
        let mut starts = text.match_indices(name).map(|(at, _)| at);
        starts.any(|at| !text[..at].ends_with(is_in_name) && !text[at + name.len()..].starts_with(is_in_name))
    };
    has_name(&report.title) || has_name(&report.body)
}
