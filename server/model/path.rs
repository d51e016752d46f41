//! Resolves `..` in a path as text, for paths whose folders may not exist.

use std::path::{Component, Path, PathBuf};

/// Resolves each `.` and `..` without asking the file system, so it follows no link.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else if component != Component::CurDir {
            normal.push(component);
        }
    }
    normal
}
