//! Where a council stands, and what comes next: a pure function of its config, its data and its turns.
//!
//! A turn counts for as long as the council would ask the same agent the same thing, so a resume, a retry and a change
//! of chair all repeat exactly what they must.

use super::model::{Council, CouncilStep, Stage, StepInputs};
use crate::model::{
    Error, ErrorKind, id,
    report::{self, Declared, Report},
    text,
};

pub struct CouncilProgress<'a> {
    pub council: &'a Council,
    pub positions: Round<'a>,
    /// This is empty until the positions are in, and stays so if there is nothing to review.
    pub reviews: Round<'a>,
    /// The chair, and after it the fallback if that is needed. This is empty until there is something to chair.
    pub chairs: Round<'a>,
    /// This is `None` without a quorum, and while that is undecided.
    pub quorum_met: Option<bool>,
}

#[derive(Default)]
pub struct Round<'a>(pub Vec<Slot<'a>>);

/// One agent's part in one stage.
pub struct Slot<'a> {
    pub agent: &'a str,
    pub inputs: StepInputs,
    pub step: Option<&'a CouncilStep>,
    pub state: SlotState,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum SlotState {
    Waiting,
    Working,
    Done,
    Failed,
    Dropped,
    /// The agent is no longer waited for, because enough others answered first.
    Excused,
}

/// What a council's rules call for now.
pub enum Due<'a> {
    Ask(Stage, Vec<&'a Slot<'a>>),
    /// The live steps with these numbers are no longer wanted.
    Cancel(Vec<i64>),
    Wait,
    Done,
}

impl<'a> CouncilProgress<'a> {
    pub fn of(council: &'a Council) -> Self {
        let config = &council.config;
        let position_inputs = StepInputs { stage: Stage::Position, given: Vec::new(), notes: 0 };
        let positions =
            Round(config.members.iter().map(|agent| Slot::of(council, agent, position_inputs.clone())).collect());
        let mut progress =
            Self { council, positions, reviews: Round::default(), chairs: Round::default(), quorum_met: None };
        if config.rounds == 1 {
            progress.positions.excuse_stragglers(config.min_successful);
        }
        if progress.positions.is_open() {
            return progress;
        }

        let answers: Vec<&CouncilStep> = progress.positions.done().collect();
        if progress.will_review(answers.len()) {
            let judge = |(index, own): (usize, &&'a CouncilStep)| {
                let given = answers.iter().cycle().skip(index).take(answers.len()).map(|it| it.turn().id.clone());
                Slot::of(council, own.agent(), StepInputs { stage: Stage::Review, given: given.collect(), notes: 0 })
            };
            progress.reviews = Round(answers.iter().enumerate().map(judge).collect());
            progress.reviews.excuse_stragglers(config.min_successful);
            if progress.reviews.is_open() {
                return progress;
            }
        }
        progress.quorum_met = config.quorum.map(|quorum| progress.succeeded() >= quorum);
        if !answers.is_empty() && progress.quorum_met != Some(false) {
            progress.chairs = progress.chair_round(answers);
        }
        progress
    }

    fn will_review(&self, answers: usize) -> bool {
        self.council.config.rounds == 2 && answers >= self.council.config.quorum.unwrap_or(2).max(2)
    }

    fn chair_round(&self, answers: Vec<&'a CouncilStep>) -> Round<'a> {
        let Council { config, data, .. } = self.council;
        let given = shuffled(self.council, answers).into_iter().chain(shuffled(self.council, self.reviews.done()));
        let given = given.map(|step| step.turn().id.clone()).collect();
        let inputs = StepInputs { stage: Stage::Chair, given, notes: data.notes.len() };
        let primary = Slot::of(self.council, &data.chair, inputs.clone());
        let has_failed =
            primary.fault().is_some_and(|fault| !matches!(fault.kind, ErrorKind::Cancelled | ErrorKind::Interrupted));
        let fallback = config.fallback.as_ref().filter(|fallback| has_failed && **fallback != data.chair);
        Round([primary].into_iter().chain(fallback.map(|agent| Slot::of(self.council, agent, inputs))).collect())
    }

    pub fn due(&self) -> Due<'_> {
        let unwanted = |step: &&CouncilStep| {
            let is_straggler = self.last_round().has_enough(self.council.config.min_successful)
                && self.council.config.last_stage() == step.stage();
            self.slot_of(step).is_none_or(|slot| is_straggler || slot.is_dropped(self.council))
        };
        let live: Vec<&CouncilStep> = self.council.deliberating().collect();
        let unwanted: Vec<i64> = live.iter().copied().filter(unwanted).map(|step| step.number).collect();
        if !unwanted.is_empty() {
            return Due::Cancel(unwanted);
        }
        let waiting: Vec<&Slot> = self.slots().filter(|slot| slot.state == SlotState::Waiting).collect();
        match waiting.first() {
            Some(first) => Due::Ask(first.inputs.stage, waiting),
            None if live.is_empty() => Due::Done,
            None => Due::Wait,
        }
    }

