//! Finds where in GitHub's diff a comment can go. GitHub refuses a whole review if one comment is outside its hunks.

use crate::reviews::{diff::Side, model::Lines};
use serde::{Deserialize, Serialize};

/// One file of a pull request, as GitHub lists it.
#[derive(Deserialize)]
pub struct PullFile {
    pub filename: String,
    /// GitHub leaves it out for a binary file and a large one.
    pub patch: Option<String>,
}

/// The lines that a comment is on, in the fields of GitHub's API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub line: u32,
    pub side: DiffSide,
    /// GitHub refuses a start that is not before `line`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_side: Option<DiffSide>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum DiffSide {
    Left,
    Right,
}

/// The lines of one hunk that can take a comment.
#[derive(Default)]
struct Hunk<'a> {
    removed: Vec<Row<'a>>,
    /// The added and the unchanged lines.
    kept: Vec<Row<'a>>,
}

struct Row<'a> {
    number: u32,
    text: &'a str,
}

impl PullFile {
    /// Where a comment on `lines` goes: on as many of them as lie in one hunk, if any do.
    pub fn anchor(&self, lines: &Lines) -> Option<Anchor> {
        let hunks = self.hunks();
        match lines.side {
            Side::New => hunks.iter().find_map(|hunk| {
                let is_wanted = |row: &&Row| (lines.first..=lines.last).contains(&row.number);
                let rows: Vec<&Row> = hunk.kept.iter().filter(is_wanted).collect();
                Some(Anchor::new(DiffSide::Right, rows.first()?.number, rows.last()?.number))
            }),
            Side::Old => anchor_removed(&hunks, lines),
        }
    }

    /// Whether `code` can be offered as a suggestion, which one click commits in place of the commented lines.
    pub fn is_replaced_by(&self, lines: &Lines, code: &str) -> bool {
        let exact = Anchor::new(DiffSide::Right, lines.first, lines.last);
        if self.anchor(lines) != Some(exact) {
            return false;
        }
        let hunks = self.hunks();
        let text_at = |number: u32| {
            hunks.iter().flat_map(|hunk| &hunk.kept).find(|row| row.number == number).map(|row| row.text.trim_end())
        };
        let old: Vec<&str> = (lines.first..=lines.last).filter_map(text_at).collect();
        let new: Vec<&str> = code.lines().map(str::trim_end).collect();
        let (Some(old_first), Some(new_first)) = (old.first(), new.first()) else { return false };
        // Models often drop the first line's indentation, or rewrite more lines than they name.
        let is_indented_alike = indentation(old_first) == indentation(new_first);
        let is_repeated = |neighbour: Option<&str>| {
            neighbour.is_some_and(|text| !text.is_empty() && new.contains(&text) && !old.contains(&text))
        };
        let before = text_at(lines.first.saturating_sub(1));
        let after = text_at(lines.last.saturating_add(1));
        new != old && is_indented_alike && !is_repeated(before) && !is_repeated(after)
    }

    fn hunks(&self) -> Vec<Hunk<'_>> {
        let mut hunks: Vec<Hunk> = Vec::new();
        let mut old = 0;
        let mut new = 0;
        for line in self.patch.as_deref().unwrap_or_default().lines() {
            if line.starts_with("@@") {
                let (Some(old_start), Some(new_start)) = (start_after(line, " -"), start_after(line, " +")) else {
                    break;
                };
                old = old_start;
                new = new_start;
                hunks.push(Hunk::default());
                continue;
            }
            let (Some(hunk), Some((sign, text))) = (hunks.last_mut(), line.split_at_checked(1)) else { continue };
            match sign {
                "-" => hunk.removed.push(Row { number: old, text }),
                "+" | " " => hunk.kept.push(Row { number: new, text }),
                _ => continue,
            }
            old = old.saturating_add(u32::from(sign != "+"));
            new = new.saturating_add(u32::from(sign != "-"));
        }
        hunks
    }
}

