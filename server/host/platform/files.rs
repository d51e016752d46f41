//! What only the operating system knows or does about a file: its owner, permissions, links and identity.

use rustix::fs::{Mode, OFlags};
use std::{
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::Path,
};

/// The file that is always empty, and discards what is written to it.
pub const NULL_DEVICE: &str = "/dev/null";

/// Makes a folder that only its owner can enter. One that exists already is closed to others.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if fs::metadata(path)?.permissions().mode() & 0o077 != 0 {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Makes a symbolic link.
pub fn make_link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Moves the file at `path` under `root`. No link below `root` is followed, not even one that an agent makes meanwhile.
pub fn move_out(root: &Path, path: &Path, destination: &Path) -> io::Result<()> {
    let mut names = path.iter();
    let file = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut folder = rustix::fs::open(root, flags, Mode::empty())?;
    for name in names {
        folder = rustix::fs::openat(&folder, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok(rustix::fs::renameat(&folder, file, rustix::fs::CWD, destination)?)
}

/// Whether a file has more than one name.
pub fn is_hard_linked(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|meta| meta.is_file() && meta.nlink() > 1)
}

/// An ordinary file that has more than one name. It is equal under each of them.
#[derive(PartialEq, Eq, Hash)]
pub struct LinkedFile {
    device: u64,
    inode: u64,
    pub name_count: u64,
}

impl LinkedFile {
    pub fn of(meta: &fs::Metadata) -> Option<Self> {
        if !meta.is_file() || meta.nlink() < 2 {
            return None;
        }
        Some(Self { device: meta.dev(), inode: meta.ino(), name_count: meta.nlink() })
    }
}

/// A text that tells a file or folder from another that has since been put in its place. It includes the birth time,
/// because a file system may give the new one the same inode.
pub fn identity(path: &Path) -> io::Result<String> {
    fs::metadata(path).map(|meta| format!("{} {:?}", meta.ino(), meta.created().ok()))
}

/// The number of bytes that are free on the disk that holds `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Reads a path from the bytes that git prints for it.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

/// Who may read, write and run a file.
pub fn permission_bits(meta: &fs::Metadata) -> u32 {
    meta.mode() & 0o777
}

/// Gives `to` the permissions of `from`, if both are plain files. With `keep_executable`, `to` stays as executable or
/// not as it is.
pub fn copy_access(from: &Path, to: &Path, keep_executable: bool) -> io::Result<()> {
    let source = fs::symlink_metadata(from)?;
    let target = fs::symlink_metadata(to)?;
    if !source.is_file() || !target.is_file() {
        return Ok(());
    }
    let is_executable = |meta: &fs::Metadata| meta.mode() & 0o100 != 0;
    let mut mode = permission_bits(&source);
    if keep_executable && is_executable(&source) != is_executable(&target) {
        if is_executable(&target) {
            // Whoever may read the file may run it.
            mode |= (mode & 0o444) >> 2;
        } else {
            mode &= !0o111;
        }
    }
    fs::set_permissions(to, fs::Permissions::from_mode(mode))
}

/// Gives `to` the group and the owner of `from`, as far as this user may.
pub fn copy_owner(from: &Path, to: &Path) {
    if let Ok(meta) = from.symlink_metadata() {
        let _ = std::os::unix::fs::lchown(to, None, Some(meta.gid()));
        let _ = std::os::unix::fs::lchown(to, Some(meta.uid()), None);
    }
}

/// Lets a folder's owner list and change it. Anything that is not a folder, a link to one included, is left alone.
pub fn open_up_folder(path: &Path) {
    if let Ok(meta) = path.symlink_metadata()
        && meta.is_dir()
        && meta.mode() & 0o700 != 0o700
    {
        // If this fails, so does whatever the caller does next, with the better error.
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(meta.mode() | 0o700));
    }
}

/// Sends a file or folder to the drive. On macOS, `File::sync_all` also empties the drive's own cache, which is too
/// slow to do for each of many files; one such call afterwards covers them all.
pub fn flush(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::fsync(fs::File::open(path)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Env;

    #[test]
    fn a_variable_that_is_not_unicode_reaches_the_server_unchanged() {
        let latin1 = path_from_bytes(b"caf\xe9").as_os_str();
        let sent = serde_json::to_string(&Env::from_iter([("NAME", latin1)])).unwrap();
        assert_eq!(serde_json::from_str::<Env>(&sent).unwrap().get_os("NAME"), Some(latin1));
    }
}
