//! Checks and makes a job's worktree, reads its changes, and says when nobody else is using it.

use super::{
    Dispatch, JobSource, Jobs, ResolvedJob,
    model::{Checkout, Job, Spec},
};
use crate::{
    host::{
        files,
        git::{
            self, by_products, start,
            worktree::{self, NewWorktree},
        },
        lock, off_thread,
    },
    model::{
        Env, Error, ErrorKind, Result, Tier, branch_name,
        checked::is_plain_name,
        id::TurnId,
        worktree::{DiffReport, Worktree, WorktreeId},
    },
};
use serde_json::{Value, json};
use std::path::Path;

/// Keeps the worktrees of one repository from being made, applied or removed by anybody else.
pub(super) type RepositoryLock = tokio::sync::OwnedMutexGuard<Option<()>>;

/// Refuses a new worktree that could not be made. This blocks while git runs.
pub(super) fn check(wanted: &Checkout, spec: &Spec, source: &JobSource, env: &Env) -> Result<()> {
    let Checkout::New(name) = wanted else { return Ok(()) };
    if let Some(name) = name {
        if !is_valid_name(name) {
            return Err(Error::invalid(format!("`{name}` cannot name a worktree.")).hint(
                "Use up to 80 ASCII letters, digits, hyphens, underscores and single dots, beginning with a letter or digit.",
            ));
        }
        // A manifest is run again as it is, so its jobs get another name instead.
        if source.manifest().is_none() && is_taken(&spec.cwd, name) {
            return Err(worktree::name_taken(&worktree::branch_for(&spec.cwd, name)));
        }
    }
    repository(&spec.cwd)?;
    git::version::check(env)?;
    if let Some(base) = &spec.start.base {
        start::commit_named_blocking(&spec.cwd, base, env)?;
    }
    Ok(())
}

/// The worktree's name and branch, for a dry run. This blocks while git runs.
pub(super) fn preview(wanted: &Checkout, job: &ResolvedJob) -> Value {
    let spec = &job.dispatch.spec;
    let given = if let Checkout::New(name) = wanted { name.as_deref() } else { None };
    let name = WantedName::of(given, job).decide(&spec.cwd, |_| false);
    json!({
        "name": name,
        "branch": worktree::branch_for(&spec.cwd, &name),
        "base": spec.start.base,
        "with_changes": spec.start.with_changes,
    })
}

/// What to call a new worktree.
enum WantedName {
    Exactly(String),
    /// This name gets a number if it is taken.
    Like(String),
}

impl WantedName {
    fn of(given: Option<&str>, job: &ResolvedJob) -> Self {
        let Dispatch { prompt, env, .. } = &job.dispatch;
        match (given, job.origin.source.manifest()) {
            (Some(name), None) => Self::Exactly(name.to_owned()),
            (Some(name), Some(_)) => Self::Like(name.to_owned()),
            (None, Some(manifest)) if is_valid_name(&manifest.job) => Self::Like(manifest.job.clone()),
            (None, _) => {
                let suffix = job.origin.overrides.start.as_ref().map_or("", |start| &start.name_suffix);
                Self::Like(branch_name::of_task(job.origin.title.as_ref().unwrap_or(prompt), env) + suffix)
            }
        }
    }

    /// This blocks while git runs in `folder`.
    fn decide(self, folder: &Path, is_used: impl Fn(&str) -> bool) -> String {
        match self {
            Self::Exactly(name) => name,
            Self::Like(name) => worktree::free_name(folder, &name, is_used),
        }
    }
}

impl Jobs {
    /// Every checkout of one repository gives the same lock.
    pub(super) async fn lock_repository(&self, folder: &Path) -> RepositoryLock {
        self.repositories.take(&git::project(folder).root.to_string_lossy()).await
    }

    pub(super) async fn lock_repository_for(&self, wanted: &Checkout, spec: &Spec) -> Result<RepositoryLock> {
        Ok(match wanted {
            Checkout::New(_) => self.lock_repository(&spec.cwd).await,
            Checkout::Existing(id) => self.lock_repository(&self.stored_worktree(id).await?.repo).await,
        })
    }

    pub(super) async fn stored_worktree(&self, id: &WorktreeId) -> Result<Worktree> {
        let id = id.to_owned();
        self.store.read(move |db| db.worktree(&id)).await
    }

