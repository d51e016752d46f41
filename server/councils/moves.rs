//! What a person can do to a council, as changes to its course. Nothing here launches or stores anything.

use super::{
    TEXT_LIMIT, check_text,
    model::{Council, Stage, State},
    progress::{CouncilProgress, Next, Part, Slot},
};
use crate::model::{Error, Result, now_ms};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    /// At the end of the stage that is under way.
    Pause,
    /// Goes on after a pause. After an end, also repeats what failed.
    Resume {
        context: Option<String>,
    },
    Drop {
        member: String,
    },
    Retry {
        agent: String,
    },
    Chair {
        agent: String,
    },
}

impl Move {
    pub fn apply(&self, council: &mut Council) -> Result<()> {
        match self {
            Self::Pause => pause(council),
            Self::Resume { context } => resume(council, context.as_deref()),
            Self::Drop { member } => drop_member(council, member),
            Self::Retry { agent } => retry(council, agent),
            Self::Chair { agent } => {
                let has_failed = |slot: &Slot| slot.brief.stage == Stage::Chair && slot.part == Part::Failed;
                council.course.chair.clone_from(agent);
                release(council, has_failed);
                Ok(())
            }
        }
    }

    /// How many turns it would lead to, or `None` if it would be refused.
    pub fn turns(&self, council: &Council) -> Option<usize> {
        let mut council = council.clone();
        self.apply(&mut council).ok().map(|()| CouncilProgress::of(&council).outlook().len())
    }

    /// Takes a council that had ended or paused up again, if this move is meant to and there is something to do.
    pub(super) fn reopen(&self, council: &mut Council) {
        let (state, progress) = (council.state, CouncilProgress::of(council));
        let next = match progress.next() {
            Next::Ask(stage, _) => Some(stage),
            _ => None,
        };
        let goes_on = match self {
            Self::Pause | Self::Drop { .. } => false,
            Self::Chair { .. } => state == State::Finished || (state.has_ended() && next == Some(Stage::Chair)),
            Self::Resume { .. } | Self::Retry { .. } => state != State::Running,
        };
        if !goes_on || (state == State::Finished && next.is_none()) {
            return;
        }
        if state.has_ended() {
            council.course.generation += 1;
            (council.course.began_ms, council.course.ended_ms) = (now_ms(), None);
        }
        (council.state, council.course.cleared) = (State::Running, next);
        council.course.credit_pause = None;
    }
}

fn pause(council: &mut Council) -> Result<()> {
    if council.state.has_ended() || council.deliberating().any(|sitting| sitting.brief.stage == Stage::Chair) {
        return Err(Error::conflict("No stage is left to pause before."));
    }
    council.course.pause_wanted = true;
    Ok(())
}

fn resume(council: &mut Council, context: Option<&str>) -> Result<()> {
    if let Some(context) = context {
        check_text("context", context, TEXT_LIMIT)?;
        if council.state == State::Running {
            return Err(Error::conflict("Context can be added only between stages.").hint("Pause the council first."));
        }
        if council.course.notes.last().is_none_or(|last| last != context) {
            council.course.notes.push(context.to_owned());
        }
    }
    council.course.pause_wanted = false;
    if council.state.has_ended() {
        let progress = CouncilProgress::of(council);
        let settled =
            [(Stage::Chair, progress.verdict().is_some()), (council.charter.last_stage(), has_enough(&progress))];
        // One that was cut short is finished first: repeating an earlier failure would void its later turns.
        let from = if council.state == State::Finished { Stage::Position } else { progress.stage() };
        release(council, |slot| {
            slot.part == Part::Failed && slot.brief.stage >= from && !settled.contains(&(slot.brief.stage, true))
        });
    }
    Ok(())
}

fn has_enough(progress: &CouncilProgress) -> bool {
    let charter = &progress.council.charter;
    let last = if charter.rounds == 1 { &progress.positions } else { &progress.reviews };
    last.has_enough(charter.min_successful)
}

fn drop_member(council: &mut Council, member: &str) -> Result<()> {
    let progress = CouncilProgress::of(council);
    let slot = progress.last_slot(council.member(member)?).filter(|slot| slot.part != Part::Done);
    let stage =
        slot.map(|slot| slot.brief.stage).ok_or(Error::conflict(format!("`{member}` has already answered.")))?;
    if !council.course.has_dropped(stage, member) {
        council.course.dropped.push((stage, member.to_owned()));
    }
    Ok(())
}

fn retry(council: &mut Council, agent: &str) -> Result<()> {
    let progress = CouncilProgress::of(council);
    if progress.chairs.slot(agent).is_none() {
        council.member(agent)?;
    }
    let has_failed =
        |slot: &&Slot| slot.agent == agent && matches!(slot.part, Part::Failed | Part::Dropped | Part::Excused);
    let slot =
        progress.slots().find(has_failed).ok_or(Error::conflict(format!("`{agent}` has no failed turn to repeat.")))?;
    let stage = slot.brief.stage;
    if council.deliberating().any(|sitting| sitting.brief.stage > stage) {
        return Err(Error::conflict(format!("The council has gone on without `{agent}`."))
            .hint("Retry once it pauses or ends."));
    }
    if stage == council.charter.last_stage() && has_enough(&progress) {
        return Err(Error::conflict("That round ended early, as --min-successful-members asked."));
    }
    council.course.dropped.retain(|dropped| *dropped != (stage, agent.to_owned()));
    release(council, |slot| slot.agent == agent && slot.brief.stage == stage);
    Ok(())
}

/// Sets aside the turns of these slots, so that they are taken again.
pub(super) fn release(council: &mut Council, which: impl Fn(&Slot) -> bool) {
    let progress = CouncilProgress::of(council);
    let numbers: Vec<i64> =
        progress.slots().filter(|slot| which(slot)).filter_map(|it| Some(it.sitting?.number)).collect();
    for sitting in council.sittings.iter_mut().filter(|sitting| numbers.contains(&sitting.number)) {
        sitting.released = Some(council.course.generation);
    }
}
