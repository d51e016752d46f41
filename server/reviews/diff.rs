//! One file's diff, as numbered lines.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    pub path: String,
    /// A file that was only moved has none.
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub kind: LineKind,
    /// The line's numbers before and after the change, from 1.
    pub old: Option<u32>,
    pub new: Option<u32>,
    /// The line without its marker and its line ending.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    /// The `@@` line that begins a hunk, or a note such as a change of mode. It has no numbers.
    Heading,
    Context,
    Added,
    Removed,
}

/// Which version of a file a line number counts in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Old,
    #[default]
    New,
}

/// Numbers the lines of one file's part of a patch. Whatever is outside its hunks is left out.
pub fn numbered_lines(section: &[&str]) -> Vec<Line> {
    let mut lines = Vec::new();
    // The next line numbers in the old and the new file, once a hunk has begun.
    let mut numbers = None;
    for line in section {
        let take = |number: &mut u32| Some(std::mem::replace(number, number.saturating_add(1)));
        let (kind, old, new) = match (line.chars().next(), &mut numbers) {
            _ if line.starts_with("@@ ") => {
                let start = |at: usize| line.split(' ').nth(at)?.get(1..)?.split(',').next()?.parse::<u32>().ok();
                numbers = start(1).zip(start(2));
                (LineKind::Heading, None, None)
            }
            (Some('+'), Some((_, new))) => (LineKind::Added, None, take(new)),
            (Some('-'), Some((old, _))) => (LineKind::Removed, take(old), None),
            (Some(' '), Some((old, new))) => (LineKind::Context, take(old), take(new)),
            (Some('\\'), Some(_)) => (LineKind::Heading, None, None),
            _ => {
                numbers = None;
                continue;
            }
        };
        let text = if kind == LineKind::Heading { *line } else { &line[1..] };
        lines.push(Line { kind, old, new, text: text.trim_end_matches('\r').to_owned() });
    }
    lines
}

impl Line {
    pub fn heading(text: impl Into<String>) -> Self {
        Self { kind: LineKind::Heading, old: None, new: None, text: text.into() }
    }

    pub fn number(&self, side: Side) -> Option<u32> {
        match side {
            Side::Old => self.old,
            Side::New => self.new,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{LineKind::*, *};
    use crate::model::worktree::sections;

    #[test]
    fn numbers_lines_and_takes_no_content_for_a_header() {
        let patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ fn\n same\n--- gone\n+diff --git a/b b/b\ndiff --git a/c b/c\n";
        let sections = sections(patch);
        let rows: Vec<_> = numbered_lines(&sections[0]).iter().map(|line| (line.kind, line.old, line.new)).collect();
        assert_eq!(sections.len(), 2);
        assert_eq!(
            rows,
            [(Heading, None, None), (Context, Some(7), Some(9)), (Removed, Some(8), None), (Added, None, Some(10))]
        );
    }

    crate::model::mangle::survives!(
        [
            "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1 @@ f\n-a\n+b\n c\n\\ No newline\ndiff --git a/b b/b\nGIT binary patch\nliteral 1\n"
        ],
        |text| sections(text).iter().map(|section| numbered_lines(section).len()).sum::<usize>()
    );
}
