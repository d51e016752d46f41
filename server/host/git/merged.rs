//! Tells whether a worktree's work is safe elsewhere: applied to the user's files, or merged into one of their branches.

use super::{
    Git,
    apply::{self, Action},
    commit::{is_ancestor, moved_from, other_checkout, tree_of},
    removal,
    trees::{self, Difference},
    worktree::{repository_gone, shared_repository},
};
use crate::model::{Env, Result, worktree::Worktree};
use std::{collections::HashSet, path::PathBuf};

/// How many of a branch's commits are examined for a squash whose lines were edited again later.
const COMMITS_EXAMINED: usize = 20;
/// A change is looked for among the commits that touch this many of its files.
const PATHS_FOLLOWED: usize = 50;

#[derive(Debug, PartialEq)]
pub enum Whereabouts {
    NoChanges,
    Applied,
    /// The name of the branch that has it.
    Merged(String),
    /// The worktree's files have changes that are nowhere else.
    OnlyInFiles,
    /// Its branch has commits that are nowhere else, and that its files do not show.
    OnlyOnBranch,
    /// The folder of another checkout that is on its branch.
    CheckedOut(String),
}

/// `tree` holds the worktree's files. It is `None` if the folder is gone, and then only the branch counts.
pub async fn whereabouts(worktree: &Worktree, tree: Option<&str>, env: &Env) -> Result<Whereabouts> {
    let git = shared_repository(worktree, env)?.ok_or_else(|| repository_gone(worktree))?.offline();
    if let Some(folder) = other_checkout(&git, worktree).await? {
        return Ok(Whereabouts::CheckedOut(folder));
    }
    let base_tree = tree_of(&git, &worktree.base_head).await?;
    let tip = removal::branch_tip(worktree, env).await?.unwrap_or(worktree.base_head.clone());
    let tip_tree = tree_of(&git, &tip).await?;
    let tree = tree.unwrap_or(&tip_tree);

    // Files that were edited after a commit supersede it. Files that were put back, or that never had it, do not.
    if tip_tree != tree && tip_tree != base_tree {
        let own = Git::pinned(&worktree.git_dir, &worktree.path, env)?;
        let is_superseded = tree != base_tree && moved_from(&own, worktree, &tip).await?.is_none();
        if !is_superseded && branch_with(&git, worktree, &tip_tree, Some(&tip)).await?.is_none() {
            return Ok(Whereabouts::OnlyOnBranch);
        }
    }
    if tree == base_tree {
        return Ok(Whereabouts::NoChanges);
    }
    let commit = if tip_tree == tree { Some(tip.as_str()) } else { None };
    if let Some(branch) = branch_with(&git, worktree, tree, commit).await? {
        return Ok(Whereabouts::Merged(branch));
    }
    Ok(if is_applied(worktree, tree, env).await? { Whereabouts::Applied } else { Whereabouts::OnlyInFiles })
}

/// Whether `tree` was applied, and none of it has been undone since.
async fn is_applied(worktree: &Worktree, tree: &str, env: &Env) -> Result<bool> {
    if worktree.applied.as_deref() != Some(tree) {
        return Ok(false);
    }
    // The history of applies allows for edits to the applied lines, but vouches only for the last apply.
    let mut record = worktree.clone();
    if record.applies.len() > 1 {
        record.applied = None;
        record.applies.clear();
    }
    let plan = apply::plan(&record, tree, env).await?;
    Ok(matches!(plan.action, Action::Record(_)) && plan.undone.is_empty())
}

/// Finds a branch into which `tree` was merged, rebased or squashed. `commit` is a commit of that tree, if it has one.
async fn branch_with(git: &Git, worktree: &Worktree, tree: &str, commit: Option<&str>) -> Result<Option<String>> {
    let base = &worktree.base_head;
    let change = trees::diff(git, base, tree).await?;
    let paths: Vec<PathBuf> = change.iter().take(PATHS_FOLLOWED).map(|file| file.path.clone()).collect();
    let mut examined = HashSet::new();
    for Branch { name, tip } in main_branches(git, worktree).await? {
        if !examined.insert(tip.clone()) {
            continue;
        }
        if let Some(commit) = commit
            && is_ancestor(git, commit, &tip).await?
        {
            return Ok(Some(name));
        }
        // Work that undoes something which this branch never had would look merged from the start.
        let Ok(fork) = git.line(["merge-base", base, &tip]).await else { continue };
        if fork == tip || has_change(git, base, &fork, &change).await? {
            continue;
        }
        let touching = git.run_on(["rev-list", "--reverse", &format!("{fork}..{tip}")], &paths).await?;
        let touching = String::from_utf8_lossy(&touching);
        for candidate in [tip.as_str()].into_iter().chain(touching.lines().take(COMMITS_EXAMINED)) {
            if has_change(git, base, candidate, &change).await? {
                return Ok(Some(name));
            }
        }
    }
    Ok(None)
}

struct Branch {
    name: String,
    tip: String,
}

/// The branches that work is merged into: the one that it began on and the default one, here and on each remote.
async fn main_branches(git: &Git, worktree: &Worktree) -> Result<Vec<Branch>> {
    let remote_heads = git.line(["for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD"]).await?;
    let mut names: Vec<&str> = worktree.base_branch.as_deref().into_iter().chain(remote_heads.lines()).collect();
    names.extend(["main", "master"]);
    names.retain(|name| !name.is_empty() && *name != worktree.branch);
    let patterns: Vec<String> =
        names.iter().flat_map(|name| [format!("refs/heads/{name}"), format!("refs/remotes/*/{name}")]).collect();
    let mut args = vec!["for-each-ref", "--format=%(objectname) %(refname:lstrip=2)"];
    args.extend(patterns.iter().map(String::as_str));
    let listing = git.try_run_list(&args).await?.stdout;

    let mut branches = Vec::new();
    for line in String::from_utf8_lossy(&listing).lines() {
        if let Some((tip, name)) = line.split_once(' ')
            && name != worktree.branch
        {
            branches.push(Branch { name: name.to_owned(), tip: tip.to_owned() });
        }
    }
    Ok(branches)
}

/// Whether `commit` has all of a change to `base`, so that merging the change into it would do nothing.
async fn has_change(git: &Git, base: &str, commit: &str, change: &[Difference]) -> Result<bool> {
    let changed: HashSet<PathBuf> = trees::diff(git, base, commit).await?.into_iter().map(|file| file.path).collect();
    if !change.iter().all(|file| changed.contains(&file.path)) {
        return Ok(false);
    }
    let tree = tree_of(git, commit).await?;
    let merge = trees::merge(git, &tree, change).await?;
    Ok(merge.conflicts.is_empty() && merge.tree == tree)
}
