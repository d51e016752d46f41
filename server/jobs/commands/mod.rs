//! Runs the project's `setup` and `check` in a job's worktree.
//!
//! Both are read from the user's checkout before the agent starts. Set-up runs as the user only once, on the user's own
//! code, before an agent has touched it. Everything else may run what an agent wrote, and so runs in the sandbox.

mod base_check;
mod dependencies;
mod later_check;
mod plan;
mod recording;

pub use later_check::LaterCheck;
pub(super) use plan::CommandPlan;
pub(super) use recording::record_while;

use super::{Jobs, model::Job};
use crate::{
    host::{
        self, folders,
        git::{by_products, included},
        hard_links, off_thread,
    },
    model::{
        Error, Result, Tier,
        check::{Check, CommandRun},
        id::TurnId,
        worktree::{Worktree, WorktreeId},
    },
    roster::project_config::WorktreeInclude,
    runtime::commands::OnProgress,
    store::Tx,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// One job's use of its worktree for commands. While it lasts, nothing else may start there, or apply or discard it.
pub(super) struct CommandSession<'a> {
    jobs: &'a Jobs,
    plan: &'a CommandPlan,
    worktree: Worktree,
    /// Whether an agent that could write has worked in the worktree.
    is_touched: bool,
    cancel: &'a CancellationToken,
}

impl Jobs {
    /// Takes a worktree for the commands of `job`. The caller ends with [`CommandSession::close`].
    pub(super) async fn open_commands<'a>(
        &'a self,
        job: &TurnId,
        worktree: &Worktree,
        plan: &'a CommandPlan,
        cancel: &'a CancellationToken,
    ) -> Result<CommandSession<'a>> {
        let _repository = self.lock_repository(&worktree.repo).await;
        let mut worktree = self.worktree_idle_but_for(worktree, Tier::SafeEdit, Some(job)).await?;
        if worktree.discarded.is_some() {
            return Err(Error::conflict("The job's worktree has been removed."));
        }
        let id = worktree.id.clone();
        let is_touched = self.store.read(move |db| db.jobs_in_worktree(&id)).await?.iter().any(Job::could_write);
        worktree.command_job = Some(job.clone());
        self.save_worktree(&worktree).await?;
        Ok(CommandSession { jobs: self, plan, worktree, is_touched, cancel })
    }

    /// Frees the worktrees in which the last server was running commands.
    pub(super) async fn recover_commands(&self) -> Result<()> {
        for mut worktree in self.store.read(|db| db.worktrees_running_commands()).await? {
            if let Err(error) = by_products::end(&worktree, &host::own_env()).await {
                tracing::warn!("could not note the files that an interrupted command made: {error}");
            }
            if let Err(error) = separate_from_caches(&worktree).await {
                tracing::warn!("could not copy the files that an interrupted command linked: {error}");
            }
            let Some(job) = worktree.command_job.take() else { continue };
            let free = move |tx: &Tx| {
                tx.change_observations(&job, |observations| observations.interrupt_commands())?;
                tx.update_worktree(&worktree)
            };
            self.store.write(free).await?;
        }
        Ok(())
    }

    /// Removes what the sandbox kept for a worktree that is gone.
    pub(super) async fn remove_sandbox_folder(&self, worktree: &WorktreeId) {
        let folder = self.home.sandbox_of(worktree);
        if let Err(error) = off_thread(move || folders::remove(&folder)).await {
            tracing::warn!("could not remove a sandbox's folder: {error}");
        }
    }
}

