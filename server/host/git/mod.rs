//! What Convene needs to know about the repository that a folder is in.
//!
//! This file reads git's own files, which is quick and runs nothing, and asks `git` only about refs that are not in
//! plain files. The others run `git` through [`Git`].

pub mod apply;
mod capture;
mod command;
mod diff;
mod file_state;
mod filters;
mod ignored;
mod reapply;
pub mod removal;
mod replacement;
pub mod source;
mod status;
mod submodules;
mod trees;
mod unconverted;
mod user_files;
mod variables;
pub mod version;
pub mod worktree;

pub use command::Git;
pub use status::Snapshot;
pub use variables::remove_repository_variables;

use crate::model::{Env, room::Project};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// What the file `HEAD` names in a repository that keeps its refs in a reftable.
const REFTABLE_HEAD: &str = "refs/heads/.invalid";

/// The project of a canonical folder. Every worktree of a repository gives the same id.
pub fn project(folder: &Path) -> Project {
    let key = git_dir(folder).map_or_else(|| folder.to_owned(), |dir| common_dir(&dir));
    let root = if key.ends_with(".git") { key.parent().unwrap_or(&key) } else { &key };
    Project {
        // The root and not `.git`, so that a folder keeps its rooms through `git init`.
        id: super::location::project_id(root),
        name: root.file_name().unwrap_or(root.as_os_str()).to_string_lossy().into_owned(),
        root: root.to_owned(),
    }
}

/// The files under a folder that git does not ignore. Outside a repository, just what is in that folder.
pub async fn files(folder: &Path, env: &Env) -> Vec<String> {
    let listed =
        async { Git::new(folder, env)?.run(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).await };
    match listed.await {
        Ok(listing) => String::from_utf8_lossy(&listing).split_terminator('\0').map(String::from).collect(),
        Err(_) => fs::read_dir(folder)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect(),
    }
}

/// The top of the checkout that a canonical folder is in.
pub fn checkout(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").is_file() || ancestor.join(".git/HEAD").is_file())
}

pub fn branch(folder: &Path) -> Option<String> {
    let head = read(&git_dir(folder)?.join("HEAD"))?;
    let name = match head.trim().strip_prefix("ref: ")? {
        REFTABLE_HEAD => ask(folder, ["symbolic-ref", "--quiet", "HEAD"])?,
        name => name.to_owned(),
    };
    Some(name.strip_prefix("refs/heads/")?.to_owned())
}

/// The commit that is checked out, if there is one.
pub fn head(folder: &Path) -> Option<String> {
    let git_dir = git_dir(folder)?;
    let head = read(&git_dir.join("HEAD"))?;
    let mut commit = match head.trim().strip_prefix("ref: ") {
        None | Some(REFTABLE_HEAD) => head.clone(),
        Some(name) => reference(&git_dir, name)?,
    };
    // Either the refs are in a reftable, or the branch is an alias of another.
    if commit.starts_with("ref: ") {
        commit = ask(folder, ["rev-parse", "--verify", "--quiet", "HEAD"])?;
    }
    let commit = commit.trim();
    ([40, 64].contains(&commit.len()) && commit.chars().all(|c| c.is_ascii_hexdigit())).then(|| commit.to_owned())
}

pub fn has_branch(folder: &Path, branch: &str) -> bool {
    let Some(git_dir) = git_dir(folder) else { return false };
    let name = format!("refs/heads/{branch}");
    if common_dir(&git_dir).join("reftable").is_dir() {
        return ask(folder, ["show-ref", "--verify", "--quiet", &name]).is_some();
    }
    reference(&git_dir, &name).is_some()
}

/// Runs a git command that only reads refs.
fn ask<const N: usize>(folder: &Path, args: [&str; N]) -> Option<String> {
    Git::new(folder, &super::own_env()).ok()?.offline().line_blocking(args).ok()
}

fn reference(git_dir: &Path, name: &str) -> Option<String> {
    let common = common_dir(git_dir);
    read(&common.join(name)).or_else(|| {
        let packed = read(&common.join("packed-refs"))?;
        packed.lines().find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
    })
}

/// Only a regular file: reading a pipe could take for ever.
fn read(path: &Path) -> Option<String> {
    path.is_file().then(|| fs::read_to_string(path).ok())?
}

fn git_dir(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find_map(|ancestor| {
        let dot_git = ancestor.join(".git");
        if dot_git.is_file() {
            let pointer = fs::read_to_string(&dot_git).ok()?;
            return ancestor.join(pointer.strip_prefix("gitdir:")?.trim()).canonicalize().ok();
        }
        dot_git.join("HEAD").is_file().then_some(dot_git)
    })
}

/// As [`git_dir`], but only if `folder` is itself the top of a checkout.
fn own_git_dir(folder: &Path) -> Option<PathBuf> {
    if checkout(folder)? == folder { git_dir(folder) } else { None }
}

fn common_dir(git_dir: &Path) -> PathBuf {
    let shared = read(&git_dir.join("commondir"));
    shared.and_then(|path| git_dir.join(path.trim()).canonicalize().ok()).unwrap_or_else(|| git_dir.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subfolders_and_worktrees_are_one_project() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let (main, linked) = (root.join("shop"), root.join("linked"));
        fs::create_dir_all(main.join("src")).unwrap();
        fs::create_dir_all(&linked).unwrap();
        let before_git = project(&main).id;

        let private = main.join(".git/worktrees/linked");
        fs::create_dir_all(&private).unwrap();
        fs::write(main.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
        fs::write(private.join("HEAD"), "ref: refs/heads/topic\n").unwrap();
        fs::write(private.join("commondir"), "../..\n").unwrap();
        fs::write(linked.join(".git"), format!("gitdir: {}\n", private.display())).unwrap();

        for folder in [&main, &main.join("src"), &linked] {
            assert_eq!((project(folder).id, &*project(folder).name), (before_git.clone(), "shop"));
        }
        assert_eq!(branch(&linked).as_deref(), Some("topic"));

        let (loose, packed) = ("a".repeat(40), "b".repeat(40));
        assert_eq!(head(&main), None);
        fs::create_dir_all(main.join(".git/refs/heads")).unwrap();
        fs::write(main.join(".git/refs/heads/main"), format!("{loose}\n")).unwrap();
        fs::write(main.join(".git/packed-refs"), format!("{packed} refs/heads/main\n{packed} refs/heads/topic\n"))
            .unwrap();
        assert_eq!((head(&main), head(&linked)), (Some(loose), Some(packed)));
    }
}
