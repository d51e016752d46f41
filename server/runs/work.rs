//! What a workflow can ask a step to do, and what it sees of that work afterwards.

use super::{NewRun, Run, Runs, StepRecord, Stored, Workflow, registry::Boxed, store};
use crate::{
    jobs::{self, JobSummary, JobTask, SealedJob, model::Job},
    model::{Error, Result, id::RunId, turn::Turn},
    runtime::{self, Caller},
    store::Db,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// The work of one step.
pub enum Task {
    /// One turn that only its run can see, in place or in a temporary worktree. It is stored with its step.
    Sealed(SealedJob),
    /// An ordinary job, in place or in a worktree that is kept.
    Job(Box<JobTask>),
    Child(ChildTask),
    Action(ActionTask),
}

impl Task {
    pub(super) fn sealed(&self) -> Option<&SealedJob> {
        if let Self::Sealed(job) = self { Some(job) } else { None }
    }
}

/// A run of any kind that is ready to be started as a step of another.
pub struct ChildTask(Box<StartChild>);

type StartChild = dyn FnOnce(Arc<Runs>, Caller, jobs::StepId, CancellationToken) -> Boxed<Result<RunId>> + Send + Sync;

impl ChildTask {
    /// A child that `prepare` makes when its step starts, so that it may take its time. An error fails the step, and
    /// a step that is cancelled meanwhile starts no child.
    pub fn prepared_by<C: Workflow, F>(prepare: impl FnOnce(Arc<Runs>, Caller) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<NewRun<C>>> + Send,
    {
        Self(Box::new(move |runs, caller, step, cancel| {
            Box::pin(async move {
                let child = prepare(runs.clone(), caller.clone()).await?;
                if cancel.is_cancelled() {
                    return Err(runtime::cancelled());
                }
                Ok(runs.start_under(child, caller, Some(step)).await?.run.id)
            })
        }))
    }

    /// The child of an earlier step, which this step takes over and has go on with `command`. So a child that was cut off
    /// repeats none of its finished turns.
    pub fn continuing<C: Workflow>(child: RunId, command: C::Command) -> Self {
        Self(Box::new(move |runs, caller, step, _| {
            Box::pin(async move {
                runs.command::<C>(&child, command, caller).await?;
                let id = child.clone();
                runs.store.write(move |tx| store::move_child(tx, &id, &step)).await?;
                Ok(child)
            })
        }))
    }

    pub(super) async fn start(
        self,
        runs: Arc<Runs>,
        caller: Caller,
        step: jobs::StepId,
        cancel: CancellationToken,
    ) -> Result<RunId> {
        self.0(runs, caller, step, cancel).await
    }
}

/// Work of Convene's own, such as a check or a commit. Its result is stored with its step. It must be safe to do twice,
/// since a crash can lose that result.
pub struct ActionTask(Box<Act>);

type Act = dyn FnOnce(Arc<Runs>, Caller, CancellationToken) -> Boxed<Result<Value>> + Send + Sync;

impl ActionTask {
    /// `act` should end soon once its token fires.
    pub fn new<T: Serialize, F>(
        act: impl FnOnce(Arc<Runs>, Caller, CancellationToken) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T>> + Send,
    {
        Self(Box::new(move |runs, caller, cancel| {
            Box::pin(async move { serde_json::to_value(act(runs, caller, cancel).await?).map_err(Error::internal) })
        }))
    }

    pub(super) async fn run(self, runs: Arc<Runs>, caller: Caller, cancel: CancellationToken) -> Result<Value> {
        self.0(runs, caller, cancel).await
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
        if let Some(job) = step.read_job(db)? {
            return Ok(Self::Job(Box::new(job)));
        }
        Ok(step.summary.clone().map_or(Self::Starting, |summary| Self::NotRun(Box::new(summary))))
    }
}

impl StepRecord {
    /// The step's job, if it has one. That of an abandoned step is as the next server will record it.
    pub fn read_job(&self, db: &Db) -> Result<Option<Job>> {
        let Some(id) = &self.job else { return Ok(None) };
        let mut job = db.job_of_step(id)?;
        if self.is_abandoned {
            for turn in job.turns_mut() {
                interrupt(turn);
            }
            job.observations.interrupt_commands();
            job.has_ended = true;
        }
        Ok(Some(job))
    }
}

fn interrupt(turn: &mut Turn) {
    let interruption = turn.interruption();
    turn.abandon(&interruption);
}
