//! What a number of turns have used, as far as that was reported.

use super::{
    text,
    turn::{Tokens, Turn},
};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spend {
    /// Those that were launched.
    pub turns: usize,
    /// `None` until a turn has reported any.
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    /// Turns that have ended and reported no cost, and so are missing from `cost_usd`.
    pub unpriced_turns: usize,
}

impl Spend {
    pub fn of<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> Self {
        let mut spend = Self::default();
        for turn in turns.into_iter().filter(|turn| turn.started_ms.is_some()) {
            let usage = turn.progress.usage.as_ref();
            let cost = usage.and_then(|usage| usage.cost_usd);
            spend.turns += 1;
            spend.unpriced_turns += usize::from(cost.is_none() && turn.ending.is_some());
            spend.cost_usd = spend.cost_usd.into_iter().chain(cost).reduce(|a, b| a + b);
            spend.tokens = spend.tokens.into_iter().chain(usage.map(|usage| usage.tokens)).reduce(Tokens::plus);
        }
        spend
    }

    pub fn cost(&self) -> String {
        self.cost_usd.map_or(if self.turns == 0 { "none" } else { "not reported" }.into(), text::dollars)
    }

    pub fn unpriced(&self) -> Option<String> {
        (self.unpriced_turns > 0).then(|| format!("{} reported no cost", text::count(self.unpriced_turns, "turn")))
    }

    /// `7 turns · 18.2k in · 610 out · $0.11 · 2 turns reported no cost`.
    pub fn line(&self) -> String {
        let used = self.tokens.map(|tokens| tokens.spent(self.cost_usd));
        let parts = [Some(text::count(self.turns, "turn")), used, self.cost_usd.and(self.unpriced())];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
