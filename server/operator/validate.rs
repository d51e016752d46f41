//! Checks that every agent package and agent file of a project can be read. Nothing is run.

use super::package::Package;
use crate::{
    model::{Error, ErrorKind, Result},
    roster::Search,
    runtime::{self, Agent},
    setup::CommandContext,
};
use serde::Serialize;
use std::{collections::BTreeSet, fs, path::Path};

#[derive(Default, Serialize)]
pub struct Validation {
    pub packages: Vec<Package>,
    /// The names of the agents in plain files, as opposed to packages, that load.
    pub files: Vec<String>,
    pub errors: Vec<Error>,
}

pub fn check(context: &CommandContext) -> Result<Validation> {
    let mut validation = Validation::default();
    let mut roots = BTreeSet::from([context.cwd.join(".agents/agents")]);
    // The agents folder that the user names may have an `agents` subfolder, or may hold the packages directly.
    roots.extend(context.search.agents_dir.iter().flat_map(|dir| [dir.join("agents"), dir.clone()]));
    for root in &roots {
        let entries = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_package = |folder: &Path| {
            let is_hidden = folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
            let is_expected = root.ends_with("agents") && folder.is_dir() && !is_hidden && !roots.contains(folder);
            is_expected || folder.join("agent.md").symlink_metadata().is_ok()
        };
        for folder in entries.filter(|folder| is_package(folder)).collect::<BTreeSet<_>>() {
            validation.add(&folder, context);
        }
    }

    let search = Search { strict_agents_dir: true, ..context.search.clone() };
    let catalog = runtime::roster(&search, &context.cwd, &context.env, &context.home)?;
    for name in catalog.names() {
        match Agent::find(&catalog, &name, &context.env)
            .and_then(|agent| agent.must_be_paired(&context.home).map_err(|error| error.about(&name)))
        {
            Ok(()) => validation.files.push(name),
            Err(error) => validation.errors.push(error),
        }
    }
    let misnamed = catalog.misnamed().into_iter().map(|message| Error::new(ErrorKind::AgentInvalid, message));
    validation.errors.extend(misnamed);
    Ok(validation)
}

impl Validation {
    fn add(&mut self, folder: &Path, context: &CommandContext) {
        let shown = folder.strip_prefix(&context.cwd).unwrap_or(folder).join("agent.md").display().to_string();
        let is_taken = |new: &Package| self.packages.iter().any(|old| old.keys["name"] == new.keys["name"]);
        match Package::read(folder, &shown) {
            Ok(package) if is_taken(&package) => {
                self.errors.push(Error::conflict(format!("{shown}: another package has this name.")));
            }
            Ok(package) => self.packages.push(package),
            Err(error) => self.errors.push(error),
        }
    }
}
