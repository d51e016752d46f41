//! Every file of one git tree, in memory, for looking paths up and following links without a checkout.

use super::objects::{LINK_MODE, ObjectStore};
use crate::{
    host::{git::trees::Entry, lock, platform},
    model::Result,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex},
};

/// The most links that are followed on the way to one file.
const LINKS_FOLLOWED: usize = 16;
/// No system takes a longer target for a link.
pub const LINK_BYTES: u64 = 1000;
/// The longest listing that is kept between reviews, which is of some 100,000 files.
const BYTES_KEPT: usize = 10 << 20;

/// The tree that was listed last. A tree never changes, and a review's snapshot and the branch's next review need it again.
static LATEST: Mutex<Option<Arc<Tree>>> = Mutex::new(None);

/// Git's listing is kept as it is, since a value for each of many thousand files would cost more than all else here.
pub struct Tree {
    id: String,
    listing: Vec<u8>,
    /// In the order of their paths' bytes.
    records: Vec<Record>,
    /// The target of each link.
    links: BTreeMap<PathBuf, PathBuf>,
}

/// Where one file is in the listing. `header` is its mode, its type and its object.
struct Record {
    header: Range<usize>,
    path: Range<usize>,
}

impl Tree {
    pub async fn list(store: &ObjectStore, id: &str) -> Result<Arc<Self>> {
        if let Some(latest) = lock(&LATEST).as_ref().filter(|latest| latest.id == id) {
            return Ok(latest.clone());
        }
        let tree = Arc::new(Self::ask_git(store, id).await?);
        if tree.listing.len() <= BYTES_KEPT {
            *lock(&LATEST) = Some(tree.clone());
        }
        Ok(tree)
    }

    async fn ask_git(store: &ObjectStore, id: &str) -> Result<Self> {
        let listing = store.git.run(["ls-tree", "-r", "-z", "--full-tree", id]).await?;
        let mut records = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(0, &listing) {
            if let Some(tab) = memchr::memchr(b'\t', &listing[start..end]) {
                records.push(Record { header: start..start + tab, path: start + tab + 1..end });
            }
            start = end + 1;
        }
        let mut tree = Self { id: id.to_owned(), listing, records, links: BTreeMap::new() };

        let links: Vec<(PathBuf, Entry)> =
            tree.with_mode(LINK_MODE).map(|(path, entry)| (path.to_owned(), entry)).collect();
        let objects: BTreeSet<&str> = links.iter().map(|(_, entry)| entry.object.as_str()).collect();
        let targets = store.read_small(&objects, LINK_BYTES).await?;
        for (path, entry) in &links {
            let target = targets.get(&entry.object).map_or(Path::new("/"), |bytes| platform::path_from_bytes(bytes));
            tree.links.insert(path.clone(), target.to_owned());
        }
        Ok(tree)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.records.iter().map(|record| self.path(record))
    }

    pub fn with_mode(&self, mode: &'static str) -> impl Iterator<Item = (&Path, Entry)> {
        let has_mode = move |record: &&Record| self.listing[record.header.clone()].starts_with(mode.as_bytes());
        self.records.iter().filter(has_mode).map(|record| (self.path(record), self.entry(record)))
    }

    /// Each link with its target. A target that could not be read is given as one that leads outside.
    pub fn links(&self) -> &BTreeMap<PathBuf, PathBuf> {
        &self.links
    }

    /// What is at exactly this path. No link is followed.
    pub fn get(&self, path: &Path) -> Option<Entry> {
        let wanted = path.as_os_str().as_encoded_bytes();
        let index = self.records.binary_search_by(|record| self.listing[record.path.clone()].cmp(wanted)).ok()?;
        Some(self.entry(&self.records[index]))
    }

    /// The files at or below a path.
    pub fn under(&self, path: &Path) -> Vec<(PathBuf, Entry)> {
        let prefix = path.as_os_str().as_encoded_bytes();
        let first = self.records.partition_point(|record| &self.listing[record.path.clone()] < prefix);
        let mut files = Vec::new();
        for record in &self.records[first..] {
            if !self.listing[record.path.clone()].starts_with(prefix) {
                break;
            }
            if self.path(record).starts_with(path) {
                files.push((self.path(record).to_owned(), self.entry(record)));
            }
        }
        files
    }

    /// Where a path leads once its links are followed. `None` if that is outside the tree, or round in a circle.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        let mut pending: Vec<Component> = path.components().rev().collect();
        let mut followed = 0;
        while let Some(component) = pending.pop() {
            match component {
                Component::CurDir => {}
                Component::Normal(name) => real.push(name),
                Component::ParentDir if real.pop() => {}
                _ => return None,
            }
            if let Some(target) = self.links.get(&real) {
                followed += 1;
                if followed > LINKS_FOLLOWED {
                    return None;
                }
                real.pop();
                pending.extend(target.components().rev());
            }
        }
        Some(real)
    }

    /// The plain file that a path leads to.
    pub fn follow(&self, path: &Path) -> Option<Entry> {
        self.get(&self.resolve(path)?).filter(Entry::is_plain_file)
    }

    fn path(&self, record: &Record) -> &Path {
        platform::path_from_bytes(&self.listing[record.path.clone()])
    }

    fn entry(&self, record: &Record) -> Entry {
        let header = String::from_utf8_lossy(&self.listing[record.header.clone()]);
        let mut words = header.split(' ');
        let mode = words.next().unwrap_or_default().to_owned();
        Entry { mode, object: words.next_back().unwrap_or_default().to_owned() }
    }
}
