//! Subagents: ordinary jobs with a name, a mailbox and a supervisor.

mod access;
mod approvals;
mod changes;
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
pub use start::remove_vendor_parameters;

use super::{Bridge, Member, forbidden, lock};
use crate::{mail::model::is_job_name, model::Result, runtime::TurnHandle, store::Db};
use model::Subagent;
use std::sync::Arc;

impl Bridge {
    /// Whether `member` may steer or stop `subagent`. Every member controls the subagents below it. A session also
    /// controls those that it supervised before and, with `project_groups`, all those of its project.
    pub(super) async fn controls(&self, member: &Member, subagent: &Subagent) -> Result<bool> {
        let is_above = self.chain_of(subagent).await?.iter().any(|subagent| subagent.supervisor == member.name);
        let shares_project = subagent.project == member.project && member.settings.project_groups;
        Ok(is_above || member.job.is_none() && (shares_project || subagent.former.contains(&member.name)))
    }

    async fn chain_of(&self, subagent: &Subagent) -> Result<Vec<Subagent>> {
        let subagent = subagent.clone();
        self.store.read(move |db| chain(db, subagent)).await
    }

    /// The subagent with this name, if `member` controls it.
    pub(super) async fn controlled_subagent(&self, member: &Member, name: String) -> Result<Subagent> {
        let subagent = self.store.read(move |db| db.subagent(&name)).await?;
        if !self.controls(member, &subagent).await? {
            return Err(forbidden(format!("{} is not a job under you.", subagent.name)));
        }
        Ok(subagent)
    }

    /// The name of whoever gets a subagent's mail. That is its supervisor if available. Otherwise it is the nearest
    /// active subagent above it, its session, a former supervisor, or another session of the project, in that order.
    pub(super) async fn acting_supervisor(&self, subagent: &Subagent) -> Result<String> {
        let chain = self.chain_of(subagent).await?;
        if let Some(above) = chain.iter().skip(1).find(|above| above.is_active()) {
            return Ok(above.name.clone());
        }
        let top = chain.last().unwrap_or(subagent);
        let is_reachable = |name: &&String| self.session_named(name).is_some_and(|it| it.is_available || top.is_ask());
        let known = [&top.supervisor].into_iter().chain(&top.former).find(is_reachable).cloned();
        let shares_subagents = |name: &String| {
            self.session_named(name).and_then(|it| self.member_of(it).ok()).is_some_and(|it| it.settings.project_groups)
        };
        Ok(known
            .or_else(|| self.available_sessions(&top.project).into_iter().find(shares_subagents))
            .unwrap_or(top.supervisor.clone()))
    }

    /// Stops the subagents that a departed session's calls were waiting for, since nobody is left to read their
    /// answers.
    pub(super) async fn stop_asks_of(&self, session: &str) -> Result<()> {
        let active = self.store.read(|db| db.active_subagents()).await?;
        let asks = active
            .iter()
            .filter(|subagent| subagent.supervisor == session && subagent.former.is_empty() && subagent.is_ask());
        for subagent in asks {
            self.stop(&subagent.name);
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

/// The subagent, then its supervisor, and so on, up to the subagent that a session supervises.
fn chain(db: &Db, subagent: Subagent) -> Result<Vec<Subagent>> {
    let mut chain = vec![subagent];
    while let Some(above) = chain.last().map(|subagent| subagent.supervisor.clone()).filter(|name| is_job_name(name)) {
        chain.push(db.subagent(&above)?);
    }
    Ok(chain)
}

/// Whether one more subagent may run under the session `root`.
fn has_capacity(db: &Db, root: &str, default_limit: usize) -> Result<bool> {
    let limit = db.peer(root)?.and_then(|peer| peer.max_jobs).unwrap_or(default_limit);
    let running = db.active_subagents()?.into_iter().filter(|subagent| subagent.state == model::State::Running);
    Ok(running.filter(|subagent| subagent.root == root).count() < limit)
}
