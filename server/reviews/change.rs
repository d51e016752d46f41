//! What a person asks to have reviewed, and the change that this turns out to be once it is frozen.
//!
//! These types are stored as JSON, so a new field needs a default.

use super::diff::FileDiff;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Names a change, as the command's flags do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// The folder that the review was asked for in, which may be below the top of its checkout.
    pub cwd: PathBuf,
    pub target: Target,
    /// Git pathspecs, relative to `cwd`, that narrow the change. With none, all of it is reviewed.
    pub paths: Vec<String>,
    /// Files that the command itself writes, by `--out` or a redirection. They are no part of the change.
    #[serde(default)]
    pub aside: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The branch and its uncommitted work, from its merge base with the upstream default branch.
    #[default]
    Branch,
    /// The same, from its merge base with this revision.
    Base(String),
    Uncommitted,
    Staged,
    /// One revision, or a range such as `A..B`.
    Commits(String),
    /// What a job changed in its worktree. The job is named as a person typed it.
    Job(String),
    PullRequest(u64),
    /// A plan or another document, which is read against the code.
    Document(PathBuf),
    /// A diff that came with the request.
    Patch,
}

/// A change that no longer depends on the user's checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// What people call the change, such as `feature/outbox`, `#12` or `plan.md`.
    pub name: String,
    /// What people call its base, such as `main`.
    pub against: Option<String>,
    /// Reviews with the same value here share their dismissals. It is the branch, or else a name for the pull request,
    /// the job's worktree or the document.
    pub branch: Option<String>,
    /// The commit that the change starts from. There is none before the first commit.
    pub base: Option<String>,
    /// The last commit in the change, or the one that its uncommitted work is on top of.
    pub head: Option<String>,
    /// Whether the change holds more than `head` does.
    pub is_uncommitted: bool,
    /// The ids of the git trees before and after the change.
    pub base_tree: String,
    pub head_tree: String,
    /// Every changed file, in the order of their paths, which are relative to the top of the checkout.
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub kind: ChangeKind,
    pub renamed_from: Option<String>,
    pub added: u32,
    pub removed: u32,
    /// Why no reviewer is given the file, if none is.
    pub omission: Option<Omission>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    LockFile,
    Generated,
    Binary,
    /// An untracked file that looks as if it holds a secret.
    Secret,
    /// Git keeps the file encrypted, as git-crypt does.
    Encrypted,
    /// The project's settings deny reading the file.
    Denied,
    /// The only rule that denies reading the file comes with the change itself.
    DeniedByChange,
    /// The file is a repository of its own, or could not be read.
    Unreadable,
    TooLarge,
    /// A submodule with uncommitted work, which is in no diff.
    DirtySubmodule,
}

impl Omission {
    /// Whether the change can pass although nobody has read the file.
    pub fn is_skipped(self) -> bool {
        !matches!(self, Self::DeniedByChange | Self::Unreadable | Self::TooLarge | Self::DirtySubmodule)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::LockFile => "lock file",
            Self::Generated => "generated",
            Self::Binary => "binary",
            Self::Secret => "untracked secret",
            Self::Encrypted => "encrypted",
            Self::Denied => "denied by the project's settings",
            Self::DeniedByChange => "denied by a setting that this change brings",
            Self::Unreadable => "could not be read",
            Self::TooLarge => "too large",
            Self::DirtySubmodule => "submodule with uncommitted work",
        }
    }
}

/// The texts that reviewers are given. They are long, and so are stored apart from the review.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Material {
    /// The diff of each file that has no [`Omission`], in the order of [`Change::files`].
    pub diffs: Vec<FileDiff>,
    /// The commit messages, oldest first, or the task of a job.
    pub messages: Vec<String>,
    /// The project's rules, as they are at the base.
    pub rules: Vec<Rules>,
    /// The owner's decisions that are in force, each with its topic.
    pub decisions: Vec<String>,
    #[serde(default)]
    pub notes: Vec<Note>,
}

/// Something that the run which asked for a review tells its reviewers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// Says what the text is, and what to do with it.
    pub lead: String,
    pub text: String,
}

/// One file of rules, such as `AGENTS.md`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rules {
    pub path: String,
    pub text: String,
}

impl Change {
    pub fn file(&self, path: &str) -> Option<&ChangedFile> {
        self.files.iter().find(|file| file.path == path)
    }

    /// Names the change and its base, as in `feature/outbox against main`.
    pub fn title(&self) -> String {
        match &self.against {
            Some(against) => format!("{} against {against}", self.name),
            None => self.name.clone(),
        }
    }
}

impl Material {
    pub fn diff_of(&self, path: &str) -> Option<&FileDiff> {
        self.diffs.iter().find(|diff| diff.path == path)
    }
}
