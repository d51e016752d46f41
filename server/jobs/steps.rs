//! Runs a job as a step of a run: waits for its result file, launches it, passes on a cancel, and sums it up.

use super::{
    Admission, Dispatch, JobSummary, Jobs, Origin, PendingJob, Refusal, Sequel,
    model::Job,
    results::{self, Claim, Claimed},
};
use crate::{
    host::lock,
    model::{Error, ErrorKind, Result, author::HUMAN, id::RunId},
    runtime::TurnHandle,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};
use tokio_util::sync::CancellationToken;

/// Names one step of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepId {
    pub run: RunId,
    pub number: i64,
}

/// Cancels one step, and tells the step who asked for that.
#[derive(Clone, Default)]
pub struct StepCancel {
    pub token: CancellationToken,
    actor: Arc<OnceLock<String>>,
}

impl StepCancel {
    /// A step of a run that an agent started is also cancelled with that agent's turn, `parent`.
    pub fn under(parent: Option<&TurnHandle>) -> Self {
        let token = parent.map_or_else(CancellationToken::new, |turn| turn.cancel.child_token());
        Self { token, actor: Arc::default() }
    }

    /// Cancels the step. The journal names `actor` for it, or the owner if the token alone is cancelled.
    pub fn cancel_as(&self, actor: &str) {
        self.actor.get_or_init(|| actor.to_owned());
        self.token.cancel();
    }

    fn actor(&self) -> String {
        self.actor.get().map_or(HUMAN, String::as_str).to_owned()
    }
}

/// An ordinary job that a run wants done.
pub struct JobTask {
    /// An error refuses the job, and is written to its result file as any other refusal is.
    pub dispatch: Result<Dispatch>,
    /// The engine adds the step, and the turn that started the run.
    pub origin: Origin,
    pub sequel: Sequel,
    /// A job with a result file needs this, from [`Jobs::reserve_result_files`].
    pub reservation: Option<Reservation>,
    /// Whether the job's summary is to hold its handoff and its findings.
    pub keeps_handoff: bool,
    /// What the summary says if the run is cancelled before the job is launched.
    pub if_cancelled: Error,
}

/// A run's claim on a result file, or its place behind another job that is getting the same answer.
///
/// Its copies share one claim, so a step that is planned and then cannot be stored does not give the file up.
#[derive(Clone)]
pub struct Reservation {
    file: PathBuf,
    key: String,
    /// The job takes this when it is launched.
    claimed: Arc<Mutex<Option<Result<Claimed>>>>,
}

/// A step's envelope, and whether its result file holds that.
struct StepAnswer {
    envelope: Value,
    is_written: bool,
}

impl JobTask {
    /// A job with no result file.
    pub fn new(dispatch: Dispatch, origin: Origin) -> Box<Self> {
        Box::new(Self {
            dispatch: Ok(dispatch),
            origin,
            sequel: Sequel::default(),
            reservation: None,
            keeps_handoff: false,
            if_cancelled: Error::new(ErrorKind::Cancelled, "The run was stopped before this job began."),
        })
    }
}

impl Jobs {
    /// Claims result files, each with the [key](Dispatch::key) of its request. They are claimed under one lock, so
    /// that two runs never wait for each other.
    pub fn reserve_result_files(&self, files: Vec<(PathBuf, String)>) -> Vec<Reservation> {
        let _alone = lock(&self.reserving);
        let reserve = |(file, key): (PathBuf, String)| {
            let claimed = Arc::new(Mutex::new(Some(self.claims.take(&file, &key))));
            Reservation { file, key, claimed }
        };
        files.into_iter().map(reserve).collect()
    }

    /// Starts a job that its run has stored, and returns once it has ended.
    pub async fn run_pending(&self, pending: Box<PendingJob>, cancel: &StepCancel) {
        self.wait_or_cancel(&pending.start(), cancel).await;
    }

    /// Launches a job, unless its result file has the answer already, and returns once it has ended.
    pub async fn run_task(
        self: &Arc<Self>,
        task: JobTask,
        step: StepId,
        parent: Option<Arc<TurnHandle>>,
        cancel: &StepCancel,
    ) -> JobSummary {
        let JobTask { dispatch, mut origin, sequel, reservation, keeps_handoff, if_cancelled } = task;
        let file = reservation.as_ref().map(|reservation| reservation.file.clone());
        // The claim is held here too, so that a refusal is written while the file is still this job's.
        let claim = match self.wait_for_claim(reservation, &cancel.token, if_cancelled).await {
            Ok(claim) => claim,
            Err(refusal) => return JobSummary::refused(refusal),
        };
        let manifest = origin.source.manifest().cloned();
        origin.step = Some(step);
        origin.parent = parent;
        origin.result_file.claim.clone_from(&claim);
        let StepAnswer { envelope, is_written } = match self.answer(dispatch, origin, sequel, cancel).await {
            Ok(answer) => answer,
            Err(refusal) => {
                let mut envelope = refusal.into_envelope();
                envelope.add("manifest", manifest);
                let is_stopped = cancel.token.is_cancelled() || self.runtime.is_stopping();
                let is_written = !is_stopped && file.is_some_and(|file| results::write_refusal(&file, &envelope));
                StepAnswer { envelope: json!(envelope), is_written }
            }
        };
        let mut summary = JobSummary::of_envelope(&envelope, is_written);
        if keeps_handoff {
            summary.keep_handoff(&envelope);
        }
        summary
    }

    /// Waits for any other job that is getting the same answer, since its result can then be used.
    async fn wait_for_claim(
        &self,
        reservation: Option<Reservation>,
        cancel: &CancellationToken,
        if_cancelled: Error,
    ) -> Result<Option<Arc<Claim>>> {
        loop {
            if self.runtime.is_stopping() {
                return Err(Error::new(ErrorKind::Interrupted, "The server stopped before this job began."));
            }
            if cancel.is_cancelled() {
                return Err(if_cancelled);
            }
            let Some(Reservation { file, key, claimed }) = &reservation else { return Ok(None) };
            let reserved = lock(claimed).take();
            match reserved.unwrap_or_else(|| self.claims.take(file, key))? {
                Claimed::Ours(claim) => return Ok(Some(Arc::new(claim))),
                Claimed::Same(holder) => cancel.run_until_cancelled(holder.released.cancelled()).await,
            };
        }
    }

    async fn answer(
        self: &Arc<Self>,
        dispatch: Result<Dispatch>,
        origin: Origin,
        sequel: Sequel,
        cancel: &StepCancel,
    ) -> Result<StepAnswer, Refusal> {
        let job = match Box::pin(self.admit_sequel(dispatch?, origin, sequel)).await? {
            Admission::Answered(envelope) => return Ok(StepAnswer { envelope, is_written: true }),
            Admission::Pending(pending) => pending.store_and_start(|_, _| Ok(())).await?,
        };
        self.wait_or_cancel(&job, cancel).await;
        let job = self.get(job.id.to_string()).await?;
        Ok(StepAnswer { envelope: json!(job.envelope()), is_written: job.has_result_file() })
    }

    async fn wait_or_cancel(&self, job: &Job, cancel: &StepCancel) {
        let Some(running) = self.running(job) else { return };
        if cancel.token.run_until_cancelled(running.closed.cancelled()).await.is_none() {
            // The job is stopped even if that cannot be recorded.
            let _ = self.cancel_as(job, cancel.actor()).await;
            running.closed.cancelled().await;
        }
    }
}
