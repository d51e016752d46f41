//! Reads git attributes. Those that take a file out of a review count only as the base has them.

use super::{objects::ObjectStore, tree::Tree};
use crate::{
    host::git::{
        Git,
        trees::{self, TemporaryIndex},
    },
    model::Result,
};
use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

/// What the base's `.gitattributes` files say of one path.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// `Some(false)` says that the file is written by hand, whatever its name or its header suggests.
    pub is_generated: Option<bool>,
    /// Whether the file is marked `binary` or `-diff`, or is kept in Git LFS.
    pub is_binary: bool,
    pub is_encrypted: bool,
}

pub async fn at_base(store: &ObjectStore, base: &Tree, paths: &[PathBuf]) -> Result<HashMap<PathBuf, Attributes>> {
    let mut files = BTreeMap::new();
    for folder in paths.iter().flat_map(|path| path.ancestors().skip(1)) {
        let file = folder.join(".gitattributes");
        if let Some(entry) = base.get(&file).filter(|entry| entry.is_plain_file()) {
            files.insert(file, entry);
        }
    }
    let mut found: HashMap<PathBuf, Attributes> = HashMap::new();
    if files.is_empty() {
        return Ok(found);
    }
    let index = TemporaryIndex::empty(&store.git)?;
    index.insert(&Vec::from_iter(files.iter().map(|(path, entry)| (path.as_path(), entry)))).await?;
    let command = ["check-attr", "--cached", "-z", "--stdin", "linguist-generated", "diff", "filter"];
    for Row { path, name, value } in parse(&index.git.feed(command, &trees::nul_separated(paths)).await?) {
        let attributes = found.entry(path).or_default();
        match (name.as_str(), value.as_str()) {
            ("linguist-generated", value) => attributes.is_generated = Some(!["unset", "false"].contains(&value)),
            ("diff", "unset") | ("filter", "lfs") => attributes.is_binary = true,
            ("filter", filter) => attributes.is_encrypted = encrypts(filter),
            _ => {}
        }
    }
    Ok(found)
}

/// The name of the filter of each of these working files that has one.
pub async fn filters(git: &Git, paths: &[PathBuf]) -> Result<HashMap<PathBuf, String>> {
    if paths.is_empty() {
        return Ok(HashMap::new());
    }
    // With the checkout's own index, git would first read all of it.
    let index = TemporaryIndex::empty(git)?;
    let listing = index.git.feed(["check-attr", "-z", "--stdin", "filter"], &trees::nul_separated(paths)).await?;
    Ok(parse(&listing).into_iter().map(|row| (row.path, row.value)).collect())
}

/// Whether a filter of this name keeps a file encrypted in commits, and in plain text in the checkout.
pub fn encrypts(filter: &str) -> bool {
    ["crypt", "sops", "agenix", "strongbox", "secret", "vault", "gpg"].iter().any(|word| filter.contains(word))
}

struct Row {
    path: PathBuf,
    name: String,
    value: String,
}

/// Reads the output of `git check-attr -z`, without the attributes that are unspecified.
fn parse(listing: &[u8]) -> Vec<Row> {
    let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let specified = fields.chunks_exact(3).filter(|row| row[2] != b"unspecified");
    specified.map(|row| Row { path: trees::to_path(row[0]), name: text(row[1]), value: text(row[2]) }).collect()
}

/// The attributes of one path, from what [`at_base`] gave.
pub fn of(all: &HashMap<PathBuf, Attributes>, path: &Path) -> Attributes {
    all.get(path).copied().unwrap_or_default()
}
