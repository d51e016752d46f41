//! How to open a web page.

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
    let opener = if cfg!(target_os = "macos") {
        env.get("SSH_CONNECTION").is_none().then_some("open")?
    } else if env.get("WSL_DISTRO_NAME").is_some() && find_program("wslview", env).is_some() {
        "wslview"
    } else {
        env.get("DISPLAY").or(env.get("WAYLAND_DISPLAY")).map(|_| "xdg-open")?
    };
    find_program(opener, env).map(Command::new)
}
