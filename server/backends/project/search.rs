//! Judges a tool's use of files against the denied paths, and finds those of them that exist.

use super::{
    ProjectSettings,
    rules::{join, split_literal},
};
use crate::{
    backends::Disk,
    model::{
        Error, ErrorKind, Result,
        denied::{Access, Denial, DeniedPaths},
        path::normalize,
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

/// A search of file contents, as ripgrep runs it.
pub struct Search<'a> {
    pub root: &'a Path,
    /// ripgrep's `--glob`, which also brings back files that git ignores.
    pub glob: Option<&'a str>,
    /// The folder that a glob with a slash starts from.
    pub glob_root: &'a Path,
    pub includes_ignored: bool,
}

/// Fails if an absolute path is denied, as it is written or where its links lead.
pub fn refuse_access(denied: &DeniedPaths, access: Access, path: &Path, disk: &dyn Disk) -> Result<()> {
    match find_denial(denied, access, path, disk) {
        Some(denial) => Err(denial.refusal(path)),
        None => Ok(()),
    }
}

/// The rule that denies an absolute path, as it is written or where its links lead.
pub fn find_denial<'a>(denied: &'a DeniedPaths, access: Access, path: &Path, disk: &dyn Disk) -> Option<&'a Denial> {
    if denied.is_empty() {
        return None;
    }
    // A tool may take `link/..` either by its spelling or as the system does.
    let plain = normalize(path);
    let spellings = [disk.resolve(path).map(|real| normalize(&real)), disk.resolve(&plain), Some(plain)];
    spellings.iter().flatten().filter_map(|spelling| denied.denial(access, spelling)).min_by_key(|denial| denial.asks)
}

/// Fails if the search would open a denied file. Whether the file matches is not looked at, since that would reveal
/// something of its contents.
pub fn refuse_search(denied: &DeniedPaths, search: &Search, disk: &dyn Disk) -> Result<()> {
    if !denied.denies_reading() {
        return Ok(());
    }
    refuse_access(denied, Access::Read, search.root, disk)?;
    let root = normalize(search.root);
    let real_root = disk.resolve(&root).unwrap_or(root.clone());
    let overlaps = |denial: &Denial| denial.base.starts_with(&real_root) || real_root.starts_with(&denial.base);
    if !denied.denials().iter().any(overlaps) {
        return Ok(());
    }
    let glob_root = normalize(search.glob_root);
    let files = disk
        .searched_files(&Search { root: &root, glob_root: &glob_root, ..*search })
        .map_err(|cause| Error::new(ErrorKind::Forbidden, format!("The search could not be checked: {cause}.")))?;
    for file in files {
        let real = join(&real_root, file.strip_prefix(&root).unwrap_or(&file));
        if let Some(denial) = denied.denial(Access::Read, &real) {
            return Err(denial.refusal(&file).hint("This search would open it. Narrow it with a folder or a glob."));
        }
    }
    Ok(())
}

/// Whether a shell command searches the contents of files that it does not name, as `grep -r` does.
pub fn is_recursive_search(words: &[String]) -> bool {
    let is_searcher = |word: &str| ["grep", "egrep", "fgrep", "rg", "ag", "ack"].contains(&word);
    let Some((program, args)) = words.split_first() else { return false };
    match program.as_str() {
        "grep" | "egrep" | "fgrep" => args.iter().any(|arg| makes_grep_recursive(arg)),
        "git" | "find" | "xargs" => args.iter().any(|arg| is_searcher(arg)),
        program => is_searcher(program),
    }
}

fn makes_grep_recursive(arg: &str) -> bool {
    // grep takes any unique prefix of a long option.
    if let Some(long) = arg.strip_prefix("--") {
        return ["rec", "der", "di"].iter().any(|prefix| long.starts_with(prefix));
    }
    // `-d recurse` is a third spelling.
    arg.strip_prefix('-').is_some_and(|letters| letters.contains(['r', 'R', 'd']))
}

/// Leaves out each path that lies in a folder which is denied at least as strictly.
fn without_covered(denied: &BTreeMap<PathBuf, Access>) -> BTreeMap<PathBuf, Access> {
    let mut kept = BTreeMap::new();
    for (path, access) in denied {
        let is_covered = path.ancestors().skip(1).any(|folder| denied.get(folder).is_some_and(|above| above <= access));
        if !is_covered {
            kept.insert(path.clone(), *access);
        }
    }
    kept
}

impl ProjectSettings {
    /// The denied files and folders that exist, with their links followed. None is below another that covers it.
    ///
    /// This can walk the whole project. A pattern for any depth is not followed into dependencies and caches.
    pub fn existing_denied(&self, disk: &dyn Disk) -> BTreeMap<PathBuf, Access> {
        let mut found = BTreeMap::new();
        for (start, depth) in self.starting_points() {
            let mut pending = vec![(disk.is_folder(&start), start, depth)];
            while let Some((is_folder, path, depth)) = pending.pop() {
                // Every rule denies writing, so most paths are matched only once.
                let denial = self.denied.denial(Access::Write, &path);
                let denial = denial.map(|any| self.denied.denial(Access::Read, &path).unwrap_or(any));
                // A folder with exceptions is denied file by file.
                let access = denial.filter(|denial| !is_folder || denial.except.is_empty()).map(|denial| denial.access);
                if let Some(access) = access
                    && let Some(real) = disk.resolve(&path).filter(|real| disk.exists(real))
                {
                    let known = found.entry(real).or_insert(access);
                    *known = access.min(*known);
                }
                if !is_folder || access == Some(Access::Read) || (depth == 0 && denial.is_none()) {
                    continue;
                }
                for entry in disk.entries(&path) {
                    let is_skipped = entry.is_folder && self.is_skipped(&entry.path, disk);
                    if !is_skipped {
                        pending.push((entry.is_folder, entry.path, depth.saturating_sub(1)));
                    }
                }
            }
        }
        without_covered(&found)
    }

    /// Each folder or file to look at, and how many levels below it.
    fn starting_points(&self) -> BTreeSet<(PathBuf, usize)> {
        let mut points = BTreeSet::new();
        for denial in self.denied.denials() {
            let (literal, rest) = split_literal(&denial.pattern);
            let start = join(&denial.base, Path::new(literal));
            if !rest.contains("**") {
                points.insert((start, Path::new(rest).components().count()));
                continue;
            }
            let is_in_project = self.workspace.checkouts.iter().any(|checkout| start.starts_with(checkout));
            let mut large = self.workspace.checkouts.iter().chain(&self.workspace.home);
            if !is_in_project && large.any(|folder| folder.starts_with(&start)) {
                // To walk a whole disk or home folder would take minutes.
                points.extend(self.workspace.checkouts.iter().map(|checkout| (checkout.clone(), usize::MAX)));
            } else {
                points.insert((start, usize::MAX));
            }
        }
        points
    }

    /// Whether a folder holds only git's files, dependencies or a cache, and is not itself denied.
    fn is_skipped(&self, folder: &Path, disk: &dyn Disk) -> bool {
        let is_generated = folder.ends_with(".git")
            || folder.ends_with("node_modules")
            || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| disk.exists(&folder.join(marker)));
        is_generated && self.denied.denial(Access::Write, folder).is_none()
    }
}