/// The pull request may have another base than the review, so a removed line is known by its text.
fn anchor_removed(hunks: &[Hunk], lines: &Lines) -> Option<Anchor> {
    let removed: Vec<&Row> = hunks.iter().flat_map(|hunk| &hunk.removed).collect();
    let first_text = lines.code.first()?;
    let matches: Vec<usize> = (0..removed.len()).filter(|index| is_same(removed[*index].text, first_text)).collect();
    let start = match matches[..] {
        [only] => only,
        _ => *matches.iter().find(|index| removed[**index].number == lines.first)?,
    };
    let first = removed[start].number;
    let mut last = first;
    // Removed lines with consecutive numbers are always in one hunk.
    for (row, text) in removed[start..].iter().zip(&lines.code).skip(1) {
        if row.number != last.saturating_add(1) || !is_same(row.text, text) {
            break;
        }
        last = row.number;
    }
    Some(Anchor::new(DiffSide::Left, first, last))
}

/// A finding keeps only the start of a long line.
fn is_same(line: &str, kept: &str) -> bool {
    line.trim_end() == kept.trim_end() || kept.strip_suffix('…').is_some_and(|start| line.starts_with(start))
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// Reads one side's first line number from a heading such as `@@ -3,7 +3,8 @@`.
fn start_after(heading: &str, sign: &str) -> Option<u32> {
    heading.split_once(sign)?.1.split([',', ' ']).next()?.parse().ok()
}

impl Anchor {
    fn new(side: DiffSide, first: u32, last: u32) -> Self {
        let is_range = first < last;
        Self { line: last, side, start_line: is_range.then_some(first), start_side: is_range.then_some(side) }
    }
}

#[cfg(test)]
mod tests {
    use super::{DiffSide::*, *};

    const PATCH: &str = "@@ -2,4 +2,4 @@ fn a(b: -1 +9) {\n   two\n-  gone\n-  twice\n+  three\r\n+  four\n }\n\
                         @@ -20,2 +20,2 @@\n twenty\n-  twice\n\\ No newline at end of file\n+last";

    fn file() -> PullFile {
        PullFile { filename: "a".into(), patch: Some(PATCH.into()) }
    }

    fn lines(side: Side, first: u32, last: u32, code: &[&str]) -> Lines {
        Lines { side, first, last, code: code.iter().map(|text| (*text).to_owned()).collect() }
    }

    #[test]
    fn a_comment_stays_inside_one_hunk() {
        for (first, last, expected) in [
            (3, 3, Some((3, 3))),
            (2, 5, Some((2, 5))),
            (1, 3, Some((2, 3))),
            (5, 21, Some((5, 5))),
            (21, 30, Some((21, 21))),
            (1, 1, None),
            (6, 19, None),
            (22, 22, None),
        ] {
            let expected = expected.map(|(first, last)| Anchor::new(Right, first, last));
            assert_eq!(file().anchor(&lines(Side::New, first, last, &[])), expected, "{first} to {last}");
        }
        assert_eq!(PullFile { patch: None, ..file() }.anchor(&lines(Side::New, 3, 3, &[])), None);
    }

    #[test]
    fn a_removed_line_is_found_by_its_text() {
        for (first, code, expected) in [
            (3, &["  gone", "  twice", "}"][..], Some((3, 4))),
            (9, &["  gone"], Some((3, 3))),
            (9, &["  go…"], Some((3, 3))),
            (21, &["  twice"], Some((21, 21))),
            (4, &["  twice", "  twice"], Some((4, 4))),
            (9, &["  twice"], None),
            (3, &["only the review's base has this"], None),
        ] {
            let expected = expected.map(|(first, last)| Anchor::new(Left, first, last));
            assert_eq!(file().anchor(&lines(Side::Old, first, first + 2, code)), expected, "{code:?}");
        }
    }

    #[test]
    fn a_suggestion_must_replace_just_the_commented_lines() {
        for (first, last, code, expected) in [
            (3, 3, "  3", true),
            (3, 4, "  3\n  3.5\n  4\n", true),
            (3, 3, "  three", false),
            (3, 3, "3", false),
            (4, 4, "  4\n}", false),
            (3, 3, "  two\n  3", false),
            (4, 6, "  4", false),
            (3, 3, "", false),
        ] {
            assert_eq!(file().is_replaced_by(&lines(Side::New, first, last, &[]), code), expected, "{code}");
        }
        assert!(!file().is_replaced_by(&lines(Side::Old, 3, 3, &["  gone"]), "  back"));
    }

    crate::model::mangle::survives!([PATCH], |patch| {
        PullFile { patch: Some(patch.into()), ..file() }.is_replaced_by(&lines(Side::New, 3, 4, &[]), "  3")
    });
}
