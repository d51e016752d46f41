//! What differs between operating systems. Linux and macOS are supported.

mod desktop;
mod permissions;
mod processes;
mod signals;
mod sockets;

pub use desktop::browser_command;
pub use permissions::{copy_owner, flush, open_up_folder, permission_bits};
pub use processes::{Process, ProcessTree, ancestors, is_running, kill_group, new_session, reap, silence_stdout};
pub use signals::{SignalPipe, StopSignals};
pub use sockets::{SocketAddress, peek, peer_pid, receive_descriptor, send_descriptor};

use crate::model::Env;
use std::{
    fs,
    io::{self, IsTerminal},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if fs::metadata(path)?.permissions().mode() & 0o077 != 0 {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Looks along the `PATH` of `env`. Relative entries are skipped: they would run a project's own files.
pub fn find_program(name: &str, env: &Env) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0);
    std::env::split_paths(env.get_os("PATH")?)
        .filter(|dir| dir.is_absolute())
        .map(|dir| dir.join(name))
        .find(is_program)
}

/// The files that this process's stdout and stderr go to, where the system tells.
pub fn redirections() -> Vec<PathBuf> {
    let targets = [1, 2].into_iter().filter_map(|stream| fs::read_link(format!("/proc/self/fd/{stream}")).ok());
    targets.filter(|path| path.is_absolute() && path.is_file() && path.to_str().is_some()).collect()
}

/// Whether text is waiting on stdin, from a pipe or a file. What a person has typed ahead does not count.
pub fn has_unread_stdin() -> bool {
    !io::stdin().is_terminal() && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
}

pub fn is_hard_linked(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|meta| meta.is_file() && meta.nlink() > 1)
}

/// Tells a folder from another that has since been put in its place. A file system may give the new one the same inode.
pub fn identity(path: &Path) -> io::Result<String> {
    fs::metadata(path).map(|meta| format!("{} {:?}", meta.ino(), meta.created().ok()))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// In bytes, on the disk that holds `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn make_link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Gives `to` the permissions of `from`, if both are plain files. With `keep_runnable`, not whether it can be run.
pub fn copy_access(from: &Path, to: &Path, keep_runnable: bool) -> io::Result<()> {
    let (was, now) = (fs::symlink_metadata(from)?, fs::symlink_metadata(to)?);
    let (was_mode, is_program) = (was.permissions().mode(), now.permissions().mode() & 0o100 != 0);
    let mode = match (was_mode & 0o100 != 0, is_program) {
        (false, true) if keep_runnable => was_mode | (was_mode & 0o444) >> 2,
        (true, false) if keep_runnable => was_mode & !0o111,
        _ => was_mode,
    };
    if was.is_file() && now.is_file() {
        fs::set_permissions(to, fs::Permissions::from_mode(mode & 0o777))
    } else {
        Ok(())
    }
}

/// A path as git prints it.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

/// Where another process finds this very binary, for as long as this one runs.
pub fn own_path() -> PathBuf {
    match cfg!(target_os = "linux") {
        true => format!("/proc/{}/exe", std::process::id()).into(),
        false => std::env::current_exe().unwrap_or("convene".into()),
    }
}

/// Runs the very binary that is running now; on Linux, even after its file has been replaced.
pub fn own_binary() -> io::Result<Command> {
    let path = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(path);
    command.arg0("convene");
    Ok(command)
}

/// Keeps the descriptors that this process inherited from passing to its children.
pub fn keep_descriptors_private() {
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

/// Each live turn takes several descriptors, and macOS allows 256 unless asked.
pub fn raise_descriptor_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < 8192) {
        limit.current = Some(limit.maximum.unwrap_or(u64::MAX).min(8192));
        let _ = setrlimit(Resource::Nofile, limit);
    }
}
