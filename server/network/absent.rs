//! The stand-in for the node when Convene is compiled without the `network` feature. It has the real node's methods,
//! but can never be started.

use super::{
    Invitation, Parts,
    model::{Health, Sighting},
};
use crate::{
    host::network::Settings,
    model::{
        Result,
        id::MachineId,
        network::{self, Machine},
    },
};
use std::{net::SocketAddr, sync::Arc, time::Duration};

pub enum Node {}

impl Node {
    pub async fn start(_: Parts, _: Settings, _: String, _: SocketAddr) -> Result<Arc<Self>> {
        Err(network::is_off())
    }

    pub async fn stop(&self) {}

    pub async fn finish_reports(&self, _: Option<&MachineId>) {}

    pub async fn refresh_links(&self) -> Result<()> {
        match *self {}
    }

    pub fn runs_with(&self, _: &Settings) -> bool {
        match *self {}
    }

    pub fn bound(&self) -> SocketAddr {
        match *self {}
    }

    pub fn machine(&self) -> Machine {
        match *self {}
    }

    pub fn health(&self, _: &MachineId) -> Health {
        match *self {}
    }

    pub fn sightings(&self) -> Vec<Sighting> {
        match *self {}
    }

    pub fn invite(&self, _: Duration) -> Invitation {
        match *self {}
    }

    pub fn invitation(&self) -> Option<Invitation> {
        match *self {}
    }

    pub async fn join(&self, _: &str) -> Result<Machine> {
        match *self {}
    }
}
