//! Lists the files of a change, says which are left out of its review and why, and gives the diffs of the rest.
//!
//! A change must not be able to hide code. A file is skipped as generated only if the base says so, and contents that
//! should be text but are not leave the review incomplete.

use super::{
    attributes::{self, Attributes},
    comparison::{FilePair, OutsideTrees},
    content::{FILE_LIMIT, Text},
    denials::Denials,
    names,
    objects::{LINK_MODE, PLAIN_MODE},
    repository::Repository,
    text_diffs::{self, TextPair},
    tree::Tree,
};
use crate::{
    host::git::trees::{Entry, SUBMODULE_MODE},
    model::{Error, ErrorKind, Result, worktree::list},
    reviews::{
        change::{ChangedFile, Omission},
        diff::{FileDiff, Line, LineKind},
    },
};
use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

/// The most bytes that are read for one change. The smallest files are taken first.
const BYTES_LIMIT: u64 = 24 << 20;

pub struct Describer<'a> {
    pub repository: &'a Repository,
    pub base: &'a Tree,
    pub denials: &'a Denials,
    /// A document was asked for by name, so it is never skipped for its kind.
    pub is_document: bool,
}

#[derive(Default)]
pub struct Description {
    pub files: Vec<ChangedFile>,
    pub diffs: Vec<FileDiff>,
    pub warnings: Vec<String>,
}

/// What has been found out about one file so far.
struct Draft<'a> {
    file: &'a FilePair,
    /// The base's attributes for the file's path before the change.
    attributes: Attributes,
    omission: Option<Omission>,
    lines: Vec<Line>,
}

