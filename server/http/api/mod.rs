//! The JSON handlers.

pub mod jobs;
pub mod rooms;
pub mod server;
