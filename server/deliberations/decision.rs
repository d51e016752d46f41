//! Records decisions: those that votes reach, and those that the owner writes, revises and withdraws.
//!
//! A decision is *current* if its `current` field is set, which means that no other has replaced or outranked it and
//! that it has not been withdrawn. "Is in force" and "holds" are the user's words for the same thing, except that a
//! project's own decision overrides a current one for all projects. A *ratified* decision is one that the owner wrote
//! or approved.

use super::{
    Vote,
    entry::Reason,
    model::{Decision, NotInForce},
};
use crate::{
    model::{Error, ErrorKind, Result, author::HUMAN, id::ProjectId, now_ms, text},
    store::{Db, Store, Tx},
};

/// The most bytes in the text of a decision.
const TEXT_LIMIT: usize = 64 << 10;

/// A decision as the owner writes it.
pub struct OwnerDecision {
    /// The caller chooses the id, so that a repeated request records only one decision.
    pub id: String,
    pub topic: String,
    pub text: String,
    /// The id of the project in which the owner wrote the decision.
    pub project: ProjectId,
    pub is_for_all_projects: bool,
    /// The id of the decision that this one replaces, which may have another topic or scope.
    pub revises: Option<String>,
}

/// Stores the decision that the vote has reached. Does nothing if it has reached none.
pub(super) fn record_from_vote(tx: &Tx, vote: &Vote) -> Result<()> {
    match decision_from_vote(tx, vote)? {
        Some(decision) => tx.add_decision(&decision),
        None => Ok(()),
    }
}

/// Predicts why a vote's decision will not be in force once it is stored. Returns `None` if it will be in force, or if
/// the vote has reached no decision.
pub(super) fn not_in_force(db: &Db, vote: &Vote) -> Result<Option<NotInForce>> {
    match decision_from_vote(db, vote)? {
        Some(decision) => Ok(decision.not_in_force(&db.decisions(&vote.project)?)),
        None => Ok(None),
    }
}

/// Builds the decision that the vote has reached, if any, without storing it.
fn decision_from_vote(db: &Db, vote: &Vote) -> Result<Option<Decision>> {
    let ledger = &vote.data.ledger;
    let machine = &ledger.machine;
    let policy = &machine.policy;
    let Some(option) = machine.decision().and_then(|id| policy.option(id)) else { return Ok(None) };
    let mut decision = Decision {
        id: policy.decision_id.clone(),
        topic: policy.topic.clone(),
        text: option.words(),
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
    // Only a ratified decision can replace a ratified one. Any other is stored as not current.
    let is_ratified_on_same_topic =
        |other: &Decision| other.current && other.ratified && other.topic_key() == decision.topic_key();
    decision.current = decision.ratified || !db.decisions(&vote.project)?.iter().any(is_ratified_on_same_topic);
    Ok(Some(decision))
}

/// Records a decision that the owner wrote. This function does not check who is asking: its callers are in `http`,
/// which must keep everyone else out.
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
                return Err(no_longer_current_error().hint("Copy your text, and open Decisions to see what holds now."));
            }
            tx.replace_decision(revised, &decision.id)?;
        }
        tx.add_decision(&decision)
    };
    store.write(add).await
}

/// Withdraws a decision. It stays in the history, and none of its earlier revisions comes back into force. As with
/// [`decide`], the `http` layer must have checked that the owner is asking.
pub async fn withdraw(store: &Store, id: String, project: ProjectId) -> Result<()> {
    let withdraw = move |tx: &Tx| {
        let known = tx.decisions(&project)?;
        match find(&known, &id)? {
            decision if decision.current => tx.withdraw_decision(&id),
            decision if decision.withdrawn_ms.is_some() => Ok(()),
            _ => Err(no_longer_current_error().hint("Open Decisions to see what holds now.")),
        }
    };
    store.write(withdraw).await
}

fn find<'a>(known: &'a [Decision], id: &str) -> Result<&'a Decision> {
    let found = known.iter().find(|decision| decision.id == id);
    found.ok_or(Error::new(ErrorKind::NotFound, "This project has no such decision."))
}

fn no_longer_current_error() -> Error {
    Error::conflict("That decision has been replaced or withdrawn since this page was loaded.")
}
