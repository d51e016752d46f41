//! A file or folder on this machine that is about to be sent to an agent or to a paired machine.

use serde::{Deserialize, Serialize};
use std::{path::PathBuf, time::SystemTime};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The relative path that the receiver gets it under.
    pub name: PathBuf,
    pub path: PathBuf,
    /// A file's size and the time of its last change. A folder has neither.
    pub stamp: Option<(u64, SystemTime)>,
}
