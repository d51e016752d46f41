//! Deliberations, their ledgers and their turns.

use super::model::{Activity, Deliberation};
use crate::{
    model::{Error, ErrorKind, Result, author::Initiator, event::EventKind, id::TurnId, project::Project},
    store::{
        Db, Tx,
        sql::{Json, json},
        turns,
    },
};
use rusqlite::{Params, params};

impl Db<'_> {
    /// By id, or by a unique start of the id or of its digits.
    pub fn deliberation(&self, key: &str) -> Result<Deliberation> {
        let digits = key.strip_prefix(Deliberation::PREFIX).unwrap_or(key);
        let filter = "?2 != '' AND id >= ?1 || ?2 AND id < ?1 || ?2 || 'g' LIMIT 2";
        let mut found = self.select_deliberations(filter, [Deliberation::PREFIX, digits])?;
        if found.len() > 1 {
            return Err(Error::invalid(format!("More than one deliberation's id begins with `{key}`.")));
        }
        found.pop().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("There is no deliberation `{key}`."))
                .hint("`convene deliberate list` shows this project's.")
        })
    }

    /// Newest first.
    pub fn deliberations(&self, project: &str, limit: u32) -> Result<Vec<Deliberation>> {
        self.select_deliberations("project = ? ORDER BY seq DESC LIMIT ?", params![project, limit])
    }

    pub fn deliberation_has_ended(&self, id: &str) -> Result<bool> {
        self.value("SELECT activity = 'ended' FROM deliberations WHERE id = ?", [id])
    }

    pub fn open_deliberations(&self) -> Result<Vec<Deliberation>> {
        self.select_deliberations("activity != 'ended'", [])
    }

    pub fn deliberation_sent_with(&self, project: &str, request_key: &str) -> Result<Option<Deliberation>> {
        Ok(self.select_deliberations("project = ? AND request_key = ?", [project, request_key])?.pop())
    }

    fn select_deliberations(&self, filter: &str, params: impl Params) -> Result<Vec<Deliberation>> {
        let mut found = self.all(&format!("SELECT * FROM deliberations WHERE {filter}"), params, |row| {
            Ok(Deliberation {
                id: row.get("id")?,
                project: row.get("project")?,
                title: row.get("title")?,
                initiator: Initiator { host: row.get("host")?, agent: row.get("author")? },
                created_ms: row.get("created_ms")?,
                venue: json(row, "venue")?,
                lines: Vec::new(),
                turns: Vec::new(),
                not_in_force: None,
            })
        })?;
        for Deliberation { id, project, lines, turns, not_in_force, .. } in &mut found {
            *not_in_force = self.vote_not_in_force(id, project)?;
            *lines =
                self.all("SELECT line FROM ledger WHERE deliberation = ? ORDER BY seq", [&*id], |row| row.get(0))?;
            let sql = "SELECT * FROM attempts JOIN turns ON id = turn WHERE deliberation = ? ORDER BY ordinal";
            *turns = self.all(sql, [&*id], turns::read)?;
        }
        Ok(found)
    }
}

impl Tx<'_> {
    /// Without its ledger, which [`Self::extend_deliberation`] adds.
    pub fn create_deliberation(&self, new: &Deliberation, project: &Project, request_key: Option<&str>) -> Result<()> {
        self.note_project(project)?;
        let Deliberation { id, title, initiator, created_ms, venue, .. } = new;
        self.run(
            "INSERT INTO deliberations (id, project, title, host, author, created_ms, request_key, venue, activity)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'waiting')",
            params![id, project.id, title, initiator.host, initiator.agent, created_ms, request_key, Json(venue)],
        )
        .map(drop)
    }

    /// Stores the lines and the turns that it has gained.
    pub fn extend_deliberation(&self, now: &Deliberation, activity: Activity, parent: Option<&TurnId>) -> Result<()> {
        let Deliberation { id, lines, turns, .. } = now;
        let stored = |table| self.value::<u32>(&format!("SELECT count(*) FROM {table} WHERE deliberation = ?"), [id]);
        for (line, seq) in lines.iter().zip(1..).skip(stored("ledger")? as usize) {
            self.run("INSERT INTO ledger (deliberation, seq, line) VALUES (?, ?, ?)", params![id, seq, line])?;
        }
        for (turn, ordinal) in turns.iter().zip(0..).skip(stored("attempts")? as usize) {
            self.insert_turn(turn, &now.project, parent, "")?;
            self.run(
                "INSERT INTO attempts (deliberation, ordinal, turn) VALUES (?, ?, ?)",
                params![id, ordinal, turn.id],
            )?;
        }
        let sql = "UPDATE deliberations SET activity = ?, venue = ? WHERE id = ?";
        self.run(sql, params![activity.to_string(), Json(&now.venue), id])?;
        self.record_about(EventKind::LedgerExtended, id)
    }
}
