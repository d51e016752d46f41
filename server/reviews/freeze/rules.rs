//! Reads the project's rules for reviewers, as the base has them.

use super::{comparison::FilePair, content::Text, denials::Denials, names, repository::Repository, tree::Tree};
use crate::{model::Result, reviews::change::Rules};
use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

/// These hold for the folder that they are in, and all below it.
const NAMES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", "REVIEW.md", ".agents/memory.md"];
const RULES_LIMIT: u64 = 1 << 20;

/// The rules of the top folder, the working folder, and those above the changed files, outermost first.
pub async fn read(repository: &Repository, base: &Tree, denials: &Denials, files: &[&FilePair]) -> Result<Vec<Rules>> {
    let mut folders: BTreeSet<&Path> = repository.subfolder().ancestors().collect();
    folders.extend(files.iter().flat_map(|file| file.names()).flat_map(|path| path.ancestors().skip(1)));
    let mut found = Vec::new();
    // One file is often a link to another, or a copy of it.
    let mut seen = HashSet::new();
    for folder in folders {
        for path in NAMES.map(|name| folder.join(name)) {
            if let Some(real) = base.resolve(&path)
                && let Some(entry) = base.follow(&real)
                && !denials.denies(&path)
                && !denials.denies(&real)
                && seen.insert((folder, entry.object.clone()))
            {
                found.push((path, entry.object));
            }
        }
    }

    let objects: BTreeSet<&str> = found.iter().map(|(_, object)| object.as_str()).collect();
    let contents = repository.store.read_small(&objects, RULES_LIMIT).await?;
    let mut rules = Vec::new();
    for (path, object) in &found {
        let Some(text) = contents.get(object).and_then(|bytes| Text::of(path, bytes)) else { continue };
        let text = String::from_utf8_lossy(&text.bytes).replace(['\0', '\u{feff}'], "");
        if !text.trim().is_empty() {
            rules.push(Rules { path: names::display(path), text });
        }
    }
    Ok(rules)
}
