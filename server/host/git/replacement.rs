//! Replaces a set of files so that a crash at any instant leaves each one wholly old or wholly new.
//!
//! A work folder holds the new files under `new/`, the old ones under `old/`, and a journal that lists both states of
//! each. The checkout is touched only once all of that is on disk, and then only by renames. With the journal, the
//! next start can finish the replacement, or undo it if the user has edited one of the files in between.

use super::file_state::{FileState, Spelling, is_behind_link, parents};
use crate::{
    host::{files, platform},
    model::{Error, Result, worktree::list},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

const JOURNAL: &str = "journal.json";
/// The journal's name once the replacement is being undone.
const UNDO_JOURNAL: &str = "undo.json";
/// A file that comes from another file system is first copied to this name, beside its place.
const COPY_NAME: &str = ".convene-apply-copy";

/// One file to write or delete. The new contents are under [`staging_folder`], at the same path.
pub struct FileChange {
    pub path: PathBuf,
    /// The state that the new contents were worked out from.
    pub old: FileState,
    pub spelling: Spelling,
    pub is_deletion: bool,
    /// The file whose owner and permissions the new one gets.
    pub permissions_from: Option<PathBuf>,
    /// Whether the change itself decides if the file is executable.
    pub changes_mode: bool,
}

/// How a replacement ended.
#[derive(Debug)]
pub enum ApplyResult {
    /// There is no journal, so no file was touched.
    NotStarted,
    Finished,
    Undone {
        cause: Error,
        /// Files that were edited after they had been replaced, and so stay as they are.
        edited: Vec<String>,
    },
}

#[derive(Serialize, Deserialize)]
struct Journal {
    /// The steps, in the order in which they are carried out.
    steps: Vec<Step>,
    /// The folders that the steps create, outermost first.
    new_folders: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    path: OsString,
    spelling: Spelling,
    old: FileState,
    new: FileState,
}

struct Replacement<'a> {
    root: &'a Path,
    folder: &'a Path,
    journal: Journal,
}

pub fn staging_folder(folder: &Path) -> PathBuf {
    folder.join("new")
}

/// Carries out `changes` under `root`, or undoes them at the first that fails.
pub fn run(root: &Path, folder: &Path, changes: Vec<FileChange>) -> Result<ApplyResult> {
    Replacement::prepare(root, folder, changes)?.finish_or_undo()
}

/// Continues whatever the work folder says was under way. An error means that some files are old and some new.
pub fn recover(root: &Path, folder: &Path) -> Result<ApplyResult> {
    if folder.join(UNDO_JOURNAL).exists() {
        let journal = files::read_json(&folder.join(UNDO_JOURNAL), 1 << 30)?;
        return Replacement { root, folder, journal }.undo(Error::conflict("One of its files could not be written."));
    }
    if !folder.join(JOURNAL).exists() {
        return Ok(ApplyResult::NotStarted);
    }
    let replacement = Replacement { root, folder, journal: files::read_json(&folder.join(JOURNAL), 1 << 30)? };
    if replacement.journal.steps.iter().all(|step| replacement.was_carried_out(step)) {
        replacement.tidy();
        return Ok(ApplyResult::Finished);
    }
    replacement.finish_or_undo()
}

/// Removes the work folder, beginning with the journal, which must not outlast the files that it lists.
pub fn remove(folder: &Path) -> Result<()> {
    files::remove(&folder.join(JOURNAL))?;
    files::remove(&folder.join(UNDO_JOURNAL))?;
    crate::host::folders::remove(folder)
}

