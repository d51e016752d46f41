//! The flags that several commands share about set-up, checks and the sandbox.

use crate::model::{
    Result,
    check::{CheckRequest, SandboxConsent},
    duration,
};
use clap::Args;

#[derive(Args)]
pub struct SandboxFlags {
    /// Run set-up and checks as you, outside the sandbox, although an agent wrote the code
    #[arg(long)]
    no_sandbox: bool,
    /// Give set-up the network when it runs in the sandbox, as it does once an agent has changed the dependencies
    #[arg(long)]
    setup_network: bool,
}

impl SandboxFlags {
    pub fn consent(&self) -> SandboxConsent {
        SandboxConsent { no_sandbox: self.no_sandbox, setup_network: self.setup_network }
    }
}

/// The check that a command line asks for. Without a `command`, that is the project's.
pub fn check_request(command: Option<String>, time_limit: Option<&str>) -> Result<CheckRequest> {
    let time_limit = time_limit.map(duration::parse_unpaid).transpose()?;
    Ok(CheckRequest { commands: command.into_iter().collect(), time_limit, is_on_demand: false })
}
