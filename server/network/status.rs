//! The state of the network, as the command, the tool and the page report it. The field names are agent-bridge's.

use super::{
    Network,
    model::{Health, Sighting, Visitor},
    transfer::Transfer,
};
use crate::{
    host::network::Settings,
    mail::model::OWNER,
    model::{
        Error, Result,
        network::{Machine, fingerprint},
    },
    store::Db,
};
use serde::{Deserialize, Serialize};

const TRANSFERS_SHOWN: u32 = 20;

#[derive(Serialize, Deserialize)]
pub struct NetworkStatus {
    pub enabled: bool,
    /// Why the network is off though the settings ask for it, or what is wrong with the settings.
    pub error: Option<Error>,
    pub config: Settings,
    pub identity: Option<Identity>,
    pub port: Option<u16>,
    pub discovered: Vec<Sighting>,
    pub paired: Vec<Paired>,
    pub transfers: Vec<Transfer>,
}

#[derive(Serialize, Deserialize)]
pub struct Identity {
    #[serde(flatten)]
    pub machine: Machine,
    pub fingerprint: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Paired {
    #[serde(flatten)]
    pub identity: Identity,
    pub connected: bool,
    pub health: Health,
    pub queued_mail: u32,
    pub may_run_jobs: bool,
}

impl Network {
    pub fn status(&self, db: &Db) -> Result<NetworkStatus> {
        let settings = self.settings();
        let node = self.node();
        let config = settings.clone().unwrap_or_default();
        let error = match &node {
            Err(error) if config.enabled => Some(error.clone()),
            _ => settings.err(),
        };
        let node = node.ok();
        let pairs = db.pairs()?;
        let mut discovered: Vec<_> = node.iter().flat_map(|node| node.sightings()).collect();
        discovered.retain(|seen| pairs.iter().all(|pair| pair.id != seen.id));
        let describe = |machine: Machine| {
            let health = node.as_ref().map(|node| node.health(&machine.id)).unwrap_or_default();
            Ok(Paired {
                connected: health.connected_at.is_some(),
                health,
                queued_mail: db.undelivered_mail(&machine.id)?,
                may_run_jobs: config.remote_jobs.admits(&machine),
                identity: machine.into(),
            })
        };
        Ok(NetworkStatus {
            enabled: node.is_some(),
            error,
            identity: node.as_ref().map(|node| node.machine().into()),
            port: node.as_ref().map(|node| node.bound().port()),
            discovered,
            paired: pairs.into_iter().map(describe).collect::<Result<_>>()?,
            transfers: db.latest_transfers(TRANSFERS_SHOWN)?,
            config,
        })
    }

    /// Each machine whose link is up, with its sessions as `host/peer`.
    pub fn online(&self, db: &Db) -> Result<Vec<(String, Vec<Visitor>)>> {
        let Ok(node) = self.node() else { return Ok(Vec::new()) };
        let mut online = Vec::new();
        for pair in db.pairs()? {
            let mut health = node.health(&pair.id);
            if health.connected_at.is_some() {
                for peer in &mut health.peers {
                    peer.name = format!("{}/{}", pair.name, peer.name);
                }
                online.push((pair.name, health.peers));
            }
        }
        Ok(online)
    }

    /// Looks up the machine in an address of the form `machine/peer`. Returns the address with the name that the
    /// machine is paired under, and the machine.
    pub async fn resolve(&self, address: &str) -> Result<(String, Machine)> {
        let (host, peer) = super::mail::parse(address)?;
        crate::model::network::must_be_built()?;
        let host = host.to_owned();
        let pair = self.parts.store.read(move |db| db.pair(&host)).await?;
        Ok((format!("{}/{peer}", pair.name), pair))
    }
}

impl NetworkStatus {
    /// Tells a sender what will become of mail for `peer` on the machine `host`.
    pub fn prospect(&self, host: &str, peer: &str) -> &'static str {
        let is_there = |it: &Visitor| it.name == peer || it.agent.to_string() == peer;
        match self.paired.iter().find(|pair| pair.identity.machine.name == host) {
            _ if !self.enabled => "queued here, since this machine's network is off",
            Some(pair) if pair.health.is_refused => "queued here, but that machine is no longer paired with this one",
            Some(pair) if pair.connected && (peer == OWNER || pair.health.peers.iter().any(is_there)) => "on its way",
            Some(pair) if pair.connected => "on its way, to wait there; no session of that name is online",
            _ => "queued here, until the link to that machine is back",
        }
    }
}

impl From<Machine> for Identity {
    fn from(machine: Machine) -> Self {
        Self { fingerprint: fingerprint(&machine.id), machine }
    }
}

impl Paired {
    /// The state of its link, in a few words.
    pub fn summary(&self) -> String {
        let Health { round_trip_ms, address, error, .. } = &self.health;
        let queued = match self.queued_mail {
            0 => None,
            count => Some(format!("{} waiting", crate::model::text::count(count as usize, "message"))),
        };
        let parts = if self.connected {
            [address.clone(), round_trip_ms.map(|ms| format!("{ms:.0} ms")), queued]
        } else {
            [queued, error.clone(), None]
        };
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
