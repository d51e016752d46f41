//! Writes a run's folder and its `--out` file. They are copies, and the database stays the truth.
//!
//! While a run's agents are at work, nothing that they could read in the project says who they are or what they wrote.

use crate::{
    host::{Home, files, sealed},
    model::{Result, id::RunId},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// A run as files.
pub struct Export {
    pub run: RunId,
    pub folder: PathBuf,
    /// The text of each file, after its path within the folder.
    pub files: Vec<(PathBuf, String)>,
    /// The file that holds `outcome`, if the caller named one.
    pub out: Option<PathBuf>,
    pub outcome: Value,
    /// The folder that the run's agents work in, for as long as they are at work.
    pub agents_cwd: Option<PathBuf>,
}

impl Export {
    /// Whether the run's agents could read what is written at `path`.
    pub fn is_sealed(&self, path: &Path) -> bool {
        self.agents_cwd.as_ref().is_some_and(|cwd| sealed::is_in_project(path, cwd))
    }

    /// Brings the run's own files up to date. A sealed folder's earlier contents are moved out of the project.
    pub(super) fn write(self, home: &Home) -> Result<()> {
        let moved = if self.is_sealed(&self.folder) {
            sealed::withdraw(&self.folder, self.run.as_str(), home)
        } else {
            sealed::restore(&self.folder, self.run.as_str(), home)
        };
        self.write_copy().and(moved)
    }

    /// Writes the files, but for those that are sealed, and moves nothing.
    pub fn write_copy(self) -> Result<()> {
        let mut written = Vec::new();
        if let Some(out) = &self.out {
            let text = if self.is_sealed(out) { sealed::placeholder(&self.outcome) } else { self.outcome.to_string() };
            written.push((out.clone(), text));
        }
        if !self.is_sealed(&self.folder) {
            written.extend(self.files.into_iter().map(|(name, text)| (self.folder.join(name), text)));
        }
        files::update_all(written)
    }
}
