//! Decides whether a commit is the user's own code, on which set-up may run as the user.

use super::Git;
use crate::model::Result;
use regex::Regex;
use std::sync::LazyLock;

/// Whether the default branch contains `commit`, or the user's `HEAD` does and is no agent's work or pull request.
pub async fn is_own_commit(git: &Git, commit: &str) -> Result<bool> {
    if is_ancestor(git, commit, "HEAD").await? && is_head_own(git).await? {
        return Ok(true);
    }
    let upstream = git.line(["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"]).await.unwrap_or_default();
    for name in branch_in(&upstream).map_or(vec!["main", "master"], |name| vec![name]) {
        for default in [format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}")] {
            if is_ancestor(git, commit, &default).await? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The branch's own name in a full ref, such as `main` in `refs/heads/main` or `refs/remotes/origin/main`.
pub(super) fn branch_in(full_name: &str) -> Option<&str> {
    match full_name.strip_prefix("refs/remotes/") {
        Some(remote_branch) => Some(remote_branch.split_once('/')?.1),
        None => full_name.strip_prefix("refs/heads/"),
    }
}

async fn is_ancestor(git: &Git, commit: &str, tip: &str) -> Result<bool> {
    Ok(git.try_run(["merge-base", "--is-ancestor", commit, tip], b"").await?.code == Some(0))
}

/// A detached `HEAD` is often a pull request that was just fetched, so it counts only if a branch of the user's has it.
async fn is_head_own(git: &Git) -> Result<bool> {
    let mut refs = git.line(["symbolic-ref", "--quiet", "HEAD"]).await.unwrap_or_default();
    if refs.is_empty() {
        let listing = git.run(["for-each-ref", "--contains=HEAD", "--format=%(refname)", "refs/heads"]).await?;
        refs = String::from_utf8_lossy(&listing).into_owned();
    }
    for branch in refs.lines().filter_map(branch_in) {
        if !is_agents(git, branch).await && !holds_pull_request(git, branch).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn is_agents(git: &Git, branch: &str) -> bool {
    if branch.starts_with("agents-") {
        // Agents' branches have this form only where a branch `agents` is in the way of the usual one.
        return git.run(["show-ref", "--verify", "--quiet", "refs/heads/agents"]).await.is_ok();
    }
    branch.starts_with("agents/")
}

/// Whether a branch follows a pull request, or was made from one by hand.
async fn holds_pull_request(git: &Git, branch: &str) -> Result<bool> {
    /// The entries of a branch's reflog that bring in a pull request.
    static FETCHED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?m)^(fetch|pull|merge|reset:|branch:) .*\b(FETCH_HEAD|(pull|pr|merge-requests)/\d+)\b").ok()
    });
    let followed = git.line(["config", "--default=", "--get", &format!("branch.{branch}.merge")]).await?;
    if !followed.is_empty() && !followed.starts_with("refs/heads/") {
        return Ok(true);
    }
    // For a pull request that maintainers may edit, `gh pr checkout` gives the fork's address in place of a remote.
    if git.line(["config", "--default=", "--get", &format!("branch.{branch}.remote")]).await?.contains(':') {
        return Ok(true);
    }
    let command =
        ["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", &format!("refs/heads/{branch}"), "--"];
    let reflog = git.run(command).await?;
    Ok(FETCHED.as_ref().is_none_or(|fetched| fetched.is_match(&String::from_utf8_lossy(&reflog))))
}
