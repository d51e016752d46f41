//! Keeps one pair connected, and empties its outbox. Either machine may dial, and both use the newest connection.

use super::{
    Node, guests,
    wire::{self, Hello, Request},
};
use crate::{
    model::{
        Error, Result,
        network::{self, Health, Machine, Visitor},
        now_ms,
        transfer::Direction,
    },
    network::post,
    store::{Db, Tx},
};
use iroh::{
    TransportAddr,
    endpoint::{Connection, ConnectionError},
};
use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

const HEARTBEAT: Duration = Duration::from_secs(5);
const REFUSED: &str = "It refuses this machine, which it is not paired with. Pair them again, or unlink it.";
const NOTES_AT_ONCE: u32 = 16;

pub struct Link {
    pub pair: Machine,
    connection: watch::Sender<Option<Connection>>,
    pub health: watch::Sender<Health>,
    pub door: guests::Door,
    /// Fires when the machine is unlinked, or the network is turned off.
    gone: CancellationToken,
}

impl Link {
    pub fn start(node: &Arc<Node>, pair: Machine) -> Arc<Self> {
        let link = Arc::new(Self {
            pair,
            connection: watch::Sender::new(None),
            health: watch::Sender::default(),
            door: guests::Door::default(),
            gone: node.stopping.child_token(),
        });
        let (own, its_node) = (link.clone(), node.clone());
        node.spawn(async move {
            own.gone.run_until_cancelled(own.keep(&its_node)).await;
            own.connection.send_replace(None);
        });
        link
    }

    pub fn adopt(&self, connection: Connection) {
        // The one before may be that of a server which has crashed since.
        self.connection.send_replace(Some(connection)).inspect(|old| old.close(0u32.into(), b"replaced"));
    }

    pub fn cut(&self) {
        self.connection.borrow().iter().for_each(|connection| connection.close(wire::STRANGER, b"unlinked"));
        self.gone.cancel();
    }

    pub fn is_up(&self) -> bool {
        self.health.borrow().connected_at.is_some()
    }

    /// Waits for as long as the link is down.
    pub async fn connected(&self) -> Result<Connection> {
        let mut health = self.health.subscribe();
        loop {
            health.mark_unchanged();
            let open = self.connection.borrow().clone().filter(|it| self.is_up() && it.close_reason().is_none());
            if let Some(connection) = open {
                return Ok(connection);
            }
            if self.health.borrow().is_refused {
                return Err(network::unreachable(format!("{} is no longer paired with this machine.", self.pair.name)));
            }
            if self.gone.run_until_cancelled(health.changed()).await.is_none() {
                return Err(network::unreachable(format!("The link to {} was ended on this machine.", self.pair.name)));
            }
        }
    }

    async fn keep(self: &Arc<Self>, node: &Arc<Node>) -> Infallible {
        let mut offered = self.connection.subscribe();
        loop {
            let current = offered.borrow_and_update().clone().filter(|it| it.close_reason().is_none());
            let attempt = async {
                let why = match &current {
                    Some(connection) => self.converse(node, connection).await,
                    None => match self.dial(node).await {
                        Ok(connection) => return self.adopt(connection),
                        Err(error) => error.message,
                    },
                };
                let down = Health { is_refused: why == REFUSED, error: Some(why), ..Health::default() };
                if self.health.send_replace(down.clone()) != down {
                    node.show_change().await;
                }
                // Two machines that dial at the same moment each close the other's connection.
                tokio::time::sleep(Duration::from_millis(rand::random_range(300..2000))).await;
            };
            tokio::select! {
                () = attempt => {}
                _ = offered.changed() => {}
            }
        }
    }

    async fn dial(&self, node: &Node) -> Result<Connection> {
        let id = self.pair.id.clone();
        let address = node.address_of(&node.parts.store.read(move |db| db.pair(&id)).await?)?;
        let silent = || network::unreachable("It does not answer. Its server may be stopped, or its UDP port closed.");
        timeout(HEARTBEAT, node.endpoint.connect(address, wire::LINK))
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(silent)
    }

