//! The SQL of lanes' approvals, and of the turns that were launched under them.

use crate::{
    model::{
        Result,
        lane::{Approval, Used, refusal},
        turn::Turn,
    },
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::{Row, params};

impl Db<'_> {
    /// The approvals, newest first, each with its MAC. With an id, only that one.
    pub fn lane_approvals(&self, id: Option<&str>) -> Result<Vec<(Approval, String)>> {
        let sql = "SELECT record, mac FROM lane_approvals WHERE id = coalesce(?, id) ORDER BY rowid DESC";
        self.all(sql, [id], |row| Ok((json(row, "record")?, row.get("mac")?)))
    }

    /// A number that rises by one with each approval and each revocation.
    pub fn lane_generation(&self) -> Result<i64> {
        Ok(self.lane_approvals(None)?.iter().map(|(approval, _)| if approval.is_revoked { 2 } else { 1 }).sum())
    }

    pub fn lane_use(&self, approval: &str) -> Result<Used> {
        let sql = "SELECT count(*), coalesce(sum(is_billable), 0), coalesce(sum(ending IS NULL), 0)
                   FROM lane_contacts JOIN turns ON id = turn WHERE approval = ?";
        let read = |row: &Row| {
            Ok(Used { provider_contacts: row.get(0)?, billable_attempts: row.get(1)?, running: row.get(2)? })
        };
        Ok(self.first(sql, [approval], read)?.unwrap_or_default())
    }
}

impl Tx<'_> {
    pub fn save_lane_approval(&self, approval: &Approval, mac: &str) -> Result<()> {
        let sql = "INSERT INTO lane_approvals (id, record, mac) VALUES (?, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?2, mac = ?3";
        self.run(sql, params![approval.approval_id, Json(approval), mac]).map(drop)
    }

    /// Counts a turn against its approval, or refuses it. It belongs in the transaction that starts the turn.
    pub fn spend_in_lane(&self, approval: &Approval, turn: &Turn) -> Result<()> {
        let id = &approval.approval_id;
        if turn.receipt.tier > approval.constraints.permission_ceiling {
            return Err(refusal(format!("`{}` would run above the lane's ceiling.", turn.receipt.agent)));
        }
        let is_billable = approval.constraints.spend.admit(&turn.receipt, self.lane_use(id)?)?;
        self.run(
            "INSERT INTO lane_contacts (turn, approval, is_billable) VALUES (?, ?, ?)",
            params![turn.id, id, is_billable],
        )
        .map(drop)
    }
}
