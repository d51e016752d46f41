//! Tells an agent what the jobs before it did: the changes in their worktree, and why the last one stopped.

use super::{Jobs, model::Job};
use crate::{
    host::{
        git::{self, Git, trees},
        off_thread,
    },
    model::{
        Env, Result, text,
        worktree::{ChangedFile, DiffReport, Worktree},
    },
    runtime::project,
};
use std::path::{Path, PathBuf};

/// An agent is given this many characters of a diff. It can read the rest in the files.
const DIFF_LIMIT: usize = 40_000;
const FILES_LISTED: usize = 200;
const ERROR_LIMIT: usize = 1000;

impl Jobs {
    /// The base commit, the changed files and the start of the diff, in Markdown. The contents of the files that the
    /// project denies to agents are left out.
    pub async fn describe_changes(&self, worktree: &Worktree, env: &Env) -> Result<String> {
        let DiffReport { changes, .. } = git::worktree::diff(worktree, env).await?;
        let base = &worktree.base_head;
        if changes.files.is_empty() {
            return Ok(format!("This worktree began at commit {base}, and no file has changed since."));
        }
        let files = file_list(changes.files.iter().map(file_line).collect());
        let worktree = worktree.clone();
        let env = env.clone();
        let diff = off_thread(move || project::screen_diff(&worktree, &changes, &env)).await?;
        let diff = bounded_diff(&diff);
        Ok(format!("This worktree began at commit {base}. These files have changed since:\n\n{files}\n\n{diff}"))
    }
}

/// As [`Jobs::describe_changes`], for work in the user's own checkout since the commit `base`. It changes nothing there.
pub(super) async fn describe_checkout(cwd: &Path, base: &str, env: &Env) -> Result<String> {
    let top = git::checkout(cwd).unwrap_or(cwd);
    let git = Git::new(top, env)?.untrusted().await?;
    let listing = git.run(["diff-index", "-z", "--numstat", "--no-renames", "--ignore-submodules", base]).await?;
    let paths = trees::records(&listing).filter_map(|record| record.splitn(3, |byte| *byte == b'\t').nth(2));
    let tracked: Vec<PathBuf> = paths.map(trees::to_path).collect();
    let listing = git.run(["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    let untracked: Vec<PathBuf> = trees::records(&listing).map(trees::to_path).collect();
    if tracked.is_empty() && untracked.is_empty() {
        return Ok(format!("The task began at commit {base}, and no file has changed since."));
    }
    let names = trees::displayed(tracked.iter().chain(&untracked));
    let mut description = format!(
        "These files differ from commit {base}, at which the task began. Some of that may be the user's own work, which \
         must be kept.\n\n{}",
        file_list(names.iter().map(|name| format!("- {}", text::visible(name))).collect())
    );
    let shown = {
        let mut shown = tracked;
        shown.truncate(FILES_LISTED);
        let top = top.to_owned();
        let cwd = cwd.to_owned();
        let env = env.clone();
        off_thread(move || {
            shown.retain(|path| project::check_readable([&*top.join(path)], &cwd, &env).is_ok());
            Ok(shown)
        })
        .await?
    };
    if !shown.is_empty() {
        let diff = match git.run_on(["diff-index", "--patch", "--no-renames", base], &shown).await {
            Ok(patch) => bounded_diff(&String::from_utf8_lossy(&patch)),
            Err(error) => format!("Their diff could not be read. {}", error.message),
        };
        description.extend(["\n\n", &diff]);
    }
    Ok(description)
}

/// Why the job did not succeed and what its check printed, as paragraphs. There are none for a job that went well.
pub(super) fn setbacks(job: &Job) -> Vec<String> {
    let mut paragraphs = Vec::new();
    if let Some(error) = job.turn().failure() {
        let cause = text::head(&error.message, ERROR_LIMIT);
        paragraphs.push(format!("The last attempt stopped early:\n\n{}", text::quoted(&cause).trim_end()));
    }
    if let Some(check) = job.latest_check()
        && check.run.has_found_fault()
    {
        paragraphs.push(format!("Convene ran the check on that work. Make it pass.\n\n{}", check.for_agent()));
    }
    paragraphs
}

fn file_list(mut lines: Vec<String>) -> String {
    if lines.len() > FILES_LISTED {
        let others = lines.split_off(FILES_LISTED).len();
        lines.push(format!("- and {}", text::count(others, "other file")));
    }
    lines.join("\n")
}

fn bounded_diff(diff: &str) -> String {
    let shown = text::head(diff, DIFF_LIMIT);
    let note = if shown == diff { "" } else { "\n\nThe diff is cut off here. Read the files for the rest." };
    fenced_diff(&shown) + note
}

fn file_line(file: &ChangedFile) -> String {
    let mut line = format!("- {}", text::visible(&file.path));
    if let Some(earlier) = &file.renamed_from {
        line += &format!(", renamed from {}", text::visible(earlier));
    }
    if let (Some(added), Some(removed)) = (file.added, file.removed) {
        line += &format!(" (+{added} -{removed})");
    }
    line
}

/// The fence is longer than any run of backticks in the diff, so that no file's text can close it.
fn fenced_diff(diff: &str) -> String {
    let longest = diff.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{}\n{fence}", diff.trim_end().replace('\0', ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_text_cannot_close_the_fence() {
        assert_eq!(fenced_diff("+a\n"), "```diff\n+a\n```");
        assert_eq!(fenced_diff(" ```\n+a"), "````diff\n ```\n+a\n````");
    }
}
