//! `convene network`: turns the network on and off, pairs machines, and prints the links and transfers.

use super::{Output, output::table, starter};
use crate::{
    host::Home,
    http::api::network::{CreateInvitation, DisableNetwork, GetNetwork, LinkMachine, UnlinkMachine},
    model::{
        Result, duration,
        network::{self, Machine, fingerprint},
    },
    network::{
        CODE_LIFETIME, Enabling, NetworkStatus, Paired,
        transfer::{Direction, Transfer},
    },
};
use clap::{Args, Subcommand};
use serde_json::json;
use std::{net::SocketAddr, process::ExitCode};

/// Pair with your other machines, for mail, files and jobs
#[derive(Args)]
pub struct Network {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Listen for paired machines; the atlas stays on loopback
    Enable {
        /// An IP address, with or without a UDP port [default: 0.0.0.0:48148]
        #[arg(long, value_name = "ADDR")]
        bind: Option<String>,
        /// What machines that pair with this one will call it [default: its host name]
        #[arg(long)]
        name: Option<String>,
        /// Announce this machine on the local network, and list the others that do
        #[arg(long, conflicts_with = "no_discovery")]
        discovery: bool,
        /// Stop doing that
        #[arg(long)]
        no_discovery: bool,
    },
    /// Stop listening, and stop other machines' jobs here; pairs and waiting mail are kept
    Disable,
    /// Print a code that lets one machine pair with this one
    Pair {
        /// Up to ten minutes [default: 10m]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
    },
    /// Pair with the machine that printed this code
    Link {
        /// From `convene network pair` on the other machine
        code: String,
    },
    /// Show this machine, its links and its transfers
    Status,
    /// Forget a machine, and end its jobs and transfers
    Unlink {
        /// Its name or its id
        machine: String,
    },
}

impl Network {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        network::must_be_built()?;
        let client = starter::server(home).await?;
        let show = |status: NetworkStatus| output.show(&status, || readable(&status));
        match self.action.unwrap_or(Action::Status) {
            Action::Status => show(client.call(&GetNetwork).await?),
            Action::Disable => show(client.call(&DisableNetwork).await?),
            Action::Enable { bind, name, discovery, no_discovery } => {
                let bind = bind.as_deref().map(network::address).transpose()?;
                let discovery = if discovery || no_discovery { Some(discovery) } else { None };
                show(client.call(&Enabling { bind, name, discovery }).await?);
            }
            Action::Pair { expires_in } => {
                let lifetime = expires_in.as_deref().map_or(Ok(CODE_LIFETIME), duration::parse_unpaid)?;
                let invitation = client.call(&CreateInvitation { lifetime }).await?;
                let within = expires_in.unwrap_or("ten minutes".into());
                output.note(&format!(
                    "Run this on the other machine within {within}. It works once, for whoever has it.\n"
                ));
                output.show(&invitation, || format!("convene network link {}", invitation.code));
            }
            Action::Link { code } => {
                let Machine { id, name, .. } = client.call(&LinkMachine { code }).await?;
                let mark = fingerprint(&id);
                output.show(&json!({"status": "paired", "id": id, "name": name, "fingerprint": mark}), || {
                    format!("Paired with {name} ({mark}).")
                });
            }
            Action::Unlink { machine } => {
                let Machine { id, name, .. } = client.call(&UnlinkMachine { machine }).await?;
                output.show(&json!({"status": "unlinked", "id": id, "name": name}), || format!("Unlinked {name}."));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn readable(status: &NetworkStatus) -> String {
    let mut text = match (&status.identity, &status.error) {
        (Some(own), _) => {
            let addresses: Vec<_> = own.machine.addresses.iter().map(SocketAddr::to_string).collect();
            let fault = status.error.as_ref().map(|error| format!("{error}\n")).unwrap_or_default();
            format!("This machine is {} ({}), at {}.\n{fault}", own.machine.name, own.fingerprint, addresses.join(", "))
        }
        (None, error) => format!("{}\n", error.clone().unwrap_or_else(network::is_off)),
    };
    if status.enabled && status.paired.is_empty() {
        text += "`convene network pair` makes a code for another.";
    }
    let nearby =
        status.discovered.iter().map(|other| vec![other.name.clone(), other.fingerprint.clone(), other.host.clone()]);
    let sections: [(&str, Vec<Vec<String>>); 3] = [
        ("Paired", status.paired.iter().map(pair_row).collect()),
        ("Nearby, and not paired", nearby.collect()),
        ("Transfers", status.transfers.iter().map(transfer_row).collect()),
    ];
    for (title, rows) in sections {
        if !rows.is_empty() {
            text += &format!("\n{title}:\n{}", table(&rows));
        }
    }
    text
}

fn pair_row(pair: &Paired) -> Vec<String> {
    let state = if pair.connected { "connected" } else { "down" };
    vec![pair.identity.machine.name.clone(), pair.identity.fingerprint.clone(), state.into(), pair.summary()]
}

fn transfer_row(transfer: &Transfer) -> Vec<String> {
    let direction = if transfer.direction == Direction::Send { "to" } else { "from" };
    let other_end = format!("{direction} {}/{}", transfer.host, transfer.remote);
    let progress = transfer.error.clone().unwrap_or(format!("{}% of {}", transfer.percent(), transfer.load()));
    vec![transfer.id.to_string(), other_end, transfer.status.to_string(), progress]
}
