//! `convene import`: has the server copy a project's rooms from Summon's journals.

use crate::{
    cli::{Folder, Output, starter},
    host::{Home, files},
    model::{Result, text},
    operator::import::{Import as Request, Imported},
};
use serde_json::json;
use std::{path::PathBuf, process::ExitCode};

/// Bring in this project's rooms from Summon
///
/// It only reads the journals, and is safe to repeat. It exits 1 if one of them could not be imported.
#[derive(clap::Args)]
pub struct Import {
    #[command(flatten)]
    folder: Folder,
    /// Where the journals are [default: .agents/conversations]
    #[arg(long, value_name = "DIR")]
    conversation_dir: Option<PathBuf>,
}

impl Import {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let folder = files::existing_folder(
            &self.conversation_dir.unwrap_or(cwd.join(".agents/conversations")),
            "folder of journals",
        )?;
        let rooms = starter::server(home).await?.call(&Request { cwd, folder }).await?;
        let all_imported = rooms.iter().all(|room| room.error.is_none());
        let line = |room: &Imported| match &room.error {
            Some(error) => format!("{}: not imported. {error}\n", room.file.display()),
            None => format!(
                "{}: added {}. {}\n",
                room.session_id.as_deref().unwrap_or_default(),
                text::count(room.messages_added, "message"),
                room.warnings.join(" ")
            ),
        };
        output.show(&json!({"status": if all_imported { "success" } else { "partial" }, "rooms": rooms}), || {
            match &rooms[..] {
                [] => "There are no journals there.".into(),
                all => all.iter().map(line).collect(),
            }
        });
        Ok(if all_imported { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
