//! The hook that a CLI runs before a tool, where its own settings cannot express what a project forbids.
//!
//! The hook is this binary in a hidden mode. It reads its configuration from the turn's scratch folder, and the tool
//! call from stdin. Exit code 2 refuses the call, and the model is shown what was written to stderr.

use super::{
    search::{Search, is_recursive_search, refuse_access, refuse_search},
    shell::commands_in,
};
use crate::{
    backends::{Disk, Request},
    model::{
        Error, ErrorKind, Result,
        denied::{Access, Denial, DeniedPaths},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The first argument that selects this mode.
pub const MODE: &str = "__tool-hook";
/// A CLI lets the tool run when its hook takes longer than this. It is the most that kimi allows.
pub const TIMEOUT_SECONDS: u32 = 600;
const CONFIG_FILE: &str = "tool-hook.json";

/// What the hook is to enforce in one turn.
#[derive(Serialize, Deserialize)]
pub struct HookConfig {
    cwd: PathBuf,
    home: Option<PathBuf>,
    denials: Vec<Denial>,
    /// A program and its first arguments, which say whether the command that follows them is forbidden.
    pub command_checker: Vec<String>,
}

/// What a CLI needs to run the hook.
pub struct HookCommand {
    /// The line of shell that runs the hook.
    pub command: String,
    /// The name and contents of the hook's configuration, for the scratch folder.
    pub file: (String, String),
}

impl HookCommand {
    pub fn new(request: &Request, denials: Vec<Denial>, command_checker: Vec<String>) -> Result<Self> {
        let home = request.env.path("HOME");
        let config = HookConfig { cwd: request.cwd.to_owned(), home, denials, command_checker };
        let words = [request.convene, Path::new(MODE), &request.scratch.join(CONFIG_FILE)]
            .map(|word| word.display().to_string());
        let command = shlex::try_join(words.iter().map(String::as_str)).map_err(Error::internal)?;
        let file = (CONFIG_FILE.to_owned(), serde_json::to_string(&config).map_err(Error::internal)?);
        // Any other failure would let the tool run.
        Ok(Self { command: format!("{command} || exit 2"), file })
    }
}

impl HookConfig {
    /// Fails if a call to one of kimi's or gemini's file tools reaches a denied path, or if claude's shell searches a folder.
    pub fn check_files(&self, call: &Value, disk: &dyn Disk) -> Result<()> {
        let denied = DeniedPaths::new(self.denials.clone())?;
        let input = &call["tool_input"];
        let named = ["path", "file_path", "dir_path"].iter().find_map(|key| input[key].as_str()).unwrap_or_default();
        let path = self.absolute(named);
        let check = |access| {
            // gemini drops an `@` from the start of a path.
            refuse_access(&denied, access, &self.absolute(named.trim_start_matches('@')), disk)?;
            refuse_access(&denied, access, &path, disk)
        };
        match call["tool_name"].as_str().unwrap_or_default() {
            "Read" | "ReadMediaFile" | "Glob" | "read_file" => check(Access::Read),
            "Write" | "Edit" | "write_file" | "replace" => check(Access::Write),
            "Grep" => {
                let includes_ignored = input["include_ignored"] == true;
                let search =
                    Search { root: &path, glob: input["glob"].as_str(), glob_root: &self.cwd, includes_ignored };
                refuse_search(&denied, &search, disk)
            }
            // gemini searches with whichever of four programs works, so only the result tells which files it opened.
            "grep_search" => {
                check(Access::Read)?;
                refuse_opened_files(
                    &denied,
                    &path,
                    call["tool_response"]["llmContent"].as_str().unwrap_or_default(),
                    disk,
                )
            }
            "Bash" => {
                let commands = commands_in(input["command"].as_str().unwrap_or_default());
                if commands.iter().any(|words| is_recursive_search(words)) {
                    let message = "The project denies reading some files, which this search could open.";
                    return Err(Error::new(ErrorKind::Forbidden, message).hint("Use the Grep tool."));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The path that a tool means, which may start from the working folder or from `~`.
    fn absolute(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.cwd.join(path),
        }
    }
}

/// Fails if the result of gemini's search of `root` names a denied file.
fn refuse_opened_files(denied: &DeniedPaths, root: &Path, result: &str, disk: &dyn Disk) -> Result<()> {
    for file in result.lines().map(|line| line.strip_prefix("File: ").unwrap_or(line)) {
        // In a search of several folders, each file's path starts with its folder's name.
        for found in [root.join(file), root.join("..").join(file)] {
            if disk.exists(&found) {
                refuse_access(denied, Access::Read, &found, disk).map_err(|error| {
                    error.hint("This search opened it. Narrow it with `dir_path` or `include_pattern`.")
                })?;
            }
        }
    }
    Ok(())
}
