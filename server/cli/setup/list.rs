//! `convene list`.

use crate::{
    cli::{Folder, Lookup, Output, output},
    host::{self, Home},
    model::{Effort, Error, Result, Tier, text, turn::Source},
    runtime::{self, Cast},
};
use serde::Serialize;
use std::process::ExitCode;

/// List the agents that can be used here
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
    /// Why it cannot be dispatched.
    #[serde(flatten)]
    problem: Option<Error>,
}

impl List {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let env = host::own_env();
        let roster = runtime::roster(&self.lookup.resolve()?, &self.folder.resolve()?, &env, home)?;
        let mut entries = Vec::new();
        for agent in roster.list() {
            let usable = Cast::find(&roster, &agent.name, &env).and_then(|cast| {
                let tier = cast.definition.tier();
                cast.check(tier).and(cast.claim(tier).check(&env, home)).and(cast.program(&env))
            });
            // A CLI is an agent only where it is installed.
            if agent.origin.file.is_none() && usable.is_err() {
                continue;
            }
            let permission = agent.definition.as_ref().ok().map(|definition| definition.tier());
            let definition = agent.definition.unwrap_or_default();
            entries.push(Entry {
                name: agent.name.clone(),
                description: definition.description,
                run_agent: Cast::find(&roster, &agent.name, &env).ok().map(|cast| cast.backend.name().to_owned()),
                permission,
                model: definition.model,
                effort: definition.effort,
                source: agent.origin.source,
                problem: usable.err(),
            });
        }
        let listing = serde_json::json!({"agents": entries, "agents_dir": roster.folder().to_string_lossy(), "warnings": roster.misnamed()});
        output.show(&listing, || readable(&entries));
        roster.misnamed().iter().for_each(|warning| output.note(&format!("warning: {warning}")));
        Ok(ExitCode::SUCCESS)
    }
}

fn readable(entries: &[Entry]) -> String {
    if entries.is_empty() {
        return "No agents were found. Run `convene` to see how to add one.".into();
    }
    let header = ["AGENT", "BACKEND", "PERMISSION", "FROM", "DESCRIPTION"].map(String::from).to_vec();
    let rows = entries.iter().map(|entry| {
        let tier = entry.permission.map(|tier| tier.to_string());
        let description = if entry.problem.is_some() { "cannot be used; see below" } else { &entry.description };
        let [backend, tier] = [entry.run_agent.clone(), tier].map(|cell| cell.unwrap_or("-".into()));
        vec![entry.name.clone(), backend, tier, entry.source.to_string(), text::head(description, 60)]
    });
    let problems = entries.iter().filter_map(|entry| Some(format!("\n{}: {}", entry.name, entry.problem.as_ref()?)));
    output::table(&[header].into_iter().chain(rows).collect::<Vec<_>>()) + &problems.collect::<String>()
}
