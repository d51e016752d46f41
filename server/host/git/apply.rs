//! Merges a worktree's changes into the user's checkout as it stands, uncommitted work included.

use super::{
    Git,
    backup::{Backup, is_file},
    worktree::{gone, names, patch, with_own_index},
};
use crate::{
    host::platform,
    model::{
        Env, Result,
        worktree::{Applied, Worktree},
    },
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// Writes only to the files, and to all of them or none. The index and the history are left alone.
pub async fn apply(worktree: &Worktree, tree: &str, env: &Env) -> Result<Applied> {
    let (git, repo, start) = (Git::new(&worktree.repo, env)?, &worktree.repo, &worktree.base_head);
    let git_dir = super::git_dir(repo).ok_or_else(|| gone(repo))?;
    let earlier = worktree.applied.as_ref().unwrap_or(start);
    let brought_before = differing(&git, start, earlier, "ADMT").await?;
    let own = own_tree(&git, repo, &git_dir, &(&differing(&git, start, tree, "ADMT").await? | &brought_before)).await?;

    // What was applied before is the user's to edit, so only what came after it is merged; unless all of it was undone.
    let is_undone = differing(&git, start, &own, "ADMT").await?.is_disjoint(&brought_before);
    let merged = match merge(&git, if is_undone { start } else { earlier }, &own, tree).await? {
        Ok(merged) if merged == own => return Ok(Applied::Unchanged),
        Ok(merged) => merged,
        Err(conflicts) => return Ok(Applied::Conflict { conflicts }),
    };
    let (touched, deleted) =
        (differing(&git, &own, &merged, "ADMT").await?, differing(&git, &own, &merged, "D").await?);
    let conflicts = listed(touched.difference(&deleted).filter(|path| is_obstructed(repo, path, &deleted)));
    if !conflicts.is_empty() {
        return Ok(Applied::Conflict { conflicts });
    }

    // `git apply` checks the files' contents first, which covers an edit made since the look above. But it then removes
    // them all before it writes any, and stops at the first that it cannot.
    let (patch, backup) = (patch(&git, &own, &merged).await?, Backup::of(repo, &touched, &git_dir)?);
    match git.feed(["apply", "--whitespace=nowarn"], &patch).await {
        Ok(_) => backup.restore_permissions(),
        Err(error) => return Err(backup.restore(error)),
    }
    Ok(Applied::Written { files: listed(touched.iter()) })
}

/// The checkout's tracked files as they are now, with those of the untracked ones that are among `wanted`.
async fn own_tree(git: &Git, repo: &Path, git_dir: &Path, wanted: &BTreeSet<PathBuf>) -> Result<String> {
    let (git, _folder) = with_own_index(git.clone(), git_dir)?;
    git.run(["add", "--update"]).await?;
    let present: Vec<u8> = wanted
        .iter()
        .filter(|path| is_file(repo, path))
        .flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"].concat())
        .collect();
    git.feed(["update-index", "--add", "--replace", "-z", "--stdin"], &present).await?;
    git.line(["write-tree"]).await
}

/// Whether something that is to stay keeps a file from being written: a folder in its place, or a file in its folder's.
fn is_obstructed(repo: &Path, path: &Path, deleted: &BTreeSet<PathBuf>) -> bool {
    let is_dir = |path: &Path| repo.join(path).symlink_metadata().ok().map(|meta| meta.is_dir());
    if path.ancestors().skip(1).any(|folder| is_dir(folder) == Some(false) && !deleted.contains(folder)) {
        return true;
    }
    let mut folders: Vec<PathBuf> = (is_dir(path) == Some(true)).then(|| path.to_owned()).into_iter().collect();
    while let Some(folder) = folders.pop() {
        for inside in std::fs::read_dir(repo.join(&folder))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| folder.join(entry.file_name()))
        {
            match is_dir(&inside) {
                Some(true) => folders.push(inside),
                _ if deleted.contains(&inside) => {}
                _ => return true,
            }
        }
    }
    false
}

/// The merged tree, or the files that conflict.
async fn merge(git: &Git, base: &str, ours: &str, theirs: &str) -> Result<Result<String, Vec<String>>> {
    // Before 2.45, git merges only commits. No branch ever holds these.
    let git = git.clone().setting("user.name", "Convene").setting("user.email", "convene@localhost");
    let base = git.line(["commit-tree", "--no-gpg-sign", "-m", "base", &format!("{base}^{{tree}}")]).await?;
    let commit = async |tree| git.line(["commit-tree", "--no-gpg-sign", "-m", "side", "-p", &base, tree]).await;
    let (ours, theirs) = (commit(ours).await?, commit(theirs).await?);
    let said =
        git.try_run(["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &ours, &theirs], b"").await?;
    match (said.code, &names(&said.stdout)[..]) {
        (Some(0), [tree]) => Ok(Ok(tree.clone())),
        (Some(1), [_, conflicts @ ..]) => Ok(Err(conflicts.to_vec())),
        _ => Err(said.failure("merge-tree").hint("Applying needs git 2.38 or newer.")),
    }
}

/// `kinds` are git's letters for added, deleted, modified and changed in type.
async fn differing(git: &Git, from: &str, to: &str, kinds: &str) -> Result<BTreeSet<PathBuf>> {
    let listing =
        git.run(["diff-tree", "-r", "-z", "--name-only", &format!("--diff-filter={kinds}"), from, to]).await?;
    Ok(listing
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| platform::path_from_bytes(name).to_owned())
        .collect())
}

fn listed<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.map(|path| path.display().to_string()).collect()
}
