//! Checks that the installed git is new enough for worktrees.

use super::Git;
use crate::{
    host::{lock, platform},
    model::{Env, Error, ErrorKind, Result},
};
use std::{
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

/// The first git with `merge-tree --write-tree`, which applying needs.
const OLDEST: (u32, u32) = (2, 38);

/// The programs that have passed the check.
static PASSED: Mutex<Vec<Installed>> = Mutex::new(Vec::new());

/// A git program. One that is replaced counts as another.
#[derive(PartialEq)]
struct Installed {
    path: PathBuf,
    modified: SystemTime,
}

/// Refuses a git that could make a worktree, but could not apply its changes once they have been paid for.
///
/// It blocks while git runs, but a git that has passed is not run again.
pub fn check(env: &Env) -> Result<()> {
    let installed = Installed::find(env);
    if installed.as_ref().is_some_and(|git| lock(&PASSED).contains(git)) {
        return Ok(());
    }
    run_and_check(env)?;
    lock(&PASSED).extend(installed);
    Ok(())
}

impl Installed {
    fn find(env: &Env) -> Option<Self> {
        let path = platform::find_program("git", env)?;
        let modified = path.metadata().ok()?.modified().ok()?;
        Some(Self { path, modified })
    }
}

fn run_and_check(env: &Env) -> Result<()> {
    let banner = Git::new(Path::new("/"), env)?.line_blocking(["version"])?;
    let problem = match parse(&banner) {
        Some(version) if version >= OLDEST => return Ok(()),
        Some((major, minor)) => format!("the one on PATH is {major}.{minor}"),
        None => "the one on PATH does not say its version".to_owned(),
    };
    let message = format!("Worktrees need git {}.{} or newer, and {problem}.", OLDEST.0, OLDEST.1);
    Err(Error::new(ErrorKind::GitFailed, message).hint("Upgrade git, or work without a worktree."))
}

fn parse(banner: &str) -> Option<(u32, u32)> {
    let mut numbers = banner.split_once("git version ")?.1.split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_version_that_each_distribution_prints() {
        assert_eq!(parse("git version 2.39.5 (Apple Git-154)"), Some((2, 39)));
        assert_eq!(parse("git version 2.45.0-rc1\nhub version 2.14.2"), Some((2, 45)));
        assert_eq!(parse("git version 3.0"), Some((3, 0)));
        assert_eq!(parse("usage: git"), None);
    }
}
