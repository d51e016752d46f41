//! The life of one step: it is planned, queued, stored with its run's change, and then run in a task of its own.

use super::{
    Launcher, PlanScope, Run, Runs, Step, Task, Workflow,
    driver::Driver,
    registry::Boxed,
    store,
    work::{ActionTask, ChildTask},
};
use crate::{
    host::off_thread,
    jobs::{JobSummary, JobTask, PendingJob, StepCancel, StepId},
    model::{Error, ErrorKind, Result, id::RunId},
    runtime::Caller,
    store::Tx,
};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// A step that is ready to be stored. Dropping it starts nothing and leaves nothing behind.
pub struct NewStep<W: Workflow> {
    pub id: StepId,
    key: W::Key,
    work: QueuedWork,
    caller: Caller,
}

enum QueuedWork {
    Sealed(Box<PendingJob>),
    Job(Box<JobTask>),
    Child(ChildTask),
    Action(ActionTask),
}

/// What is stored with a step when it ends.
#[derive(Clone, Default)]
pub struct StepEnd {
    pub summary: Option<JobSummary>,
    pub result: Option<serde_json::Value>,
}

impl From<Error> for StepEnd {
    fn from(refusal: Error) -> Self {
        Self { summary: Some(JobSummary::refused(refusal)), result: None }
    }
}

/// Has the workflow plan a task for each key, and gives the run back. Planning reads agent files and writes long
/// prompts, so it has a thread of its own.
pub async fn plan<W: Workflow>(
    runs: &Runs,
    run: Run<W>,
    launcher: &Arc<Launcher<W>>,
    keys: &[W::Key],
    now_ms: i64,
) -> Result<(Run<W>, Result<Vec<Task>>)> {
    let home = runs.home.clone();
    let launcher = launcher.clone();
    let keys = keys.to_vec();
    off_thread(move || {
        let scope = PlanScope { home: &home, caller: &launcher.caller, context: &launcher.context, now_ms };
        let tasks = keys.iter().map(|key| W::plan(&run, key, &scope)).collect();
        Ok((run, tasks))
    })
    .await
}

/// Says why the tasks must wait for the owner, if one of them would be billed as extra usage. An ordinary job makes
/// this check for itself when it is launched.
pub async fn credit_pause(runs: &Runs, tasks: &[Task]) -> Result<Option<String>> {
    let jobs: Vec<_> = tasks.iter().filter_map(Task::sealed).collect();
    for job in jobs {
        match runs.runtime.check_credit(job.agent()).await {
            Err(error) if error.kind == ErrorKind::CreditNotAllowed => return Ok(Some(error.message)),
            checked => checked?,
        }
    }
    Ok(None)
}

/// Numbers the steps, and gives each sealed job its place in the runtime.
pub async fn queue<W: Workflow>(
    runs: &Runs,
    run: &Run<W>,
    launcher: &Launcher<W>,
    keys: Vec<W::Key>,
    tasks: Vec<Task>,
) -> Result<Vec<NewStep<W>>> {
    let caller = &launcher.caller;
    let mut steps = Vec::new();
    for ((key, task), number) in keys.into_iter().zip(tasks).zip(run.steps.len() as i64 + 1..) {
        let id = StepId { run: run.id.clone(), number };
        let work = match task {
            Task::Sealed(job) => {
                let queued = runs.jobs.admit_sealed(job, id.clone(), caller.job.clone()).await?;
                QueuedWork::Sealed(queued)
            }
            Task::Job(task) => QueuedWork::Job(task),
            Task::Child(task) => QueuedWork::Child(task),
            Task::Action(task) => QueuedWork::Action(task),
        };
        steps.push(NewStep { id, key, work, caller: caller.clone() });
    }
    Ok(steps)
}

