//! Puts an agent's request before whoever may answer it, and waits.

use crate::{
    model::{
        Result,
        approval::{Approval, Permission, Ruling},
        id::{self, TurnId},
        now_ms,
    },
    store::{Db, Store, Tx},
};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const UNANSWERED: Ruling = Ruling { allowed: false, by: None, reason: None };

/// Stores the request and waits for a ruling. It is denied after `timeout`, once it is `withdrawn`, or on any failure.
pub async fn seek(
    store: Store,
    turn: TurnId,
    request: Permission,
    timeout: Duration,
    withdrawn: CancellationToken,
) -> Ruling {
    let deadline_ms = now_ms() + timeout.as_millis() as i64;
    let approval = Approval { id: id::uuid().into(), turn, agent: String::new(), request, deadline_ms, ruling: None };
    wait_for_ruling(&store, approval, timeout, &withdrawn).await.unwrap_or_else(|error| {
        tracing::error!("could not ask for approval: {error}");
        UNANSWERED
    })
}

async fn wait_for_ruling(
    store: &Store,
    approval: Approval,
    timeout: Duration,
    withdrawn: &CancellationToken,
) -> Result<Ruling> {
    let id = approval.id.clone();
    store.write(move |tx| tx.add_approval(&approval)).await?;
    let awaited = id.clone();
    let ruling = store.wait_for(move |db: &Db| Ok(db.approval(&awaited)?.ruling));
    if let Ok(Some(ruling)) = tokio::time::timeout(timeout, withdrawn.run_until_cancelled(ruling)).await {
        return ruling;
    }
    let lapse = move |tx: &Tx| {
        // A ruling that came at the last moment was acknowledged, so it stands.
        if let Some(ruling) = tx.approval(&id)?.ruling {
            return Ok(ruling);
        }
        tx.rule(&id, &UNANSWERED)?;
        Ok(UNANSWERED)
    };
    store.write(lapse).await
}
