//! What joins the features: a room's discussion goes to a council, its options to a vote, and its outcome to a job.

mod build;
mod discussion;
mod draft;
pub mod store;

pub use build::Builds;
pub use discussion::Discussion;
pub use draft::Draft;
