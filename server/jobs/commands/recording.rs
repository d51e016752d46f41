//! Stores a running command's progress with its job, so that the job's page shows it live.

use crate::{
    jobs::observations::Observations,
    model::id::TurnId,
    store::{Store, Tx},
};
use tokio::sync::watch;

/// Runs `work`, and meanwhile puts each value of `progress` into the job's stored observations with `place`.
///
/// `work` owns the sender of `progress`, so every write is over when this returns.
pub async fn record_while<T, P: Clone + Send + Sync + 'static>(
    store: &Store,
    job: &TurnId,
    mut progress: watch::Receiver<P>,
    place: fn(&mut Observations, P),
    work: impl Future<Output = T>,
) -> T {
    let record = async {
        while progress.changed().await.is_ok() {
            let job = job.clone();
            let latest = progress.borrow_and_update().clone();
            let change = move |tx: &Tx| tx.change_observations(&job, |observations| place(observations, latest));
            // The command's result is stored when it ends, so a lost report of progress does no harm.
            let _ = store.write_unsynced(change).await;
        }
    };
    tokio::join!(work, record).0
}
