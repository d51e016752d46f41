//! The SQL of the bridge: subagents, claims on shared resources, and the searches of history and transcripts.

mod history;
mod peers;
pub mod slots;
pub mod transcripts;
