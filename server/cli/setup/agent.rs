//! `convene agent`: creates one agent's file, or changes settings in it.

use super::Project;
use crate::{
    cli::Output,
    host::Home,
    model::{Error, Result},
    roster::edit::Change,
    setup::authoring,
};
use serde_json::json;
use std::process::ExitCode;

/// Make or change one agent file
#[derive(clap::Subcommand)]
pub enum Agent {
    /// Write a new agent file; never overwrites one
    ///
    /// Under the name of a bundled agent, it starts as a copy of that agent and overrides it.
    New(Edit),
    /// Change settings in an agent file, and nothing else in it
    Set(Edit),
}

#[derive(clap::Args)]
pub struct Edit {
    /// The agent's name
    name: String,
    /// A setting, as in permission=read-only; KEY= removes one. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    project: Project,
}

impl Agent {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let (Self::New(edit) | Self::Set(edit)) = &self;
        let changes = edit.set.iter().map(|typed| typed.parse()).collect::<Result<Vec<Change>, Error>>()?;
        let context = edit.project.context(home)?;
        let (action, written) = match self {
            Self::New(_) => ("created", authoring::create(&context, &edit.name, &changes, None)?),
            Self::Set(_) => ("updated", authoring::change(&context, &edit.name, &changes, None)?),
        };
        let file = written.agent_def.file.clone().unwrap_or_default();
        let mut report = json!(written);
        report["status"] = json!("success");
        report["action"] = json!(action);
        report["path"] = json!(file);
        output.show(&report, || format!("`{}` was {action}: {}", written.agent, file.display()));
        for warning in &written.warnings {
            output.warn(warning);
        }
        Ok(ExitCode::SUCCESS)
    }
}
