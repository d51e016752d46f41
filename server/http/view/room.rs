//! Who is in a room: the drawer's list, and the composer's chips.

use super::{Avatar, Scene};
use crate::model::{
    room::{Message, Participant, Tally},
    text::{count, dollars},
};
use askama::Template;

#[derive(Template)]
#[template(path = "parts/roll.html")]
pub struct Roll<'a> {
    pub scene: &'a Scene,
    pub tally: Tally,
}

impl Roll<'_> {
    fn avatar(&self, participant: &Participant) -> Avatar {
        Avatar::of(&participant.agent, &self.scene.names)
    }

    /// What was asked for, as against what was served.
    fn declared(&self, participant: &Participant) -> String {
        let tier = participant.tier;
        participant.identity.as_ref().map_or(format!("not asked yet · {tier}"), |identity| {
            format!("{} · {} · {tier}", identity.backend, identity.model.as_deref().unwrap_or("default"))
        })
    }

    fn served(&self, participant: &Participant) -> Option<String> {
        participant.session.as_ref()?.served_model.clone()
    }

    fn cost(&self) -> String {
        if self.tally.turns > 0 && self.tally.turns == self.tally.unpriced_turns {
            return "not reported".into();
        }
        dollars(self.tally.cost_usd)
    }

    fn unpriced(&self) -> Option<String> {
        let unpriced = self.tally.unpriced_turns as usize;
        (unpriced > 0).then(|| format!("{} reported no cost", count(unpriced, "turn")))
    }
}

#[derive(Template)]
#[template(path = "parts/chips.html")]
pub struct Chips<'a> {
    pub scene: &'a Scene,
    pub owed: &'a [Message],
}

impl Chips<'_> {
    fn is_busy(&self, agent: &str) -> bool {
        self.owed.iter().any(|answer| answer.author() == agent)
    }
}