impl Describer<'_> {
    pub async fn describe(&self, files: &[&FilePair]) -> Result<Description> {
        let store = &self.repository.store;
        let paths: Vec<PathBuf> = files.iter().flat_map(|file| file.names()).map(Path::to_owned).collect();
        let objects: BTreeSet<&str> = files.iter().flat_map(|file| blobs(file)).collect();
        let (attributes, sizes) =
            tokio::try_join!(Box::pin(attributes::at_base(store, self.base, &paths)), store.sizes(&objects))?;
        let mut drafts = Vec::new();
        for file in files {
            let omission = self.omission_by_path(file, &attributes);
            let attributes = attributes::of(&attributes, file.old_path());
            drafts.push(Draft { file, attributes, omission, lines: Vec::new() });
        }

        let contents = store.read(&self.fit_into_limits(&mut drafts, &sizes)?).await?;
        let mut compared = Vec::new();
        let mut pairs = Vec::new();
        for draft in drafts.iter_mut().filter(|draft| draft.omission.is_none()) {
            if let Some(OutsideTrees::Lines(lines)) = &draft.file.outside {
                draft.lines.clone_from(lines);
            } else if let Some(pair) = self.read_texts(draft, &contents) {
                pairs.push(pair);
                compared.push(draft);
            }
        }
        drop(contents);
        for (draft, hunks) in compared.into_iter().zip(text_diffs::compare(store, pairs).await?) {
            match hunks {
                Some(lines) => draft.lines.extend(lines),
                None => draft.omission = Some(Omission::TooLarge),
            }
        }
        Ok(finish(drafts))
    }

    /// Why a file is left out, as far as its names and the base's attributes say.
    fn omission_by_path(&self, file: &FilePair, all: &HashMap<PathBuf, Attributes>) -> Option<Omission> {
        let withheld = match file.outside {
            Some(OutsideTrees::Withheld(omission)) => Some(omission),
            _ => None,
        };
        if withheld == Some(Omission::Secret) {
            return withheld;
        }
        let is_encrypted = |path: &Path| attributes::of(all, path).is_encrypted;
        let kept_from = |path: &Path| self.denials.omission(path).or(is_encrypted(path).then_some(Omission::Encrypted));
        if let Some(omission) = kept_from(&file.path) {
            return Some(omission);
        }
        if let Some(omission) = kept_from(file.old_path()) {
            // What was edited on its way out of a denied place is new code that nobody may read.
            return Some(if file.has_same_contents() { omission } else { Omission::Unreadable });
        }
        if let Some(omission @ (Omission::Denied | Omission::Encrypted)) = withheld {
            return Some(self.denials.by_change(omission));
        }
        if self.is_document || !file.entries().all(Entry::is_plain_file) {
            return withheld;
        }
        let skipped_as = |path: &Path| {
            let attributes = attributes::of(all, path);
            let has_generated_name = file.old.is_some() && names::is_generated(path);
            if names::is_lock_file(path) {
                Some(Omission::LockFile)
            } else if attributes.is_generated.unwrap_or(has_generated_name) {
                Some(Omission::Generated)
            } else {
                attributes.is_binary.then_some(Omission::Binary)
            }
        };
        // A file that is moved to or from a skipped name is reviewed.
        let skipped = skipped_as(file.old_path()).and(skipped_as(&file.path));
        skipped.or(withheld.map(|omission| if omission == Omission::TooLarge { too_large(file) } else { omission }))
    }

    /// Leaves out the files that are too large, and returns the objects of the others.
    fn fit_into_limits<'a>(&self, drafts: &mut [Draft<'a>], sizes: &HashMap<String, u64>) -> Result<BTreeSet<&'a str>> {
        let needs_reading = |draft: &&mut Draft| draft.omission.is_none() && draft.file.outside.is_none();
        let mut pending: Vec<&mut Draft> = drafts.iter_mut().filter(needs_reading).collect();
        pending.sort_by_cached_key(|draft| blobs(draft.file).filter_map(|object| sizes.get(object)).sum::<u64>());
        let mut objects = BTreeSet::new();
        let mut room = BYTES_LIMIT;
        for draft in pending {
            let file = draft.file;
            let Some(sizes) = blobs(file).map(|object| sizes.get(object).copied()).collect::<Option<Vec<u64>>>() else {
                return Err(self.missing(&file.path));
            };
            let total: u64 = sizes.iter().sum();
            if total > room || sizes.iter().any(|size| *size > FILE_LIMIT) {
                draft.omission = Some(too_large(file));
            } else {
                room -= total;
                objects.extend(blobs(file));
            }
        }
        Ok(objects)
    }

    fn missing(&self, path: &Path) -> Error {
        let message = format!("This repository lacks a version of {}.", names::display(path));
        let hint = if self.repository.is_partial {
            "It is a partial clone. `git diff --stat BASE...HEAD`, with the change's own commits, downloads what it needs."
        } else {
            "`git fsck` says what else is missing."
        };
        Error::new(ErrorKind::GitFailed, message).hint(hint)
    }

    /// Gives the texts to compare, and notes what their diff will not show. Or else it says why the file is left out.
    fn read_texts(&self, draft: &mut Draft, contents: &HashMap<String, Vec<u8>>) -> Option<TextPair> {
        let file = draft.file;
        draft.lines.extend(mode_note(file).map(Line::heading));
        if file.has_same_contents() {
            return None;
        }
        let read = |path: &Path, entry: &Entry| {
            if entry.mode == SUBMODULE_MODE {
                return Text::of(path, format!("Subproject commit {}\n", entry.object).as_bytes());
            }
            Text::of(path, contents.get(&entry.object)?)
        };
        let old = file.old.as_ref().and_then(|entry| read(file.old_path(), entry));
        let new = file.new.as_ref().and_then(|entry| read(&file.path, entry));
        let was_binary = file.old.is_some() && old.is_none();
        if file.new.is_none() && was_binary {
            draft.omission = Some(Omission::Binary);
            return None;
        }
        if let Some(entry) = &file.new
            && new.is_none()
        {
            let is_script = contents.get(&entry.object).is_some_and(|bytes| bytes.starts_with(b"#!"));
            let was_text = old.is_some_and(|text| !text.bytes.is_empty());
            let should_be_text = was_text || is_script || names::is_text(&file.path) && !was_binary;
            let is_hidden = should_be_text && !names::is_binary(&file.path);
            draft.omission = Some(if is_hidden { Omission::Unreadable } else { Omission::Binary });
            return None;
        }
        // The change that takes a generator's mark away is reviewed.
        if old.as_ref().is_some_and(Text::has_generated_mark)
            && new.as_ref().is_none_or(Text::has_generated_mark)
            && draft.attributes.is_generated.is_none()
            && file.renamed_from.is_none()
        {
            draft.omission = Some(Omission::Generated);
            return None;
        }

        if was_binary {
            draft.lines.push(Line::heading("The file was binary before"));
        }
        if let (Some(old), Some(new)) = (&old, &new) {
            draft.lines.extend(format_notes(old, new).into_iter().map(Line::heading));
        }
        let bytes = |text: Option<Text>| text.map(|text| text.bytes).unwrap_or_default();
        Some(TextPair { old: bytes(old), new: bytes(new) })
    }
}

