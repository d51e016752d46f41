//! The SQL of the `ledger` table, which holds each line exactly as it is exported.

use super::ledger::Ledger;
use crate::{
    model::{Result, id::RunId},
    store::{Db, Tx},
};
use rusqlite::params;

/// Reads a vote's ledger, and checks every digest, link and rule in it.
pub fn read_ledger(db: &Db, vote: &RunId) -> Result<Ledger> {
    let sql = "SELECT line FROM ledger WHERE deliberation = ? ORDER BY seq";
    let lines: Vec<String> = db.all(sql, [vote], |row| row.get(0))?;
    Ok(Ledger::read(lines)?)
}

/// Stores the lines that the ledger has gained. Returns whether there were any.
pub fn extend_ledger(tx: &Tx, vote: &RunId, ledger: &Ledger) -> Result<bool> {
    let stored = tx.value::<u32>("SELECT count(*) FROM ledger WHERE deliberation = ?", [vote])? as usize;
    for (line, seq) in ledger.lines().iter().zip(1..).skip(stored) {
        tx.run("INSERT INTO ledger (deliberation, seq, line) VALUES (?, ?, ?)", params![vote, seq, line])?;
    }
    Ok(ledger.entries.len() > stored)
}