impl<W: Workflow> NewStep<W> {
    /// Stores the step, with its job if that is sealed, and returns it as the workflow will see it.
    pub fn store(&self, tx: &Tx) -> Result<Step<W>> {
        store::insert_step(tx, &self.id, &self.key)?;
        if let QueuedWork::Sealed(job) = &self.work {
            job.record()(tx)?;
        }
        Step::of(tx, self.key.clone(), &store::step(tx, &self.id)?)
    }

    /// Runs a stored step to its end. Returns what cancels it.
    pub fn start(self, runs: &Arc<Runs>) -> StepCancel {
        let Self { id, work, caller, .. } = self;
        let cancel = StepCancel::under(caller.job.as_deref());
        spawn::<W>(runs, id.clone(), Box::pin(execute(runs.clone(), id, work, caller, cancel.clone())));
        cancel
    }
}

/// Follows a child run that an earlier server started. Returns what cancels it.
pub fn watch_child<W: Workflow>(runs: &Arc<Runs>, step: StepId, child: RunId) -> StepCancel {
    let cancel = StepCancel::default();
    let shared = runs.clone();
    let token = cancel.token.clone();
    spawn::<W>(runs, step, Box::pin(async move { wait_for_child(&shared, child, &token).await }));
    cancel
}

/// Waits for `work` in a task of its own, stores the step's end, and moves the run on.
fn spawn<W: Workflow>(runs: &Arc<Runs>, step: StepId, work: Boxed<StepEnd>) {
    let runs = runs.clone();
    // A server that is stopping waits until the run has taken in the step's end.
    let delays_stop = runs.runtime.delay_stop();
    tokio::spawn(async move {
        let ended = work.await;
        let end = || {
            let step = step.clone();
            let ended = ended.clone();
            runs.store.write_unsynced(move |tx| store::end_step(tx, &step, &ended))
        };
        let stored = runs.runtime.retry(end).await;
        Driver::<W>::lock(&runs, &step.run).await.step_ended(step.number, stored).await;
        drop(delays_stop);
    });
}

async fn execute(runs: Arc<Runs>, step: StepId, work: QueuedWork, caller: Caller, cancel: StepCancel) -> StepEnd {
    match work {
        QueuedWork::Sealed(job) => {
            runs.jobs.run_pending(job, &cancel).await;
            StepEnd::default()
        }
        QueuedWork::Job(task) => {
            StepEnd { summary: Some(runs.jobs.run_task(*task, step, caller.job, &cancel).await), result: None }
        }
        QueuedWork::Action(task) => match run_action(&runs, task, caller, cancel.token).await {
            Ok(result) => StepEnd { summary: None, result: Some(result) },
            Err(error) => error.into(),
        },
        QueuedWork::Child(task) => match task.start(runs.clone(), caller, step, cancel.token.clone()).await {
            Ok(child) => wait_for_child(&runs, child, &cancel.token).await,
            Err(refusal) => refusal.into(),
        },
    }
}

/// An action is cancelled when the server stops, since the server waits for every step.
async fn run_action(
    runs: &Arc<Runs>,
    task: ActionTask,
    caller: Caller,
    cancel: CancellationToken,
) -> Result<serde_json::Value> {
    let cancel = cancel.child_token();
    let cancel_on_stop = async {
        runs.runtime.stopping().await;
        cancel.cancel();
        std::future::pending().await
    };
    tokio::select! {
        never = cancel_on_stop => never,
        result = task.run(runs.clone(), caller, cancel.clone()) => result,
    }
}

/// Returns when the child has ended or the server stops, since a paused child outlives its server.
async fn wait_for_child(runs: &Arc<Runs>, child: RunId, cancel: &CancellationToken) -> StepEnd {
    let waited = tokio::select! {
        biased;
        () = runs.runtime.stopping() => Ok(()),
        () = cancel.cancelled() => runs.cancel(&child, None).await,
        ended = runs.wait(child.clone(), |run| run.state.has_ended()) => ended.map(drop),
    };
    waited.err().map(StepEnd::from).unwrap_or_default()
}
