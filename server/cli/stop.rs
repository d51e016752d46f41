//! `convene stop`: stops the running server, and says how many turns that interrupted.

use super::{Output, client::Client, starter};
use crate::{
    host::Home,
    http::api::server,
    model::{Result, text},
};
use std::process::ExitCode;

/// Stop the server; turns in progress are kept as interrupted
#[derive(clap::Args)]
pub struct Stop {}

impl Stop {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let running = Client::connect(home).await?;
        if let Some((client, _)) = &running {
            client.call(&server::Stop { if_idle: false }).await?;
            starter::wait_for_exit(home)?;
        }
        let turns = running.map(|(_, status)| status.turns.len());
        output.show(&serde_json::json!({"stopped": turns.is_some(), "interrupted_turns": turns.unwrap_or(0)}), || {
            match turns {
                None => "The server was not running.".into(),
                Some(0) => "Stopped.".into(),
                Some(turns) => format!("Stopped, interrupting {}.", text::count(turns, "turn")),
            }
        });
        Ok(ExitCode::SUCCESS)
    }
}
