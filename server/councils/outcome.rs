//! How a council went, in the words that come before anything that an agent wrote.

use super::{
    model::{CouncilStep, Stage, State},
    progress::{CouncilProgress, Part, Slot, fault},
    review::Review,
    synthesis::Synthesis,
};
use crate::model::text;

/// A member's position, before and after the review.
pub struct Position<'a> {
    pub agent: &'a str,
    pub first: &'a str,
    pub review: Option<Review<'a>>,
}

impl<'a> Position<'a> {
    /// One that is held stands in its first and fullest form.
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
    /// A synthesis of everyone who was waited for.
    pub fn is_success(&self) -> bool {
        let is_fine = |slot: &Slot| matches!(slot.part, Part::Done | Part::Excused);
        self.council.state == State::Finished
            && self.verdict().is_some()
            && self.positions.0.iter().chain(&self.reviews.0).all(is_fine)
    }

    /// `Partial, 2 of 4, no synthesis`.
    pub fn headline(&self) -> String {
        let mut count = format!("{} of {}", self.positions.done().count(), self.council.charter.members.len());
        if self.reviews.done().count() < self.reviews.0.len() {
            count += &format!(", {}", text::count(self.reviews.done().count(), "review"));
        }
        let (stage, lack) = (self.stage().title(), if self.verdict().is_some() { "" } else { ", no synthesis" });
        match self.council.state {
            State::Running => format!("Running: {stage}"),
            State::Paused => format!("Paused before the {stage}"),
            State::Finished if !self.is_success() => format!("Partial, {count}{lack}"),
            State::Finished if self.slots().any(|slot| slot.part == Part::Excused) => format!("Early exit, {count}"),
            State::Finished => format!("Complete, {count}"),
            State::Cancelled => format!("Cancelled at the {stage}{lack}"),
            State::TimedOut => format!("Out of time at the {stage}{lack}"),
            State::Interrupted => format!("Interrupted at the {stage}{lack}"),
        }
    }

    /// The last that has begun, or that it is paused before.
    pub fn stage(&self) -> Stage {
        let is_next = |slot: &Slot| {
            let has_begun = self.council.sittings.iter().any(|sitting| sitting.brief == slot.brief);
            slot.part == Part::Waiting && (has_begun || !self.council.state.has_ended())
        };
        let reached = self.slots().rfind(|slot| slot.sitting.is_some() || is_next(slot));
        reached.map_or(Stage::Position, |slot| slot.brief.stage)
    }

    /// A sentence for each part that is missing.
    pub fn causes(&self) -> Vec<String> {
        let cause = |slot: &Slot| {
            let why = match slot.part {
                Part::Dropped => "You dropped it.".into(),
                Part::Excused => "Enough others had answered.".into(),
                _ => slot.fault()?.message,
            };
            Some(format!("`{}` gave no {}. {why}", slot.agent, slot.brief.stage.noun()))
        };
        let mut causes: Vec<String> = self.slots().filter_map(cause).collect();
        causes.extend(self.council.course.credit_pause.clone());
        if self.council.state == State::Finished && self.chairs.0.is_empty() {
            causes.push(match self.council.charter.quorum {
                Some(quorum) => format!("The quorum of {quorum} was not met, so the chair was not asked."),
                None => "No member answered, so the chair was not asked.".into(),
            });
        }
        let earlier = self.chairs.0.first().filter(|_| self.verdict().is_none()).and_then(|chair| {
            let stands =
                |it: &&CouncilStep| it.brief == chair.brief && it.released.is_none() && it.turn.ending.is_some();
            self.council.sittings.iter().filter(stands).rfind(|sitting| fault(sitting).is_none())
        });
        causes.extend(earlier.map(|it| {
            format!("The earlier synthesis is kept. Choose `{}` as chair again, which costs nothing.", it.agent())
        }));
        causes
    }

    /// The council's own, and each that its turns gave, once.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.council.course.warnings.clone();
        for sitting in self.slots().filter_map(|slot| slot.sitting) {
            for warning in sitting.turn.receipt.warnings.iter().chain(&sitting.turn.progress.warnings) {
                if !warnings.iter().any(|known| known.ends_with(warning)) {
                    warnings.push(format!("{}: {warning}", sitting.agent()));
                }
            }
        }
        warnings
    }

    pub fn position(&self, member: &str) -> Option<Position<'a>> {
        let first = self.positions.slot(member)?.answer()?;
        let read = |sitting: &'a CouncilStep| Review::read(sitting.text(), sitting.brief.given.len() - 1);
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

    /// `Position 1 is a, 2 is b`.
    pub fn legend(&self) -> String {
        let entries = self.authors().into_iter().zip(1..).map(|(agent, number)| format!("{number} is {agent}"));
        format!("Position {}", entries.collect::<Vec<_>>().join(", "))
    }

    pub fn synthesis(&self) -> Option<Synthesis> {
        Synthesis::read(self.verdict()?.text(), &self.authors())
    }
}
