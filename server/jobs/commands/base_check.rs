//! Runs the check on the commit that a job started from, to tell a fault of the job's from one that was there before.

use super::{CommandSession, LaterCheck};
use crate::{
    jobs::{Jobs, model::Job, worktrees::worktree_of},
    model::{Result, check::Check},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

impl Jobs {
    /// The check runs in a worktree of its own, which is set up first and removed afterwards, even after a crash.
    pub async fn check_base(&self, job: &Job, request: LaterCheck, cancel: &CancellationToken) -> Result<Check> {
        let _delays_stop = self.runtime.delay_stop();
        let plan = self.plan_check(job, request).await?;
        let worktree = self.runtime.create_temporary_twin(worktree_of(job)?, &self.home, &plan.env).await?;
        let mut session = CommandSession { jobs: self, plan: &plan, worktree, is_touched: false, cancel };
        let checked = match session.copy_included().await {
            Ok(_) => Ok(session.check(watch::Sender::default()).await),
            Err(error) => Err(error),
        };
        self.remove_sandbox_folder(&session.worktree.id).await;
        self.runtime.remove_temporary_worktree(session.worktree, &plan.env).await;
        checked
    }
}
