//! Brings the code that a review read into the user's repository as a commit, so that a fix can start from it.

use super::repository::Repository;
use crate::{
    host::{
        Home,
        git::{self, Git, ownership, start, trees},
    },
    model::{Env, Error, ErrorKind, Result, worktree::Start},
    reviews::change::{Change, Selection, Target},
};

/// This adds objects to the repository, but changes no file, index or ref.
pub async fn start_at(home: &Home, selection: &Selection, change: &Change, env: &Env) -> Result<Start> {
    let Some(head) = &change.head else {
        return Err(Error::invalid("A fix starts from a commit, and the reviewed code had none."));
    };
    let repository = Repository::open(home, selection, env).await?;
    let frozen = &repository.store.git;
    if !trees::all_exist(frozen, &[head, &change.head_tree]).await? {
        return Err(
            Error::new(ErrorKind::NotFound, "The code that was reviewed is no longer kept.").hint("Review it again.")
        );
    }
    // The repository has all but a pull request's commits, and whatever was not committed.
    let known = if matches!(selection.target, Target::PullRequest(_)) { change.base.as_ref() } else { Some(head) };
    let mut wanted = format!("{head}\n{}\n", change.head_tree);
    if let Some(commit) = known
        && trees::all_exist(&Git::new(&repository.top, env)?.offline(), &[commit]).await?
    {
        wanted += &format!("^{commit}\n^{commit}^{{tree}}\n");
    }
    let pack = frozen.feed(["pack-objects", "--revs", "--local", "--stdout", "--quiet"], wanted.as_bytes()).await?;
    let git = Git::new(&repository.top, env)?;
    git.feed(["unpack-objects", "-q"], &pack).await?;

    let is_of_others = matches!(selection.target, Target::Job(_) | Target::PullRequest(_) | Target::Patch);
    let base_branch = change.branch.clone().filter(|branch| git::has_branch(&repository.top, branch));
    let is_foreign = is_of_others || !ownership::is_own_commit(&git, head).await?;
    Ok(match start::commit_on_top(git, head, &change.head_tree).await? {
        Some(commit) => Start { commit, user_head: Some(head.clone()), base_branch, is_foreign },
        None => Start { commit: head.clone(), user_head: None, base_branch, is_foreign },
    })
}
