//! The one thread that writes. Changes that arrive together share a commit, and so one sync.

use super::{Db, Tx};
use crate::model::{Error, Result};
use rusqlite::{Connection, TransactionBehavior};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tokio::sync::{mpsc, oneshot, watch};

const MAX_CHANGES_PER_COMMIT: usize = 256;

/// What follows a change's commit, before its caller is answered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Care {
    Unsynced,
    Synced,
    /// The file also gives back the space that it no longer needs.
    Compacted,
}

pub struct Writer {
    queue: mpsc::Sender<Box<dyn Change>>,
    pub cursor: watch::Receiver<i64>,
}

impl Writer {
    pub fn start(connection: Connection) -> Result<Self> {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "foreign_keys", true)?;
        let (queue, changes) = mpsc::channel(MAX_CHANGES_PER_COMMIT);
        let (announce, cursor) = watch::channel(Db(&connection).cursor()?);
        let thread = std::thread::Builder::new().name("store".into());
        #[cfg(test)]
        let clock = crate::model::clock::TestClock::of_this_thread();
        let write = move || {
            #[cfg(test)]
            crate::model::clock::TestClock::set_for_this_thread(clock);
            run(connection, changes, &announce);
        };
        thread.spawn(write).map_err(Error::internal)?;
        Ok(Self { queue, cursor })
    }

    pub async fn submit<T, F>(&self, care: Care, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Tx) -> Result<T> + Send + 'static,
    {
        #[cfg(test)]
        let _clock = crate::host::hold_test_clock();
        let (reply, replied) = oneshot::channel();
        let pending = Pending { care, change: Some(change), result: None, reply };
        self.queue.send(Box::new(pending)).await.map_err(Error::internal)?;
        replied.await.map_err(Error::internal)?
    }
}

fn run(mut connection: Connection, mut changes: mpsc::Receiver<Box<dyn Change>>, announce: &watch::Sender<i64>) {
    let mut batch = Vec::new();
    while changes.blocking_recv_many(&mut batch, MAX_CHANGES_PER_COMMIT) > 0 {
        let committed = commit(&mut connection, &mut batch);
        if let Ok(cursor) = committed {
            announce.send_if_modified(|announced| std::mem::replace(announced, cursor) != cursor);
        }
        for change in batch.drain(..) {
            change.answer(committed.as_ref().err());
        }
    }
}

fn commit(connection: &mut Connection, batch: &mut [Box<dyn Change>]) -> Result<i64> {
    let care = batch.iter().map(|change| change.care()).max();
    connection.pragma_update(None, "synchronous", if care > Some(Care::Unsynced) { "FULL" } else { "NORMAL" })?;
    let mut transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for change in batch {
        let savepoint = transaction.savepoint()?;
        if change.apply(&Tx(Db(&savepoint))) {
            savepoint.commit()?;
        } else if let Err(cause) = savepoint.finish() {
            // A disk fault makes SQLite roll back the whole transaction, and the savepoint with it. The other changes
            // in the batch are not at fault, and may be tried again.
            return Err(Error { is_passing_disk_fault: true, ..cause.into() });
        }
    }
    let cursor = Db(&transaction).cursor()?;
    transaction.commit()?;
    if care == Some(Care::Compacted) {
        let compacted = connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
        compacted.unwrap_or_else(|cause| tracing::warn!("could not compact the database: {cause}"));
    }
    Ok(cursor)
}

/// A change that is queued, with its result type erased.
trait Change: Send {
    fn care(&self) -> Care;
    /// Makes the change, and returns whether it succeeded.
    fn apply(&mut self, tx: &Tx) -> bool;
    fn answer(self: Box<Self>, commit_failure: Option<&Error>);
}

struct Pending<T, F> {
    care: Care,
    change: Option<F>,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&Tx) -> Result<T> + Send> Change for Pending<T, F> {
    fn care(&self) -> Care {
        self.care
    }

    fn apply(&mut self, tx: &Tx) -> bool {
        self.result = self.change.take().and_then(|change| catch_unwind(AssertUnwindSafe(|| change(tx))).ok());
        matches!(self.result, Some(Ok(_)))
    }

    fn answer(self: Box<Self>, commit_failure: Option<&Error>) {
        let _ = self.reply.send(match (self.result, commit_failure) {
            (Some(Err(own)), _) => Err(own),
            (_, Some(shared)) => Err(shared.clone()),
            (Some(done), None) => done,
            (None, None) => Err(Error::internal("a change to the database panicked")),
        });
    }
}