/// The objects that have to be read for a file's diff.
fn blobs(file: &FilePair) -> impl Iterator<Item = &str> {
    let is_needed = |entry: &&Entry| entry.mode != SUBMODULE_MODE && !file.has_same_contents();
    file.entries().filter(is_needed).map(|entry| entry.object.as_str())
}

/// A large picture or archive is skipped as a small one would be.
fn too_large(file: &FilePair) -> Omission {
    if file.names().all(names::is_binary) { Omission::Binary } else { Omission::TooLarge }
}

fn mode_note(file: &FilePair) -> Option<String> {
    let kind = |entry: &Entry| match entry.mode.as_str() {
        PLAIN_MODE => "a plain file",
        LINK_MODE => "a symbolic link",
        SUBMODULE_MODE => "a submodule",
        _ => "an executable file",
    };
    match (&file.old, &file.new) {
        (Some(old), Some(new)) if old.mode != new.mode => Some(format!("Changes from {} to {}", kind(old), kind(new))),
        (_, Some(new)) if new.mode == LINK_MODE => Some("A symbolic link, whose text is its target".to_owned()),
        (None, Some(new)) if new.mode != PLAIN_MODE => Some(format!("Added as {}", kind(new))),
        _ => None,
    }
}

fn format_notes(old: &Text, new: &Text) -> Vec<String> {
    let mut notes = Vec::new();
    if old.encoding != new.encoding {
        notes.push(format!("The encoding changes from {} to {}", old.encoding, new.encoding));
    }
    if let (Some(before), Some(after)) = (old.line_endings, new.line_endings)
        && (before != after || before == "mixed" && old.bytes == new.bytes)
    {
        notes.push(format!("Line endings change from {before} to {after}"));
    }
    notes
}

fn finish(drafts: Vec<Draft>) -> Description {
    let mut description = Description::default();
    let mut not_text = Vec::new();
    for Draft { file, omission, lines, .. } in drafts {
        let path = names::display(&file.path);
        let count = |kind: LineKind| lines.iter().filter(|line| line.kind == kind).count() as u32;
        description.files.push(ChangedFile {
            path: path.clone(),
            kind: file.kind,
            renamed_from: file.renamed_from.as_deref().map(names::display),
            added: count(LineKind::Added),
            removed: count(LineKind::Removed),
            omission,
        });
        match omission {
            None => description.diffs.push(FileDiff { path, lines }),
            Some(Omission::Unreadable) if file.outside.is_none() && file.renamed_from.is_none() => not_text.push(path),
            Some(_) => {}
        }
    }
    description.files.sort_by(|first, second| first.path.cmp(&second.path));
    description.diffs.sort_by(|first, second| first.path.cmp(&second.path));
    if !not_text.is_empty() {
        description.warnings.push(format!("Binary contents stand where text belongs, in {}.", list(&not_text)));
    }
    description
}
