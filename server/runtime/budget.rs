//! Refuses to launch a turn once the budget of the day, of its room or of its run is used up.

use super::account::midnight;
use crate::{
    model::{Error, Result, id::TurnId},
    store::Db,
};

/// This runs in the transaction that records the start, so launches that race are still counted one by one.
pub(super) fn check(db: &Db, turn: &TurnId) -> Result<()> {
    let daily = db.budget(None)?;
    if daily.is_set() {
        let raise = |error: Error| error.hint("Raise it on the Spend page, or with `convene budget`.");
        daily.admits(&db.spent_since(midnight(0)?)?, "Today's").map_err(raise)?;
    }
    for run in db.run_budgets_over(turn)? {
        run.budget.admits(&run.spent, &format!("This {}'s", run.noun))?;
    }
    let Some(room) = db.room_awaiting(turn)? else { return Ok(()) };
    let raise = |error: Error| error.hint("Raise it in the room's settings, or with `convene budget --room`.");
    db.budget(Some(&room))?.admits(&db.spent_in(&room)?, "This room's").map_err(raise)
}
