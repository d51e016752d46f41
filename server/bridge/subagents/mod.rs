//! Subagents: ordinary jobs with a name, a mailbox and a supervisor.

mod access;
mod approvals;
mod control;
mod drive;
pub mod model;
mod report;
mod resume;
mod start;

pub use access::{PermissionMode, Sandbox};
pub use approvals::Verdict;
pub use start::narrow;

use super::{Bridge, Member, forbidden, lock};
use crate::{model::Result, runtime::TurnHandle, store::Db};
use model::{Subagent, is_job_name};
use std::sync::Arc;

impl Bridge {
    /// A job controls those under it. A session also controls those of its project.
    pub(super) async fn controls(&self, member: &Member, job: &Subagent) -> Result<bool> {
        let line = job.clone();
        let is_above =
            self.store.read(move |db| chain(db, line)).await?.iter().any(|job| job.supervisor == member.name);
        let is_master =
            job.project == member.project && member.settings.project_groups || job.former.contains(&member.name);
        Ok(is_above || member.job.is_none() && is_master)
    }

    pub(super) async fn controlled(&self, member: &Member, name: String) -> Result<Subagent> {
        let job = self.store.read(move |db| db.subagent(&name)).await?;
        match self.controls(member, &job).await? {
            true => Ok(job),
            false => Err(forbidden(format!("{} is not a job under you.", job.name))),
        }
    }

    /// The one that gets a job's mail: its supervisor, or whoever is nearest while that one is away.
    pub(super) async fn stand_in_for_supervisor(&self, job: &Subagent) -> Result<String> {
        let line = job.clone();
        let chain = self.store.read(move |db| chain(db, line)).await?;
        if let Some(above) = chain.iter().skip(1).find(|above| above.is_active()) {
            return Ok(above.name.clone());
        }
        let top = chain.last().unwrap_or(job);
        let is_there = |name: &&String| self.session_named(name).is_some_and(|it| it.is_available || top.is_ask());
        let known = [&top.supervisor].into_iter().chain(&top.former).find(is_there).cloned();
        let shares = |name: &String| {
            self.session_named(name).and_then(|it| self.member_of(it).ok()).is_some_and(|it| it.settings.project_groups)
        };
        Ok(known.or_else(|| self.masters(&top.project).into_iter().find(shares)).unwrap_or(top.supervisor.clone()))
    }

    /// Nobody is left to read their answers.
    pub(super) async fn stop_asks_of(&self, session: &str) -> Result<()> {
        let active = self.store.read(|db| db.active_subagents()).await?;
        let asks = active.iter().filter(|job| job.supervisor == session && job.former.is_empty() && job.is_ask());
        asks.for_each(|job| self.stop(&job.name));
        Ok(())
    }

    fn stop(&self, name: &str) {
        lock(&self.stops).get(name).inspect(|stop| stop.cancel());
    }

    fn turn_of(&self, name: &str) -> Option<Arc<TurnHandle>> {
        self.runtime.all_live().into_iter().find(|live| live.subagent.as_deref() == Some(name))
    }
}

/// A job, the job above it, and so on.
fn chain(db: &Db, job: Subagent) -> Result<Vec<Subagent>> {
    let mut chain = vec![job];
    while let Some(above) = chain.last().map(|job| job.supervisor.clone()).filter(|name| is_job_name(name)) {
        chain.push(db.subagent(&above)?);
    }
    Ok(chain)
}

/// Whether one more job of that session's may run.
fn has_room(db: &Db, root: &str, default_limit: usize) -> Result<bool> {
    let limit = db.peer(root)?.and_then(|peer| peer.max_jobs).unwrap_or(default_limit);
    let running =
        db.active_subagents()?.into_iter().filter(|job| job.state == crate::bridge::subagents::model::State::Running);
    Ok(running.filter(|job| job.root == root).count() < limit)
}
