//! `convene result`: makes and checks portable results, which are envelopes with all that is private left out.

use super::Receipt;
use crate::{
    cli::Output,
    host::{self, files},
    model::Result,
    operator::portable::Portable,
};
use serde_json::json;
use std::{path::PathBuf, process::ExitCode};

/// Make and check results that hold no prompt, answer, path or account
#[derive(clap::Subcommand)]
pub enum PortableResult {
    /// Make one from an envelope
    Project {
        /// dispatch, or job for a background job's own result file
        #[arg(long, value_name = "KIND")]
        kind: String,
        /// The envelope
        #[arg(long, value_name = "FILE")]
        from: PathBuf,
        /// The repository that the work was done in
        #[arg(long, value_name = "DIR")]
        repo_root: PathBuf,
        #[command(flatten)]
        out: Receipt,
    },
    /// Check its form, its digest and that its claims agree; that does not show who made it
    Validate {
        /// The portable result
        file: PathBuf,
    },
    /// Check it, and show what a consumer would take from it
    Consume {
        /// The portable result
        file: PathBuf,
        /// The consumer
        #[arg(long, value_parser = ["reference"], default_value = "reference")]
        adapter: String,
    },
}

impl PortableResult {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        let answer = match self {
            Self::Project { kind, from, repo_root, out } => {
                let portable = json!(Portable::project(
                    &kind,
                    &from,
                    &files::existing_folder(&repo_root, "repository")?,
                    &host::own_env()
                )?);
                out.write(&portable)?;
                portable
            }
            Self::Validate { file } => {
                let digest = Portable::read(&file)?.consumed()["projection_sha256"].take();
                json!({"status": "success", "valid": true, "authority_granted": false, "projection_sha256": digest})
            }
            Self::Consume { file, .. } => Portable::read(&file)?.consumed(),
        };
        output.show(&answer, || format!("{answer:#}"));
        Ok(ExitCode::SUCCESS)
    }
}
