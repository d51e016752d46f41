//! Announces this machine on the local network by mDNS, and lists the others that do. It connects to none of them.

use super::{Node, lock};
use crate::{
    model::{Error, ErrorKind, Result, checked::is_name, id::MachineId, network::fingerprint, now_ms},
    network::model::Sighting,
};
use iroh_mdns_address_lookup::{DiscoveryEvent, MdnsAddressLookup};
use std::sync::Arc;
use tokio_stream::StreamExt;

const SIGHTING_LIMIT: usize = 64;

impl Node {
    /// Starts mDNS if the settings ask for it. mDNS also finds a paired machine whose address has changed.
    pub(super) fn start_discovery(self: &Arc<Self>) -> Result<()> {
        if !self.settings.discovery {
            return Ok(());
        }
        let lookup =
            MdnsAddressLookup::builder().service_name("convene").build(self.endpoint.id()).map_err(|cause| {
                Error::new(ErrorKind::NetworkOff, format!("Discovery could not start: {cause:#}"))
                    .hint("`convene network enable --no-discovery` does without it.")
            })?;
        self.endpoint.set_user_data_for_address_lookup(self.name.parse().ok());
        self.endpoint.address_lookup().map_err(Error::internal)?.add(lookup.clone());
        let node = self.clone();
        self.spawn(async move {
            let mut events = lookup.subscribe().await;
            while let Some(event) = events.next().await {
                if node.note_sighting(event) {
                    node.show_change().await;
                }
            }
        });
        Ok(())
    }

    /// Updates the list of machines nearby, and returns whether one has come or gone.
    fn note_sighting(&self, event: DiscoveryEvent) -> bool {
        let mut sightings = lock(&self.sightings);
        let before = sightings.len();
        match event {
            DiscoveryEvent::Discovered { endpoint_info: info, .. } => {
                let id = MachineId::from(info.endpoint_id.to_string());
                let name = info.user_data().map(ToString::to_string);
                sightings.retain(|seen| seen.id != id);
                if let (Some(name), Some(address)) = (name.filter(|name| is_name(name)), info.ip_addrs().next()) {
                    let host = address.ip().to_string();
                    let port = address.port();
                    sightings.push(Sighting { fingerprint: fingerprint(&id), id, name, host, port, seen_at: now_ms() });
                    sightings.truncate(SIGHTING_LIMIT);
                }
            }
            DiscoveryEvent::Expired { endpoint_id } => sightings.retain(|seen| *seen.id != endpoint_id.to_string()),
            _ => {}
        }
        sightings.len() != before
    }
}
