//! `convene reindex`: has the server rebuild its search indexes.

use super::{Output, starter};
use crate::{
    bridge::IndexState,
    host::{self, Home},
    http::api::bridge::RebuildIndexes,
    model::Result,
};
use std::process::ExitCode;

/// Build the search indexes afresh
///
/// They keep themselves current, so this is for one that is damaged. With `transcripts` off in config.toml, it removes
/// the index of the CLIs' transcripts.
#[derive(clap::Args)]
pub struct Reindex {}

impl Reindex {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let result = starter::server(home).await?.call(&RebuildIndexes { env: host::own_env() }).await?;
        output.show(&result, || {
            let transcripts = match result.transcripts {
                IndexState::Off => "not indexed".into(),
                IndexState::AtBudget { percent } => {
                    format!("the newest {}% fit in `transcripts_mib`", percent.unwrap_or(0))
                }
                _ => "all indexed".into(),
            };
            format!("Texts indexed: {}. The CLIs' transcripts: {transcripts}.", result.documents)
        });
        Ok(ExitCode::SUCCESS)
    }
}
