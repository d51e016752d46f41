//! Admits a step that builds on earlier jobs: it is told what they found, and may go on in their worktree.
//!
//! What it is told is added after its request has been hashed. The hash already names the jobs that it builds on, and
//! the worktree's diff changes with each later job, which must not make this one's answer stale.

use super::{
    Admission, Dispatch, Jobs, Origin, Refusal, ResolvedJob, briefing,
    commands::CommandPlan,
    envelope::Status,
    model::{Checkout, Job},
    results, schema,
};
use crate::{
    host::{off_thread, outputs},
    model::{
        Error, Result, Tier,
        id::TurnId,
        worktree::{StartPoint, Worktree},
    },
};
use serde::Deserialize;
use std::sync::Arc;

/// The headings of the sections that Convene adds to a step's task. The first two go on with a job's id.
pub const HANDOFF_HEADING: &str = "## Handoff from the earlier job";
pub const FINDINGS_HEADING: &str = "## Findings of the earlier job";
const ATTEMPT_HEADING: &str = "## An earlier attempt";
const WORK_HEADING: &str = "## The work so far";

/// How a step builds on the jobs before it. The default is a step that stands alone.
#[derive(Default)]
pub struct Sequel {
    /// Sections of Markdown to add to the prompt.
    pub background: Vec<String>,
    pub worktree: Option<LastingWorktree>,
}

/// A worktree that is part of a step's result, so that the step's answer stands only for as long as that work does.
pub enum LastingWorktree {
    /// The step makes it. After a failure, the same request goes on in it.
    Own,
    /// An earlier job made it.
    From {
        job: TurnId,
        /// The error if it has been removed.
        if_gone: Error,
    },
}

impl Jobs {
    /// Finds what would refuse a job before any is started, and returns whether it would need its worktree to itself.
    pub async fn vet(&self, dispatch: Dispatch, origin: Origin) -> Result<bool> {
        let home = self.home.clone();
        let resolved = off_thread(move || dispatch.resolve_without_prompt(origin, &home)).await?;
        if resolved.commands.as_ref().is_some_and(CommandPlan::needs_sandbox) {
            self.runtime.check_sandbox(&resolved.dispatch.env).await?;
        }
        Ok(resolved.changes_worktree())
    }

    pub(super) async fn admit_sequel(
        self: &Arc<Self>,
        mut dispatch: Dispatch,
        origin: Origin,
        sequel: Sequel,
    ) -> Result<Admission, Refusal> {
        let Sequel { mut background, worktree: lasting } = sequel;
        let mut worktree = None;
        if let Some(LastingWorktree::From { job, if_gone }) = &lasting {
            let shared = self.stored_job(job.clone()).await?.and_then(|job| job.worktree);
            let shared = shared.ok_or_else(|| if_gone.clone())?;
            dispatch.spec.worktree = Some(Checkout::Existing(shared.id.clone()));
            worktree = Some(shared);
        }
        let mut resolved = self.resolve(dispatch, origin).await?;
        resolved.leave_worktree_to_remote();
        let mut baseline = self.take_baseline(&resolved).await?;

        if matches!(lasting, Some(LastingWorktree::Own)) {
            let earlier = self.last_attempt(&resolved, &baseline.answered_by).await?;
            let its_worktree = earlier.as_ref().and_then(|job| job.worktree.clone());
            if its_worktree.as_ref().is_none_or(|worktree| !is_there(worktree) && worktree.applied.is_none()) {
                baseline.answered_by.clear();
            }
            worktree = its_worktree.filter(is_there);
            if worktree.is_some() {
                background.push(format!("{ATTEMPT_HEADING}\n\nThis task was begun here before. Finish it."));
                background.extend(earlier.iter().flat_map(briefing::setbacks));
            }
        }
        // Any other step's answer stands without its edits, since running its manifest again is how the rest is resumed.
        let manifest = resolved.origin.source.manifest();
        if let Some(envelope) = results::reuse(&resolved.dispatch.spec, manifest, &baseline.answered_by)? {
            return Ok(Admission::Answered(envelope));
        }

        if let Some(worktree) = worktree {
            if let Some(LastingWorktree::From { if_gone, .. }) = lasting
                && !is_there(&worktree)
            {
                return Err(if_gone.into());
            }
            let rival = if resolved.changes_worktree() { Tier::ReadOnly } else { Tier::SafeEdit };
            self.worktree_idle_but_for(&worktree, rival, None).await?;
            let changes = self.describe_changes(&worktree, &resolved.dispatch.env).await?;
            background.push(format!("{WORK_HEADING}\n\n{changes}"));
            resolved.dispatch.spec.worktree = Some(Checkout::Existing(worktree.id));
            resolved.dispatch.spec.start = StartPoint::default();
        }
        resolved.extend_prompt(&background)?;
        Ok(Box::pin(self.admit_unanswered(resolved, baseline)).await?)
    }

    /// The job whose envelope is in the result file, if it was asked the same.
    async fn last_attempt(&self, resolved: &ResolvedJob, request_hashes: &[String]) -> Result<Option<Job>> {
        let file = &resolved.dispatch.spec.out;
        let Some(envelope) = file.as_ref().and_then(|file| outputs::read_envelope(file)) else { return Ok(None) };
        if let Ok(id) = TurnId::deserialize(&envelope["job_id"]) {
            let is_same_request = request_hashes.iter().any(|hash| envelope["request_sha256"] == *hash);
            return if is_same_request { self.stored_job(id).await } else { Ok(None) };
        }
        // A later refusal, such as a pause on extra usage, replaces the envelope of a job that failed with no answer.
        let hash = request_hashes.first().cloned();
        let sql = "SELECT id FROM jobs WHERE worktree IS NOT NULL AND request_sha256 = ? ORDER BY seq DESC LIMIT 1";
        let latest = self.store.read(move |db| db.first(sql, [hash], |row| row.get::<_, TurnId>(0))).await?;
        let Some(id) = latest else { return Ok(None) };
        let job = self.stored_job(id).await?;
        Ok(job.filter(|job| job.spec.out == *file && job.envelope().status() != Status::Success))
    }

    async fn stored_job(&self, id: TurnId) -> Result<Option<Job>> {
        self.store.read(move |db| db.job_of_turn(&id)).await
    }
}

impl ResolvedJob {
    /// Whether its agent or its check may write in the worktree.
    fn changes_worktree(&self) -> bool {
        (self.receipt.tier > Tier::ReadOnly && !self.receipt.text_only) || self.dispatch.spec.check.is_some()
    }

    fn extend_prompt(&mut self, sections: &[String]) -> Result<()> {
        let Dispatch { prompt, spec, .. } = &mut self.dispatch;
        for section in sections {
            prompt.extend(["\n\n", section]);
        }
        self.full_prompt = match &spec.schema {
            Some(schema) => schema::with_instructions(prompt, schema),
            None => prompt.clone(),
        };
        self.receipt = self.agent.receipt_for(&self.full_prompt, spec.resume.as_deref())?;
        Ok(())
    }
}

/// A step's prompt as its author wrote it, without what Convene added about earlier jobs.
pub(super) fn without_background(prompt: &str) -> &str {
    let headings = [HANDOFF_HEADING, FINDINGS_HEADING, ATTEMPT_HEADING, WORK_HEADING];
    let end = headings.iter().filter_map(|heading| prompt.find(&format!("\n\n{heading}"))).min();
    &prompt[..end.unwrap_or(prompt.len())]
}

fn is_there(worktree: &Worktree) -> bool {
    worktree.discarded.is_none() && worktree.cwd.is_dir()
}
