//! The two settings files as they are on disk. Reading one says nothing of whether it is trusted.

use super::{Settings, parse, writable::WritableRules};
use crate::{
    host::{Home, files},
    model::{Env, Error, ErrorKind, Result, text},
};
use std::path::PathBuf;

const SIZE_LIMIT: usize = 256 << 10;

/// The place of one settings file in the user's checkout.
#[derive(Clone, Debug)]
pub struct ProjectFile {
    pub top: PathBuf,
    /// The folder that the file is for, from the top of the checkout.
    pub folder: PathBuf,
    /// The path from `folder` to the file.
    pub(super) name: &'static str,
}

/// An `.agents/convene.toml` without mistakes.
#[derive(Clone, Debug)]
pub struct SettingsFile {
    pub file: ProjectFile,
    pub settings: Settings,
    /// The folders of `settings.writable`, as they are on this machine.
    pub(super) writable: Vec<PathBuf>,
}

/// A `.worktreeinclude`.
#[derive(Clone, Debug)]
pub struct IncludeFile {
    pub file: ProjectFile,
    /// Its lines, without blank ones and comments.
    pub patterns: Vec<String>,
}

impl ProjectFile {
    pub fn path(&self) -> PathBuf {
        self.top.join(self.path_from_top())
    }

    /// The folder that the file is for, as an absolute path.
    pub fn folder_path(&self) -> PathBuf {
        self.top.components().chain(self.folder.components()).collect()
    }

    pub fn path_from_top(&self) -> PathBuf {
        self.folder.join(self.name)
    }

    /// A link that leads nowhere counts, so that it is reported.
    pub fn exists(&self) -> bool {
        self.path().symlink_metadata().is_ok()
    }

    /// The path with its links followed. It fails if they lead out of the checkout, or to anything but a plain file.
    pub fn real_path(&self) -> Result<PathBuf> {
        let real = files::resolved(&self.path());
        let refuse = |why: &str| Error::new(ErrorKind::ConfigInvalid, format!("{} {why}.", self.path().display()));
        if !real.starts_with(&self.top) {
            return Err(refuse("is behind a link that leads out of the project"));
        }
        if self.exists() && !real.is_file() {
            return Err(refuse("is not an ordinary file"));
        }
        Ok(real)
    }

    /// The file's text, with its line endings as they are.
    pub fn text(&self) -> Result<String> {
        files::read_text(&self.real_path()?, SIZE_LIMIT)
            .map_err(|error| Error { kind: ErrorKind::ConfigInvalid, ..error })
    }
}

impl SettingsFile {
    pub fn read(file: ProjectFile, env: &Env, home: &Home) -> Result<Self> {
        let text = file.text()?;
        Self::parse(file, &text, env, home)
    }

    /// Checks `text` as the contents of `file`.
    pub fn parse(file: ProjectFile, text: &str, env: &Env, home: &Home) -> Result<Self> {
        let rules = WritableRules::new(&file.top, env, home);
        let settings = parse::settings(&file.path(), text, &rules)?;
        let writable = settings.writable.iter().map(|folder| rules.resolve(folder)).collect::<Result<_>>()?;
        Ok(Self { file, settings, writable })
    }
}

impl IncludeFile {
    pub fn read(file: ProjectFile) -> Result<Self> {
        let text = text::unix_newlines(&file.text()?);
        let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
        Ok(Self { file, patterns: lines.map(without_trailing_spaces).collect() })
    }
}

/// Git ignores the spaces at the end of a pattern, unless a backslash quotes them.
fn without_trailing_spaces(line: &str) -> String {
    let trimmed = line.trim_end_matches(' ');
    if trimmed.ends_with('\\') { line.to_owned() } else { trimmed.to_owned() }
}
