//! Files' owners and permissions, and getting their contents onto the disk.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

pub fn permission_bits(meta: &fs::Metadata) -> u32 {
    meta.mode() & 0o777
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
