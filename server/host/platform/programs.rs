//! Finds other programs, and runs this one again.

use crate::model::Env;
use std::{io, os::unix::process::CommandExt, path::PathBuf, process::Command};

/// Finds a program on the `PATH` of `env`. Relative entries are skipped, because they would run a project's own files.
pub fn find_program(name: &str, env: &Env) -> Option<PathBuf> {
    let folders = std::env::split_paths(env.get_os("PATH")?).filter(|folder| folder.is_absolute());
    let search_path = std::env::join_paths(folders).ok()?;
    // With no absolute entry the path is empty, which stands for the working folder.
    which::which_in_global(name, Some(search_path)).ok()?.find(|program| program.is_absolute())
}

/// The path at which another process finds the running binary, for as long as this process lives.
pub fn own_path() -> PathBuf {
    if cfg!(target_os = "linux") {
        format!("/proc/{}/exe", std::process::id()).into()
    } else {
        std::env::current_exe().unwrap_or("convene".into())
    }
}

/// A command that runs the running binary. On Linux, that works even after an upgrade has replaced its file.
pub fn own_binary() -> io::Result<Command> {
    let path = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(path);
    command.arg0("convene");
    Ok(command)
}

/// Runs `command` in this process's place, with its terminal. Returns only if that fails.
pub fn replace_this_process(mut command: Command) -> io::Error {
    command.exec()
}

/// Makes an empty file that [`find_program`] takes for a program.
#[cfg(test)]
pub fn make_empty_program(path: &std::path::Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    std::fs::write(path, "")?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, path::Path};

    #[test]
    fn a_program_is_an_executable_file_in_an_absolute_folder() {
        let root = tempfile::tempdir().unwrap();
        let folders = ["relative", "plain", "real"].map(|name| root.path().join(name));
        for folder in &folders {
            fs::create_dir(folder).unwrap();
        }
        let [relative, plain, real] = folders;
        crate::host::platform::make_empty_program(&relative.join("tool")).unwrap();
        fs::write(plain.join("tool"), "").unwrap();
        make_empty_program(&real.join("tool")).unwrap();
        let to_top = "../".repeat(std::env::current_dir().unwrap().components().count());
        let relative = Path::new(&to_top).join(relative.strip_prefix("/").unwrap());
        assert!(relative.join("tool").is_file());

        let on = |folders: &[&PathBuf]| Env::from_iter([("PATH", std::env::join_paths(folders).unwrap())]);
        let program = real.join("tool");
        assert_eq!(find_program("tool", &on(&[&relative, &plain, &real])), Some(program.clone()));
        assert_eq!(find_program("tool", &on(&[&relative, &plain])), None);
        assert_eq!(find_program(program.to_str().unwrap(), &on(&[&plain])), Some(program));
    }
}
