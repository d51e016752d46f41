//! Points a turn's own tools at its job's worktree, and runs the check that its agent asks for there.

use super::{Jobs, commands::CommandPlan, runner::JobRunner};
use crate::{
    host::git::{by_products::Checkpoint, history::History},
    model::{check::Check, id::TurnId, worktree::Worktree},
    runtime::{
        QueuedTurn, ResolvedAgent, Runtime,
        tools::{CheckRunner, CheckRunning, EditWatch, Edits, ToolSources},
    },
};
use std::sync::Arc;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A check that an agent runs in the course of its turn. Its result goes to that agent alone.
struct WorktreeCheck {
    jobs: Arc<Jobs>,
    job: TurnId,
    worktree: Worktree,
    plan: CommandPlan,
}

impl JobRunner {
    /// The agent of a queued turn, with the tools that suit this job. A gate works in the user's folder, and keeps its own.
    pub(super) fn with_tools(&self, agent: &ResolvedAgent, queued: &QueuedTurn) -> ResolvedAgent {
        let mut sources = match &self.job.worktree {
            Some(worktree) if worktree.cwd == queued.handle.cwd() => ToolSources {
                history: History::of_worktree(worktree, &self.resolved.dispatch.env),
                check: self.check_in(worktree),
            },
            _ => agent.tool_sources().clone(),
        };
        if self.job.is_sealed {
            sources.history = sources.history.map(History::without_other_branches);
        }
        agent.clone().with_tool_sources(sources)
    }

    fn check_in(&self, worktree: &Worktree) -> Option<Arc<dyn CheckRunner>> {
        let mut plan = self.resolved.commands.clone()?;
        if plan.check_commands().is_empty() {
            return None;
        }
        // The owner agreed to one unconfined check of the finished work, not to whatever the agent runs on the way.
        plan.consent.no_sandbox = false;
        let jobs = self.registration.jobs.clone();
        Some(Arc::new(WorktreeCheck { jobs, job: self.job.id.clone(), worktree: worktree.clone(), plan }))
    }
}

impl CheckRunner for WorktreeCheck {
    fn commands(&self) -> &[String] {
        self.plan.check_commands()
    }

    fn run<'a>(&'a self, _: &'a Runtime, edits: &'a EditWatch, stop: &'a CancellationToken) -> CheckRunning<'a> {
        Box::pin(async move {
            let mut session = self.jobs.open_commands(&self.job, &self.worktree, &self.plan, stop).await?;
            let checked = async {
                let before = Checkpoint::take(&self.worktree).await?;
                let check = Box::pin(session.check(watch::Sender::new(Check::default()))).await;
                match edits.edits() {
                    Edits::None => {}
                    Edits::Files(files) => before.give_back(Some(files), &self.plan.env).await?,
                    Edits::Unknown => before.give_back(None, &self.plan.env).await?,
                }
                Ok(check)
            };
            let check = checked.await;
            session.close(|_| Ok(())).await?;
            check
        })
    }
}
