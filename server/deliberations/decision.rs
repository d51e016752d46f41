//! Decisions: those that votes reach, and those that the owner writes, revises and withdraws.

use super::{
    Vote,
    entry::Reason,
    model::{Decision, NotInForce},
};
use crate::{
    model::{Error, ErrorKind, Result, author::HUMAN, now_ms, text},
    store::{Db, Store, Tx},
};

const TEXT_LIMIT: usize = 64 << 10;

/// A decision as the owner writes it.
pub struct OwnerDecision {
    /// Giving the same id again adds nothing.
    pub id: String,
    pub topic: String,
    pub text: String,
    /// The project that it is written in.
    pub project: String,
    pub is_for_all_projects: bool,
    /// The id of the decision that it takes the place of, whatever that one's topic and scope.
    pub revises: Option<String>,
}

/// Files the outcome of a vote that has just been decided.
pub(super) fn file(tx: &Tx, vote: &Vote) -> Result<()> {
    match reached_by(tx, vote)? {
        Some(decision) => tx.add_decision(&decision),
        None => Ok(()),
    }
}

/// Why the outcome of a vote that has just been decided will not hold once it is filed, if it will not.
pub(super) fn not_in_force(db: &Db, vote: &Vote) -> Result<Option<NotInForce>> {
    match reached_by(db, vote)? {
        Some(decision) => Ok(decision.not_in_force(&db.decisions(&vote.project)?)),
        None => Ok(None),
    }
}

fn reached_by(db: &Db, vote: &Vote) -> Result<Option<Decision>> {
    let ledger = &vote.data.ledger;
    let machine = &ledger.machine;
    let policy = &machine.policy;
    let Some(option) = machine.decision().and_then(|id| policy.option(id)) else { return Ok(None) };
    let mut decision = Decision {
        id: policy.decision_id.clone(),
        topic: policy.topic.clone(),
        text: option.description.as_ref().map_or(option.id.clone(), |text| format!("{}: {text}", option.id)),
        project: Some(vote.project.clone()),
        author: vote.initiator.agent.clone(),
        ratified: machine.reason == Some(Reason::HumanApproved),
        deliberation: Some(vote.id.clone()),
        created_ms: ledger.entries.last().map_or(vote.created_ms, |last| last.at_ms),
        current: true,
        note: None,
        withdrawn_ms: None,
        replaced_by: None,
    };
    // What the owner ratified yields only to the owner.
    let is_ratified = |other: &Decision| other.current && other.ratified && other.topic_key() == decision.topic_key();
    decision.current = decision.ratified || !db.decisions(&vote.project)?.iter().any(is_ratified);
    Ok(Some(decision))
}

/// Records a decision. The caller must be the owner.
pub async fn decide(store: &Store, written: OwnerDecision) -> Result<()> {
    let OwnerDecision { id, topic, text, project, is_for_all_projects, revises } = written;
    let topic = Decision::check_topic(Some(&topic))?.ok_or(Error::invalid("The topic is empty."))?;
    text::check_text("decision", &text, TEXT_LIMIT)?;
    let decision = Decision {
        id,
        topic,
        text,
        project: if is_for_all_projects { None } else { Some(project.clone()) },
        author: HUMAN.into(),
        ratified: true,
        deliberation: None,
        created_ms: now_ms(),
        current: true,
        note: None,
        withdrawn_ms: None,
        replaced_by: None,
    };
    let add = move |tx: &Tx| {
        let known = tx.decisions(&project)?;
        if known.iter().any(|it| it.id == decision.id) {
            return Ok(());
        }
        if let Some(revised) = &revises {
            if !find(&known, revised)?.current {
                return Err(has_moved_on().hint("Copy your text, and open Decisions to see what holds now."));
            }
            tx.replace_decision(revised, &decision.id)?;
        }
        tx.add_decision(&decision)
    };
    store.write(add).await
}

/// Withdraws a decision for the owner. It is kept, and none of its earlier revisions comes back into force.
pub async fn withdraw(store: &Store, id: String, project: String) -> Result<()> {
    let withdraw = move |tx: &Tx| {
        let known = tx.decisions(&project)?;
        match find(&known, &id)? {
            decision if decision.current => tx.withdraw_decision(&id),
            decision if decision.withdrawn_ms.is_some() => Ok(()),
            _ => Err(has_moved_on().hint("Open Decisions to see what holds now.")),
        }
    };
    store.write(withdraw).await
}

fn find<'a>(known: &'a [Decision], id: &str) -> Result<&'a Decision> {
    let found = known.iter().find(|decision| decision.id == id);
    found.ok_or(Error::new(ErrorKind::NotFound, "This project has no such decision."))
}

fn has_moved_on() -> Error {
    Error::conflict("That decision has been replaced or withdrawn since this page was loaded.")
}
