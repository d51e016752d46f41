//! Finds the files that instructions pull in, as `CLAUDE.md` and `GEMINI.md` do with `@docs/style.md`.

use crate::{
    model::Result,
    reviews::freeze::{content::FILE_LIMIT, objects::ObjectStore, tree::Tree},
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

const IMPORTERS: [&str; 3] = ["CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"];
/// No CLI follows a longer chain of imports.
const DEPTH_LIMIT: usize = 5;

/// The paths that the base's instructions import, whether or not the base has a file there.
pub async fn find(store: &ObjectStore, base: &Tree) -> Result<BTreeSet<PathBuf>> {
    let is_importer = |path: &&Path| {
        let bytes = path.as_os_str().as_encoded_bytes();
        bytes.ends_with(b".md") && IMPORTERS.iter().any(|name| path.ends_with(name))
    };
    let mut pending: Vec<PathBuf> = base.paths().filter(is_importer).map(Path::to_owned).collect();
    let mut imported = BTreeSet::new();
    for _ in 0..DEPTH_LIMIT {
        let files: Vec<_> = pending.drain(..).filter_map(|path| Some((base.follow(&path)?, path))).collect();
        let objects: BTreeSet<&str> = files.iter().map(|(entry, _)| entry.object.as_str()).collect();
        let contents = store.read_small(&objects, FILE_LIMIT).await?;
        for (entry, path) in &files {
            let text = contents.get(&entry.object).map(|bytes| String::from_utf8_lossy(bytes)).unwrap_or_default();
            for name in text.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
                // A sentence may end with the name.
                let name = name.trim_end_matches(['.', ',', ';', ':', ')']);
                if let Some(real) = base.resolve(&path.with_file_name("").join(name))
                    && !name.is_empty()
                    && imported.insert(real.clone())
                {
                    pending.push(real);
                }
            }
        }
    }
    Ok(imported)
}
