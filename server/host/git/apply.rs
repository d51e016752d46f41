//! Merges a worktree's changes into the user's checkout as it stands, uncommitted work included.

use super::{
    Git,
    backup::{Backup, is_file},
    worktree::{gone, names, with_own_index},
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
    let mut conflicts = listed(touched.difference(&deleted).filter(|path| is_obstructed(repo, path, &deleted)));
    conflicts.extend(hiding_work(&git, repo, &own, &touched).await?);
    if !conflicts.is_empty() {
        return Ok(Applied::Conflict { conflicts });
    }

    // `git apply` checks the files' contents first, which covers an edit made since the look above. But it then removes
    // them all before it writes any, and stops at the first that it cannot.
    let patch = git.run(["diff-tree", "-r", "--patch", "--binary", &own, &merged]).await?;
    let modes_changed = modes_changed(&git, &own, &merged).await?;
    let backup = Backup::of(repo, &touched, &git_dir)?;
    match git.feed(["apply", "--whitespace=nowarn"], &patch).await {
        Ok(_) => backup.restore_permissions(&modes_changed),
        Err(error) => return Err(backup.restore(error)),
    }
    Ok(Applied::Written { files: listed(touched.iter()) })
}

/// The checkout's tracked files as they are now, with those of the untracked ones that are among `wanted`.
async fn own_tree(git: &Git, repo: &Path, git_dir: &Path, wanted: &BTreeSet<PathBuf>) -> Result<String> {
    let (git, _folder) = with_own_index(git.clone(), git_dir)?;
    git.run(["add", "--update"]).await?;
    let present = nul_separated(wanted.iter().filter(|path| is_file(repo, path)));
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

/// The files that hold more than git sees of them, because a filter drops it, as one does a notebook's output.
async fn hiding_work(git: &Git, repo: &Path, own: &str, touched: &BTreeSet<PathBuf>) -> Result<Vec<String>> {
    let present = touched.iter().filter(|path| is_file(repo, path) && !repo.join(path).is_symlink());
    let filters = names(&git.feed(["check-attr", "-z", "--stdin", "filter"], &nul_separated(present)).await?);
    let mut hiding = Vec::new();
    for path in
        filters.chunks_exact(3).filter(|entry| !["unspecified", "unset"].contains(&&*entry[2])).map(|entry| &entry[0])
    {
        let as_git_would_write = git.run(["cat-file", "--filters", &format!("{own}:{path}")]).await;
        if as_git_would_write.ok() != std::fs::read(repo.join(path)).ok() {
            hiding.push(path.clone());
        }
    }
    Ok(hiding)
}

async fn modes_changed(git: &Git, from: &str, to: &str) -> Result<BTreeSet<PathBuf>> {
    // Each entry begins `:OLD NEW`, with a mode of six digits.
    let entries = names(&git.run(["diff-tree", "-r", "-z", from, to]).await?);
    Ok(entries
        .chunks_exact(2)
        .filter(|entry| entry[0].get(1..7) != entry[0].get(8..14))
        .map(|entry| PathBuf::from(&entry[1]))
        .collect())
}

fn nul_separated<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"].concat()).collect()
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
