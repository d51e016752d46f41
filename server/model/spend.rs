//! What a number of turns have used, as far as that was reported.

use super::{
    text,
    turn::{Tokens, Turn, Usage},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// Those that were launched.
    pub turns: usize,
    /// `None` until a turn has reported any.
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    /// Turns that have ended and reported no cost, and so are missing from `cost_usd`.
    pub unpriced_turns: usize,
}

/// Of a turn that was launched, what an account needs.
pub struct Launch {
    pub at_ms: i64,
    pub project: String,
    pub agent: String,
    /// The one that the provider named, or else the backend.
    pub model: String,
    pub usage: Option<Usage>,
    pub has_ended: bool,
}

impl Spend {
    pub fn of<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> Self {
        let mut spend = Self::default();
        for turn in turns.into_iter().filter(|turn| turn.started_ms.is_some()) {
            spend.add(turn.progress.usage.as_ref(), turn.ending.is_some());
        }
        spend
    }

    /// One more turn that was launched.
    pub fn add(&mut self, usage: Option<&Usage>, has_ended: bool) {
        let cost = usage.and_then(|usage| usage.cost_usd);
        self.turns += 1;
        self.unpriced_turns += usize::from(cost.is_none() && has_ended);
        self.cost_usd = self.cost_usd.into_iter().chain(cost).reduce(|a, b| a + b);
        self.tokens = self.tokens.into_iter().chain(usage.map(|usage| usage.tokens)).reduce(Tokens::plus);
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
