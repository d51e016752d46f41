//! Deliberations: votes under a fixed policy, each with a hash-chained ledger, and the decisions that they lead to.

pub mod ballot;
mod choice;
mod commands;
pub mod context;
pub mod decision;
pub mod decision_record;
mod decision_store;
#[cfg(test)]
mod decision_tests;
pub mod entry;
pub mod export;
pub mod ledger;
#[cfg(test)]
mod ledger_tests;
pub mod machine;
pub mod model;
pub mod policy;
mod prompt;
mod report;
mod request;
mod store;
#[cfg(test)]
mod tests;
mod vote;
mod workflow;

pub use commands::VoteCommand;
pub use decision::OwnerDecision;
pub use decision_store::owners_decisions;
pub use request::VoteRequest;
pub use vote::{Vote, VotePaths};
pub use workflow::VoteWorkflow;
