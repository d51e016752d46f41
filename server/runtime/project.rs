//! Loads what a project's settings forbid, and keeps denied files out of what Convene hands to agents.

use super::disk::RealDisk;
use crate::{
    backends::{
        Disk,
        project::{self, ProjectSettings, Substitutes, Workspace},
    },
    host::{self, files, git, outgoing_files},
    model::{
        Env, Error, ErrorKind, Result,
        denied::{Access, DeniedPaths},
        transfer::Source,
        worktree::{Changes, Worktree},
    },
    roster,
};
use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

const REMEDY: &str = "Convene gives no agent a denied file. Copy out the part that it may see.";

/// The paths that agents may not read or change in the project that a folder is in.
pub fn denied_paths(folder: &Path, env: &Env) -> Result<DeniedPaths> {
    Ok(settings(folder, folder, env)?.denied)
}

/// What may not be read in any of these folders of the checkout at `top`, with another version of some settings files.
pub fn denied_paths_in(
    top: &Path,
    folders: &BTreeSet<PathBuf>,
    substitutes: &Substitutes,
    env: &Env,
) -> Result<DeniedPaths> {
    let workspace = workspace(top, top, env);
    let mut denials = Vec::new();
    for folder in folders {
        let workspace = Workspace { subfolder: folder.clone(), ..workspace.clone() };
        for denial in ProjectSettings::load_with(workspace, substitutes, &RealDisk)?.denied.denials() {
            if denial.access == Access::Read && !denials.contains(denial) {
                denials.push(denial.clone());
            }
        }
    }
    DeniedPaths::new(denials)
}

/// A worktree's changes, without the contents of the files that agents may not read.
pub fn screen_diff(worktree: &Worktree, changes: &Changes, env: &Env) -> Result<String> {
    Ok(settings(&worktree.cwd, &worktree.origin(), env)?.denied.screen(&worktree.path, changes))
}

/// Fails if an agent may not read one of these files, by the rules of the project in `cwd` or of the file's own.
pub fn check_readable<'a>(files: impl IntoIterator<Item = &'a Path>, cwd: &Path, env: &Env) -> Result<()> {
    let mut loaded: HashMap<PathBuf, DeniedPaths> = HashMap::new();
    for file in files {
        let file = cwd.join(file);
        let real = RealDisk.resolve(&file).unwrap_or(file.clone());
        // In a checkout, a folder's settings include those above it. Outside git, any folder could be the project.
        let levels = if git::checkout(&real).is_some() { 1 } else { usize::MAX };
        for folder in [cwd].into_iter().chain(real.ancestors().skip(1).take(levels)) {
            if !loaded.contains_key(folder) {
                loaded.insert(folder.to_owned(), denied_paths(folder, env)?);
            }
            project::refuse_access(&loaded[folder], Access::Read, &file, &RealDisk)
                .map_err(|error| error.hint(REMEDY))?;
        }
    }
    Ok(())
}

/// Lists files that are to go to another agent, as [`outgoing_files::gather`] does. One denied file refuses them all.
pub fn gather_for_agent(cwd: &Path, paths: &[PathBuf], limit: usize) -> Result<Vec<Source>> {
    let sources = outgoing_files::gather(cwd, paths, limit)?;
    check_readable(sources.iter().map(|source| source.path.as_path()), cwd, &host::own_env())?;
    Ok(sources)
}

/// The project's memory, and a warning if any of it was left out.
pub fn memory(cwd: &Path, env: &Env) -> (String, Option<String>) {
    let (memory, warning) = roster::memory(cwd);
    if !memory.is_empty()
        && let Err(error) = check_readable([Path::new(".agents/memory.md")], cwd, env)
    {
        return (String::new(), Some(format!("The project's memory was left out. {}", error.message)));
    }
    (memory, warning)
}

/// Reads a file that a command's flag names for an agent, unless the project denies it.
pub fn read_for_agent(file: &Path, limit: usize) -> Result<String> {
    if file != Path::new("-") {
        check_named_file(file)?;
    }
    files::read_input(file, limit)
}

/// Fails if an agent may not read `file`, by the rules of the folder that this command was run in.
pub fn check_named_file(file: &Path) -> Result<()> {
    check_readable([file], &std::env::current_dir().unwrap_or("/".into()), &host::own_env())
}

/// Fails if `bytes` are the contents of a denied file in the project. A browser does not say where an upload is from.
pub fn check_upload(bytes: &[u8], cwd: &Path, env: &Env) -> Result<()> {
    let settings = settings(cwd, cwd, env)?;
    let unreadable = settings.existing_denied(&RealDisk).into_iter().filter(|(_, access)| *access == Access::Read);
    for (path, _) in unreadable {
        let walk = ignore::WalkBuilder::new(&path).standard_filters(false).build();
        for file in walk.flatten().filter(|entry| entry.metadata().is_ok_and(|it| it.len() == bytes.len() as u64)) {
            let file = file.path();
            if file.is_file() && files::read(file, bytes.len()).is_ok_and(|contents| contents == bytes) {
                let rule = settings.denied.denial(Access::Read, file).map(|denial| format!(", by {denial}"));
                let file = file.display();
                let rule = rule.unwrap_or_default();
                let message = format!("That is {file}, which the project denies to agents{rule}.");
                return Err(Error::new(ErrorKind::Forbidden, message).hint(REMEDY));
            }
        }
    }
    Ok(())
}

/// Loads the settings that hold in `cwd`.
///
/// `origin` is the user's folder that `cwd` is a copy of, or `cwd` itself. Only it is asked where the repository is,
/// since an agent can change a worktree's `.git` file.
pub(super) fn settings(cwd: &Path, origin: &Path, env: &Env) -> Result<ProjectSettings> {
    ProjectSettings::load(workspace(cwd, origin, env), &RealDisk)
}

fn workspace(cwd: &Path, origin: &Path, env: &Env) -> Workspace {
    let checkout = git::checkout(origin);
    let top = checkout.unwrap_or(origin);
    let subfolder = origin.strip_prefix(top).unwrap_or(Path::new("")).to_owned();
    let own = if cwd.ends_with(&subfolder) { cwd.ancestors().nth(subfolder.components().count()) } else { None };
    let main = git::project(origin).root;
    let is_checkout = git::checkout(&main) == Some(&main);
    let mut checkouts: Vec<PathBuf> = Vec::new();
    for folder in [own.unwrap_or(cwd), top].into_iter().chain(is_checkout.then_some(&*main)) {
        if !checkouts.iter().any(|known| known == folder) {
            checkouts.push(folder.components().collect());
        }
    }
    let home = env.path("HOME").and_then(|home| RealDisk.resolve(&home));
    Workspace { checkouts, subfolder, is_repository: checkout.is_some(), home }
}
