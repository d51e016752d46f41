//! What becomes of a run whose server has gone. Nothing is launched: the environment that it needs went with the server.

use super::{Run, RunState, Runs, Step, StepRecord, Stop, Workflow, delivery::RunOutcomes, launch::StepEnd, store};
use crate::{
    jobs::JobSummary,
    model::{Result, id::RunId, now_ms},
    store::{Db, Tx},
};
use std::sync::Arc;

impl Runs {
    /// Closes the steps and the runs that an earlier server left running, and mails the outcomes that it had yet to deliver.
    pub(super) async fn recover(self: &Arc<Self>) -> Result<()> {
        let abandoned = self.store.read(store::unended_steps).await?;
        if !abandoned.is_empty() {
            let close = move |tx: &Tx| {
                for step in &abandoned {
                    let summary = summary_after_crash(tx, &store::step(tx, step)?)?;
                    store::end_step(tx, step, &StepEnd { summary, result: None })?;
                }
                Ok(())
            };
            self.store.write(close).await?;
        }
        for run in self.store.read(store::open).await? {
            match self.workflow(&run.kind) {
                Ok(workflow) => workflow.recover(self.clone(), run).await,
                Err(error) => tracing::error!(run = %run.id, "could not be recovered: {error}"),
            }
        }
        self.resume_deliveries(RunOutcomes(self.clone())).await
    }
}

/// Reads a run as the next server will record it, for a command whose server has gone. It writes nothing.
pub fn read_as_recovered<W: Workflow>(db: &Db, id: &RunId) -> Result<Run<W>> {
    let mut steps = Vec::new();
    for (key, mut record) in store::step_records::<W::Key>(db, id)? {
        if !record.has_ended {
            record.summary = summary_after_crash(db, &record)?;
            record.has_ended = true;
            record.is_abandoned = true;
        }
        steps.push(Step::of(db, key, &record)?);
    }
    let mut run = Run::<W>::read_with(db, id, steps)?;
    if run.state == RunState::Running {
        let now_ms = now_ms();
        W::update(&mut run, Some(&Stop::Interrupted), now_ms);
        run.enter(W::state_after(&run, &Stop::Interrupted), now_ms);
    }
    Ok(run)
}

fn summary_after_crash(db: &Db, step: &StepRecord) -> Result<Option<JobSummary>> {
    if step.child.is_some() {
        return Ok(None);
    }
    let Some(id) = &step.job else { return Ok(Some(JobSummary::after_crash(None))) };
    let job = db.job_of_step(id)?;
    Ok(if job.is_sealed { None } else { Some(JobSummary::after_crash(Some(&job))) })
}
