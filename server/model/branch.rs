//! What becomes of a worktree's branch: its commit and its pull request.

use super::{check::Check, worktree::list};
use serde::{Deserialize, Serialize};

pub const NO_HOOKS: &str = "No git hook ran, since an agent may have edited them.";

/// Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub tree: String,
}

/// Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenedPullRequest {
    pub url: String,
    pub number: u64,
    /// The commit that was pushed last.
    pub pushed: String,
}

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

    pub fn check_sentence(&self) -> &'static str {
        match &self.check {
            Some(check) if check.passed() => "Convene's check passed on exactly these files.",
            Some(_) => "Convene's check failed on these files.",
            None => "Convene has not checked these files.",
        }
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
        if !self.ignored.is_empty() {
            warnings.push(format!("Ignored or filtered by git, so not committed: {}.", list(&self.ignored)));
        }
        warnings
    }
}
