//! Where a council stands, and what comes next: a pure function of its charter, its course and its turns.
//!
//! A turn counts for as long as the council would ask the same agent the same thing, so a resume, a retry and a change
//! of chair all repeat exactly what they must.

use super::model::{Council, CouncilStep, Stage, StepInputs};
use crate::model::{
    Error, ErrorKind,
    id::{self, TurnId},
    report::{self, Declared, Report},
    text,
};

pub struct CouncilProgress<'a> {
    pub council: &'a Council,
    pub positions: Round<'a>,
    /// Empty until the positions are in, and for good if there is nothing to review.
    pub reviews: Round<'a>,
    /// The chair, and after it the fallback if that is needed. Empty until there is something to chair.
    pub chairs: Round<'a>,
    /// `None` without a quorum, and while that is undecided.
    pub quorum_met: Option<bool>,
}

#[derive(Default)]
pub struct Round<'a>(pub Vec<Slot<'a>>);

/// One agent's part in one stage.
pub struct Slot<'a> {
    pub agent: &'a str,
    pub brief: StepInputs,
    pub sitting: Option<&'a CouncilStep>,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Waiting,
    Working,
    Done,
    Failed,
    Dropped,
    /// Enough others answered first.
    Excused,
}

pub enum Next<'a> {
    Ask(Stage, Vec<&'a Slot<'a>>),
    /// For the live turns, of which these are no longer wanted.
    Wait(Vec<TurnId>),
    Done,
}

impl<'a> CouncilProgress<'a> {
    pub fn of(council: &'a Council) -> Self {
        let charter = &council.charter;
        let sealed = StepInputs { stage: Stage::Position, given: Vec::new(), notes: 0 };
        let positions = Round(charter.members.iter().map(|agent| Slot::of(council, agent, sealed.clone())).collect());
        let (reviews, chairs) = (Round::default(), Round::default());
        let mut progress = Self { council, positions, reviews, chairs, quorum_met: None };
        if charter.rounds == 1 {
            progress.positions.excuse_stragglers(charter.min_successful);
        }
        if progress.positions.is_open() {
            return progress;
        }

        let answers: Vec<&CouncilStep> = progress.positions.done().collect();
        if progress.will_review(answers.len()) {
            let judge = |(index, own): (usize, &&'a CouncilStep)| {
                let given = answers.iter().cycle().skip(index).take(answers.len()).map(|it| it.turn.id.clone());
                Slot::of(council, own.agent(), StepInputs { stage: Stage::Review, given: given.collect(), notes: 0 })
            };
            progress.reviews = Round(answers.iter().enumerate().map(judge).collect());
            progress.reviews.excuse_stragglers(charter.min_successful);
            if progress.reviews.is_open() {
                return progress;
            }
        }
        progress.quorum_met = charter.quorum.map(|quorum| progress.succeeded() >= quorum);
        if !answers.is_empty() && progress.quorum_met != Some(false) {
            progress.chairs = progress.seat_chairs(answers);
        }
        progress
    }

    fn will_review(&self, answers: usize) -> bool {
        self.council.charter.rounds == 2 && answers >= self.council.charter.quorum.unwrap_or(2).max(2)
    }

    fn seat_chairs(&self, answers: Vec<&'a CouncilStep>) -> Round<'a> {
        let Council { charter, course, .. } = self.council;
        let given = shuffled(self.council, answers).into_iter().chain(shuffled(self.council, self.reviews.done()));
        let given = given.map(|sitting| sitting.turn.id.clone()).collect();
        let brief = StepInputs { stage: Stage::Chair, given, notes: course.notes.len() };
        let primary = Slot::of(self.council, &course.chair, brief.clone());
        let has_failed =
            primary.fault().is_some_and(|fault| !matches!(fault.kind, ErrorKind::Cancelled | ErrorKind::Interrupted));
        let fallback = charter.fallback.as_ref().filter(|fallback| has_failed && **fallback != course.chair);
        Round([primary].into_iter().chain(fallback.map(|agent| Slot::of(self.council, agent, brief))).collect())
    }

    pub fn next(&self) -> Next<'_> {
        let unwanted = |sitting: &&CouncilStep| {
            let is_straggler = self.last_round().has_enough(self.council.charter.min_successful)
                && self.council.charter.last_stage() == sitting.brief.stage;
            self.slot_of(sitting).is_none_or(|slot| is_straggler || slot.is_dropped(self.council))
        };
        let live: Vec<&CouncilStep> = self.council.deliberating().collect();
        let unwanted: Vec<TurnId> = live.iter().copied().filter(unwanted).map(|it| it.turn.id.clone()).collect();
        let waiting: Vec<&Slot> = self.slots().filter(|slot| slot.part == Part::Waiting).collect();
        match waiting.first() {
            Some(first) if unwanted.is_empty() => Next::Ask(first.brief.stage, waiting),
            None if live.is_empty() => Next::Done,
            _ => Next::Wait(unwanted),
        }
    }

