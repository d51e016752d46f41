//! Keeps a resumed session up to date with `.agents/memory.md`.
//!
//! A CLI keeps the instructions of a session's first turn, so a later change has to go into a message.

use super::ResolvedAgent;
use crate::{
    model::{Result, lane::Scope},
    store::Store,
};

/// The text to add to the next message of `session`, unless the session is known to have the memory as it is now.
pub(super) async fn update_for(store: &Store, resolved: &ResolvedAgent, session: &str) -> Result<Option<String>> {
    let session = session.to_owned();
    let receipts = store.read(move |db| db.session_receipts_since_success(&session)).await?;
    let current = Scope::digest_of_memory(&resolved.memory);
    let is_up_to_date = if receipts.is_empty() {
        // Convene did not begin this session, so it has been given no memory.
        current.is_none()
    } else {
        receipts.iter().all(|receipt| receipt.memory_sha256 == current)
    };
    if is_up_to_date {
        return Ok(None);
    }
    if resolved.memory.is_empty() {
        return Ok(Some("The project memory has been removed. What it said no longer applies.".to_owned()));
    }
    Ok(Some(format!("## Project memory\n\nThis replaces any that you were given before.\n\n{}", resolved.memory)))
}
