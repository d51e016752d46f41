//! Brings a database up to date. `user_version` counts the migrations that it has had.

use crate::model::{Error, ErrorKind, Result};
use rusqlite::Connection;

/// Append only: users' databases have already run the ones that are here.
const MIGRATIONS: [&str; 11] = [
    include_str!("../../migrations/001_rooms.sql"),
    include_str!("../../migrations/002_jobs.sql"),
    include_str!("../../migrations/003_councils.sql"),
    include_str!("../../migrations/004_deliberations.sql"),
    include_str!("../../migrations/005_relays_budgets_search.sql"),
    include_str!("../../migrations/006_builds.sql"),
    include_str!("../../migrations/007_bridge.sql"),
    include_str!("../../migrations/008_swarms_fleet.sql"),
    include_str!("../../migrations/009_network.sql"),
    include_str!("../../migrations/010_indexes.sql"),
    include_str!("../../migrations/011_safe_defaults.sql"),
];

pub fn apply(connection: &mut Connection) -> Result<()> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(missing) = MIGRATIONS.get(version as usize..) else {
        let message = format!("a newer Convene wrote this (format {version}; this one reads {}).", MIGRATIONS.len());
        return Err(Error::new(ErrorKind::ServerIncompatible, message).hint("Upgrade Convene. Nothing was changed."));
    };
    for (migration, reached) in missing.iter().zip(version + 1..) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", reached)?;
        transaction.commit()?;
    }
    Ok(())
}