impl<'a> Replacement<'a> {
    /// Puts the new files, the backups and the journal on disk. It does not touch the checkout.
    fn prepare(root: &'a Path, folder: &'a Path, mut changes: Vec<FileChange>) -> Result<Self> {
        // The order is writes (0), deletions (1), and then writes whose path a deletion must free first (2). Writing
        // first means that a renamed file always exists under at least one of its names.
        changes.sort_by_cached_key(|change| {
            if change.is_deletion {
                1
            } else if change.old != FileState::Absent || has_room(root, &change.path) {
                0
            } else {
                2
            }
        });
        let mut steps = Vec::new();
        let mut new_folders = BTreeSet::new();
        let mut work_folders = BTreeSet::new();
        for change in changes {
            let path = &change.path;
            let mut new = FileState::Absent;
            if !change.is_deletion {
                new = finish_staging(root, folder, &change)
                    .map_err(|cause| Error::io("prepare the new", path, &cause))?;
                let is_missing = |parent: &&Path| !root.join(parent).symlink_metadata().is_ok_and(|it| it.is_dir());
                new_folders.extend(parents(path).filter(is_missing).map(Path::to_owned));
                work_folders.extend(path.ancestors().skip(1).map(|parent| staging_folder(folder).join(parent)));
            }
            if change.old != FileState::Absent {
                back_up(&root.join(path), &backup_of(folder, path))
                    .map_err(|cause| Error::io("back up", path, &cause))?;
                work_folders.extend(path.ancestors().skip(1).map(|parent| backup_of(folder, parent)));
            }
            steps.push(Step { path: change.path.into(), spelling: change.spelling, old: change.old, new });
        }
        flush_folders(work_folders);
        let journal = Journal { steps, new_folders: new_folders.into_iter().map(OsString::from).collect() };
        files::write_private(&folder.join(JOURNAL), &serde_json::to_string(&journal).map_err(Error::internal)?)?;
        flush_folders(folder.ancestors().take(2).map(Path::to_owned));
        Ok(Self { root, folder, journal })
    }

    fn finish_or_undo(&self) -> Result<ApplyResult> {
        let Err(cause) = self.journal.steps.iter().try_for_each(|step| self.carry_out(step)) else {
            self.tidy();
            return Ok(ApplyResult::Finished);
        };
        let journal = self.folder.join(JOURNAL);
        fs::rename(&journal, self.folder.join(UNDO_JOURNAL)).map_err(|cause| Error::io("rename", &journal, &cause))?;
        self.undo(cause)
    }

    fn carry_out(&self, step: &Step) -> Result<()> {
        let path = Path::new(&step.path);
        let now = self.state_of(step).map_err(|cause| Error::io("read", path, &cause))?;
        if now == step.new {
            return Ok(());
        }
        if now != step.old || self.was_moved(step) {
            return Err(Error::conflict(format!("{} was edited in the meantime.", path.display())));
        }
        self.replace(step, &now, &step.new, &staging_folder(self.folder).join(path))
            .map_err(|cause| Error::io("write", path, &cause))
    }

    fn undo(&self, cause: Error) -> Result<ApplyResult> {
        let mut edited = Vec::new();
        let mut stuck = Vec::new();
        for step in self.journal.steps.iter().rev() {
            let path = Path::new(&step.path);
            let restored = match self.state_of(step) {
                Ok(now) if now == step.old => Ok(()),
                Ok(now) if now == step.new => self.replace(step, &now, &step.old, &backup_of(self.folder, path)),
                _ => {
                    if self.was_moved(step) {
                        edited.push(path.display().to_string());
                    }
                    Ok(())
                }
            };
            if let Err(cause) = restored {
                stuck.push(format!("{} ({cause})", path.display()));
            }
        }
        self.remove_copies();
        for folder in self.journal.new_folders.iter().rev() {
            // A folder that holds anything is not removed.
            let _ = fs::remove_dir(self.root.join(folder));
        }
        flush_folders(self.touched_folders());
        if stuck.is_empty() {
            return Ok(ApplyResult::Undone { cause, edited });
        }
        let message = format!("{} These files could not be put back: {}.", cause.message, list(&stuck));
        Err(Error { message, ..cause }.hint(format!(
            "Your versions are in {}. Mend the cause, and apply again to have them put back.",
            self.folder.join("old").display()
        )))
    }

    /// Changes one path from the state `now` to `wanted`. `source` is the file that has the wanted contents.
    fn replace(&self, step: &Step, now: &FileState, wanted: &FileState, source: &Path) -> io::Result<()> {
        let path = Path::new(&step.path);
        let place = self.root.join(path);
        if *wanted == FileState::Absent {
            fs::remove_file(&place)?;
            if step.spelling == Spelling::Exact {
                // The file's folder may be about to come back under another spelling.
                self.remove_empty_parents(path);
            }
            return Ok(());
        }
        if *now == FileState::Absent {
            if is_behind_link(self.root, path) {
                return Err(io::Error::other("a link has taken the place of its folder"));
            }
            fs::create_dir_all(place.parent().unwrap_or(self.root))?;
            if place.symlink_metadata().is_ok() {
                remove_empty_folders(&place)?;
            }
        }
        move_file(source, &place)
    }

