//! The SQL of questions for the owner.

use super::model::Question;
use crate::{
    model::{Error, ErrorKind, Result, event::EventKind},
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;

impl Db<'_> {
    pub(super) fn question(&self, id: &str) -> Result<Question> {
        let found = self.first("SELECT record FROM questions WHERE id = ?", [id], |row| json(row, "record"))?;
        found.ok_or(Error::new(ErrorKind::NotFound, "There is no such question."))
    }

    /// The questions that wait for an answer, oldest first.
    pub fn open_questions(&self) -> Result<Vec<Question>> {
        self.all("SELECT record FROM questions WHERE status = 'open' ORDER BY seq", [], |row| json(row, "record"))
    }

    /// The latest `limit` questions that were answered or withdrawn, newest first.
    pub fn closed_questions(&self, limit: u32) -> Result<Vec<Question>> {
        let sql = "SELECT record FROM questions WHERE status != 'open' ORDER BY seq DESC LIMIT ?";
        self.all(sql, [limit], |row| json(row, "record"))
    }
}

impl Tx<'_> {
    pub(super) fn save_question(&self, question: &Question) -> Result<()> {
        let sql = "INSERT INTO questions (id, project, status, record, title, context, first_asker, asked_ms)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                   ON CONFLICT DO UPDATE SET status = ?3, record = ?4, title = ?5, context = ?6, first_asker = ?7";
        self.run(
            sql,
            params![
                question.id,
                question.project_id,
                question.status.to_string(),
                Json(question),
                question.asked.title,
                question.asked.context,
                question.askers.first(),
                question.asked_at,
            ],
        )?;
        self.record_about(EventKind::QuestionChanged, &question.id)
    }
}
