//! Decides which files reviewers are kept from, by the project's settings before and after a change.
//!
//! A rule that the change removes still holds. So does one that it brings, but that one cannot make a review pass.

use super::{comparison::Comparison, content::FILE_LIMIT, names, repository::Repository};
use crate::{
    backends::project::{Substitutes, settings_files},
    host::files,
    model::{
        Result,
        denied::{Access, Denial, DeniedPaths},
    },
    reviews::change::Omission,
    runtime::project,
};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

pub struct Denials {
    top: PathBuf,
    /// The rules that hold without the change.
    standing: DeniedPaths,
    /// The rules that hold with it. They are loaded only if it touches a settings file.
    with_change: DeniedPaths,
    trusts_change: bool,
}

/// One version of some settings files: the object of each, by its path from the top, or `None` if it is absent.
type Version = BTreeMap<PathBuf, Option<String>>;

impl Denials {
    pub async fn load(repository: &Repository, comparison: &Comparison) -> Result<Self> {
        let touched: HashSet<PathBuf> = comparison.touched().map(names::folded).collect();
        let mut folders = folders_on_disk(repository, comparison.touched());
        folders.extend(comparison.base.paths().chain(comparison.touched()).filter_map(names::folder_of_settings));

        let mut at_base = Version::new();
        let mut undone = Version::new();
        let mut at_head = Version::new();
        let all_folders: BTreeSet<&Path> = folders.iter().flat_map(|folder| folder.ancestors()).collect();
        for file in all_folders.iter().flat_map(|folder| settings_files().map(|name| folder.join(name))) {
            let object = comparison.base.follow(&file).map(|entry| entry.object);
            if is_touched(&repository.top, &file, &touched) {
                undone.insert(file.clone(), object.clone());
            }
            if let Some(entry) = comparison.files.get(&file).and_then(|pair| pair.new.as_ref())
                && entry.is_plain_file()
            {
                at_head.insert(file.clone(), Some(entry.object.clone()));
            }
            if object.is_some() || undone.contains_key(&file) {
                at_base.insert(file, object);
            }
        }

        let versions = at_base.values().chain(at_head.values());
        let objects: BTreeSet<&str> = versions.filter_map(|object| object.as_deref()).collect();
        let contents = repository.store.read_small(&objects, FILE_LIMIT).await?;
        let load = |version: &Version| -> Result<DeniedPaths> {
            let mut substitutes = Substitutes::new();
            for (file, object) in version {
                let path = repository.top.join(file);
                let text = match object.as_ref().map(|object| contents.get(object)) {
                    Some(Some(bytes)) => Some(files::decode(&path, bytes)?),
                    // What git cannot give is read from the checkout.
                    Some(None) => continue,
                    None => None,
                };
                substitutes.insert(path, text);
            }
            project::denied_paths_in(&repository.top, &folders, &substitutes, &repository.env)
        };

        let load = |version: &Version| match load(version) {
            Err(error) if load(&Version::new()).is_ok() => {
                Err(error.hint("The fault is in the change's own version of that file, or in that of its base."))
            }
            loaded => loaded,
        };

        // The checkout may have later rules than the base, or ones that git ignores.
        let mut standing = load(&undone)?;
        if at_base != undone {
            standing = union(&standing, &load(&at_base)?)?;
        }
        let mut with_change = DeniedPaths::default();
        if !undone.is_empty() {
            with_change = union(&load(&Version::new())?, &load(&at_head)?)?;
        }
        let trusts_change = repository.env.is_on("CONVENE_TRUST_PROJECT");
        Ok(Self { top: repository.top.clone(), standing, with_change, trusts_change })
    }

    /// Why reviewers may not read a path, if they may not.
    pub fn omission(&self, path: &Path) -> Option<Omission> {
        let denies =
            |rules: &DeniedPaths| !rules.is_empty() && rules.denial(Access::Read, &self.top.join(path)).is_some();
        if denies(&self.standing) {
            Some(Omission::Denied)
        } else if denies(&self.with_change) {
            Some(self.by_change(Omission::Denied))
        } else {
            None
        }
    }

    /// The rules that hold either without the change or with it.
    pub fn all(&self) -> Vec<Denial> {
        [self.standing.denials(), self.with_change.denials()].concat()
    }

    pub fn denies(&self, path: &Path) -> bool {
        self.omission(path).is_some()
    }

    /// The omission of a file that only the change's own settings keep from reviewers.
    pub fn by_change(&self, if_trusted: Omission) -> Omission {
        if self.trusts_change { if_trusted } else { Omission::DeniedByChange }
    }
}

/// What the checkout's settings deny just now, for these paths.
pub fn on_disk(repository: &Repository, paths: &[PathBuf]) -> Result<DeniedPaths> {
    let folders = folders_on_disk(repository, paths.iter().map(PathBuf::as_path));
    project::denied_paths_in(&repository.top, &folders, &Substitutes::new(), &repository.env)
}

/// The working folder, and those above these paths that have a settings file in the checkout.
fn folders_on_disk<'a>(repository: &Repository, paths: impl Iterator<Item = &'a Path>) -> BTreeSet<PathBuf> {
    let above: BTreeSet<&Path> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
    let mut folders = BTreeSet::from([repository.subfolder().to_owned()]);
    for folder in above {
        if settings_files().any(|name| repository.top.join(folder).join(name).exists()) {
            folders.insert(folder.to_owned());
        }
    }
    folders
}

/// Whether the change touches a settings file, a link on the way to it, or the file that it leads to.
fn is_touched(top: &Path, file: &Path, touched: &HashSet<PathBuf>) -> bool {
    let real = top.join(file).canonicalize().unwrap_or_default();
    let spellings = [Some(file), real.strip_prefix(top).ok()];
    spellings.into_iter().flatten().any(|path| names::folded(path).ancestors().any(|part| touched.contains(part)))
}

fn union(first: &DeniedPaths, second: &DeniedPaths) -> Result<DeniedPaths> {
    let more = second.denials().iter().filter(|denial| !first.denials().contains(denial));
    DeniedPaths::new(first.denials().iter().chain(more).cloned().collect())
}
