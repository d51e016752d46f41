//! A project: the folder that rooms, jobs and mail are stored under.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A git repository with all its worktrees, or a plain folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// A short digest of the git common directory, or of the folder.
    pub id: String,
    pub name: String,
    /// The main checkout.
    pub root: PathBuf,
}
