//! Tells the run engine how a council goes. The rules themselves are in [`super::progress`].

use super::{
    CouncilCommand, agents, commands, export, markdown,
    model::{Council, CouncilConfig, CouncilData, Stage, StepKey},
    progress::{CouncilProgress, Due},
    prompt, request,
};
use crate::{
    host::code_state,
    jobs::SealedJobs,
    model::{Error, ErrorKind, Result, id::RunId, turn::Turn},
    runs::{
        self, Applied, Consent, Export, Kind, Launcher, Listing, Next, PlanScope, RunState, Runs, Stop, Task, Workflow,
    },
    runtime::{Caller, TurnHandle},
    store::Db,
};

#[derive(Clone)]
pub struct CouncilWorkflow;

impl Workflow for CouncilWorkflow {
    const KIND: Kind = Kind {
        name: "council",
        noun: "council",
        listing: Some(Listing { step_noun: "council_turn", waiting_note: "council to continue" }),
        sealed: Some("An agent cannot look into a council that it sits on."),
    };

    type Config = CouncilConfig;
    type Data = CouncilData;
    type Key = StepKey;
    type Work = Turn;
    type Command = CouncilCommand;
    type Context = SealedJobs;

    fn next(council: &Council) -> Next<StepKey> {
        match CouncilProgress::of(council).due() {
            Due::Ask(stage, slots) => {
                let keys = slots.iter().map(|slot| council.next_key(slot.agent, slot.inputs.clone()));
                Next::Launch(keys.collect(), consent_to(council, stage))
            }
            Due::Cancel(steps) => Next::Cancel(steps),
            Due::Wait => Next::Wait,
            Due::Done => Next::End(RunState::Finished),
        }
    }

    fn plan(council: &Council, key: &StepKey, scope: &PlanScope<Self>) -> Result<Task> {
        let StepKey { agent, inputs, .. } = key;
        let timeouts = council.config.timeouts;
        let timeout = if inputs.stage == Stage::Chair { timeouts.chair } else { timeouts.member };
        let job = agents::resolve(scope.context, &council.config, inputs.stage, agent)?;
        let prompt = prompt::compose(&CouncilProgress::of(council), agent, inputs);
        Ok(Task::Sealed(job.asked(prompt, timeout)))
    }

    async fn apply(
        council: &mut Council,
        command: CouncilCommand,
        runs: &Runs,
        caller: &Caller,
    ) -> Result<Applied<Self>> {
        match command {
            CouncilCommand::Steer(steering) => steering.apply(council, runs, &caller.env).await,
            CouncilCommand::Ask(follow_up) => follow_up.apply(council, &caller.env, runs.home()),
            CouncilCommand::AskAgain(number) => commands::ask_again(council, number, &caller.env, runs.home()),
        }
    }

    fn outcome(council: &Council, url: &str) -> String {
        format!("{} is {}: {url}\n\n{}", council.id, council.state, markdown::verdict(council))
    }

    fn searchable_text(council: &Council) -> &str {
        &council.config.question
    }

    fn find(db: &Db, typed: &str) -> Result<RunId> {
        runs::find_abbreviated::<Self>(db, typed)
    }

    /// If an open council has the same config and `--out` file, it is returned instead of starting the new one.
    fn admit(db: &Db, new: &mut Council) -> Result<Option<RunId>> {
        match request::other_writer_of_out(db, new)? {
            Some(other) if other.config != new.config => Err(request::out_conflict_error(&other)),
            Some(same) => Ok(Some(same.id)),
            None => request::make_run_folder(new).map(|()| None),
        }
    }

    fn check_cancel(_: &Council, _: &TurnHandle, has_started_it: bool) -> Result<()> {
        if has_started_it {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Forbidden, "An agent can cancel only a live council that it convened."))
    }

    fn on_launch(council: &mut Council, keys: &[StepKey], _now_ms: i64) -> bool {
        council.data.cleared = keys.first().map(|key| key.inputs.stage);
        true
    }

    /// A council that has its synthesis is finished, whatever stopped it.
    fn state_after(council: &Council, stop: &Stop) -> RunState {
        if CouncilProgress::of(council).verdict().is_some() { RunState::Finished } else { stop.state() }
    }

    async fn on_end(council: &mut Council, _: &Runs, launcher: Option<&Launcher<Self>>) -> Result<()> {
        council.data.pause_wanted = false;
        let has_first_verdict = council.data.code.is_none() && CouncilProgress::of(council).verdict().is_some();
        if has_first_verdict && let Some(launcher) = launcher {
            let digest = council.code_digest(&launcher.caller.env).await;
            council.data.code = Some(digest.unwrap_or_else(|_| code_state::unknown()));
        }
        Ok(())
    }

    /// The files are written only between stages, so that no member can read on disk what another has just written.
    fn export(council: &Council, url: &str) -> Option<Export> {
        let last_follow_up = council.data.follow_ups.len().checked_sub(1);
        let is_being_asked = last_follow_up.is_some_and(|index| council.answers_to(index).next().is_none());
        if is_being_asked || council.deliberating().next().is_some() {
            return None;
        }
        Some(export::of(council, url))
    }
}

/// The owner asked for the positions, and for the stage that a resume began with. Any other stage may pause the council.
fn consent_to(council: &Council, stage: Stage) -> Consent {
    let is_under_way = council.data.cleared == Some(stage) || council.deliberating().next().is_some();
    if is_under_way || stage == Stage::Position {
        Consent::Given
    } else if council.config.pauses || council.data.pause_wanted {
        Consent::Needed
    } else {
        Consent::UnlessExtraUsage
    }
}
