//! Refuses to launch a turn once the budget of the day, of its room or of its run is used up.

use super::account::midnight;
use crate::{
    model::{Error, Result, id::TurnId},
    store::Db,
};

/// Fails if a budget that covers `turn` is used up. This runs in the transaction that records the turn's start, so
/// launches that race are still counted one by one.
pub(super) fn check(db: &Db, turn: &TurnId) -> Result<()> {
    // The budget that belongs to no room is the daily one, and `midnight(0)` is the start of today.
    let daily = db.budget(None)?;
    if daily.is_set() {
        let add_hint = |error: Error| error.hint("Raise it on the Spend page, or with `convene budget`.");
        daily.admits(&db.spent_since(midnight(0)?)?, "Today's").map_err(add_hint)?;
    }
    for run in db.run_budgets_over(turn)? {
        run.budget.admits(&run.spent, &format!("This {}'s", run.noun))?;
    }
    let Some(room) = db.room_awaiting(turn)? else { return Ok(()) };
    let add_hint = |error: Error| error.hint("Raise it in the room's settings, or with `convene budget --room`.");
    db.budget(Some(&room))?.admits(&db.spent_in(&room)?, "This room's").map_err(add_hint)
}
