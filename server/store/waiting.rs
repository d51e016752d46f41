//! What waits for an answer: approvals, questions for the owner, and turns that a crash cut off.

use super::{
    Db, Tx,
    sql::{Json, json, optional_json},
};
use crate::{
    bridge::question_model::Question,
    model::{
        Error, ErrorKind, Result,
        approval::{Approval, Ruling},
        id::TurnId,
        mail::{Mail, OWNER},
        now_ms,
        room::EventKind,
    },
};
use rusqlite::{Row, params};

const APPROVALS: &str = "SELECT approvals.*, receipt ->> 'agent' AS agent FROM approvals JOIN turns ON turns.id = turn";

/// A turn that was cut off, and that nothing has followed.
pub struct Interrupted {
    pub turn: TurnId,
    pub agent: String,
    pub title: String,
    pub path: String,
}

impl Db<'_> {
    pub fn approval(&self, id: &str) -> Result<Approval> {
        let found = self.first(&format!("{APPROVALS} WHERE approvals.id = ?"), [id], approval)?;
        found.ok_or(Error::new(ErrorKind::NotFound, "There is no such request for approval."))
    }

    /// Oldest first.
    pub fn pending_approvals(&self) -> Result<Vec<Approval>> {
        let sql =
            format!("{APPROVALS} WHERE ruling IS NULL AND deadline_ms > ? AND ending IS NULL ORDER BY deadline_ms");
        self.all(&sql, [now_ms()], approval)
    }

    pub fn question(&self, id: &str) -> Result<Question> {
        let found = self.first("SELECT record FROM questions WHERE id = ?", [id], |row| json(row, "record"))?;
        found.ok_or(Error::new(ErrorKind::NotFound, "There is no such question."))
    }

    /// Oldest first.
    pub fn open_questions(&self) -> Result<Vec<Question>> {
        self.all("SELECT record FROM questions WHERE status = 'open' ORDER BY seq", [], |row| json(row, "record"))
    }

    pub fn closed_questions(&self, limit: u32) -> Result<Vec<Question>> {
        let sql = "SELECT record FROM questions WHERE status != 'open' ORDER BY seq DESC LIMIT ?";
        self.all(sql, [limit], |row| json(row, "record"))
    }

    /// How much there is, and when an agent last asked something that is still open.
    pub fn waiting(&self) -> Result<(u32, i64)> {
        let sql = "SELECT count(*), coalesce(max(at_ms), 0) FROM (
            SELECT asked_ms AS at_ms FROM approvals JOIN turns ON turns.id = turn
            WHERE ruling IS NULL AND deadline_ms > ?1 AND ending IS NULL
            UNION ALL SELECT 0 FROM swarm_tasks WHERE uncertain_ms <= ?1 GROUP BY swarm
            UNION ALL SELECT record ->> 'askedAt' FROM questions WHERE status = 'open'
            UNION ALL SELECT 0 FROM councils WHERE state IN ('paused', 'interrupted')
            UNION ALL SELECT 0 FROM deliberations WHERE activity = 'waiting')";
        let (count, asked_ms): (u32, i64) = self.first(sql, [now_ms()], |row| row.try_into())?.unwrap_or_default();
        Ok((count + self.interrupted_turns()?.len() as u32, asked_ms))
    }

    /// Newest first. The owner's mail is never marked as read, since each browser keeps its own marks.
    pub fn mail_to_owner(&self, limit: u32) -> Result<Vec<Mail>> {
        let sql = "SELECT id FROM mail WHERE seq IN
                   (SELECT mail FROM deliveries WHERE recipient = ? AND read_ms IS NULL AND archived = 0)
                   ORDER BY seq DESC LIMIT ?";
        let ids: Vec<String> = self.all(sql, params![OWNER, limit], |row| row.get(0))?;
        ids.iter().filter_map(|id| self.mail(id).transpose()).collect()
    }

    /// Of rooms and jobs, newest first. A council or a vote says for itself that it waits.
    pub fn interrupted_turns(&self) -> Result<Vec<Interrupted>> {
        let sql = "
            WITH cut AS (SELECT seq, id, receipt ->> 'agent' AS agent FROM turns
                         WHERE state = 'interrupted' AND started_ms IS NOT NULL AND id NOT IN dismissals)
            SELECT cut.seq, cut.id, agent, title, format('/rooms/%s?at=%d#m-%d', room, number, number) AS path
            FROM cut JOIN messages mine ON turn = cut.id JOIN rooms ON rooms.id = room
            WHERE NOT archived
              AND NOT EXISTS (SELECT 1 FROM messages WHERE room = mine.room AND number > mine.number AND author = mine.author)
              AND NOT EXISTS (SELECT 1 FROM journal WHERE room = mine.room AND turn = cut.id AND kind = 'turn_recovered')
            GROUP BY cut.id
            UNION ALL
            SELECT cut.seq, cut.id, agent, title, '/jobs/' || mine.id
            FROM cut JOIN jobs mine ON mine.id = coalesce((SELECT job FROM job_turns WHERE turn = cut.id), cut.id)
            WHERE manifest IS NULL AND NOT EXISTS (SELECT 1 FROM jobs WHERE resumes = mine.id)
            ORDER BY 1 DESC LIMIT 100";
        self.all(sql, [], |row| {
            Ok(Interrupted { turn: row.get(1)?, agent: row.get(2)?, title: row.get(3)?, path: row.get(4)? })
        })
    }
}

impl Tx<'_> {
    pub fn add_approval(&self, approval: &Approval) -> Result<()> {
        let Approval { id, turn, request, deadline_ms, .. } = approval;
        let sql = "INSERT INTO approvals (id, turn, request, asked_ms, deadline_ms) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, params![id, turn, Json(request), now_ms(), deadline_ms])?;
        self.record_about(EventKind::ApprovalChanged, id)
    }

    /// The first ruling stands. Only the time's running out can come after the deadline.
    pub fn rule(&self, id: &str, ruling: &Ruling) -> Result<()> {
        let approval = self.approval(id)?;
        let late = |why: String| Err(Error::conflict(why));
        match approval.ruling {
            Some(Ruling { by: Some(by), allowed, .. }) => {
                return late(format!("{by} has {} it already.", if allowed { "allowed" } else { "denied" }));
            }
            _ if ruling.by.is_some() && !self.pending_approvals()?.iter().any(|pending| pending.id == id) => {
                return late("That request has expired, and so was denied.".into());
            }
            _ => self.run("UPDATE approvals SET ruling = ? WHERE id = ?", params![Json(ruling), id])?,
        };
        self.record_about(EventKind::ApprovalChanged, id)
    }

    pub fn save_question(&self, question: &Question) -> Result<()> {
        let sql = "INSERT INTO questions (id, project, status, record) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET status = ?3, record = ?4";
        self.run(sql, params![question.id, question.project_id, question.status.to_string(), Json(question)])?;
        self.record_about(EventKind::QuestionChanged, &question.id)
    }

    pub fn dismiss(&self, turn: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO dismissals SELECT id FROM turns WHERE id = ?", [turn])?;
        self.note_bridge_change()
    }
}

fn approval(row: &Row) -> rusqlite::Result<Approval> {
    Ok(Approval {
        id: row.get("id")?,
        turn: row.get("turn")?,
        agent: row.get("agent")?,
        request: json(row, "request")?,
        deadline_ms: row.get("deadline_ms")?,
        ruling: optional_json(row, "ruling")?,
    })
}
