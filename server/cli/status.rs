//! `convene status`.

use super::{Output, client::Client, output};
use crate::{host::Home, http::api::server::ActiveTurn, model::Result};
use serde_json::json;
use std::process::ExitCode;

/// Say whether the server is running, and what it is doing; starts nothing
#[derive(clap::Args)]
pub struct Status {}

impl Status {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let status = Client::connect(home).await?.map(|(_, status)| status);
        let mut report = status.as_ref().map_or_else(
            || json!({"pid": null, "port": null, "live_turns": 0, "queued_turns": 0, "turns": [], "notices": []}),
            |status| json!(status),
        );
        (report["running"], report["home"]) = (json!(status.is_some()), json!(home.path().to_string_lossy()));
        for notice in status.iter().flat_map(|status| &status.notices) {
            output.note(&format!("warning: {notice}"));
        }
        output.show(&report, || {
            let Some(status) = status else { return "The server is not running. `convene` starts it.".into() };
            let row = |turn: &ActiveTurn| vec![turn.id.to_string(), turn.agent.clone(), turn.state.to_string()];
            format!(
                "Convene {} is running: pid {}, port {}, state in {}.\nTurns: {} live, {} queued.\n{}",
                status.build.version,
                status.pid,
                status.port,
                home.path().display(),
                status.live_turns,
                status.queued_turns,
                output::table(&status.turns.iter().map(row).collect::<Vec<_>>()),
            )
        });
        Ok(ExitCode::SUCCESS)
    }
}
