//! Jobs: one agent, one prompt, one envelope.
//!
//! A job is checked (`prepare`), admitted (`launch`), taken through its turns (`conduct`), and closed (`settle`).

mod apply;
mod artifacts;
mod control;
mod discard;
mod dry_run;
pub mod envelope;
mod evidence;
mod fallback;
mod finish;
mod gate;
pub mod launch;
pub mod model;
mod next;
pub mod observations;
pub mod prepare;
pub mod record;
pub mod results;
mod review;
mod runner;
pub mod schema;
mod session;
mod store;
mod worktrees;

pub use control::Resume;
pub use launch::Started;
pub use prepare::{Dispatch, Refusal};
pub use session::SessionOrigin;

use crate::{
    host::{Home, files, lock},
    model::{Error, Result, checked::first_fault, id::TurnId, now_ms},
    runtime::{Runtime, TurnHandle},
    store::{Db, Stale, Store},
};
use model::Job;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio_util::sync::CancellationToken;

pub struct Jobs {
    pub home: Home,
    pub store: Store,
    pub runtime: Runtime,
    running: Mutex<HashMap<TurnId, Running>>,
    /// By id, what stops each manifest that is being run.
    pub manifests: Mutex<HashMap<String, CancellationToken>>,
    pub claims: results::Claims,
    /// Held while a job's steering is added to or used up, so that none is lost in between and none is used twice.
    steering: tokio::sync::Mutex<()>,
    /// Held while a worktree is made, applied or removed. Git does not take well to two of those at once.
    checkouts: tokio::sync::Mutex<()>,
    /// What this server did, as it started, about applies that a crash had cut off.
    recovery_notices: Vec<String>,
}

/// A job that has not ended.
#[derive(Clone)]
struct Running {
    /// Its agent's latest turn, queued or running.
    live: Arc<TurnHandle>,
    stop: CancellationToken,
    /// Fires once its end is stored.
    closed: CancellationToken,
    footprint: evidence::Footprint,
}

impl Jobs {
    /// Closes what an earlier server did not get to. Nothing is run again.
    pub async fn start(home: Home, store: Store, runtime: Runtime) -> Result<Arc<Self>> {
        let mut jobs = Self {
            home,
            store,
            runtime,
            running: Mutex::default(),
            manifests: Mutex::default(),
            claims: results::Claims::default(),
            steering: Default::default(),
            checkouts: Default::default(),
            recovery_notices: Vec::new(),
        };
        for job in jobs.store.read(|db| db.unsettled_jobs()).await? {
            jobs.store.write(jobs.settle(job).await).await?;
        }
        jobs.close_abandoned_manifests().await?;
        jobs.recovery_notices = jobs.recover_applies().await?;
        let jobs = Arc::new(jobs);
        tokio::spawn(jobs.clone().recover_discards());
        Ok(jobs)
    }

    pub fn recovery_notices(&self) -> &[String] {
        &self.recovery_notices
    }

    /// The job as it is now, with its progress from memory if it is running.
    pub async fn get(&self, id: String) -> Result<Job> {
        let mut job = self.store.read(move |db| db.job(&id)).await?;
        job.turns_mut().for_each(|turn| self.runtime.refresh(turn));
        Ok(job)
    }

    /// Returns once the job has ended and its result file, if it has one, is there.
    pub async fn wait(&self, id: String) -> Result<Job> {
        // Hundreds may wait at once, and need not each look at every change to the journal.
        let closed = lock(&self.running).get(&TurnId::from(id.clone())).map(|running| running.closed.clone());
        if let Some(closed) = closed {
            closed.cancelled().await;
        }
        self.store.wait_for(move |db: &Db| Ok(Some(db.job(&id)?).filter(|job| job.has_ended))).await
    }

    /// Returns the job and its revision, once that is no longer `seen` or the job has ended.
    pub async fn watch(&self, id: String, seen: Option<u64>) -> Result<(Job, u64)> {
        let (mut journal, mut pulse) = (self.store.changes(), self.runtime.pulse());
        loop {
            if seen.is_some() {
                // Deltas come faster than anyone reads.
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            journal.mark_unchanged();
            pulse.mark_unchanged();
            let job = self.get(id.clone()).await?;
            let parts = job.turns().map(|(_, turn)| (turn.state() as u8, &turn.progress.text, &turn.progress.steps));
            let revision = std::hash::BuildHasher::hash_one(&REVISIONS, parts.collect::<Vec<_>>());
            if job.has_ended || Some(revision) != seen {
                return Ok((job, revision));
            }
            tokio::select! {
                changed = journal.changed() => changed.map_err(Error::internal)?,
                changed = pulse.changed() => changed.map_err(Error::internal)?,
            }
        }
    }

    /// With the records goes a job's pair of files in Convene's own folder, and no file anywhere else.
    pub async fn prune(&self, age_ms: i64, is_dry: bool) -> Result<Stale> {
        first_fault([(
            age_ms >= 86_400_000,
            "--older-than must be at least 1d, since today's jobs count towards budgets.",
        )])?;
        let stale = self.store.prune(now_ms().saturating_sub(age_ms), is_dry).await?;
        for name in stale.jobs.iter().filter(|_| !is_dry).map(|id| format!("{id}.json")) {
            files::remove(&self.home.jobs().join(&name))?;
            files::remove(&self.home.jobs().join(".summon-records").join(name))?;
        }
        Ok(stale)
    }

    /// The process that a script may signal or poll: the job's warden. A job that is queued, or calls an API, has none.
    pub fn pid(&self, job: &Job) -> Option<i32> {
        job.turns()
            .filter(|(_, turn)| turn.ending.is_none())
            .find_map(|(_, turn)| self.runtime.live(&turn.id)?.warden())
    }

    fn release(&self, id: &TurnId) {
        lock(&self.running).remove(id).inspect(|running| running.closed.cancel());
    }

    fn running(&self, job: &Job) -> Option<Running> {
        lock(&self.running).get(&job.id).cloned().filter(|_| !job.has_ended)
    }
}

const REVISIONS: std::hash::BuildHasherDefault<std::hash::DefaultHasher> = std::hash::BuildHasherDefault::new();
