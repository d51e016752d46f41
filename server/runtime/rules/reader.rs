//! Finds and reads a project's files of rules, without leaving the project or opening a denied file.

use super::{RuleFile, markdown};
use crate::{
    backends::project::{self, instructions::InstructionFiles},
    host::files,
    model::{
        Env, Error, Result,
        denied::{Access, DeniedPaths},
        text,
    },
    runtime::{self, disk::RealDisk},
};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

const FILE_LIMIT: usize = 1 << 20;
/// How many files are opened, so that a repository cannot hold a turn up.
const FILES_LIMIT: usize = 200;
/// No CLI follows a longer chain of imports.
const DEPTH_LIMIT: usize = 5;

#[derive(Default)]
pub struct Found {
    /// The files, with the outermost folder's first, and each import after the file that names it.
    pub files: Vec<RuleFile>,
    pub warnings: Vec<String>,
}

struct Reader<'a> {
    wanted: &'a InstructionFiles,
    top: &'a Path,
    cwd: PathBuf,
    env: &'a Env,
    /// Loaded with the first file, since many projects have none.
    denied: Option<DeniedPaths>,
    /// The real paths of the files that have been tried.
    seen: HashSet<PathBuf>,
    found: Found,
}

/// How a file came to be read.
#[derive(Clone, Copy, Default)]
struct Route {
    /// How many imports led to the file.
    depth: usize,
    has_imports: bool,
    is_scoped: bool,
    is_loaded_by_cli: bool,
}

/// Reads the rules of each folder from `top` down to its `subfolder`.
pub fn read(wanted: &InstructionFiles, top: &Path, subfolder: &Path, env: &Env) -> Found {
    let cwd = top.components().chain(subfolder.components()).collect();
    let mut reader = Reader { wanted, top, cwd, env, denied: None, seen: HashSet::new(), found: Found::default() };
    let mut folder = top.to_owned();
    reader.read_folder(&folder);
    for part in subfolder.components() {
        folder.push(part);
        reader.read_folder(&folder);
    }
    if reader.seen.len() > FILES_LIMIT {
        reader.found.warnings.push(format!("Only the first {FILES_LIMIT} files of the project's rules were read."));
    }
    reader.found
}

impl Reader<'_> {
    fn read_folder(&mut self, folder: &Path) {
        let wanted = self.wanted;
        // What a CLI's folder holds in the home folder is the user's own, and that CLI loads it by itself.
        let is_home = self.env.path("HOME").is_some_and(|home| files::resolved(&home) == folder);
        let is_projects = |name: &str| !(is_home && name.starts_with('.'));
        let is_present = |name: &str| is_projects(name) && is_filled(&folder.join(name));

        let main = wanted.main.iter().find(|group| group.iter().any(|name| is_present(name)));
        for name in main.copied().unwrap_or_default().iter().filter(|name| is_present(name)) {
            let is_loaded_by_cli = wanted.loaded_by_cli.contains(name);
            let route = Route { has_imports: wanted.has_imports(name), is_loaded_by_cli, ..Route::default() };
            self.read_file(&folder.join(name), route);
        }
        let route = Route { has_imports: wanted.follows_imports, ..Route::default() };
        if let Some(name) = wanted.folder.filter(|name| is_projects(name)) {
            for path in self.markdown_files(&folder.join(name)) {
                self.read_file(&path, route);
            }
        }
        if let Some(name) = wanted.local {
            self.read_file(&folder.join(name), route);
        }
    }

    /// The Markdown files at any depth of a folder, in order. A link to a folder is followed only within the project.
    fn markdown_files(&mut self, folder: &Path) -> Vec<PathBuf> {
        let Ok(real) = folder.canonicalize() else { return Vec::new() };
        if !real.starts_with(self.top) {
            self.leave_out(folder, &outside());
            return Vec::new();
        }
        let top = self.top.to_owned();
        let stays_inside = move |entry: &ignore::DirEntry| {
            !entry.path().is_dir() || entry.path().canonicalize().is_ok_and(|real| real.starts_with(&top))
        };
        let walk = ignore::WalkBuilder::new(folder)
            .standard_filters(false)
            .follow_links(true)
            .sort_by_file_path(Path::cmp)
            .filter_entry(stays_inside)
            .build();
        let paths = walk.take(10 * FILES_LIMIT).flatten().map(ignore::DirEntry::into_path);
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
    }

    fn read_file(&mut self, path: &Path, route: Route) {
        // Most words that begin with `@` name no file.
        let Ok(real) = path.canonicalize() else { return };
        if !real.is_file() || self.seen.len() > FILES_LIMIT || !self.seen.insert(real.clone()) {
            return;
        }
        let text = match self.contents(path, &real) {
            Ok(contents) => markdown::tidy(&contents),
            Err(error) => return self.leave_out(path, &error),
        };
        let is_scoped = route.is_scoped || markdown::is_scoped(&text);
        let imports =
            if route.has_imports && route.depth < DEPTH_LIMIT { markdown::imports(&text) } else { Vec::new() };
        // One vendor's file is often a copy of another's.
        if !text.is_empty() && !self.found.files.iter().any(|known| known.text == text) {
            let name = self.name_of(if route.depth == 0 { path } else { real.as_path() });
            self.found.files.push(RuleFile { name, text, is_scoped, is_loaded_by_cli: route.is_loaded_by_cli });
        }
        let is_loaded_by_cli = route.is_loaded_by_cli && self.wanted.follows_imports;
        for import in imports {
            let imported = match (import.strip_prefix("~/"), self.env.path("HOME")) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => real.with_file_name("").join(&import),
            };
            self.read_file(&imported, Route { depth: route.depth + 1, is_scoped, is_loaded_by_cli, ..route });
        }
    }

    /// Reads the file that `path` names and `real` is, unless no agent may be given it.
    fn contents(&mut self, path: &Path, real: &Path) -> Result<String> {
        // A cloned repository could otherwise name any file of the user's, or the tokens in its own `.git/config`.
        let inside = real.strip_prefix(self.top).map_err(|_| outside())?;
        if inside.components().any(|part| part.as_os_str().eq_ignore_ascii_case(".git")) {
            return Err(outside());
        }
        let denied = match self.denied.take() {
            Some(denied) => denied,
            None => runtime::project::denied_paths(&self.cwd, self.env)?,
        };
        project::refuse_access(self.denied.insert(denied), Access::Read, path, &RealDisk)?;
        // Another folder of the project may have settings of its own.
        if real.parent().is_some_and(|folder| !self.cwd.starts_with(folder)) {
            runtime::project::check_readable([real], &self.cwd, self.env)?;
        }
        files::read_text(real, FILE_LIMIT)
    }

    fn leave_out(&mut self, path: &Path, error: &Error) {
        let name = self.name_of(path);
        let warning = format!("{} was left out of the project's rules. {}", name.display(), error.message);
        self.found.warnings.push(text::visible(&warning));
    }

    fn name_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.top).unwrap_or(path).to_owned()
    }
}

fn is_filled(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
}

fn outside() -> Error {
    Error::invalid("It leads outside the project's files.")
}
