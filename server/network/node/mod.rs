//! The node: this machine's end of the network, with one iroh endpoint and a link for each paired machine.

mod answer;
mod blobs;
mod discovery;
mod guests;
mod link;
mod pairing;
mod uplink;
mod wire;

use super::{
    Parts,
    model::{Health, Sighting},
};
use crate::{
    host::{Home, files, lock, network::Settings},
    model::{
        Error, ErrorKind, Result,
        id::{self, MachineId},
        network::Machine,
    },
};
use iroh::{
    Endpoint, EndpointAddr, RelayMode, SecretKey,
    endpoint::{Incoming, IncomingAddr, NetReportConfig, QuicTransportConfig, VarInt, presets},
};
use link::Link;
use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long a link may be silent before it counts as down.
const SILENCE_MS: u32 = 10_000;
/// How many addresses are kept for one machine.
const ADDRESS_LIMIT: usize = 12;

pub struct Node {
    parts: Parts,
    settings: Settings,
    name: String,
    endpoint: Endpoint,
    bound: SocketAddr,
    /// The link to each paired machine, by that machine's id.
    links: Mutex<HashMap<MachineId, Arc<Link>>>,
    /// Held from reading the pairs in the store until `links` matches them.
    refreshing: tokio::sync::Mutex<()>,
    invitations: Mutex<Vec<pairing::Secret>>,
    sightings: Mutex<Vec<Sighting>>,
    sending_stores: blobs::OpenStores,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Node {
    pub async fn start(parts: Parts, settings: Settings, name: String, bind: SocketAddr) -> Result<Arc<Self>> {
        let endpoint = listen(&parts.home, &settings, bind).await?;
        let node = Arc::new(Self {
            bound: endpoint.bound_sockets().first().copied().unwrap_or(bind),
            parts,
            settings,
            name,
            endpoint,
            links: Mutex::default(),
            refreshing: Default::default(),
            invitations: Mutex::default(),
            sightings: Mutex::default(),
            sending_stores: Default::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        if let Err(error) = node.refresh_links().await.and_then(|()| node.start_discovery()) {
            node.stop().await;
            return Err(error);
        }
        node.spawn(node.clone().accept());
        node.spawn(node.clone().drive_transfers());
        node.parts.runtime.set_uplink(Some(node.clone()));
        Ok(node)
    }

    pub async fn stop(&self) {
        self.parts.runtime.set_uplink(None);
        self.finish_reports(None).await;
        self.stopping.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(Duration::from_secs(5), async {
            tokio::join!(self.endpoint.close(), self.tasks.wait())
        })
        .await;
    }

    /// Gives the machine `pair`, or every machine, a moment to hear how its jobs here have ended.
    pub async fn finish_reports(&self, pair: Option<&MachineId>) {
        let links: Vec<_> =
            lock(&self.links).values().filter(|it| pair.is_none_or(|id| it.pair.id == *id)).cloned().collect();
        let deadline = tokio::time::Instant::now() + Duration::from_secs(3);
        for link in links {
            link.guests.reports.close();
            let _ = tokio::time::timeout_at(deadline, link.guests.reports.wait()).await;
        }
    }

    /// Whether the node runs with these settings already, so that they need no restart.
    pub fn runs_with(&self, wanted: &Settings) -> bool {
        wanted.name.as_ref().is_none_or(|name| *name == self.name)
            && wanted
                .bind
                .is_none_or(|bind| bind.ip() == self.bound.ip() && [0, self.bound.port()].contains(&bind.port()))
            && (wanted.discovery, &wanted.relay) == (self.settings.discovery, &self.settings.relay)
    }

    pub fn bound(&self) -> SocketAddr {
        self.bound
    }

    pub fn machine(&self) -> Machine {
        let mut addresses: Vec<SocketAddr> = self.endpoint.addr().ip_addrs().copied().take(ADDRESS_LIMIT).collect();
        if addresses.is_empty() && !self.bound.ip().is_unspecified() {
            addresses.push(self.bound);
        }
        Machine {
            id: self.endpoint.id().to_string().into(),
            name: self.name.clone(),
            addresses,
            relay: self.settings.relay.clone(),
        }
    }

    pub fn health(&self, pair: &MachineId) -> Health {
        self.link(pair).map(|link| link.health.borrow().clone()).unwrap_or_default()
    }

    pub fn sightings(&self) -> Vec<Sighting> {
        lock(&self.sightings).clone()
    }

    /// Starts a link for each pair in the store, and ends the links of machines that are no longer paired.
    pub async fn refresh_links(self: &Arc<Self>) -> Result<()> {
        let _guard = self.refreshing.lock().await;
        let pairs = self.parts.store.read(|db| db.pairs()).await?;
        let mut links = lock(&self.links);
        let is_paired = |link: &Link| pairs.iter().any(|pair| pair.id == link.pair.id && pair.name == link.pair.name);
        for (_, link) in links.extract_if(|_, link| !is_paired(link)) {
            link.cut();
        }
        for pair in pairs {
            links.entry(pair.id.clone()).or_insert_with(|| Link::start(self, pair));
        }
        Ok(())
    }

    fn link(&self, pair: &MachineId) -> Option<Arc<Link>> {
        lock(&self.links).get(pair).cloned()
    }

    async fn accept(self: Arc<Self>) {
        while let Some(incoming) = self.endpoint.accept().await {
            self.spawn(self.clone().handle_incoming(incoming));
        }
    }

    /// Hands a connection to its machine's link. The handshake proves the caller's key, and a machine that is not
    /// paired can only try a pairing code.
    async fn handle_incoming(self: Arc<Self>, incoming: Incoming) {
        let seen_at = if let IncomingAddr::Ip(address) = incoming.remote_addr() { Some(address) } else { None };
        let Ok(connection) = incoming.await else { return };
        if connection.alpn() == wire::PAIRING {
            let _ = tokio::time::timeout(wire::TIMEOUT, self.answer_pairing(&connection, seen_at)).await;
        } else if let Some(link) = self.link(&connection.remote_id().to_string().into()) {
            link.adopt(connection);
        } else {
            connection.close(wire::STRANGER, b"not paired");
        }
    }

    /// Spawns a task that ends with the node.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Adds a journal event, so that open pages show the network's new state.
    async fn show_change(&self) {
        let _ = self.parts.store.write_unsynced(|tx| tx.note_network_change()).await;
    }

    /// Where to dial a machine. A relay that it names is used only if this machine's owner has chosen to use a relay
    /// too.
    fn address_of(&self, machine: &Machine) -> Result<EndpointAddr> {
        let id = machine.id.parse().map_err(|_| Error::invalid("That is not a machine's id."))?;
        let mut address = EndpointAddr::new(id);
        for ip in machine.addresses.iter().take(ADDRESS_LIMIT) {
            address = address.with_ip_addr(*ip);
        }
        if self.settings.relay.is_some()
            && let Some(Ok(url)) = machine.relay.as_deref().map(str::parse)
        {
            address = address.with_relay_url(url);
        }
        Ok(address)
    }
}

/// Binds the endpoint. It uses no relay, address lookup or port mapping except those that the settings name.
async fn listen(home: &Home, settings: &Settings, bind: SocketAddr) -> Result<Endpoint> {
    let invalid_relay = |cause| Error::new(ErrorKind::ConfigInvalid, format!("`relay` is not a URL: {cause}."));
    let relay = settings.relay.as_deref().map(str::parse).transpose().map_err(invalid_relay)?;
    let refused = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::NetworkOff, format!("Could not listen on {bind}: {cause:#}"))
            .hint("Choose another address with `convene network enable --bind`.")
    };
    let transport = QuicTransportConfig::builder()
        .max_idle_timeout(Some(VarInt::from_u32(SILENCE_MS).into()))
        .keep_alive_interval(Duration::from_secs(2))
        .max_concurrent_bidi_streams(VarInt::from_u32(512))
        .max_concurrent_uni_streams(VarInt::from_u32(0))
        .receive_window(VarInt::from_u32(16 << 20));
    // The socket of a node that has just stopped takes a moment to close.
    for _ in 0..20 {
        match std::net::UdpSocket::bind(bind) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AddrInUse => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            _ => break,
        }
    }
    let builder = Endpoint::builder(presets::Minimal)
        .secret_key(own_key(home)?)
        .alpns(vec![wire::LINK.to_vec(), wire::PAIRING.to_vec()])
        .relay_mode(relay.map_or(RelayMode::Disabled, |url| RelayMode::custom([url])))
        .net_report_config(NetReportConfig::minimal())
        .transport_config(transport.build())
        .clear_ip_transports()
        .bind_addr(bind);
    builder.map_err(|cause| refused(&cause))?.bind().await.map_err(|cause| refused(&cause))
}

fn own_key(home: &Home) -> Result<SecretKey> {
    let file = home.path().join("network.key");
    let mut key = [0; 32];
    if !file.exists() {
        files::write_private(&file, &id::random_hex::<32>())?;
    }
    let damaged =
        Error::new(ErrorKind::ConfigInvalid, "It is not a key.").hint("Restore it, or remove it and pair again.");
    hex::decode_to_slice(files::read_text(&file, 1 << 10)?.trim(), &mut key).map_err(|_| damaged.in_file(&file))?;
    Ok(SecretKey::from_bytes(&key))
}
