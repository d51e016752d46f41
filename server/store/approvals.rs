//! The SQL of approvals: an agent's requests to do what its tier does not allow, and the rulings on them.

use super::{
    Db, Tx,
    sql::{Json, optional_json},
};
use crate::model::{
    Error, ErrorKind, Result,
    approval::{Approval, Permission, Ruling},
    event::EventKind,
    now_ms,
};
use rusqlite::{Row, params};

const SELECT: &str = "SELECT approvals.*, agent FROM approvals JOIN turns ON turns.id = turn";

impl Db<'_> {
    pub fn approval(&self, id: &str) -> Result<Approval> {
        let found = self.first(&format!("{SELECT} WHERE approvals.id = ?"), [id], read)?;
        found.ok_or(Error::new(ErrorKind::NotFound, "There is no such request for approval."))
    }

    /// The requests that can still be answered, the one that expires first coming first.
    pub fn pending_approvals(&self) -> Result<Vec<Approval>> {
        let sql = format!("{SELECT} WHERE ruling IS NULL AND deadline_ms > ? AND ending IS NULL ORDER BY deadline_ms");
        self.all(&sql, [now_ms()], read)
    }
}

impl Tx<'_> {
    pub fn add_approval(&self, approval: &Approval) -> Result<()> {
        let Approval { id, turn, request, deadline_ms, .. } = approval;
        let sql = "INSERT INTO approvals (id, turn, tool, command, reason, asked_ms, deadline_ms)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, params![id, turn, request.tool, request.command, request.reason, now_ms(), deadline_ms])?;
        self.record_about(EventKind::ApprovalChanged, id)
    }

    /// Records the ruling on a request. The first ruling stands, and after the deadline only the expiry can be recorded.
    pub fn rule(&self, id: &str, ruling: &Ruling) -> Result<()> {
        if let Some(Ruling { by: Some(by), allowed, .. }) = self.approval(id)?.ruling {
            return Err(Error::conflict(format!(
                "{by} has {} it already.",
                if allowed { "allowed" } else { "denied" }
            )));
        }
        if ruling.by.is_some() && !self.pending_approvals()?.iter().any(|pending| *pending.id == *id) {
            return Err(Error::conflict("That request has expired, and so was denied."));
        }
        self.run("UPDATE approvals SET ruling = ? WHERE id = ?", params![Json(ruling), id])?;
        self.record_about(EventKind::ApprovalChanged, id)
    }
}

fn read(row: &Row) -> rusqlite::Result<Approval> {
    Ok(Approval {
        id: row.get("id")?,
        turn: row.get("turn")?,
        agent: row.get("agent")?,
        request: Permission { tool: row.get("tool")?, command: row.get("command")?, reason: row.get("reason")? },
        deadline_ms: row.get("deadline_ms")?,
        ruling: optional_json(row, "ruling")?,
    })
}
