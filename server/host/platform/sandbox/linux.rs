//! What the launcher adds on Linux, from inside bubblewrap's namespaces and before any of the workspace's code runs.

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
};
use rustix::{
    fs::{AtFlags, Mode, OFlags, StatxAttributes, StatxFlags},
    process::DumpableBehavior,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use std::{collections::BTreeMap, error::Error, io, os::fd::OwnedFd, path::Path};

/// `mounts` has, in turn, the path and the [`identity`] of each mount whose source sandboxed code could have changed.
pub fn finish_sandbox(mounts: &[String], shares_network: bool) -> io::Result<()> {
    // This keeps the command from opening the launcher's memory, binary and descriptors through /proc.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    for [path, expected] in mounts.as_chunks().0 {
        check_mount(Path::new(path), expected)?;
    }
    let failed = |cause: Box<dyn Error>| io::Error::other(format!("the kernel refused a restriction: {cause}"));
    shut_out_named_sockets().map_err(failed)?;
    // A network namespace has its own abstract sockets.
    let reaches_abstract_sockets = shares_network && shut_out_abstract_sockets().is_err();
    filter_system_calls(reaches_abstract_sockets).map_err(failed)
}

/// A text that tells the file or folder at a path from any other. No link is followed.
pub fn identity(path: &Path) -> io::Result<String> {
    let stat = rustix::fs::fstat(open_without_links(path)?)?;
    Ok(format!("{}:{}", stat.st_dev, stat.st_ino))
}

fn open_without_links(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut file = rustix::fs::open("/", flags, Mode::empty())?;
    for name in path.iter().skip(1) {
        file = rustix::fs::openat(&file, name, flags, Mode::empty())?;
    }
    Ok(file)
}

/// bubblewrap follows links. An agent that is still at work could swap a folder for a link while the sandbox starts,
/// and so have any of the user's folders mounted.
fn check_mount(path: &Path, expected: &str) -> io::Result<()> {
    let stat = rustix::fs::statx(open_without_links(path)?, "", AtFlags::EMPTY_PATH, StatxFlags::empty());
    // Linux before 5.8 does not say whether a file is a mount.
    let is_no_mount = stat.is_ok_and(|stat| {
        stat.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT)
            && !stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
    });
    if is_no_mount || identity(path)? != expected {
        return Err(io::Error::other(format!("{} was replaced while the sandbox started", path.display())));
    }
    Ok(())
}

/// Where Landlock can, refuses every socket file whose server is outside the sandbox, even one that appears later.
fn shut_out_named_sockets() -> Result<(), Box<dyn Error>> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let Ok(ruleset) = ruleset.handle_access(AccessFs::ResolveUnix | AccessFs::Refer) else { return Ok(()) };
    // Any rule about files forbids moving them between folders, unless that is allowed by name.
    ruleset.create()?.add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?.restrict_self()?;
    Ok(())
}

/// Refuses the abstract sockets whose servers are outside the sandbox. It fails before Linux 6.12.
fn shut_out_abstract_sockets() -> Result<(), Box<dyn Error>> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
    Ok(())
}

/// Refuses the system calls that lead out of every namespace. With `forbids_unix_sockets`, it also refuses to make a
/// Unix socket that could be given an address. Connected pairs of streams still work.
fn filter_system_calls(forbids_unix_sockets: bool) -> Result<(), Box<dyn Error>> {
    /// On x86-64, a system call has a second number with this bit set.
    const X32: i64 = 0x4000_0000;
    let argument_is = |index, comparison, value: i32| {
        let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value.cast_unsigned().into());
        SeccompRule::new(vec![condition?])
    };
    let type_is = |kind| argument_is(1, SeccompCmpOp::MaskedEq(0xf), kind);
    let family_is = |family| argument_is(0, SeccompCmpOp::Eq, family);
    let mut refused = BTreeMap::from([
        // The kernel's keyrings hold some of the user's logins.
        (libc::SYS_add_key, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
        (libc::SYS_request_key, Vec::new()),
        // This family reaches a virtual machine's host, such as Windows.
        (libc::SYS_socket, vec![family_is(libc::AF_VSOCK)?]),
        // io_uring makes sockets without a system call.
        (libc::SYS_io_uring_setup, Vec::new()),
    ]);
    if forbids_unix_sockets {
        refused.entry(libc::SYS_socket).or_default().push(family_is(libc::AF_UNIX)?);
        refused.insert(libc::SYS_socketpair, vec![type_is(libc::SOCK_DGRAM)?, type_is(libc::SOCK_RAW)?]);
    }
    let mut rules = BTreeMap::new();
    for (call, conditions) in refused {
        rules.insert(call | X32, conditions.clone());
        rules.insert(call, conditions);
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        fs,
        os::{
            linux::net::SocketAddrExt,
            unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream},
        },
    };

    #[test]
    fn without_landlock_an_abstract_socket_is_still_out_of_reach() {
        let address = SocketAddr::from_abstract_name(crate::model::id::random_hex::<10>()).unwrap();
        let _server = UnixListener::bind_addr(&address).unwrap();
        // A filter binds only the thread that applies it.
        let confined = std::thread::spawn(move || {
            assert!(UnixStream::connect_addr(&address).is_ok());
            filter_system_calls(true).unwrap();
            assert_eq!(UnixStream::connect_addr(&address).unwrap_err().kind(), io::ErrorKind::PermissionDenied);
            assert!(UnixDatagram::pair().is_err());
            assert!(UnixStream::pair().is_ok());
            assert!(std::net::TcpListener::bind("127.0.0.1:0").is_ok());
        });
        confined.join().unwrap();
    }

    #[test]
    fn a_folder_that_was_swapped_for_a_link_is_noticed() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        let before = identity(&root.join("a")).unwrap();
        fs::rename(root.join("a"), root.join("moved")).unwrap();
        crate::host::platform::make_link(&root.join("moved"), &root.join("a")).unwrap();
        assert!(check_mount(&root.join("a"), &before).is_err());
        assert!(identity(&root.join("a/b")).is_err());
        assert!(check_mount(Path::new("/"), &identity(Path::new("/")).unwrap()).is_ok());
    }
}
