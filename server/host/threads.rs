//! Locks a mutex, and moves blocking work off the threads that serve requests.

use crate::model::{Error, Result};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// Locks a mutex even if it is poisoned. A panic under the lock is one request's fault, and must not fail every later
/// one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs blocking work on a thread of its own, where it holds up no other request.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, mut result) = oneshot::channel();
    // Tokio instantiates over a hundred functions for each type of task, so all callers share one type.
    let task: Box<dyn FnOnce() + Send> = Box::new(move || drop(sender.send(work())));
    tokio::task::spawn_blocking(task).await.map_err(Error::internal)?;
    result.try_recv().map_err(Error::internal)?
}

/// Keeps a test's paused clock from skipping ahead until the returned value is dropped.
///
/// Tokio skips to the next timer whenever no task can run, unless a blocking task is under way. It knows nothing of
/// work in other threads and processes, so code that waits for such work holds one of these.
#[cfg(test)]
pub fn hold_test_clock() -> impl Send + use<> {
    let (guard, dropped) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || dropped.recv());
    guard
}

/// Runs `work` to its end, and fires `inner` if `outer` fires meanwhile.
pub async fn passing_on<T>(outer: &CancellationToken, inner: &CancellationToken, work: impl Future<Output = T>) -> T {
    let pass_on = async {
        outer.cancelled().await;
        inner.cancel();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = pass_on => never,
        result = work => result,
    }
}
