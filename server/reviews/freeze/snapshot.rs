//! The private copy of the code that reviewers work in.

use crate::{
    host::Home,
    model::{Env, Result},
    reviews::change::{Change, Selection},
};
use std::path::{Path, PathBuf};

/// The folder of a snapshot that holds the base version of each changed file.
pub const BASE_FOLDER: &str = ".convene-review/base";

/// A folder that holds the code after a change. No other review uses it until this is dropped.
pub struct Snapshot {
    root: PathBuf,
}

impl Snapshot {
    pub async fn open(_home: &Home, _selection: &Selection, _change: &Change, _env: &Env) -> Result<Self> {
        todo!()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A file as the change has it, even where the folder holds its base version. `None` if there is no such text file,
    /// or if reviewers are kept from it.
    pub async fn read(&self, _path: &str) -> Option<String> {
        todo!()
    }
}
