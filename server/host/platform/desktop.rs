//! Finds the program that opens a web page on the user's desktop.

use super::find_program;
use crate::model::Env;
use std::process::Command;

/// The command that opens a URL given as its last argument, or `None` where there is no screen to open it on.
pub fn browser_command(env: &Env) -> Option<Command> {
    if let Some(words) = env.get("BROWSER").and_then(|list| shlex::split(list.split(':').next()?)) {
        let (program, args) = words.split_first()?;
        let mut command = Command::new(program);
        command.args(args.iter().filter(|arg| *arg != "%s"));
        return Some(command);
    }
    find_program(system_opener(env)?, env).map(Command::new)
}

/// The name of the system's own opener, if the user is at a screen.
fn system_opener(env: &Env) -> Option<&'static str> {
    if cfg!(target_os = "macos") {
        return if env.get("SSH_CONNECTION").is_none() { Some("open") } else { None };
    }
    if env.get("WSL_DISTRO_NAME").is_some() && find_program("wslview", env).is_some() {
        return Some("wslview");
    }
    if env.get("DISPLAY").is_some() || env.get("WAYLAND_DISPLAY").is_some() {
        return Some("xdg-open");
    }
    None
}
