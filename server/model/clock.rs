//! The wall clock. A test can give its own threads a clock that it moves.

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> i64 {
    let now = jiff::Timestamp::now().as_millisecond();
    #[cfg(test)]
    if let Some(clock) = TestClock::of_this_thread() {
        return now + (clock.0)();
    }
    now
}

/// Says by how many milliseconds a test's wall clock is ahead of the real one.
#[cfg(test)]
#[derive(Clone)]
pub struct TestClock(pub std::sync::Arc<dyn Fn() -> i64 + Send + Sync>);

#[cfg(test)]
thread_local! {
    static TEST_CLOCK: std::cell::RefCell<Option<TestClock>> = const { std::cell::RefCell::new(None) };
}

#[cfg(test)]
impl TestClock {
    pub fn of_this_thread() -> Option<Self> {
        TEST_CLOCK.with_borrow(Clone::clone)
    }

    pub fn set_for_this_thread(clock: Option<Self>) {
        TEST_CLOCK.set(clock);
    }
}
