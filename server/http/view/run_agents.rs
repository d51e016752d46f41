//! Renders the side panel's list of a council's or a vote's agents, with the model that served each, and what they spent.

use super::Avatar;
use crate::{
    model::{spend::Spend, turn::Turn},
    runs::AgentSnapshot,
};
use askama::Template;

#[derive(Template)]
#[template(path = "parts/run-agents.html")]
pub struct RunAgents<'a> {
    pub names: &'a [String],
    /// Each agent, with its role if it has one, such as "chair".
    pub agents: Vec<(&'a AgentSnapshot, Option<&'static str>)>,
    pub turns: Vec<&'a Turn>,
}

impl RunAgents<'_> {
    fn avatar(&self, snapshot: &AgentSnapshot) -> Avatar {
        Avatar::among(&snapshot.agent, [snapshot], self.names)
    }

    /// Returns `None` until the agent has answered, and then the model that its provider named, if any.
    fn served(&self, snapshot: &AgentSnapshot) -> Option<Option<&str>> {
        let has_answered = |turn: &&&Turn| turn.ending.is_some() && turn.failure().is_none();
        let last = self.turns.iter().filter(has_answered).rfind(|turn| turn.receipt.agent == snapshot.agent);
        last.map(|turn| turn.progress.served_model.as_deref())
    }
}

#[derive(Template)]
#[template(path = "parts/spend.html")]
pub struct Spent(pub Spend);
