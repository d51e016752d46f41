//! Detaches the caller's environment from the user's own checkout.
//!
//! The caller's shell may have a virtualenv activated. With that, set-up in a worktree would install into the user's own
//! environment, or point its editable install at the worktree, and a check would test the user's code.

use super::CommandRequest;
use crate::{host::git, model::Env};
use std::path::{Path, PathBuf};

/// The variables that tell a tool to install or build somewhere other than in its working folder.
const DESTINATIONS: [&str; 14] = [
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_TARGET_DIR",
    "CONDA_PREFIX",
    "PIP_PREFIX",
    "PIP_PYTHON",
    "PIP_TARGET",
    "PIP_USER",
    "UV_PROJECT",
    "UV_PROJECT_ENVIRONMENT",
    "UV_SYSTEM_PYTHON",
    "UV_WORKING_DIR",
    "VIRTUAL_ENV",
    "npm_config_local_prefix",
];

/// The variables that list folders of code.
const SEARCH_PATHS: [&str; 3] = ["PATH", "NODE_PATH", "PYTHONPATH"];

/// The environment of a request's commands, before the sandbox filters it.
pub fn for_request(request: &CommandRequest) -> Env {
    let mut env = request.env.clone();
    git::remove_repository_variables(&mut env);
    env.remove("OLDPWD");
    env.set("PWD", &request.cwd);
    let workspace;
    let mut checkouts = Vec::new();
    if let Some(confinement) = &request.confinement {
        workspace = confinement.workspace.as_path();
        if !confinement.origin.starts_with(workspace) {
            checkouts.extend(git::checkout(&confinement.origin).map(Path::to_owned));
        }
    } else {
        workspace = git::checkout(&request.cwd).unwrap_or(&request.cwd);
        let project = git::project(&request.cwd).root;
        // The caller may itself be in a linked worktree of the project.
        if let Some(callers) = request.env.path("PWD").and_then(|folder| folder.canonicalize().ok())
            && git::project(&callers).root == project
        {
            checkouts.extend(git::checkout(&callers).map(Path::to_owned));
        }
        checkouts.push(project);
    }
    // A repository of dotfiles holds every toolchain, and its worktree holds none.
    checkouts.retain(|checkout| !env.path("HOME").is_some_and(|home| home.starts_with(checkout)));
    for name in SEARCH_PATHS {
        change_folders(&mut env, name, |folder| Some(in_workspace(folder, workspace, &checkouts)));
    }
    if request.confinement.is_none() {
        leave_virtualenv(&mut env, workspace);
    }
    env
}

/// Keeps commands that run as the user from installing into the user's own environments.
fn leave_virtualenv(env: &mut Env, workspace: &Path) {
    for name in DESTINATIONS {
        env.remove(name);
    }
    if env.path("UV_PYTHON").is_some_and(|python| python.is_absolute()) {
        env.remove("UV_PYTHON");
    }
    // With no virtualenv, pip would install into the user's interpreter.
    env.set("PIP_REQUIRE_VIRTUALENV", "1");
    change_folders(env, "PATH", |folder| {
        let is_virtualenv = folder.is_absolute() && folder.with_file_name("pyvenv.cfg").exists();
        if is_virtualenv && !folder.starts_with(workspace) { None } else { Some(folder) }
    });
}

/// The workspace's own copy of a folder that is in one of the user's checkouts. Any other folder stays as it is.
fn in_workspace(folder: PathBuf, workspace: &Path, checkouts: &[PathBuf]) -> PathBuf {
    if !folder.is_absolute() || folder.starts_with(workspace) {
        return folder;
    }
    for path in [folder.clone()].into_iter().chain(folder.canonicalize()) {
        if let Some(inside) = checkouts.iter().find_map(|checkout| path.strip_prefix(checkout).ok()) {
            return workspace.join(inside);
        }
    }
    folder
}

fn change_folders(env: &mut Env, name: &str, change: impl FnMut(PathBuf) -> Option<PathBuf>) {
    let Some(list) = env.get_os(name) else { return };
    // A folder whose name has the list's separator in it cannot be listed.
    let folders = std::env::split_paths(list).filter_map(change).filter(|it| std::env::join_paths([it]).is_ok());
    let list = std::env::join_paths(folders).unwrap_or_default();
    env.set(name, list);
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, time::Duration};

    #[test]
    fn set_up_leaves_the_users_own_environments_alone() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        for (file, text) in [
            ("shop/.git/HEAD", ""),
            ("shop/.git/worktrees/job/commondir", "../.."),
            ("shop/.venv/pyvenv.cfg", ""),
            ("envs/other/pyvenv.cfg", ""),
            ("job/.git", "gitdir: ../shop/.git/worktrees/job"),
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text).unwrap();
        }
        let list = |folders: &[&str]| std::env::join_paths(folders.iter().map(|folder| root.join(folder))).unwrap();
        let callers = Env::from_iter([
            ("PATH", list(&["shop/.venv/bin", "envs/other/bin", "bin"])),
            ("PYTHONPATH", list(&["shop/src"])),
            ("VIRTUAL_ENV", list(&["shop/.venv"])),
            ("GIT_DIR", list(&["shop/.git"])),
            ("NPM_TOKEN", "kept".into()),
        ]);
        let env = for_request(&CommandRequest {
            commands: Vec::new(),
            cwd: root.join("job"),
            env: callers,
            time_limit: Duration::ZERO,
            confinement: None,
        });
        let expected = Env::from_iter([
            ("PATH", list(&["job/.venv/bin", "bin"])),
            ("PYTHONPATH", list(&["job/src"])),
            ("PWD", list(&["job"])),
            ("PIP_REQUIRE_VIRTUALENV", "1".into()),
            ("NPM_TOKEN", "kept".into()),
        ]);
        assert_eq!(Vec::from_iter(env.iter()), Vec::from_iter(expected.iter()));
    }
}
