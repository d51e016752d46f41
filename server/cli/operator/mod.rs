//! The commands of Summon's operator controls: swarms, lanes, roles, usage, context packets, telemetry and imports.

mod bug_report;
pub mod context;
pub mod fleet;
mod frames;
mod import;
mod result;
mod role;
mod swarm;
mod telemetry;
mod usage;

use super::Output;
use crate::{
    host::{Home, files},
    model::{Error, Result},
};
use serde_json::Value;
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Operator {
    Swarm(Box<swarm::Swarm>),
    Fleet(fleet::Fleet),
    Role(role::Role),
    #[command(subcommand)]
    Usage(usage::Usage),
    Context(context::Context),
    #[command(subcommand)]
    Result(result::PortableResult),
    #[command(subcommand)]
    Telemetry(telemetry::Telemetry),
    BugReport(bug_report::BugReport),
    Import(import::Import),
}

impl Operator {
    /// Whether its errors go to stderr even through a pipe.
    pub fn is_for_people(&self) -> bool {
        matches!(self, Self::Swarm(swarm) if swarm.is_a_protocol())
    }

    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        match self {
            Self::Swarm(command) => command.run(home, output).await,
            Self::Fleet(command) => command.run(home, output).await,
            Self::Role(command) => command.run(home, output),
            Self::Usage(command) => command.run(home, output).await,
            Self::Context(command) => command.run(home, output).await,
            Self::Result(command) => command.run(output),
            Self::Telemetry(command) => command.run(home, output),
            Self::BugReport(command) => command.run(home, output),
            Self::Import(command) => command.run(home, output).await,
        }
    }
}

#[derive(clap::Args, Default)]
pub struct Receipt {
    /// Also write the JSON to this new file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Receipt {
    fn write(&self, document: &Value) -> Result<()> {
        let Some(file) = &self.out else { return Ok(()) };
        files::write_new(file, &format!("{document:#}\n"))
    }

    /// Makes a change only if its receipt has a place to go.
    async fn around(&self, change: impl Future<Output = Result<Value>>) -> Result<Value> {
        if let Some(file) = &self.out {
            files::new_file(file)?;
        }
        let receipt = change.await?;
        let undelivered = |error: Error| Error {
            message: format!("recorded_receipt_undelivered: the change was made. {}", error.message),
            ..error
        };
        self.write(&receipt).map_err(undelivered)?;
        Ok(receipt)
    }
}
