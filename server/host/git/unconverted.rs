//! Finds files that were committed without the conversion that their attributes now ask for, and takes them as they are.
//!
//! A `gradlew.bat` committed with CRLF under `text`, or an image committed before Git LFS tracked its kind, looks
//! changed to git in every checkout. Converting it would show as the job's edit, and conflict with the user's copy.

use super::{
    Git,
    trees::{self, Difference, Entry, TemporaryIndex},
};
use crate::model::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

/// Puts a file into `index` byte for byte if it is still its old version, or if that version has line endings that git
/// would convert. Returns whether it did so for any.
///
/// `index` was filled from the files under `root`, and `changes` lead to it.
pub async fn take_as_they_are(index: &TemporaryIndex, root: &Path, changes: &[Difference]) -> Result<bool> {
    let mut edits = BTreeMap::new();
    for file in changes {
        if let (Some(old), Some(new)) = (&file.old, &file.new)
            && old.is_plain_file()
            && new.is_plain_file()
            && old.object != new.object
            && root.join(&file.path).is_file()
        {
            edits.insert(file.path.clone(), Edit { old, new });
        }
    }
    if edits.is_empty() {
        return Ok(false);
    }

    let git = &index.git;
    let with_crlf = committed_with_crlf(git, &edits).await?;
    git.run_on(["hash-object", "--no-filters", "-w"], &Vec::from_iter(with_crlf.iter().cloned())).await?;
    let paths: Vec<PathBuf> = edits.keys().cloned().collect();
    let objects = git.run_on(["hash-object", "--no-filters"], &paths).await?;

    let mut entries = Vec::new();
    for ((path, edit), object) in edits.iter().zip(String::from_utf8_lossy(&objects).lines()) {
        if object != edit.new.object && (object == edit.old.object || with_crlf.contains(path)) {
            entries.push((path.as_path(), Entry { mode: edit.new.mode.clone(), object: object.to_owned() }));
        }
    }
    index.insert(&Vec::from_iter(entries.iter().map(|(path, entry)| (*path, entry)))).await?;
    Ok(!entries.is_empty())
}

struct Edit<'a> {
    old: &'a Entry,
    new: &'a Entry,
}

/// The files whose old version has CRLF although they are marked `text`, and that git converts in no other way.
async fn committed_with_crlf(git: &Git, edits: &BTreeMap<PathBuf, Edit<'_>>) -> Result<BTreeSet<PathBuf>> {
    let old = TemporaryIndex::empty(git)?;
    old.insert(&Vec::from_iter(edits.iter().map(|(path, edit)| (path.as_path(), edit.old)))).await?;
    let listing = old.git.run(["ls-files", "-z", "--eol"]).await?;
    let paths: Vec<PathBuf> = trees::records(&listing).filter_map(path_if_committed_with_crlf).collect();
    if paths.is_empty() {
        return Ok(BTreeSet::new());
    }

    let command = ["check-attr", "-z", "--stdin", "filter", "ident", "working-tree-encoding"];
    let listing = git.feed(command, &trees::nul_separated(&paths)).await?;
    let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let mut paths = BTreeSet::from_iter(paths);
    for row in fields.chunks_exact(3) {
        if row[2] != b"unspecified" && row[2] != b"unset" {
            paths.remove(&trees::to_path(row[0]));
        }
    }
    Ok(paths)
}

/// A record of `git ls-files --eol` is like `i/crlf w/crlf attr/text eol=lf`, a tab, and the path.
fn path_if_committed_with_crlf(record: &[u8]) -> Option<PathBuf> {
    let tab = record.iter().position(|byte| *byte == b'\t')?;
    let words: Vec<&str> = str::from_utf8(&record[..tab]).ok()?.split_whitespace().collect();
    match words[..] {
        ["i/crlf" | "i/mixed", _, "attr/text", ..] => Some(trees::to_path(&record[tab + 1..])),
        _ => None,
    }
}
