//! The state of a checkout at one moment: its commit, and what differs from that.

use super::Git;
use crate::{
    host::{files, platform},
    model::{Env, Error, Result, findings::TreeStatus},
};
use sha2::{Digest, Sha256};
use std::{fs, io::Read, path::Path};

const PATHS_LISTED: usize = 200;
/// Past these, a file's size and time stand for its contents.
const FILE_BYTES_HASHED: u64 = 4 << 20;
const FILES_HASHED: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub status: TreeStatus,
    /// The lists in `status` are cut short. The digest still covers everything.
    pub is_abridged: bool,
    /// Of the commit and every uncommitted change, Convene's own outputs aside.
    pub digest: String,
}

impl Snapshot {
    /// `None` outside a repository.
    pub async fn take(folder: &Path, env: &Env) -> Result<Option<Self>> {
        let Some(root) = super::checkout(folder).map(Path::to_owned) else { return Ok(None) };
        let args = ["status", "--porcelain=v2", "--branch", "-z", "--untracked-files=all", "--ignore-submodules=dirty"];
        let listing = Git::new(&root, env)?.wary().await?.run(args).await?;
        tokio::task::spawn_blocking(move || Some(Self::read(&root, &listing))).await.map_err(Error::internal)
    }

    pub fn is_clean(&self) -> bool {
        let TreeStatus { staged, unstaged, untracked, .. } = &self.status;
        staged.is_empty() && unstaged.is_empty() && untracked.is_empty()
    }

    fn read(root: &Path, listing: &[u8]) -> Self {
        let (mut snapshot, mut digest, mut hashed) = (Self::default(), Sha256::new(), 0);
        let mut records = listing.split(|byte| *byte == 0);
        while let Some(record) = records.next() {
            let line = String::from_utf8_lossy(record);
            let fields_before_path = match record.first() {
                Some(b'1') => 8,
                Some(b'2') => 9,
                Some(b'u') => 10,
                Some(b'?') => 1,
                _ => {
                    let named = |key| line.strip_prefix(key).filter(|name| !name.starts_with('(')).map(String::from);
                    snapshot.status.head = snapshot.status.head.take().or(named("# branch.oid "));
                    snapshot.status.branch = snapshot.status.branch.take().or(named("# branch.head "));
                    continue;
                }
            };
            let name = record.splitn(fields_before_path + 1, |byte| *byte == b' ').last().unwrap_or_default();
            let origin = (record[0] == b'2').then(|| records.next()).flatten();
            let path = root.join(platform::path_from_bytes(name));
            let contents = contents(&path, hashed < FILES_HASHED);
            if files::is_own_output(&path, &contents) {
                continue;
            }
            hashed += 1;
            [record, origin.unwrap_or_default(), &Sha256::digest(contents)].iter().for_each(|part| digest.update(part));
            snapshot.list(record, &String::from_utf8_lossy(name));
        }
        digest.update(snapshot.status.head.as_deref().unwrap_or_default());
        Self { digest: hex::encode(digest.finalize()), ..snapshot }
    }

    /// A record begins `1 XY`, where X is the path's state in the index and Y in the folder, and `.` is unchanged.
    fn list(&mut self, record: &[u8], name: &str) {
        let (kind, differs) = (record[0], |at: usize| record[0] != b'?' && record.get(at) != Some(&b'.'));
        let TreeStatus { staged, unstaged, renamed, untracked, .. } = &mut self.status;
        for (list, belongs) in
            [(staged, differs(2)), (unstaged, differs(3)), (renamed, kind == b'2'), (untracked, kind == b'?')]
        {
            if belongs && list.len() < PATHS_LISTED {
                list.push(name.to_owned());
            } else {
                self.is_abridged |= belongs;
            }
        }
    }
}

/// A file's bytes; or its start, size and time, if it is large or there have been too many.
fn contents(path: &Path, whole: bool) -> Vec<u8> {
    let Ok(meta) = fs::symlink_metadata(path) else { return Vec::new() };
    if !meta.is_file() {
        return fs::read_link(path).unwrap_or_default().into_os_string().into_encoded_bytes();
    }
    let (whole, mut bytes) = (whole && meta.len() <= FILE_BYTES_HASHED, Vec::new());
    let read =
        fs::File::open(path).and_then(|file| file.take(if whole { meta.len() } else { 64 }).read_to_end(&mut bytes));
    if !whole || read.is_err() {
        bytes.extend(format!("{} {:?}", meta.len(), meta.modified().ok()).bytes());
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_listing_and_leaves_out_our_own_files() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("out.json"), r#"{"envelope":1,"status":"success"}"#).unwrap();
        let listing = "# branch.oid abc\0# branch.head (detached)\0\
                       1 .M N... 1 1 1 a b my file\0\
                       2 R. N... 1 1 1 a b R100 new\0? old\0\
                       ? notes\0";
        let read = |listing: &str| Snapshot::read(root.path(), listing.as_bytes());
        let first = read(listing);
        assert_eq!(
            serde_json::json!(first.status),
            serde_json::json!({"head": "abc", "branch": null, "staged": ["new"], "unstaged": ["my file"], "renamed": ["new"], "untracked": ["notes"]})
        );
        assert_eq!(read(&format!("{listing}? out.json\0")).digest, first.digest);
        fs::write(root.path().join("notes"), "edited").unwrap();
        assert_ne!(read(listing).digest, first.digest);
    }
}
