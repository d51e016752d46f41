//! What a workflow can ask a step to do, and what it sees of that work afterwards.

use super::{NewRun, Run, Runs, StepRecord, Stored, Workflow, registry::Boxed};
use crate::{
    jobs::{self, JobSummary, JobTask, SealedJob, model::Job},
    model::{Error, Result, id::RunId, turn::Turn},
    runtime::Caller,
    store::Db,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The work of one step.
pub enum Task {
    /// One turn that only its run can see, in place or in a temporary worktree. It is stored with its step.
    Sealed(SealedJob),
    /// An ordinary job, in place or in a worktree that is kept.
    Job(Box<JobTask>),
    #[cfg_attr(not(test), allow(dead_code, reason = "no built-in workflow has a child run"))]
    Child(ChildTask),
}

impl Task {
    pub(super) fn sealed(&self) -> Option<&SealedJob> {
        if let Self::Sealed(job) = self { Some(job) } else { None }
    }
}

/// A run of any kind that is ready to be started as a step of another.
pub struct ChildTask(Box<StartChild>);

type StartChild = dyn FnOnce(Arc<Runs>, Caller, jobs::StepId) -> Boxed<Result<RunId>> + Send + Sync;

impl ChildTask {
    #[cfg_attr(not(test), allow(dead_code, reason = "no built-in workflow has a child run"))]
    pub fn new<C: Workflow>(child: NewRun<C>) -> Self {
        Self(Box::new(move |runs, caller, step| {
            Box::pin(async move { Ok(runs.start_under(child, caller, Some(step)).await?.run.id) })
        }))
    }

    pub(super) async fn start(self, runs: Arc<Runs>, caller: Caller, step: jobs::StepId) -> Result<RunId> {
        self.0(runs, caller, step).await
    }
}

/// What a workflow's rules see of a step. Reading no more than they need keeps a run of many steps cheap.
pub trait Work: Stored {
    fn read(db: &Db, step: &StepRecord) -> Result<Self>;
}

/// A workflow whose steps are all sealed jobs sees each step's turn.
impl Work for Turn {
    fn read(db: &Db, step: &StepRecord) -> Result<Self> {
        let id = step.job.as_ref().ok_or_else(|| Error::internal("a sealed step has no job"))?;
        let mut turn = db.turn(id.as_str())?;
        if step.is_abandoned {
            interrupt(&mut turn);
        }
        Ok(turn)
    }
}

/// All that there is to see of a step, for a workflow whose child runs are of the kind `C`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
#[cfg_attr(not(test), allow(dead_code, reason = "the built-in workflows read less of their steps"))]
pub enum AnyWork<C: Workflow> {
    /// The step is stored, and its job or child run is not yet.
    Starting,
    Job(Box<Job>),
    Child(Box<Run<C>>),
    /// The step ended with no job of its own: it was refused, or an earlier answer was used.
    NotRun(Box<JobSummary>),
}

impl<C: Workflow> Work for AnyWork<C> {
    fn read(db: &Db, step: &StepRecord) -> Result<Self> {
        if let Some(child) = &step.child {
            return Ok(Self::Child(Box::new(Run::read(db, child)?)));
        }
        if let Some(id) = &step.job {
            let mut job = db.job_of_step(id)?;
            if step.is_abandoned {
                for turn in job.turns_mut() {
                    interrupt(turn);
                }
                job.has_ended = true;
            }
            return Ok(Self::Job(Box::new(job)));
        }
        Ok(step.summary.clone().map_or(Self::Starting, |summary| Self::NotRun(Box::new(summary))))
    }
}

fn interrupt(turn: &mut Turn) {
    let interruption = turn.interruption();
    turn.abandon(&interruption);
}
