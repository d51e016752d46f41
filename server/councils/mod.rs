//! Councils: sealed positions, a blind review, and a chair's synthesis.

pub mod agents;
mod commands;
pub mod envelope;
pub mod export;
pub mod markdown;
pub mod model;
mod moves;
mod outcome;
pub mod panels;
pub mod progress;
mod prompt;
pub mod ranking;
mod request;
pub mod review;
#[cfg(test)]
mod rule_tests;
pub mod synthesis;
#[cfg(test)]
mod tests;
mod workflow;

pub use commands::{CouncilCommand, FollowUp, Steering};
pub use moves::Move;
pub use request::{CouncilRequest, Files, dry_run};
pub use workflow::CouncilWorkflow;

/// The most bytes in a question, a piece of context or a follow-up.
pub const TEXT_LIMIT: usize = 1 << 20;
