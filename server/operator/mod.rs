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
