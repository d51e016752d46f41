//! Deliberations: votes under a fixed policy, each with a hash-chained ledger.

pub mod ballot;
mod commands;
pub mod context;
mod decision;
mod decision_store;
mod drive;
pub mod entry;
pub mod export;
pub mod ledger;
pub mod machine;
pub mod model;
pub mod policy;
mod prompt;
mod report;
mod request;
mod store;
#[cfg(test)]
mod tests;

pub use decision::OwnerDecision;
pub use request::VoteRequest;

use crate::{
    host::Home,
    model::{Error, ErrorKind, Result},
    runtime::{KeyedMutex, Runtime},
    store::Store,
};
use ledger::Ledger;
use model::{Activity, Deliberation};
use std::sync::Arc;

pub struct Deliberations {
    home: Home,
    store: Store,
    runtime: Runtime,
    origin: String,
    desks: KeyedMutex<drive::Run>,
}

/// A deliberation whose ledger has been read and found sound.
#[derive(Clone)]
pub struct Vote {
    pub run: Deliberation,
    pub ledger: Ledger,
}

impl Vote {
    pub fn read(run: Deliberation) -> Result<Self> {
        let ledger = Ledger::read(&run.lines)?;
        let seats = ledger.machine.attempts.iter().map(|attempt| &attempt.binding.seat_id);
        if !seats.eq(run.turns.iter().map(|turn| &turn.receipt.agent)) {
            return Err(Error::new(
                ErrorKind::LedgerInvalid,
                "The ledger's attempts are not the turns that were stored.",
            ));
        }
        Ok(Self { ledger, run })
    }

    pub fn activity(&self) -> Activity {
        match &self.ledger.machine {
            machine if machine.state.is_terminal() => Activity::Ended,
            machine if machine.open().next().is_some() => Activity::Voting,
            _ => Activity::Waiting,
        }
    }
}

impl Deliberations {
    /// Records what became of the attempts that an earlier server left open. It calls nobody.
    pub async fn start(home: Home, store: Store, runtime: Runtime, origin: String) -> Result<Arc<Self>> {
        let deliberations = Arc::new(Self { home, store, runtime, origin, desks: KeyedMutex::default() });
        for run in deliberations.store.read(|db| db.open_deliberations()).await? {
            match deliberations.recover(&run.id).await {
                Ok(vote) => deliberations.keep_time(&vote),
                Err(error) => tracing::error!(deliberation = run.id, "could not be recovered: {error}"),
            }
        }
        Ok(deliberations)
    }

    pub async fn load(&self, key: String) -> Result<Vote> {
        Vote::read(self.store.read(move |db| db.deliberation(&key)).await?)
    }

    /// A plain link to its page.
    pub fn url(&self, id: &str) -> String {
        format!("{}/deliberations/{id}", self.origin)
    }
}
