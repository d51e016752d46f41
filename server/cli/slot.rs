//! `convene slot`: acquires, renews and releases a place at a shared resource, asking again until one is free.

use super::{Output, output::table, starter};
use crate::{
    bridge::{SlotRequest, SlotVerb},
    host::{self, Home},
    model::{ErrorKind, Result},
};
use serde_json::Value;
use std::{process::ExitCode, time::Duration};

/// Take turns at a shared resource, such as a device or a test database
///
/// Capacities are set in config.toml, under [bridge.resource_slots]. A slot belongs to the job or the agent's session
/// that asks, or else to the calling shell. An unknown resource exits with 2.
#[derive(clap::Args)]
pub struct Slot {
    #[command(subcommand)]
    verb: SlotVerb,
}

impl Slot {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let (request, mut has_waited) = (SlotRequest { verb: self.verb, env: host::own_env() }, false);
        let answer = loop {
            match starter::server(home).await?.call(&request).await {
                Ok(answer) if answer["held"] != false => break answer,
                Ok(_) if !std::mem::replace(&mut has_waited, true) => output.note("Every slot is taken. Waiting."),
                Err(error) if error.kind == ErrorKind::Validation => {
                    output.fail(error);
                    return Ok(2.into());
                }
                Err(error) if error.kind != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        };
        output.show(&answer, || match &request.verb {
            SlotVerb::Acquire { resource } | SlotVerb::Renew { resource } => format!("You hold a slot of {resource}."),
            SlotVerb::Release { resource } if answer["released"] == true => format!("Released {resource}."),
            SlotVerb::Release { resource } => format!("You held no slot of {resource}."),
            SlotVerb::Status => status(&answer),
        });
        Ok(ExitCode::SUCCESS)
    }
}

fn status(answer: &Value) -> String {
    let owners = |resource: &String, held: bool| {
        let entries = answer["entries"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["resource"] == **resource && it["held"] == held);
        entries.filter_map(|it| it["id"].as_str()).collect::<Vec<_>>().join(", ")
    };
    let capacities = answer["capacities"].as_object().into_iter().flatten();
    let rows = capacities
        .map(|(name, capacity)| vec![name.clone(), capacity.to_string(), owners(name, true), owners(name, false)]);
    table(
        &[["RESOURCE", "SLOTS", "HELD BY", "WAITING"].map(String::from).into()]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    )
}
