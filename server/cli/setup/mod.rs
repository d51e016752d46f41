//! The commands that look at, or set up, this machine's agents and CLIs and a project's settings.

mod agent;
mod agents;
mod auth;
mod completions;
mod doctor;
mod init;
mod list;
mod models;
mod onboard;
mod trial;
mod trust;
mod version;

use super::{Folder, Output};
use crate::{
    host::{self, Home, files},
    model::Result,
    roster::Search,
    setup::CommandContext,
};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Setup {
    Init(init::Init),
    Trust(trust::Trust),
    List(list::List),
    Doctor(doctor::Doctor),
    #[command(subcommand)]
    Auth(auth::Auth),
    Models(models::Models),
    #[command(subcommand)]
    Agent(agent::Agent),
    #[command(subcommand)]
    Agents(agents::Agents),
    Onboard(onboard::Onboard),
    Version(version::Version),
    Completions(completions::Completions),
}

impl Setup {
    /// Whether the command prints text, and not JSON, even through a pipe.
    pub fn is_for_people(&self) -> bool {
        matches!(self, Self::Completions(_))
    }

    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        match self {
            Self::Init(command) => command.run(home, output).await,
            Self::Trust(command) => command.run(home, output),
            Self::List(command) => command.run(home, output),
            Self::Doctor(command) => command.run(home, output).await,
            Self::Auth(command) => command.run(home, output).await,
            Self::Models(command) => command.run(home, output).await,
            Self::Agent(command) => command.run(home, output),
            Self::Agents(command) => command.run(home, output),
            Self::Onboard(command) => command.run(home, output).await,
            Self::Version(command) => Ok(command.run(output)),
            Self::Completions(command) => Ok(command.run(output)),
        }
    }
}

/// A project and its agents.
#[derive(clap::Args, Default)]
pub struct Project {
    #[command(flatten)]
    folder: Folder,
    /// Use this folder of agents, instead of $SUB_AGENTS_DIR or .agents
    #[arg(long, value_name = "DIR")]
    agents_dir: Option<PathBuf>,
}

impl Project {
    fn context(&self, home: &Home) -> Result<CommandContext> {
        let agents_dir = self.agents_dir.as_deref().map(|dir| files::existing_folder(dir, "agents folder"));
        let search = Search { agents_dir: agents_dir.transpose()?, ..Search::default() };
        Ok(CommandContext { cwd: self.folder.resolve()?, search, env: host::own_env(), home: home.clone() })
    }
}

fn exit_code(is_ok: bool) -> ExitCode {
    if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Formats `lead` and a comma-separated list, wrapped to fit a terminal.
fn folded(lead: &str, items: &[impl AsRef<str>]) -> String {
    let mut lines = vec![lead.to_owned()];
    for (at, item) in items.iter().map(AsRef::as_ref).enumerate() {
        let item = format!(" {item}{}", if at + 1 < items.len() { "," } else { "" });
        match lines.last_mut().filter(|line| line.chars().count() + item.chars().count() <= 80) {
            Some(line) => line.push_str(&item),
            None => lines.push(format!("   {item}")),
        }
    }
    lines.join("\n") + "\n"
}
