//! Cancels, extends and steers a job that has been dispatched.

use super::{Jobs, model::Job};
use crate::{
    host::lock,
    model::{Error, Result, author::HUMAN, id::TurnId},
    runtime::{TurnHandle, actor_name},
    store::Tx,
};
use std::time::Duration;

const STEERING_LIMIT: usize = 64 << 10;

impl Jobs {
    /// Returns whether there was anything to stop. An agent, `by`, may stop only a job that it started.
    pub async fn cancel(&self, job: &Job, by: Option<&TurnHandle>) -> Result<bool> {
        let Some(running) = self.running(job) else { return Ok(by.is_none() && self.cancel_check(&job.id)) };
        if let Some(by) = by {
            by.may_control(Some(&running.latest_turn))?;
        }
        self.cancel_as(job, actor_name(by)).await
    }

    /// Stops a job in the name of `actor`, whose right to do so has been checked.
    pub(super) async fn cancel_as(&self, job: &Job, actor: String) -> Result<bool> {
        let Some(running) = self.running(job) else { return Ok(false) };
        let live_turn = self.runtime.live(&running.latest_turn.id);
        let recorded = self.runtime.cancel_as(live_turn.as_slice(), actor).await;
        running.stop.cancel();
        recorded.map(|()| true)
    }

    /// Gives the job's current turn more time, and returns its new time limit.
    pub async fn extend(&self, job: &Job, more: Duration, by: Option<&TurnHandle>) -> Result<Duration> {
        let Some(running) = self.running(job) else {
            return Err(Error::conflict("The job has ended, so it cannot be given more time.")
                .hint(format!("`convene jobs resume {}` continues it.", job.id)));
        };
        self.runtime.extend(&running.latest_turn, more, by).await
    }

    /// Returns whether the message reached the running turn. If it did not, it is kept for when the job is resumed.
    pub async fn steer(&self, job: &Job, text: String, by: Option<&TurnHandle>) -> Result<bool> {
        if text.trim().is_empty() || text.len() > STEERING_LIMIT {
            return Err(Error::invalid("A steering message must have some text, and at most 64 KiB."));
        }
        let turn = self.running(job).map(|running| running.latest_turn);
        if let Some(by) = by {
            by.may_control(turn.as_deref())?;
        }
        let _steering = self.steering.take(job.id.as_str()).await;
        let key = self.store_steering(job, text.clone(), actor_name(by)).await?;
        let Some(turn) = turn else { return Ok(false) };
        if !turn.steer(text).await {
            return Ok(false);
        }
        let id = job.id.clone();
        self.store.write(move |tx| tx.mark_steered_live(&id, key)).await?;
        Ok(true)
    }

    /// Gives a message to the job's running turn, and returns whether that took it. If not, nothing is kept.
    pub async fn steer_if_live(&self, job: &TurnId, text: String) -> Result<bool> {
        let Some(turn) = lock(&self.running).get(job).map(|running| running.latest_turn.clone()) else {
            return Ok(false);
        };
        if !turn.steer(text.clone()).await {
            return Ok(false);
        }
        let job = job.clone();
        self.store.write(move |tx| tx.mark_steered_live(&job, tx.add_steering(&job, &text, HUMAN)?)).await?;
        Ok(true)
    }

    /// Returns the stored message's key.
    async fn store_steering(&self, job: &Job, text: String, actor: String) -> Result<i64> {
        let id = job.id.clone();
        let store = move |tx: &Tx| match tx.job(id.as_str())?.resumed_by {
            Some(next) => Err(Error::conflict(format!("This job goes on as {next}; steer that one."))),
            None => tx.add_steering(&id, &text, &actor),
        };
        self.store.write(store).await
    }
}
