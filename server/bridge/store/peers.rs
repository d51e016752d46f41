//! The SQL of subagents, and of the session names that other projects have reserved.

use crate::{
    bridge::subagents::model::Subagent,
    model::{
        Error, ErrorKind, Result,
        event::EventKind,
        id::{ProjectId, TurnId},
        text,
    },
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;
use std::collections::HashSet;

impl Db<'_> {
    /// The names that sessions of other projects still have a claim to: those that were seen since `ms`, and those that
    /// have subagents or unread mail.
    pub(in crate::bridge) fn names_kept_outside(&self, project: &ProjectId, ms: i64) -> Result<Vec<String>> {
        let roots: HashSet<String> =
            self.subagents(None, u32::MAX)?.into_iter().map(|subagent| subagent.root).collect();
        let mut peers = self.peers_in_use(ms)?;
        for root in &roots {
            peers.extend(self.peer(root)?);
        }
        Ok(peers.into_iter().filter(|peer| peer.project.id != *project).map(|peer| peer.name).collect())
    }

    /// Finds a subagent by its name. One that runs on another machine also goes by `machine/name`.
    pub(in crate::bridge) fn find_subagent(&self, name: &str) -> Result<Option<Subagent>> {
        let name = name.rsplit('/').next().unwrap_or(name);
        self.first("SELECT record FROM subagents WHERE name = ?", [name], |row| json(row, "record"))
    }

    pub(in crate::bridge) fn subagent(&self, name: &str) -> Result<Subagent> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("There is no job `{}`.", text::head(name, 80)));
        self.find_subagent(name)?.ok_or_else(|| unknown().hint("`peers` lists yours."))
    }

    /// The subagents that are queued or running, oldest first.
    pub fn active_subagents(&self) -> Result<Vec<Subagent>> {
        let sql = "SELECT record FROM subagents WHERE state IN ('queued', 'running') ORDER BY seq";
        self.all(sql, [], |row| json(row, "record"))
    }

    /// The active subagents, and then the newest of the rest. With `root`, only those under that session.
    pub fn subagents(&self, root: Option<&str>, limit: u32) -> Result<Vec<Subagent>> {
        let sql = "SELECT record FROM subagents ORDER BY state IN ('queued', 'running') DESC, seq DESC";
        let is_wanted = |subagent: &Subagent| root.is_none_or(|root| subagent.root == root);
        self.first_matching(sql, [], |row| json(row, "record"), is_wanted, limit as usize)
    }

    pub fn latest_job_of(&self, subagent: &str) -> Result<Option<TurnId>> {
        let sql = "SELECT id FROM jobs WHERE subagent = ? ORDER BY seq DESC LIMIT 1";
        self.first(sql, [subagent], |row| row.get(0))
    }
}

impl Tx<'_> {
    pub fn save_subagent(&self, subagent: &Subagent) -> Result<()> {
        let sql = "INSERT INTO subagents (name, project, state, record) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET state = ?3, record = ?4";
        self.run(sql, params![subagent.name, subagent.project, subagent.state.to_string(), Json(subagent)])?;
        self.record_about(EventKind::BridgeChanged, &subagent.name)
    }

    pub(in crate::bridge) fn change_subagent(
        &self,
        name: &str,
        change: impl FnOnce(&mut Subagent),
    ) -> Result<Subagent> {
        let mut subagent = self.subagent(name)?;
        change(&mut subagent);
        self.save_subagent(&subagent).map(|()| subagent)
    }
}
