//! Fleets: sealed lists of lanes, the owner's approvals of them, and dispatching in an approved lane.

mod approvals;
mod dispatch;
mod draft;
mod launch_check;
pub mod model;
mod plan;
mod store;

pub use approvals::{Approving, Register};
pub use dispatch::Launch;
pub use draft::Draft;
pub use launch_check::StoredApprovals;
pub use plan::{Plan, explain};

use crate::{host::Home, jobs::Jobs, store::Store};
use std::sync::Arc;

#[derive(Clone)]
pub struct Fleet {
    pub home: Home,
    pub store: Store,
    pub jobs: Arc<Jobs>,
}
