//! Decisions: those that votes reach, and those that the owner writes.

use super::{Deliberations, Vote, entry::Reason};
use crate::{
    model::{Error, Result, deliberation::Decision, now_ms, room::HUMAN, text},
    store::Tx,
};

const TEXT_LIMIT: usize = 64 << 10;

/// Files the outcome of a vote that has just been decided.
pub(super) fn file(tx: &Tx, Vote { run, ledger }: &Vote) -> Result<()> {
    let (machine, policy) = (&ledger.machine, &ledger.machine.policy);
    let Some(option) = machine.decision().and_then(|id| policy.option(id)) else { return Ok(()) };
    let mut decision = Decision {
        id: policy.decision_id.clone(),
        topic: policy.topic.clone(),
        text: option.description.as_ref().map_or(option.id.clone(), |text| format!("{}: {text}", option.id)),
        project: Some(run.project.clone()),
        author: run.initiator.agent.clone(),
        ratified: machine.reason == Some(Reason::HumanApproved),
        deliberation: Some(run.id.clone()),
        created_ms: ledger.entries.last().map_or(run.created_ms, |last| last.at_ms),
        current: true,
        note: None,
    };
    // What the owner ratified yields only to the owner.
    let is_ratified = |other: &Decision| other.current && other.ratified && other.topic_key() == decision.topic_key();
    decision.current = decision.ratified || !tx.decisions(&run.project)?.iter().any(is_ratified);
    tx.add_decision(&decision)
}

impl Deliberations {
    /// For the owner alone. The same `id` again adds nothing.
    pub async fn decide(&self, id: String, topic: &str, text: String, project: String, everywhere: bool) -> Result<()> {
        let topic = Decision::check_topic(Some(topic))?.ok_or(Error::invalid("The topic is empty."))?;
        text::check_text("decision", &text, TEXT_LIMIT)?;
        let decision = Decision {
            id,
            topic,
            text,
            project: Some(project.clone()).filter(|_| !everywhere),
            author: HUMAN.into(),
            ratified: true,
            deliberation: None,
            created_ms: now_ms(),
            current: true,
            note: None,
        };
        let store = move |tx: &Tx| match tx.decisions(&project)?.into_iter().find(|known| known.id == decision.id) {
            Some(known) if (&known.topic, &known.text) == (&decision.topic, &decision.text) => Ok(()),
            Some(_) => Err(Error::invalid("This form has already been used. Copy your text, and load the page again.")),
            None => tx.add_decision(&decision),
        };
        self.store.write(store).await
    }
}
