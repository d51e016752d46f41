//! Defines `FailOn`, which both a review and a project's settings name.

use serde::{Deserialize, Serialize};

/// The least severity that keeps a change from passing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FailOn {
    #[default]
    High,
    Medium,
    Low,
    Never,
}
