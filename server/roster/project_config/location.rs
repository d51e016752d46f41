//! Finds the user's own checkout for a working folder, and the settings files in it.

use super::ProjectFile;
use crate::{
    host::{Home, files, git},
    model::{Error, Result},
};
use std::path::{Path, PathBuf};

const SETTINGS_FILE: &str = ".agents/convene.toml";
const INCLUDE_FILE: &str = ".worktreeinclude";

/// A folder in the user's own checkout.
#[derive(Clone, Debug)]
pub struct Location {
    /// The top of the checkout. Outside a repository, it is the folder itself.
    pub top: PathBuf,
    /// The path from `top` to the folder.
    pub inside: PathBuf,
    /// The repository's main checkout, if `top` is a linked worktree. It supplies a file that `top` lacks.
    main_checkout: Option<PathBuf>,
}

impl Location {
    /// Where the settings of `cwd` are looked for. A folder in a job's worktree stands for the same folder in the user's
    /// checkout. Any other copy of the code that Convene made has no settings.
    pub fn of(cwd: &Path, home: &Home) -> Option<Self> {
        let mut folder = files::resolved(cwd);
        let worktrees = files::resolved(&home.path().join("worktrees"));
        if folder.starts_with(&worktrees) {
            folder = users_folder(&folder, &worktrees)?;
        }
        let reviews = files::resolved(&home.reviews());
        let is_copy = |folder: &Path| folder.starts_with(&worktrees) || folder.starts_with(&reviews);
        if is_copy(&folder) {
            return None;
        }
        let top = git::checkout(&folder).unwrap_or(&folder).to_owned();
        let root = git::project(&top).root;
        let has_main_checkout = root != top && git::checkout(&root) == Some(root.as_path()) && !is_copy(&root);
        let main_checkout = if has_main_checkout { Some(root) } else { None };
        Some(Self { inside: folder.strip_prefix(&top).ok()?.to_owned(), top, main_checkout })
    }

    /// As [`Self::of`], for a command that changes or trusts the settings.
    pub fn require(cwd: &Path, home: &Home) -> Result<Self> {
        Self::of(cwd, home).ok_or_else(|| {
            Error::invalid(format!("{} is Convene's own copy of the code, and has no settings.", cwd.display()))
                .hint("Run this in your own checkout.")
        })
    }

    /// The nearest `.agents/convene.toml`, from this folder up to the top of the checkout.
    pub fn settings_file(&self) -> Option<ProjectFile> {
        self.checkouts().find_map(|top| {
            let file_in = |folder: &Path| ProjectFile { top: top.clone(), ..self.settings_file_in(folder) };
            self.inside.ancestors().map(file_in).find(ProjectFile::exists)
        })
    }

    /// The file that holds here, or else the place for a new one at the top of the checkout.
    pub fn settings_file_to_edit(&self) -> ProjectFile {
        self.settings_file().unwrap_or_else(|| self.settings_file_in(Path::new("")))
    }

    /// The `.agents/convene.toml` of a folder, which is given from the top of the checkout. It need not exist.
    pub fn settings_file_in(&self, folder: &Path) -> ProjectFile {
        ProjectFile { top: self.top.clone(), folder: folder.to_owned(), name: SETTINGS_FILE }
    }

    pub fn include_file(&self) -> Option<ProjectFile> {
        let file_in = |top: &PathBuf| ProjectFile { top: top.clone(), folder: PathBuf::new(), name: INCLUDE_FILE };
        self.checkouts().map(file_in).find(ProjectFile::exists)
    }

    fn checkouts(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.top).chain(&self.main_checkout)
    }
}

/// Maps a folder in `worktrees/NAME-PROJECT_ID/WORKTREE` to the user's checkout. An agent can rewrite the `.git` file
/// that leads there, so the project that it names must be the one in the path.
fn users_folder(folder: &Path, worktrees: &Path) -> Option<PathBuf> {
    let mut parts = folder.strip_prefix(worktrees).ok()?.components();
    let of_project = parts.next()?.as_os_str().to_str()?;
    let project = git::project(&worktrees.join(of_project).join(parts.next()?));
    of_project.ends_with(&format!("-{}", project.id)).then(|| project.root.components().chain(parts).collect())
}
