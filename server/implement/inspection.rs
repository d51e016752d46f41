//! Reads an attempt's worktree with git: what it holds, and what has changed since a review.

use super::{
    flags::{self, Edit},
    model::CheckPlan,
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
        worktree::{ChangedFile, Changes, Worktree, sections},
    },
    reviews::change::Note,
    runtime::project,
};

/// How many lines of edits to tests are kept to show, and how many characters of each.
const TEST_LINES: usize = 8;
const LINE_LIMIT: usize = 160;
/// The most characters of a diff that a judge is shown, and that a later review is shown of a fix.
const JUDGED_DIFF: usize = 100_000;
const FIX_DIFF: usize = 30_000;

pub async fn inspect(worktree: &Worktree, check: Option<&CheckPlan>, env: &Env) -> Result<Inspection> {
    let Changes { tree, files, patch, left_out } = worktree::diff(worktree, env).await?.changes;
    let mut inspection = Inspection {
        files: files.len(),
        added: files.iter().filter_map(|file| file.added).sum(),
        removed: files.iter().filter_map(|file| file.removed).sum(),
        tree,
        left_out,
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
        if !is_new && flags::is_test_edit(old_path, &lines) {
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
        if flags::is_mixed(path) {
            let git = Git::pinned(&worktree.git_dir, &worktree.path, env)?;
            before = git.line(["cat-file", "blob", &format!("{}:{path}", worktree.base_head)]).await.ok();
            after = git.line(["cat-file", "blob", &format!("{tree}:{path}")]).await.ok();
        }
        if flags::defines_check(&Edit { path, before: before.as_deref(), after: after.as_deref() }, check) {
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

/// Tells a reviewer what the author has done since the `earlier` tree was reviewed. Git may have pruned that tree.
pub async fn changes_since(worktree: &Worktree, earlier: &str, tree: &str, env: &Env) -> Result<Option<Note>> {
    let lead = "What has changed since the last review:".to_owned();
    if earlier == tree {
        return Ok(Some(Note { lead, text: "Nothing.".to_owned() }));
    }
    let git = Git::pinned(&worktree.git_dir, &worktree.path, env)?;
    let Ok(changes) = worktree::patch_between(&git, earlier, tree).await else { return Ok(None) };
    Ok(Some(Note { lead, text: screened(worktree, changes, FIX_DIFF, env).await? }))
}

async fn screened(worktree: &Worktree, changes: Changes, limit: usize, env: &Env) -> Result<String> {
    let worktree = worktree.clone();
    let env = env.clone();
    off_thread(move || Ok(text::head(&project::screen_diff(&worktree, &changes, &env)?, limit))).await
}
