//! One lock for each key, so that slow work on one repository, job or run does not hold up the others.

use super::lock;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};
use tokio::sync::OwnedMutexGuard;

/// Each lock may also guard a value. A key that has no value is forgotten once nobody holds or awaits its lock.
pub struct KeyedMutex<T>(Mutex<HashMap<String, Entry<T>>>);

type Entry<T> = Arc<tokio::sync::Mutex<Option<T>>>;

impl<T> Default for KeyedMutex<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> KeyedMutex<T> {
    /// Waits for the key's lock, and holds it until the guard is dropped.
    pub async fn take(&self, key: &str) -> OwnedMutexGuard<Option<T>> {
        let entry = {
            let mut entries = lock(&self.0);
            entries.retain(|_, entry| is_in_use(entry));
            entries.entry(key.to_owned()).or_default().clone()
        };
        entry.lock_owned().await
    }
}

fn is_in_use<T>(entry: &Entry<T>) -> bool {
    Arc::strong_count(entry) > 1 || entry.try_lock().is_ok_and(|value| value.is_some())
}
