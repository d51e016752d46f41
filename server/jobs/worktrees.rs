//! A job's worktree: making it, and reading the changes in it.

use super::{
    Jobs,
    model::{Checkout, Job, Spec},
};
use crate::{
    host::git::{self, worktree},
    model::{
        Env, Error, ErrorKind, Result, Tier, id, now_ms,
        worktree::{DiffReport, Worktree},
    },
};
use serde_json::{Value, json};
use std::path::Path;

pub(super) fn check(wanted: &Checkout, spec: &Spec, env: &Env) -> Result<()> {
    match wanted {
        Checkout::New(Some(name)) if !is_name(name) => Err(Error::invalid(format!("`{name}` cannot name a worktree."))
            .hint("Use up to 80 ASCII letters, digits, hyphens, underscores and single dots, beginning with a letter or digit.")),
        // A manifest is run again as it is, so its jobs get another name instead.
        Checkout::New(Some(name)) if spec.manifest.is_none() && is_taken(&spec.cwd, name) => {
            Err(worktree::name_taken(&worktree::branch_for(&spec.cwd, name)))
        }
        Checkout::New(_) => repository(&spec.cwd).and_then(|_| git::version::check(env)),
        Checkout::Existing(_) => Ok(()),
    }
}

pub(super) fn preview(wanted: &Checkout, spec: &Spec) -> Value {
    let name = match wanted {
        Checkout::New(Some(name)) => name.clone(),
        _ => format!("{}-<time>-<random>", spec.agent),
    };
    json!({"name": name, "branch": worktree::branch_for(&spec.cwd, &name)})
}

impl Jobs {
    /// The caller holds `self.checkouts`.
    pub(super) async fn check_out(&self, wanted: &Checkout, spec: &Spec, env: &Env) -> Result<Worktree> {
        let name = match wanted {
            Checkout::New(name) => name,
            Checkout::Existing(id) => {
                let id = id.clone();
                let worktree = self.store.read(move |db| db.worktree(&id)).await?;
                return still_there(&worktree).map(|()| worktree);
            }
        };
        let (repo, suffix) = (repository(&spec.cwd)?, id::random_hex::<3>());
        let name = match name {
            None => format!("{}-{}-{suffix}", spec.agent.replace('.', "-"), now_ms() / 1000),
            Some(name) if spec.manifest.is_some() && is_taken(repo, name) => format!("{name}-{suffix}"),
            Some(name) => name.clone(),
        };
        let project = git::project(repo);
        let path = self.home.path().join("worktrees").join(format!("{}-{}", project.name, project.id)).join(&name);
        self.runtime.create_worktree(repo, &spec.cwd, &path, &name, env).await
    }

    pub async fn diff(&self, job: &Job, env: &Env) -> Result<DiffReport> {
        worktree::diff(of(job)?, env).await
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

    /// The job's worktree as it is now, once no job of at least `tier` is running in it.
    pub(super) async fn at_rest(&self, job: &Job, tier: Tier) -> Result<Worktree> {
        let id = of(job)?.id.clone();
        let (worktree, jobs) = self.store.read(move |db| Ok((db.worktree(&id)?, db.jobs_in_worktree(&id)?))).await?;
        match jobs.iter().find(|job| !job.has_ended && job.first.receipt.tier >= tier) {
            Some(busy) => Err(Error::conflict(format!("Job {} is still at work in this worktree.", busy.id))
                .hint("Wait for it, or cancel it.")),
            None => Ok(worktree),
        }
    }
}

fn of(job: &Job) -> Result<&Worktree> {
    let missing =
        || Error::invalid("This job has no worktree.").hint("Dispatch with --worktree to review changes first.");
    let elsewhere = |host| Error::invalid(format!("This job ran on {host}, so its changes are there."));
    job.worktree.as_ref().ok_or_else(|| job.first.receipt.host.as_ref().map_or_else(missing, elsewhere))
}

fn still_there(worktree: &Worktree) -> Result<()> {
    if worktree.discarded.is_none() && worktree.cwd.is_dir() {
        return Ok(());
    }
    Err(Error::conflict("The job's worktree has been removed.").hint("Dispatch a new job."))
}

fn repository(cwd: &Path) -> Result<&Path> {
    git::checkout(cwd)
        .ok_or_else(|| Error::invalid(format!("A worktree needs a git repository, and {} is in none.", cwd.display())))
}

fn is_taken(cwd: &Path, name: &str) -> bool {
    git::has_branch(cwd, &worktree::branch_for(cwd, name))
}

fn is_name(name: &str) -> bool {
    crate::manifests::is_id(name) && name.len() <= 80 && !name.ends_with('.') && !name.ends_with(".lock")
}
