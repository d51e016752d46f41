//! `convene completions`: prints a completion script for a shell.

use crate::cli::{Cli, Output};
use clap_complete::Shell;
use std::process::ExitCode;

/// Print a script that completes Convene's commands and flags in a shell
///
/// For bash, add `source <(convene completions bash)` to ~/.bashrc; for zsh, the same with `zsh` to ~/.zshrc. For fish,
/// save the output as ~/.config/fish/completions/convene.fish.
#[derive(clap::Args)]
pub struct Completions {
    /// The shell to write it for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, output: &Output) -> ExitCode {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::whole(), "convene", &mut script);
        let script = String::from_utf8_lossy(&script);
        output.show(&serde_json::json!({"shell": self.shell.to_string(), "script": script}), || script.to_string());
        ExitCode::SUCCESS
    }
}
