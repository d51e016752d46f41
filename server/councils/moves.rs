//! What a person can do to a council, as changes to its data. Nothing here launches or stores anything.

use super::{
    TEXT_LIMIT,
    model::{Council, Stage},
    progress::{CouncilProgress, Due, Slot, SlotState},
};
use crate::{
    model::{Error, Result, now_ms, text::check_text},
    runs::RunState,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    /// Pauses at the end of the stage that is under way.
    Pause,
    /// Continues a paused council. For a council that has ended, it also repeats the turns that failed.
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
                let has_failed = |slot: &Slot| slot.inputs.stage == Stage::Chair && slot.state == SlotState::Failed;
                council.data.chair.clone_from(agent);
                release(council, has_failed);
                Ok(())
            }
        }
    }

    /// How many turns the move would lead to, or `None` if it would be refused.
    pub fn turns(&self, council: &Council) -> Option<usize> {
        let mut council = council.clone();
        self.apply(&mut council).ok().map(|()| CouncilProgress::of(&council).outlook().len())
    }

    /// Restarts a council that has ended or paused, if this kind of move does so and there is work left.
    pub(super) fn reopen(&self, council: &mut Council) {
        let state = council.state;
        let next = match CouncilProgress::of(council).due() {
            Due::Ask(stage, _) => Some(stage),
            _ => None,
        };
        let should_reopen = match self {
            Self::Pause | Self::Drop { .. } => false,
            Self::Chair { .. } => state == RunState::Finished || (state.has_ended() && next == Some(Stage::Chair)),
            Self::Resume { .. } | Self::Retry { .. } => state != RunState::Running,
        };
        if !should_reopen || (state == RunState::Finished && next.is_none()) {
            return;
        }
        if state.has_ended() {
            council.begin_generation(now_ms());
        } else if council.deadline_ms.is_none() {
            council.start_clock(now_ms());
        }
        council.resume();
        council.data.cleared = next;
    }
}

fn pause(council: &mut Council) -> Result<()> {
    if council.state.has_ended() || council.deliberating().any(|step| step.stage() == Stage::Chair) {
        return Err(Error::conflict("No stage is left to pause before."));
    }
    council.data.pause_wanted = true;
    Ok(())
}

fn resume(council: &mut Council, context: Option<&str>) -> Result<()> {
    if let Some(context) = context {
        check_text("context", context, TEXT_LIMIT)?;
        if council.state == RunState::Running {
            return Err(Error::conflict("Context can be added only between stages.").hint("Pause the council first."));
        }
        if council.data.notes.last().is_none_or(|last| last != context) {
            council.data.notes.push(context.to_owned());
        }
    }
    council.data.pause_wanted = false;
    if council.state.has_ended() {
        let progress = CouncilProgress::of(council);
        let complete =
            [(Stage::Chair, progress.verdict().is_some()), (council.config.last_stage(), has_enough(&progress))];
        // A council that was cut short is finished first: repeating an earlier failure would void its later turns.
        let from = if council.state == RunState::Finished { Stage::Position } else { progress.stage() };
        release(council, |slot| {
            slot.state == SlotState::Failed
                && slot.inputs.stage >= from
                && !complete.contains(&(slot.inputs.stage, true))
        });
    }
    Ok(())
}

fn has_enough(progress: &CouncilProgress) -> bool {
    let config = &progress.council.config;
    let last = if config.rounds == 1 { &progress.positions } else { &progress.reviews };
    last.has_enough(config.min_successful)
}

fn drop_member(council: &mut Council, member: &str) -> Result<()> {
    let progress = CouncilProgress::of(council);
    let slot = progress.last_slot(council.member(member)?).filter(|slot| slot.state != SlotState::Done);
    let stage =
        slot.map(|slot| slot.inputs.stage).ok_or(Error::conflict(format!("`{member}` has already answered.")))?;
    if !council.data.has_dropped(stage, member) {
        council.data.dropped.push((stage, member.to_owned()));
    }
    Ok(())
}

fn retry(council: &mut Council, agent: &str) -> Result<()> {
    let progress = CouncilProgress::of(council);
    if progress.chairs.slot(agent).is_none() {
        council.member(agent)?;
    }
    let has_failed = |slot: &&Slot| {
        slot.agent == agent && matches!(slot.state, SlotState::Failed | SlotState::Dropped | SlotState::Excused)
    };
    let slot =
        progress.slots().find(has_failed).ok_or(Error::conflict(format!("`{agent}` has no failed turn to repeat.")))?;
    let stage = slot.inputs.stage;
    if council.deliberating().any(|step| step.stage() > stage) {
        return Err(Error::conflict(format!("The council has gone on without `{agent}`."))
            .hint("Retry once it pauses or ends."));
    }
    if stage == council.config.last_stage() && has_enough(&progress) {
        return Err(Error::conflict("That round ended early, as --min-successful-members asked."));
    }
    council.data.dropped.retain(|dropped| *dropped != (stage, agent.to_owned()));
    release(council, |slot| slot.agent == agent && slot.inputs.stage == stage);
    Ok(())
}

/// Marks the turns of the matching slots as no longer counting, so that their agents are asked again.
pub(super) fn release(council: &mut Council, which: impl Fn(&Slot) -> bool) {
    let progress = CouncilProgress::of(council);
    let numbers: Vec<i64> =
        progress.slots().filter(|slot| which(slot)).filter_map(|it| Some(it.step?.number)).collect();
    council.data.released.extend(numbers);
}
