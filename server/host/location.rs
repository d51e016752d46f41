//! Gives a project's folder its id, and recognises that folder after it has moved.
//!
//! Nothing is written into the project for this, so a clone carries no trace of the project that it came from.

use super::{Home, files, platform};
use crate::model::{
    Result,
    id::{self, ProjectId},
};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

/// A folder in the state folder, with one file for each path whose project id is not the digest of that path.
pub const PROJECT_IDS: &str = "project-ids";
const ID_LENGTH: usize = 12;
/// How many of a missing folder's neighbours are looked at, in case it was renamed.
const NEIGHBOUR_LIMIT: usize = 2000;

/// The id of the project whose root is `root`. It is a digest of that path, unless a project has moved to or from there.
pub fn project_id(root: &Path) -> ProjectId {
    let digest = path_digest(root);
    let assigned = Home::locate().ok().and_then(|home| fs::read_to_string(id_file(&home, &digest)).ok());
    assigned.filter(|id| id.len() == ID_LENGTH && hex::decode(id).is_ok()).unwrap_or(digest).into()
}

/// Gives `project` to the path that it has moved to, and a new id to whatever is put at its old path.
pub fn transfer_id(home: &Home, project: &ProjectId, moved: &Move) -> Result<()> {
    if moved.from != moved.to && project_id(&moved.from) == *project {
        files::write_private(&id_file(home, &path_digest(&moved.from)), &id::random_hex::<{ ID_LENGTH / 2 }>())?;
    }
    files::write_private(&id_file(home, &path_digest(&moved.to)), project)
}

fn path_digest(root: &Path) -> String {
    id::sha256(root.as_os_str().as_encoded_bytes())[..ID_LENGTH].to_owned()
}

fn id_file(home: &Home, digest: &str) -> PathBuf {
    home.path().join(PROJECT_IDS).join(digest)
}

/// What the file system knows of a project's folder, apart from its path. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FolderIdentity {
    /// The inode and birth time of the folder, which a rename keeps.
    folder: Option<String>,
    /// The inode and birth time of the project's git folder.
    git_folder: Option<String>,
    /// When git made the repository, to the nanosecond. A move to another disk keeps this, and a clone has its own.
    initialised: Option<String>,
}

/// How sure it is that two identities are of one project.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Unrelated,
    /// A copy of the repository, which is what a move to another disk makes.
    Copy,
    Same,
}

impl FolderIdentity {
    pub fn of(root: &Path) -> Self {
        let git_folder = git_folder(root);
        if !git_folder.join("HEAD").is_file() {
            return Self { folder: inode(root), ..Self::default() };
        }
        Self { folder: inode(root), git_folder: inode(&git_folder), initialised: initialised(&git_folder) }
    }

    /// How the folder that is `now` somewhere relates to this one. A repository goes where its git folder goes.
    pub fn likeness(&self, now: &Self) -> Likeness {
        let agree = |then: &Option<String>, now: &Option<String>| then.is_some() && then == now;
        let was_repository = self.git_folder.is_some() || self.initialised.is_some();
        if agree(&self.git_folder, &now.git_folder) || (!was_repository && agree(&self.folder, &now.folder)) {
            Likeness::Same
        } else if agree(&self.initialised, &now.initialised) {
            Likeness::Copy
        } else {
            Likeness::Unrelated
        }
    }

    /// Looks for this very folder among the neighbours of `old_root`.
    pub fn find_renamed(&self, old_root: &Path) -> Option<PathBuf> {
        if *self == Self::default() {
            return None;
        }
        let neighbours = fs::read_dir(old_root.parent()?).ok()?.take(NEIGHBOUR_LIMIT).flatten();
        let mut folders = neighbours.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.find(|entry| self.likeness(&Self::of(&entry.path())) == Likeness::Same).map(|entry| entry.path())
    }
}

/// A project's git folder. The root of a bare repository, or of a submodule, is its own git folder.
pub fn git_folder(root: &Path) -> PathBuf {
    let inside = root.join(".git");
    if inside.is_dir() { inside } else { root.to_owned() }
}

/// A folder's inode and birth time. `None` where the file system keeps no birth time, since an inode alone is soon
/// given to another folder.
fn inode(folder: &Path) -> Option<String> {
    let born = fs::metadata(folder).ok()?.created().ok()?;
    if born == UNIX_EPOCH {
        return None;
    }
    platform::identity(folder).ok()
}

/// When git made the repository, going by `description`, which git writes then and never again. A time in whole seconds
/// is too common to go by.
fn initialised(git_folder: &Path) -> Option<String> {
    let written =
        fs::metadata(git_folder.join("description")).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    if written.subsec_nanos() == 0 { None } else { Some(written.as_nanos().to_string()) }
}

/// A project's root, before and after it moved.
#[derive(Clone, Debug)]
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Move {
    /// Where `path` is now, or `None` if the move did not take it along.
    pub fn follow(&self, path: &Path) -> Option<PathBuf> {
        if let Some(moved) = rebase(path, &self.from, &self.to) {
            return Some(moved);
        }
        if path.exists() {
            return None;
        }
        // What moved may be a folder above the root, which also holds other checkouts of the repository.
        for (from, to) in self.from.ancestors().zip(self.to.ancestors()) {
            if let Some(moved) = rebase(path, from, to) {
                return if moved.exists() { Some(moved) } else { None };
            }
            if from.file_name() != to.file_name() {
                break;
            }
        }
        None
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(folder: &str, git_folder: &str, initialised: &str) -> FolderIdentity {
        let known = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        FolderIdentity { folder: known(folder), git_folder: known(git_folder), initialised: known(initialised) }
    }

    #[test]
    fn a_renamed_folder_is_the_same_and_a_clone_is_unrelated() {
        let repository = identity("f", "g", "t");
        let plain = identity("f", "", "");
        assert_eq!(repository.likeness(&repository), Likeness::Same);
        assert_eq!(repository.likeness(&identity("other", "g", "t")), Likeness::Same);
        assert_eq!(repository.likeness(&identity("other", "other", "t")), Likeness::Copy);
        assert_eq!(repository.likeness(&identity("other", "other", "other")), Likeness::Unrelated);
        assert_eq!(repository.likeness(&plain), Likeness::Unrelated);
        assert_eq!(plain.likeness(&repository), Likeness::Same);
        assert_eq!(FolderIdentity::default().likeness(&FolderIdentity::default()), Likeness::Unrelated);
    }

    #[test]
    fn a_move_takes_along_what_was_inside_or_moved_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        for existing in ["new/shop", "new/shop-hotfix", "old/shop-stayed"] {
            fs::create_dir_all(at(existing)).unwrap();
        }
        let moved = Move { from: at("old/shop"), to: at("new/shop") };
        let follow = |path: &str| moved.follow(&at(path)).map(PathBuf::into_os_string);
        assert_eq!(follow("old/shop"), Some(at("new/shop").into()));
        assert_eq!(follow("old/shop/out.json"), Some(at("new/shop/out.json").into()));
        assert_eq!(follow("old/shop-hotfix"), Some(at("new/shop-hotfix").into()));
        assert_eq!(follow("old/shop-stayed"), None);
        assert_eq!(follow("old/shop-deleted"), None);
        assert_eq!(follow("elsewhere/shop"), None);
    }
}
