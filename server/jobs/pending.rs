//! A job between its admission and its start: it has an id, a queued turn and its worktree, but is not stored yet.

use super::{
    JobSource, Jobs, ResolvedJob, RunningJob,
    evidence::{Activity, Footprint, GitSnapshot},
    launch::Baseline,
    model::{Checkout, Job},
    record,
    runner::JobRunner,
};
use crate::{
    host::{files, git, lock},
    model::{
        Result, id, text,
        turn::Receipt,
        worktree::{StartPoint, Worktree},
    },
    runtime::QueuedTurn,
    store::Tx,
};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// The caller stores it with [`Self::record`] and then calls [`Self::start`], or else calls [`Self::abandon`].
///
/// It holds no lock, so any number of them can be stored in one transaction.
#[must_use]
pub struct PendingJob {
    runner: Box<JobRunner>,
    first_turn: QueuedTurn,
}

/// Keeps a job in [`Jobs::running`] until it is dropped.
pub(super) struct Registration {
    pub jobs: Arc<Jobs>,
    id: id::TurnId,
    /// Fires when the job is cancelled.
    pub stop: CancellationToken,
}

impl PendingJob {
    pub(super) async fn create(
        jobs: &Arc<Jobs>,
        mut resolved: Box<ResolvedJob>,
        mut baseline: Baseline,
    ) -> Result<Box<Self>> {
        let Some(wanted) = resolved.dispatch.spec.worktree.clone() else {
            return Self::enqueue(jobs, resolved, baseline, None);
        };
        let env = resolved.dispatch.env.clone();
        let _delays_stop = jobs.runtime.delay_stop();
        // The lock is held until the job is registered, so that nobody discards its worktree in between.
        let _repository = jobs.lock_repository_for(&wanted, &resolved.dispatch.spec).await?;
        let worktree = jobs.check_out(&wanted, &resolved).await?;
        let starts_at_head = matches!(wanted, Checkout::New(_))
            && resolved.dispatch.spec.start == StartPoint::default()
            && resolved.origin.overrides.start.is_none();
        if starts_at_head && baseline.snapshot.has_uncommitted_work() {
            baseline.observations.warnings.push(git::start::UNCOMMITTED_WARNING.into());
        }
        if matches!(wanted, Checkout::New(_)) && resolved.dispatch.spec.start.with_changes {
            let warning = Box::pin(git::start::left_behind_warning(&worktree.repo, &env)).await;
            baseline.observations.warnings.extend(warning.unwrap_or_else(|error| Some(error.message)));
        }
        baseline.snapshot = resolved.snapshot_of(&worktree.cwd).await;
        resolved.agent = resolved.agent.moved_to(worktree.cwd.clone());
        let path = worktree.path.clone();
        let receipt = resolved.agent.receipt_for(&resolved.full_prompt, resolved.dispatch.spec.resume.as_deref());
        let pending = receipt.and_then(|receipt| {
            resolved.receipt = receipt;
            Self::enqueue(jobs, resolved, baseline, Some(worktree))
        });
        if pending.is_err() {
            jobs.runtime.abandon_worktree(&path, &env).await;
        }
        pending
    }

    fn enqueue(
        jobs: &Arc<Jobs>,
        resolved: Box<ResolvedJob>,
        baseline: Baseline,
        worktree: Option<Worktree>,
    ) -> Result<Box<Self>> {
        let Baseline { snapshot, mut observations, hash, request_sha256, .. } = baseline;
        let ResolvedJob { dispatch, origin, receipt, .. } = &*resolved;
        let footprint = Footprint::of(receipt, &origin.overrides);
        if !origin.overrides.skips_evidence {
            observations.workspace_evidence =
                Some(footprint.evidence(&snapshot, &GitSnapshot::default(), &Activity::default()));
        }
        let receipt = Receipt { git_head: snapshot.head(), ..receipt.clone() };
        let first_turn = jobs.enqueue_turn(&resolved.agent, receipt, origin)?;
        let job = Job {
            id: first_turn.turn.id.clone(),
            title: text::title(origin.title.as_ref().unwrap_or(&dispatch.prompt)),
            spec: dispatch.spec.clone(),
            source: origin.source.clone(),
            step: origin.step.clone(),
            is_sealed: origin.is_sealed,
            nonce: id::random_hex::<16>(),
            prompt_sha256: id::sha256(&dispatch.prompt),
            request_sha256,
            first: first_turn.turn.clone(),
            others: Vec::new(),
            observations,
            worktree,
            has_ended: false,
            resumes: origin.resumes.as_ref().map(|earlier| earlier.id.clone()),
            resumed_by: None,
        };
        // This also finds a folder that cannot be written to, before anything is paid for.
        if let Some(file) = job.record_file() {
            files::write_private(&file, &record::launch(&job, None).to_string())?;
        }
        let registration = Registration::new(jobs, &job, &first_turn, footprint);
        let runner = Box::new(JobRunner { registration, job, resolved, before: snapshot, hash });
        Ok(Box::new(Self { runner, first_turn }))
    }

