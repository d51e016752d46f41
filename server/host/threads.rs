//! Sharing work and values between threads.

use crate::model::{Error, Result};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic under the lock is that one request's fault, and must not fail every later one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For work that would hold up other requests.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