    fn state_of(&self, step: &Step) -> io::Result<FileState> {
        FileState::read(self.root, Path::new(&step.path), step.spelling)
    }

    /// Whether the step's new file has left the work folder, whatever has happened to it since.
    fn was_moved(&self, step: &Step) -> bool {
        step.new != FileState::Absent && staging_folder(self.folder).join(&step.path).symlink_metadata().is_err()
    }

    fn was_carried_out(&self, step: &Step) -> bool {
        self.was_moved(step) || self.state_of(step).is_ok_and(|now| now == step.new)
    }

    /// Removes the folders that deletions have emptied, as git does, and puts the renames on disk.
    fn tidy(&self) {
        self.remove_copies();
        for step in self.journal.steps.iter().filter(|step| step.new == FileState::Absent) {
            self.remove_empty_parents(Path::new(&step.path));
        }
        flush_folders(self.touched_folders());
    }

    fn remove_empty_parents(&self, path: &Path) {
        if is_behind_link(self.root, path) {
            return;
        }
        for parent in parents(path) {
            if fs::remove_dir(self.root.join(parent)).is_err() {
                break;
            }
        }
    }

    fn remove_copies(&self) {
        for folder in self.touched_folders() {
            let _ = fs::remove_file(folder.join(COPY_NAME));
        }
    }

    fn touched_folders(&self) -> BTreeSet<PathBuf> {
        let folders = self.journal.steps.iter().flat_map(|step| Path::new(&step.path).ancestors().skip(1));
        folders.map(|folder| self.root.join(folder)).collect()
    }
}

/// Whether a new file can be made at `path` without anything being deleted first.
fn has_room(root: &Path, path: &Path) -> bool {
    let is_free = root.join(path).symlink_metadata().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    is_free && !is_behind_link(root, path)
}

/// Gives a staged file its final permissions and puts it on disk, so that one rename does all the rest.
fn finish_staging(root: &Path, folder: &Path, change: &FileChange) -> io::Result<FileState> {
    let staging = staging_folder(folder);
    let staged = staging.join(&change.path);
    if staged.symlink_metadata()?.is_file() {
        if let Some(original) = &change.permissions_from {
            platform::copy_owner(&root.join(original), &staged);
            platform::copy_access(&root.join(original), &staged, change.changes_mode)?;
        }
        platform::flush(&staged)?;
    }
    FileState::read(&staging, &change.path, Spelling::Native)
}

fn backup_of(folder: &Path, path: &Path) -> PathBuf {
    folder.join("old").join(path)
}

/// Saves an old file, as a hard link if it can. That costs nothing, and lets an undo bring back the very same file.
fn back_up(file: &Path, backup: &Path) -> io::Result<()> {
    fs::create_dir_all(backup.parent().unwrap_or(backup))?;
    if !file.is_symlink() && fs::hard_link(file, backup).is_ok() {
        return Ok(());
    }
    copy_file(file, backup)
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
            let copy = to.with_file_name(COPY_NAME);
            let _ = fs::remove_file(&copy);
            copy_file(from, &copy)?;
            fs::rename(&copy, to)?;
            fs::remove_file(from)
        }
        moved => moved,
    }
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() {
        return platform::make_link(&fs::read_link(from)?, to);
    }
    fs::copy(from, to)?;
    platform::copy_owner(from, to);
    platform::flush(to)
}

/// Removes a folder that holds nothing but empty folders, and fails on anything else.
fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    if !folder.symlink_metadata()?.is_dir() {
        return Err(io::Error::other("another file is in its way"));
    }
    for entry in fs::read_dir(folder)? {
        remove_empty_folders(&entry?.path())?;
    }
    fs::remove_dir(folder)
}

