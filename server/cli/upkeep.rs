//! `convene backup`, `restore` and `prune`: save, replace and thin out what Convene has stored.

use super::{Output, must_be_a_person, starter};
use crate::{
    host::Home,
    http::api::records::Prune,
    model::{Result, duration, text},
    setup::backup,
};
use serde_json::json;
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Upkeep {
    /// Save the database, your settings, agents and attachments as one zip; the server may be running
    Backup {
        /// A new file
        file: PathBuf,
    },
    /// Put a backup in place of what is stored, which is moved aside; the server must be stopped
    Restore {
        /// From `convene backup`
        file: PathBuf,
    },
    /// Remove old jobs, read mail and raw output; rooms, councils, votes and decisions stay
    Prune {
        /// At least 1d
        #[arg(long, value_name = "DURATION", value_parser = duration::parse_lifetime_ms)]
        older_than: i64,
        /// Count, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl Upkeep {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        must_be_a_person("back up, restore or prune")?;
        match self {
            Self::Backup { file } => {
                backup::write(home, &file).await?;
                output.show(&json!({"status": "success", "file": file}), || format!("Wrote {}.", file.display()));
            }
            Self::Restore { file } => {
                let aside = backup::restore(home, &file)?;
                let note = aside.as_ref().map(|aside| format!(" What it replaced is in {}.", aside.display()));
                output.show(&json!({"status": "success", "replaced": aside}), || {
                    format!("Restored.{}", note.unwrap_or_default())
                });
            }
            Self::Prune { older_than, dry_run } => {
                let stale = starter::server(home).await?.call(&Prune { age_ms: older_than, dry_run }).await?;
                let [jobs, mail, outputs, transfers] =
                    [&stale.jobs, &stale.mail, &stale.outputs, &stale.transfers].map(Vec::len);
                let answer = json!({
                    "status": "success", "dry_run": dry_run,
                    "jobs": jobs, "mail": mail, "raw_outputs": outputs, "transfers": transfers,
                    "runs": stale.runs.len(),
                });
                let counts =
                    [(jobs, "job"), (mail, "message"), (outputs, "raw output"), (transfers, "transfer record")];
                let counts = counts.map(|(count, noun)| text::count(count, noun)).join(", ");
                output.show(&answer, || format!("{} {counts}.", if dry_run { "This would remove" } else { "Removed" }));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
