//! Paired machines as every layer sees them: their names, their addresses, and the errors about reaching them.

use super::{Error, ErrorKind, id::MachineId};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

pub const USUAL_PORT: u16 = 48148;

/// A machine as it describes itself. Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub id: MachineId,
    pub name: String,
    pub addresses: Vec<SocketAddr>,
    pub relay: Option<String>,
}

/// Finds a paired machine by its name or its id.
pub fn find(pairs: Vec<Machine>, name: &str) -> Result<Machine, Error> {
    pairs.iter().find(|it| it.name.eq_ignore_ascii_case(name) || *it.id == *name).cloned().ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("No machine named `{}` is paired.", super::text::head(name, 80)))
            .suggest(name, pairs.iter().map(|it| it.name.as_str()))
            .hint("`convene network status` lists those that are.")
    })
}

/// Parses an IP address, with or without a port.
pub fn address(typed: &str) -> Result<SocketAddr, Error> {
    let parsed = typed.parse().or_else(|_| typed.parse().map(|ip| SocketAddr::new(ip, USUAL_PORT)));
    parsed.map_err(|_| Error::invalid(format!("`{typed}` is not an address such as 192.168.1.5 or 0.0.0.0:48148.")))
}

/// Splits a mail address of the form `machine/peer`.
pub fn split(address: &str) -> Option<(&str, &str)> {
    address.split_once('/')
}

/// The start of a machine's key, short enough for two people to compare.
pub fn fingerprint(id: &str) -> String {
    id.as_bytes().chunks(4).take(5).map(String::from_utf8_lossy).collect::<Vec<_>>().join("-")
}

/// Fails if this binary was built without the `network` feature.
pub fn must_be_built() -> Result<(), Error> {
    if cfg!(feature = "network") { Ok(()) } else { Err(is_off()) }
}

/// Returns the error for a network that is disabled, or that this build lacks.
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
