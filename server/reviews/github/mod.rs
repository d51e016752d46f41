//! Pull requests, through the user's own `gh`: fetching one to review it, and posting a review on one.

mod draft;
mod fetch;
mod hunks;
mod marker;
mod overview;
mod post;
mod pull_request;

pub use post::{PostOptions, Posted, can_post, check_can_post, post};
pub use pull_request::PullRequest;
