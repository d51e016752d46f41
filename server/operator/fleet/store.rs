//! The SQL of lanes' approvals, and of the turns that were launched under them.

use super::model::{Approval, Used};
use crate::{
    model::{Result, id::TurnId},
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::{Row, params};

impl Db<'_> {
    /// The approvals, newest first, each with its MAC. With an id, only that one.
    pub(super) fn lane_approvals(&self, id: Option<&str>) -> Result<Vec<(Approval, String)>> {
        let sql = "SELECT record, mac FROM lane_approvals WHERE id = coalesce(?, id) ORDER BY rowid DESC";
        self.all(sql, [id], |row| Ok((json(row, "record")?, row.get("mac")?)))
    }

    /// A number that rises by one with each approval and each revocation.
    pub(super) fn lane_generation(&self) -> Result<i64> {
        Ok(self.lane_approvals(None)?.iter().map(|(approval, _)| if approval.is_revoked { 2 } else { 1 }).sum())
    }

    pub(super) fn lane_use(&self, approval: &str) -> Result<Used> {
        let sql = "SELECT count(*), coalesce(sum(is_billable), 0), coalesce(sum(ending IS NULL), 0)
                   FROM lane_contacts JOIN turns ON id = turn WHERE approval = ?";
        let read = |row: &Row| {
            Ok(Used { provider_contacts: row.get(0)?, billable_attempts: row.get(1)?, running: row.get(2)? })
        };
        Ok(self.first(sql, [approval], read)?.unwrap_or_default())
    }
}

impl Tx<'_> {
    pub(super) fn save_lane_approval(&self, approval: &Approval, mac: &str) -> Result<()> {
        let sql = "INSERT INTO lane_approvals (id, record, mac) VALUES (?, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?2, mac = ?3";
        self.run(sql, params![approval.approval_id, Json(approval), mac]).map(drop)
    }

    /// Records that a turn was launched under an approval.
    pub(super) fn add_lane_contact(&self, approval: &str, turn: &TurnId, is_billable: bool) -> Result<()> {
        let sql = "INSERT INTO lane_contacts (turn, approval, is_billable) VALUES (?, ?, ?)";
        self.run(sql, params![turn, approval, is_billable]).map(drop)
    }
}
