//! Computes a digest of the files that an agent would find in a folder, which tells whether an earlier answer still
//! stands.
//!
//! Git supplies it where it can. A folder that git does not track is fingerprinted by walking it.

use super::{
    git::{self, Git, Snapshot},
    off_thread, outputs, platform,
};
use crate::model::{Env, Error, Result, id};
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeSet,
    fs::{self, DirEntry, File, Metadata},
    io::Read,
    path::{Path, PathBuf},
};

/// A folder with more entries than this takes too long to walk, so its state is unknown.
const ENTRY_LIMIT: usize = 50_000;
/// The contents of small files are hashed, so that saving one unchanged costs no new answer. Past these limits, a file's
/// size and modification time stand for its contents.
const LARGEST_FILE_READ: u64 = 256 << 10;
const FILES_READ: usize = 1000;
/// Enough of a file to recognise one of Convene's own outputs.
const HEAD_BYTES: u64 = 64;
/// Dependencies, caches and bookkeeping, which a repository would ignore.
const SKIPPED_NAMES: [&str; 8] = [".git", ".hg", ".jj", ".svn", ".DS_Store", ".venv", "__pycache__", "node_modules"];

/// The digest of a folder's files. Changes to the files in `aside`, and to Convene's own outputs, do not count. An
/// error means that the state is unknown.
pub async fn digest(folder: &Path, aside: &BTreeSet<PathBuf>, env: &Env) -> Result<String> {
    let snapshot = Snapshot::take(folder, aside, env).await?;
    digest_with(snapshot.as_ref(), folder, aside, env).await
}

/// As [`digest`], for a caller that has just taken the folder's git snapshot.
pub async fn digest_with(
    snapshot: Option<&Snapshot>,
    folder: &Path,
    aside: &BTreeSet<PathBuf>,
    env: &Env,
) -> Result<String> {
    if let Some(snapshot) = snapshot
        && !is_ignored(folder, env).await?
    {
        return with_unwatched_files(&snapshot.digest, folder, env).await;
    }
    let repository = snapshot.map(|snapshot| snapshot.digest.clone()).unwrap_or_default();
    let folder = folder.to_owned();
    let aside = aside.clone();
    let files = off_thread(move || fingerprint(&folder, &aside, ENTRY_LIMIT)).await?;
    Ok(id::sha256(format!("{repository} {files}")))
}

/// Stands in for the digest of a state that could not be read. It equals no other, not even another unknown one.
pub fn unknown() -> String {
    format!("unknown-{}", id::random_hex::<16>())
}

/// Adds to a snapshot's digest the files marked skip-worktree or assume-unchanged, whose edits `git status` overlooks.
async fn with_unwatched_files(snapshot_digest: &str, folder: &Path, env: &Env) -> Result<String> {
    let root = git::checkout(folder).unwrap_or(folder).to_owned();
    let listing = Git::new(&root, env)?.offline().run(["ls-files", "-z", "-v"]).await?;
    let mut digest = snapshot_digest.to_owned();
    off_thread(move || {
        let mut files_read = 0;
        for record in listing.split(|byte| *byte == 0) {
            let [b'S' | b'a'..=b'z', b' ', name @ ..] = record else { continue };
            let path = root.join(platform::path_from_bytes(name));
            // A sparse checkout marks every file that it leaves out.
            if path.symlink_metadata().is_err() {
                continue;
            }
            let state = file_state(&path, files_read < FILES_READ).unwrap_or_default();
            files_read += 1;
            digest = id::sha256([digest.as_bytes(), name, b"\0", &state].concat());
        }
        Ok(digest)
    })
    .await
}

/// Whether git would overlook a file in this folder, as in a `tmp/` that is ignored, or under a home folder that tracks
/// only its dotfiles.
async fn is_ignored(folder: &Path, env: &Env) -> Result<bool> {
    if git::checkout(folder) == Some(folder) {
        return Ok(false);
    }
    let answer = Git::new(folder, env)?.try_run(["check-ignore", "--quiet", "--no-index", "any-file"], b"").await?;
    match answer.code {
        Some(0) => Ok(true),
        Some(1) => Ok(false),
        _ => Err(answer.failure("check-ignore")),
    }
}

