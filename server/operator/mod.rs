//! Summon's operator controls. The fronts call them, and no other module imports them.

pub mod context_packet;
pub mod fleet;
pub mod import;
pub mod onboard;
pub mod package;
pub mod portable;
pub mod roles;
pub mod swarms;
pub mod telemetry;
pub mod validate;

use crate::{roster, runtime::lanes};
/// Plugs the controls into the lower layers, which know them only through these hooks. Each process calls this once, at
/// startup.
pub fn install() {
    roster::ROLE_LOADER.get_or_init(|| roles::load);
    lanes::LANE_CHECKS.get_or_init(|| &fleet::StoredApprovals);
}
