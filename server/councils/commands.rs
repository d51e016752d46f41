//! Applies the owner's commands to a council: a move, with the checks that read agent files and code, or a follow-up.

use super::{
    CouncilWorkflow, TEXT_LIMIT, agents,
    model::{Council, CouncilStep, Stage, StepInputs, Timeouts},
    moves::{Move, release},
    progress::{self, CouncilProgress},
    request::{self, Files},
};
use crate::{
    host::Home,
    jobs::SealedJobs,
    model::{Env, Error, Result, text::check_text},
    runs::{AgentSnapshot, Applied, RunState, Runs},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Serialize, Deserialize)]
pub enum CouncilCommand {
    Steer(Steering),
    Ask(FollowUp),
    /// Repeats the failed answer to a follow-up that has this step number.
    AskAgain(i64),
}

/// A move, with what a command can change along with it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Steering {
    pub action: Move,
    pub files: Files,
    /// Whether to repeat also the turns whose agent, or whose code, is no longer what it was.
    pub refresh: bool,
    pub timeouts: Option<Timeouts>,
}

/// A question for a council that has ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct FollowUp {
    pub text: String,
    /// The one agent to ask. Without it, every member that gave a position is asked.
    pub to: Option<String>,
}

impl From<Move> for Steering {
    fn from(action: Move) -> Self {
        Self { action, files: Files::default(), refresh: false, timeouts: None }
    }
}

impl Steering {
    pub(super) async fn apply(self, council: &mut Council, runs: &Runs, env: &Env) -> Result<Applied<CouncilWorkflow>> {
        let Some(agents) = self.preview(council, env, runs.home()).await? else { return Ok(Applied::Changed) };
        let changed = council.clone();
        match runs.store().read(move |db| request::other_writer_of_out(db, &changed)).await? {
            Some(other) => Err(request::out_conflict_error(&other)),
            None => Ok(Applied::Continued(agents)),
        }
    }

    /// Makes the change in memory alone. Returns the agents to call on, if the council is running after it.
    pub async fn preview(&self, council: &mut Council, env: &Env, home: &Home) -> Result<Option<SealedJobs>> {
        if let Some(timeouts) = self.timeouts {
            if council.state == RunState::Running {
                return Err(Error::conflict("A running council keeps the time limits that it has."));
            }
            council.config.timeouts = timeouts;
            council.deadline_ms = None;
        }
        self.files.apply(&mut council.data);
        self.action.apply(council)?;
        if matches!(self.action, Move::Pause | Move::Drop { .. }) {
            return Ok(None);
        }

        let agents = agents::open(&council.config, env, home)?;
        if let Move::Chair { agent } = &self.action {
            let chair = agents::resolve(&agents, &council.config, Stage::Chair, agent)?;
            council.data.note_agent(chair.receipt().into());
        }
        if self.refresh && council.state.has_ended() {
            // A change to the code counts only for a plain resume of a council that has its synthesis.
            let is_plain_resume = matches!(self.action, Move::Resume { context: None });
            let checks_code = is_plain_resume && CouncilProgress::of(council).verdict().is_some();
            let mut reasons = release_redefined(council, &agents);
            if checks_code {
                reasons.extend(release_if_code_changed(council, env).await);
            }
            if !reasons.is_empty() {
                council.warn(format!("A resume repeats finished turns, because {}.", reasons.join(" and ")));
            }
        }
        self.action.reopen(council);
        if council.state != RunState::Running {
            return Ok(None);
        }
        check_remaining_agents(council, &agents)?;
        Ok(Some(agents))
    }
}

/// Sets aside the answers of the agents that are no longer set up as they were. Returns a reason for each.
fn release_redefined(council: &mut Council, agents: &SealedJobs) -> Vec<String> {
    let mut redefined = BTreeSet::new();
    for slot in CouncilProgress::of(council).slots() {
        if let Some(answer) = slot.answer()
            && let Ok(now) = agents::resolve(agents, &council.config, slot.inputs.stage, slot.agent)
            && AgentSnapshot::from(now.receipt()) != AgentSnapshot::from(&answer.turn().receipt)
        {
            redefined.insert(slot.agent.to_owned());
        }
    }
    release(council, |slot| redefined.contains(slot.agent));
    redefined.iter().map(|agent| format!("`{agent}` was redefined")).collect()
}

