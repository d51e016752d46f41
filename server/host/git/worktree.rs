//! Making a worktree, reading its changes, merging them into the user's checkout, and removing it.

use super::Git;
use crate::{
    host::{files, platform},
    model::{
        Env, Error, ErrorKind, Result,
        findings::WorktreeCleanup,
        id,
        worktree::{Applied, ChangedFile, Changes, Worktree},
    },
};
use std::path::Path;

pub fn branch_for(name: &str) -> String {
    format!("agents/{name}")
}

pub async fn is_taken(repo: &Path, name: &str, env: &Env) -> Result<bool> {
    let branch = format!("refs/heads/{}", branch_for(name));
    Ok(Git::new(repo, env)?.try_run(["show-ref", "--verify", "--quiet", &branch], b"").await?.code == Some(0))
}

/// Checks out the last commit of `repo` as `path`. `cwd` is a folder in `repo`.
pub async fn create(repo: &Path, cwd: &Path, path: &Path, name: &str, env: &Env) -> Result<Worktree> {
    let git = Git::new(repo, env)?;
    let head = git.try_run(["rev-parse", "--verify", "--quiet", "HEAD"], b"").await?;
    let base_head = match head.code {
        Some(0) => String::from_utf8_lossy(&head.stdout).trim().to_owned(),
        Some(1) => return Err(Error::invalid("A worktree starts from a commit, and this repository has none yet.")),
        _ => return Err(head.failure("rev-parse")),
    };
    let branch = branch_for(name);
    git.run(["worktree", "add", "--quiet", "-b", &branch, &path.to_string_lossy(), &base_head]).await?;
    let path = files::existing_folder(path, "worktree")?;
    let cwd = path.components().chain(cwd.strip_prefix(repo).map_err(Error::internal)?.components()).collect();
    // The folder may hold nothing that is committed.
    std::fs::create_dir_all(&cwd).map_err(|cause| Error::io("create", &path, &cause))?;
    let git_dir = super::git_dir(&path).ok_or(Error::internal("a new worktree has no git folder"))?;
    let (id, repo) = (id::random_hex::<16>(), repo.to_owned());
    Ok(Worktree { id, path, cwd, branch, repo, git_dir, base_head, applied: None, discarded: None })
}

pub async fn changes(worktree: &Worktree, env: &Env) -> Result<Changes> {
    let (git, tree) = (Git::new(&worktree.repo, env)?, tree(worktree, env).await?);
    let counts = git.run(["diff-tree", "-r", "-z", "--numstat", &worktree.base_head, &tree]).await?;
    let file = |record: &str| {
        let mut fields = record.splitn(3, '\t');
        let (added, removed) = (fields.next()?.parse().ok(), fields.next()?.parse().ok());
        Some(ChangedFile { path: fields.next()?.to_owned(), added, removed })
    };
    let files = String::from_utf8_lossy(&counts).split('\0').filter_map(file).collect();
    Ok(Changes { files, patch: patch(&git, &worktree.base_head, &tree).await?, tree })
}

/// Merges `tree` with the checkout as it stands, uncommitted work included, and writes the result to the files. The
/// index and the history are left alone. On a conflict, nothing is written.
pub async fn apply(worktree: &Worktree, tree: &str, env: &Env) -> Result<Applied> {
    let git = Git::new(&worktree.repo, env)?;
    // What was applied before is the user's to edit, so only what came after it is merged.
    let base = worktree.applied.as_deref().filter(|applied| *applied != tree).unwrap_or(&worktree.base_head);
    let touched = git.run(["diff-tree", "-r", "-z", "--name-only", base, tree]).await?;

    let git_dir = super::git_dir(&worktree.repo).ok_or_else(|| gone(&worktree.repo))?;
    let (scratch, _folder) = with_own_index(git.clone(), &git_dir)?;
    scratch.run(["add", "--update"]).await?;
    // Of the user's untracked files, only those in the way matter.
    let is_there = |name: &&[u8]| {
        let path = worktree.repo.join(platform::path_from_bytes(&name[..name.len() - 1]));
        path.symlink_metadata().is_ok_and(|meta| !meta.is_dir())
    };
    let in_the_way: Vec<u8> = touched.split_inclusive(|byte| *byte == 0).filter(is_there).flatten().copied().collect();
    let noted = scratch.try_run(["update-index", "--add", "--replace", "-z", "--stdin"], &in_the_way).await?;
    if noted.code != Some(0) {
        return Err(noted.failure("update-index"));
    }
    let own = scratch.line(["write-tree"]).await?;

    let merged = match merge(&git, base, &own, tree).await? {
        Ok(merged) if merged == own => return Ok(Applied::Unchanged),
        Ok(merged) => merged,
        Err(conflicts) => return Ok(Applied::Conflict { conflicts }),
    };
    // `git apply` checks every file before it writes one, which covers an edit made since the look above.
    let written = git.try_run(["apply", "--whitespace=nowarn"], &patch(&git, &own, &merged).await?).await?;
    if written.code != Some(0) {
        return Err(written.failure("apply"));
    }
    Ok(Applied::Applied { files: names(&git.run(["diff-tree", "-r", "-z", "--name-only", &own, &merged]).await?) })
}

