//! The two steps of a job that are the project's commands: set-up before the first turn, and the check after the last.

use super::{commands::record_while, observations::Observations, runner::JobRunner};
use crate::model::{
    ErrorKind, Result,
    check::{Check, CommandRun, CommandState},
    turn::TurnState,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

impl JobRunner {
    /// Makes the job's worktree ready for its agent. An error ends the job before anything is paid for.
    pub(super) async fn prepare_worktree(&mut self, cancel: &CancellationToken) -> Result<()> {
        let (Some(plan), Some(worktree)) = (&self.resolved.commands, &self.job.worktree) else { return Ok(()) };
        if !plan.prepares() {
            return Ok(());
        }
        let jobs = &self.registration.jobs;
        let mut session = jobs.open_commands(&self.job.id, worktree, plan, cancel).await?;
        // An agent that broke its own set-up must be able to mend it.
        let may_go_on = session.has_been_set_up() && (self.job.spec.resume.is_some() || self.job.resumes.is_some());
        let copied = session.copy_included().await;
        if copied.is_ok() {
            let (sender, progress) = watch::channel(CommandRun::default());
            let set_up = async {
                let sender = sender;
                session.set_up(&|run| drop(sender.send_replace(run.clone()))).await
            };
            let place = |observations: &mut Observations, run| observations.setup = Some(run);
            self.job.observations.setup = record_while(&jobs.store, &self.job.id, progress, place, set_up).await;
        }
        let job = self.job.clone();
        self.job.worktree = Some(session.close(move |tx| tx.update_job(&job)).await?);
        self.job.observations.warnings.extend(copied?);

        let Some(setup) = &self.job.observations.setup else { return Ok(()) };
        self.job.observations.warnings.extend(setup.leftovers_warning("Set-up"));
        let Some(mut failure) = setup.failure("Set-up", ErrorKind::SetupFailed) else { return Ok(()) };
        if may_go_on && failure.kind == ErrorKind::SetupFailed {
            self.job.observations.warnings.push(failure.message);
            return Ok(());
        }
        if setup.state == CommandState::Failed && !setup.has_network {
            failure = failure.hint(
                "It ran in the sandbox, without the network, since this is not your own code. Once you have read what \
                 it would install, --setup-network allows that.",
            );
        }
        Err(failure)
    }

    /// Runs the check that the job's caller asked for, if the agent got to the end of its turn.
    pub(super) async fn check_work(&mut self, cancel: &CancellationToken) {
        let (Some(plan), Some(worktree)) = (&self.resolved.commands, &self.job.worktree) else { return };
        if !self.job.ends_with_check() || self.job.turn().state() != TurnState::Success {
            return;
        }
        let jobs = &self.registration.jobs;
        let mut session = match jobs.open_commands(&self.job.id, worktree, plan, cancel).await {
            Ok(session) => session,
            Err(error) => {
                let run = CommandRun::not_run(plan.check_commands().to_vec(), error);
                self.job.observations.check = Some(Check { run, ..Check::default() });
                return;
            }
        };
        let (sender, progress) = watch::channel(Check::default());
        let place = |observations: &mut Observations, check| observations.check = Some(check);
        let check = record_while(&jobs.store, &self.job.id, progress, place, session.check(sender)).await;
        self.job.observations.check = Some(check);
        let job = self.job.clone();
        match session.close(move |tx| tx.update_job(&job)).await {
            Ok(worktree) => self.job.worktree = Some(worktree),
            Err(error) => self.job.observations.warnings.push(error.message),
        }
    }
}
