//! Copies the ignored files that `.worktreeinclude` names into a new worktree, and keeps them out of its changes.

use super::{
    Git, capture,
    file_state::parents,
    include_patterns::IncludePatterns,
    set_aside::{self, ByProduct, CopiedFile, SetAside},
    trees::{self, Difference},
    worktree::{repository_gone, shared_repository},
};
use crate::{
    host::{off_thread, platform},
    model::{
        Env, Error, Result, text,
        worktree::{Worktree, list},
    },
};
use std::{
    collections::{BTreeSet, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

const FILES_LIMIT: usize = 2000;
const BYTES_LIMIT: u64 = 256 << 20;
/// An agent may well write shorter contents, such as `{}`, by itself.
const SHORTEST_SECRET: u64 = 8;

/// Copies from the user's checkout, unless that was done for this worktree before. Returns warnings.
pub async fn copy(worktree: &Worktree, patterns: &str, env: &Env) -> Result<Vec<String>> {
    let mut record = SetAside::load(worktree).await?;
    if record.is_copying_done {
        return Ok(Vec::new());
    }
    let git = Git::new(&worktree.repo, env)?.untrusted().await?.with_long_timeout();
    let ignored = capture::compare(&git, "--ignore-submodules=all").await?.ignored;
    let source = worktree.repo.clone();
    let patterns = IncludePatterns::parse(patterns)?;
    let mut selection = off_thread(move || Ok(Selection::of(&source, ignored, &patterns))).await?;

    let tracked = trees::files(&git, &worktree.base_head).await?;
    let mut files = Vec::new();
    for file in std::mem::take(&mut selection.files) {
        let is_tracked = file.path.ancestors().any(|part| tracked.contains_key(part));
        // A file that is on record and already there was copied just before a crash.
        let is_taken =
            worktree.path.join(&file.path).symlink_metadata().is_ok() && !record.copies.contains_key(&file.path);
        if is_tracked || is_taken || is_obstructed(&worktree.path, &file.path) {
            selection.obstructed.push(file.path);
        } else {
            files.push(file);
        }
    }
    let paths: Vec<PathBuf> = files.iter().map(|file| file.path.clone()).collect();
    let objects = git.run_on(["hash-object", "--no-filters"], &paths).await?;
    let committed: HashSet<&str> = tracked.values().map(|entry| &*entry.object).collect();
    for (file, object) in files.into_iter().zip(String::from_utf8_lossy(&objects).lines()) {
        let is_secret = file.size >= SHORTEST_SECRET && !committed.contains(object);
        let object = if is_secret { Some(object.to_owned()) } else { None };
        record.copies.insert(file.path, CopiedFile { size: file.size, object });
    }
    record.folder_name = worktree.path.file_name().map(|name| name.to_string_lossy().into_owned());
    // The record comes first, so that no crash leaves a copy which is taken for the agent's file.
    record.save(worktree).await?;

    let destination = worktree.clone();
    let wanted = paths.clone();
    let copied = off_thread(move || copy_files(&destination, &wanted)).await;
    // Even after a failure the copies are noted as unchanged, so that the worktree still counts as unused.
    for path in paths {
        let stamp = set_aside::stamp(&worktree.path.join(&path));
        record.files.insert(path, ByProduct { stamp, is_from_check: false });
    }
    record.is_copying_done = copied.is_ok();
    record.save(worktree).await?;
    copied?;
    Ok(selection.warnings())
}

/// The copies in the checkout at `top`, as paths from there. It has some only if it is a job's worktree.
pub async fn copies_in(top: &Path) -> Result<HashSet<PathBuf>> {
    let top = top.to_owned();
    off_thread(move || Ok(SetAside::of_folder(&top).unwrap_or_default().copies.into_keys().collect())).await
}

/// The paths, in the commits from the worktree's base to `tip`, that are a copied file or have the contents of one.
pub async fn held_by_commits(worktree: &Worktree, tip: &str, env: &Env) -> Result<Vec<String>> {
    let record = SetAside::load(worktree).await?;
    if record.copies.is_empty() {
        return Ok(Vec::new());
    }
    let git = shared_repository(worktree, env)?.ok_or_else(|| repository_gone(worktree))?;
    let commits = git.run(["rev-list", tip, "--not", &worktree.base_head, "--"]).await?;
    let command = ["diff-tree", "--stdin", "--no-commit-id", "--root", "-m", "-r", "-z"];
    let secrets = secret_objects(&record);
    let mut held = BTreeSet::new();
    for file in trees::parse_diff(&git.feed(command, &commits).await?) {
        if let Some(entry) = &file.new
            && (record.copies.contains_key(&file.path) || secrets.contains(&*entry.object))
        {
            held.insert(file.path);
        }
    }
    Ok(trees::displayed(&held))
}

/// The differences from the worktree's base to `tree` that are a copied file, or a file with the contents of one.
pub(super) async fn find(record: &SetAside, git: &Git, worktree: &Worktree, tree: &str) -> Result<Vec<Difference>> {
    if record.copies.is_empty() {
        return Ok(Vec::new());
    }
    let sizes: HashSet<u64> = record.copies.values().map(|copy| copy.size).collect();
    let has_such_size = |path: &Path| {
        worktree.path.join(path).symlink_metadata().is_ok_and(|meta| meta.is_file() && sizes.contains(&meta.len()))
    };
    let mut found = Vec::new();
    let mut suspects = Vec::new();
    for file in trees::diff(git, &worktree.base_head, tree).await? {
        if record.copies.contains_key(&file.path) {
            found.push(file);
        } else if file.new.is_some() && !record.is_by_product(&file.path) && has_such_size(&file.path) {
            suspects.push(file);
        }
    }
    // The tree's own objects would not do, since git may have converted their line endings.
    let paths: Vec<PathBuf> = suspects.iter().map(|file| file.path.clone()).collect();
    let objects = git.run_on(["hash-object", "--no-filters"], &paths).await?;
    let secrets = secret_objects(record);
    for (file, object) in suspects.into_iter().zip(String::from_utf8_lossy(&objects).lines()) {
        if secrets.contains(object) {
            found.push(file);
        }
    }
    Ok(found)
}

fn secret_objects(record: &SetAside) -> HashSet<&str> {
    record.copies.values().filter_map(|copy| copy.object.as_deref()).collect()
}

struct SelectedFile {
    path: PathBuf,
    size: u64,
}

/// The files that the patterns name: those to copy, and those that cannot be, by reason.
#[derive(Default)]
struct Selection {
    files: Vec<SelectedFile>,
    bytes: u64,
    links: Vec<PathBuf>,
    unreadable: Vec<PathBuf>,
    over_limit: Vec<PathBuf>,
    obstructed: Vec<PathBuf>,
}

impl Selection {
    /// Selects among the `ignored` files and folders under `root`. This blocks.
    fn of(root: &Path, mut ignored: Vec<PathBuf>, patterns: &IncludePatterns) -> Self {
        // Single files go first, so that a large folder cannot crowd out `.env`.
        ignored.sort_by_cached_key(|path| root.join(path).is_dir());
        let mut selection = Self::default();
        for path in ignored {
            let count = selection.files.len();
            let bytes = selection.bytes;
            // Half of a folder would be harder to notice than none of it.
            if !selection.add(root, &path, patterns) {
                selection.files.truncate(count);
                selection.bytes = bytes;
                selection.over_limit.push(path);
            }
        }
        selection
    }

    /// Adds what matches at or under `top`. Returns false as soon as that passes a limit.
    fn add(&mut self, root: &Path, top: &Path, patterns: &IncludePatterns) -> bool {
        let mut pending = vec![top.to_owned()];
        while let Some(path) = pending.pop() {
            let full = root.join(&path);
            let Ok(meta) = full.symlink_metadata() else { continue };
            let is_wanted = if meta.is_dir() || meta.is_symlink() && full.is_dir() {
                patterns.reach_into(root, &path)
            } else {
                patterns.match_file(&path)
            };
            if !is_wanted || path.ends_with(".git") {
                continue;
            }
            if meta.is_symlink() {
                self.links.push(path);
            } else if let Ok(entries) = fs::read_dir(&full) {
                pending.extend(entries.flatten().map(|entry| path.join(entry.file_name())));
            } else if meta.is_file() && fs::File::open(&full).is_ok() {
                self.bytes += meta.len();
                self.files.push(SelectedFile { path, size: meta.len() });
            } else {
                self.unreadable.push(path);
            }
            if self.files.len() > FILES_LIMIT || self.bytes > BYTES_LIMIT {
                return false;
            }
        }
        true
    }

    fn warnings(&self) -> Vec<String> {
        let limit = format!("it copies at most {FILES_LIMIT} files and {}", text::size(BYTES_LIMIT));
        let reasons = [
            (&self.over_limit, &*limit),
            (&self.links, "it follows no link"),
            (&self.unreadable, "it copies only ordinary files that you can read"),
            (&self.obstructed, "the worktree has a file or a link in the way"),
        ];
        let mut warnings = Vec::new();
        for (paths, reason) in reasons {
            if !paths.is_empty() {
                let names = list(&trees::displayed(paths));
                warnings.push(format!("Convene did not copy {names} for .worktreeinclude: {reason}."));
            }
        }
        warnings
    }
}

/// Whether a link or a file is where one of the path's folders should be.
fn is_obstructed(root: &Path, path: &Path) -> bool {
    parents(path).any(|folder| root.join(folder).symlink_metadata().is_ok_and(|meta| !meta.is_dir()))
}

fn copy_files(worktree: &Worktree, paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        copy_file(worktree, path).map_err(|cause| Error::io("copy", &worktree.repo.join(path), &cause))?;
    }
    Ok(())
}

/// Copies one file with its permissions, and makes its folders with theirs.
fn copy_file(worktree: &Worktree, path: &Path) -> io::Result<()> {
    for folder in Vec::from_iter(parents(path)).into_iter().rev() {
        let made = worktree.path.join(folder);
        if !made.exists() {
            fs::create_dir(&made)?;
            fs::set_permissions(&made, worktree.repo.join(folder).metadata()?.permissions())?;
            platform::open_up_folder(&made);
        }
    }
    let destination = worktree.path.join(path);
    // Whatever is there is an earlier attempt's. Removing it first keeps the copy from being written through a link.
    match fs::remove_file(&destination) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        _ => fs::copy(worktree.repo.join(path), destination).map(drop),
    }
}
