//! `convene status`: says whether a server is running and which turns it has, without starting one.

use super::{Output, client::Client, output};
use crate::{
    host::Home,
    http::api::server::{ActiveTurn, ServerInfo},
    model::Result,
};
use serde_json::json;
use std::process::ExitCode;

/// Say whether the server is running, and what it is doing; starts nothing
#[derive(clap::Args)]
pub struct ServerStatus {}

impl ServerStatus {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let server = Client::connect(home).await?.map(|(_, server)| server);
        let mut report = match &server {
            Some(server) => json!(server),
            None => json!({"pid": null, "port": null, "live_turns": 0, "queued_turns": 0, "turns": [], "notices": []}),
        };
        report["running"] = json!(server.is_some());
        report["home"] = json!(home.path().to_string_lossy());
        for notice in server.iter().flat_map(|server| &server.notices) {
            output.warn(notice);
        }
        output.show(&report, || match &server {
            Some(server) => readable(server, home),
            None => "The server is not running. `convene` starts it.".into(),
        });
        Ok(ExitCode::SUCCESS)
    }
}

fn readable(server: &ServerInfo, home: &Home) -> String {
    let row = |turn: &ActiveTurn| vec![turn.id.to_string(), turn.agent.clone(), turn.state.to_string()];
    format!(
        "Convene {} is running: pid {}, port {}, state in {}.\nTurns: {} live, {} queued.\n{}",
        server.build.version,
        server.pid,
        server.port,
        home.path().display(),
        server.live_turns,
        server.queued_turns,
        output::table(&server.turns.iter().map(row).collect::<Vec<_>>())
    )
}
