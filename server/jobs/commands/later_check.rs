//! Checks the worktree of a job that has ended, for `jobs check` and the button on the job's page.

use super::{CommandPlan, record_while};
use crate::{
    host::{lock, off_thread},
    jobs::{
        Jobs,
        model::{Checkout, Job, Spec},
        observations::Observations,
        worktrees::worktree_of,
    },
    model::{
        Env, Error, Result,
        check::{Check, CheckRequest, SandboxConsent},
        id::TurnId,
    },
    store::Tx,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

/// A request to check a job's worktree as it is now.
#[derive(Default, Serialize, Deserialize)]
pub struct LaterCheck {
    /// With no commands, this repeats the job's own check, or else runs the project's.
    pub check: CheckRequest,
    pub consent: SandboxConsent,
    pub env: Env,
}

impl Jobs {
    /// Returns once the check has begun. It runs to its end, whether or not anybody awaits the handle.
    pub async fn start_check(self: &Arc<Self>, job: &Job, request: LaterCheck) -> Result<JoinHandle<Result<Check>>> {
        let plan = self.plan_check(job, request).await?;
        let (on_start, has_started) = oneshot::channel();
        let jobs = self.clone();
        let job = job.clone();
        let running = tokio::spawn(async move { jobs.run_later_check(&job, &plan, on_start).await });
        if has_started.await.is_ok() {
            return Ok(running);
        }
        running.await.map_err(Error::internal)??;
        Err(Error::internal("a check ended without having begun"))
    }

    /// Runs a check to its end, or stops it when `cancel` fires.
    pub async fn check_until_cancelled(
        self: &Arc<Self>,
        job: &Job,
        request: LaterCheck,
        cancel: &CancellationToken,
    ) -> Result<Check> {
        let mut running = self.start_check(job, request).await?;
        if let Some(ended) = cancel.run_until_cancelled(&mut running).await {
            return ended.map_err(Error::internal)?;
        }
        self.cancel_check(&job.id);
        running.await.map_err(Error::internal)?
    }

    /// Stops the check that [`Self::start_check`] began for the job, and returns whether there was one.
    pub fn cancel_check(&self, job: &TurnId) -> bool {
        let running = lock(&self.later_checks);
        let Some(cancel) = running.get(job) else { return false };
        cancel.cancel();
        true
    }

    pub(super) async fn plan_check(&self, job: &Job, request: LaterCheck) -> Result<CommandPlan> {
        let worktree = worktree_of(job)?;
        if !job.has_ended {
            return Err(Error::conflict("The job has not ended.").hint("Wait for it, or cancel it."));
        }
        let LaterCheck { mut check, consent, env } = request;
        if let Some(own) = &job.spec.check {
            if check.commands.is_empty() {
                check.commands.clone_from(&own.commands);
            }
            check.time_limit = check.time_limit.or(own.time_limit);
        }
        let worktree = Some(Checkout::Existing(worktree.id.clone()));
        let spec = Spec { worktree, check: Some(check), consent, ..job.spec.clone() };
        let source = job.source.clone();
        let tier = job.first.receipt.tier;
        let home = self.home.clone();
        let plan = off_thread(move || CommandPlan::of_job(&spec, &source, tier, &env, &home)).await?;
        let plan = plan.ok_or_else(|| Error::internal("a check has no plan"))?;
        if plan.needs_sandbox() {
            self.runtime.check_sandbox(&plan.env).await?;
        }
        Ok(plan)
    }

    async fn run_later_check(&self, job: &Job, plan: &CommandPlan, on_start: oneshot::Sender<()>) -> Result<Check> {
        let _delays_stop = self.runtime.delay_stop();
        self.refuse_while_stopping()?;
        let cancel = CancellationToken::new();
        let mut session = self.open_commands(&job.id, worktree_of(job)?, plan, &cancel).await?;
        lock(&self.later_checks).insert(job.id.clone(), cancel.clone());
        let _ = on_start.send(());

        let place = |observations: &mut Observations, check| observations.later_check = Some(check);
        // `.worktreeinclude` may have been written or trusted since the job ran.
        let copy_warnings = session.copy_included().await.unwrap_or_else(|error| vec![error.message]);
        let (sender, progress) = watch::channel(Check { copy_warnings, ..Check::default() });
        let check = record_while(&self.store, &job.id, progress, place, session.check(sender)).await;
        lock(&self.later_checks).remove(&job.id);
        let id = job.id.clone();
        let result = check.clone();
        session.close(move |tx: &Tx| tx.change_observations(&id, |observations| place(observations, result))).await?;
        Ok(check)
    }
}
