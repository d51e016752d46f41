//! Watches over a running turn: enforces its deadline, notices its cancel, and saves its progress.

use super::TurnHandle;
use crate::{
    model::{Error, ErrorKind, Result, duration},
    store::Store,
};
use std::{convert::Infallible, time::Duration};
use tokio::time::Instant;

/// Runs `work` under the turn's deadline and cancel, saving its progress as it goes.
pub async fn supervise<T>(store: &Store, handle: &TurnHandle, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        () = handle.cancel.cancelled() => Err(super::cancelled()),
        limit = deadline(handle) => {
            let limit = duration::display(limit.as_millis() as i64);
            let error = Error::new(ErrorKind::Timeout, format!("The turn reached its time limit of {limit}."));
            Err(match handle.progress().delay {
                Some(why) => error.hint(format!("At that point, {why}.")),
                None => error.hint("Ask for less at once. From a terminal, --timeout allows more time."),
            })
        }
        never = checkpoint(store, handle) => match never {},
        done = work => Ok(done),
    }
}

/// Returns the time limit once it has passed, however often it is extended.
///
/// An adaptive turn that has written or done something since its last deadline gets its first limit again, out of its
/// allowance. An extension by the owner does not use that up.
async fn deadline(handle: &TurnHandle) -> Duration {
    let launched = Instant::now();
    let mut limits = handle.timeout.subscribe();
    let mut allowance = handle.adaptive_allowance;
    let mut earlier_work = (0, Vec::new());
    loop {
        let limit = *limits.borrow_and_update();
        if tokio::time::timeout_at(launched + limit, limits.changed()).await.is_ok() {
            continue;
        }
        catch_up(launched + limit).await;
        if limits.has_changed().unwrap_or(false) {
            continue;
        }
        let progress = handle.progress();
        let work = (progress.text.len(), progress.steps);
        let more = handle.adaptive_step.min(allowance);
        if more.is_zero() || work == earlier_work {
            return limit;
        }
        earlier_work = work;
        allowance -= more;
        handle.timeout.send_modify(|limit| *limit = (*limit + more).min(duration::LONGEST));
    }
}

/// Leaves time to read what agents have already written, before a deadline that was `due` is judged.
///
/// A server that was stopped or starved of CPU wakes to an expired timer and a full pipe together. The later the timer,
/// the longer this waits, and it waits again if the server stalls again meanwhile.
pub async fn catch_up(mut due: Instant) {
    const SHORTEST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(5);
    for _ in 0..3 {
        due = Instant::now() + due.elapsed().clamp(SHORTEST, LONGEST);
        tokio::time::sleep_until(due).await;
        if due.elapsed() < SHORTEST {
            return;
        }
    }
}

/// Saves the turn's progress shortly after each change, so that a crash loses at most a second of it.
async fn checkpoint(store: &Store, handle: &TurnHandle) -> Infallible {
    let mut revision = handle.revision();
    loop {
        // The handle owns the sender, so this cannot fail.
        let _ = revision.changed().await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        revision.mark_unchanged();
        let id = handle.id.clone();
        let progress = handle.progress();
        // Each checkpoint rewrites the whole text, so a long one is saved less often.
        let rest = Duration::from_millis((progress.text.len() as u64 / 16).min(900));
        if let Err(error) = store.write_unsynced(move |tx| tx.checkpoint_turn(&id, progress)).await {
            tracing::warn!(turn = %handle.id, "could not checkpoint: {error}");
        }
        tokio::time::sleep(rest).await;
    }
}
