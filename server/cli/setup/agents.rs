//! `convene agents`: validates a project's agent files, and trusts one with more than the default.

use super::{Project, exit_code};
use crate::{
    cli::{Folder, Output},
    host::{self, Home, config::Config},
    model::{Result, text},
    operator::validate,
    roster::Search,
    runtime::{self, Agent},
};
use std::process::ExitCode;

/// Check or trust a project's agent files
#[derive(clap::Subcommand)]
pub enum Agents {
    /// Check every agent package and agent file of a project; runs nothing
    ///
    /// A package is .agents/agents/NAME/agent.md, or NAME/agent.md under --agents-dir. Exits 1 if anything is invalid.
    Validate(Project),
    /// Let a project's agent file ask for yolo, pass args, or call its own endpoint
    ///
    /// Trust lasts until the file or its endpoint changes.
    Trust {
        /// The agent's name
        agent: String,
        #[command(flatten)]
        folder: Folder,
    },
}

impl Agents {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        match self {
            Self::Validate(project) => validate(&project, home, output),
            Self::Trust { agent, folder } => trust(&agent, &folder, home, output),
        }
    }
}

fn validate(project: &Project, home: &Home, output: &Output) -> Result<ExitCode> {
    let found = validate::check(&project.context(home)?)?;
    let is_ok = found.errors.is_empty();
    let mut report = serde_json::json!(found);
    report["status"] = if is_ok { "success" } else { "error" }.into();
    report["provider_contacted"] = false.into();
    output.show(&report, || {
        let packages = text::count(found.packages.len(), "package");
        let files = text::count(found.files.len(), "file");
        let errors: String = found.errors.iter().map(|error| format!("{error}\n")).collect();
        format!("{errors}Valid: {packages} and {files}. Invalid: {}.", found.errors.len())
    });
    Ok(exit_code(is_ok))
}

fn trust(agent: &str, folder: &Folder, home: &Home, output: &Output) -> Result<ExitCode> {
    let env = host::own_env();
    crate::cli::must_be_a_person("grant trust")?;
    let found = Agent::find(&runtime::roster(&Search::default(), &folder.resolve()?, &env, home)?, agent, &env)?;
    let claim = found.claim(found.definition.tier());
    let mut powers = claim.powers(&env);
    let rules = Config::load(home)?.network.remote_jobs;
    if found.file.from_project && rules.enabled && rules.agents.iter().any(|allowed| allowed == agent) {
        powers.push("may run for other machines".into());
    }
    // Any project file needs trust to review a change that touches it.
    if found.file.from_project {
        claim.grant(home)?;
    }
    let status = if powers.is_empty() { "not_needed" } else { "trusted" };
    let report =
        serde_json::json!({"status": status, "agent": agent, "powers": powers, "agent_def": found.file.origin});
    output.show(&report, || match &powers[..] {
        [] if found.file.from_project => {
            format!("`{agent}` may now review a change to its own file. It asks for nothing else that needs trust.")
        }
        [] => format!("`{agent}` asks for nothing that needs trust."),
        powers => format!("Trusted `{agent}`, which {}.", powers.join(", and ")),
    });
    Ok(ExitCode::SUCCESS)
}
