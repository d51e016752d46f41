//! A checkout as the source of a context packet: its digest, in Summon's format, and how far it has moved since.

use super::command::Git;
use crate::{
    host::platform,
    model::{Env, Error, Result},
};
use sha2::{Digest, Sha256};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// The commit, and a digest of it and of every file that git does not ignore. Untracked files in `aside` are left out.
pub async fn digest(folder: &Path, aside: &[PathBuf], env: &Env) -> Result<(String, String)> {
    let folder = super::checkout(folder).unwrap_or(folder);
    let git = Git::new(folder, env)?.wary().await?;
    let revision = git
        .line(["rev-parse", "--verify", "HEAD"])
        .await
        .map_err(|error| error.hint("This needs a git repository with a commit."))?;
    let (tracked, untracked) = (
        git.run(["ls-files", "--stage", "-z"]).await?,
        git.run(["ls-files", "--others", "--exclude-standard", "-z"]).await?,
    );
    let rows = |listing: &'_ [u8]| {
        listing.split(|byte| *byte == 0).filter(|row| !row.is_empty()).map(<[u8]>::to_vec).collect::<Vec<_>>()
    };
    let tracked = rows(&tracked).into_iter().filter_map(|row| {
        let tab = row.iter().position(|byte| *byte == b'\t')?;
        Some(([b"tracked:", row.get(..6)?].concat(), row[tab + 1..].to_vec()))
    });
    let untracked =
        rows(&untracked).into_iter().filter(|name| !aside.contains(&folder.join(platform::path_from_bytes(name))));
    let mut files = Sha256::new_with_prefix(b"summon.worktree-files/v1\0");
    for (kind, name) in tracked.chain(untracked.map(|name| (b"untracked".to_vec(), name))) {
        let path = folder.join(platform::path_from_bytes(&name));
        match contents(&path) {
            Ok(contents) => {
                files.update([&kind[..], b"\0", &(name.len() as u32).to_be_bytes(), &name, &contents].concat())
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                files.update([&kind[..], b"\0", &name, b"\0missing\0"].concat())
            }
            Err(cause) => return Err(Error::io("read", &path, &cause)),
        }
    }
    let whole = [b"summon.git-source/v2\0", revision.as_bytes(), b"\0", &files.finalize()].concat();
    Ok((revision, crate::model::id::sha256(whole)))
}

/// How many commits the checkout is ahead of `revision`. Nothing if that is not among its ancestors.
pub async fn commits_since(folder: &Path, revision: &str, env: &Env) -> Result<Option<u32>> {
    let git = Git::new(folder, env)?.wary().await?;
    if git.try_run(["merge-base", "--is-ancestor", revision, "HEAD"], b"").await?.code != Some(0) {
        return Ok(None);
    }
    Ok(git.line(["rev-list", "--count", &format!("{revision}..HEAD")]).await?.parse().ok())
}

/// A link counts as where it points, and a repository inside this one as its commit.
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let (meta, mut digest) = (path.symlink_metadata()?, Sha256::new());
    if meta.is_symlink() {
        digest.update(fs::read_link(path)?.as_os_str().as_encoded_bytes());
    } else if meta.is_file() {
        return hex::decode(crate::host::files::digest(path)?.0).map_err(io::Error::other);
    } else {
        digest.update(super::head(path).unwrap_or_default());
    }
    Ok(digest.finalize().to_vec())
}
