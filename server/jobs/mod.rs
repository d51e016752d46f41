//! Jobs: one agent, one prompt, one envelope.

mod control;
mod prepare;
pub mod record;

pub use control::Resume;
pub use prepare::{Dispatch, Prepared};

use crate::{
    host::{Home, files, git},
    model::{
        Result,
        id::{self, TurnId},
        job::Job,
        text,
    },
    runtime::{Ask, Live, Runtime},
    store::{Db, Store, Tx},
};
use std::{sync::Arc, time::Duration};

pub struct Jobs {
    home: Home,
    store: Store,
    runtime: Runtime,
    /// Held while a job's steering is added to or used up, so that none is lost in between and none is used twice.
    steering: tokio::sync::Mutex<()>,
}

/// What a job continues, if anything.
struct Sequel {
    of: TurnId,
    title: String,
    key: Option<String>,
}

impl Jobs {
    /// Writes the result files that an earlier server did not get to.
    pub async fn start(home: Home, store: Store, runtime: Runtime) -> Result<Self> {
        for job in store.read(|db| db.jobs_to_export()).await? {
            export(&store, job).await;
        }
        Ok(Self { home, store, runtime, steering: Default::default() })
    }

    /// Returns once the job is on disk. It then runs to its end, whether or not anybody waits.
    pub async fn dispatch(&self, dispatch: Dispatch, parent: Option<&Arc<Live>>) -> Result<Job> {
        self.launch(dispatch, parent, None).await
    }

    async fn launch(&self, mut dispatch: Dispatch, parent: Option<&Arc<Live>>, sequel: Option<Sequel>) -> Result<Job> {
        if let Some(parent) = parent {
            dispatch.search.agents_dir.iter().try_for_each(|folder| parent.may_use_agents_in(folder))?;
            dispatch
                .job_dir
                .iter()
                .filter(|dir| **dir != self.home.jobs())
                .try_for_each(|dir| parent.may_write_in(dir))?;
            dispatch.env = parent.env_for_child(dispatch.env);
        }
        let Prepared { seat, receipt, .. } = dispatch.prepare(&self.home).map_err(|refusal| refusal.error)?;
        let project = git::project(&receipt.cwd);
        let ticket = self.runtime.enlist(&seat, receipt, parent)?;
        let first_line = || text::head(dispatch.prompt.trim().lines().next().unwrap_or_default(), 120);
        let job = Job {
            turn: ticket.turn.clone(),
            title: sequel.as_ref().map_or_else(first_line, |sequel| sequel.title.clone()),
            agents_dir: dispatch.search.agents_dir,
            strict_agents_dir: dispatch.search.strict_agents_dir,
            job_dir: dispatch.job_dir,
            nonce: id::random_hex::<16>(),
            resumes: sequel.as_ref().map(|sequel| sequel.of.clone()),
            resumed_by: None,
        };
        // This also finds a folder that cannot be written to, before anything is paid for.
        job.record_file()
            .iter()
            .try_for_each(|file| files::write_private(file, &record::launch(&job, None).to_string()))?;
        let (parent, prompt, key) = (ticket.parent(), dispatch.prompt, sequel.and_then(|sequel| sequel.key));
        let queue = move |tx: &Tx| {
            tx.queue_job(&job, &project, parent.as_ref(), &prompt, key.as_deref()).map(|()| (job, prompt))
        };
        let (job, prompt) = self.store.write(queue).await?;

        let warnings = seat.is_text_only().then(|| prepare::TEXT_SEAT.to_owned()).into_iter().collect();
        let (store, runtime, mut job_then) = (self.store.clone(), self.runtime.clone(), job.clone());
        tokio::spawn(async move {
            job_then.turn = runtime.run(&ticket, &seat, Ok(Ask { prompt, resume: dispatch.resume, warnings })).await;
            export(&store, job_then).await;
        });
        Ok(job)
    }

    /// The job as it is now, with its progress from memory if it is running.
    pub async fn get(&self, id: String) -> Result<Job> {
        let mut job = self.store.read(move |db| db.job(&id)).await?;
        self.runtime.refresh(&mut job.turn);
        Ok(job)
    }

    /// Returns once the job has ended and its result file, if it has one, is there.
    pub async fn wait(&self, id: String) -> Result<Job> {
        let job =
            self.store.wait_for(move |db: &Db| Ok(Some(db.job(&id)?).filter(|job| job.turn.ending.is_some()))).await?;
        if let Some(live) = self.runtime.live(job.id()) {
            live.gone.cancelled().await;
        }
        Ok(job)
    }

    /// Returns the job and its revision, once that is past `seen` or the job has ended.
    pub async fn watch(&self, id: String, seen: Option<u64>) -> Result<(Job, u64)> {
        let id = self.get(id).await?.turn.id;
        let mut revision = 0;
        if let Some(live) = self.runtime.live(&id) {
            let mut revisions = live.revision();
            if seen.is_some() {
                // Deltas come faster than anyone reads.
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            live.gone.run_until_cancelled(async { revisions.wait_for(|now| Some(*now) != seen).await.map(drop) }).await;
            revision = *revisions.borrow();
        }
        Ok((self.get(id.to_string()).await?, revision))
    }

    /// The process that a script may signal or poll: the job's warden. A job that is queued, or calls an API, has none.
    pub fn pid(&self, job: &Job) -> Option<i32> {
        self.runtime.live(job.id()).filter(|_| job.turn.ending.is_none())?.warden()
    }
}

/// The database is the truth, so a file that cannot be written now is only tried again at the next start.
async fn export(store: &Store, job: Job) {
    let Some(file) = job.result_file() else { return };
    let exported = async {
        files::write_private(&file, &serde_json::json!(job.envelope()).to_string())?;
        store.write_unsynced(move |tx| tx.mark_exported(job.id())).await
    };
    if let Err(error) = exported.await {
        tracing::warn!("a job's result file was not written: {error}");
    }
}
