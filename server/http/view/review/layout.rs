//! Decides how much of a review's diff is shown, and where in it each finding stands.

use crate::reviews::{
    change::{ChangedFile, Material},
    diff::Line,
    model::Place,
    summary::{Coverage, Summary},
};
use std::collections::BTreeMap;

const FILES_SHOWN: usize = 1000;
const LINES_SHOWN: usize = 12_000;

/// What is shown of the diff depends on the change alone, so that a page never needs a line that it was not given.
pub struct Layout<'a> {
    pub files: Vec<ShownFile<'a>>,
    /// The findings at each position that has any, as indexes into [`Summary::findings`].
    pub findings: BTreeMap<Position, Vec<usize>>,
}

pub struct ShownFile<'a> {
    pub file: &'a ChangedFile,
    pub coverage: Coverage,
    pub lines: &'a [Line],
    /// How many more lines its diff has.
    pub left_out: usize,
}

/// The fields are indexes into [`Layout::files`] and [`ShownFile::lines`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// Above the diff, for a finding in none of its files.
    Outside,
    /// At the top of a file, for a finding on none of its shown lines.
    File {
        file: usize,
    },
    Line {
        file: usize,
        row: usize,
    },
}

impl<'a> Layout<'a> {
    pub fn of(summary: &Summary<'a>, material: &'a Material) -> Self {
        let mut files = Vec::new();
        let mut budget = LINES_SHOWN;
        let mut changed: Vec<_> = summary.review.config.change.files.iter().zip(&summary.files).collect();
        // A file that has no diff to show goes last.
        changed.sort_by_key(|(file, _)| file.omission.is_some());
        for (file, covered) in changed.into_iter().take(FILES_SHOWN) {
            let all = material.diff_of(&file.path).map_or(&[][..], |diff| &diff.lines);
            let (lines, rest) = all.split_at(all.len().min(budget));
            budget -= lines.len();
            files.push(ShownFile { file, coverage: covered.coverage, lines, left_out: rest.len() });
        }
        let mut findings: BTreeMap<Position, Vec<usize>> = BTreeMap::new();
        for (index, finding) in summary.findings.iter().enumerate() {
            findings.entry(Position::of(finding.place(), &files)).or_default().push(index);
        }
        Self { files, findings }
    }

    /// The findings anywhere in one file.
    pub fn findings_in(&self, file: usize) -> impl Iterator<Item = usize> {
        let in_file = self.findings.iter().filter(move |(position, _)| position.file() == Some(file));
        in_file.flat_map(|(_, findings)| findings.iter().copied())
    }
}

impl Position {
    /// A finding stands under the last of its lines that is shown.
    fn of(place: Option<&Place>, files: &[ShownFile]) -> Self {
        let Some(place) = place else { return Self::Outside };
        let Some(file) = files.iter().position(|shown| shown.file.path == place.path) else { return Self::Outside };
        let Some(lines) = &place.lines else { return Self::File { file } };
        match files[file].lines.iter().rposition(|line| lines.include(line)) {
            Some(row) => Self::Line { file, row },
            None => Self::File { file },
        }
    }

    pub fn file(self) -> Option<usize> {
        match self {
            Self::Outside => None,
            Self::File { file } | Self::Line { file, .. } => Some(file),
        }
    }

    /// The id of the element that the findings at this position stand after.
    pub fn anchor(self) -> String {
        match self {
            Self::Outside => "diff-start".to_owned(),
            Self::File { file } => format!("head-{file}"),
            Self::Line { file, row } => format!("line-{file}-{row}"),
        }
    }

    /// The id of the element that holds the findings at this position.
    pub fn id(self) -> String {
        format!("after-{}", self.anchor())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reviews::{
        change::ChangeKind,
        diff::{LineKind, Side},
        model::Lines,
    };

    #[test]
    fn a_finding_stands_under_the_last_of_its_lines_that_is_shown() {
        let line = |kind, old, new| Line { kind, old, new, text: String::new() };
        let lines = [
            line(LineKind::Heading, None, None),
            line(LineKind::Context, Some(7), Some(7)),
            line(LineKind::Removed, Some(8), None),
            line(LineKind::Added, None, Some(8)),
        ];
        let kind = ChangeKind::Modified;
        let file = ChangedFile { path: "a".into(), kind, renamed_from: None, added: 1, removed: 1, omission: None };
        let files = [ShownFile { file: &file, coverage: Coverage::Reviewed(1), lines: &lines, left_out: 0 }];
        let cases = [
            ("a", Side::New, 7, 7, Position::Line { file: 0, row: 1 }),
            ("a", Side::New, 2, 40, Position::Line { file: 0, row: 3 }),
            ("a", Side::Old, 8, 8, Position::Line { file: 0, row: 2 }),
            ("a", Side::New, 9, 12, Position::File { file: 0 }),
            ("b", Side::New, 7, 7, Position::Outside),
        ];
        for (path, side, first, last, expected) in cases {
            let place = Place { path: path.into(), lines: Some(Lines { side, first, last, code: Vec::new() }) };
            assert_eq!(Position::of(Some(&place), &files), expected, "{place:?}");
        }
    }
}