    pub fn job(&self) -> &Job {
        &self.runner.job
    }

    /// The change that stores the job, for the caller to make in its own transaction.
    pub fn record(&self) -> impl FnOnce(&Tx) -> Result<()> + Send + use<> {
        let job = self.job().clone();
        let project = git::project(&job.spec.cwd);
        let parent = self.first_turn.parent();
        let prompt = self.runner.resolved.full_prompt.clone();
        let request_key = self.runner.resolved.origin.resumes.as_ref().and_then(|earlier| earlier.request_key.clone());
        move |tx: &Tx| tx.queue_job(&job, &project, parent.as_ref(), &prompt, request_key.as_deref())
    }

    /// Sets the job going, once it is stored. It then runs to its end, whether or not anybody waits.
    pub fn start(self) -> Job {
        let Self { runner, first_turn } = self;
        let job = runner.job.clone();
        runner.registration.update(|running| running.unstored_worktree = None);
        if let Some(claim) = &runner.resolved.origin.result_file.claim {
            claim.give_to(&job.id);
        }
        tokio::spawn(runner.run(first_turn));
        job
    }

    /// Gives up a job that was not stored, and removes the worktree that was made for it.
    pub async fn abandon(self: Box<Self>) {
        let JobRunner { registration, job, resolved, .. } = &*self.runner;
        if let Some(worktree) = &job.worktree {
            registration.jobs.runtime.abandon_worktree(&worktree.path, &resolved.dispatch.env).await;
        }
    }

    /// Stores the job in one transaction with `also`, and starts it.
    pub async fn store_and_start(
        self: Box<Self>,
        also: impl FnOnce(&Tx, &Job) -> Result<()> + Send + 'static,
    ) -> Result<Job> {
        let record = self.record();
        let job = self.job().clone();
        let must_sync = is_acknowledged_before_launch(&job);
        let change = move |tx: &Tx| {
            record(tx)?;
            also(tx, &job)
        };
        let store = self.runner.registration.jobs.store.clone();
        let stored = if must_sync { store.write(change).await } else { store.write_unsynced(change).await };
        if let Err(error) = stored {
            self.abandon().await;
            return Err(error);
        }
        Ok(self.start())
    }
}

/// Whether the caller is told of the job at once. A caller who waits for the end is told nothing yet, so there the sync
/// of the first turn's start is soon enough.
fn is_acknowledged_before_launch(job: &Job) -> bool {
    job.spec.job_dir.is_some() || !matches!(job.source, JobSource::Client | JobSource::Manifest(_))
}

impl Registration {
    fn new(jobs: &Arc<Jobs>, job: &Job, first_turn: &QueuedTurn, mut footprint: Footprint) -> Self {
        let stop = CancellationToken::new();
        let mut running = lock(&jobs.running);
        for other in running.values_mut() {
            footprint.meet(&mut other.footprint);
        }
        let entry = RunningJob {
            latest_turn: first_turn.handle.clone(),
            stop: stop.clone(),
            closed: CancellationToken::new(),
            footprint,
            tier: job.first.receipt.tier,
            unstored_worktree: job.worktree.as_ref().map(|worktree| worktree.path.clone()),
        };
        running.insert(job.id.clone(), entry);
        Self { jobs: jobs.clone(), id: job.id.clone(), stop }
    }

    pub fn update(&self, change: impl FnOnce(&mut RunningJob)) {
        if let Some(running) = lock(&self.jobs.running).get_mut(&self.id) {
            change(running);
        }
    }

    pub fn footprint(&self) -> Option<Footprint> {
        lock(&self.jobs.running).get(&self.id).map(|running| running.footprint.clone())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(running) = lock(&self.jobs.running).remove(&self.id) {
            running.closed.cancel();
        }
    }
}
