//! Pushes one commit of a worktree's branch, and says beforehand what of the user's own that would publish.

use super::{
    Git,
    command::GitOutput,
    commit::is_ancestor,
    trees,
    worktree::{repository_gone, shared_git_dir, shared_repository},
};
use crate::model::{
    Env, Error, ErrorKind, Result,
    branch::OwnWork,
    text,
    worktree::{Start, Worktree},
};
use std::path::{Path, PathBuf};

/// A branch that is to be pushed. It need not have been made yet.
#[derive(Clone)]
pub struct Outgoing {
    git: Git,
    git_dir: Option<PathBuf>,
    branch: String,
    pub start: Start,
}

/// The remote that a worktree's branch is pushed to.
pub struct Destination {
    /// The commit that the branch was started from.
    start: Start,
    /// The git folder that holds the branch's objects.
    git_dir: Option<PathBuf>,
    /// Runs in the user's checkout, where a program that the settings name by a relative path is still the user's.
    git: Git,
    pub remote: Remote,
    all_remotes: Vec<Remote>,
    /// A value for `credential.helper`, which is tried if git's own login fails.
    spare_login: Option<String>,
}

#[derive(Clone)]
pub struct Remote {
    pub name: String,
    /// The address that is pushed to. It may hold a password, so it is never shown.
    url: String,
}

impl Outgoing {
    pub fn of(worktree: &Worktree, env: &Env) -> Result<Self> {
        let git = shared_repository(worktree, env)?.ok_or_else(|| repository_gone(worktree))?;
        let start = Start {
            commit: worktree.base_head.clone(),
            user_head: worktree.user_head.clone(),
            base_branch: worktree.base_branch.clone(),
            is_foreign: worktree.is_foreign,
        };
        Ok(Self { git, git_dir: shared_git_dir(worktree), branch: worktree.branch.clone(), start })
    }

    /// The branch that a new worktree of `repo` would have. Git has no settings for it, whatever its name will be.
    pub fn planned(repo: &Path, start: Start, env: &Env) -> Result<Self> {
        Ok(Self { git: Git::new(repo, env)?, git_dir: None, branch: "HEAD".to_owned(), start })
    }
}

impl Destination {
    /// Chooses the remote as `git push` would for a new branch. `host` is where the pull request is to be opened.
    pub async fn choose(outgoing: &Outgoing, host: &str, spare_login: Option<String>) -> Result<Self> {
        let Outgoing { git, git_dir, branch, start } = outgoing.clone();
        let mut all_remotes = Vec::new();
        for name in git.line(["remote"]).await?.lines() {
            let url = git.line(["remote", "get-url", "--push", "--", name]).await?;
            all_remotes.push(Remote { name: name.to_owned(), url });
        }
        let base = start.base_branch.as_ref().unwrap_or(&branch);
        let preferences = [
            setting(&git, &format!("branch.{branch}.pushRemote")).await?,
            setting(&git, &format!("branch.{base}.pushRemote")).await?,
            setting(&git, "remote.pushDefault").await?,
            "origin".to_owned(),
            setting(&git, &format!("branch.{base}.remote")).await?,
        ];
        let Some(remote) = preferred(&all_remotes, &preferences, host).cloned() else {
            return Err(Error::new(ErrorKind::ConfigInvalid, "Nothing says which git remote to push to.")
                .hint("Choose one with `git config remote.pushDefault NAME`."));
        };
        Ok(Self { start, git_dir, git, remote, all_remotes, spare_login })
    }

    /// The last commit of a branch on the remote, if it has that branch.
    pub async fn tip_of(&self, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let output = self.talk(&["ls-remote", "--", &self.remote.url, &name]).await?;
        if output.code != Some(0) {
            return Err(self.failure("read", &output));
        }
        let listing = String::from_utf8_lossy(&output.stdout);
        let found = listing.lines().filter_map(|line| line.split_once('\t')).find(|(_, listed)| *listed == name);
        Ok(found.map(|(commit, _)| commit.to_owned()))
    }

    /// Whether `descendant` is `commit` or comes after it.
    pub async fn leads_to(&self, commit: &str, descendant: &str) -> Result<bool> {
        is_ancestor(&self.git.clone().offline(), commit, descendant).await
    }

