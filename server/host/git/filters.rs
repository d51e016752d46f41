//! Finds files that hold more than git sees of them, because a git filter drops a part, such as a notebook's output.

use super::{Git, trees};
use crate::model::Result;
use std::path::{Path, PathBuf};

/// What `git check-attr` prints for a file with no filter, and the filters that are known to lose nothing.
const LOSSLESS: [&str; 5] = ["unspecified", "unset", "set", "lfs", "git-crypt"];

/// Lists those of `paths`, under `root`, that git could not write again from what `tree` holds of them.
pub async fn partly_hidden(git: &Git, root: &Path, tree: &str, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_plain_file = |path: &&PathBuf| root.join(path).symlink_metadata().is_ok_and(|meta| meta.is_file());
    let files: Vec<PathBuf> = paths.iter().filter(is_plain_file).cloned().collect();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let listing = git.feed(["check-attr", "-z", "--stdin", "filter"], &trees::nul_separated(&files)).await?;
    let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let mut hidden = Vec::new();
    for row in fields.chunks_exact(3) {
        if LOSSLESS.iter().any(|name| name.as_bytes() == row[2]) {
            continue;
        }
        let path = trees::to_path(row[0]);
        let rewritten = git.run(["cat-file", "--filters", &format!("{tree}:{}", path.display())]).await.ok();
        let actual = tokio::fs::read(root.join(&path)).await.ok();
        if rewritten.as_deref().map(without_carriage_returns) != actual.as_deref().map(without_carriage_returns) {
            hidden.push(path);
        }
    }
    Ok(hidden)
}

/// Strips carriage returns, so that a difference in line endings alone does not count as hidden content.
fn without_carriage_returns(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().filter(|byte| *byte != b'\r').collect()
}
