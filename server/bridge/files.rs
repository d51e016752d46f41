//! `send_files`: copies into a folder of the state folder, and tells the recipient where.

use super::{Bridge, Member, Reply};
use crate::{
    host::files,
    model::{Error, Result, id, mail::Kind, text},
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

const SIZE_LIMIT: u64 = 1 << 20;
const ENTRY_LIMIT: usize = 128;

#[derive(Deserialize, JsonSchema)]
pub struct Parcel {
    to: String,
    #[schemars(length(min = 1, max = 4096), inner(length(min = 1)))]
    paths: Vec<PathBuf>,
}

/// Each under the name that it gets. A folder has no contents.
#[derive(Default)]
struct Entries {
    found: Vec<(PathBuf, Option<Vec<u8>>)>,
    size: u64,
}

impl Bridge {
    pub(super) async fn send_files(self: Arc<Self>, member: Member, Parcel { to, paths }: Parcel) -> Result<Reply> {
        if self.online(&to)?.peer.name == member.name {
            return Err(Error::invalid("That is you."));
        }
        let (cwd, folder) = (member.cwd.clone(), self.home.path().join("inbox").join(id::uuid()));
        let target = folder.clone();
        let names =
            tokio::task::spawn_blocking(move || copy(&cwd, &paths, &target)).await.map_err(Error::internal)??;
        let what = format!("{} in {}", text::count(names.len(), "file"), folder.display());
        let mail = member.mail(&to, Kind::Message, format!("I have put {what}:\n{}", names.join("\n")));
        let text = format!("Put {what}, and told {to} in message {}.", mail.id);
        self.store.write(move |tx| tx.add_mail(&mail, &[to], &[])).await.map(|_| text.into())
    }
}

/// Everything is read before anything is written. Returns the files' names.
fn copy(cwd: &Path, paths: &[PathBuf], folder: &Path) -> Result<Vec<String>> {
    let mut entries = Entries::default();
    for path in paths {
        // A trailing slash or dot would hide that it is a link.
        let path: PathBuf = cwd.join(path).components().collect();
        let name =
            Path::new(path.file_name().ok_or(Error::invalid(format!("{} has no name of its own.", path.display())))?);
        if entries.found.iter().any(|(taken, _)| taken == name) {
            return Err(Error::invalid(format!("Two of the paths end in {}.", name.display())));
        }
        entries.add(&path, name)?;
    }
    fs::create_dir_all(folder).map_err(|cause| Error::io("make", folder, &cause))?;
    for (name, contents) in &entries.found {
        let path = folder.join(name);
        let written = contents.as_ref().map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes));
        written.map_err(|cause| Error::io("write", &path, &cause)).inspect_err(|_| drop(fs::remove_dir_all(folder)))?;
    }
    Ok(entries
        .found
        .iter()
        .filter(|(_, contents)| contents.is_some())
        .map(|(name, _)| name.display().to_string())
        .collect())
}

impl Entries {
    fn add(&mut self, path: &Path, name: &Path) -> Result<()> {
        let unreadable = |cause| Error::io("read", path, &cause);
        let meta = path.symlink_metadata().map_err(unreadable)?;
        self.size += if meta.is_file() { meta.len() } else { 0 };
        if self.found.len() >= ENTRY_LIMIT || self.size > SIZE_LIMIT {
            let error = Error::invalid(format!("Nothing was sent: that is over 1 MiB or {ENTRY_LIMIT} entries."));
            return Err(error.hint("Your peer is on this machine, so send the path instead."));
        }
        if !meta.is_file() && !meta.is_dir() {
            return Err(Error::invalid(format!("Nothing was sent: {} is a link or a special file.", path.display())));
        }
        self.found.push((name.to_owned(), meta.is_file().then(|| files::read(path, SIZE_LIMIT as usize)).transpose()?));
        for entry in meta.is_dir().then(|| fs::read_dir(path)).transpose().map_err(unreadable)?.into_iter().flatten() {
            let entry = entry.map_err(unreadable)?;
            self.add(&entry.path(), &name.join(entry.file_name()))?;
        }
        Ok(())
    }
}
