//! Asks git for commits: the default branch, merge bases, parents and messages. An error says what to fetch.

use super::repository::Repository;
use crate::model::{Error, ErrorKind, Result, text};

/// The usual names of a default branch, the likeliest first.
const DEFAULT_NAMES: [&str; 4] = ["main", "master", "trunk", "develop"];
const MESSAGES_GIVEN: &str = "--max-count=100";
const MESSAGE_CHARS: usize = 4000;

/// A commit, with what people call it.
pub struct NamedCommit {
    pub name: String,
    pub commit: String,
}

impl Repository {
    /// The commit that a revision names, if it names one.
    pub async fn find_commit(&self, revision: &str) -> Result<Option<String>> {
        // No ref begins with a hyphen, and git would take it for an option. A caret would exclude the commit.
        if self.git_dir.is_none() || revision.starts_with(['-', '^']) || revision.contains('\0') {
            return Ok(None);
        }
        self.answer(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")]).await
    }

    /// As [`Self::find_commit`], for a revision that a person typed.
    pub async fn commit(&self, revision: &str) -> Result<NamedCommit> {
        if let Ok(Some(commit)) = self.find_commit(revision).await {
            return Ok(NamedCommit { name: revision.to_owned(), commit });
        }
        let shown = text::head(revision, 200);
        let error = Error::new(ErrorKind::NotFound, format!("`{shown}` names no commit in this repository."));
        if self.is_shallow {
            return Err(error.hint(self.shallow_hint().await));
        }
        for remote in self.remotes().await {
            if let Ok(Some(_)) = self.find_commit(&format!("{remote}/{revision}")).await {
                return Err(error.hint(format!("Did you mean `{remote}/{shown}`?")));
            }
        }
        Err(error)
    }

    /// The branch that is checked out, even if it has no commit yet.
    pub async fn branch(&self) -> Result<Option<String>> {
        let name = self.answer(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        Ok(name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())))
    }

    /// The checked-out branch if it has this commit, or else one that ends at the commit.
    pub async fn branch_of(&self, commit: &str) -> Result<Option<String>> {
        if let Ok(Some(_)) = self.answer(&["merge-base", "--is-ancestor", commit, "HEAD"]).await {
            return self.branch().await;
        }
        let command =
            ["for-each-ref", "--count=1", "--format=%(refname:lstrip=2)", "--points-at", commit, "refs/heads"];
        Ok(Some(self.git.line(command).await?).filter(|name| !name.is_empty()))
    }

    /// The upstream default branch, or else a local one. There is none if `current` is the repository's only branch.
    pub async fn default_branch(&self, current: Option<&str>) -> Result<Option<NamedCommit>> {
        let format = "--format=%(refname) %(objectname) %(symref)";
        let listing = self.git.line(["for-each-ref", format, "refs/heads", "refs/remotes"]).await?;
        let mut refs = Vec::new();
        for line in listing.lines() {
            if let [name, commit, target] = line.split(' ').collect::<Vec<_>>()[..] {
                refs.push(Ref { name, commit, target });
            }
        }
        if let Some(found) = choose_default(&refs, current) {
            let full_name = if found.target.is_empty() { found.name } else { found.target };
            let name = full_name.splitn(3, '/').last().unwrap_or(full_name);
            return Ok(Some(NamedCommit { name: name.to_owned(), commit: found.commit.to_owned() }));
        }
        let remotes = self.remotes().await;
        if current.is_some() && refs.len() == 1 && !self.is_shallow {
            return Ok(None);
        }
        let mut error = Error::invalid("This repository has no default branch to compare the change with.");
        if self.is_shallow {
            error = error.hint(self.shallow_hint().await);
        } else if let Some(remote) = remotes.first() {
            let fetch = format!("git fetch {remote} '+refs/heads/*:refs/remotes/{remote}/*'");
            error = error.hint(format!("Run `{fetch}`, and then `git remote set-head {remote} --auto`."));
        }
        Err(error.hint("Name the base with --base, or pass --uncommitted."))
    }

