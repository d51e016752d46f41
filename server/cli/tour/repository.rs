//! Makes the tour's project a git repository, with a branch for its agents to review.

use super::script::Script;
use crate::{
    host::{self, files, git::Git, platform},
    model::{Env, Error, ErrorKind, Result},
};
use std::path::Path;

/// Links the user's `git` into `programs`, which is the tour's whole PATH, and commits the change in `project`.
pub async fn create(project: &Path, programs: &Path, script: &Script, env: &Env) -> Result<()> {
    let change = &script.change;
    let program = platform::find_program("git", &host::own_env());
    let program = program.ok_or(Error::new(ErrorKind::GitFailed, "`git` is not installed, or not on PATH."))?;
    let link = programs.join("git");
    platform::make_link(&program, &link).map_err(|cause| Error::io("make", &link, &cause))?;

    let git = Git::new(project, env)?;
    let commit = async |contents: &str, message: &str| {
        files::write_private(&project.join(&change.path), contents)?;
        git.run(["add", "--all"]).await?;
        git.run(["commit", "--quiet", "--message", message]).await.map(drop)
    };
    git.run(["init", "--quiet"]).await?;
    git.run(["config", "user.name", "The tour"]).await?;
    git.run(["config", "user.email", "tour@example.invalid"]).await?;
    files::write_private(&project.join("lint.sh"), &script.fix.check)?;
    git.run(["symbolic-ref", "HEAD", "refs/heads/main"]).await?;
    commit(&change.before, "Begin").await?;
    git.run(["checkout", "--quiet", "-b", &change.branch]).await?;
    commit(&change.after, &change.message).await
}
