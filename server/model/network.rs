//! Paired machines, and what one tells another.

use super::{
    Error, ErrorKind,
    id::TurnId,
    mail::{Host, Mail},
    transfer::{Entry, State},
};
use serde::{Deserialize, Serialize};
use std::{net::SocketAddr, path::PathBuf};

pub const USUAL_PORT: u16 = 48148;
pub const PAIR_LIMIT: usize = 16;

/// A machine as it describes itself. Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// Its public key, which every connection proves.
    pub id: String,
    pub name: String,
    pub addresses: Vec<SocketAddr>,
    pub relay: Option<String>,
}

/// Waits in the outbox until its pair has stored it, and so may come twice. Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Mail {
        recipient: String,
        mail: Mail,
    },
    /// `address` is what the sender wrote, which may be a kind of agent.
    Read {
        id: String,
        reader: String,
        address: String,
    },
    Offer {
        id: String,
        from: String,
        to: String,
        entries: Vec<Entry>,
    },
    Fetch {
        id: String,
        from: String,
        to: String,
        paths: Vec<PathBuf>,
    },
    TransferEnded {
        id: String,
        state: State,
        error: Option<String>,
    },
    Stop {
        turn: TurnId,
    },
}

/// What is known of a link. It is only in memory.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// Set while it is up.
    pub connected_at: Option<i64>,
    pub round_trip_ms: Option<f64>,
    pub address: Option<String>,
    /// Why it is down.
    pub error: Option<String>,
    /// The other machine has forgotten this one.
    pub is_refused: bool,
    /// The sessions that are online there.
    pub peers: Vec<Visitor>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Visitor {
    pub name: String,
    pub agent: Host,
    pub project: String,
}

/// A machine that announces itself nearby. Nothing in it is proven.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sighting {
    pub id: String,
    pub name: String,
    pub fingerprint: String,
    pub host: String,
    pub port: u16,
    pub seen_at: i64,
}

/// By its name or its id.
pub fn find(pairs: Vec<Machine>, name: &str) -> Result<Machine, Error> {
    pairs.iter().find(|it| it.name.eq_ignore_ascii_case(name) || it.id == name).cloned().ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("No machine named `{}` is paired.", super::text::head(name, 80)))
            .suggest(name, pairs.iter().map(|it| it.name.as_str()))
            .hint("`convene network status` lists those that are.")
    })
}

/// An IP address, with or without a port.
pub fn address(typed: &str) -> Result<SocketAddr, Error> {
    let parsed = typed.parse().or_else(|_| typed.parse().map(|ip| SocketAddr::new(ip, USUAL_PORT)));
    parsed.map_err(|_| Error::invalid(format!("`{typed}` is not an address such as 192.168.1.5 or 0.0.0.0:48148.")))
}

/// The machine and the peer of `host/peer`.
pub fn split(address: &str) -> Option<(&str, &str)> {
    address.split_once('/')
}

/// As much of a key as two people can compare.
pub fn fingerprint(id: &str) -> String {
    id.as_bytes().chunks(4).take(5).map(String::from_utf8_lossy).collect::<Vec<_>>().join("-")
}

pub fn must_be_built() -> Result<(), Error> {
    if cfg!(feature = "network") { Ok(()) } else { Err(is_off()) }
}

pub fn is_off() -> Error {
    if cfg!(feature = "network") {
        return Error::new(ErrorKind::NetworkOff, "The network is off.").hint("`convene network enable` turns it on.");
    }
    Error::new(ErrorKind::NetworkOff, "This build of Convene cannot pair with other machines.")
        .hint("Install one that can with `cargo install --locked --path . --features network`, and run `convene stop`.")
}

pub fn unreachable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::HostUnreachable, message)
}
