//! Works out a change and freezes it, without touching the user's checkout, index, stash or refs.

mod snapshot;

pub use snapshot::{BASE_FOLDER, Snapshot};

use super::change::{Change, Material, Selection};
use crate::{
    model::{Env, Result},
    runs::Runs,
};

pub struct Frozen {
    pub change: Change,
    /// Its `decisions` are left for the caller to fill in.
    pub material: Material,
    /// Every path that the change adds, edits or removes, including those that [`Selection::paths`] leaves out.
    pub touched: Vec<String>,
    /// The backend that wrote the change, if a job did.
    pub author: Option<String>,
    pub warnings: Vec<String>,
}

/// `patch` is the diff of a [`super::change::Target::Patch`].
pub async fn freeze(_runs: &Runs, _selection: &Selection, _patch: Option<&str>, _env: &Env) -> Result<Frozen> {
    todo!()
}

/// Whether `selection` would now give another change than `change`. It is false where that cannot be known.
pub async fn has_changed_since(_runs: &Runs, _selection: &Selection, _change: &Change, _env: &Env) -> Result<bool> {
    todo!()
}
