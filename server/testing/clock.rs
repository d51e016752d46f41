//! A test's two clocks: tokio's paused one, and a wall clock that follows it and can also skip ahead alone.

use crate::{host::lock, model::clock::TestClock};
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    time::Instant,
};

#[derive(Clone, Default)]
pub struct Clocks(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The time that has passed in suspensions, and under earlier schedulers.
    skipped: Duration,
    /// The current scheduler, and the time on its clock when it started.
    scheduler: Option<(Handle, Instant)>,
}

impl Clocks {
    /// Builds a scheduler with paused time. This thread and the scheduler's own then read the test's wall clock.
    pub fn start_scheduler(&self) -> Runtime {
        let clocks = self.clone();
        let wall_clock = TestClock(Arc::new(move || clocks.lead().as_millis() as i64));
        TestClock::set_for_this_thread(Some(wall_clock.clone()));
        let scheduler = Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .on_thread_start(move || TestClock::set_for_this_thread(Some(wall_clock.clone())))
            .build()
            .unwrap();
        lock(&self.0).scheduler = Some((scheduler.handle().clone(), now_on(scheduler.handle())));
        scheduler
    }

    /// Drops the scheduler's tasks. The wall clock keeps the time that has passed.
    pub fn stop_scheduler(&self, scheduler: Runtime) {
        let skipped = self.lead();
        *lock(&self.0) = State { skipped, scheduler: None };
        drop(scheduler);
    }

    pub fn skip_wall_clock(&self, duration: Duration) {
        lock(&self.0).skipped += duration;
    }

    /// How far the test's wall clock is ahead of the real one.
    fn lead(&self) -> Duration {
        let state = lock(&self.0);
        match &state.scheduler {
            Some((scheduler, started)) => state.skipped + (now_on(scheduler) - *started),
            None => state.skipped,
        }
    }
}

fn now_on(scheduler: &Handle) -> Instant {
    let _context = scheduler.enter();
    Instant::now()
}
