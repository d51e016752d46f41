//! `convene onboard`: records the installed CLIs and the user's plans in Summon's settings file.

use super::{Project, folded};
use crate::{cli::Output, host::Home, model::Result, operator::onboard};
use std::process::ExitCode;

/// Record the installed CLIs and your plans in ~/.agents/summon.json
///
/// The file's other keys are kept. Of a key variable, only the name is recorded.
#[derive(clap::Args)]
pub struct Onboard {
    /// The plans that you pay for, by backend or provider, as in claude,byteplus-coding
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    subscriptions: Vec<String>,
    /// Replace what was recorded before, instead of adding to it
    #[arg(long)]
    reset: bool,
    /// Show what would be recorded, and write nothing
    #[arg(long)]
    no_write: bool,
}

impl Onboard {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let onboarding = onboard::survey(&Project::default().context(home)?, &self.subscriptions, self.reset).await?;
        if !self.no_write {
            onboarding.save()?;
        }
        let file = onboarding.file.to_string_lossy();
        let report = serde_json::json!({"status": "success", "path": file, "written": !self.no_write, "onboard": onboarding.section()});
        output.show(&report, || {
            let found = &onboarding.inventory;
            let line = |lead, items: Vec<&str>| folded(lead, if items.is_empty() { &["none"] } else { &items[..] });
            [
                line("Installed:", found.clis.keys().copied().collect()),
                line("Keys that are set:", found.key_variables.iter().copied().collect()),
                line("Subscriptions:", found.subscriptions.iter().map(String::as_str).collect()),
                if self.no_write { "Nothing was written.".into() } else { format!("Saved in {file}.") },
            ]
            .concat()
        });
        Ok(ExitCode::SUCCESS)
    }
}
