//! `convene list`: prints the agents that a project can use, and why the others cannot run.

use super::folded;
use crate::{
    cli::{Folder, Lookup, Output, output},
    host::{self, Home},
    model::{Effort, Env, Error, ErrorKind, Result, Tier, text, turn::Source},
    runtime,
    setup::agent_status::{self, AgentStatus},
};
use serde::Serialize;
use std::{collections::BTreeMap, process::ExitCode};

/// List the agents, and say why any cannot be used here
#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    folder: Folder,
    #[command(flatten)]
    lookup: Lookup,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission: Option<Tier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    source: Source,
    /// Why the agent cannot be dispatched.
    #[serde(flatten)]
    problem: Option<Error>,
    #[serde(skip)]
    is_bundled: bool,
}

impl List {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let env = host::own_env();
        let catalog = runtime::roster(&self.lookup.resolve()?, &self.folder.resolve()?, &env, home)?;
        let statuses = agent_status::all(&catalog, &env);
        let entries: Vec<Entry> = statuses.iter().map(|status| Entry::of(status, &env, home)).collect();
        let unenforced: Vec<_> = statuses.iter().filter_map(|status| status.roster_warning(&env)).collect();
        let listing = serde_json::json!({
            "agents": entries,
            "agents_dir": catalog.folder().to_string_lossy(),
            "warnings": catalog.misnamed(),
            "roster_warnings": unenforced,
        });
        output.show(&listing, || readable(&entries));
        let warnings = catalog.misnamed().into_iter().chain(unenforced.into_iter().map(|warning| warning.warning));
        for warning in warnings {
            output.warn(warning);
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Entry {
    fn of(status: &AgentStatus, env: &Env, home: &Home) -> Self {
        let definition = status.file.definition.as_ref().ok();
        Self {
            name: status.file.name.clone(),
            description: definition.map(|definition| definition.description.clone()).unwrap_or_default(),
            run_agent: status.agent.as_ref().ok().map(|agent| agent.label()),
            permission: definition.map(|definition| definition.tier()),
            model: definition.and_then(|definition| definition.model.clone()),
            effort: definition.and_then(|definition| definition.effort),
            source: status.file.origin.source,
            problem: status.usable(env, home).err(),
            is_bundled: status.is_bundled(),
        }
    }

    fn tier(&self) -> String {
        self.permission.map_or("-".into(), |tier| tier.to_string())
    }
}

/// Lists the user's own agents in full, the bundled ones by backend, and only the names of those that cannot run.
fn readable(entries: &[Entry]) -> String {
    let (bundled, own): (Vec<&Entry>, Vec<&Entry>) = entries.iter().partition(|entry| entry.is_bundled);
    let mut sections = Vec::new();
    if !own.is_empty() {
        sections.push(own_agents(&own));
    }
    let mut ready = BTreeMap::<_, Vec<_>>::new();
    let mut unusable = BTreeMap::<_, Vec<_>>::new();
    for entry in bundled {
        let backend = entry.run_agent.as_deref().unwrap_or("-");
        let Some(problem) = &entry.problem else {
            let row = vec![format!("  {}", entry.name), entry.tier(), entry.description.clone()];
            ready.entry(backend).or_default().push(row);
            continue;
        };
        let reason = match problem.kind {
            ErrorKind::AgentRetired => "retired".into(),
            ErrorKind::MissingExecutable => format!("need {backend}"),
            ErrorKind::AuthenticationFailed => "need an API key".into(),
            _ => text::head(problem.message.trim_end_matches('.'), 70),
        };
        unusable.entry(reason).or_default().push(&entry.name);
    }
    sections.extend(ready.iter().map(|(backend, rows)| format!("Bundled, on {backend}:\n{}", output::table(rows))));
    if !unusable.is_empty() {
        let reasons: String = unusable.iter().map(|(reason, names)| folded(&format!("  {reason}:"), names)).collect();
        sections.push(format!("Bundled, but not usable here (--json gives each cause):\n{reasons}"));
    }
    if entries.iter().all(|entry| entry.problem.is_some()) {
        sections.push("No agent can run here. `convene doctor` says what to install.".into());
    }
    sections.join("\n")
}

fn own_agents(entries: &[&Entry]) -> String {
    let header = ["AGENT", "BACKEND", "PERMISSION", "FROM", "DESCRIPTION"];
    let rows = entries.iter().map(|entry| {
        let description = if entry.problem.is_some() { "cannot be used; see below" } else { &entry.description };
        let from = if entry.source == Source::Bundled { "PATH".into() } else { entry.source.to_string() };
        vec![
            entry.name.clone(),
            entry.run_agent.as_deref().unwrap_or("-").into(),
            entry.tier(),
            from,
            text::head(description, 56),
        ]
    });
    let problems = entries.iter().filter_map(|entry| Some(format!("\n{}: {}\n", entry.name, entry.problem.as_ref()?)));
    output::table_with_header(&header, rows) + &problems.collect::<String>()
}
