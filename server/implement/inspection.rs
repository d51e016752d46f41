//! Reads an attempt's worktree with git: what it holds, and what has changed since a review.

use super::{
    attempt::Attempt,
    model::{CheckPlan, Stage},
    test_edits::{self, Edit},
    work::Inspection,
};
use crate::{
    host::{
        git::{Git, worktree},
        off_thread,
    },
    model::{
        Env, Error, Result,
        denied::Access,
        text,
        worktree::{ChangedFile, Changes, DiffReport, Worktree, sections},
    },
    reviews::{change::Note, freeze},
    runtime::project,
};
use std::path::Path;

/// How many lines of edits to tests are kept to show, and how many characters of each.
const TEST_LINES: usize = 8;
const LINE_LIMIT: usize = 160;
/// The most characters of a diff that a judge is shown, and that a later review is shown of a fix.
const JUDGED_DIFF: usize = 100_000;
const FIX_DIFF: usize = 30_000;
const IGNORED_LIMIT: usize = 100;

/// The review that a later one of the same attempt builds on.
pub struct EarlierReview {
    tree: String,
    /// It covered every file, so the next review need not search them again.
    is_complete: bool,
}

impl EarlierReview {
    pub fn of(attempt: &Attempt) -> Option<Self> {
        let step = attempt.conclusive_review_before(i64::MAX)?;
        let Stage::Review { tree, .. } = &step.key.stage else { return None };
        Some(Self { tree: tree.clone(), is_complete: !step.work.review()?.has_gap })
    }
}

pub async fn inspect(worktree: &Worktree, check: Option<&CheckPlan>, env: &Env) -> Result<Inspection> {
    let DiffReport { changes, mut ignored, .. } = worktree::diff(worktree, env).await?;
    let Changes { tree, files, patch, left_out } = changes;
    ignored.truncate(IGNORED_LIMIT);
    let mut inspection = Inspection {
        files: files.len(),
        added: files.iter().filter_map(|file| file.added).sum(),
        removed: files.iter().filter_map(|file| file.removed).sum(),
        tree,
        left_out,
        ignored,
        ..Inspection::default()
    };
    let denied = project::denied_paths(&worktree.origin(), env)?;
    let patch = String::from_utf8_lossy(&patch);
    // The files that are too large for the patch come last, and have no section.
    let mut sections = sections(&patch).into_iter();
    for file in &files {
        let lines = sections.next().unwrap_or_default();
        let is_new = lines.iter().take(3).any(|line| line.starts_with("new file"));
        let old_path = file.renamed_from.as_deref().unwrap_or(&file.path);
        if is_new && looks_secret(&file.path, &lines) {
            inspection.secrets.push(file.path.clone());
        }
        if !is_new && test_edits::is_test_edit(old_path, &lines) {
            inspection.changed_tests.push(old_path.to_owned());
            if denied.denial(Access::Read, &worktree.repo.join(old_path)).is_none() {
                let room = TEST_LINES - inspection.test_edits.len();
                inspection.test_edits.extend(edited_lines(&lines).take(room));
            }
        }
        if let Some(check) = check
            && defines_check(worktree, &inspection.tree, file, check, env).await?
        {
            inspection.check_files.push(file.path.clone());
        }
    }
    Ok(inspection)
}

/// Goes by the rules with which a review withholds a new file. `section` is the file's part of the patch.
fn looks_secret(path: &str, section: &[&str]) -> bool {
    let first_line = edited_lines(section).next().unwrap_or_default();
    freeze::is_secret(Path::new(path)) || freeze::is_private_key(first_line.trim_start_matches('+').as_bytes())
}

fn edited_lines(section: &[&str]) -> impl Iterator<Item = String> {
    let hunks = section.iter().skip_while(|line| !line.starts_with("@@"));
    hunks.filter(|line| line.starts_with(['+', '-'])).map(|line| text::head(line, LINE_LIMIT))
}

async fn defines_check(
    worktree: &Worktree,
    tree: &str,
    file: &ChangedFile,
    check: &CheckPlan,
    env: &Env,
) -> Result<bool> {
    for path in [Some(&file.path), file.renamed_from.as_ref()].into_iter().flatten() {
        let mut before = None;
        let mut after = None;
        if test_edits::is_mixed(path) {
            let git = Git::pinned(&worktree.git_dir, &worktree.path, env)?;
            before = git.line(["cat-file", "blob", &format!("{}:{path}", worktree.base_head)]).await.ok();
            after = git.line(["cat-file", "blob", &format!("{tree}:{path}")]).await.ok();
        }
        if test_edits::defines_check(&Edit { path, before: before.as_deref(), after: after.as_deref() }, check) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails unless the worktree's files are still `tree`.
pub async fn must_hold(worktree: &Worktree, tree: &str, env: &Env) -> Result<()> {
    if worktree::capture(worktree, env).await?.tree == tree {
        return Ok(());
    }
    Err(Error::conflict("The worktree's files were changed after the author's turn."))
}

/// The start of the whole change, without the files that agents may not read.
pub async fn screened_diff(worktree: &Worktree, env: &Env) -> Result<String> {
    screened(worktree, worktree::diff(worktree, env).await?.changes, JUDGED_DIFF, env).await
}

/// Tells a reviewer what the author has done since the `earlier` review. Git may have pruned the tree that it read.
pub async fn changes_since(
    worktree: &Worktree,
    earlier: &EarlierReview,
    tree: &str,
    env: &Env,
) -> Result<Option<Note>> {
    let mut text = "Nothing.".to_owned();
    if earlier.tree != tree {
        let git = Git::pinned(&worktree.git_dir, &worktree.path, env)?;
        let Ok(changes) = worktree::patch_between(&git, &earlier.tree, tree).await else { return Ok(None) };
        text = screened(worktree, changes, FIX_DIFF, env).await?;
    }
    let lead = if text.chars().count() > FIX_DIFF {
        "This is only the start of what has changed since the last review, so read the whole change again:"
    } else if earlier.is_complete {
        "This is what has changed since the last review. Look for faults in it, and for parts of the task that are \
         undone. Do not go looking for new faults in the rest, which has been read:"
    } else {
        "This is what has changed since the last review. That one missed some files, so read the whole change again:"
    };
    Ok(Some(Note { lead: lead.to_owned(), text }))
}

async fn screened(worktree: &Worktree, changes: Changes, limit: usize, env: &Env) -> Result<String> {
    let worktree = worktree.clone();
    let env = env.clone();
    off_thread(move || Ok(text::head(&project::screen_diff(&worktree, &changes, &env)?, limit))).await
}