/// Puts folders' entries on disk, against a power cut. Some file systems cannot flush a folder, which is no reason to
/// stop.
fn flush_folders(folders: impl IntoIterator<Item = PathBuf>) {
    for folder in folders {
        if folder.is_dir() {
            let _ = platform::flush(&folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    type Files = BTreeMap<String, String>;

    const OLD: [(&str, &str); 5] =
        [("a", "old a"), ("becomes-folder", "old"), ("becomes-file/x", "old"), ("gone/x", "old"), ("z", "old z")];
    const NEW: [(&str, &str); 5] =
        [("a", "new a"), ("becomes-folder/x", "new"), ("becomes-file", "new"), ("made/x", "new"), ("z", "new z")];

    struct Case {
        root: PathBuf,
        folder: PathBuf,
        _temporary: tempfile::TempDir,
    }

    impl Case {
        /// A replacement of `OLD` by `NEW` that a crash cut off after this many steps.
        fn cut_off_after(steps: usize) -> Self {
            let temporary = tempfile::tempdir().unwrap();
            let root = temporary.path().join("checkout");
            let folder = temporary.path().join("work");
            write_all(&root, &OLD);
            write_all(&staging_folder(&folder), &NEW);
            files::write_private(&root.join("a"), OLD[0].1).unwrap();
            let paths: BTreeSet<&str> = OLD.iter().chain(&NEW).map(|(path, _)| *path).collect();
            let change = |path: &str| {
                let old = FileState::read(&root, Path::new(path), Spelling::Native).unwrap();
                FileChange {
                    path: path.into(),
                    permissions_from: (old != FileState::Absent).then(|| path.into()),
                    old,
                    spelling: Spelling::Native,
                    is_deletion: !NEW.iter().any(|(new, _)| *new == path),
                    changes_mode: false,
                }
            };
            let replacement = Replacement::prepare(&root, &folder, paths.into_iter().map(change).collect()).unwrap();
            for step in &replacement.journal.steps[..steps] {
                replacement.carry_out(step).unwrap();
            }
            Self { root, folder, _temporary: temporary }
        }

        fn files(&self) -> Files {
            let mut files = Files::new();
            let mut folders = vec![self.root.clone()];
            while let Some(folder) = folders.pop() {
                assert!(fs::read_dir(&folder).unwrap().next().is_some(), "{} is left empty", folder.display());
                for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                    if path.is_dir() {
                        folders.push(path);
                    } else {
                        let name = path.strip_prefix(&self.root).unwrap().display().to_string();
                        files.insert(name, fs::read_to_string(&path).unwrap());
                    }
                }
            }
            files
        }

        fn mode_of_a(&self) -> u32 {
            platform::permission_bits(&self.root.join("a").metadata().unwrap())
        }
    }

    fn write_all(root: &Path, files: &[(&str, &str)]) {
        for (path, contents) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), contents).unwrap();
        }
    }

    fn expected(files: &[(&str, &str)]) -> Files {
        files.iter().map(|(path, contents)| (path.to_string(), contents.to_string())).collect()
    }

    #[test]
    fn a_crash_after_any_step_is_finished() {
        for steps in 0..=8 {
            let case = Case::cut_off_after(steps);
            assert_eq!(case.mode_of_a(), 0o600);
            assert!(matches!(recover(&case.root, &case.folder).unwrap(), ApplyResult::Finished), "{steps}");
            assert_eq!(case.files(), expected(&NEW), "{steps}");
            assert_eq!(case.mode_of_a(), 0o600);
        }
    }

    #[test]
    fn an_edit_after_a_crash_is_kept_and_the_rest_is_undone() {
        for steps in 0..8 {
            let case = Case::cut_off_after(steps);
            fs::write(case.root.join("z"), "mine").unwrap();
            let mut wanted = expected(&OLD);
            wanted.insert("z".into(), "mine".into());
            // The second time stands for a crash during the undo.
            for _ in 0..2 {
                let ApplyResult::Undone { edited, .. } = recover(&case.root, &case.folder).unwrap() else {
                    panic!("not undone after {steps}");
                };
                assert_eq!(edited, if steps < 3 { vec![] } else { vec!["z"] });
                assert_eq!(case.files(), wanted, "{steps}");
                assert_eq!(case.mode_of_a(), 0o600);
            }
        }
    }

    #[test]
    fn an_edit_after_the_last_step_undoes_nothing() {
        let case = Case::cut_off_after(8);
        fs::write(case.root.join("z"), "mine").unwrap();
        assert!(matches!(recover(&case.root, &case.folder).unwrap(), ApplyResult::Finished));
        assert_eq!(case.files()["a"], "new a");
    }
}
