//! Subagents: ordinary jobs with a name, a mailbox and a supervisor.

mod access;
mod approvals;
mod control;
mod drive;
pub mod model;
mod report;
mod resume;
mod start;
#[cfg(test)]
mod tests;

pub use access::{PermissionMode, Sandbox};
pub use approvals::Verdict;
pub(super) use report::AbandonedSubagents;
pub use start::narrow;

use super::{Bridge, Member, forbidden, lock};
use crate::{mail::model::is_job_name, model::Result, runtime::TurnHandle, store::Db};
use model::Subagent;
use std::sync::Arc;

impl Bridge {
    /// Whether `member` may steer or stop `job`. A subagent controls those under it, and a session also those of its
    /// project.
    pub(super) async fn controls(&self, member: &Member, job: &Subagent) -> Result<bool> {
        let is_above = self.chain_of(job).await?.iter().any(|job| job.supervisor == member.name);
        let shares_project = job.project == member.project && member.settings.project_groups;
        Ok(is_above || member.job.is_none() && (shares_project || job.former.contains(&member.name)))
    }

    async fn chain_of(&self, job: &Subagent) -> Result<Vec<Subagent>> {
        let job = job.clone();
        self.store.read(move |db| chain(db, job)).await
    }

    /// The subagent with this name, if `member` controls it.
    pub(super) async fn controlled(&self, member: &Member, name: String) -> Result<Subagent> {
        let job = self.store.read(move |db| db.subagent(&name)).await?;
        if !self.controls(member, &job).await? {
            return Err(forbidden(format!("{} is not a job under you.", job.name)));
        }
        Ok(job)
    }

    /// The name of whoever gets a subagent's mail: its supervisor, or the nearest one above or beside that while it is
    /// away.
    pub(super) async fn stand_in_for_supervisor(&self, job: &Subagent) -> Result<String> {
        let chain = self.chain_of(job).await?;
        if let Some(above) = chain.iter().skip(1).find(|above| above.is_active()) {
            return Ok(above.name.clone());
        }
        let top = chain.last().unwrap_or(job);
        let is_there = |name: &&String| self.session_named(name).is_some_and(|it| it.is_available || top.is_ask());
        let known = [&top.supervisor].into_iter().chain(&top.former).find(is_there).cloned();
        let shares = |name: &String| {
            self.session_named(name).and_then(|it| self.member_of(it).ok()).is_some_and(|it| it.settings.project_groups)
        };
        Ok(known
            .or_else(|| self.available_sessions(&top.project).into_iter().find(shares))
            .unwrap_or(top.supervisor.clone()))
    }

    /// Stops the subagents that a departed session's calls were waiting for, since nobody is left to read their
    /// answers.
    pub(super) async fn stop_asks_of(&self, session: &str) -> Result<()> {
        let active = self.store.read(|db| db.active_subagents()).await?;
        let asks = active.iter().filter(|job| job.supervisor == session && job.former.is_empty() && job.is_ask());
        for job in asks {
            self.stop(&job.name);
        }
        Ok(())
    }

    fn stop(&self, name: &str) {
        if let Some(stop) = lock(&self.stops).get(name) {
            stop.cancel();
        }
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

/// Whether one more subagent may run under the session `root`.
fn has_room(db: &Db, root: &str, default_limit: usize) -> Result<bool> {
    let limit = db.peer(root)?.and_then(|peer| peer.max_jobs).unwrap_or(default_limit);
    let running = db.active_subagents()?.into_iter().filter(|job| job.state == model::State::Running);
    Ok(running.filter(|job| job.root == root).count() < limit)
}
