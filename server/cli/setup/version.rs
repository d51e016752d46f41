//! `convene version`: prints the version and the digest of the build.

use crate::{
    cli::Output,
    model::{BUILD, VERSION},
};
use std::process::ExitCode;

/// Print Convene's version, and the digest of its build
#[derive(clap::Args)]
pub struct Version {}

impl Version {
    pub fn run(self, output: &Output) -> ExitCode {
        let version = serde_json::json!({"name": "convene", "version": VERSION, "build": BUILD});
        output.show(&version, || format!("convene {VERSION} (build {})", &BUILD[..12]));
        ExitCode::SUCCESS
    }
}
