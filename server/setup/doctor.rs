//! Builds the report of `convene doctor`, on everything that a turn depends on.

use super::{
    CommandContext,
    agent_status::{self, RosterWarning},
    health::{self, Health, Healths},
};
use crate::{
    backends::{self, Backend},
    host::{
        config::Config,
        git, off_thread,
        platform::{self, sandbox},
    },
    model::{Error, ErrorKind, Result, VERSION},
    roster::providers,
    runtime::AgentCatalog,
};
use serde::Serialize;
use serde_json::{Value, json};
use std::path::PathBuf;

pub struct Checkup {
    pub backends: Healths,
    /// The API backend's name, and those of the user's agents on it that have their key. `None` if the report is about
    /// another backend.
    pub api: Option<(&'static str, Vec<String>)>,
    pub agents_dir: AgentsDir,
    pub git: Option<PathBuf>,
    /// Why the sandbox cannot start, if it cannot.
    pub sandbox_error: Option<Error>,
    /// Errors in settings files that cannot be read.
    pub problems: Vec<Error>,
    pub warnings: Vec<String>,
    pub onboard_prefs: Option<Value>,
}

#[derive(Default, Serialize)]
pub struct AgentsDir {
    pub path: PathBuf,
    pub found: bool,
    /// The number of agents, wherever they come from.
    pub agent_count: usize,
    pub agents: Vec<String>,
    pub usable_count: usize,
    pub roster_warnings: Vec<RosterWarning>,
}

/// Examines every backend, or `only` the one that is named.
pub async fn examine(
    context: &CommandContext,
    only: Option<&str>,
    onboard_prefs: Result<Option<Value>>,
) -> Result<Checkup> {
    let CommandContext { env, home, .. } = context;
    let mut problems = Vec::from_iter(Config::load(home).err());
    let catalog = match context.catalog() {
        Ok(catalog) => Some(catalog),
        Err(error) if error.kind == ErrorKind::ConfigInvalid => {
            problems.push(error);
            None
        }
        Err(error) => return Err(error),
    };
    problems.extend(providers::names(catalog.as_ref().map(|catalog| catalog.folder()), env).err());
    problems.dedup();
    let chosen: Vec<&dyn Backend> = match &catalog {
        Some(catalog) => super::chosen(catalog, only)?,
        None => backends::ALL.into_iter().filter(|it| only.is_none_or(|name| it.name() == name)).collect(),
    };

    let AgentsReport { agents_dir, endpoints, mut warnings } = match &catalog {
        Some(catalog) => examine_agents(catalog, context),
        None => AgentsReport::default(),
    };
    let onboard_prefs = onboard_prefs.unwrap_or_else(|error| {
        warnings.push(error.message);
        None
    });
    let git = platform::find_program("git", env);
    if git.is_some() {
        warnings.extend(git::version::check(env).err().map(|error| error.message));
    }
    Ok(Checkup {
        backends: health::examine(&chosen, None, env, health::PATIENCE).await?,
        api: chosen.iter().find(|backend| backend.cli().is_none()).map(|backend| (backend.name(), endpoints)),
        agents_dir,
        git,
        sandbox_error: off_thread(sandbox::availability).await.err(),
        problems,
        warnings,
        onboard_prefs,
    })
}

#[derive(Default)]
struct AgentsReport {
    agents_dir: AgentsDir,
    /// The user's own agents that call an API and have its key.
    endpoints: Vec<String>,
    warnings: Vec<String>,
}

fn examine_agents(catalog: &AgentCatalog, context: &CommandContext) -> AgentsReport {
    let CommandContext { env, home, .. } = context;
    let folder = catalog.folder();
    let mut agents_dir = AgentsDir { path: folder.to_owned(), found: folder.is_dir(), ..AgentsDir::default() };
    let mut endpoints = Vec::new();
    let mut warnings = catalog.misnamed();
    for status in agent_status::all(catalog, env) {
        if let Ok(agent) = status.usable(env, home) {
            agents_dir.usable_count += 1;
            // A bundled agent does not count: a key that was exported for some other tool does not make a machine ready.
            if agent.endpoint.is_some() && !status.is_bundled() {
                endpoints.push(status.file.name.clone());
            }
        }
        if let Err(error) = &status.file.definition {
            warnings.push(error.message.clone());
        }
        agents_dir.roster_warnings.extend(status.roster_warning(env));
        agents_dir.agents.push(status.file.name);
    }
    agents_dir.agent_count = agents_dir.agents.len();
    AgentsReport { agents_dir, endpoints, warnings }
}

impl Checkup {
    /// The names of the backends that could run a turn.
    pub fn usable(&self) -> Vec<&'static str> {
        let api = self.api.iter().filter(|(_, agents)| !agents.is_empty()).map(|(name, _)| *name);
        health::names_where(&self.backends, Health::is_usable).into_iter().chain(api).collect()
    }

    pub fn is_ok(&self) -> bool {
        self.problems.is_empty() && !self.usable().is_empty()
    }

    pub fn to_json(&self) -> Value {
        let mut backends = json!(self.backends);
        if let Some((name, agents)) = &self.api {
            let hint = "Export the variable that the agent names in `api_key_env`.";
            backends[name] = json!({"found": !agents.is_empty(), "binary_ok": true, "auth_ok": null, "auth_hint": hint, "agents": agents});
        }
        let billing = self.backends.iter().filter_map(|(name, it)| Some((*name, json!(it.billing.as_ref()?))));
        json!({
            "ok": self.is_ok(),
            "version": VERSION,
            "platform": std::env::consts::OS,
            "usable_backends": self.usable(),
            "ineligible_backends": health::names_where(&self.backends, |health| health.account_eligible == Some(false)),
            "unauthenticated_backends": health::names_where(&self.backends, |health| health.auth_ok == Some(false)),
            "eligibility_probed": self.backends.values().any(|health| health.probe.is_some()),
            "backends": backends,
            "agents_dir": self.agents_dir,
            "git": {"found": self.git.is_some()},
            "sandbox": {"name": sandbox::NAME, "ok": self.sandbox_error.is_none(), "problem": self.sandbox_error},
            "billing_guard": Value::from_iter(billing),
            "onboard_prefs": self.onboard_prefs,
            "problems": self.problems,
            "warnings": self.warnings,
        })
    }
}
