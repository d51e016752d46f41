//! Summon's operator controls. The fronts call them, and no other module imports them.

pub mod context_packet;
pub mod fleet;
pub mod import;
pub mod onboard;
pub mod package;
pub mod portable;
pub mod privacy;
pub mod roles;
pub mod swarms;
pub mod telemetry;
pub mod validate;

/// Plugs the controls into the lower layers, which know them only by these hooks. Each process calls it once, first.
pub fn install() {
    crate::roster::ROLE_LOADER.get_or_init(|| roles::load);
}
