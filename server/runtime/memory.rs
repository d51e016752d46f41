//! Keeps a resumed session up to date with the project's memory, rules and decisions.
//!
//! A CLI keeps the instructions of a session's first turn, so a later change has to go into a message.

use super::ResolvedAgent;
use crate::{
    model::{Result, checked::Digest, lane::Scope, turn::Receipt},
    store::Store,
};

/// The text to add to the next message of `session`, unless the session is known to have all three as they are now.
pub(super) async fn update_for(store: &Store, resolved: &ResolvedAgent, session: &str) -> Result<Option<String>> {
    let session = session.to_owned();
    let receipts = store.read(move |db| db.session_receipts_since_success(&session)).await?;
    let mut updates = Vec::new();
    if !is_known(&receipts, |receipt| &receipt.memory_sha256, &resolved.memory) {
        let removal = "The project memory has been removed. What it said no longer applies.";
        updates.push(replacement(&resolved.memory_section(), removal));
    }
    let rules = resolved.rules_section();
    if !is_known(&receipts, |receipt| &receipt.rules_sha256, &rules) {
        updates.push(replacement(&rules, "What you were given as \"Project rules\" no longer applies."));
    }
    let decisions = &resolved.decisions.section;
    if !is_known(&receipts, |receipt| &receipt.decisions_sha256, decisions) {
        updates.push(replacement(decisions, "The project's decisions that you were given no longer apply."));
    }
    Ok(if updates.is_empty() { None } else { Some(updates.join("\n\n")) })
}

/// Whether each of these turns of a session was given `text`. `given` finds the digest of what one was given.
fn is_known(receipts: &[Receipt], given: fn(&Receipt) -> &Option<Digest>, text: &str) -> bool {
    if receipts.is_empty() {
        // Convene did not begin this session, so it has been given nothing.
        return text.is_empty();
    }
    let current = Scope::digest_of_memory(text);
    receipts.iter().all(|receipt| *given(receipt) == current)
}

/// A section that says that it replaces the earlier one, or `removal` if the section is empty.
fn replacement(section: &str, removal: &str) -> String {
    match section.split_once("\n\n") {
        Some((heading, body)) => format!("{heading}\n\nThis replaces any that you were given before.\n\n{body}"),
        None => removal.to_owned(),
    }
}
