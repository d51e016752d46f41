//! Works out a change and freezes it, without touching the user's checkout, index, stash or refs.
//!
//! [`target`] turns what was asked for into two git trees, which are kept in a private [object store](objects).
//! [`describe`] then lists the files that differ and makes their diffs, and a [`Snapshot`] checks the second tree out.

mod attributes;
mod comparison;
mod content;
mod denials;
mod describe;
mod names;
mod objects;
mod outline;
mod patch;
mod pathspecs;
mod repository;
mod revisions;
mod rules;
mod snapshot;
mod start;
mod target;
#[cfg(test)]
mod tests;
mod text_diffs;
mod tree;
mod working_files;

pub use names::{folded, is_secret};
pub use outline::{Outline, outline};
pub use snapshot::{BASE_FOLDER, Snapshot, prune};
pub use start::start_at;
pub use working_files::is_private_key;

use super::change::{Change, Material, Selection, Target};
use crate::{
    model::{Env, Result},
    runs::Runs,
};
use comparison::Comparison;
use denials::Denials;
use describe::Describer;
use repository::Repository;
use target::Span;

pub struct Frozen {
    pub change: Change,
    /// Its `decisions` and `notes` are left for the caller to fill in.
    pub material: Material,
    /// Every path that the change adds, edits or removes, including those that [`Selection::paths`] leaves out.
    pub touched: Vec<String>,
    /// The backend that wrote the change, if a job did.
    pub author: Option<String>,
    pub warnings: Vec<String>,
}

/// `patch` is the diff of a [`Target::Patch`].
pub async fn freeze(runs: &Runs, selection: &Selection, patch: Option<&str>, env: &Env) -> Result<Frozen> {
    let repository = Repository::open(runs.home(), selection, env).await?;
    let span = Box::pin(target::resolve(runs, &repository, selection, patch)).await?;
    let Span { mut change, listed, messages, author, mut warnings } = span;

    let mut comparison = Comparison::of(&repository.store, &change.base_tree, &change.head_tree).await?;
    comparison.include(listed);
    let touched = comparison.touched().map(names::display).collect();
    let denials = Box::pin(Denials::load(&repository, &comparison)).await?;
    let files = Box::pin(pathspecs::select(&repository, &comparison, &change.head_tree, &selection.paths)).await?;

    let is_document = matches!(selection.target, Target::Document(_));
    let describer = Describer { repository: &repository, base: &comparison.base, denials: &denials, is_document };
    let (description, rules) = tokio::try_join!(
        Box::pin(describer.describe(&files)),
        Box::pin(rules::read(&repository, &comparison.base, &denials, &files))
    )?;
    change.files = description.files;
    warnings.extend(description.warnings);
    let material = Material { diffs: description.diffs, messages, rules, ..Material::default() };
    Ok(Frozen { change, material, touched, author, warnings })
}

/// Whether `selection` would now give other code than `change` has. It is false where that cannot be known.
pub async fn has_changed_since(runs: &Runs, selection: &Selection, change: &Change, env: &Env) -> Result<bool> {
    if matches!(selection.target, Target::Patch | Target::PullRequest(_)) {
        return Ok(false);
    }
    let Ok(repository) = Repository::open_briefly(runs.home(), selection, env).await else { return Ok(false) };
    let now = Box::pin(target::resolve(runs, &repository, selection, None)).await;
    Ok(now.is_ok_and(|span| span.change.head_tree != change.head_tree))
}
