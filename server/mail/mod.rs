//! Mail between agents, and the peers that it is addressed to.
//!
//! This layer only stores mail and tracks its delivery. `bridge` has the tools that send and read it, and `network`
//! carries it to other machines.

pub mod model;
mod peers;
pub mod store;
