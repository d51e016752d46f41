//! The seam under the runtime: an [`Executor`] runs a turn that has been planned, admitted and recorded, or
//! a project's commands.
//!
//! The server's executor is [`super::VendorExecutor`]. Tests use one that follows a script and starts no process.

use super::{
    ResolvedAgent, TurnHandle, approval,
    commands::{CommandExecution, CommandRequest, OnProgress},
    exact,
    process::Standby,
    supervise::supervise,
};
use crate::{
    backends::{Plan, denials},
    model::{
        Env, Error, ErrorKind, Result,
        approval::{Permission, Ruling},
        turn::{Ending, Receipt},
    },
    store::Store,
};
use std::{pin::Pin, time::Duration};
use tokio_util::sync::CancellationToken;

pub trait Executor: Send + Sync {
    /// Starts a warden for the turn, if it needs one. The warden loads while the turn's start is synced to disk.
    fn warm_up(&self, agent: &ResolvedAgent) -> Option<Standby>;

    /// Runs the turn to its end. By then nothing of it is running, unless its caller asked to keep its processes.
    fn execute<'a>(&'a self, turn: PlannedTurn<'a>) -> Execution<'a>;

    /// Fails if no sandbox can start.
    fn check_sandbox<'a>(&'a self, env: &'a Env) -> Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

    /// Runs a project's commands to their end. If `stop` fires, it ends them, and the run is cancelled.
    fn run_commands<'a>(
        &'a self,
        request: CommandRequest,
        stop: &'a CancellationToken,
        on_progress: OnProgress<'a>,
    ) -> CommandExecution<'a>;
}

pub type Execution<'a> = Pin<Box<dyn Future<Output = ExecutedTurn> + Send + 'a>>;

/// A turn whose start is on disk, with all that is needed to launch it.
pub struct PlannedTurn<'a> {
    pub(super) context: TurnContext<'a>,
    pub(super) plan: Plan,
    /// The prompt that the plan was made with. A vendor gets it through the plan's driver.
    #[cfg(test)]
    pub(super) prompt: String,
    pub(super) standby: Option<Standby>,
}

pub struct ExecutedTurn {
    pub(super) ending: Ending,
    /// What the vendor printed, as far as it is kept.
    pub(super) raw_output: String,
}

/// The rules that hold for a running turn, whichever executor runs it.
#[derive(Clone, Copy)]
pub(super) struct TurnContext<'a> {
    pub store: &'a Store,
    pub approval_timeout: Duration,
    pub handle: &'a TurnHandle,
    pub agent: &'a ResolvedAgent,
    pub receipt: &'a Receipt,
}

impl ExecutedTurn {
    pub(super) fn failed(error: Error) -> Self {
        Self { ending: Ending::failed(error), raw_output: String::new() }
    }
}

impl TurnContext<'_> {
    /// Runs `work` until it ends, the turn is cancelled or its time is up. Progress is saved meanwhile.
    pub async fn supervise<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        supervise(self.store, self.handle, work).await
    }

    /// Puts the agent's request before whoever may answer it.
    pub fn ask_approval(&self, request: Permission) -> impl Future<Output = Ruling> + use<> {
        let never_withdrawn = CancellationToken::new();
        approval::seek(self.store.clone(), self.handle.id.clone(), request, self.approval_timeout, never_withdrawn)
    }

    /// Turns the vendor's verdict into the turn's. An answer must have text, and come from the required model.
    pub fn judge(&self, verdict: Result<()>) -> Result<()> {
        self.warn_of_denials();
        verdict?;
        let progress = self.handle.progress();
        if progress.text.trim().is_empty() {
            return Err(Error::new(ErrorKind::EmptyTerminalResult, "The agent ended its turn without an answer."));
        }
        exact::check_answer(self.receipt, &progress)
    }

    fn warn_of_denials(&self) {
        let denied: Vec<_> =
            self.handle.update(|out| out.progress.steps.iter().filter(|step| step.denied).cloned().collect());
        if denied.is_empty() {
            return;
        }
        // If the project's settings broke during the turn, the warning only lacks the name of the rule.
        let project = self.agent.project_settings().unwrap_or_default();
        let authority = denials::Authority {
            tier: self.receipt.tier,
            backend: self.agent.agent().backend,
            may_ask: self.agent.options().asks,
            denied_paths: &project.denied,
            cwd: &self.receipt.cwd,
        };
        self.handle.update(|out| out.progress.warnings.extend(denials::warning(&denied, &authority)));
    }
}
