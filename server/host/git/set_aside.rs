//! The record of the files in a worktree that are not the agent's change: the copies that `.worktreeinclude` asked for,
//! and the by-products of set-up and checks.
//!
//! It is a file beside the worktree's folder, where no confined agent or command can write.

use super::{file_state::parents, ignored};
use crate::{
    host::{files, off_thread, platform},
    model::{Error, Result, id, worktree::Worktree},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

const RECORD_PREFIX: &str = ".record-";

/// Paths are from the top of the worktree.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SetAside {
    /// The files that were copied from the user's checkout.
    #[serde(with = "path_keys")]
    pub copies: HashMap<PathBuf, CopiedFile>,
    pub is_copying_done: bool,
    /// The name of the folder that holds the copies, for those who know a worktree only by its path.
    pub folder_name: Option<String>,
    /// The agent's tree when the last command began. It has the agent's own version of each by-product.
    pub tree: Option<String>,
    /// The files that a command made, changed or deleted, and the copies, as Convene last left them.
    #[serde(with = "path_keys")]
    pub files: HashMap<PathBuf, ByProduct>,
    /// The submodules and nested repositories that only commands have changed, each with its [`folder_stamp`].
    #[serde(with = "path_keys")]
    pub repositories: HashMap<PathBuf, String>,
    /// The dependency folders that a command made. They stay out of the tree even if the agent installs them again.
    pub dependency_folders: HashSet<PathBuf>,
    pub running: Option<RunningCommand>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CopiedFile {
    pub size: u64,
    /// The id that git gives its contents, unless they are no secret: very short, or in the base commit already.
    pub object: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ByProduct {
    /// The file is the agent's once its [`stamp`] differs from this.
    pub stamp: String,
    pub is_from_check: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunningCommand {
    pub is_check: bool,
    /// What the agent had made that no tree holds, such as ignored files. It stays the agent's.
    #[serde(with = "path_keys")]
    pub agents_own: HashMap<PathBuf, ()>,
}

impl SetAside {
    /// Reads the record as it was saved. A worktree that has none gives an empty one.
    pub async fn load(worktree: &Worktree) -> Result<Self> {
        let file = record_file(worktree);
        off_thread(move || match fs::read(&file) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|cause| Error::io("read", &file, &cause.into())),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(cause) => Err(Error::io("read", &file, &cause)),
        })
        .await
    }

    /// Finds the record of the worktree at `top`, if that is a worktree with copies. This blocks.
    pub fn of_folder(top: &Path) -> Option<Self> {
        let name = top.file_name()?.to_str()?;
        for entry in fs::read_dir(top.parent()?).ok()?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(RECORD_PREFIX)
                && let Ok(bytes) = fs::read(entry.path())
                && let Ok(record) = serde_json::from_slice::<Self>(&bytes)
                && record.folder_name.as_deref() == Some(name)
            {
                return Some(record);
            }
        }
        None
    }

    /// Reads the record, without the by-products that the agent has changed since.
    pub async fn current(worktree: &Worktree) -> Result<Self> {
        let mut record = Self::load(worktree).await?;
        let root = worktree.path.clone();
        off_thread(move || {
            record.files.retain(|path, file| stamp(&root.join(path)) == file.stamp);
            record.repositories.retain(|path, stamp| folder_stamp(&root, path) == *stamp);
            Ok(record)
        })
        .await
    }

    pub async fn save(&self, worktree: &Worktree) -> Result<()> {
        let text = serde_json::to_string(self).map_err(Error::internal)?;
        let file = record_file(worktree);
        off_thread(move || files::write_private(&file, &text)).await
    }

    /// Whether the tree is to have the agent's earlier version of this path. While a command runs, that is every path.
    pub fn is_by_product(&self, path: &Path) -> bool {
        self.running.is_some() || self.files.contains_key(path) || self.dependency_folder_of(path).is_some()
    }

    pub fn dependency_folder_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        parents(path).find(|folder| self.dependency_folders.contains(*folder))
    }
}

pub fn record_file(worktree: &Worktree) -> PathBuf {
    worktree.path.with_file_name(format!("{RECORD_PREFIX}{}.json", worktree.id))
}

/// Where the files that checks wrote are moved to. An edit that a person made during a check may be among them.
pub fn undone_folder(worktree: &Worktree) -> PathBuf {
    worktree.path.with_file_name(format!(".undone-{}", worktree.id))
}

/// The ref that keeps git from pruning [`SetAside::tree`]. Git's pruning overlooks a linked worktree's private refs.
pub fn tree_ref(worktree: &Worktree) -> String {
    format!("refs/convene/worktrees/{}", worktree.id)
}

/// A text that changes when a file is written. Reading the contents instead would take too long in a dependency folder.
pub fn stamp(path: &Path) -> String {
    match path.symlink_metadata() {
        Err(_) => "absent".to_owned(),
        Ok(meta) if meta.is_dir() => "folder".to_owned(),
        Ok(meta) => {
            let modified = meta.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            format!("{} {} {:o}", meta.len(), modified.unwrap_or_default().as_nanos(), platform::permission_bits(&meta))
        }
    }
}

/// A text that changes when any file in a folder is added, written or deleted, apart from dependencies and caches.
pub fn folder_stamp(root: &Path, folder: &Path) -> String {
    let mut lines = Vec::new();
    for path in ignored::leaves(root, &[folder.to_owned()]) {
        if !ignored::is_replaceable(root, &path) {
            lines.push(format!("{} {}", path.display(), stamp(&root.join(&path))));
        }
    }
    lines.sort();
    id::sha256(lines.join("\n"))
}

/// Stores a map by path as a JSON object. A path that is not Unicode becomes a slash and its bytes in hex.
mod path_keys {
    use crate::host::git::trees;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::{collections::HashMap, path::PathBuf};

    pub fn serialize<S: Serializer, T: Serialize>(map: &HashMap<PathBuf, T>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(map.iter().map(|(path, value)| match path.to_str() {
            Some(text) => (text.to_owned(), value),
            None => (format!("/{}", hex::encode(path.as_os_str().as_encoded_bytes())), value),
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        from: D,
    ) -> Result<HashMap<PathBuf, T>, D::Error> {
        let mut map = HashMap::new();
        for (key, value) in HashMap::<String, T>::deserialize(from)? {
            let path = match key.strip_prefix('/') {
                Some(digits) => trees::to_path(&hex::decode(digits).map_err(serde::de::Error::custom)?),
                None => PathBuf::from(key),
            };
            map.insert(path, value);
        }
        Ok(map)
    }
}
