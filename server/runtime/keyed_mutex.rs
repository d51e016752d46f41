//! One lock for each council or vote, around whatever it keeps in memory while it runs.

use crate::host::lock;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};
use tokio::sync::OwnedMutexGuard;

type Desk<T> = Arc<tokio::sync::Mutex<Option<T>>>;

pub struct KeyedMutex<T>(Mutex<HashMap<String, Desk<T>>>);

impl<T> Default for KeyedMutex<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> KeyedMutex<T> {
    pub async fn take(&self, id: &str) -> OwnedMutexGuard<Option<T>> {
        let desk = {
            let mut desks = lock(&self.0);
            desks.retain(|_, desk| Arc::strong_count(desk) > 1 || desk.try_lock().is_ok_and(|run| run.is_some()));
            desks.entry(id.to_owned()).or_default().clone()
        };
        desk.lock_owned().await
    }
}
