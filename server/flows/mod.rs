//! What joins the features: a room's discussion goes to a council, and either one's options go to a vote.

mod discussion;
mod draft;

pub use discussion::Discussion;
pub use draft::Draft;
