//! A toy kind of run, built only for tests: an agent drafts a memo, the owner approves it, and a council reviews it.
//!
//! It shows all that a new kind needs. Outside this folder it has one line in `lib.rs` and one in `workflows.rs`.
//! A kind that is built into the binary also has one in `layers.rs`.

mod tests;

use crate::{
    councils::{CouncilRequest, CouncilWorkflow, model::CouncilConfig},
    host::git,
    jobs::{Dispatch, JobSource, JobTask, Origin},
    model::{Result, id},
    runs::{
        AnyWork, Applied, ChildTask, Consent, Kind, Listing, NewRun, Next, PlanScope, Run, RunState, Runs, Task,
        Workflow,
    },
    runtime::Caller,
};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct MemoWorkflow;

pub type Memo = Run<MemoWorkflow>;

#[derive(Clone, Serialize, Deserialize)]
pub struct MemoConfig {
    cwd: PathBuf,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MemoData {
    is_approved: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Draft,
    Review,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum MemoCommand {
    Approve,
}

pub fn prepare(topic: &str, cwd: &Path, caller: &Caller) -> NewRun<MemoWorkflow> {
    let id = id::random_hex::<8>().into();
    let project = git::project(cwd);
    let config = MemoConfig { cwd: cwd.into() };
    let memo = Run::new(id, project.id.clone(), topic.into(), caller.initiator(None), config, MemoData::default());
    NewRun::new(memo, (), project)
}

impl Workflow for MemoWorkflow {
    const KIND: Kind = Kind {
        name: "memo",
        noun: "memo",
        listing: Some(Listing { step_noun: "draft", waiting_note: "memo to approve" }),
        sealed: None,
    };

    type Config = MemoConfig;
    type Data = MemoData;
    type Key = Stage;
    type Work = AnyWork<CouncilWorkflow>;
    type Command = MemoCommand;
    type Context = ();

    fn next(memo: &Memo) -> Next<Stage> {
        match memo.steps.last() {
            None => Next::Launch(vec![Stage::Draft], Consent::Given),
            Some(step) if !step.has_ended => Next::Wait,
            Some(step) if step.key == Stage::Review => Next::End(RunState::Finished),
            Some(_) if memo.data.is_approved => Next::Launch(vec![Stage::Review], Consent::Given),
            Some(_) => Next::Pause,
        }
    }

    fn plan(memo: &Memo, stage: &Stage, scope: &PlanScope<Self>) -> Result<Task> {
        let cwd = memo.config.cwd.clone();
        Ok(match stage {
            Stage::Draft => {
                let dispatch = Dispatch::new("ann".into(), memo.title.clone(), cwd, scope.caller.env.clone());
                Task::Job(JobTask::new(dispatch, Origin::unattended(JobSource::Client, None)))
            }
            Stage::Review => {
                let members = vec!["ann".into(), "bob".into()];
                let question = format!("Is this right? {}", draft_of(memo));
                let config = CouncilConfig { question, cwd, members, chairman: "cat".into(), ..Default::default() };
                let request = CouncilRequest { config, ..Default::default() };
                let council = request.prepare(scope.caller, scope.home)?;
                Task::Child(ChildTask::prepared_by(async |_, _| Ok(council)))
            }
        })
    }

    async fn apply(memo: &mut Memo, _: MemoCommand, _: &Runs, _: &Caller) -> Result<Applied<Self>> {
        if memo.data.is_approved {
            return Ok(Applied::Unchanged);
        }
        memo.data.is_approved = true;
        memo.resume();
        Ok(Applied::Continued(()))
    }

    fn offered_commands(memo: &Memo) -> Vec<(&'static str, MemoCommand)> {
        if memo.data.is_approved { Vec::new() } else { vec![("Approve", MemoCommand::Approve)] }
    }

    fn outcome(memo: &Memo, url: &str) -> String {
        format!("The memo is {}: {url}\n\n{}", memo.state, draft_of(memo))
    }
}

fn draft_of(memo: &Memo) -> &str {
    match memo.step(&Stage::Draft).map(|step| &step.work) {
        Some(AnyWork::Job(job)) => job.turn().progress.answer(),
        _ => "",
    }
}
