//! The timer that stops a run at its deadline.

use crate::{model::now_ms, runtime};
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// Timers stand still while a laptop sleeps, so the wall clock is read again at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Dropping a timer turns it off.
pub struct Timer {
    pub deadline_ms: i64,
    _task: AbortOnDropHandle<()>,
}

impl Timer {
    /// `on_expiry` runs in a task of its own, so it may drop the timer.
    pub fn start(deadline_ms: i64, on_expiry: impl Future<Output = ()> + Send + 'static) -> Self {
        let task = tokio::spawn(async move {
            sleep_until(deadline_ms).await;
            tokio::spawn(on_expiry);
        });
        Self { deadline_ms, _task: AbortOnDropHandle::new(task) }
    }
}

/// Returns once the wall clock has reached this time, even if the machine has slept meanwhile.
pub async fn sleep_until(time_ms: i64) {
    sleep_by(time_ms, now_ms).await;
}

/// Returns once `wall_clock` has reached the deadline, and answers that have already arrived have been read.
async fn sleep_by(deadline_ms: i64, wall_clock: impl Fn() -> i64) {
    let mut due = Instant::now();
    while let Ok(left @ 1..) = u64::try_from(deadline_ms - wall_clock()) {
        due = Instant::now() + Duration::from_millis(left).min(LONGEST_WAIT);
        tokio::time::sleep_until(due).await;
    }
    runtime::catch_up(due).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_deadline_that_passes_while_the_machine_sleeps_is_noticed_on_waking() {
        const HOUR_MS: i64 = 3_600_000;
        let started = Instant::now();
        // After one minute the machine sleeps for two hours, which only the wall clock counts.
        let wall_clock = || match started.elapsed().as_millis() as i64 {
            awake @ ..60_000 => awake,
            awake => awake + 2 * HOUR_MS,
        };
        sleep_by(HOUR_MS, wall_clock).await;
        assert_eq!(started.elapsed().as_secs(), 60);
    }
}
