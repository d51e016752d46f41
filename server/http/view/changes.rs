//! Renders the changes in a job's worktree as a diff, with the buttons that apply, review or discard them.

use super::{JobSnapshot, reviews::ReviewLine};
use crate::model::{
    Error, Result, text,
    worktree::{ChangedFile, Changes, DiffReport, Worktree, left_out_warning, sections},
};
use askama::Template;

const FILES_SHOWN: usize = 1000;
/// With more files than this, each begins folded.
const FILES_UNFOLDED: usize = 15;
const LINES_PER_FILE: usize = 1500;
const LINES_SHOWN: usize = 6000;

#[derive(Template)]
#[template(path = "parts/changes.html")]
pub struct JobChanges {
    base: String,
    url: String,
    worktree: Option<Worktree>,
    /// There is no diff while an agent is at work in the worktree.
    diff: Option<Result<Diff, Error>>,
    job: String,
    reviewers: Vec<String>,
    reviews: Vec<ReviewLine>,
}

struct Diff {
    tree: String,
    summary: String,
    files: Vec<FileDiff>,
    /// How many files have lines that are not shown.
    cut: usize,
    left_out: Option<String>,
    /// Sentences about the files that are too large to show, or that git ignores.
    omissions: Vec<String>,
    /// Some changed files are too large to be among `files`.
    has_large_files: bool,
}

struct FileDiff {
    file: ChangedFile,
    note: Option<&'static str>,
    lines: Vec<Line>,
    left_out: usize,
    is_open: bool,
}

#[derive(Debug, PartialEq)]
struct Line {
    /// The line's CSS class: `hunk`, `added`, `removed` or `same`.
    kind: &'static str,
    old: Option<u64>,
    new: Option<u64>,
    text: String,
}

impl JobChanges {
    pub fn new(snapshot: &JobSnapshot, changes: Option<Result<DiffReport>>, reviewers: Vec<String>) -> Self {
        let tree = changes.as_ref().and_then(|changes| changes.as_ref().ok()).map(|diff| diff.changes.tree.as_str());
        let reviews = ReviewLine::all(snapshot, tree);
        Self {
            base: snapshot.context.base.clone(),
            url: snapshot.context.url.clone(),
            // A review links to the job whose changes it read.
            worktree: if snapshot.job.source.review().is_some() { None } else { snapshot.job.worktree.clone() },
            diff: changes.map(|changes| changes.map(Diff::of)),
            job: snapshot.job.id.as_str()[..8].to_owned(),
            reviewers,
            reviews,
        }
    }

    /// Whether the page says that the worktree holds more than the diff, so whoever discards it has been told.
    fn warns_of_loss(&self) -> bool {
        self.diff.as_ref().is_some_and(|diff| diff.as_ref().map_or(true, |diff| diff.left_out.is_some()))
    }
}

impl Diff {
    fn of(report: DiffReport) -> Self {
        let omissions = report.omissions();
        let DiffReport { changes: Changes { tree, files, patch, left_out }, too_large, .. } = report;
        let total = |count: fn(&ChangedFile) -> Option<u64>| files.iter().filter_map(count).sum::<u64>();
        let summary = format!(
            "{} · +{} −{}",
            text::count(files.len(), "file"),
            total(|file| file.added),
            total(|file| file.removed)
        );
        let patch = String::from_utf8_lossy(&patch);
        let mut budget = LINES_SHOWN;
        let count = files.len();
        let shown = |(file, section): (ChangedFile, Vec<&str>)| {
            let note = note(&file, &section);
            let mut lines = lines(&section);
            let left_out = lines.len().saturating_sub(budget.min(LINES_PER_FILE));
            lines.truncate(lines.len() - left_out);
            budget -= lines.len();
            FileDiff { is_open: count <= FILES_UNFOLDED && left_out == 0, file, note, lines, left_out }
        };
        let files: Vec<_> = files.into_iter().zip(sections(&patch)).take(FILES_SHOWN).map(shown).collect();
        Self {
            tree,
            summary,
            cut: count - too_large.len() - files.iter().filter(|file| file.left_out == 0).count(),
            left_out: if left_out.is_empty() { None } else { Some(left_out_warning(&left_out)) },
            omissions,
            has_large_files: !too_large.is_empty(),
            files,
        }
    }
}

fn note(file: &ChangedFile, section: &[&str]) -> Option<&'static str> {
    let says = |start: &str| section.iter().any(|line| line.starts_with(start));
    let ends_in_cr = |sign: char| section.iter().any(|line| line.starts_with(sign) && line.ends_with('\r'));
    let notes = [
        (says("new file mode 120000"), "a link"),
        (file.added.is_none(), "binary"),
        (says("new file mode 100755"), "new, executable"),
        (says("new file"), "new"),
        (says("deleted file"), "deleted"),
        (says("new mode"), "mode changed"),
        (file.added > Some(0) && file.removed > Some(0) && ends_in_cr('-') != ends_in_cr('+'), "line endings changed"),
    ];
    notes.into_iter().find(|(applies, _)| *applies).map(|(_, note)| note)
}

fn lines(section: &[&str]) -> Vec<Line> {
    let mut lines = Vec::new();
    // The next line numbers in the old and the new file, once a hunk has begun.
    let mut numbers = None;
    for line in section {
        let take = |number: &mut u64| Some(std::mem::replace(number, *number + 1));
        let (kind, old, new) = match (line.chars().next(), &mut numbers) {
            _ if line.starts_with("@@ ") => {
                let start = |at: usize| line.split(' ').nth(at)?.get(1..)?.split(',').next()?.parse::<u64>().ok();
                numbers = start(1).zip(start(2));
                ("hunk", None, None)
            }
            (Some('+'), Some((_, new))) => ("added", None, take(new)),
            (Some('-'), Some((old, _))) => ("removed", take(old), None),
            (Some(' '), Some((old, new))) => ("same", take(old), take(new)),
            (Some('\\'), Some(_)) => ("hunk", None, None),
            _ => {
                numbers = None;
                continue;
            }
        };
        lines.push(Line { kind, old, new, text: text::head(line.trim_end_matches('\r'), 2000) });
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_lines_and_takes_no_content_for_a_header() {
        let patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ fn\n same\n--- gone\n+diff --git a/b b/b\ndiff --git a/c b/c\n";
        let sections = sections(patch);
        let rows: Vec<_> = lines(&sections[0]).iter().map(|line| (line.kind, line.old, line.new)).collect();
        assert_eq!(sections.len(), 2);
        assert_eq!(
            rows,
            [("hunk", None, None), ("same", Some(7), Some(9)), ("removed", Some(8), None), ("added", None, Some(10))]
        );
    }

    crate::model::mangle::survives!(
        [
            "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1 @@ f\n-a\n+b\n c\n\\ No newline\ndiff --git a/b b/b\nGIT binary patch\nliteral 1\n"
        ],
        |text| crate::model::worktree::sections(text).iter().map(|section| lines(section).len()).sum::<usize>()
    );
}