    /// Makes or finds the worktree that a job asks for. The caller holds the repository's lock.
    pub(super) async fn check_out(&self, wanted: &Checkout, job: &ResolvedJob) -> Result<Worktree> {
        let name = match wanted {
            Checkout::New(name) => name,
            Checkout::Existing(id) => {
                let worktree = self.stored_worktree(id).await?;
                if worktree.discarded.is_some() || !worktree.cwd.is_dir() {
                    return Err(Error::conflict("The job's worktree has been removed.").hint("Dispatch a new job."));
                }
                refuse_during_command(&worktree)?;
                // If a command's end was never noted, the next agent's work would be taken for that command's.
                Box::pin(by_products::end(&worktree, &job.dispatch.env)).await?;
                return Ok(worktree);
            }
        };
        let Dispatch { spec, env, .. } = &job.dispatch;
        let repo = repository(&spec.cwd)?;
        let project = git::project(repo);
        let all = self.home.path().join("worktrees");
        let folder = all.join(format!("{}-{}", project.name, project.id));
        let name = {
            let wanted = WantedName::of(name.as_deref(), job);
            let repo = repo.to_owned();
            let folder = folder.clone();
            off_thread(move || Ok(wanted.decide(&repo, |name| folder.join(name).symlink_metadata().is_ok()))).await?
        };
        let wanted = NewWorktree {
            repo,
            cwd: &spec.cwd,
            path: &folder.join(&name),
            name: &name,
            start: &spec.start,
            fixed: job.origin.overrides.start.as_ref(),
        };
        let mut worktree = self.runtime.create_worktree(&wanted, env).await?;
        // A checkout in Convene's own folder is one in which an agent may have worked.
        let checkout = files::resolved(repo);
        worktree.is_foreign |= [&*all, self.home.path()].iter().any(|own| checkout.starts_with(files::resolved(own)));
        Ok(worktree)
    }

    pub async fn diff(&self, job: &Job, env: &Env) -> Result<DiffReport> {
        worktree::diff(worktree_of(job)?, env).await
    }

    pub(super) async fn save_worktree(&self, worktree: &Worktree) -> Result<()> {
        let worktree = worktree.clone();
        self.store.write(move |tx| tx.update_worktree(&worktree)).await
    }

    /// A server that is stopping waits for an apply or a discard that is under way, and begins no other.
    pub(super) fn refuse_while_stopping(&self) -> Result<()> {
        if self.runtime.is_stopping() {
            let error = Error::new(ErrorKind::ServerUnavailable, "The server is stopping, so nothing was changed.");
            return Err(error.hint("Run the command again."));
        }
        Ok(())
    }

    /// The job's worktree, provided that no agent is changing its files.
    pub async fn finished_worktree(&self, job: &Job) -> Result<Worktree> {
        self.idle_worktree(job, Tier::SafeEdit).await
    }

    /// The job's worktree as it is now. It fails if a job of at least `tier` is running there, or is about to.
    pub(super) async fn idle_worktree(&self, job: &Job, tier: Tier) -> Result<Worktree> {
        self.worktree_idle_but_for(worktree_of(job)?, tier, None).await
    }

    /// As [`Self::idle_worktree`], but the job `own` does not count.
    pub(super) async fn worktree_idle_but_for(
        &self,
        worktree: &Worktree,
        tier: Tier,
        own: Option<&TurnId>,
    ) -> Result<Worktree> {
        let busy = |job: &TurnId| {
            Error::conflict(format!("Job {job} is still at work in this worktree.")).hint("Wait for it, or cancel it.")
        };
        // Memory is checked first, so that a job which is being stored just now is found in one place or the other.
        for (id, running) in lock(&self.running).iter() {
            if running.tier >= tier && running.unstored_worktree.as_ref() == Some(&worktree.path) {
                return Err(busy(id));
            }
        }
        let id = worktree.id.clone();
        let (worktree, jobs) = self.store.read(move |db| Ok((db.worktree(&id)?, db.jobs_in_worktree(&id)?))).await?;
        refuse_during_command(&worktree)?;
        match jobs.iter().find(|job| !job.has_ended && job.first.receipt.tier >= tier && Some(&job.id) != own) {
            Some(job) => Err(busy(&job.id)),
            None => Ok(worktree),
        }
    }
}

fn refuse_during_command(worktree: &Worktree) -> Result<()> {
    let Some(job) = &worktree.command_job else { return Ok(()) };
    Err(Error::conflict("Set-up or a check is running in this worktree.")
        .hint(format!("Wait for it, or stop it with `convene jobs cancel {:.8}`.", job.as_str())))
}

pub(super) fn worktree_of(job: &Job) -> Result<&Worktree> {
    match (&job.worktree, &job.first.receipt.host) {
        (Some(worktree), _) => Ok(worktree),
        (None, Some(machine)) => Err(Error::invalid(format!("This job ran on {machine}, so its changes are there."))),
        (None, None) => {
            Err(Error::invalid("This job has no worktree.").hint("Dispatch with --worktree to review changes first."))
        }
    }
}

/// The top of the checkout that `cwd` is in.
pub(super) fn repository(cwd: &Path) -> Result<&Path> {
    git::checkout(cwd)
        .ok_or_else(|| Error::invalid(format!("A worktree needs a git repository, and {} is in none.", cwd.display())))
}

fn is_taken(cwd: &Path, name: &str) -> bool {
    git::has_branch(cwd, &worktree::branch_for(cwd, name))
}

/// Whether the name can be that of a folder and of a git branch.
fn is_valid_name(name: &str) -> bool {
    is_plain_name(name) && !name.contains("..") && name.len() <= 80 && !name.ends_with('.') && !name.ends_with(".lock")
}
