//! The SQL of the bridge: sessions, mail, claims on shared resources, and history.

mod history;
pub mod mail;
mod peers;
pub mod slots;
pub mod transcripts;
