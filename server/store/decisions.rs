//! Decisions, each a revision of its topic.

use super::{
    Db, Tx,
    sql::{Json, optional_json},
};
use crate::model::{Result, deliberation::Decision, room::EventKind};
use rusqlite::{Params, params};

impl Db<'_> {
    /// Every revision that is for this project or for all, newest first.
    pub fn decisions(&self, project: &str) -> Result<Vec<Decision>> {
        self.decisions_in(Some(project))
    }

    /// Without a project, those of every one.
    pub fn decisions_in(&self, project: Option<&str>) -> Result<Vec<Decision>> {
        self.select_decisions("coalesce(project = ?, 1)", [project])
    }

    fn select_decisions(&self, filter: &str, params: impl Params) -> Result<Vec<Decision>> {
        self.all(&format!("SELECT * FROM decisions WHERE {filter} ORDER BY seq DESC"), params, |row| {
            Ok(Decision {
                id: row.get("id")?,
                topic: row.get("topic")?,
                text: row.get("text")?,
                project: row.get("project")?,
                author: row.get("author")?,
                ratified: row.get("ratified")?,
                deliberation: row.get("deliberation")?,
                created_ms: row.get("created_ms")?,
                current: row.get("current")?,
                note: optional_json(row, "note")?,
            })
        })
    }
}

impl Tx<'_> {
    /// A current one takes the place of those on its topic whose scope it covers. One for all projects stays current
    /// beside a project's own, which comes first there.
    pub fn add_decision(&self, decision: &Decision) -> Result<()> {
        let Decision { id, topic, text, project, author, ratified, deliberation, created_ms, current, note } = decision;
        let key = decision.topic_key();
        let standing = self.select_decisions("topic_key = ? AND current", [&key])?;
        for replaced in standing.iter().filter(|other| *current && decision.covers(other)) {
            self.run("UPDATE decisions SET current = 0 WHERE id = ?", [&replaced.id])?;
        }
        self.run(
            "INSERT INTO decisions (id, topic_key, topic, text, project, author, ratified, deliberation, created_ms, current, note)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![id, key, topic, text, project, author, ratified, deliberation, created_ms, current, note.as_ref().map(Json)],
        )?;
        self.record_about(EventKind::DecisionRecorded, id)
    }
}
