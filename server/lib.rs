//! Convene puts AI coding CLIs to work together. `docs/architecture.md` is the map of this crate.
//!
//! The modules are listed lowest layer first, and each imports only from those before it.

#![cfg_attr(not(feature = "network"), expect(dead_code, reason = "only the node uses part of the network's model"))]

mod model;

mod host;

mod roster;

mod backends;

mod store;

mod runtime;

mod councils;
mod deliberations;
mod jobs;
mod manifests;
mod projects;
mod rooms;
mod setup;

mod flows;
mod network;

mod bridge;
mod operator;

mod features;
#[cfg(test)]
mod testing;

mod http;

mod cli;

pub use cli::main;
