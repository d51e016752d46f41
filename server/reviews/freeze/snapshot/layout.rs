//! Decides what a snapshot holds: the code after the change, less what reviewers must not read or obey.

use super::{BASE_FOLDER, imports};
use crate::{
    host::{
        git::trees::{Entry, SUBMODULE_MODE},
        platform,
    },
    model::{Result, denied::Denial},
    reviews::{
        change::{Change, Omission},
        freeze::{
            comparison::Comparison,
            denials::Denials,
            names,
            objects::{Edit, Edits, LINK_MODE, PLAIN_MODE},
            repository::Repository,
            tree::LINK_BYTES,
        },
    },
};
use std::{
    collections::{BTreeSet, HashSet},
    path::{Component, Path, PathBuf},
};

pub struct Layout {
    pub comparison: Comparison,
    denials: Denials,
    /// The changed files that reviewers are kept from, under both their names.
    withheld: HashSet<PathBuf>,
    /// The paths that files were renamed from.
    vacated: HashSet<PathBuf>,
}

impl Layout {
    pub fn new(comparison: Comparison, denials: Denials, change: &Change) -> Self {
        let mut listed = HashSet::new();
        for file in &change.files {
            if let Some(Omission::Secret | Omission::Denied | Omission::DeniedByChange | Omission::Encrypted) =
                file.omission
            {
                listed.insert(PathBuf::from(&file.path));
            }
        }
        let mut withheld = listed.clone();
        let mut vacated = HashSet::new();
        for file in comparison.files.values() {
            if file.names().any(|name| denials.denies(name) || listed.contains(name)) {
                withheld.extend(file.names().map(Path::to_owned));
            }
            vacated.extend(file.renamed_from.clone());
        }
        Self { comparison, denials, withheld, vacated }
    }

    pub fn is_withheld(&self, path: &Path) -> bool {
        !self.withheld.is_empty() && self.withheld.contains(path) || self.denials.denies(path)
    }

    /// Rules that cover all that [`Self::is_withheld`] does, in the checkout at `top`.
    pub fn denials(&self, top: &Path) -> Vec<Denial> {
        let mut denials = self.denials.all();
        denials.extend(self.withheld.iter().map(|path| Denial::of_reading(top.join(path), "")));
        denials
    }

    /// What the change itself has at a path.
    pub fn after_change(&self, path: &Path) -> Option<Entry> {
        match self.comparison.files.get(path) {
            Some(file) => file.new.clone(),
            None if self.vacated.contains(path) => None,
            None => self.comparison.base.get(path),
        }
    }

    /// The edits that turn the change's tree into the snapshot's. A later step overrides an earlier one.
    pub async fn edits(&self, repository: &Repository) -> Result<Edits> {
        let mut edits = Edits::new();
        self.remove_unfit_files(&mut edits);
        self.remove_outward_links(repository, &mut edits).await?;
        self.restore_agent_files(&imports::find(&repository.store, &self.comparison.base).await?, &mut edits);
        self.add_base_versions(&mut edits);
        if repository.is_partial {
            self.remove_missing_files(repository, &mut edits).await?;
        }
        Ok(edits)
    }

    fn remove_unfit_files(&self, edits: &mut Edits) {
        let base = &self.comparison.base;
        let mut unfit: Vec<&Path> = base.with_mode(SUBMODULE_MODE).map(|(path, _)| path).collect();
        unfit.extend(base.paths().filter(|path| self.is_unfit(path)));
        for file in self.comparison.files.values() {
            if self.is_unfit(&file.path) || file.new.as_ref().is_some_and(|entry| entry.mode == SUBMODULE_MODE) {
                unfit.push(&file.path);
            }
        }
        for path in unfit {
            let is_file_now =
                self.after_change(path).is_some_and(|it| it.mode == SUBMODULE_MODE || self.is_unfit(path));
            // Removing a path that has become a folder would remove the files in it.
            if is_file_now {
                edits.insert(path.to_owned(), Edit::Remove);
            }
        }
    }

    fn is_unfit(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        let name = bytes.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        // Git takes a folder with a `HEAD` file for a bare repository, and would run what its `config` names.
        name.eq_ignore_ascii_case(b"HEAD") || is_in_own_folder(path) || self.is_withheld(path)
    }

