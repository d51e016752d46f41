//! What an `.agents/convene.toml` says, apart from how it is written.

use crate::model::fail_on::FailOn;
use serde::Serialize;
use std::time::Duration;

/// The contents of the file. Two files with equal settings do the same, so trust is given to these.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Settings {
    pub setup: Vec<String>,
    pub check: Vec<String>,
    pub setup_timeout: Option<Duration>,
    pub check_timeout: Option<Duration>,
    /// The folders as they were written, so one may begin with `~/`.
    pub writable: Vec<String>,
    pub env: Vec<String>,
    pub network: bool,
    pub review: ReviewDefaults,
}

/// The `[review]` table: the options of a review whose caller does not give them.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ReviewDefaults {
    pub reviewers: Vec<String>,
    pub fail_on: Option<FailOn>,
    pub focus: Option<String>,
    pub verify: Option<bool>,
    pub timeout: Option<Duration>,
}
