//! The hidden mode in which a CLI asks Convene whether the project's rules allow a tool call.
//!
//! `backends::project::hook` says what it is for.

use super::disk::RealDisk;
use crate::{
    backends::project::{hook::HookConfig, shell::commands_in},
    host::files,
    model::{Error, ErrorKind, Result, text},
};
use serde_json::Value;
use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::{Command, ExitCode, Stdio},
};

pub use crate::backends::project::hook::MODE;

pub fn main(config_file: Option<&OsString>) -> ExitCode {
    let Err(refusal) = check(Path::new(config_file.map_or("".as_ref(), OsString::as_os_str))) else {
        return ExitCode::SUCCESS;
    };
    // The exit code refuses the call, whether or not the reason arrives.
    let _ = writeln!(io::stderr(), "{refusal}");
    ExitCode::from(2)
}

fn check(config_file: &Path) -> Result<()> {
    let config: HookConfig = files::read_json(config_file, 64 << 20)?;
    let call: Value = serde_json::from_reader(io::stdin().lock()).map_err(Error::internal)?;
    let Some((program, args)) = config.command_checker.split_first() else {
        return config.check_files(&call, &RealDisk);
    };
    for words in commands_in(call["tool_input"]["command"].as_str().unwrap_or_default()) {
        let output = Command::new(program).args(args).args(&words).stdin(Stdio::null()).output();
        let output = output.map_err(|cause| Error::io("run", Path::new(program), &cause))?;
        let Ok(verdict) = serde_json::from_slice::<Value>(&output.stdout) else {
            let cause = text::head(String::from_utf8_lossy(&output.stderr).trim(), 600);
            return Err(Error::new(ErrorKind::ConfigInvalid, format!("The project's rules cannot be read: {cause}")));
        };
        // A hook has no way to ask, so a rule that wants a question asked refuses too.
        if verdict["decision"].as_str().is_some_and(|decision| decision != "allow") {
            let message = format!("The project's .codex/rules do not allow `{}`.", words.join(" "));
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
    }
    Ok(())
}
