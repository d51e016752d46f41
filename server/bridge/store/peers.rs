//! The sessions on the bridge, their subagents, and the results that they are owed.

use crate::{
    bridge::subagents::model::Subagent,
    model::{Error, ErrorKind, Result, id::TurnId, mail::Peer, now_ms, room::EventKind, text},
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;

impl Db<'_> {
    pub fn peers_seen_since(&self, ms: i64) -> Result<Vec<Peer>> {
        self.all("SELECT record FROM peers WHERE seen_ms >= ? ORDER BY seen_ms DESC", [ms], |row| json(row, "record"))
    }

    /// Of other projects' sessions: those seen since `ms`, and those that have jobs or unread mail.
    pub fn names_kept_outside(&self, project: &str, ms: i64) -> Result<Vec<String>> {
        let sql = "SELECT name FROM peers WHERE record ->> '$.project.id' != ? AND (seen_ms >= ?
                   OR name IN (SELECT record ->> 'root' FROM subagents)
                   OR EXISTS (SELECT 1 FROM deliveries WHERE recipient = name AND read_ms IS NULL AND archived = 0))";
        self.all(sql, params![project, ms], |row| row.get(0))
    }

    pub fn peer(&self, name: &str) -> Result<Option<Peer>> {
        self.first("SELECT record FROM peers WHERE name = ?", [name], |row| json(row, "record"))
    }

    /// One that runs on another machine also goes by `host/name`.
    pub fn find_subagent(&self, name: &str) -> Result<Option<Subagent>> {
        let name = name.rsplit('/').next().unwrap_or(name);
        self.first("SELECT record FROM subagents WHERE name = ?", [name], |row| json(row, "record"))
    }

    pub fn subagent(&self, name: &str) -> Result<Subagent> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("There is no job `{}`.", text::head(name, 80)));
        self.find_subagent(name)?.ok_or_else(|| unknown().hint("`peers` lists yours."))
    }

    /// Oldest first.
    pub fn active_subagents(&self) -> Result<Vec<Subagent>> {
        let sql = "SELECT record FROM subagents WHERE state IN ('queued', 'running') ORDER BY seq";
        self.all(sql, [], |row| json(row, "record"))
    }

    /// Those that are active, and then the newest. With `root`, only that session's.
    pub fn subagents(&self, root: Option<&str>, limit: u32) -> Result<Vec<Subagent>> {
        let sql = "SELECT record FROM subagents WHERE ?1 IS NULL OR record ->> 'root' = ?1
                   ORDER BY state IN ('queued', 'running') DESC, seq DESC LIMIT ?2";
        self.all(sql, params![root, limit], |row| json(row, "record"))
    }

    pub fn latest_job_of(&self, subagent: &str) -> Result<Option<TurnId>> {
        let sql = "SELECT id FROM jobs WHERE spec ->> '$.subagent.name' = ? ORDER BY seq DESC LIMIT 1";
        self.first(sql, [subagent], |row| row.get(0))
    }

    /// As (council, vote or message in a room; session).
    pub fn errands(&self) -> Result<Vec<(String, String)>> {
        self.all("SELECT subject, peer FROM errands", [], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

impl Tx<'_> {
    pub fn save_peer(&self, peer: &Peer) -> Result<()> {
        self.note_project(&peer.project)?;
        let sql = "INSERT OR REPLACE INTO peers (name, record, seen_ms) VALUES (?, ?, ?)";
        self.run(sql, params![peer.name, Json(peer), now_ms()])?;
        self.note_bridge_change()
    }

    pub fn remove_peer(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM peers WHERE name = ?", [name])?;
        self.note_bridge_change()
    }

    /// For a change that is only in memory, so that pages show it.
    pub fn note_bridge_change(&self) -> Result<()> {
        self.record(EventKind::BridgeChanged, None, None)
    }

    pub fn save_subagent(&self, subagent: &Subagent) -> Result<()> {
        let sql = "INSERT INTO subagents (name, project, state, record) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET state = ?3, record = ?4";
        self.run(sql, params![subagent.name, subagent.project, subagent.state.to_string(), Json(subagent)])?;
        self.record_about(EventKind::BridgeChanged, &subagent.name)
    }

    pub fn change_subagent(&self, name: &str, change: impl FnOnce(&mut Subagent)) -> Result<Subagent> {
        let mut subagent = self.subagent(name)?;
        change(&mut subagent);
        self.save_subagent(&subagent).map(|()| subagent)
    }

    pub fn add_errand(&self, subject: &str, peer: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO errands (subject, peer) VALUES (?, ?)", [subject, peer]).map(drop)
    }

    /// Says whether it was still owed.
    pub fn end_errand(&self, subject: &str) -> Result<bool> {
        Ok(self.run("DELETE FROM errands WHERE subject = ?", [subject])? > 0)
    }
}
