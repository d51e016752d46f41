//! A project: the folder that rooms, jobs and mail are stored under.

use super::id::ProjectId;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A git repository with all its worktrees, or a plain folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    /// The main checkout.
    pub root: PathBuf,
}
