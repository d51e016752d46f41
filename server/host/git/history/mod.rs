//! Reads a repository's history for an agent that has no shell: its log, diffs, blame, and files at a revision.
//!
//! Git is given only what this module has checked. A revision becomes a commit's id, a path is literal and comes after
//! `--`, and no option runs a program or writes a file.

mod diff;
mod page;
mod paths;
#[cfg(test)]
mod tests;

use super::Git;
use crate::model::{
    Env, Error, ErrorKind, Result,
    denied::Denial,
    text,
    turn_tool::{BlameArguments, LogArguments, ShowArguments, TurnTool},
    worktree::Worktree,
};
use page::page;
use paths::Screen;
use serde_json::Value;
use std::path::{Path, PathBuf};

const COMMITS_PER_CALL: usize = 50;
/// The refs that count as history. Stashes and reflogs do not, since they can hold files that git otherwise ignores.
const REFS: [&str; 3] = ["--branches", "--tags", "--remotes"];

/// The part of a repository's history that a turn may read.
#[derive(Clone)]
pub struct History {
    /// Runs at the top of the checkout.
    git: Git,
    top: PathBuf,
    /// The turn's working folder, from the top. Nothing outside it is shown.
    folder: PathBuf,
    reach: Reach,
    /// Rules that hold besides those of the turn's own folder.
    denials: Vec<Denial>,
}

/// Which commits can be read.
#[derive(Clone, PartialEq)]
enum Reach {
    EveryBranch,
    /// The commit that is checked out, and its ancestors.
    OwnBranch,
    /// This commit and its ancestors. It takes the place of `HEAD`, and the checkout's files are not read.
    UpTo(String),
}

/// A [`History`] with the rules of one turn.
pub struct HistoryReader {
    history: History,
    screen: Screen,
}

impl History {
    /// The history of the checkout that `cwd` is in, if it is in one.
    pub fn of_checkout(cwd: &Path, env: &Env) -> Option<Self> {
        Self::pinned(&super::git_dir(cwd)?, super::checkout(cwd)?, cwd, env)
    }

    pub fn of_worktree(worktree: &Worktree, env: &Env) -> Option<Self> {
        Self::pinned(&worktree.git_dir, &worktree.path, &worktree.cwd, env)
    }

    /// The history that leads up to `commit`, for a turn that works in a copy of the checkout at `top`.
    pub fn up_to(commit: String, git: Git, top: PathBuf, denials: Vec<Denial>) -> Self {
        Self { git: restrained(git), top, folder: PathBuf::new(), reach: Reach::UpTo(commit), denials }
    }

    fn pinned(git_dir: &Path, top: &Path, cwd: &Path, env: &Env) -> Option<Self> {
        Some(Self {
            git: restrained(Git::pinned(git_dir, top, env).ok()?),
            top: top.to_owned(),
            folder: cwd.strip_prefix(top).ok()?.to_owned(),
            reach: Reach::EveryBranch,
            denials: Vec::new(),
        })
    }

    /// Leaves out the other branches, where other agents' work may be.
    pub fn without_other_branches(mut self) -> Self {
        if self.reach == Reach::EveryBranch {
            self.reach = Reach::OwnBranch;
        }
        self
    }

    /// Whether the turn works in a copy that has no repository, so that a shell would not show it the history either.
    pub fn is_for_copy(&self) -> bool {
        matches!(self.reach, Reach::UpTo(_))
    }

    /// Opens the history for a turn that works in `cwd`, and may not read what `denials` cover.
    pub fn open(mut self, cwd: &Path, mut denials: Vec<Denial>) -> Result<HistoryReader> {
        denials.append(&mut self.denials);
        Ok(HistoryReader { screen: Screen::new(&self, cwd, denials)?, history: self })
    }

    fn tip(&self) -> &str {
        if let Reach::UpTo(commit) = &self.reach { commit } else { "HEAD" }
    }

    /// The id of the commit that `revision` names. No other kind of object can be named, so a file is read only by its
    /// path.
    async fn commit(&self, revision: Option<&str>) -> Result<String> {
        let revision = revision.unwrap_or("HEAD");
        let unknown = || {
            let message = format!("`{}` is no commit in the history that you can read.", text::head(revision, 100));
            Error::new(ErrorKind::NotFound, message).hint("Name one commit, by an id from git_log or as in HEAD~2.")
        };
        let is_plain = |c: char| c.is_alphanumeric() || "._-+/~^@#".contains(c);
        if revision.starts_with(['-', '^']) || revision.contains("..") || !revision.chars().all(is_plain) {
            return Err(unknown());
        }
        let (name, steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let name = if name == "HEAD" || name == "@" { self.tip() } else { name };
        let id = self.find_commit(&format!("{name}{steps}")).await?.ok_or_else(unknown)?;
        if name == self.tip() {
            return Ok(id);
        }
        let mut outside = vec!["rev-list", "--max-count=1", &id, "--not", self.tip()];
        if self.reach == Reach::EveryBranch {
            outside.extend(REFS);
        }
        outside.push("--");
        if self.read(&outside).await?.is_empty() { Ok(id) } else { Err(unknown()) }
    }

    async fn find_commit(&self, revision: &str) -> Result<Option<String>> {
        let found =
            self.git.try_run(["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")], b"").await?;
        if found.code != Some(0) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&found.stdout).trim_end().to_owned()))
    }

    async fn read(&self, args: &[&str]) -> Result<String> {
        read(&self.git, args).await
    }
}