/// The digest of a folder that git does not track, made by walking it.
fn fingerprint(root: &Path, aside: &BTreeSet<PathBuf>, entry_limit: usize) -> Result<String> {
    let mut digest = Sha256::new();
    let mut folders = vec![root.to_owned()];
    let mut entries_seen = 0;
    let mut files_read = 0;
    while let Some(folder) = folders.pop() {
        for entry in sorted_entries(&folder, root)? {
            entries_seen += 1;
            if entries_seen > entry_limit {
                let message = format!("{} is not tracked by git, and has over {entry_limit} files.", root.display());
                return Err(Error::invalid(message));
            }
            let path = entry.path();
            if aside.contains(&path) || SKIPPED_NAMES.iter().any(|name| entry.file_name() == *name) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                // Build tools such as cargo mark their caches with this file.
                if !path.join("CACHEDIR.TAG").exists() {
                    folders.push(path);
                }
                continue;
            }
            let Some(state) = file_state(&path, files_read < FILES_READ) else { continue };
            files_read += 1;
            digest.update(path.strip_prefix(root).unwrap_or(&path).as_os_str().as_encoded_bytes());
            digest.update([0]);
            digest.update(Sha256::digest(state));
        }
    }
    Ok(hex::encode(digest.finalize()))
}

/// A subfolder that the user may not read has no entries, since an agent cannot read it either.
fn sorted_entries(folder: &Path, root: &Path) -> Result<Vec<DirEntry>> {
    let listing = fs::read_dir(folder).and_then(|entries| entries.collect::<std::io::Result<Vec<_>>>());
    let mut entries = match listing {
        Ok(entries) => entries,
        Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied && folder != root => Vec::new(),
        Err(cause) => return Err(Error::io("read", folder, &cause)),
    };
    entries.sort_by_cached_key(DirEntry::file_name);
    Ok(entries)
}

/// What stands for a file in the fingerprint, or `None` if Convene wrote it. A link to a file counts as that file.
fn file_state(path: &Path, may_read: bool) -> Option<Vec<u8>> {
    let Some(metadata) = fs::metadata(path).ok().filter(Metadata::is_file) else {
        return Some(fs::read_link(path).unwrap_or_default().into_os_string().into_encoded_bytes());
    };
    let reads_whole = may_read && metadata.len() <= LARGEST_FILE_READ;
    let may_be_output = may_read || path.extension().is_some_and(|extension| extension == "json");
    let mut contents = Vec::new();
    let mut has_whole = false;
    if may_be_output {
        let limit = if reads_whole { LARGEST_FILE_READ } else { HEAD_BYTES };
        let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut contents));
        has_whole = reads_whole && read.is_ok();
    }
    if outputs::is_own_output(path, &contents) {
        return None;
    }
    if has_whole {
        return Some(contents);
    }
    Some(format!("{} {:?}", metadata.len(), metadata.modified().ok()).into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_follows_the_users_files_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let aside = BTreeSet::from([root.join("run.log")]);
        let changes = |name: &str, contents: &str| {
            let before = fingerprint(root, &aside, ENTRY_LIMIT).unwrap();
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), contents).unwrap();
            fingerprint(root, &aside, ENTRY_LIMIT).unwrap() != before
        };
        assert!(changes("src/a.txt", "one"));
        assert!(changes("src/a.txt", "two"));
        assert!(changes("src/empty", ""));
        assert!(changes("large.bin", &"x".repeat(300 << 10)));
        assert!(changes("large.bin", &"x".repeat(301 << 10)));
        assert!(!changes("src/a.txt", "two"));
        assert!(!changes("run.log", "a line"));
        assert!(!changes("results/a.json", r#"{"envelope":1,"status":"success"}"#));
        assert!(!changes("node_modules/left-pad/index.js", "code"));
        assert!(!changes("target/CACHEDIR.TAG", "tag"));
    }

    #[test]
    fn a_folder_that_is_too_large_or_missing_has_no_fingerprint() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["a", "b", "c"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        assert!(fingerprint(folder.path(), &BTreeSet::new(), 3).is_ok());
        assert!(fingerprint(folder.path(), &BTreeSet::new(), 2).is_err());
        assert!(fingerprint(&folder.path().join("missing"), &BTreeSet::new(), 3).is_err());
        assert_ne!(unknown(), unknown());
    }
}
