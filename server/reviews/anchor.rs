//! Checks where a reviewer says that a finding is, against the frozen change.

use super::{
    answer::Claim,
    change::{Change, Material},
    freeze::Snapshot,
    model::Place,
};
use std::path::Path;

/// Finds the place of each claim. `checkout` is the top of the user's own folder, which an absolute path may begin with.
pub async fn locate(
    _claims: &[Claim],
    _change: &Change,
    _material: &Material,
    _snapshot: &Snapshot,
    _checkout: &Path,
) -> Vec<Option<Place>> {
    todo!()
}