    /// The turns that are still to be launched, if each of them succeeds.
    pub fn outlook(&self) -> Vec<(Stage, &'a str)> {
        let waiting = self.slots().filter(|slot| slot.part == Part::Waiting);
        let mut turns: Vec<_> = waiting.map(|slot| (slot.brief.stage, slot.agent)).collect();
        let Some(open) = [&self.positions, &self.reviews].into_iter().find(|round| round.is_open()) else {
            return turns;
        };
        let mut hopeful: Vec<&str> =
            open.0.iter().filter(|slot| slot.is_open() || slot.part == Part::Done).map(|slot| slot.agent).collect();
        if self.positions.is_open() && self.will_review(hopeful.len()) {
            hopeful.retain(|agent| !self.council.course.has_dropped(Stage::Review, agent));
            turns.extend(hopeful.iter().map(|agent| (Stage::Review, *agent)));
        }
        if hopeful.len() >= self.council.charter.quorum.unwrap_or(0) {
            turns.push((Stage::Chair, &self.council.course.chair));
        }
        turns
    }

    pub fn slots(&self) -> impl DoubleEndedIterator<Item = &Slot<'a>> {
        self.positions.0.iter().chain(&self.reviews.0).chain(&self.chairs.0)
    }

    /// `None` for a turn that no longer counts, and for a follow-up.
    pub fn slot_of(&self, sitting: &CouncilStep) -> Option<&Slot<'a>> {
        self.slots().find(|slot| slot.sitting.is_some_and(|it| it.number == sitting.number))
    }

    /// How a member did in the last round that it reached.
    pub fn last_slot(&self, member: &str) -> Option<&Slot<'a>> {
        self.reviews.slot(member).or(self.positions.slot(member))
    }

    fn last_round(&self) -> &Round<'a> {
        if self.reviews.0.is_empty() { &self.positions } else { &self.reviews }
    }

    /// The members that did all that was asked of them.
    pub fn succeeded(&self) -> usize {
        self.last_round().done().count()
    }

    pub fn verdict(&self) -> Option<&'a CouncilStep> {
        self.chairs.done().next()
    }

    /// The positions as the chair numbers them, from 1.
    pub fn numbered(&self) -> Vec<&'a CouncilStep> {
        shuffled(self.council, self.positions.done())
    }
}

/// In an order that is fixed for one council, and owes nothing to the list of its members.
fn shuffled<'a>(council: &Council, sittings: impl IntoIterator<Item = &'a CouncilStep>) -> Vec<&'a CouncilStep> {
    let mut sittings: Vec<_> = sittings.into_iter().collect();
    sittings.sort_by_cached_key(|sitting| id::sha256(format!("{} {}", council.id, sitting.agent())));
    sittings
}

impl<'a> Round<'a> {
    pub fn is_open(&self) -> bool {
        self.0.iter().any(Slot::is_open)
    }

    pub fn done(&self) -> impl Iterator<Item = &'a CouncilStep> {
        self.0.iter().filter_map(Slot::answer)
    }

    pub fn slot(&self, agent: &str) -> Option<&Slot<'a>> {
        self.0.iter().find(|slot| slot.agent == agent)
    }

    pub fn has_enough(&self, enough: Option<usize>) -> bool {
        enough.is_some_and(|enough| self.done().count() >= enough)
    }

    fn excuse_stragglers(&mut self, enough: Option<usize>) {
        if !self.has_enough(enough) {
            return;
        }
        for slot in &mut self.0 {
            let was_cut = |fault: Error| matches!(fault.kind, ErrorKind::Cancelled | ErrorKind::Interrupted);
            if slot.part == Part::Waiting || slot.fault().is_some_and(was_cut) {
                slot.part = Part::Excused;
            }
        }
    }
}

impl<'a> Slot<'a> {
    fn of(council: &'a Council, agent: &'a str, brief: StepInputs) -> Self {
        let stands = |it: &&CouncilStep| it.released.is_none() && it.agent() == agent && it.brief == brief;
        let sitting = council.sittings.iter().rfind(stands);
        let part = match sitting {
            Some(sitting) if sitting.turn.ending.is_none() => Part::Working,
            Some(sitting) if fault(sitting).is_none() => Part::Done,
            _ if council.course.has_dropped(brief.stage, agent) => Part::Dropped,
            Some(_) => Part::Failed,
            None => Part::Waiting,
        };
        Self { agent, brief, sitting, part }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.part, Part::Waiting | Part::Working)
    }

    fn is_dropped(&self, council: &Council) -> bool {
        council.course.has_dropped(self.brief.stage, self.agent)
    }

    pub fn answer(&self) -> Option<&'a CouncilStep> {
        self.sitting.filter(|_| self.part == Part::Done)
    }

    pub fn fault(&self) -> Option<Error> {
        self.sitting.filter(|_| self.part == Part::Failed).and_then(fault)
    }
}

/// An agent that says it could not do the work has given no answer either.
pub fn fault(sitting: &CouncilStep) -> Option<Error> {
    sitting.turn.failure().cloned().or_else(|| {
        let answer = sitting.turn.progress.answer();
        // A status line in a code block, or with no summary, is something that it quotes.
        let is_own = |report: &Report| {
            report.get("summary").is_some() && report::without_block(answer).matches("```").count().is_multiple_of(2)
        };
        let report = Report::parse(answer)
            .filter(|report| is_own(report) || (sitting.turn.receipt.wants_report && report.is_complete()))?;
        let word = match report.status()? {
            Declared::Error => "an error",
            Declared::Blocked => "that it was blocked",
            Declared::Done | Declared::Partial => return None,
        };
        let summary = text::head(report.get("summary")?, 200);
        Some(Error::new(ErrorKind::BackendFailed, format!("It reported {word}: {summary}")))
    })
}
