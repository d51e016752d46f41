//! Councils: sealed positions, a blind review, and a chair's synthesis.

mod bench;
mod convene;
mod drive;
pub mod envelope;
pub mod export;
pub mod markdown;
pub mod model;
mod moves;
mod outcome;
pub mod progress;
mod prompt;
pub mod ranking;
pub mod review;
mod steer;
mod store;
pub mod synthesis;
#[cfg(test)]
mod tests;

pub use bench::Bench;
pub use convene::{Files, Proposal, dry_run};
pub use moves::Move;
pub use steer::Steering;

use crate::{
    host::Home,
    model::{Result, text::check_text},
    runtime::{KeyedMutex, Runtime},
    store::Store,
};
use model::{Council, State};
use std::sync::Arc;

/// For a question, a piece of context or a follow-up.
pub const TEXT_LIMIT: usize = 1 << 20;

pub struct Councils {
    home: Home,
    store: Store,
    runtime: Runtime,
    origin: String,
    desks: KeyedMutex<drive::Run>,
    /// Held from looking for an earlier council until the new one is stored.
    convening: tokio::sync::Mutex<()>,
}

type Desk = tokio::sync::OwnedMutexGuard<Option<drive::Run>>;

impl Councils {
    /// Marks those that an earlier server left running as interrupted. A paused one stays paused.
    pub async fn start(home: Home, store: Store, runtime: Runtime, origin: String) -> Result<Arc<Self>> {
        let councils =
            Self { home, store, runtime, origin, desks: KeyedMutex::default(), convening: Default::default() };
        for council in councils.store.read(|db| db.open_councils()).await? {
            if council.state == State::Running {
                councils.conclude(council, State::Interrupted).await?;
            }
        }
        Ok(Arc::new(councils))
    }

    pub async fn get(&self, key: String) -> Result<Council> {
        self.store.read(move |db| db.council(&key)).await
    }

    pub async fn wait(
        &self,
        key: String,
        until: impl Fn(&Council) -> bool + Clone + Send + 'static,
    ) -> Result<Council> {
        self.store.wait_for(move |db| Ok(Some(db.council(&key)?).filter(&until))).await
    }

    /// A plain link to its page.
    pub fn url(&self, id: &str) -> String {
        format!("{}/councils/{id}", self.origin)
    }

    async fn desk(&self, id: &str) -> Desk {
        self.desks.take(id).await
    }
}
