//! Captures a checkout's working files as a tree, with one `git status` and no copy of its index.
//!
//! Secrets, denied files and encrypted ones are withheld here, before git would store their contents.

use super::{
    attributes,
    comparison::ListedFile,
    content::{self, FILE_LIMIT, LFS_POINTER_LIMIT},
    denials, names,
    objects::{Edit, Edits, PLAIN_MODE},
    repository::Repository,
};
use crate::{
    host::{
        files,
        git::{
            self, Git, included, submodule_work,
            trees::{self, Entry, TemporaryIndex},
        },
        off_thread, outputs,
    },
    model::{Error, Result, denied::Access},
    reviews::change::Omission,
};
use std::{
    collections::HashMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

/// The most files that may be changed or untracked.
pub const FILES_LIMIT: usize = 10_000;
/// The most bytes of working files that are stored for one review.
const BYTES_LIMIT: u64 = 256 << 20;
/// The most files of a folder outside git that reviewers are given to read.
const LOOSE_FILES_LIMIT: usize = 2000;

pub struct WorkingFiles {
    /// The commit that is checked out, and its tree. There is no commit before the first.
    pub head: Option<String>,
    pub head_tree: String,
    /// The tree of the working files. It has the last commit's version, if any, of those that are withheld.
    pub tree: String,
    pub withheld: Vec<ListedFile>,
    pub warnings: Vec<String>,
}

/// How the working files differ from the last commit.
#[derive(Default)]
struct Status {
    head: Option<String>,
    /// The changes that take no file to be read: those that are wholly staged, and deletions.
    edits: Edits,
    unread: Vec<UnreadFile>,
    withheld: Vec<ListedFile>,
    warnings: Vec<String>,
}

/// A working file that the index does not hold as it is.
struct UnreadFile {
    path: PathBuf,
    /// The index's version. An untracked file has none.
    staged: Option<Entry>,
}

/// `aside` are the absolute paths of files that count as unchanged.
pub async fn capture(repository: &Repository, aside: &[PathBuf]) -> Result<WorkingFiles> {
    if repository.git_dir.is_some() {
        // A review may be started inside a job's worktree, whose agent may have emptied `.gitignore`.
        let copies = included::copies_in(&repository.top).await?;
        let mut aside = aside.to_vec();
        aside.extend(copies.iter().map(|path| repository.top.join(path)));
        return capture_checkout(repository, &repository.git, &repository.top, &aside, HashMap::new()).await;
    }
    let top = repository.top.clone();
    let status = off_thread(move || Ok(list_folder(&top))).await?;
    Box::pin(store(repository, &repository.git, &repository.top, status, aside)).await
}

/// As [`capture`], for any checkout of the repository. `git` runs at its `top`. The paths in `overrides` are
/// not read, and get those entries instead.
pub async fn capture_checkout(
    repository: &Repository,
    git: &Git,
    top: &Path,
    aside: &[PathBuf],
    overrides: HashMap<PathBuf, Option<Entry>>,
) -> Result<WorkingFiles> {
    let command = [
        "status",
        "--porcelain=v2",
        "-z",
        "--branch",
        "--no-ahead-behind",
        "--no-renames",
        "--untracked-files=all",
        // To look at a submodule's files, git would run in it, with its filters.
        "--ignore-submodules=dirty",
    ];
    let (output, dirty_submodules) =
        tokio::join!(git.try_run(command, b""), Box::pin(submodule_work::find(git, top, &repository.env)));
    let output = output?;
    if output.code != Some(0) {
        return Err(output.failure("status"));
    }
    let mut status = parse_status(&output.stdout);
    status.unread.retain(|file| !overrides.contains_key(&file.path));
    status.edits.extend(overrides.into_iter().map(|(path, entry)| (path, Edit::from(entry))));
    for folder in trees::unopened_folders(&output.stderr) {
        status.withheld.push(ListedFile::withheld(folder, Omission::Unreadable));
    }
    for submodule in dirty_submodules? {
        status.withheld.push(ListedFile::withheld(submodule, Omission::DirtySubmodule));
    }
    if status.unread.len() > FILES_LIMIT {
        let count = status.unread.len();
        let message = format!("{count} files are changed or untracked, and a review takes at most {FILES_LIMIT}.");
        return Err(Error::invalid(message).hint("Have git ignore what is not source, or pass --staged or --commit."));
    }
    Box::pin(store(repository, git, top, status, aside)).await
}

async fn store(
    repository: &Repository,
    git: &Git,
    top: &Path,
    mut status: Status,
    aside: &[PathBuf],
) -> Result<WorkingFiles> {
    let paths: Vec<PathBuf> = status.unread.iter().map(|file| file.path.clone()).collect();
    let (head_tree, filters) =
        tokio::try_join!(repository.store.tree_of(status.head.as_deref()), attributes::filters(git, &paths))?;
    let denied = denials::on_disk(repository, &paths)?;
    let mut screen =
        Screen { top: top.to_owned(), aside: aside.to_vec(), skips_reports: top == repository.top, room: BYTES_LIMIT };
    let checkout = repository.top.clone();
    let mut status = off_thread(move || {
        for file in std::mem::take(&mut status.unread) {
            let mut verdict = screen.judge(&file);
            if matches!(verdict, Verdict::Read | Verdict::Withhold(Omission::TooLarge | Omission::Unreadable)) {
                if denied.denial(Access::Read, &checkout.join(&file.path)).is_some() {
                    verdict = Verdict::Withhold(Omission::Denied);
                } else if filters.get(&file.path).is_some_and(|filter| attributes::encrypts(filter)) {
                    verdict = Verdict::Withhold(Omission::Encrypted);
                } else if filters.get(&file.path).is_some_and(|filter| filter == "lfs")
                    && let Some(pointer) = lfs_pointer(&screen.top, &file)
                {
                    status.edits.insert(file.path, pointer);
                    continue;
                }
            }
            match verdict {
                Verdict::Read => status.unread.push(file),
                Verdict::Withhold(omission) => status.withheld.push(ListedFile::withheld(file.path, omission)),
                Verdict::Unchanged => status.edits.extend(file.staged.map(|entry| (file.path, Edit::Put(entry)))),
            }
        }
        Ok(status)
    })
    .await?;
    status.edits.extend(Box::pin(hash(git, &status.unread)).await?);
    let tree = repository.store.edit(&head_tree, &status.edits).await?;
    Ok(WorkingFiles { head: status.head, head_tree, tree, withheld: status.withheld, warnings: status.warnings })
}

/// Stores files as `git add` would, with their modes and line endings, in an index that holds only them.
async fn hash(git: &Git, files: &[UnreadFile]) -> Result<Edits> {
    // A file that has vanished meanwhile does not come back from the index, and so stays removed.
    let mut edits: Edits = files.iter().map(|file| (file.path.clone(), Edit::Remove)).collect();
    if files.is_empty() {
        return Ok(edits);
    }
    let index = TemporaryIndex::empty(git)?;
    let staged: Vec<_> = files.iter().filter_map(|file| Some((&*file.path, file.staged.as_ref()?))).collect();
    index.insert(&staged).await?;
    index.add(&Vec::from_iter(edits.keys().cloned())).await?;
    for file in trees::parse_index(&index.git.run(["ls-files", "-z", "-v", "--stage"]).await?) {
        edits.insert(file.path, Edit::Put(file.entry));
    }
    Ok(edits)
}

/// Decides from a file's name, size and first bytes whether it is read.
struct Screen {
    top: PathBuf,
    aside: Vec<PathBuf>,
    /// It is false in a job's worktree, whose agent could hide a file by making it look like a review's report.
    skips_reports: bool,
    /// How many more bytes may be stored.
    room: u64,
}

enum Verdict {
    Read,
    Withhold(Omission),
    /// The file is no part of the change.
    Unchanged,
}

impl Screen {
    fn judge(&mut self, file: &UnreadFile) -> Verdict {
        let full = self.top.join(&file.path);
        let is_untracked = file.staged.is_none();
        if self.aside.contains(&full) {
            return Verdict::Unchanged;
        }
        let Ok(meta) = full.symlink_metadata() else { return Verdict::Read };
        if meta.is_dir() && is_untracked {
            // Git lists an untracked folder, and not its files, only if it is a repository.
            let is_own_worktree = git::project(&full).id == git::project(&self.top).id;
            return if is_own_worktree { Verdict::Unchanged } else { Verdict::Withhold(Omission::Unreadable) };
        }
        if meta.is_dir() || meta.is_symlink() {
            return Verdict::Read;
        }
        if is_untracked && names::is_secret(&file.path) {
            return Verdict::Withhold(Omission::Secret);
        }
        let mut start = Vec::new();
        if !meta.is_file() || fs::File::open(&full).and_then(|it| it.take(200).read_to_end(&mut start)).is_err() {
            return Verdict::Withhold(Omission::Unreadable);
        }
        if is_untracked && is_private_key(&start) {
            return Verdict::Withhold(Omission::Secret);
        }
        if is_untracked && self.skips_reports && outputs::is_review_report(&file.path, &start) {
            return Verdict::Unchanged;
        }
        if meta.len() > FILE_LIMIT.min(self.room) {
            return Verdict::Withhold(Omission::TooLarge);
        }
        self.room -= meta.len();
        Verdict::Read
    }
}

/// What Git LFS would commit for a file, unless the file is empty or is such a pointer already.
fn lfs_pointer(top: &Path, file: &UnreadFile) -> Option<Edit> {
    let full = top.join(&file.path);
    let is_plain = full.symlink_metadata().is_ok_and(|meta| meta.is_file() && meta.len() > 0);
    if !is_plain || files::read(&full, LFS_POINTER_LIMIT).is_ok_and(|bytes| content::is_lfs_pointer(&bytes)) {
        return None;
    }
    let (sha256, size) = files::digest(&full).ok()?;
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {size}\n");
    let mode = file.staged.as_ref().filter(|entry| entry.is_plain_file()).map_or(PLAIN_MODE, |entry| &entry.mode);
    Some(Edit::Write { mode: mode.to_owned(), bytes: pointer.into_bytes() })
}

pub fn is_private_key(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let line = start.lines().next().unwrap_or_default();
    line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY") || line.starts_with("PuTTY-User-Key-File")
}

/// Reads `git status --porcelain=v2 -z --branch --no-renames`.
fn parse_status(listing: &[u8]) -> Status {
    let mut status = Status::default();
    for record in trees::records(listing) {
        let field_count = match record[0] {
            b'?' => 2,
            b'#' => 3,
            b'1' => 9,
            _ => 11,
        };
        let mut fields: Vec<&[u8]> = record.splitn(field_count, |byte| *byte == b' ').collect();
        let last = fields.pop().unwrap_or_default();
        let path = trees::to_path(last.strip_suffix(b"/").unwrap_or(last));
        let words: Vec<&str> = fields.iter().map(|field| str::from_utf8(field).unwrap_or_default()).collect();
        match words[..] {
            ["#", "branch.oid"] if last != b"(initial)" => status.head = Some(String::from_utf8_lossy(last).into()),
            ["?"] => status.unread.push(UnreadFile { path, staged: None }),
            ["1", states, _, _, mode, _, _, object] if states.ends_with('.') => {
                status.edits.insert(path, Entry::from_listing(mode, object).into());
            }
            ["1", _, _, _, _, "000000", _, _] | ["u", _, _, _, _, _, "000000", _, _, _] => {
                status.edits.insert(path, Edit::Remove);
            }
            ["1", _, _, _, mode, _, _, object] | ["u", _, _, _, mode, _, _, _, object, _] => {
                status.unread.push(UnreadFile { path, staged: Entry::from_listing(mode, object) });
            }
            _ => {}
        }
    }
    status
}

/// Lists a folder that is in no repository, as if all of it were untracked. Hidden files are left out.
fn list_folder(top: &Path) -> Status {
    let mut status = Status::default();
    let walk = ignore::WalkBuilder::new(top).require_git(false).parents(false).git_global(false).build();
    for (visited, entry) in walk.flatten().enumerate() {
        if visited > LOOSE_FILES_LIMIT {
            let warning = format!(
                "{} is in no git repository and has over {LOOSE_FILES_LIMIT} files, so reviewers are given none of them.",
                top.display()
            );
            return Status { warnings: vec![warning], ..Status::default() };
        }
        if entry.file_type().is_some_and(|kind| kind.is_file())
            && let Ok(path) = entry.path().strip_prefix(top)
        {
            status.unread.push(UnreadFile { path: path.to_owned(), staged: None });
        }
    }
    status
}
