//! A job's worktree: making it, and what the owner can do with the changes in it.

use super::Jobs;
use crate::{
    host::git::{self, worktree},
    model::{
        Env, Error, Result, Tier, id,
        job::{Checkout, Job, Spec},
        now_ms,
        worktree::{Applied, Changes, Discarded, Worktree, left_out_warning},
    },
};
use serde_json::{Value, json};
use std::path::Path;

pub(super) fn check(wanted: &Checkout, spec: &Spec) -> Result<()> {
    match wanted {
        Checkout::New(Some(name)) if !is_name(name) => Err(Error::invalid(format!("`{name}` cannot name a worktree."))
            .hint("Use up to 80 ASCII letters, digits, hyphens, underscores and single dots, beginning with a letter or digit.")),
        // A manifest is run again as it is, so its jobs get another name instead.
        Checkout::New(Some(name)) if spec.manifest.is_none() && is_taken(&spec.cwd, name) => {
            Err(Error::conflict(format!("The branch {} exists already.", worktree::branch_for(name)))
                .hint("Choose another name. `convene jobs resume` goes on in a job's worktree, and `discard` removes it."))
        }
        Checkout::New(_) => repository(&spec.cwd).map(drop),
        Checkout::Existing(_) => Ok(()),
    }
}

pub(super) fn preview(wanted: &Checkout, agent: &str) -> Value {
    let name = match wanted {
        Checkout::New(Some(name)) => name.clone(),
        _ => format!("{agent}-<time>-<random>"),
    };
    json!({"name": name, "branch": worktree::branch_for(&name)})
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

    pub async fn changes(&self, job: &Job, env: &Env) -> Result<Changes> {
        worktree::changes(of(job)?, env).await
    }

    /// `reviewed` is the tree that the owner was shown, if they were shown one. Also returns what was left out.
    pub async fn apply(&self, job: &Job, reviewed: Option<&str>, env: &Env) -> Result<(Applied, Vec<String>)> {
        let _alone = self.checkouts.lock().await;
        let mut checkout = self.at_rest(job, Tier::SafeEdit).await?;
        let worktree::Capture { tree, left_out } = worktree::capture(&checkout, env).await?;
        if reviewed.is_some_and(|reviewed| reviewed != tree) {
            return Err(Error::conflict("The worktree has changed since this diff was shown.")
                .hint("Reload the page, and read it again."));
        }
        let applied = git::apply(&checkout, &tree, env).await?;
        let is_empty = worktree::changes(&checkout, env).await.is_ok_and(|changes| changes.files.is_empty());
        if !matches!(applied, Applied::Conflict { .. }) && !is_empty {
            checkout.applied = Some(tree);
            self.store.write(move |tx| tx.update_worktree(&checkout)).await?;
        }
        Ok((applied, left_out))
    }

    /// Without `force`, it refuses to remove work that the diff does not hold.
    pub async fn discard(&self, job: &Job, force: bool, env: &Env) -> Result<Discarded> {
        let _alone = self.checkouts.lock().await;
        let mut checkout = self.at_rest(job, Tier::ReadOnly).await?;
        // By now its path and its branch may be another worktree's.
        if checkout.discarded.is_some() {
            return Ok(Discarded { was_there: false, branch_removed: false });
        }
        let refuse = |why: String| Error::conflict(format!("Nothing was removed. {why}"));
        if worktree::is_locked(&checkout) {
            return Err(refuse("The worktree is locked.".into()).hint("`git worktree unlock` allows it."));
        }
        let copy_out = format!("Copy what you need from {}, then add --force.", checkout.path.display());
        let tree = match worktree::capture(&checkout, env).await {
            Ok(capture) if force || capture.left_out.is_empty() => capture.tree,
            Ok(capture) => return Err(refuse(left_out_warning(&capture.left_out)).hint(copy_out)),
            Err(_) if force || !checkout.path.exists() => checkout.base_head.clone(),
            Err(error) => {
                return Err(refuse(format!("Its changes could not be read. {}", error.message)).hint(copy_out));
            }
        };
        checkout.discarded = Some(tree);
        let stored = checkout.clone();
        self.store.write(move |tx| tx.update_worktree(&stored)).await?;
        let finish_by_hand = "`git worktree remove --force` finishes this.";
        let branch_removed = worktree::discard(&checkout, env).await.map_err(|error| error.hint(finish_by_hand))?;
        Ok(Discarded { was_there: true, branch_removed })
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
    git::has_branch(cwd, &worktree::branch_for(name))
}

fn is_name(name: &str) -> bool {
    super::manifest::is_id(name) && name.len() <= 80 && !name.ends_with('.') && !name.ends_with(".lock")
}
