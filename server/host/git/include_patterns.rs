//! Reads the patterns of `.worktreeinclude`, and decides which ignored folders are worth searching for them.

use super::ignored;
use crate::model::{Error, Result};
use globset::{Glob, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::path::Path;

pub struct IncludePatterns {
    matcher: Gitignore,
    /// The patterns that name a folder on the way to their files, split at each slash.
    with_folders: Vec<Vec<Part>>,
}

enum Part {
    /// `**`, which stands for any number of folders.
    AnyFolders,
    Name(GlobMatcher),
}

impl IncludePatterns {
    pub fn parse(text: &str) -> Result<Self> {
        let mut builder = GitignoreBuilder::new(".");
        let mut with_folders = Vec::new();
        for (index, line) in text.lines().enumerate() {
            let invalid = |cause| Error::invalid(format!(".worktreeinclude, line {}: {cause}.", index + 1));
            builder.add_line(None, line).map_err(invalid)?;
            let pattern = line.trim_end().trim_end_matches('/');
            if pattern.contains('/') && !pattern.starts_with(['#', '!']) {
                with_folders.extend(pattern.trim_start_matches('/').split('/').map(Part::parse).collect::<Option<_>>());
            }
        }
        let matcher = builder.build().map_err(|cause| Error::invalid(format!(".worktreeinclude: {cause}.")))?;
        Ok(Self { matcher, with_folders })
    }

    pub fn match_file(&self, path: &Path) -> bool {
        self.matcher.matched_path_or_any_parents(path, false).is_ignore()
    }

    /// Whether to search an ignored folder under `root`. As in Claude Code, a pattern has to name the folder: `.env`
    /// alone does not reach into `node_modules`.
    pub fn reach_into(&self, root: &Path, folder: &Path) -> bool {
        self.matcher.matched_path_or_any_parents(folder, true).is_ignore()
            || self.with_folders.iter().any(|pattern| leads_through(pattern, root, folder))
    }
}

impl Part {
    fn parse(text: &str) -> Option<Self> {
        if text == "**" { Some(Self::AnyFolders) } else { Some(Self::Name(Glob::new(text).ok()?.compile_matcher())) }
    }
}

fn leads_through(pattern: &[Part], root: &Path, folder: &Path) -> bool {
    if let [Part::AnyFolders, Part::Name(first), ..] = pattern {
        return folder.iter().any(|name| first.is_match(name));
    }
    for (depth, name) in folder.iter().enumerate() {
        match pattern.get(depth) {
            Some(Part::AnyFolders) => return !ignored::is_replaceable(root, folder),
            Some(Part::Name(part)) if part.is_match(name) => {}
            _ => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ignored_folder_is_searched_only_if_a_pattern_names_it() {
        let root = tempfile::tempdir().unwrap();
        for (pattern, folder, is_searched) in [
            (".env", "node_modules", false),
            ("**/.env", "build", false),
            ("certs/", "api/certs", true),
            ("certs", "certs/old", true),
            ("/local/*.json", "local", true),
            ("local/*.json", "local/cache", false),
            ("local/*.json", "api/local", false),
            ("**/.claude/skills/*.md", "api/.claude", true),
            ("apps/**/.env", "apps/web/local", true),
            ("apps/**/.env", "apps/web/node_modules", false),
            ("node_modules/**/key", "node_modules/a", true),
            ("!local/key\n# local/key", "local", false),
        ] {
            let patterns = IncludePatterns::parse(pattern).unwrap();
            assert_eq!(patterns.reach_into(root.path(), Path::new(folder)), is_searched, "{pattern} in {folder}");
        }
    }
}