/// Removes the worktree and its branch, whatever they hold.
pub async fn discard(worktree: &Worktree, env: &Env) -> Result<()> {
    let git = Git::new(&worktree.repo, env)?;
    // Git refuses to remove a worktree whose `.git` file was changed, but not one that is gone.
    match std::fs::remove_dir_all(&worktree.path) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            return Err(Error::io("remove", &worktree.path, &cause));
        }
        _ => {}
    }
    if worktree.git_dir.exists() {
        git.run(["worktree", "remove", "--force", &worktree.path.to_string_lossy()]).await?;
    }
    // This fails, as it should, if the user has the branch checked out.
    git.try_run(["branch", "-D", &worktree.branch], b"").await.map(drop)
}

/// Removes a worktree only if nothing has been done in it.
pub async fn remove_unused(worktree: &Worktree, env: &Env) -> WorktreeCleanup {
    let mut checkout_removed = false;
    let remove = async {
        let (git, branch) = (Git::new(&worktree.repo, env)?, format!("refs/heads/{}", worktree.branch));
        if super::head(&worktree.path).is_some_and(|head| head != worktree.base_head) {
            return Err(Error::new(ErrorKind::Conflict, "It has a new commit."));
        }
        git.run(["worktree", "remove", &worktree.path.to_string_lossy()]).await?;
        checkout_removed = true;
        git.run(["update-ref", "-d", &branch, &worktree.base_head]).await
    };
    let failure = remove.await.err();
    let (branch_removed, preserved) = (failure.is_none(), failure.is_some());
    let reason = failure.map_or("Nothing had been done in it.".into(), |error| error.message);
    WorktreeCleanup { checkout_removed, branch_removed, preserved, reason }
}

/// The id of a tree that holds the worktree's files as they are now, less those that git ignores.
pub async fn tree(worktree: &Worktree, env: &Env) -> Result<String> {
    if let Some(tree) = &worktree.discarded {
        return Ok(tree.clone());
    }
    if !worktree.path.is_dir() || !worktree.git_dir.is_dir() {
        return Err(gone(&worktree.path));
    }
    let git = Git::new(&worktree.path, env)?.with("GIT_DIR", &worktree.git_dir).with("GIT_WORK_TREE", &worktree.path);
    let (git, _folder) = with_own_index(git, &worktree.git_dir)?;
    git.run(["add", "--all"]).await?;
    git.line(["write-tree"]).await
}

/// A git that works on a copy of the index, which lasts as long as the folder.
fn with_own_index(git: Git, git_dir: &Path) -> Result<(Git, tempfile::TempDir)> {
    let index = git_dir.join("index");
    let copied = tempfile::tempdir().and_then(|folder| {
        if let Ok(modified) = index.metadata().and_then(|meta| meta.modified()) {
            std::fs::copy(&index, folder.path().join("index"))?;
            // Git tells from the index's own time which files may have changed without showing it.
            std::fs::File::options().write(true).open(folder.path().join("index"))?.set_modified(modified)?;
        }
        Ok(folder)
    });
    let folder = copied.map_err(|cause| Error::io("copy", &index, &cause))?;
    Ok((git.with("GIT_INDEX_FILE", folder.path().join("index")).setting("core.splitIndex", "false"), folder))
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

async fn patch(git: &Git, from: &str, to: &str) -> Result<Vec<u8>> {
    git.run(["diff-tree", "-r", "--patch", "--binary", from, to]).await
}

fn names(listing: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(listing).split_terminator('\0').map(String::from).collect()
}

fn gone(path: &Path) -> Error {
    Error::new(ErrorKind::NotFound, format!("{} is no longer a git checkout.", path.display()))
}
