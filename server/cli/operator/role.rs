//! `convene role`: proposes, approves and resolves roles, which are names that stand for an agent as it is now.

use crate::{
    cli::{Folder, Lookup, Output, output::table},
    host::{self, Home},
    model::{Error, ErrorKind, Result},
    operator::roles::Registry,
    roster::Roles,
    runtime,
};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use std::process::ExitCode;

/// Give agents names of your own, which stop working if the agent changes
///
/// A role is used only where --enable-roles is given.
#[derive(Args)]
pub struct Role {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Subcommand)]
enum Action {
    /// Note a role, with its agent as that is now
    Propose {
        #[command(flatten)]
        named: RoleArgs,
        /// The agent that it stands for
        target: String,
    },
    /// Make a proposed role usable, if its agent has not changed
    Approve(RoleArgs),
    /// Forget a role
    Remove {
        /// Its name
        alias: String,
    },
    /// List the approved and the proposed roles
    List,
    /// Check an approved role, and show its agent
    Resolve(RoleArgs),
}

#[derive(Args)]
struct RoleArgs {
    /// The role's name
    alias: String,
    #[command(flatten)]
    lookup: Lookup,
}

impl Role {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let env = host::own_env();
        let roster = |named: &RoleArgs| runtime::roster(&named.lookup.resolve()?, &cwd, &env, home);
        // The lock keeps two changes at once from losing one of them.
        let _lock = match self.action {
            Action::List | Action::Resolve(_) => None,
            _ => Some(home.lock_for("roles")?),
        };
        let registry = Registry::open(&cwd, &env)?;
        let answer = match &self.action {
            Action::Propose { named, target } => registry.propose(&named.alias, target, &*roster(named)?)?,
            Action::Approve(named) => crate::cli::must_be_a_person("approve a role")
                .and_then(|()| registry.approve(&named.alias, &*roster(named)?))?,
            Action::Remove { alias } => {
                crate::cli::must_be_a_person("remove a role").and_then(|()| registry.remove(alias))?
            }
            Action::List => registry.list(),
            Action::Resolve(named) => {
                let unknown = Error::new(ErrorKind::NotFound, format!("There is no approved role `{}`.", named.alias));
                let mut stamp = json!(registry.resolve(&named.alias, &*roster(named)?)?.ok_or(unknown)?.origin.role);
                stamp["status"] = "success".into();
                stamp["role"] = json!(named.alias);
                stamp["state"] = "approved".into();
                stamp["maps_to"] = stamp["resolved_agent"].clone();
                stamp
            }
        };
        output.show(&answer, || {
            let row = |role: &Value| {
                ["role", "maps_to", "state"].map(|key| role[key].as_str().unwrap_or_default().to_owned()).into()
            };
            let rows: Vec<Vec<String>> =
                answer["roles"].as_array().map_or_else(|| vec![row(&answer)], |all| all.iter().map(row).collect());
            if rows.is_empty() { "There are no roles.".into() } else { table(&rows) }
        });
        Ok(ExitCode::SUCCESS)
    }
}
