//! `convene slot`: acquires, renews and releases a place at a shared resource, asking again until one is free.

use super::{Output, output::table_with_header, starter};
use crate::{
    bridge::{SlotRequest, SlotResponse, SlotVerb},
    host::{self, Home},
    model::{ErrorKind, Result},
};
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
        let request = SlotRequest { verb: self.verb, env: host::own_env() };
        let mut has_waited = false;
        let response = loop {
            match starter::server(home).await?.call(&request).await {
                Ok(SlotResponse::Claim(claim)) if !claim.held => {
                    if !has_waited {
                        output.note("Every slot is taken. Waiting.");
                    }
                    has_waited = true;
                }
                Ok(response) => break response,
                // The server went away, so the next one is asked.
                Err(error) if error.kind == ErrorKind::Interrupted => {}
                Err(error) if error.kind == ErrorKind::Validation => {
                    output.fail(error);
                    return Ok(2.into());
                }
                Err(error) => return Err(error),
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        };
        output.show(&response, || readable(&response));
        Ok(ExitCode::SUCCESS)
    }
}

fn readable(response: &SlotResponse) -> String {
    match response {
        SlotResponse::Claim(claim) => format!("You hold a slot of {}.", claim.resource),
        SlotResponse::Release { resource, released: true } => format!("Released {resource}."),
        SlotResponse::Release { resource, released: false } => format!("You held no slot of {resource}."),
        SlotResponse::Overview { capacities, entries } => {
            let claimants = |resource: &str, held: bool| {
                let claims = entries.iter().filter(|claim| claim.resource == resource && claim.held == held);
                claims.map(|claim| claim.id.as_str()).collect::<Vec<_>>().join(", ")
            };
            let rows = capacities.iter().map(|(name, capacity)| {
                vec![name.clone(), capacity.to_string(), claimants(name, true), claimants(name, false)]
            });
            table_with_header(&["RESOURCE", "SLOTS", "HELD BY", "WAITING"], rows)
        }
    }
}
