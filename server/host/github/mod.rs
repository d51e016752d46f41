//! GitHub, through the user's own `gh`, and the cleaning of text that is sent there.

pub mod escape;
mod gh;
mod redact;
pub mod repository;

pub use gh::Gh;
pub use redact::Redactor;
