//! Finds the code that a reviewer has quoted, however loosely it was copied.

use super::{
    Claimed,
    source::{Row, Source, squeeze},
};
use crate::reviews::{diff::Side, model::Lines};
use regex::Regex;
use std::{cmp::Reverse, sync::LazyLock};

/// Limits on the work for one quote: its lines that are compared, and the rows that are tried as its start.
const MAX_LINES: usize = 60;
const MAX_STARTS: usize = 100;
/// How many rows a quote may leave out silently, and how many with an ellipsis.
const SMALL_GAP: usize = 2;
const LARGE_GAP: usize = 100;

/// What tools and diffs put before a line: `12:`, `12 |`, `12→`, or the two numbers and the marker of the prompt's diff.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:L?[0-9]+(?:\s*[:|→]|\s+[0-9]+\s|\s))?\s*([+>-])?").expect("the pattern is valid")
});

pub struct Quote {
    lines: Vec<QuotedLine>,
}

struct QuotedLine {
    /// The line as it was written, and without its prefix. Neither has white space.
    written: String,
    bare: String,
    marker: Option<char>,
    /// How many rows may come between the line before and this one.
    gap: usize,
}

/// Some rows that a quote matches.
pub struct Match {
    pub fit: Fit,
    side: Side,
    first: u32,
    last: u32,
}

/// How well a quote matches. The fields are in their order of importance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    characters: usize,
    is_where_claimed: bool,
    is_changed: bool,
    is_whole_lines: bool,
}

impl Quote {
    /// Gives nothing for a quote such as `}`, which says too little to move a finding.
    pub fn parse(quote: &str) -> Option<Self> {
        let mut lines = Vec::new();
        let mut gap = SMALL_GAP;
        for line in quote.lines().filter(|line| !line.starts_with("@@")).take(MAX_LINES) {
            let prefix = PREFIX.captures(line)?;
            let marker = prefix.get(1).and_then(|marker| marker.as_str().chars().next());
            let comparable = |text: &str| squeeze(text).replace('…', "...");
            let bare = comparable(line[prefix[0].len()..].trim().trim_matches('`'));
            if bare.contains("...") && !bare.contains(char::is_alphanumeric) {
                gap = LARGE_GAP;
            } else if !bare.is_empty() {
                lines.push(QuotedLine { written: comparable(line), bare, marker, gap });
                gap = SMALL_GAP;
            }
        }
        // A quote of both sides of a diff is about the new one.
        if lines.iter().any(|line| line.marker == Some('+')) {
            lines.retain(|line| line.marker != Some('-'));
        }
        let letters = lines.iter().flat_map(|line| line.bare.chars()).filter(|c| c.is_alphanumeric());
        if letters.count() < 2 { None } else { Some(Self { lines }) }
    }

    /// The best match that has at least half of the quote. Of equal ones, it is the nearest to the claimed line.
    pub fn find(&self, source: &Source, claimed: Option<Claimed>) -> Option<Match> {
        let distance = |number: u32| number.abs_diff(claimed.map_or(0, |claimed| claimed.first));
        let mut matches = Vec::new();
        for side in [Side::Old, Side::New] {
            let rows = source.rows(side);
            // The first lines of the quote may be miscopied, so the next ones are tried as its start too.
            for (skipped, line) in self.lines.iter().enumerate().take(3) {
                let mut starts: Vec<usize> = (0..rows.len()).filter(|at| line.is_in(&rows[*at])).collect();
                starts.sort_by_key(|at| distance(rows[*at].number));
                let nearest = starts.iter().take(MAX_STARTS);
                let changed = starts.iter().skip(MAX_STARTS).filter(|at| rows[**at].is_changed).take(MAX_STARTS);
                for start in nearest.chain(changed) {
                    matches.push(follow(&self.lines[skipped..], &rows[*start..], side, claimed));
                }
            }
        }
        let characters: usize = self.lines.iter().map(|line| line.bare.len()).sum();
        matches.retain(|it| 2 * it.fit.characters >= characters && (it.side == Side::New || it.fit.is_changed));
        matches.into_iter().max_by_key(|it| (it.fit, it.side == Side::New, Reverse(distance(it.first))))
    }
}

/// Matches `lines` against `rows` in order, given that the first of each match.
fn follow(lines: &[QuotedLine], rows: &[Row], side: Side, claimed: Option<Claimed>) -> Match {
    let mut fit = Fit { characters: 0, is_where_claimed: false, is_changed: false, is_whole_lines: true };
    let mut next = 0;
    for line in lines {
        let ahead = (next..rows.len()).filter(|at| !rows[*at].squeezed.is_empty());
        let Some(at) = ahead.take(line.gap + 1).find(|at| line.is_in(&rows[*at])) else { continue };
        fit.characters += line.bare.len();
        fit.is_changed |= rows[at].is_changed;
        fit.is_whole_lines &= rows[at].squeezed == line.bare || rows[at].squeezed == line.written;
        next = at + 1;
    }
    let first = rows[0].number;
    let last = rows[next.saturating_sub(1)].number;
    fit.is_where_claimed = claimed.is_some_and(|claimed| claimed.first <= last && first <= claimed.last);
    Match { fit, side, first, last }
}

impl QuotedLine {
    /// Whether the row has each piece of the line that its ellipses leave, in order.
    fn is_in(&self, row: &Row) -> bool {
        let mut rest = row.squeezed.as_str();
        for piece in self.bare.split("...") {
            match rest.split_once(piece) {
                Some((_, after)) => rest = after,
                None => return false,
            }
        }
        true
    }
}

impl Match {
    /// The reviewer's own range stands if the quote is inside it, because a suggestion replaces that range.
    pub fn lines(&self, source: &Source, claimed: Option<Claimed>) -> Option<Lines> {
        let around = claimed.filter(|claimed| claimed.first <= self.first && self.last <= claimed.last);
        around
            .and_then(|claimed| source.lines(self.side, claimed.first, claimed.last))
            .or_else(|| source.lines(self.side, self.first, self.last))
    }
}
