//! Recognises the findings of earlier reviews. A false match would hide a real fault behind a dismissal, so this asks for
//! more than the merge does.

use super::{SAME_PLACE, gap, words::Likeness};
use crate::reviews::model::{Lines, Place, Report, Severity};
use std::{cmp::Reverse, ops::Range};

/// The least likeness of two reports on the same code, and of two that have no code to compare.
const THRESHOLD_ON_SAME_CODE: f64 = 0.2;
const THRESHOLD_WITHOUT_CODE: f64 = 0.6;
/// A line with fewer letters and digits, such as `} else {`, is found in too many places to identify one.
const DISTINCTIVE_LINE: usize = 10;

/// For each finding of a review, the indexes of the findings of earlier reviews that are the same fault. A finding is
/// given as its reports. Lines may have moved in between, and other reviewers may have used other words.
pub fn recognise(current: &[Vec<&Report>], earlier: &[Vec<&Report>]) -> Vec<Vec<usize>> {
    let mut recognised = vec![Vec::new(); current.len()];
    if earlier.is_empty() {
        return recognised;
    }
    let mut reports: Vec<&Report> = Vec::new();
    let mut spans: Vec<Range<usize>> = Vec::new();
    for finding in current.iter().chain(earlier) {
        spans.push(reports.len()..reports.len() + finding.len());
        reports.extend(finding);
    }
    let likeness = Likeness::of(&reports);
    let (current_spans, earlier_spans) = spans.split_at(current.len());

    for (earlier_index, earlier_span) in earlier_spans.iter().enumerate() {
        let mut matches = Vec::new();
        for (finding, span) in current_spans.iter().enumerate() {
            for now in span.clone() {
                for then in earlier_span.clone() {
                    matches.extend(Match::of(finding, reports[now], reports[then], likeness.between(now, then)));
                }
            }
        }
        // An earlier finding was at one place. The same mistake at a second place is a new finding.
        let Some(best) = matches.iter().max_by_key(|it| it.rank) else { continue };
        for found in matches.iter().filter(|it| is_same_place(it.place, best.place)) {
            if recognised[found.finding].last() != Some(&earlier_index) {
                recognised[found.finding].push(earlier_index);
            }
        }
    }
    recognised
}

/// A report of a current finding that repeats an earlier report.
struct Match<'a> {
    finding: usize,
    place: Option<&'a Place>,
    rank: Rank,
}

/// The fields are in their order of importance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_in_same_file: bool,
    likeness_percent: u32,
    lines_moved: Reverse<u32>,
}

impl<'a> Match<'a> {
    fn of(finding: usize, now: &'a Report, then: &Report, likeness: f64) -> Option<Self> {
        // The dismissal of a nit must not hide a grave fault on the same line.
        let is_far_graver = then.severity == Severity::Low && now.severity == Severity::High;
        if likeness < THRESHOLD_ON_SAME_CODE || is_far_graver && likeness < THRESHOLD_WITHOUT_CODE {
            return None;
        }
        let is_in_same_file = path_of(now) == path_of(then);
        let mut lines_moved = u32::MAX;
        let is_match = match (lines_of(now), lines_of(then)) {
            (Some(these), Some(those)) => {
                lines_moved = these.first.abs_diff(those.first);
                is_same_code(these, those, is_in_same_file)
            }
            _ => is_in_same_file && likeness >= THRESHOLD_WITHOUT_CODE,
        };
        let likeness_percent = (likeness * 100.0).round() as u32;
        let rank = Rank { is_in_same_file, likeness_percent, lines_moved: Reverse(lines_moved) };
        is_match.then_some(Self { finding, place: now.place.as_ref(), rank })
    }
}

/// Whether one range of code holds the other, white space aside. Code that has been edited is not the same.
fn is_same_code(a: &Lines, b: &Lines, is_in_same_file: bool) -> bool {
    let squeezed = |lines: &Lines| -> Vec<String> {
        lines.code.iter().map(|line| line.split_whitespace().collect()).filter(|it: &String| !it.is_empty()).collect()
    };
    let these = squeezed(a);
    let those = squeezed(b);
    let is_distinctive = |line: &String| line.chars().filter(|c| c.is_alphanumeric()).count() >= DISTINCTIVE_LINE;
    if these == those {
        return is_in_same_file || these.iter().any(is_distinctive);
    }
    let is_within = |part: &[String], whole: &[String]| {
        part.iter().any(is_distinctive) && whole.windows(part.len()).any(|lines| lines == part)
    };
    is_in_same_file && (is_within(&these, &those) || is_within(&those, &these))
}

fn is_same_place(a: Option<&Place>, b: Option<&Place>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a == b };
    match (&a.lines, &b.lines) {
        (Some(these), Some(those)) => a.path == b.path && gap(these, those) <= SAME_PLACE,
        _ => a.path == b.path,
    }
}

/// The file of a report, even if it is one that does not exist.
fn path_of(report: &Report) -> Option<&str> {
    match &report.place {
        Some(place) => Some(&place.path),
        None => report.claimed_place.as_ref()?.split(':').next(),
    }
}

fn lines_of(report: &Report) -> Option<&Lines> {
    report.place.as_ref()?.lines.as_ref()
}
