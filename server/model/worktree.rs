//! A git worktree that Convene made for a job, and the changes in it.

use super::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::PathBuf;

/// Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub id: String,
    pub path: PathBuf,
    /// The job's working folder, as it is in the worktree.
    pub cwd: PathBuf,
    pub branch: String,
    /// The checkout that it was made from, and that its changes are applied to.
    pub repo: PathBuf,
    /// Noted at creation, because the agent can rewrite the `.git` file that points here.
    pub git_dir: PathBuf,
    pub base_head: String,
    /// Its tree when it was last applied.
    pub applied: Option<String>,
    /// Its tree when it was removed. Git keeps that for a while, so the diff can still be read.
    pub discarded: Option<String>,
}

impl Worktree {
    pub fn state(&self) -> &'static str {
        match (&self.applied, &self.discarded) {
            (Some(_), _) => "applied",
            (None, Some(_)) => "discarded",
            (None, None) => "unapplied",
        }
    }

    pub fn summary(&self) -> Value {
        json!({"path": self.path, "cwd": self.cwd, "branch": self.branch, "repo": self.repo, "base_head": self.base_head})
    }
}

/// Everything that differs from the commit a worktree began at, committed or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changes {
    /// Names exactly this state of the worktree.
    pub tree: String,
    pub files: Vec<ChangedFile>,
    /// Repositories inside the worktree, whose contents are in no diff.
    pub left_out: Vec<String>,
    /// As `git apply` takes it. It is bytes, since a file need not be UTF-8.
    #[serde(with = "hex")]
    pub patch: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub renamed_from: Option<String>,
    /// Lines. A binary file has none.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Applied {
    #[serde(rename = "applied")]
    Written { files: Vec<String> },
    /// The checkout has all of it already, or there is nothing.
    Unchanged,
    /// Nothing was written.
    Conflict { conflicts: Vec<String> },
}

/// The lines of each file in a patch. One that changes type has its header twice.
pub fn sections(patch: &str) -> Vec<Vec<&str>> {
    let mut sections: Vec<Vec<&str>> = Vec::new();
    for line in patch.split_terminator('\n') {
        match sections.last_mut() {
            Some(section) if !line.starts_with("diff --git ") || section[0] == line => section.push(line),
            _ => sections.push(vec![line]),
        }
    }
    sections
}

/// Each file's part of a patch, for reading: without the data of binary files.
pub fn readable(patch: &[u8]) -> Vec<String> {
    let text = |lines: &Vec<&str>| {
        let end = lines.iter().position(|line| *line == "GIT binary patch").map_or(lines.len(), |at| at + 1);
        lines[..end].join("\n")
    };
    sections(&String::from_utf8_lossy(patch)).iter().map(text).collect()
}

/// Why work in these folders of a worktree needs the owner's own hand.
pub fn left_out_warning(folders: &[String]) -> String {
    format!(
        "Whatever was done in {} is not in the diff, and is not applied: each is a git repository of its own.",
        folders.join(", ")
    )
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Discarded {
    pub was_there: bool,
    pub branch_removed: bool,
}

impl Applied {
    pub fn conflict(files: &[String]) -> Error {
        let message = format!("Nothing was changed: the job's edits conflict with yours in {}.", files.join(", "));
        Error::conflict(message)
            .hint("Make either side agree with the other, or resume the job to have that done, and apply again.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!(
        [
            "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1 @@ f\n-a\n+b\n c\n\\ No newline\ndiff --git a/b b/b\nGIT binary patch\nliteral 1\n"
        ],
        |text| readable(text.as_bytes())
    );
}
