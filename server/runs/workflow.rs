//! What a kind of run must tell the engine: its types, its rules, and how to turn a step's key into work.

use super::{Export, Run, RunState, Runs, Step, Stop, Task, Work};
use crate::{
    host::Home,
    model::{Error, ErrorKind, Result, id::RunId},
    runtime::{Caller, TurnHandle},
    store::{Db, Tx},
};
use serde::{Serialize, de::DeserializeOwned};

/// A value that the engine stores as JSON and sends to commands.
pub trait Stored: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Stored for T {}

/// The rules of one kind of run. A new kind needs only the items that have no default.
pub trait Workflow: Clone + Send + Sync + 'static {
    const KIND: Kind;

    /// What is fixed when the run starts. When a project moves, the paths that `PATH_POINTERS` in `project_move.rs`
    /// names follow it, here and in `Data`.
    type Config: Stored;
    /// What changes as the run goes on, besides its steps.
    type Data: Stored;
    /// Names a step by its inputs. The engine never launches two steps with the same key.
    type Key: Stored + PartialEq;
    /// What the rules need to see of a step's job or child run.
    type Work: Work;
    /// What the owner can do to the run.
    type Command: Stored;
    /// What [`Self::plan`] needs and the database must not hold. The engine keeps it while the run is running.
    type Context: Send + Sync + 'static;

    /// Says what a running run does next. It must be a pure function of the run.
    fn next(run: &Run<Self>) -> Next<Self::Key>;

    /// Describes the job or child run for a step that [`Self::next`] has asked for. It starts nothing.
    fn plan(run: &Run<Self>, key: &Self::Key, scope: &PlanScope<Self>) -> Result<Task>;

    /// Changes the run as its owner asks. The engine stores nothing if this fails.
    fn apply(
        run: &mut Run<Self>,
        command: Self::Command,
        runs: &Runs,
        caller: &Caller,
    ) -> impl Future<Output = Result<Applied<Self>>> + Send;

    /// Says in Markdown how the run stands or how it ended. It is mailed to a session that started the run.
    fn outcome(run: &Run<Self>, url: &str) -> String;

    /// The commands that the standard page offers now, each after the label of its button.
    fn offered_commands(_run: &Run<Self>) -> Vec<(&'static str, Self::Command)> {
        Vec::new()
    }

    /// The text by which a search finds the run.
    fn searchable_text(run: &Run<Self>) -> &str {
        &run.title
    }

    /// Finds a run by what a person typed for its id.
    fn find(db: &Db, typed: &str) -> Result<RunId> {
        let id = RunId::from(typed.to_owned());
        match super::summary(db, &id)? {
            Some(run) if run.kind == Self::KIND.name => Ok(id),
            _ => Err(Error::new(ErrorKind::NotFound, format!("There is no {} `{typed}`.", Self::KIND.noun))),
        }
    }

    /// Checks a run that is about to start against the others of its kind, none of which can start meanwhile.
    /// Returns an earlier run if that one is to stand for the new one.
    fn admit(_db: &Db, _new: &mut Run<Self>) -> Result<Option<RunId>> {
        Ok(None)
    }

    /// Decides whether an agent may cancel the run.
    fn check_cancel(_run: &Run<Self>, _agent: &TurnHandle, has_started_it: bool) -> Result<()> {
        if has_started_it {
            return Ok(());
        }
        let message = format!("An agent can cancel only a live {} that it started.", Self::KIND.noun);
        Err(Error::new(ErrorKind::Forbidden, message))
    }

    /// Notes in `Data` what must be looked up about the steps that have ended. It is called before [`Self::update`] for as
    /// long as the run has a context. Returns whether anything changed.
    fn take_in(_run: &mut Run<Self>, _context: &Self::Context) -> impl Future<Output = bool> + Send {
        std::future::ready(false)
    }

    /// Brings `Data` up to date with the steps that have ended, the time, and a stop that is under way. It is pure, and
    /// is called before each [`Self::next`]. Returns whether anything changed.
    fn update(_run: &mut Run<Self>, _stop: Option<&Stop>, _now_ms: i64) -> bool {
        false
    }

    /// Notes in `Data` that steps are being launched, in the transaction that stores them. Returns whether it did.
    fn on_launch(_run: &mut Run<Self>, _keys: &[Self::Key], _now_ms: i64) -> bool {
        false
    }

    /// Notes in `Data` that steps could not be launched. An error, which is the default, interrupts the run.
    fn on_launch_failure(_run: &mut Run<Self>, error: Error, _now_ms: i64) -> Result<()> {
        Err(error)
    }

    /// The state of a run that was stopped, once none of its steps is live.
    fn state_after(_run: &Run<Self>, stop: &Stop) -> RunState {
        stop.state()
    }

    /// Adds what must be looked up when the run has ended, before that end is exported and stored.
    fn on_end(
        _run: &mut Run<Self>,
        _runs: &Runs,
        _launcher: Option<&Launcher<Self>>,
    ) -> impl Future<Output = Result<()>> + Send {
        std::future::ready(Ok(()))
    }

    /// The files to write before a change to the run is stored, if any are due.
    fn export(_run: &Run<Self>, _url: &str) -> Option<Export> {
        None
    }

    /// Reads `Data`. A workflow that keeps it in tables of its own replaces this and [`Self::write_data`].
    fn read_data(db: &Db, id: &RunId, _steps: &[Step<Self>]) -> Result<Self::Data> {
        super::store::read_data(db, id)
    }

    fn write_data(tx: &Tx, run: &Run<Self>) -> Result<()> {
        super::store::write_data(tx, &run.id, &run.data)
    }

    /// Whether `prune` may remove a run that is not listed, once it is old and all of its jobs are gone.
    fn may_prune(_db: &Db, _id: &RunId) -> Result<bool> {
        Ok(true)
    }
}

