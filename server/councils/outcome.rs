//! Summarises a council: its headline, the causes of any missing part, its warnings and its final positions.

use super::{
    model::{CouncilStep, Stage},
    progress::{CouncilProgress, Slot, SlotState, fault},
    review::Review,
    synthesis::Synthesis,
};
use crate::{model::text, runs::RunState};

/// A member's position, before and after the review.
pub struct Position<'a> {
    pub agent: &'a str,
    pub first: &'a str,
    pub review: Option<Review<'a>>,
}

impl<'a> Position<'a> {
    /// The position as it stands now. A position that was held is given in its first and fullest form.
    pub fn latest(&self) -> &'a str {
        self.review
            .as_ref()
            .filter(|review| review.changed == Some(true))
            .and_then(|review| review.restated)
            .unwrap_or(self.first)
    }

    pub fn changed(&self) -> Option<bool> {
        self.review.as_ref()?.changed
    }
}

impl<'a> CouncilProgress<'a> {
    /// Whether the council finished with a synthesis of everyone who was waited for.
    pub fn is_success(&self) -> bool {
        let is_fine = |slot: &Slot| matches!(slot.state, SlotState::Done | SlotState::Excused);
        self.council.state == RunState::Finished
            && self.verdict().is_some()
            && self.positions.0.iter().chain(&self.reviews.0).all(is_fine)
    }

    /// Says how the council stands, as in `Partial, 2 of 4, no synthesis`.
    pub fn headline(&self) -> String {
        let mut count = format!("{} of {}", self.positions.done().count(), self.council.config.members.len());
        if self.reviews.done().count() < self.reviews.0.len() {
            count += &format!(", {}", text::count(self.reviews.done().count(), "review"));
        }
        let stage = self.stage().title();
        let lack = if self.verdict().is_some() { "" } else { ", no synthesis" };
        match self.council.state {
            RunState::Running => format!("Running: {stage}"),
            RunState::Paused => format!("Paused before the {stage}"),
            RunState::Finished if !self.is_success() => format!("Partial, {count}{lack}"),
            RunState::Finished if self.slots().any(|slot| slot.state == SlotState::Excused) => {
                format!("Early exit, {count}")
            }
            RunState::Finished => format!("Complete, {count}"),
            RunState::Cancelled => format!("Cancelled at the {stage}{lack}"),
            RunState::TimedOut => format!("Out of time at the {stage}{lack}"),
            RunState::Interrupted => format!("Interrupted at the {stage}{lack}"),
        }
    }

    /// The last stage that has begun, or the one that the council is paused before.
    pub fn stage(&self) -> Stage {
        let is_next = |slot: &Slot| {
            let has_begun = self.council.steps.iter().any(|step| *step.inputs() == slot.inputs);
            slot.state == SlotState::Waiting && (has_begun || !self.council.state.has_ended())
        };
        let reached = self.slots().rfind(|slot| slot.step.is_some() || is_next(slot));
        reached.map_or(Stage::Position, |slot| slot.inputs.stage)
    }

    /// A sentence for each part that is missing.
    pub fn causes(&self) -> Vec<String> {
        let cause = |slot: &Slot| {
            let why = match slot.state {
                SlotState::Dropped => "You dropped it.".into(),
                SlotState::Excused => "Enough others had answered.".into(),
                _ => slot.fault()?.message,
            };
            Some(format!("`{}` gave no {}. {why}", slot.agent, slot.inputs.stage.noun()))
        };
        let mut causes: Vec<String> = self.slots().filter_map(cause).collect();
        causes.extend(self.council.credit_pause.clone());
        if self.council.state == RunState::Finished && self.chairs.0.is_empty() {
            causes.push(match self.council.config.quorum {
                Some(quorum) => format!("The quorum of {quorum} was not met, so the chair was not asked."),
                None => "No member answered, so the chair was not asked.".into(),
            });
        }
        if self.verdict().is_none()
            && let Some(earlier) = self.earlier_synthesis()
        {
            let chair = earlier.agent();
            causes
                .push(format!("The earlier synthesis is kept. Choose `{chair}` as chair again, which costs nothing."));
        }
        causes
    }

    /// The synthesis that another chair wrote from what the present one is given.
    fn earlier_synthesis(&self) -> Option<&'a CouncilStep> {
        let chair = self.chairs.0.first()?;
        let counts = |step: &&CouncilStep| *step.inputs() == chair.inputs && !self.council.is_released(step);
        self.council.steps.iter().filter(counts).rfind(|step| step.turn().ending.is_some() && fault(step).is_none())
    }

    /// The council's own warnings, and each that its turns gave, once.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.council.warnings.clone();
        for step in self.slots().filter_map(|slot| slot.step) {
            for warning in step.turn().receipt.warnings.iter().chain(&step.turn().progress.warnings) {
                if !warnings.iter().any(|known| known.ends_with(warning)) {
                    warnings.push(format!("{}: {warning}", step.agent()));
                }
            }
        }
        warnings
    }

    pub fn position(&self, member: &str) -> Option<Position<'a>> {
        let first = self.positions.slot(member)?.answer()?;
        let read = |step: &'a CouncilStep| Review::read(step.text(), step.inputs().given.len() - 1);
        let review = self.reviews.slot(member).and_then(Slot::answer).map(read);
        Some(Position { agent: first.agent(), first: first.text(), review })
    }

    pub fn all_positions(&self) -> Vec<Position<'a>> {
        self.positions.0.iter().filter_map(|slot| self.position(slot.agent)).collect()
    }

    /// The authors of Positions 1, 2, and so on.
    pub fn authors(&self) -> Vec<&'a str> {
        self.numbered().into_iter().map(CouncilStep::agent).collect()
    }

    /// Names the authors, as in `Position 1 is a, 2 is b`.
    pub fn legend(&self) -> String {
        let entries = self.authors().into_iter().zip(1..).map(|(agent, number)| format!("{number} is {agent}"));
        format!("Position {}", entries.collect::<Vec<_>>().join(", "))
    }

    pub fn synthesis(&self) -> Option<Synthesis> {
        Synthesis::read(self.verdict()?.text(), &self.authors())
    }
}