impl CommandSession<'_> {
    /// Copies the files that `.worktreeinclude` names, and returns warnings.
    pub async fn copy_included(&self) -> Result<Vec<String>> {
        match &self.plan.include {
            WorktreeInclude::Patterns(patterns) => included::copy(&self.worktree, patterns, &self.plan.env).await,
            WorktreeInclude::Absent | WorktreeInclude::Untrusted(_) => Ok(Vec::new()),
        }
    }

    /// Whether set-up has ever passed in this worktree.
    pub fn has_been_set_up(&self) -> bool {
        self.worktree.set_up_tree.is_some()
    }

    /// Runs set-up unless its last run here passed, or if the files that it reads have changed since.
    pub async fn set_up(&mut self, on_progress: OnProgress<'_>) -> Option<CommandRun> {
        if self.plan.config.setup.is_empty() {
            return None;
        }
        match self.try_set_up(on_progress).await {
            Ok(run) => run,
            Err(error) => Some(CommandRun::not_run(self.plan.config.setup.clone(), error)),
        }
    }

    async fn try_set_up(&mut self, on_progress: OnProgress<'_>) -> Result<Option<CommandRun>> {
        let plan = self.plan;
        let worktree = &self.worktree;
        if !dependencies::need_setup(worktree, &plan.config, &plan.env).await? {
            return Ok(None);
        }
        let is_users_code =
            !(self.is_touched || self.has_been_set_up() || worktree.is_foreign || plan.distrusts_checkout);
        let request = plan.setup_request(worktree, is_users_code, &self.jobs.home);
        let is_sandboxed = request.confinement.is_some();
        self.worktree.is_setup_unfinished = true;
        let worktree = &self.worktree;
        let id = worktree.id.clone();
        let note = move |tx: &Tx| tx.update_worktree(&Worktree { is_setup_unfinished: true, ..tx.worktree(&id)? });
        self.jobs.store.write(note).await?;
        let tree = by_products::begin(worktree, &plan.env).await?;
        let run = self.jobs.runtime.run_commands(request, self.cancel, on_progress).await;
        let noted = by_products::end(worktree, &plan.env).await;
        if !is_sandboxed {
            separate_from_caches(worktree).await?;
        }
        noted?;
        if run.passed() {
            self.worktree.set_up_tree = Some(tree);
            self.worktree.is_setup_unfinished = false;
        }
        Ok(Some(run))
    }

    /// Runs the check, after set-up if that is due. `progress` follows it.
    pub async fn check(&mut self, progress: watch::Sender<Check>) -> Check {
        let commands = self.plan.check_commands().to_vec();
        progress.send_modify(|check| check.run.commands.clone_from(&commands));
        let on_setup = |run: &CommandRun| progress.send_modify(|check| check.setup = Some(run.clone()));
        let setup = self.set_up(&on_setup).await;
        progress.send_modify(|check| check.setup = setup);
        let run = self.try_check(&progress).await.unwrap_or_else(|error| CommandRun::not_run(commands, error));
        let so_far = progress.borrow().clone();
        Check { run, ..so_far }
    }

    async fn try_check(&self, progress: &watch::Sender<Check>) -> Result<CommandRun> {
        let Self { jobs, plan, worktree, cancel, .. } = self;
        let tree = by_products::begin_check(worktree, &plan.env).await?;
        progress.send_modify(|check| check.tree = Some(tree));
        let on_progress = |run: &CommandRun| progress.send_modify(|check| check.run = run.clone());
        let run = jobs.runtime.run_commands(plan.check_request(worktree, &jobs.home), cancel, &on_progress).await;
        by_products::end(worktree, &plan.env).await?;
        Ok(run)
    }

    /// Frees the worktree in one transaction with `also`, and returns its record as it now is.
    pub async fn close(self, also: impl FnOnce(&Tx) -> Result<()> + Send + 'static) -> Result<Worktree> {
        let Worktree { id, set_up_tree, is_setup_unfinished, .. } = self.worktree;
        let free = move |tx: &Tx| {
            let worktree = Worktree { command_job: None, set_up_tree, is_setup_unfinished, ..tx.worktree(&id)? };
            tx.update_worktree(&worktree)?;
            also(tx)?;
            Ok(worktree)
        };
        self.jobs.store.write(free).await
    }
}

async fn separate_from_caches(worktree: &Worktree) -> Result<()> {
    let folder = worktree.path.clone();
    off_thread(move || hard_links::separate(&folder)).await
}
