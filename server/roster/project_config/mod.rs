//! Reads a project's `.agents/convene.toml` and `.worktreeinclude`. Both are the repository's code, so they need trust.

use crate::{
    host::Home,
    model::{Env, Result},
};
use std::{path::Path, path::PathBuf, time::Duration};

/// The settings of a project that the user has trusted.
#[derive(Clone, Debug, PartialEq)]
pub struct ProjectConfig {
    /// The folder that holds `.agents`, from the top of the checkout. The commands run there.
    pub folder: PathBuf,
    /// The shell commands that make a fresh worktree ready for work.
    pub setup: Vec<String>,
    /// The shell commands that say whether the code works.
    pub check: Vec<String>,
    pub setup_timeout: Duration,
    pub check_timeout: Duration,
    pub sandbox: SandboxSettings,
}

/// The `[sandbox]` table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SandboxSettings {
    /// More folders that the commands may write in. Each is an absolute path.
    pub writable: Vec<PathBuf>,
    /// The names of more variables that the commands are given.
    pub env: Vec<String>,
    pub network: bool,
}

/// What a project's `.worktreeinclude` says.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WorktreeInclude {
    #[default]
    Absent,
    /// The file is not used, for the reason in this warning.
    Untrusted(String),
    /// The file's text, in the syntax of a `.gitignore` at the top of the checkout.
    Patterns(String),
}

impl Default for ProjectConfig {
    fn default() -> Self {
        Self {
            folder: PathBuf::new(),
            setup: Vec::new(),
            check: Vec::new(),
            setup_timeout: Duration::from_secs(30 * 60),
            check_timeout: Duration::from_secs(30 * 60),
            sandbox: SandboxSettings::default(),
        }
    }
}

impl ProjectConfig {
    /// The settings that hold in the user's folder `cwd`, or the defaults if it has none. It fails if they are wrong, or
    /// not trusted.
    pub fn load(_cwd: &Path, _env: &Env, _home: &Home) -> Result<Self> {
        Ok(Self::default()) // TODO(settings)
    }
}

impl WorktreeInclude {
    /// Reads the file at the top of the user's checkout that `cwd` is in.
    pub fn load(_cwd: &Path, _env: &Env, _home: &Home) -> Result<Self> {
        Ok(Self::Absent) // TODO(settings)
    }
}
