//! Describes a checkout as the source of a context packet: its digest, in Summon's format, and how far it has moved
//! since.

use super::{command::Git, trees};
use crate::{
    host::platform,
    model::{Env, Error, Result},
};
use sha2::{Digest, Sha256};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Returns the commit, and a digest of that commit and of every file that git does not ignore. Untracked files in
/// `excluded` are left out.
pub async fn digest(folder: &Path, excluded: &[PathBuf], env: &Env) -> Result<(String, String)> {
    let folder = super::checkout(folder).unwrap_or(folder);
    let git = Git::new(folder, env)?.untrusted().await?;
    let revision = git
        .line(["rev-parse", "--verify", "HEAD"])
        .await
        .map_err(|error| error.hint("This needs a git repository with a commit."))?;
    let tracked = git.run(["ls-files", "--stage", "-z"]).await?;
    let untracked = git.run(["ls-files", "--others", "--exclude-standard", "-z"]).await?;
    let mut files = Sha256::new_with_prefix(b"summon.worktree-files/v1\0");
    for record in trees::records(&tracked) {
        // A record begins with the file's mode, and has its name after a tab.
        if let (Some(mode), Some(tab)) = (record.get(..6), record.iter().position(|byte| *byte == b'\t')) {
            add_file(&mut files, &[b"tracked:", mode].concat(), &record[tab + 1..], folder)?;
        }
    }
    for name in trees::records(&untracked) {
        if !excluded.contains(&folder.join(platform::path_from_bytes(name))) {
            add_file(&mut files, b"untracked", name, folder)?;
        }
    }
    let whole = [b"summon.git-source/v2\0", revision.as_bytes(), b"\0", &files.finalize()].concat();
    Ok((revision, crate::model::id::sha256(whole)))
}

/// Adds one file of the checkout at `root` to the digest, in Summon's layout.
fn add_file(digest: &mut Sha256, kind: &[u8], name: &[u8], root: &Path) -> Result<()> {
    let path = root.join(platform::path_from_bytes(name));
    match digest_of_contents(&path) {
        Ok(contents) => digest.update([kind, b"\0", &(name.len() as u32).to_be_bytes(), name, &contents].concat()),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            digest.update([kind, b"\0", name, b"\0missing\0"].concat());
        }
        Err(cause) => return Err(Error::io("read", &path, &cause)),
    }
    Ok(())
}

/// Returns how many commits the checkout is ahead of `revision`, or `None` if that is not an ancestor of `HEAD`.
pub async fn commits_since(folder: &Path, revision: &str, env: &Env) -> Result<Option<u32>> {
    let git = Git::new(folder, env)?.untrusted().await?;
    if git.try_run(["merge-base", "--is-ancestor", revision, "HEAD"], b"").await?.code != Some(0) {
        return Ok(None);
    }
    Ok(git.line(["rev-list", "--count", &format!("{revision}..HEAD")]).await?.parse().ok())
}

/// The digest of a file. A link counts as where it points, and a repository inside this one as its commit.
fn digest_of_contents(path: &Path) -> io::Result<Vec<u8>> {
    let meta = path.symlink_metadata()?;
    let mut digest = Sha256::new();
    if meta.is_symlink() {
        digest.update(fs::read_link(path)?.as_os_str().as_encoded_bytes());
    } else if meta.is_file() {
        return hex::decode(crate::host::files::digest(path)?.0).map_err(io::Error::other);
    } else {
        digest.update(super::head(path).unwrap_or_default());
    }
    Ok(digest.finalize().to_vec())
}