    async fn remove_outward_links(&self, repository: &Repository, edits: &mut Edits) -> Result<()> {
        for (path, target) in self.comparison.base.links() {
            let is_untouched = !self.comparison.files.contains_key(path) && !self.vacated.contains(path);
            if is_untouched && !stays_inside(path, target) {
                edits.insert(path.clone(), Edit::Remove);
            }
        }
        let mut links = Vec::new();
        for file in self.comparison.files.values() {
            if let Some(entry) = file.new.as_ref().filter(|entry| entry.mode == LINK_MODE) {
                links.push((&file.path, entry.object.as_str()));
            }
        }
        let objects: BTreeSet<&str> = links.iter().map(|(_, object)| *object).collect();
        let targets = repository.store.read_small(&objects, LINK_BYTES).await?;
        for (path, object) in links {
            if !targets.get(object).is_some_and(|target| stays_inside(path, platform::path_from_bytes(target))) {
                edits.insert(path.clone(), Edit::Remove);
            }
        }
        Ok(())
    }

    /// Puts back the base version of whatever an agent loads by itself. A link among those becomes a copy of what it
    /// led to at the base, since the change may have edited that.
    fn restore_agent_files(&self, imported: &BTreeSet<PathBuf>, edits: &mut Edits) {
        let base = &self.comparison.base;
        let linked = base.links().keys().map(PathBuf::as_path);
        let imported: HashSet<PathBuf> = imported.iter().map(|path| names::folded(path)).collect();
        let is_loaded = |path: &&Path| names::steers_agents(path) || imported.contains(&names::folded(path));
        let paths: BTreeSet<&Path> = self.comparison.touched().chain(linked).filter(is_loaded).collect();
        for path in &paths {
            if self.after_change(path).is_some() {
                edits.insert(path.to_path_buf(), Edit::Remove);
            }
        }
        for path in paths {
            let Some(real) = base.get(path).and_then(|_| base.resolve(path)) else { continue };
            if real.as_os_str().is_empty() || self.is_below_changed_file(path) {
                continue;
            }
            for (source, _) in base.under(&real) {
                let below = source.strip_prefix(&real).unwrap_or(Path::new(""));
                let copy: PathBuf = path.components().chain(below.components()).collect();
                if let Some(source) = base.resolve(&source)
                    && let Some(entry) = base.follow(&source)
                    && !self.is_withheld(&source)
                    && !self.is_unfit(&copy)
                {
                    edits.insert(copy, Edit::Put(entry));
                }
            }
        }
    }

    /// Whether the change has put a file of its own where one of this path's folders was.
    fn is_below_changed_file(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| !names::steers_agents(folder) && self.after_change(folder).is_some())
    }

    fn add_base_versions(&self, edits: &mut Edits) {
        for file in self.comparison.files.values() {
            if let Some(entry) = file.old.as_ref().filter(|entry| entry.mode != SUBMODULE_MODE)
                && !self.is_unfit(file.old_path())
            {
                // A link is copied as a file that holds its target.
                let copy = Entry { mode: PLAIN_MODE.to_owned(), object: entry.object.clone() };
                edits.insert(Path::new(BASE_FOLDER).join(file.old_path()), Edit::Put(copy));
            }
        }
    }

    /// Leaves out the files whose contents a partial clone has never downloaded.
    async fn remove_missing_files(&self, repository: &Repository, edits: &mut Edits) -> Result<()> {
        let mut files: Vec<(PathBuf, Entry)> = Vec::new();
        let changed = self.comparison.files.keys().map(PathBuf::as_path);
        for path in self.comparison.base.paths().chain(changed).filter(|path| !edits.contains_key(*path)) {
            files.extend(self.after_change(path).map(|entry| (path.to_owned(), entry)));
        }
        for (path, edit) in edits.iter() {
            if let Edit::Put(entry) = edit {
                files.push((path.clone(), entry.clone()));
            }
        }
        let objects: BTreeSet<&str> = files.iter().map(|(_, entry)| entry.object.as_str()).collect();
        let sizes = repository.store.sizes(&objects).await?;
        for (path, entry) in files {
            if !sizes.contains_key(&entry.object) {
                edits.insert(path, Edit::Remove);
            }
        }
        Ok(())
    }
}

/// Whether a path is in the folder that Convene adds to a snapshot.
fn is_in_own_folder(path: &Path) -> bool {
    let could_be = path.as_os_str().as_encoded_bytes().first().is_some_and(|byte| *byte == b'.' || !byte.is_ascii());
    could_be && names::folded(path).components().next() == Path::new(BASE_FOLDER).components().next()
}

/// Whether a link cannot lead out of the snapshot, provided that the same holds for every other link in it.
///
/// That is so if it climbs only at its start, through real folders. After a name, `..` could undo another link.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let mut depth = link.components().count() - 1;
    let mut has_descended = false;
    for component in target.components() {
        match component {
            Component::CurDir => {}
            Component::Normal(_) => has_descended = true,
            Component::ParentDir if depth > 0 && !has_descended => depth -= 1,
            _ => return false,
        }
    }
    let bytes = target.as_os_str().as_encoded_bytes();
    !bytes.is_empty() && !bytes.contains(&0)
}
