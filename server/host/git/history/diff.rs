//! Makes the diffs of a history. The changed files are listed first, and git is then asked only for those that may be read.

use super::{HistoryReader, page::page, read};
use crate::model::{Result, turn_tool::DiffArguments};
use std::{collections::HashSet, path::Path};

/// With more changed files than this, only their names are given.
const FILES_LIMIT: usize = 200;
const UNTRACKED_LIMIT: usize = 50;
/// Looking inside a submodule would run a git there, with that repository's own settings.
const PLAIN: [&str; 4] = ["--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short"];

/// One line of `--numstat`.
struct ChangedFile<'a> {
    path: &'a str,
    added: &'a str,
    removed: &'a str,
}

impl HistoryReader {
    pub(super) async fn diff(&self, arguments: DiffArguments) -> Result<String> {
        let Self { history, screen } = self;
        let path = screen.locate(arguments.path.as_deref())?;
        let from = history.commit(arguments.from.as_deref()).await?;
        let mut to = None;
        if arguments.to.is_some() || history.is_for_copy() {
            to = Some(history.commit(arguments.to.as_deref()).await?);
        }
        let mut whole = self.compare(&from, to.as_deref(), path.as_deref()).await?;
        if to.is_none() {
            whole.push_str(&self.untracked(path.as_deref()).await?);
        }
        Ok(page(&whole, arguments.start_line.unwrap_or(1), " Or narrow it with `path`."))
    }

    /// A commit's message, and what it changed from its first parent.
    pub(super) async fn describe_commit(&self, commit: &str) -> Result<String> {
        let history = &self.history;
        let format = "--format=commit %H%nAuthor: %an%nDate: %ad%n%n%B";
        let message = history.read(&["log", "--max-count=1", format, "--date=iso", commit, "--"]).await?;
        let parent = match history.find_commit(&format!("{commit}^")).await? {
            Some(parent) => parent,
            None => history.git.line(["hash-object", "-t", "tree", "--stdin"]).await?,
        };
        let folder = self.screen.locate(None)?;
        Ok(message + &self.compare(&parent, Some(commit), folder.as_deref()).await?)
    }

    /// Compares `from` with `to`, or else with the checkout's files. Plumbing is used, since `git diff` writes the index.
    async fn compare(&self, from: &str, to: Option<&str>, path: Option<&str>) -> Result<String> {
        let mut git = self.history.git.clone();
        let mut command = match to {
            Some(to) => vec!["diff-tree", "-r", from, to],
            None => {
                git = git.without_filters().await?;
                vec!["diff-index", from]
            }
        };
        command.extend(PLAIN);
        let list = [&command[..], &["-z", "--numstat", "--no-renames", "--"], path.as_slice()].concat();
        let listing = read(&git, &list).await?;
        let files: Vec<ChangedFile> = listing.split_terminator('\0').filter_map(ChangedFile::parse).collect();
        if files.is_empty() {
            return Ok("No tracked file differs.\n".into());
        }
        let mut paths: Vec<&str> = files.iter().map(|file| file.path).collect();
        if paths.len() > FILES_LIMIT {
            let names: Vec<String> = paths.iter().map(|path| self.screen.shown(path)).collect();
            let count = names.len();
            return Ok(format!("{count} files differ. Narrow it with `path` to see how.\n{}\n", names.join("\n")));
        }
        let withheld = self.screen.withheld(&self.history, &paths).await?;
        let mut text = self.summary(&files, &withheld);
        // A file that became a folder would bring that folder's files with it.
        paths.retain(|path| !withheld.iter().any(|hidden| Path::new(hidden).starts_with(path)));
        if !paths.is_empty() {
            let relative = format!("--relative={}", self.screen.locate(None)?.map_or(String::new(), |it| it + "/"));
            text.push('\n');
            text.push_str(&read(&git, &[&command[..], &["--patch", "-M", &relative, "--"], &paths].concat()).await?);
        }
        Ok(text)
    }

    fn summary(&self, files: &[ChangedFile], withheld: &HashSet<&str>) -> String {
        let mut summary = String::new();
        for ChangedFile { path, added, removed } in files {
            let change = if withheld.contains(path) {
                "left out, since it is kept from agents".to_owned()
            } else if *added == "-" {
                "not text".to_owned()
            } else {
                format!("+{added} -{removed}")
            };
            summary.push_str(&format!("{}: {change}\n", self.screen.shown(path)));
        }
        summary
    }

    /// Names the new files that git does not track yet, and that no diff therefore shows.
    async fn untracked(&self, path: Option<&str>) -> Result<String> {
        let args = [&["ls-files", "-z", "--others", "--exclude-standard", "--"][..], path.as_slice()].concat();
        let listing = self.history.read(&args).await?;
        let open = listing.split_terminator('\0').filter(|path| !self.screen.denies(path));
        let mut names: Vec<String> = open.map(|path| self.screen.shown(path)).collect();
        if names.is_empty() {
            return Ok(String::new());
        }
        let more = names.split_off(names.len().min(UNTRACKED_LIMIT)).len();
        if more > 0 {
            names.push(format!("[{more} more. Narrow it with `path`.]"));
        }
        Ok(format!("\nUntracked files:\n{}\n", names.join("\n")))
    }
}

impl<'a> ChangedFile<'a> {
    fn parse(row: &'a str) -> Option<Self> {
        let mut fields = row.splitn(3, '\t');
        Some(Self { added: fields.next()?, removed: fields.next()?, path: fields.next()? })
    }
}
