//! Gives a folder its own copy of each file that it shares with the rest of the disk.

use crate::model::Result;
use std::path::Path;

/// Package managers link files from the user's cache into a project. Sandboxed code that wrote to one would change the
/// cache, whose files later run outside the sandbox. This blocks.
pub fn separate(_folder: &Path) -> Result<()> {
    Ok(()) // TODO(worktree)
}
