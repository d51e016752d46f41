//! A project's decisions, each with its earlier revisions.

use super::markdown;
use crate::{
    model::{Result, deliberation::Decision, room::HUMAN},
    store::Db,
};
use askama::Template;

#[derive(Template)]
#[template(path = "parts/decisions.html")]
pub struct Decisions {
    base: String,
    project: String,
    /// For each topic: the revision that holds, then the rest, newest first.
    topics: Vec<Vec<Decision>>,
}

impl Decisions {
    pub fn read(db: &Db, base: String, project: &str) -> Result<Self> {
        let mut topics: Vec<Vec<Decision>> = Vec::new();
        let mut places = std::collections::HashMap::new();
        for decision in db.decisions(project)? {
            let place = *places.entry(decision.topic_key()).or_insert(topics.len());
            topics.resize_with(topics.len().max(place + 1), Vec::new);
            topics[place].push(decision);
        }
        topics.iter_mut().for_each(|revisions| revisions.sort_by_key(|revision| !revision.current));
        Ok(Self { base, project: project.to_owned(), topics })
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
