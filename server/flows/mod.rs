//! Carries work from one feature to another: a room's discussion to a council, its options to a vote, a task to a job
//! that reports back, and a review's finding to a room.

mod build;
mod discussion;
mod draft;
mod finding;
pub mod store;

pub use build::Builds;
pub use discussion::Discussion;
pub use draft::Draft;
pub use finding::discuss_finding;
