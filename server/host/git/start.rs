//! Finds the commit that a new worktree starts from, and whether that is the user's own code.

use super::{
    Git, capture, ignored, included,
    ownership::{branch_in, is_own_commit},
    submodule_work,
    trees::{self, TemporaryIndex},
    unconverted,
    worktree::gone,
};
use crate::{
    host::{off_thread, outputs},
    model::{
        Env, Error, Result, text,
        worktree::{Start, StartPoint, list},
    },
};
use std::{
    collections::HashSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

pub const UNCOMMITTED_WARNING: &str = "The worktree starts from the last commit, without your uncommitted changes and \
                                   untracked files. `dispatch --with-changes` includes them.";

/// Resolves `point` in the checkout `repo`. It may add objects to the repository, but changes no file, index or ref.
pub async fn resolve(repo: &Path, point: &StartPoint, env: &Env) -> Result<Start> {
    let git = Git::new(repo, env)?;
    let commit = match &point.base {
        Some(_) if point.with_changes => return Err(Error::invalid("--base cannot go with --with-changes.")),
        Some(base) => commit_named(repo, base, env).await?,
        None => last_commit(&git).await?,
    };
    let revision = point.base.as_deref().unwrap_or("HEAD");
    let full_name = git.line(["rev-parse", "--symbolic-full-name", revision, "--"]).await.unwrap_or_default();
    let base_branch = branch_in(full_name.lines().next().unwrap_or_default());
    let is_foreign = !is_own_commit(&git, &commit).await?;
    let base_branch = base_branch.map(String::from);
    if point.with_changes
        && let Some(with_changes) = commit_changes(git, repo, &commit).await?
    {
        return Ok(Start { commit: with_changes, user_head: Some(commit), base_branch, is_foreign });
    }
    Ok(Start { commit, user_head: None, base_branch, is_foreign })
}

/// Whether the checkout has work that a worktree of its last commit would lack, as far as git can say.
pub async fn has_uncommitted_work(repo: &Path, env: &Env) -> bool {
    let command = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"];
    let status = async { Git::new(repo, env)?.untrusted().await?.run(command).await };
    let listing = status.await.unwrap_or_default();
    // A record is `XY PATH`.
    trees::records(&listing).filter_map(|record| record.get(3..)).any(|path| !is_settings_file(&trees::to_path(path)))
}

/// Whether a file is one that is read from the user's checkout, so that a worktree loses nothing by lacking it.
pub fn is_settings_file(path: &Path) -> bool {
    path.ends_with(".agents/convene.toml") || path == Path::new(".worktreeinclude")
}

/// Warns of the work that `--with-changes` cannot carry, because it is in a submodule or a nested repository.
pub async fn left_behind_warning(repo: &Path, env: &Env) -> Result<Option<String>> {
    let git = Git::new(repo, env)?.untrusted().await?;
    let untracked = git.run(["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    let mut folders = submodule_work::find(&git, repo, env).await?;
    // Git lists an untracked folder, and not its files, only if it is a repository.
    folders.extend(trees::records(&untracked).filter_map(|name| name.strip_suffix(b"/")).map(trees::to_path));
    if folders.is_empty() {
        return Ok(None);
    }
    let folders = list(&trees::displayed(&folders));
    Ok(Some(format!("The worktree lacks your work in {folders}: each is a git repository of its own.")))
}

/// The commit that `--base` names.
pub async fn commit_named(folder: &Path, base: &str, env: &Env) -> Result<String> {
    let folder = folder.to_owned();
    let base = base.to_owned();
    let env = env.clone();
    off_thread(move || commit_named_blocking(&folder, &base, &env)).await
}

/// As [`commit_named`], for callers that cannot await.
pub fn commit_named_blocking(folder: &Path, base: &str, env: &Env) -> Result<String> {
    let unknown = || {
        let name = text::visible(&text::head(base, 200));
        Error::invalid(format!("--base `{name}` names no commit in this repository.")).hint(
            "Name a branch, a tag or a commit. A remote's branch is like `origin/main`, and may need `git fetch`.",
        )
    };
    // Git would take these for an option and for an exclusion.
    if base.starts_with(['-', '^']) {
        return Err(unknown());
    }
    let git = Git::new(folder, env)?.offline();
    git.line_blocking(["rev-parse", "--verify", "--quiet", &format!("{base}^{{commit}}")]).map_err(|_| unknown())
}

async fn last_commit(git: &Git) -> Result<String> {
    let head = git.try_run(["rev-parse", "--verify", "--quiet", "HEAD"], b"").await?;
    match head.code {
        Some(0) => Ok(String::from_utf8_lossy(&head.stdout).trim().to_owned()),
        Some(1) => Err(Error::invalid("A worktree starts from a commit, and this repository has none yet.")),
        _ => Err(head.failure("rev-parse")),
    }
}

/// Makes a commit of the checkout's uncommitted work on top of `head`, unless there is none.
async fn commit_changes(git: Git, repo: &Path, head: &str) -> Result<Option<String>> {
    let git_dir = super::own_git_dir(repo).ok_or_else(|| gone(repo))?;
    let index = TemporaryIndex::copy_of(git.with_long_timeout(), &git_dir.join("index"))?;
    let mut status = capture::compare(&index.git, "--ignore-submodules=dirty").await?;
    let skipped = not_work(&index.git, repo, head, status.untracked).await?;
    status.modified.retain(|path| !skipped.contains(path));
    index.update("--force-remove", &status.deleted).await?;
    index.add(&status.modified).await?;
    let changes = trees::diff(&index.git, head, &index.write_tree().await?).await?;
    unconverted::take_as_they_are(&index, repo, &changes).await?;
    commit_on_top(index.git.clone(), head, &index.write_tree().await?).await
}

/// Makes a commit of `tree` whose parent is `head`, unless `head` has that very tree. No ref names the commit.
pub async fn commit_on_top(mut git: Git, head: &str, tree: &str) -> Result<Option<String>> {
    if tree == git.line(["rev-parse", &format!("{head}^{{tree}}")]).await? {
        return Ok(None);
    }
    for role in ["AUTHOR", "COMMITTER"] {
        if git.run(["var", &format!("GIT_{role}_IDENT")]).await.is_err() {
            git = git.with(&format!("GIT_{role}_NAME"), "Convene");
            git = git.with(&format!("GIT_{role}_EMAIL"), "convene@localhost");
        }
    }
    git.line(["commit-tree", "--no-gpg-sign", "-m", "Work in progress", "-p", head, tree]).await.map(Some)
}

/// The `untracked` files that are dependencies, caches, Convene's own results or its copies of ignored files.
async fn not_work(git: &Git, repo: &Path, head: &str, untracked: Vec<PathBuf>) -> Result<HashSet<PathBuf>> {
    let folders = ignored::new_dependency_folders(git, repo, head, untracked.clone()).await?;
    let copies = included::copies_in(repo).await?;
    let repo = repo.to_owned();
    let is_skipped = move |path: &PathBuf| {
        copies.contains(path)
            || path.ancestors().any(|part| folders.contains(part))
            || outputs::is_own_output(path, &start_of(&repo.join(path)))
    };
    off_thread(move || Ok(untracked.into_iter().filter(is_skipped).collect())).await
}

/// The first bytes of an ordinary file.
fn start_of(file: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if file.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
        // Git reports a file that cannot be read, when it comes to add it.
        let _ = fs::File::open(file).and_then(|file| file.take(64).read_to_end(&mut start));
    }
    start
}
