//! The run engine: one driver for every kind of work that has several steps, an owner and an end.
//!
//! A [`Workflow`] says what comes next. The engine does the rest: locking, cancelling, the deadline, recovery after a
//! crash, retries, the repeat key, the budget, export, delivery of the result, and pruning. It imports no workflow.

mod deadline;
pub mod delivery;
mod driver;
mod export;
mod launch;
mod model;
mod project_move;
mod prune;
mod recovery;
mod registry;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod work;
mod workflow;

pub use deadline::sleep_until;
pub use export::Export;
pub use model::{Run, RunState, RunSummary, Step, StepRecord, Stop, page_path};
pub use project_move::follow_move;
pub use prune::stale_runs;
pub use recovery::read_as_recovered;
pub use registry::{AnyWorkflow, Overview, register};
pub use snapshot::AgentSnapshot;
pub use store::{
    before, find_abbreviated, has_any_turn, ids_like, jobs_to_keep, latest, open, parent, remove, summary, write_data,
};
#[cfg(test)]
pub use work::AnyWork;
pub use work::{ActionTask, ChildTask, Task, Work};
pub use workflow::{Applied, Consent, Kind, Launcher, Listing, Next, PlanScope, Stored, Workflow};

use crate::{
    host::{Home, KeyedMutex},
    jobs::{Jobs, StepId},
    model::{Error, ErrorKind, Result, id::RunId, project::Project},
    runtime::{Caller, Runtime, TurnHandle},
    store::{Db, Store},
};
use delivery::{PendingDelivery, RunOutcomes};
use driver::{Creation, Driver, Memory};
use std::sync::Arc;

pub struct Runs {
    home: Home,
    store: Store,
    runtime: Runtime,
    jobs: Arc<Jobs>,
    /// The scheme, host and port of the atlas, for links.
    origin: String,
    workflows: &'static [&'static dyn AnyWorkflow],
    /// The lock of each run, around what the engine remembers of it.
    memories: KeyedMutex<Memory>,
    /// A lock for each kind, held from looking for an earlier run until the new one is stored.
    admissions: KeyedMutex<()>,
}

/// What the engine is built on.
pub struct Parts {
    pub home: Home,
    pub store: Store,
    pub runtime: Runtime,
    pub jobs: Arc<Jobs>,
    pub origin: String,
    pub workflows: &'static [&'static dyn AnyWorkflow],
}

/// A run that is ready to start.
pub struct NewRun<W: Workflow> {
    pub run: Run<W>,
    pub context: W::Context,
    pub project: Project,
    /// Starting a run with the same key again, in the same project, gives the first run and starts no other.
    pub request_key: Option<String>,
    /// The session on the bridge that is to be mailed the run's outcome.
    pub report_to: Option<String>,
}

/// A run after a request to start it or to change it.
pub struct Handled<W: Workflow> {
    pub run: Run<W>,
    /// This is false if the request repeated an earlier one, or had nothing to do.
    pub took_effect: bool,
}

impl<W: Workflow> NewRun<W> {
    pub fn new(run: Run<W>, context: W::Context, project: Project) -> Self {
        Self { run, context, project, request_key: None, report_to: None }
    }
}