impl HistoryReader {
    /// Carries out a call of one of [`TurnTool::HISTORY`], and returns what the agent is told.
    pub async fn call(&self, tool: TurnTool, arguments: Value) -> Result<String> {
        match tool {
            TurnTool::GitLog => self.log(tool.arguments(arguments)?).await,
            TurnTool::GitDiff => self.diff(tool.arguments(arguments)?).await,
            TurnTool::GitBlame => self.blame(tool.arguments(arguments)?).await,
            TurnTool::GitShow => self.show(tool.arguments(arguments)?).await,
            TurnTool::RunCheck => Err(Error::internal("a check was asked of the history")),
        }
    }

    async fn log(&self, arguments: LogArguments) -> Result<String> {
        let path = self.screen.locate(arguments.path.as_deref())?;
        let commit = self.history.commit(arguments.revision.as_deref()).await?;
        let skip = arguments.skip.unwrap_or(0);
        let mut options = vec![format!("--skip={skip}"), format!("--max-count={}", COMMITS_PER_CALL + 1)];
        options.extend(arguments.message.map(|wanted| format!("--grep={wanted}")));
        let mut args = vec!["log", "--format=%h %ad %an: %s", "--date=short", "--fixed-strings", "-i"];
        args.extend(options.iter().map(String::as_str));
        args.extend([commit.as_str(), "--"]);
        args.extend(path.as_deref());
        let listing = self.history.read(&args).await?;
        let mut lines: Vec<String> = listing.lines().map(|line| text::head(line, 200)).collect();
        if lines.is_empty() {
            return Ok("No commit matches.".into());
        }
        if lines.len() > COMMITS_PER_CALL {
            lines.truncate(COMMITS_PER_CALL);
            let next = skip.saturating_add(COMMITS_PER_CALL as u32);
            lines.push(format!("[There are more. Pass skip={next}, or narrow the list with `path` or `message`.]"));
        }
        Ok(lines.join("\n"))
    }

    async fn show(&self, arguments: ShowArguments) -> Result<String> {
        let commit = self.history.commit(arguments.revision.as_deref()).await?;
        let start = arguments.start_line.unwrap_or(1);
        let working_folder = self.screen.locate(None)?;
        let mut file = self.screen.locate(arguments.path.as_deref())?;
        if file == working_folder {
            file = None;
        }
        let Some(path) = file else {
            let advice = format!(" For one file, call git_diff with from={commit:.12}^, to={commit:.12} and `path`.");
            return Ok(page(&self.describe_commit(&commit).await?, start, &advice));
        };
        let blob = self.readable_blob(&commit, &path).await?;
        let contents = self.history.read(&["cat-file", "blob", &blob]).await?;
        if contents.contains('\0') {
            return Ok("The file is not text.".into());
        }
        Ok(page(&contents, start, ""))
    }

    async fn blame(&self, arguments: BlameArguments) -> Result<String> {
        let commit = self.history.commit(arguments.revision.as_deref()).await?;
        let path = self.screen.locate(Some(&arguments.path))?.ok_or(Error::invalid("`path` must name a file."))?;
        self.readable_blob(&commit, &path).await?;
        let first = arguments.start_line.unwrap_or(1).max(1);
        let last = arguments.end_line.map_or(String::new(), |line| line.max(first).to_string());
        let range = format!("-L{first},{last}");
        // A repository's `blame.ignoreRevsFile` may name any file, and git quotes a line that it cannot read there.
        let args = ["blame", "--no-textconv", "--no-ignore-revs-file", "--date=short", &range, &commit, "--", &path];
        Ok(page::cut(&self.history.read(&args).await?, first, " Or choose lines with `end_line` too."))
    }

    /// The id of a file's contents. The name must match to the byte, since git on macOS also finds a file by another
    /// spelling of its accents, which no rule would match.
    async fn readable_blob(&self, commit: &str, path: &str) -> Result<String> {
        let listing = self.history.read(&["ls-tree", "-z", commit, "--", path]).await?;
        let (entry, name) = listing.trim_end_matches('\0').split_once('\t').unwrap_or_default();
        let blob = match entry.split(' ').collect::<Vec<_>>()[..] {
            [_, "blob", id] if name == path => id.to_owned(),
            _ => {
                let message = format!("Commit {commit:.12} has no file {}.", self.screen.shown(path));
                return Err(
                    Error::new(ErrorKind::NotFound, message).hint("git_log with this `path` lists its commits.")
                );
            }
        };
        if !self.screen.withheld(&self.history, &[path]).await?.is_empty() {
            return Err(self.screen.refusal(path));
        }
        Ok(blob)
    }
}

/// Keeps git's settings from changing what a command shows or starts, and its paths from being read as patterns.
fn restrained(git: Git) -> Git {
    git.offline()
        .with("GIT_LITERAL_PATHSPECS", "1")
        .with("GIT_NO_REPLACE_OBJECTS", "1")
        .setting("log.showSignature", "false")
        .setting("log.follow", "false")
        .setting("color.ui", "never")
        .setting("blame.coloring", "none")
        .setting("i18n.logOutputEncoding", "UTF-8")
}

async fn read(git: &Git, args: &[&str]) -> Result<String> {
    let output = git.try_run_list(args).await?;
    if output.code != Some(0) {
        return Err(output.failure(args[0]));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
