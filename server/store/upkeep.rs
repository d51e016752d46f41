//! Copying the database, and removing what is old from it.

use super::{Db, Store, Tx, migrations, open_reader, sql::Json};
use crate::model::{Error, ErrorKind, Result, room::EventKind};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// What `prune` removes.
#[derive(Serialize, Deserialize)]
pub struct Stale {
    pub jobs: Vec<String>,
    pub mail: Vec<String>,
    /// Turns that stay, but lose what their CLI printed.
    pub outputs: Vec<String>,
    pub transfers: Vec<String>,
}

/// In the order that foreign keys need. `?1` is the ids of jobs, and `own` their turns.
const JOB_REMOVAL: [&str; 11] = [
    "UPDATE turns SET parent = NULL WHERE parent IN own",
    "UPDATE jobs SET resumes = NULL WHERE resumes IN own",
    "DELETE FROM approvals WHERE turn IN own",
    "DELETE FROM dismissals WHERE turn IN own",
    "DELETE FROM lane_contacts WHERE turn IN own",
    "DELETE FROM steering WHERE job IN own",
    "DELETE FROM turn_io WHERE turn IN own",
    "DELETE FROM job_turns WHERE turn IN own",
    "DELETE FROM jobs WHERE id IN own",
    "DELETE FROM journal WHERE turn IN own AND room IS NULL",
    "DELETE FROM turns WHERE id IN own",
];

impl Store {
    /// One moment of the database, as a file that stands alone. A server may be writing meanwhile.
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

    pub async fn prune(&self, before_ms: i64, is_dry: bool) -> Result<Stale> {
        if is_dry {
            return self.read(move |db| db.stale(before_ms)).await;
        }
        self.update_index().await?;
        let prune = move |tx: &Tx| tx.stale(before_ms).and_then(|stale| tx.remove(&stale, before_ms).map(|()| stale));
        self.0.writer.submit(super::writer::Care::Compacted, prune).await
    }
}

impl Db<'_> {
    fn stale(&self, before_ms: i64) -> Result<Stale> {
        let ids = |sql: &str| self.all(sql, [before_ms], |row| row.get(0));
        // A job stays for as long as something can still be done with it, or is counted from it.
        let jobs = "WITH recent AS (SELECT * FROM turns WHERE coalesce(ending ->> 'at_ms', queued_ms) >= ?1 OR ending IS NULL)
            SELECT id FROM jobs JOIN turns USING (id) WHERE has_ended AND owed_file IS NULL
            AND id NOT IN (SELECT id FROM recent UNION SELECT job FROM job_turns WHERE turn IN (SELECT id FROM recent))
            AND (session_id IS NULL OR session_id NOT IN (SELECT session_id FROM recent WHERE session_id IS NOT NULL))
            AND (worktree IS NULL OR worktree IN (SELECT id FROM worktrees WHERE worktree ->> 'discarded' IS NOT NULL
                AND worktree ->> 'pending_removal' IS NULL AND worktree ->> 'pending_apply' IS NULL))
            AND id NOT IN (SELECT job FROM builds)
            AND coalesce(spec ->> '$.subagent.name', '') NOT IN (SELECT name FROM subagents WHERE state IN ('queued', 'running'))
            AND coalesce(spec ->> '$.lane.approval_id', '') NOT IN
                (SELECT id FROM lane_approvals WHERE record ->> 'expires_ms' > unixepoch() * 1000)";
        Ok(Stale {
            jobs: ids(jobs)?,
            mail: ids("SELECT id FROM mail WHERE at_ms < ? AND seq NOT IN
                       (SELECT mail FROM deliveries WHERE read_ms IS NULL AND archived = 0 AND is_quiet = 0)")?,
            outputs: ids("SELECT id FROM turns JOIN turn_io ON turn = id
                          WHERE coalesce(ending ->> 'at_ms', queued_ms) < ? AND output_gz IS NOT NULL")?,
            transfers: ids("SELECT id FROM transfers WHERE NOT is_active AND record ->> 'createdAt' < ?")?,
        })
    }
}

impl Tx<'_> {
    fn remove(&self, stale: &Stale, before_ms: i64) -> Result<()> {
        let (listed, own) =
            ("(SELECT value FROM json_each(?1))", |sql: &str, list| sql.replace(" own", &format!(" {list}")));
        let (jobs, sql) = (
            Json(&stale.jobs),
            format!("SELECT turn FROM job_turns WHERE job IN {listed} UNION SELECT * FROM {listed}"),
        );
        let turns: Vec<String> = self.all(&sql, [&jobs], |row| row.get(0))?;
        let run = |statements: &[&str], ids: &Vec<String>| {
            statements.iter().try_for_each(|sql| self.run(&own(sql, listed), [Json(ids)]).map(drop))
        };
        let sql = own("SELECT id FROM approvals WHERE turn IN own", listed);
        let approvals: Vec<String> = self.all(&sql, [Json(&turns)], |row| row.get(0))?;
        let documents = "FROM documents WHERE kind IN ('job', 'job_turn', 'approval', 'mail') AND key IN own";
        let unindex =
            [&*format!("DELETE FROM words WHERE rowid IN (SELECT seq {documents})"), &format!("DELETE {documents}")];
        run(&unindex, &[&turns[..], &approvals, &stale.mail].concat())?;
        run(&JOB_REMOVAL, &turns)?;
        run(&["UPDATE turn_io SET output_gz = NULL WHERE turn IN own"], &stale.outputs)?;
        run(&["DELETE FROM transfers WHERE id IN own"], &stale.transfers)?;
        let mail = [
            "DELETE FROM deliveries WHERE mail IN (SELECT seq FROM mail WHERE id IN own)",
            "DELETE FROM journal WHERE kind = 'mail_stored' AND subject IN own",
            "DELETE FROM mail WHERE id IN own",
        ];
        run(&mail, &stale.mail)?;
        let orphans = "DELETE FROM subagents WHERE state NOT IN ('queued', 'running')
                       AND name NOT IN (SELECT coalesce(spec ->> '$.subagent.name', '') FROM jobs)
                       AND coalesce(record ->> 'report', '') NOT IN (SELECT id FROM mail)";
        self.run(orphans, [])?;
        self.run(
            "DELETE FROM journal WHERE at_ms < ? AND kind IN ('bridge_changed', 'network_changed')",
            params![before_ms],
        )?;
        // So that the newest cursor is never one that was removed.
        self.record(EventKind::JobChanged, None, None)
    }
}
