//! The lines of one file that a finding can be anchored to.

use crate::{
    model::text,
    reviews::{
        diff::{FileDiff, LineKind, Side},
        model::Lines,
    },
};
use std::collections::BTreeMap;

/// How much code is stored with a finding: this many lines, of this many characters.
const LINES_KEPT: usize = 12;
const WIDTH_KEPT: usize = 300;

/// The new side has the whole file, and the old side has what the diff shows. Both are in the order of their numbers.
pub struct Source {
    old: Vec<Row>,
    new: Vec<Row>,
}

pub struct Row {
    pub number: u32,
    /// The line's number after the change, unless it is removed.
    new_number: Option<u32>,
    pub is_changed: bool,
    text: String,
    /// The text without its white space.
    pub squeezed: String,
}

impl Source {
    /// Where the two disagree the diff is believed, because one that came with the request may not have been applied.
    pub fn new(text: Option<&str>, diff: Option<&FileDiff>) -> Self {
        let row = |number, new_number, is_changed, text: &str| {
            let text = text.trim_end_matches('\r');
            Row { number, new_number, is_changed, text: text.to_owned(), squeezed: squeeze(text) }
        };
        let mut old = BTreeMap::new();
        let mut new = BTreeMap::new();
        for (number, line) in (1..).zip(text.unwrap_or_default().lines()) {
            new.insert(number, row(number, Some(number), false, line));
        }
        for line in diff.iter().flat_map(|diff| &diff.lines) {
            for (rows, number) in [(&mut old, line.old), (&mut new, line.new)] {
                if let Some(number) = number {
                    rows.insert(number, row(number, line.new, line.kind != LineKind::Context, &line.text));
                }
            }
        }
        Self { old: old.into_values().collect(), new: new.into_values().collect() }
    }

    pub fn rows(&self, side: Side) -> &[Row] {
        match side {
            Side::Old => &self.old,
            Side::New => &self.new,
        }
    }

    /// The lines from `first` to `last`, as far as they exist. Old lines of which none is removed get their new numbers.
    pub fn lines(&self, side: Side, first: u32, last: u32) -> Option<Lines> {
        let rows = self.run(side, first, last);
        if side == Side::New {
            return stored(side, rows);
        }
        self.removed_lines(first, last)
            .or_else(|| self.lines(Side::New, rows.first()?.new_number?, rows.last()?.new_number?))
    }

    /// The old lines from the first removed one in a range to the last.
    pub fn removed_lines(&self, first: u32, last: u32) -> Option<Lines> {
        let rows = self.run(Side::Old, first, last);
        let start = rows.iter().position(|row| row.is_changed)?;
        let end = rows.iter().rposition(|row| row.is_changed)?;
        stored(Side::Old, &rows[start..=end])
    }

    /// The rows from `first` on, up to `last` or to a gap in their numbers.
    fn run(&self, side: Side, first: u32, last: u32) -> &[Row] {
        let rows = self.rows(side);
        let rows = &rows[rows.partition_point(|row| row.number < first)..];
        &rows[..rows.iter().zip(first..=last).take_while(|(row, number)| row.number == *number).count()]
    }
}

fn stored(side: Side, rows: &[Row]) -> Option<Lines> {
    let code = rows.iter().take(LINES_KEPT).map(|row| text::head(&row.text, WIDTH_KEPT)).collect();
    Some(Lines { side, first: rows.first()?.number, last: rows.last()?.number, code })
}

pub fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}
