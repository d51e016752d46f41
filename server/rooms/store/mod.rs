//! The SQL of rooms, their participants and their messages.

pub mod messages;
pub mod rooms;
