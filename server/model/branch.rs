//! What a worktree's record says of its branch: its commit, its pull request, and a push that is held.

use serde::{Deserialize, Serialize};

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
    /// The branch's name on the remote. It is the worktree's own, unless that was taken.
    pub remote_branch: String,
    /// The commit that was pushed last.
    pub pushed: String,
}

/// A push that was not made, because it would publish the user's own work. Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldPush {
    pub tree: String,
    /// The repository that would be pushed to, as `owner/name`.
    pub repository: String,
    /// The branch that the pull request would be opened against.
    pub base: String,
    #[serde(flatten)]
    pub own_work: OwnWork,
}

/// What a branch holds of the user's own that its remote lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OwnWork {
    pub uncommitted_files: Vec<String>,
    /// The short id and the subject of each, newest first.
    pub unpushed_commits: Vec<String>,
}

impl OwnWork {
    pub fn is_empty(&self) -> bool {
        self.sections().is_empty()
    }

    /// Each list that is not empty, after its heading.
    pub fn sections(&self) -> Vec<(&'static str, &[String])> {
        let mut sections = vec![
            ("Your uncommitted changes to:", &self.uncommitted_files[..]),
            ("Your unpushed commits:", &self.unpushed_commits[..]),
        ];
        sections.retain(|(_, items)| !items.is_empty());
        sections
    }
}
