//! Proposes a project's `setup` and `check` from the files that it has, and writes them to `.agents/convene.toml`.
//!
//! Set-up runs as the user, so it must install only inside the worktree. The check runs offline, so it must not install.

pub mod document;
mod folder;
mod node;
mod python;
#[cfg(test)]
mod tests;
mod toolchains;

use crate::{
    host::git,
    model::{Env, text},
};
use folder::{Folder, Listing};
use serde::Serialize;
use std::path::Path;
use toolchains::{TOOLCHAINS, Toolchain};

/// The most subfolders that get commands of their own, for each toolchain.
const MOST_SUBFOLDERS: usize = 6;
/// The note of a proposal that has no check.
pub const NO_CHECK: &str = "No tests were found, so there is no check yet.";

/// The commands that a folder seems to need.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Proposal {
    /// The tools that were recognised, such as `cargo` or `pnpm in web`.
    pub found: Vec<String>,
    pub setup: Vec<String>,
    pub check: Vec<String>,
    /// What the user should know before they agree.
    pub notes: Vec<String>,
}

/// Looks at the canonical folder `root` and its subfolders. It runs none of the project's code, and changes nothing.
pub async fn propose(root: &Path, env: &Env) -> Proposal {
    let listing = Listing::of(root, env).await;
    let top = listing.folder("");
    let mut proposal = Proposal::default();
    for toolchain in &TOOLCHAINS {
        proposal.add_projects_of(toolchain, &listing);
    }
    // A Makefile's target may install things or use the user's own tools, so it is the last resort.
    if proposal.check.is_empty()
        && let Some(make) = toolchains::make(&top)
    {
        proposal.add(&top, make);
    }
    if proposal.check.is_empty() {
        proposal.notes.push(NO_CHECK.into());
    }
    proposal.notes.extend(note_on_env_file(root, &top));
    proposal
}

impl Proposal {
    fn of(tool: &str) -> Self {
        Self { found: vec![tool.to_owned()], ..Self::default() }
    }

    fn add_projects_of(&mut self, toolchain: &Toolchain, listing: &Listing) {
        let mut added: Vec<Folder> = Vec::new();
        for folder in listing.folders_with(toolchain.manifests) {
            // A workspace's member is installed and tested from the top, and has no lock file of its own.
            let is_member = added.iter().any(|outer| outer.contains(&folder));
            if is_member && !toolchain.lock_files.iter().any(|name| folder.has(name)) {
                continue;
            }
            let Some(part) = (toolchain.propose)(&folder) else { continue };
            if added.iter().filter(|folder| !folder.path.is_empty()).count() == MOST_SUBFOLDERS {
                self.notes.push(format!("{} and any later folders of its kind were left out.", folder.path));
                break;
            }
            self.add(&folder, part);
            added.push(folder);
        }
    }

    fn add(&mut self, folder: &Folder, part: Proposal) {
        let path = folder.path;
        let in_folder = |command| if path.is_empty() { command } else { format!("cd {} && {command}", quote(path)) };
        self.setup.extend(part.setup.into_iter().map(in_folder));
        self.check.extend(part.check.into_iter().map(in_folder));
        for tool in part.found {
            self.found.push(if path.is_empty() { tool } else { format!("{tool} in {path}") });
        }
        for note in part.notes {
            self.notes.push(if path.is_empty() { note } else { format!("In {path}: {note}") });
        }
    }
}

fn note_on_env_file(root: &Path, top: &Folder) -> Option<String> {
    let checkout = git::checkout(root)?;
    if checkout.join(".worktreeinclude").exists() {
        return None;
    }
    let is_ignored = |name: &&str| root.join(name).is_file() && !top.has(name);
    let name = [".env", ".env.local", ".env.test"].into_iter().find(is_ignored)?;
    Some(format!(
        "Git ignores {name}, so worktrees will lack it. If the tests need it, and agents may read it, name it in a \
         file .worktreeinclude at the top of the repository, and run `convene trust`."
    ))
}

/// Makes one word of the shell from a name that the repository chose.
fn quote(word: &str) -> String {
    shlex::try_quote(&text::visible(word)).unwrap_or_default().into_owned()
}
