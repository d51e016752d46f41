//! The hook by which work in a lane is checked against the owner's approval. The module that keeps lanes supplies it.

use crate::{
    host::Home,
    model::{Error, Result, lane::Selection, turn::Turn},
    store::{Db, Tx},
};
use std::sync::OnceLock;

pub trait LaneChecks: Sync {
    /// Counts a turn against its approval, or refuses it. This runs in the transaction that stores the turn's start.
    fn admit_turn(&self, tx: &Tx, home: &Home, lane: &Selection, turn: &Turn) -> Result<()>;

    /// Refuses to resume a job, unless its approval still holds and allows that.
    fn admit_continuation(&self, db: &Db, home: &Home, lane: &Selection) -> Result<()>;
}

/// Set when the process starts.
pub static LANE_CHECKS: OnceLock<&dyn LaneChecks> = OnceLock::new();

/// Fails if no checks have been set, so that nothing in a lane is ever launched unchecked.
pub fn checks() -> Result<&'static dyn LaneChecks> {
    LANE_CHECKS.get().copied().ok_or_else(|| Error::internal("nothing checks the turns of lanes"))
}
