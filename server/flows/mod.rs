//! Carries work from one feature to another: a room's discussion to a council, its options to a vote, and a task to a
//! job that reports back.

mod build;
mod discussion;
mod draft;
pub mod store;

pub use build::Builds;
pub use discussion::Discussion;
pub use draft::Draft;
