//! When a file last changed.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

/// The Unix time of the last change to a file's contents or permissions. Unlike its modification time, no program can
/// set this back.
pub fn changed_ms(metadata: &Metadata) -> i64 {
    metadata.ctime().saturating_mul(1000).saturating_add(metadata.ctime_nsec() / 1_000_000)
}