    /// Says why it ended.
    async fn converse(self: &Arc<Self>, node: &Arc<Node>, connection: &Connection) -> String {
        let listen = async {
            while let Ok((send, receive)) = connection.accept_bi().await {
                let answer = node.clone().answer(self.clone(), send, receive);
                node.spawn(async move {
                    answer.await.unwrap_or_else(|error| tracing::debug!("a request was lost: {error}"))
                });
            }
        };
        let failure = tokio::select! {
            () = listen => None,
            Err(error) = self.greet(node, connection) => Some(error.message),
            Err(error) = self.carry(node, connection) => Some(error.message),
        };
        let reason = connection.close_reason();
        connection.close(0u32.into(), b"failed");
        match reason {
            Some(ConnectionError::ApplicationClosed(close)) if close.error_code == wire::STRANGER => {
                let _ = node.parts.dismiss_guests(Some(&self.pair.id)).await;
                REFUSED.into()
            }
            Some(ConnectionError::ApplicationClosed(_)) => "It closed the link.".into(),
            Some(_) => "It stopped answering.".into(),
            None => failure.unwrap_or_default(),
        }
    }

    /// The link is up from the first answer, since a machine that refuses this one completes the handshake too.
    async fn greet(&self, node: &Node, connection: &Connection) -> Result<Infallible> {
        let (mut changes, mut last) = (node.parts.store.changes(), None::<(Hello, Instant)>);
        loop {
            changes.mark_unchanged();
            let (machine, pair) = (node.machine(), self.pair.id.clone());
            let hello = node.parts.store.read(move |db| hello(db, machine, &pair)).await?;
            if last.as_ref().is_none_or(|(said, at)| *said != hello || at.elapsed() >= HEARTBEAT) {
                wire::call::<()>(connection, &Request::Hello(hello.clone())).await??;
                let paths = connection.paths();
                let path = paths.iter().find(|path| path.is_selected());
                let round_trip_ms = path.as_ref().map(|path| path.rtt().as_secs_f64() * 1000.0);
                let address = path.map(|path| match path.remote_addr() {
                    TransportAddr::Ip(address) => address.to_string(),
                    _ => "by relay".into(),
                });
                self.health.send_modify(|health| {
                    health.is_refused = false;
                    health.connected_at.get_or_insert(now_ms());
                    (health.round_trip_ms, health.address, health.error) = (round_trip_ms, address, None);
                });
                if last.replace((hello, Instant::now())).is_none() {
                    node.show_change().await;
                }
            }
            let _ = timeout(HEARTBEAT, changes.changed()).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn carry(&self, node: &Node, connection: &Connection) -> Result<Infallible> {
        loop {
            let (id, pair) = (self.pair.id.clone(), self.pair.clone());
            let due = move |db: &Db| Ok(Some(db.outbox(&id, NOTES_AT_ONCE)?).filter(|notes| !notes.is_empty()));
            let notes = node.parts.store.wait_for(due).await?;
            let request = Request::Deliver(notes.iter().map(|(_, note)| note.clone()).collect());
            let outcomes = wire::call::<Vec<Result<()>>>(connection, &request).await?;
            let outcomes = outcomes.map_err(|error: Error| error.about(&pair.name))?;
            let settle = move |tx: &Tx| {
                notes.iter().zip(outcomes).try_for_each(|((seq, note), outcome)| {
                    outcome.or_else(|why| post::return_to_sender(tx, &pair, note, &why))?;
                    tx.remove_note(*seq)
                })
            };
            // If this is lost, the notes go again, and change nothing.
            node.parts.store.write_unsynced(settle).await?;
        }
    }
}

fn hello(db: &Db, machine: Machine, pair: &str) -> Result<Hello> {
    let peers =
        post::sessions(db)?.into_iter().map(|it| Visitor { name: it.name, agent: it.agent, project: it.project.name });
    let incoming =
        db.active_transfers()?.into_iter().filter(|it| it.pair == pair && it.direction == Direction::Receive);
    Ok(Hello { machine, peers: peers.collect(), received: incoming.map(|it| (it.id, it.done_bytes)).collect() })
}
