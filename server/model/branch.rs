//! What has become of a worktree's branch: its commit and its pull request. These types are stored as JSON.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub tree: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenedPullRequest {
    pub url: String,
    pub number: u64,
    /// The commit that was pushed last.
    pub pushed: String,
}
