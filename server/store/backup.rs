//! Copies the database for a backup, and prepares such a copy to be used again.

use super::{Store, migrations, open_reader};
use crate::model::{Error, ErrorKind, Result};
use rusqlite::Connection;
use std::path::Path;

impl Store {
    /// Writes one moment of the database to a file that stands alone. A server may be writing meanwhile.
    pub fn snapshot(database: &Path, copy: &Path) -> Result<()> {
        open_reader(database)?.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
        Ok(())
    }

    /// Checks a snapshot that is to become the database, and brings it up to date.
    pub fn revive(snapshot: &Path) -> Result<()> {
        let mut connection = Connection::open(snapshot)?;
        let verdict: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Error::new(ErrorKind::JournalFailure, format!("The database is damaged: {verdict}")));
        }
        migrations::apply(&mut connection)?;
        // A job that was running then may have written its result since, and must not replace that with "interrupted".
        let sql = "UPDATE jobs SET owed_file = NULL, spec = json_remove(spec, '$.out', '$.job_dir', '$.debug_dir')
                   WHERE NOT has_ended OR owed_file IS NOT NULL";
        Ok(connection.execute_batch(sql)?)
    }
}
