//! `convene agents`.

use crate::{
    cli::{Folder, Output},
    host::{self, Home},
    model::{Error, ErrorKind, Result},
    roster::Search,
    runtime::{self, Cast},
};
use std::process::ExitCode;

/// Manage agent files
#[derive(clap::Subcommand)]
pub enum Agents {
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
        let (Self::Trust { agent, folder }, env) = (self, host::own_env());
        if env.get(host::TURN_VARIABLE).is_some() {
            return Err(Error::new(ErrorKind::Forbidden, "An agent cannot grant trust."));
        }
        let cast = Cast::find(&runtime::roster(&Search::default(), &folder.resolve()?, &env, home)?, &agent, &env)?;
        let claim = cast.claim(cast.definition.tier());
        let powers = claim.powers(&env);
        if !powers.is_empty() {
            claim.grant(home)?;
        }
        let status = if powers.is_empty() { "not_needed" } else { "trusted" };
        let report =
            serde_json::json!({"status": status, "agent": agent, "powers": powers, "agent_def": cast.agent.origin});
        output.show(&report, || match &powers[..] {
            [] => format!("`{agent}` asks for nothing that needs trust."),
            powers => format!("Trusted `{agent}`, which {}.", powers.join(", and ")),
        });
        Ok(ExitCode::SUCCESS)
    }
}
