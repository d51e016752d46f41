//! Copies the database for a backup, and prepares such a copy to be used again.

use super::{Db, Store, Tx, migrations, open_reader};
use crate::model::{Error, ErrorKind, Result};
use rusqlite::Connection;
use std::path::Path;

impl Store {
    /// Writes one moment of the database to a file that stands alone. A server may be writing meanwhile.
    pub fn snapshot(database: &Path, copy: &Path) -> Result<()> {
        open_reader(database)?.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
        Ok(())
    }

    /// Checks a snapshot that is to become the database, brings it up to date, and lets `amend` change it.
    pub fn revive(snapshot: &Path, amend: impl FnOnce(&Tx) -> Result<()>) -> Result<()> {
        let mut connection = Connection::open(snapshot)?;
        let verdict: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Error::new(ErrorKind::JournalFailure, format!("The database is damaged: {verdict}")));
        }
        migrations::apply(&mut connection)?;
        let transaction = connection.transaction()?;
        amend(&Tx(Db(&transaction)))?;
        Ok(transaction.commit()?)
    }
}
