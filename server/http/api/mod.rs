//! The JSON handlers.

pub mod bridge;
pub mod councils;
pub mod deliberations;
pub mod jobs;
pub mod network;
pub mod operator;
pub mod records;
pub mod rooms;
pub mod server;
