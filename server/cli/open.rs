//! `convene open`: shows a project's page of the atlas, starting a server if there is none.

use super::{Folder, Output, browser::Browser, starter};
use crate::{host::Home, model::Result};
use std::process::ExitCode;

/// Open the atlas for a folder
///
/// Turns that you start in the browser run with the environment of this command.
#[derive(clap::Args, Default)]
pub struct Open {
    /// Where to open it
    #[arg(long, value_enum, default_value_t)]
    browser: Browser,
    #[command(flatten)]
    folder: Folder,
}

impl Open {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let opener = self.browser.opener()?;
        opener.show(&starter::server(home).await?, cwd, None).await?.print(output);
        Ok(ExitCode::SUCCESS)
    }
}
