//! Tells an agent what the jobs before it did: the changes in their worktree, and why the last one stopped.

use super::{Jobs, model::Job};
use crate::{
    host::{git, off_thread},
    model::{
        Env, Result, text,
        worktree::{ChangedFile, DiffReport, Worktree},
    },
    runtime::project,
};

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
        let mut files: Vec<String> = changes.files.iter().take(FILES_LISTED).map(file_line).collect();
        if changes.files.len() > FILES_LISTED {
            files.push(format!("- and {}", text::count(changes.files.len() - FILES_LISTED, "other file")));
        }
        let mut parts =
            vec![format!("This worktree began at commit {base}. These files have changed since:"), files.join("\n")];
        let worktree = worktree.clone();
        let env = env.clone();
        let diff = off_thread(move || project::screen_diff(&worktree, &changes, &env)).await?;
        let shown = text::head(&diff, DIFF_LIMIT);
        parts.push(fenced_diff(&shown));
        if shown != diff {
            parts.push("The diff is cut off here. Read the files for the rest.".into());
        }
        Ok(parts.join("\n\n"))
    }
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
