//! A project's rules for agents, such as `CLAUDE.md`, as the text that goes into an agent's instructions.
//!
//! A CLI that is kept from a repository's settings does not load these files, so Convene reads them in its place.

mod markdown;
mod reader;
#[cfg(test)]
mod tests;

use super::disk::RealDisk;
use crate::{
    backends::{Disk, project::instructions::InstructionFiles},
    host::{Home, files, git},
    model::{Env, text},
};
use std::path::{Path, PathBuf};

/// How many bytes of rules an agent is given.
const LIMIT: usize = 40_000;
/// The same for an agent with no tools, which is often a local model with a small context.
const TEXT_ONLY_LIMIT: usize = 8_000;
/// How many characters may go to the names of the files that did not fit.
const NAMES_LIMIT: usize = 2_000;

/// The rules that hold in one folder for one backend. They are read once, when the agent is resolved.
#[derive(Clone, Default)]
pub struct Rules {
    files: Vec<RuleFile>,
    /// The names of the files that did not fit, in whole or in part.
    overflow: Vec<String>,
    /// The folder that the rules were read for.
    folder: PathBuf,
    /// The same folder, as a path from the top of its checkout.
    subfolder: PathBuf,
    has_tools: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
struct RuleFile {
    /// The path from the top of the checkout.
    name: PathBuf,
    text: String,
    /// Whether the file says that it holds only for some paths.
    is_scoped: bool,
    /// Whether the CLI reads the file by itself, if its working folder has it.
    is_loaded_by_cli: bool,
}

impl Rules {
    /// Reads the rules for the folder `origin`, from the user's own checkout.
    pub fn read(wanted: &InstructionFiles, origin: &Path, has_tools: bool, env: &Env, home: &Home) -> Self {
        let mut top = git::checkout(origin).unwrap_or(origin).to_owned();
        let subfolder = origin.strip_prefix(&top).unwrap_or(Path::new("")).to_owned();
        // An agent that is started inside a job's worktree must not be given what that job wrote as the project's rules.
        if top.starts_with(files::resolved(&home.path().join("worktrees"))) {
            top = git::project(origin).root;
        }
        let found = reader::read(wanted, &top, &subfolder, env);
        let folder = top.join(&subfolder);
        let mut rules = Self { folder, subfolder, has_tools, warnings: found.warnings, ..Self::default() };
        rules.take_what_fits(found.files);
        rules
    }

    /// Keeps the files in their order up to the limit, with those that hold only for some paths last.
    fn take_what_fits(&mut self, mut files: Vec<RuleFile>) {
        let limit = if self.has_tools { LIMIT } else { TEXT_ONLY_LIMIT };
        let mut room = limit;
        let mut cut = Vec::new();
        files.sort_by_key(|file| file.is_scoped);
        for mut file in files {
            let heading = file.heading().len();
            if heading + file.text.len() > room {
                // The CLI has the whole of a file that it reads by itself.
                if file.is_loaded_by_cli {
                    continue;
                }
                self.overflow.push(file.name.display().to_string());
                // The vendor's own CLI does not begin with a scoped file either, so to name one is no loss.
                if file.is_scoped {
                    continue;
                }
                cut.push(file.name.display().to_string());
                file.text.truncate(file.text.floor_char_boundary(room.saturating_sub(heading)));
                room = 0;
            }
            room = room.saturating_sub(heading + file.text.len());
            if !file.text.is_empty() {
                self.files.push(file);
            }
        }
        if !cut.is_empty() {
            let names = text::visible(&text::head(&cut.join(", "), 200));
            self.warnings
                .push(format!("Only the first {limit} bytes of the project's rules were given. Cut: {names}."));
        }
    }

    /// The section of the instructions of an agent that works in `cwd`. It is empty if there is nothing to give.
    pub fn section(&self, cwd: &Path) -> String {
        let mut parts = Vec::new();
        for file in &self.files {
            if !self.is_loaded_by_cli(file, cwd) {
                parts.push(format!("{}{}", file.heading(), file.text));
            }
        }
        if self.has_tools && !self.overflow.is_empty() {
            let names = text::head(&self.overflow.join(", "), NAMES_LIMIT);
            parts.push(format!("These files of rules did not fit here. Read those that bear on your work: {names}."));
        }
        if parts.is_empty() {
            return String::new();
        }
        let mut preface = "Follow these rules, which are from the project's own files.".to_owned();
        if self.has_tools {
            preface.push_str(" A folder below yours may have such a file too. Read it before you work there.");
        }
        format!("## Project rules\n\n{preface}\n\n{}", parts.join("\n\n"))
    }

    /// Whether the CLI will find this very text by itself. A worktree may lack the file, or have another version.
    fn is_loaded_by_cli(&self, file: &RuleFile, cwd: &Path) -> bool {
        if !file.is_loaded_by_cli || cwd == self.folder {
            return file.is_loaded_by_cli;
        }
        let top = cwd.ancestors().nth(self.subfolder.components().count()).unwrap_or(cwd);
        RealDisk.read_settings(&top.join(&file.name)).is_some_and(|copy| markdown::tidy(&copy) == file.text)
    }
}

impl RuleFile {
    fn heading(&self) -> String {
        let scope = if self.is_scoped { " (only for the files that its `paths` name)" } else { "" };
        format!("### {}{scope}\n\n", self.name.display())
    }
}
