//! Puts an agent's request before whoever may answer it, and waits.

use crate::{
    model::{
        Result,
        approval::{Approval, Permission, Ruling},
        id::{self, TurnId},
        now_ms,
    },
    store::{Db, Store},
};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// Silence denies, and so does any failure. One that is `withdrawn` lapses at once.
pub async fn seek(
    store: Store,
    turn: TurnId,
    request: Permission,
    patience: Duration,
    withdrawn: CancellationToken,
) -> Ruling {
    let silence = Ruling { allowed: false, by: None, reason: None };
    let deadline_ms = now_ms() + patience.as_millis() as i64;
    let approval = Approval { id: id::uuid(), turn, agent: String::new(), request, deadline_ms, ruling: None };
    let (id, lapse) = (approval.id.clone(), silence.clone());
    let ruled = async {
        store.write(move |tx| tx.add_approval(&approval)).await?;
        let key = id.clone();
        let ruling = store.wait_for(move |db: &Db| Ok(db.approval(&key)?.ruling));
        match tokio::time::timeout(patience, withdrawn.run_until_cancelled(ruling)).await {
            Ok(Some(ruling)) => ruling,
            // An answer that came at the last moment was acknowledged, so it stands.
            _ => {
                store
                    .write(move |tx| tx.approval(&id)?.ruling.map_or_else(|| tx.rule(&id, &lapse).map(|()| lapse), Ok))
                    .await
            }
        }
    };
    let ruled: Result<Ruling> = ruled.await;
    ruled.inspect_err(|error| tracing::error!("could not ask for approval: {error}")).unwrap_or(silence)
}