/// Sets aside every position if the code is not what it was at the first synthesis. Returns the reason if it does.
async fn release_if_code_changed(council: &mut Council, env: &Env) -> Option<String> {
    let earlier = council.data.code.clone()?;
    let reason = match council.code_digest(env).await {
        Ok(now) if now == earlier => return None,
        Ok(_) => "the code changed".to_owned(),
        Err(error) => format!("the code could not be checked ({})", error.message.trim_end_matches('.')),
    };
    release(council, |slot| slot.inputs.stage == Stage::Position);
    council.data.code = None;
    Some(reason)
}

/// Checks that every agent who is still to be asked can be, and notes how each is set up now.
fn check_remaining_agents(council: &mut Council, agents: &SealedJobs) -> Result<()> {
    let mut snapshots = Vec::new();
    for (stage, agent) in CouncilProgress::of(council).outlook() {
        let hint = match stage {
            Stage::Chair => format!("`convene council chair {} AGENT` chooses another chair.", council.id),
            _ => format!("`convene council drop {} {agent}` goes on without it.", council.id),
        };
        let resolved = agents::resolve(agents, &council.config, stage, agent).map_err(|error| error.hint(hint))?;
        snapshots.push(resolved.receipt().into());
    }
    for snapshot in snapshots {
        council.data.note_agent(snapshot);
    }
    Ok(())
}

/// Asks one agent a follow-up again. Its failed answer stops counting, so a repeat of the command asks nobody.
pub(super) fn ask_again(
    council: &mut Council,
    number: i64,
    env: &Env,
    home: &Home,
) -> Result<Applied<CouncilWorkflow>> {
    let is_failed_follow_up =
        |step: &&CouncilStep| step.stage().follow_up().is_some() && progress::fault(step).is_some();
    let Some(step) = council.steps.iter().find(|step| step.number == number).filter(is_failed_follow_up) else {
        return Err(Error::conflict(format!("Turn {number} is no failed answer to a follow-up.")));
    };
    if council.is_released(step) {
        return Ok(Applied::Unchanged);
    }
    if !council.state.has_ended() {
        return Err(Error::conflict("A follow-up can be asked once the council has ended."));
    }
    let key = council.next_key(step.agent(), step.inputs().clone());
    council.data.released.insert(number);
    Ok(Applied::Extended(agents::open(&council.config, env, home)?, vec![key]))
}

impl FollowUp {
    /// Afterwards this is the council's last follow-up, whether it is new or is being answered already.
    pub(super) fn apply(self, council: &mut Council, env: &Env, home: &Home) -> Result<Applied<CouncilWorkflow>> {
        check_text("follow-up", &self.text, TEXT_LIMIT)?;
        if !council.state.has_ended() {
            return Err(Error::conflict("A follow-up can be asked once the council has ended."));
        }
        let asked = self.recipients(&CouncilProgress::of(council))?;
        let index = council.data.follow_ups.len();
        if let Some(last) = index.checked_sub(1)
            && council.data.follow_ups[last] == self.text
            && council.answers_to(last).map(|answer| answer.agent()).eq(asked.iter().map(String::as_str))
            && council.answers_to(last).any(|answer| answer.turn().ending.is_none())
        {
            return Ok(Applied::Unchanged);
        }
        council.data.follow_ups.push(self.text);
        let inputs = StepInputs { stage: Stage::FollowUp(index), given: Vec::new(), notes: 0 };
        let keys = asked.iter().map(|agent| council.next_key(agent, inputs.clone())).collect();
        Ok(Applied::Extended(agents::open(&council.config, env, home)?, keys))
    }

    fn recipients(&self, progress: &CouncilProgress) -> Result<Vec<String>> {
        let members: Vec<String> = progress.positions.done().map(|step| step.agent().to_owned()).collect();
        let has_answered = |agent: &str| progress.slots().any(|slot| slot.agent == agent && slot.answer().is_some());
        match &self.to {
            None if members.is_empty() => Err(Error::conflict("No member gave a position to ask about.")),
            None => Ok(members),
            Some(to) if has_answered(to) => Ok(vec![to.clone()]),
            Some(to) => {
                let message = format!("`{to}` has no position or synthesis here to ask about.");
                Err(Error::invalid(message).hint(format!("Those with a position are {}.", members.join(", "))))
            }
        }
    }
}
