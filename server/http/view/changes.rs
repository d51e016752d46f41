//! Renders the changes in a job's worktree as a diff, with the buttons that apply, review or discard them.

use super::{JobSnapshot, commands::CheckPanel, diff::DiffRow, job_reviews::ReviewLine};
use crate::{
    model::{
        Error, Result, text,
        worktree::{ChangedFile, Changes, DiffReport, Worktree, left_out_warning, sections},
    },
    reviews::diff::{self, Line},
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
    check: Option<CheckPanel>,
    job: String,
    /// The address of the form that starts a review of these changes.
    review_form: String,
    reviews: Vec<ReviewLine>,
}

pub(super) struct Diff {
    tree: String,
    summary: String,
    pub files: Vec<FileDiff>,
    /// How many files have lines that are not shown.
    pub cut: usize,
    left_out: Option<String>,
    /// Sentences about the files that are too large to show, or that git ignores.
    pub omissions: Vec<String>,
    /// Some changed files are too large to be among `files`.
    has_large_files: bool,
}

pub(super) struct FileDiff {
    pub file: ChangedFile,
    pub note: Option<&'static str>,
    pub lines: Vec<Line>,
    pub left_out: usize,
    pub is_open: bool,
}

impl JobChanges {
    pub fn new(snapshot: &JobSnapshot, changes: Option<Result<DiffReport>>, reviews: Vec<ReviewLine>) -> Self {
        let tree = changes.as_ref().and_then(|changes| changes.as_ref().ok()).map(|diff| diff.changes.tree.as_str());
        Self {
            check: snapshot.job.worktree.as_ref().and_then(|worktree| CheckPanel::new(snapshot, worktree, tree)),
            base: snapshot.context.base.clone(),
            url: snapshot.context.url.clone(),
            // A job that an earlier version started as a review links to the job whose changes it read.
            worktree: if snapshot.job.source.review().is_some() { None } else { snapshot.job.worktree.clone() },
            diff: changes.map(|changes| changes.map(Diff::of)),
            job: snapshot.job.id.as_str()[..8].to_owned(),
            review_form: format!(
                "{}/projects/{}/reviews?job={}",
                snapshot.context.base, snapshot.project.id, snapshot.job.id
            ),
            reviews,
        }
    }

    /// Says which of the changes exist only in the worktree, for someone who is about to discard it.
    fn unapplied_warning(&self) -> Option<&'static str> {
        let worktree = self.worktree.as_ref()?;
        let diff = self.diff.as_ref()?.as_ref().ok()?;
        let is_empty = diff.files.is_empty() && !diff.has_large_files;
        if is_empty || worktree.applied.as_ref() == Some(&diff.tree) {
            None
        } else if worktree.has_committed(&diff.tree) && worktree.is_pushed() {
            Some("These changes are in the pull request, but have not been applied to your checkout.")
        } else if worktree.applied.is_some() {
            Some("What has changed since your last apply has not been applied to your checkout.")
        } else {
            Some("These changes have not been applied to your checkout.")
        }
    }

    /// Whether the page says that the worktree holds more than the diff, so whoever discards it has been told.
    fn warns_of_loss(&self) -> bool {
        self.diff.as_ref().is_some_and(|diff| diff.as_ref().map_or(true, |diff| diff.left_out.is_some()))
    }
}

impl Diff {
    pub fn of(report: DiffReport) -> Self {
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
            let mut lines = diff::numbered_lines(&section);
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
