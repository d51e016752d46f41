//! Who sits on a council or in a vote, what each was served by, and what they spent.

use super::Avatar;
use crate::{
    model::{spend::Spend, turn::Turn},
    runs::AgentSnapshot,
};
use askama::Template;

#[derive(Template)]
#[template(path = "parts/seats.html")]
pub struct Seats<'a> {
    pub names: &'a [String],
    /// Each with a word for its office, if it has one.
    pub seats: Vec<(&'a AgentSnapshot, Option<&'static str>)>,
    pub turns: Vec<&'a Turn>,
}

impl Seats<'_> {
    fn avatar(&self, seat: &AgentSnapshot) -> Avatar {
        Avatar::of(&seat.agent, self.names)
    }

    /// `None` until it has answered; then the model that its provider named, if any.
    fn served(&self, seat: &AgentSnapshot) -> Option<Option<&str>> {
        let has_answered = |turn: &&&Turn| turn.ending.is_some() && turn.failure().is_none();
        let last = self.turns.iter().filter(has_answered).rfind(|turn| turn.receipt.agent == seat.agent);
        last.map(|turn| turn.progress.served_model.as_deref())
    }
}

#[derive(Template)]
#[template(path = "parts/spend.html")]
pub struct Spent(pub Spend);