    /// The last commit that `other` shares with `heads`, which are the parents of a merge if there are several.
    pub async fn merge_base(&self, other: &NamedCommit, heads: &[String]) -> Result<String> {
        let mut command = vec!["merge-base", other.commit.as_str()];
        command.extend(heads.iter().map(String::as_str));
        if let Some(base) = self.answer(&command).await? {
            return Ok(base);
        }
        if self.is_shallow {
            let message = format!("This clone is too shallow to tell where the change left `{}`.", other.name);
            return Err(Error::invalid(message).hint(self.shallow_hint().await));
        }
        Err(Error::invalid(format!("The change has no history in common with `{}`.", other.name))
            .hint("Name another base with --base, or one commit with --commit."))
    }

    /// A commit's first parent. It is read from the commit itself, since a shallow clone takes its oldest for a root.
    pub async fn first_parent(&self, commit: &NamedCommit) -> Result<Option<String>> {
        let raw = self.git.line(["cat-file", "commit", &commit.commit]).await?;
        let Some(parent) = raw.lines().nth(1).and_then(|line| line.strip_prefix("parent ")) else { return Ok(None) };
        match self.find_commit(parent).await? {
            Some(parent) => Ok(Some(parent)),
            None => Err(Error::invalid(format!("This clone is too shallow to have the parent of `{}`.", commit.name))
                .hint("Run `git fetch --deepen=1`.")),
        }
    }

    /// The messages of the latest commits that `head` has and `base` lacks, oldest first.
    pub async fn messages(&self, base: Option<&str>, head: &str) -> Result<Vec<String>> {
        if base == Some(head) {
            return Ok(Vec::new());
        }
        let range = base.map_or(head.to_owned(), |base| format!("{base}..{head}"));
        let git = self.git.clone().setting("log.showSignature", "false").setting("i18n.logOutputEncoding", "UTF-8");
        let listing = git.line(["log", "-z", "--reverse", "--format=%B", MESSAGES_GIVEN, &range, "--"]).await?;
        let messages = listing.split('\0').map(str::trim).filter(|message| !message.is_empty());
        Ok(messages.map(|message| text::head(message, MESSAGE_CHARS)).collect())
    }

    /// The names of the remotes, with `origin` first.
    async fn remotes(&self) -> Vec<String> {
        let listing = self.git.line(["remote"]).await.unwrap_or_default();
        let mut remotes: Vec<String> = listing.lines().map(String::from).collect();
        remotes.sort_by_key(|remote| remote != "origin");
        remotes
    }

    async fn shallow_hint(&self) -> String {
        let remote = self.remotes().await.into_iter().next().unwrap_or("origin".to_owned());
        format!(
            "This is a shallow clone. Run `git fetch --unshallow {remote} '+refs/heads/*:refs/remotes/{remote}/*'`, or \
             give actions/checkout `fetch-depth: 0`."
        )
    }

    /// Runs a command that prints one line, or exits with 1 if it has no answer.
    async fn answer(&self, command: &[&str]) -> Result<Option<String>> {
        let output = self.git.try_run_list(command).await?;
        match output.code {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())),
            Some(1) => Ok(None),
            _ => Err(output.failure(command[0])),
        }
    }
}

struct Ref<'a> {
    name: &'a str,
    commit: &'a str,
    /// The ref that this one points to, or nothing.
    target: &'a str,
}

fn choose_default<'a>(refs: &'a [Ref<'a>], current: Option<&str>) -> Option<&'a Ref<'a>> {
    let mut remotes = vec!["origin", "upstream"];
    for name in refs.iter().filter_map(|it| it.name.strip_prefix("refs/remotes/")) {
        let remote = name.split('/').next().unwrap_or(name);
        if !remotes.contains(&remote) {
            remotes.push(remote);
        }
    }
    // Where `main` and `master` both exist, whichever is checked out is its own base.
    let own = current.filter(|name| DEFAULT_NAMES[..3].contains(name));
    let mut candidates = Vec::new();
    for remote in remotes {
        for name in ["HEAD"].into_iter().chain(own).chain(DEFAULT_NAMES) {
            candidates.push(format!("refs/remotes/{remote}/{name}"));
        }
    }
    for name in own.into_iter().chain(DEFAULT_NAMES) {
        candidates.push(format!("refs/heads/{name}"));
    }
    candidates.iter().find_map(|candidate| refs.iter().find(|it| it.name == candidate))
}
