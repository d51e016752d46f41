//! The SQL of the `decisions` table, in which each row is one revision of a topic.

use super::model::{Decision, NotInForce};
use crate::{
    model::{Result, event::EventKind, id::ProjectId, now_ms},
    store::{
        Db, Tx,
        sql::{Json, optional_json},
    },
};
use rusqlite::{Params, params};

/// The decisions that the owner wrote or approved and that hold in a project, newest first, as agents are given them.
pub fn owners_decisions(db: &Db, project: &ProjectId) -> Result<Vec<String>> {
    let known = db.decisions(project)?;
    let in_force = known.iter().filter(|it| it.current && it.ratified && !it.is_overridden_in(project, &known));
    Ok(in_force.map(|decision| format!("{}: {}", decision.topic, decision.text)).collect())
}

impl Db<'_> {
    /// Returns every revision that applies to this project or to all projects, newest first.
    pub fn decisions(&self, project: &ProjectId) -> Result<Vec<Decision>> {
        self.decisions_in(Some(project))
    }

    /// Without a project, this gives the decisions of every project.
    pub fn decisions_in(&self, project: Option<&ProjectId>) -> Result<Vec<Decision>> {
        self.select_decisions("coalesce(project = ?, 1)", [project])
    }

    /// Says why a vote's decision is not in force. Returns `None` if it is, or if the vote reached no decision.
    pub(super) fn vote_not_in_force(&self, vote: &crate::model::id::RunId) -> Result<Option<NotInForce>> {
        match self.select_decisions("deliberation = ? AND NOT current", [vote])?.pop() {
            Some(decision) => Ok(decision.not_in_force(&self.decisions_in(decision.project.as_ref())?)),
            None => Ok(None),
        }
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
                withdrawn_ms: row.get("withdrawn_ms")?,
                replaced_by: row.get("replaced_by")?,
            })
        })
    }
}

impl Tx<'_> {
    /// Stores a decision. If it is current, it replaces those on its topic that it [covers](Decision::covers). A
    /// decision for all projects and a project's own can both be current, and in that project its own applies.
    pub fn add_decision(&self, decision: &Decision) -> Result<()> {
        let Decision { id, topic, text, project, author, ratified, deliberation, created_ms, current, note, .. } =
            decision;
        let key = decision.topic_key();
        let current_on_topic = self.select_decisions("topic_key = ? AND current", [&key])?;
        for other in &current_on_topic {
            if *current && decision.covers(other) {
                self.replace_decision(&other.id, id)?;
            }
        }
        self.run(
            "INSERT INTO decisions (id, topic_key, topic, text, project, author, ratified, deliberation, created_ms, current, note)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![id, key, topic, text, project, author, ratified, deliberation, created_ms, current, note.as_ref().map(Json)],
        )?;
        self.record_about(EventKind::DecisionRecorded, id)
    }

    /// The caller adds the `successor` in the same transaction.
    pub(super) fn replace_decision(&self, id: &str, successor: &str) -> Result<()> {
        self.run("UPDATE decisions SET current = 0, replaced_by = ? WHERE id = ?", [successor, id]).map(drop)
    }

    pub(super) fn withdraw_decision(&self, id: &str) -> Result<()> {
        self.run("UPDATE decisions SET current = 0, withdrawn_ms = ? WHERE id = ?", params![now_ms(), id])?;
        self.record_about(EventKind::DecisionRecorded, id)
    }
}
