//! Lets the engine and the fronts work with a run whose kind is known only by its name.

use super::{Kind, Run, RunState, RunSummary, Runs, Stop, Workflow, driver::Driver, store};
use crate::{
    model::{Error, Result, id::RunId, turn::Turn},
    runtime::{Caller, TurnHandle},
    store::Db,
};
use serde_json::value::RawValue;
use std::{marker::PhantomData, pin::Pin, sync::Arc};

pub type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The entry for a workflow in the list that the engine is started with.
pub const fn register<W: Workflow>() -> &'static dyn AnyWorkflow {
    &Registered::<W>(PhantomData)
}

/// A [`Workflow`] without its types.
pub trait AnyWorkflow: Send + Sync {
    fn kind(&self) -> Kind;

    /// Finds a run by what a person typed for its id.
    fn find(&self, db: &Db, typed: &str) -> Result<RunSummary>;

    /// The whole run, as the JSON that a command reads back as a [`Run`].
    fn json(&self, db: &Db, id: &RunId) -> Result<Box<RawValue>>;

    /// The run's outcome, in Markdown.
    fn outcome(&self, runs: &Runs, db: &Db, id: &RunId) -> Result<String>;

    fn overview(&self, runs: &Runs, db: &Db, id: &RunId) -> Result<Overview>;

    /// Applies a command that [`Overview::commands`] offered.
    fn command(&self, runs: Arc<Runs>, id: RunId, command: String, caller: Caller) -> Boxed<Result<()>>;

    /// Begins to stop the run. [`Runs::cancel`] also waits for it.
    fn cancel(&self, runs: Arc<Runs>, id: RunId, by: Option<Arc<TurnHandle>>) -> Boxed<Result<()>>;

    /// Takes over an open run from an earlier server.
    fn recover(&self, runs: Arc<Runs>, run: RunSummary) -> Boxed<()>;

    fn may_prune(&self, db: &Db, id: &RunId) -> Result<bool>;
}

/// What the standard page shows of a run.
pub struct Overview {
    pub run: RunSummary,
    /// The run's outcome, in Markdown.
    pub outcome: String,
    pub warnings: Vec<String>,
    /// The first turn of each job, after its step's number.
    pub turns: Vec<(i64, Turn)>,
    pub children: Vec<RunSummary>,
    /// Each command as JSON, after the label of its button.
    pub commands: Vec<(&'static str, String)>,
}

struct Registered<W>(PhantomData<W>);

impl<W: Workflow> AnyWorkflow for Registered<W> {
    fn kind(&self) -> Kind {
        W::KIND
    }

    fn find(&self, db: &Db, typed: &str) -> Result<RunSummary> {
        store::required_summary(db, &W::find(db, typed)?)
    }

    fn json(&self, db: &Db, id: &RunId) -> Result<Box<RawValue>> {
        serde_json::value::to_raw_value(&Run::<W>::read(db, id)?).map_err(Error::internal)
    }

    fn outcome(&self, runs: &Runs, db: &Db, id: &RunId) -> Result<String> {
        let run = Run::<W>::read(db, id)?;
        Ok(W::outcome(&run, &runs.url(&run)))
    }

    fn overview(&self, runs: &Runs, db: &Db, id: &RunId) -> Result<Overview> {
        let run = Run::<W>::read(db, id)?;
        let mut commands = Vec::new();
        for (label, command) in W::offered_commands(&run) {
            commands.push((label, serde_json::to_string(&command).map_err(Error::internal)?));
        }
        Ok(Overview {
            run: store::required_summary(db, id)?,
            outcome: W::outcome(&run, &runs.url(&run)),
            warnings: run.warnings.into_iter().chain(run.credit_pause).collect(),
            turns: store::turns(db, id)?,
            children: store::children(db, id)?,
            commands,
        })
    }

    fn command(&self, runs: Arc<Runs>, id: RunId, command: String, caller: Caller) -> Boxed<Result<()>> {
        Box::pin(async move {
            let unknown = |_| Error::invalid(format!("That is no command of a {}.", W::KIND.noun));
            let command = serde_json::from_str(&command).map_err(unknown)?;
            runs.command::<W>(&id, command, caller).await.map(drop)
        })
    }

    fn cancel(&self, runs: Arc<Runs>, id: RunId, by: Option<Arc<TurnHandle>>) -> Boxed<Result<()>> {
        Box::pin(async move { Driver::<W>::lock(&runs, &id).await.cancel(by.as_deref()).await })
    }

    fn recover(&self, runs: Arc<Runs>, run: RunSummary) -> Boxed<()> {
        Box::pin(async move {
            let mut driver = Driver::<W>::lock(&runs, &run.id).await;
            if run.state == RunState::Running { driver.stop(Stop::Interrupted).await } else { driver.advance().await }
        })
    }

    fn may_prune(&self, db: &Db, id: &RunId) -> Result<bool> {
        W::may_prune(db, id)
    }
}
