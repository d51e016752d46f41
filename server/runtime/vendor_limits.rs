//! Tells from the latest turns which vendors are at a limit, so that a default does not fall on one of them.
//!
//! It never overrides an agent that somebody has named.

use crate::{
    backends::{self, limits},
    model::{ErrorKind, Result, now_ms, turn::Turn},
    store::Db,
};
use std::collections::HashSet;

/// How long a limit is taken to last if its vendor gives no time.
const UNKNOWN_RESET_MS: i64 = 60 * 60 * 1000;

#[derive(Clone, Default)]
pub struct VendorLimits(Vec<ReachedLimit>);

#[derive(Clone)]
pub struct ReachedLimit {
    /// The name of a CLI, or of an agent that calls an endpoint.
    pub vendor: String,
    pub resets_ms: Option<i64>,
}

impl VendorLimits {
    pub fn read(db: &Db) -> Result<Self> {
        Ok(Self::of_turns(&db.latest_turn_of_each_agent()?, now_ms()))
    }

    /// `turns` are newest first. A vendor is at its limit if one of them met it, and none has succeeded since.
    fn of_turns(turns: &[Turn], now_ms: i64) -> Self {
        let mut settled = HashSet::new();
        let mut reached = Vec::new();
        for turn in turns {
            let vendor = vendor_of(&turn.receipt.agent, &turn.receipt.backend);
            let Some(error) = turn.failure() else {
                settled.insert(vendor);
                continue;
            };
            let is_limit = error.kind == ErrorKind::RateLimited || limits::is_spend_cap(&error.message);
            if !is_limit || turn.receipt.host.is_some() || !settled.insert(vendor) {
                continue;
            }
            let failed_ms = turn.ending.as_ref().and_then(|ending| ending.at_ms).unwrap_or(turn.queued_ms);
            let resets_ms = limits::reset_time(error, failed_ms);
            if resets_ms.unwrap_or(failed_ms + UNKNOWN_RESET_MS) > now_ms {
                reached.push(ReachedLimit { vendor: vendor.to_owned(), resets_ms });
            }
        }
        Self(reached)
    }

    /// Whether an agent that runs on this backend would be refused.
    pub fn stops(&self, agent: &str, backend: &str) -> bool {
        self.0.iter().any(|limit| limit.vendor == vendor_of(agent, backend))
    }

    pub fn all(&self) -> &[ReachedLimit] {
        &self.0
    }
}

/// All the agents on one CLI share its account. An endpoint's agents may each have their own.
fn vendor_of<'a>(agent: &'a str, backend: &'a str) -> &'a str {
    let is_cli = backends::ALL.iter().any(|known| known.name() == backend && known.cli().is_some());
    if is_cli { backend } else { agent }
}
