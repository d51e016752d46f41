//! Prepares `jobs open`, with which the owner takes up a job's session in the vendor's own terminal interface.

use super::{
    Dispatch, Jobs,
    handover_prompt::History,
    model::Job,
    vendor_settings::{self, Baseline},
};
use crate::{
    host::{Home, git, off_thread},
    model::{Env, Error, ErrorKind, Result, Tier, worktree::Worktree},
    runtime::{InteractiveCommand, TurnSetup},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// What the owner's own command is to run, and what it must ask first.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub command: InteractiveCommand,
    pub cwd: PathBuf,
    /// The files that the interface would load, and that an agent or a check may have changed.
    pub changed_settings: Vec<String>,
}

impl Jobs {
    pub async fn open(&self, job: &Job, env: Env) -> Result<Opening> {
        self.check_can_open(job).await?;
        let Some(session) = job.session().or(job.spec.resume.as_deref()).map(String::from) else {
            return Err(Error::new(ErrorKind::SessionNotFound, "The job has no session to open."));
        };
        let command = {
            let job = job.clone();
            let env = env.clone();
            let home = self.home.clone();
            off_thread(move || command_for(&job, &session, &env, &home)).await?
        };
        let mut cwd = job.spec.cwd.clone();
        let mut top = git::checkout(&cwd).unwrap_or(&cwd).to_owned();
        let baseline = if let Some(worktree) = &job.worktree {
            let worktree = self.mark_foreign(worktree).await?;
            let changes = git::worktree::diff(&worktree, &env).await?.changes;
            cwd.clone_from(&worktree.cwd);
            top.clone_from(&worktree.path);
            Baseline::Checkout { worktree: Box::new(worktree), changed: changes.files }
        } else {
            let last = job.clone();
            let History { jobs, .. } = self.store.read(move |db| History::read(db, last)).await?;
            match jobs.iter().find(|job| job.could_write()) {
                Some(first) => Baseline::Time { since_ms: first.first.queued_ms },
                None => return Ok(Opening { command, cwd, changed_settings: Vec::new() }),
            }
        };
        off_thread(move || {
            let changed_settings = vendor_settings::changed(&top, &cwd, &command.loads, &baseline);
            Ok(Opening { command, cwd, changed_settings })
        })
        .await
    }

    async fn check_can_open(&self, job: &Job) -> Result<()> {
        if let Some(machine) = &job.first.receipt.host {
            return Err(Error::invalid(format!("This job ran on {machine}, so its session is there.")));
        }
        if job.source.guest().is_some() {
            return Err(Error::conflict("The job is another machine's, which may go on with its session."));
        }
        if !job.has_ended {
            return Err(Error::conflict("The job has not ended.").hint("Wait for it, or cancel it."));
        }
        if let Some(successor) = &job.resumed_by {
            return Err(Error::conflict(format!("This job has been resumed, as {successor}.")).hint("Open that one."));
        }
        if let Some(session) = job.session().map(String::from)
            && let Some(latest) = self.store.read(move |db| db.latest_job_in_session(&session)).await?
            && !latest.has_ended
        {
            let message = format!("Job {} is at work in this session.", latest.id);
            return Err(Error::conflict(message).hint("Wait for it, or cancel it."));
        }
        Ok(())
    }

    /// Convene does not see what is done in the interface, so from now on the worktree's set-up runs only in the sandbox.
    async fn mark_foreign(&self, worktree: &Worktree) -> Result<Worktree> {
        let _repository = self.lock_repository(&worktree.repo).await;
        let mut worktree = self.worktree_idle_but_for(worktree, Tier::ReadOnly, None).await?;
        if worktree.discarded.is_some() || !worktree.cwd.is_dir() {
            return Err(Error::conflict("The job's worktree has been removed."));
        }
        worktree.is_foreign = true;
        self.save_worktree(&worktree).await?;
        Ok(worktree)
    }
}

fn command_for(job: &Job, session: &str, env: &Env, home: &Home) -> Result<InteractiveCommand> {
    let began = &job.first.receipt;
    let mut spec = job.spec.clone();
    spec.cli = Some(began.backend.clone());
    spec.options.profile = began.profile.as_ref().map(|profile| profile.name.clone());
    let dispatch = Dispatch { spec, prompt: String::new(), env: env.clone() };
    let agent = dispatch.agent(&dispatch.catalog(home)?)?;
    // The agent is resolved only for its program and its login, so it needs no authority.
    let setup = TurnSetup::new(dispatch.spec.cwd, dispatch.env, Tier::ReadOnly, dispatch.spec.options);
    agent.resolve(setup, home)?.interactive_command(session, began, env)
}
