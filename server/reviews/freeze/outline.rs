//! Counts what a review of the checked-out branch would cover, and keeps nothing.

use super::{repository::Repository, target};
use crate::{
    host::git::trees,
    model::{Env, Result},
    reviews::change::Selection,
    runs::Runs,
};
use std::path::PathBuf;

/// The size of a checkout's own change: its branch's commits and its uncommitted work.
pub struct Outline {
    /// There is none if HEAD is detached.
    pub branch: Option<String>,
    /// The branch that the change is measured from, if there is another one.
    pub against: Option<String>,
    pub commits: usize,
    pub uncommitted_files: usize,
    pub added: usize,
    pub removed: usize,
}

pub async fn outline(runs: &Runs, cwd: PathBuf, env: &Env) -> Result<Outline> {
    let selection = Selection { cwd, ..Selection::default() };
    let repository = Repository::open_briefly(runs.home(), &selection, env).await?;
    let span = Box::pin(target::resolve(runs, &repository, &selection, None)).await?;
    let change = span.change;
    let mut commits = 0;
    if let (Some(base), Some(head)) = (&change.base, &change.head) {
        let count = repository.git.line(["rev-list", "--count", &format!("{base}..{head}"), "--"]).await?;
        commits = count.parse().unwrap_or_default();
    }
    let git = &repository.store.git;
    let committed = repository.store.tree_of(change.head.as_deref()).await?;
    let uncommitted = git.run(["diff-tree", "-r", "-z", "--name-only", &committed, &change.head_tree]).await?;
    // A partial clone may lack the old versions of the files, and then only the lines go uncounted.
    let totals = git.line(["diff-tree", "-r", "-M", "--shortstat", &change.base_tree, &change.head_tree]).await;
    let totals = totals.unwrap_or_default();
    Ok(Outline {
        branch: change.branch,
        against: change.against,
        commits,
        uncommitted_files: trees::records(&uncommitted).count() + span.listed.len(),
        added: total_of(&totals, "insertion"),
        removed: total_of(&totals, "deletion"),
    })
}

/// Reads one number from a line such as `2 files changed, 5 insertions(+), 1 deletion(-)`.
fn total_of(line: &str, noun: &str) -> usize {
    let part = line.split(',').find(|part| part.contains(noun)).unwrap_or_default();
    part.split_whitespace().next().and_then(|number| number.parse().ok()).unwrap_or(0)
}