    /// Lists what of the user's own would become public with the branch. Whatever the commits in `published` hold is
    /// public already, and so is what has been fetched from this remote or from `repository`.
    pub async fn own_work(&self, published: &[&str], repository: &str) -> Result<OwnWork> {
        let git = self.git.clone().offline();
        let base = &self.start.commit;
        let mut exclusions: Vec<String> = published.iter().map(|commit| (*commit).to_owned()).collect();
        for remote in &self.all_remotes {
            let is_target = remote.repository().eq_ignore_ascii_case(repository);
            if is_target || remote.name == self.remote.name {
                exclusions.push(format!("--remotes={}/*", remote.name));
            }
        }
        let mut args = vec!["rev-list", "--ignore-missing", "--no-commit-header", "--format=%H %s", base, "--not"];
        args.extend(exclusions.iter().map(String::as_str));
        args.push("--");
        let output = git.try_run_list(&args).await?;
        if output.code != Some(0) {
            return Err(output.failure("rev-list"));
        }
        let mut own = OwnWork::default();
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let (commit, subject) = line.split_once(' ').unwrap_or((line, ""));
            match &self.start.user_head {
                Some(user_head) if commit == base => {
                    let changes = trees::diff(&git, user_head, base).await?;
                    own.uncommitted_files = trees::displayed(changes.iter().map(|file| &file.path));
                }
                _ => own.unpushed_commits.push(format!("{commit:.8} {}", text::head(subject, 72))),
            }
        }
        Ok(own)
    }

    /// Moves the remote's `branch` forward to `commit`, or creates it. Returns warnings.
    pub async fn push(&self, commit: &str, branch: &str) -> Result<Vec<String>> {
        let remote = &self.remote.name;
        let mut warnings = Vec::new();
        // Git LFS relies on a hook to upload its files, and no hook runs here.
        if self.git_dir.as_ref().is_some_and(|folder| folder.join("lfs/objects").is_dir()) {
            let output = self.talk(&["lfs", "push", "--", remote, commit]).await?;
            if output.code != Some(0) {
                warnings.push(self.failure("upload Git LFS files to", &output).message);
            }
        }
        let refspec = format!("{commit}:refs/heads/{branch}");
        let args =
            ["push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--", remote, &refspec];
        let output = self.talk(&args).await?;
        if output.code == Some(0) { Ok(warnings) } else { Err(self.failure("push to", &output)) }
    }

    /// Runs a command that contacts the remote.
    async fn talk(&self, args: &[&str]) -> Result<GitOutput> {
        let git = self.git.clone().with_long_timeout().setting(&format!("remote.{}.mirror", self.remote.name), "false");
        let output = git.try_run_list(args).await?;
        let lacks_login =
            ["could not read Username", "Authentication failed"].iter().any(|words| output.stderr.contains(words));
        match &self.spare_login {
            // The empty value keeps other helpers from storing the token.
            Some(helper) if output.code != Some(0) && lacks_login => {
                git.setting("credential.helper", "").setting("credential.helper", helper).try_run_list(args).await
            }
            _ => Ok(output),
        }
    }

    fn failure(&self, verb: &str, output: &GitOutput) -> Error {
        let name = &self.remote.name;
        let said = text::strip_escapes(&output.stderr).replace(&self.remote.url, name);
        Error::new(ErrorKind::GitFailed, format!("Git could not {verb} {name}: {}", text::head(said.trim(), 800)))
    }
}

impl Remote {
    /// The last two parts of the address, which on GitHub are `owner/name`.
    pub fn repository(&self) -> String {
        let mut parts = self.url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let name = parts.next().unwrap_or_default();
        format!("{}/{name}", parts.next().unwrap_or_default())
    }
}

/// The value of a git setting, which is empty if it is not set.
async fn setting(git: &Git, key: &str) -> Result<String> {
    git.line(["config", "--default=", key]).await
}

/// The first of the remotes that `names` prefers, or the only one. If it is a mirror of one on `host`, that one.
fn preferred<'a>(remotes: &'a [Remote], names: &[String], host: &str) -> Option<&'a Remote> {
    let named = names.iter().find_map(|name| remotes.iter().find(|remote| remote.name == *name));
    let chosen = named.or(if remotes.len() == 1 { remotes.first() } else { None })?;
    // An address need not name the host at all, since it may use an alias from the user's SSH settings.
    let is_same_on_host = |remote: &&Remote| remote.url.contains(host) && remote.repository() == chosen.repository();
    [chosen].into_iter().chain(remotes).find(is_same_on_host).or(Some(chosen))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remote_is_the_one_that_git_would_push_to() {
        let shop = "git@git.example:acme/shop.git";
        let fork = "https://git.example/ann/shop/";
        for (remotes, push_default, expected) in [
            (&[("upstream", shop), ("origin", fork)][..], "", Some("origin ann/shop")),
            (&[("origin", shop), ("mine", fork)], "mine", Some("mine ann/shop")),
            (&[("work", "alias:acme/shop")], "", Some("work acme/shop")),
            (&[("origin", "ssh://mirror.example/acme/shop"), ("hub", shop)], "", Some("hub acme/shop")),
            (&[("a", shop), ("b", fork)], "gone", None),
        ] {
            let remotes: Vec<Remote> =
                remotes.iter().map(|(name, url)| Remote { name: (*name).into(), url: (*url).into() }).collect();
            let chosen = preferred(&remotes, &[push_default.into(), "origin".into()], "git.example");
            assert_eq!(chosen.map(|remote| format!("{} {}", remote.name, remote.repository())).as_deref(), expected);
        }
    }
}
