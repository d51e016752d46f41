//! Convene puts AI coding CLIs to work together. `docs/architecture.md` is the map of this crate.
//!
//! The modules are listed lowest layer first, with a blank line between layers. Each uses only the layers before its
//! own, which `layers.rs` tests.

#![cfg_attr(not(feature = "network"), expect(dead_code, reason = "only the node uses part of the network's model"))]

mod model;

mod host;

mod roster;

mod backends;

mod store;

mod mail;

mod runtime;

mod jobs;

mod runs;

mod councils;
mod deliberations;
mod manifests;
#[cfg(test)]
mod memos;
mod rooms;
mod setup;

mod reviews;

mod implement;

mod flows;
mod network;
mod workflows;

mod bridge;

mod clean;
mod operator;
mod projects;
mod prune;

mod features;
#[cfg(test)]
mod testing;

mod http;

mod cli;

#[cfg(test)]
mod layers;

pub use cli::main;
