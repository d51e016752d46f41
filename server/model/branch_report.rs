//! What came of committing a worktree's work, or of asking for its pull request.

use super::{
    branch::{HeldPush, OpenedPullRequest},
    check::Check,
    text,
    worktree::list,
};
use serde::{Deserialize, Serialize};

pub const NO_HOOKS: &str = "No git hook ran, since an agent may have edited them.";

/// The outcome of committing a worktree's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitReport {
    pub branch: String,
    /// The tip of the branch, whether or not it is new. It is `None` if the branch has no work of the job's.
    pub commit: Option<String>,
    pub tree: String,
    /// This is false if the branch had these files already.
    pub is_new: bool,
    /// The check that Convene ran to its end on this very tree, if there is one.
    pub check: Option<Check>,
    /// Nested repositories and changed submodules, whose changes no commit of this repository can hold.
    pub left_out: Vec<String>,
    /// Files that git ignores or filters.
    pub ignored: Vec<String>,
    /// Source and lock files whose changes were made by set-up or a check.
    pub by_products: Vec<String>,
    /// Files that have the contents of one that `.worktreeinclude` names.
    pub local_copies: Vec<String>,
    pub warnings: Vec<String>,
}

/// The outcome of asking for a pull request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Publication {
    Published(Box<PullRequestReport>),
    Held(HeldPush),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullRequestReport {
    pub commit: CommitReport,
    pub pull_request: OpenedPullRequest,
    pub remote: String,
    pub base: String,
    /// This is false if the remote had the commit already.
    pub was_pushed: bool,
    /// This is false if the pull request was open already.
    pub is_new: bool,
    pub warnings: Vec<String>,
}

impl CommitReport {
    /// `passed`, `failed` or `not_checked`.
    pub fn check_verdict(&self) -> &'static str {
        match &self.check {
            Some(check) if check.passed() => "passed",
            Some(_) => "failed",
            None => "not_checked",
        }
    }

    /// Names the commands, since `jobs check --check` may have run others than the project's.
    pub fn check_sentence(&self) -> String {
        let Some(check) = &self.check else { return "Convene has not checked these files.".to_owned() };
        let commands = text::label(Some(&check.run.commands.join(" && ")), 120).unwrap_or_default();
        let verdict = if check.passed() { "passed on exactly these files" } else { "failed on these files" };
        format!("Convene's check, `{commands}`, {verdict}.")
    }

    /// The warnings, with a sentence for each kind of file that the commit lacks.
    pub fn all_warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        if !self.left_out.is_empty() {
            warnings.push(format!(
                "Whatever was done in {} is not committed: each is a git repository of its own.",
                list(&self.left_out)
            ));
        }
        for (reason, files) in [
            ("Ignored or filtered by git", &self.ignored),
            ("Written by set-up or a check", &self.by_products),
            ("Copied from a file in .worktreeinclude", &self.local_copies),
        ] {
            if !files.is_empty() {
                warnings.push(format!("{reason}, so not committed: {}.", list(files)));
            }
        }
        warnings
    }
}