impl Runs {
    /// Ends the runs that an earlier server left running, and launches nothing. A paused run stays paused.
    pub async fn open(parts: Parts) -> Result<Arc<Self>> {
        let Parts { home, store, runtime, jobs, origin, workflows } = parts;
        let runs = Arc::new(Self {
            home,
            store,
            runtime,
            jobs,
            origin,
            workflows,
            memories: KeyedMutex::default(),
            admissions: KeyedMutex::default(),
        });
        runs.recover().await?;
        Ok(runs)
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn jobs(&self) -> &Arc<Jobs> {
        &self.jobs
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// A plain link to the run's page.
    pub fn url<W: Workflow>(&self, run: &Run<W>) -> String {
        format!("{}{}", self.origin, run.path())
    }

    pub fn workflows(&self) -> &[&'static dyn AnyWorkflow] {
        self.workflows
    }

    pub fn workflow(&self, kind: &str) -> Result<&'static dyn AnyWorkflow> {
        let found = self.workflows.iter().copied().find(|workflow| workflow.kind().name == kind);
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("There is no kind of run called `{kind}`.")))
    }

    /// Reads a run by what a person typed for its id.
    pub async fn find<W: Workflow>(&self, typed: String) -> Result<Run<W>> {
        self.store.read(move |db| Run::find(db, &typed)).await
    }

    /// Stores a run with its first steps, and returns. The run goes on whether or not anybody waits for it.
    pub async fn start<W: Workflow>(self: &Arc<Self>, new: NewRun<W>, caller: Caller) -> Result<Handled<W>> {
        self.start_under(new, caller, None).await
    }

    async fn start_under<W: Workflow>(
        self: &Arc<Self>,
        new: NewRun<W>,
        caller: Caller,
        parent: Option<StepId>,
    ) -> Result<Handled<W>> {
        let NewRun { mut run, context, project, request_key, report_to } = new;
        let _admission = self.admissions.take(W::KIND.name).await;
        let key = request_key.clone();
        let admit = move |db: &Db| {
            let repeated = match &key {
                Some(key) => store::sent_with(db, W::KIND.name, &run.project, key)?,
                None => None,
            };
            let earlier = if repeated.is_some() { repeated } else { W::admit(db, &mut run)? };
            Ok(match earlier {
                Some(id) => Handled { run: Run::read(db, &id)?, took_effect: false },
                None => Handled { run, took_effect: true },
            })
        };
        let admitted = self.store.read(admit).await?;
        if !admitted.took_effect {
            if parent.is_some() {
                // A parent cancels its child and is moved on by it, so it cannot take over a run that it did not start.
                let message = format!("The {} `{}` has already been started.", W::KIND.noun, admitted.run.id);
                return Err(Error::conflict(message));
            }
            return Ok(admitted);
        }
        let creation = Creation { project, request_key, report_to: report_to.clone(), parent };
        let mut driver = Driver::<W>::lock(self, &admitted.run.id).await;
        let run = driver.start(admitted.run, creation, Launcher { caller, context }).await?;
        if let Some(recipient) = report_to {
            self.deliver_later(RunOutcomes(self.clone()), PendingDelivery { subject: run.id.to_string(), recipient });
        }
        Ok(Handled { run, took_effect: true })
    }

    /// Applies a command, and stores it in one transaction with the steps that it leads to.
    pub async fn command<W: Workflow>(
        self: &Arc<Self>,
        id: &RunId,
        command: W::Command,
        caller: Caller,
    ) -> Result<Handled<W>> {
        Driver::<W>::lock(self, id).await.command(command, caller).await
    }

    /// Brings a run up to date with the time and its stored steps. A run that is not running launches nothing.
    pub async fn refresh<W: Workflow>(self: &Arc<Self>, id: &RunId) -> Result<Run<W>> {
        Driver::<W>::lock(self, id).await.refresh().await
    }

    /// Fails unless the agent may cancel the run.
    pub async fn check_cancel<W: Workflow>(self: &Arc<Self>, id: &RunId, agent: &TurnHandle) -> Result<()> {
        Driver::<W>::lock(self, id).await.check_cancel(agent).await
    }

    /// Stops a run of any kind, and returns once it has ended and its jobs are gone. `by` is the agent that asks, if
    /// one does.
    pub async fn cancel(self: &Arc<Self>, id: &RunId, by: Option<Arc<TurnHandle>>) -> Result<()> {
        let key = id.clone();
        let run = self.store.read(move |db| store::required_summary(db, &key)).await?;
        self.workflow(&run.kind)?.cancel(self.clone(), id.clone(), by).await?;
        let is_at_rest = move |db: &Db| {
            let is_running = store::required_summary(db, &run.id)?.state == RunState::Running;
            Ok(if is_running || store::has_live_jobs(db, &run.id)? { None } else { Some(()) })
        };
        self.store.wait_for(is_at_rest).await
    }

    /// Returns once a run of any kind is as `is_wanted` says.
    pub async fn wait(
        &self,
        id: RunId,
        is_wanted: impl Fn(&RunSummary) -> bool + Clone + Send + 'static,
    ) -> Result<RunSummary> {
        self.store.wait_for(move |db| Ok(Some(store::required_summary(db, &id)?).filter(&is_wanted))).await
    }
}