    /// The turns that are still to be launched, if each of them succeeds.
    pub fn outlook(&self) -> Vec<(Stage, &'a str)> {
        let waiting = self.slots().filter(|slot| slot.state == SlotState::Waiting);
        let mut turns: Vec<_> = waiting.map(|slot| (slot.inputs.stage, slot.agent)).collect();
        let Some(open) = [&self.positions, &self.reviews].into_iter().find(|round| round.is_open()) else {
            return turns;
        };
        let mut may_succeed: Vec<&str> = open
            .0
            .iter()
            .filter(|slot| slot.is_open() || slot.state == SlotState::Done)
            .map(|slot| slot.agent)
            .collect();
        if self.positions.is_open() && self.will_review(may_succeed.len()) {
            may_succeed.retain(|agent| !self.council.data.has_dropped(Stage::Review, agent));
            turns.extend(may_succeed.iter().map(|agent| (Stage::Review, *agent)));
        }
        if may_succeed.len() >= self.council.config.quorum.unwrap_or(0) {
            turns.push((Stage::Chair, &self.council.data.chair));
        }
        turns
    }

    pub fn slots(&self) -> impl DoubleEndedIterator<Item = &Slot<'a>> {
        self.positions.0.iter().chain(&self.reviews.0).chain(&self.chairs.0)
    }

    /// Returns `None` for a turn that no longer counts, and for a follow-up.
    pub fn slot_of(&self, step: &CouncilStep) -> Option<&Slot<'a>> {
        self.slots().find(|slot| slot.step.is_some_and(|it| it.number == step.number))
    }

    /// Whether a turn still counts, in its stage or as the answer to a follow-up.
    pub fn counts(&self, step: &CouncilStep) -> bool {
        if step.stage().follow_up().is_some() { !self.council.is_released(step) } else { self.slot_of(step).is_some() }
    }

    /// How a member did in the last round that it reached.
    pub fn last_slot(&self, member: &str) -> Option<&Slot<'a>> {
        self.reviews.slot(member).or(self.positions.slot(member))
    }

    fn last_round(&self) -> &Round<'a> {
        if self.reviews.0.is_empty() { &self.positions } else { &self.reviews }
    }

    /// How many members did all that was asked of them.
    pub fn succeeded(&self) -> usize {
        self.last_round().done().count()
    }

    /// The step in which the chair or its fallback gave the synthesis, once there is one.
    pub fn verdict(&self) -> Option<&'a CouncilStep> {
        self.chairs.done().next()
    }

    /// The positions as the chair numbers them, from 1.
    pub fn numbered(&self) -> Vec<&'a CouncilStep> {
        shuffled(self.council, self.positions.done())
    }
}

/// Puts steps in an order that is fixed for one council, and independent of the order of its members.
fn shuffled<'a>(council: &Council, steps: impl IntoIterator<Item = &'a CouncilStep>) -> Vec<&'a CouncilStep> {
    let mut steps: Vec<_> = steps.into_iter().collect();
    steps.sort_by_cached_key(|step| id::sha256(format!("{} {}", council.id, step.agent())));
    steps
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
            if slot.state == SlotState::Waiting || slot.fault().is_some_and(was_cut) {
                slot.state = SlotState::Excused;
            }
        }
    }
}

impl<'a> Slot<'a> {
    fn of(council: &'a Council, agent: &'a str, inputs: StepInputs) -> Self {
        let counts =
            |step: &&CouncilStep| !council.is_released(step) && step.agent() == agent && *step.inputs() == inputs;
        let step = council.steps.iter().rfind(counts);
        let state = match step {
            Some(step) if step.turn().ending.is_none() => SlotState::Working,
            Some(step) if fault(step).is_none() => SlotState::Done,
            _ if council.data.has_dropped(inputs.stage, agent) => SlotState::Dropped,
            Some(_) => SlotState::Failed,
            None => SlotState::Waiting,
        };
        Self { agent, inputs, step, state }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, SlotState::Waiting | SlotState::Working)
    }

    fn is_dropped(&self, council: &Council) -> bool {
        council.data.has_dropped(self.inputs.stage, self.agent)
    }

    pub fn answer(&self) -> Option<&'a CouncilStep> {
        if self.state == SlotState::Done { self.step } else { None }
    }

    pub fn fault(&self) -> Option<Error> {
        if self.state == SlotState::Failed { self.step.and_then(fault) } else { None }
    }
}

/// Why a step gave no answer, if it gave none. An agent that says it could not do the work has given none either.
pub fn fault(step: &CouncilStep) -> Option<Error> {
    step.turn().failure().cloned().or_else(|| {
        let answer = step.turn().progress.answer();
        // A status line inside a code block, or without a summary, is a quotation and not the agent's own report.
        let is_own = |report: &Report| {
            report.get("summary").is_some() && report::without_block(answer).matches("```").count().is_multiple_of(2)
        };
        let report = Report::parse(answer)
            .filter(|report| is_own(report) || (step.turn().receipt.wants_report && report.is_complete()))?;
        let word = match report.status()? {
            Declared::Error => "an error",
            Declared::Blocked => "that it was blocked",
            Declared::Done | Declared::Partial => return None,
        };
        let summary = text::head(report.get("summary")?, 200);
        Some(Error::new(ErrorKind::BackendFailed, format!("It reported {word}: {summary}")))
    })
}