/// How a kind of run is named and shown.
pub struct Kind {
    /// The name that is stored. A run's page is at `/{name}s/{id}`.
    pub name: &'static str,
    /// What messages and search results call one such run.
    pub noun: &'static str,
    /// `None` keeps these runs out of the rail, search, Waiting for you and sharing, and lets `prune` remove them.
    pub listing: Option<Listing>,
    /// What a run's own agents are told when they try to read it. `None` lets them.
    pub sealed: Option<&'static str>,
}

pub struct Listing {
    /// What search results call a sealed job of the run.
    pub step_noun: &'static str,
    /// What Waiting for you says of a run that is paused or interrupted.
    pub waiting_note: &'static str,
}

/// What a workflow wants the engine to do.
pub enum Next<K> {
    /// Launch the steps with these keys, as far as they have not been launched before.
    Launch(Vec<K>, Consent),
    /// Wait for a live step to end.
    Wait,
    /// Cancel the steps with these numbers, and wait for them to end.
    Cancel(Vec<i64>),
    /// Wait for a command from the owner.
    Pause,
    End(RunState),
}

/// Whether the owner has agreed to the steps that are about to be launched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consent {
    Given,
    /// Nobody asked for these steps directly, so if they would be billed as extra usage, the run pauses once its live steps
    /// have ended.
    UnlessExtraUsage,
    /// The run pauses, and says whether the steps would be billed as extra usage.
    Needed,
}

/// What a command did to a run.
pub enum Applied<W: Workflow> {
    /// The command had been carried out before, or had nothing to do.
    Unchanged,
    Changed,
    /// The run has changed, and its steps are from now on planned with this context and the caller's environment.
    Continued(W::Context),
    /// The run has changed, and launches these steps without leaving its state, even if it has ended.
    Extended(W::Context, Vec<W::Key>),
}

/// On whose behalf, and with what, a run's steps are planned.
pub struct Launcher<W: Workflow> {
    pub caller: Caller,
    pub context: W::Context,
}

/// What [`Workflow::plan`] may use.
pub struct PlanScope<'a, W: Workflow> {
    pub home: &'a Home,
    pub caller: &'a Caller,
    pub context: &'a W::Context,
    pub now_ms: i64,
}
