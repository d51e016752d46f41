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
