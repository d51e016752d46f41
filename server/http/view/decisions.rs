//! Renders a project's decisions, each with its earlier revisions.

use super::markdown;
use crate::{
    deliberations::model::Decision,
    model::{Result, author::HUMAN, id::ProjectId},
    store::Db,
};
use askama::Template;
use std::cmp::Reverse;

#[derive(Template)]
#[template(path = "parts/decisions.html")]
pub struct Decisions {
    base: String,
    project: ProjectId,
    current: Vec<Entry>,
    /// The decisions that no longer hold and have no successor in this project, newest first.
    lapsed: Vec<Decision>,
}

/// A current decision, and what belongs under it.
struct Entry {
    decision: Decision,
    /// The decisions that it replaced, and the votes that did not replace it, newest first.
    revisions: Vec<Decision>,
    /// This is a decision for all projects, and this project has its own on the topic.
    is_overridden: bool,
    /// The names of the other projects that have their own.
    exceptions: Vec<String>,
}

impl Entry {
    fn read(db: &Db, decision: &Decision, project: &ProjectId, everywhere: &[Decision]) -> Result<Self> {
        let owners = everywhere.iter().filter(|own| own.is_exception_to(decision)).flat_map(|own| &own.project);
        let exceptions = owners.filter(|id| *id != project).map(|id| Ok(db.project(id)?.name));
        Ok(Self {
            decision: decision.clone(),
            revisions: Vec::new(),
            is_overridden: decision.is_overridden_in(project, everywhere),
            exceptions: exceptions.collect::<Result<_>>()?,
        })
    }

    /// Returns when the entry last changed. A later vote counts too, so that its warning comes to the top of the page.
    fn last_activity_ms(&self) -> i64 {
        self.revisions.iter().map(|revision| revision.created_ms).fold(self.decision.created_ms, i64::max)
    }

    /// Says what withdrawing the decision would do.
    fn withdrawal(&self) -> &'static str {
        match self.decision.project {
            Some(_) => "It stops holding in this project, and no earlier revision takes its place. Its text is kept.",
            None => "It stops holding in every project, and no earlier revision takes its place. Its text is kept.",
        }
    }

    /// Lists the votes that came later, and never held because the owner did not approve them.
    fn later_votes(&self) -> Vec<&Decision> {
        let is_later_vote =
            |other: &&Decision| other.deliberation.is_some() && other.created_ms > self.decision.created_ms;
        self.revisions
            .iter()
            .filter(is_later_vote)
            .filter(|vote| !vote.ratified && vote.replaced_by.is_none())
            .collect()
    }
}

impl Decisions {
    pub fn read(db: &Db, base: String, project: &ProjectId) -> Result<Self> {
        let everywhere = db.decisions_in(None)?;
        let known = db.decisions(project)?;
        let mut current = Vec::new();
        for decision in known.iter().filter(|other| other.current) {
            current.push(Entry::read(db, decision, project, &everywhere)?);
        }
        let mut lapsed = Vec::new();
        for decision in known.iter().filter(|other| !other.current) {
            let last = decision.last_revision(&known);
            let successor = if last.current || last.withdrawn_ms.is_some() { Some(last) } else { last.holder(&known) };
            match current.iter_mut().find(|entry| successor.is_some_and(|other| other.id == entry.decision.id)) {
                Some(entry) => entry.revisions.push(decision.clone()),
                None => lapsed.push(decision.clone()),
            }
        }
        current.sort_by_key(|entry| Reverse(entry.last_activity_ms()));
        Ok(Self { base, project: project.clone(), current, lapsed })
    }

    fn source(decision: &Decision) -> String {
        match (&decision.deliberation, decision.ratified) {
            (None, true) => "written by you".into(),
            (None, false) => {
                let sessions = decision.note.iter().filter(|note| !note.sessions.is_empty());
                let only: String = sessions.map(|note| format!(", for {}", note.sessions.join(", "))).collect();
                format!("recorded by {}{only}", decision.author)
            }
            (Some(_), true) => "voted, and approved by you".into(),
            (Some(_), false) if decision.author == HUMAN => "voted".into(),
            (Some(_), false) => format!("voted, at the call of {}", decision.author),
        }
    }
}
