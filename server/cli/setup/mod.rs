//! The commands that look at, or set up, this machine's agents and CLIs.

mod agents;
mod list;

use super::Output;
use crate::{host::Home, model::Result};
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Setup {
    List(list::List),
    #[command(subcommand)]
    Agents(agents::Agents),
}

impl Setup {
    /// Whether it prints text even through a pipe.
    pub fn is_for_people(&self) -> bool {
        false
    }

    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        match self {
            Self::List(command) => command.run(home, output),
            Self::Agents(command) => command.run(home, output),
        }
    }
}
