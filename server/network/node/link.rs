//! Keeps one pair connected, and empties its outbox. Either machine may dial, and both use the newest connection.

use super::{
    Node, guests,
    wire::{self, Hello, Request},
};
use crate::{
    model::{
        Error, Result,
        id::MachineId,
        network::{self, Machine},
        now_ms,
    },
    network::{
        mail,
        model::{Health, Visitor},
        transfer::Direction,
    },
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
    pub guests: guests::GuestState,
    /// Fires when the machine is unlinked, or the network is turned off.
    gone: CancellationToken,
}

impl Link {
    pub fn start(node: &Arc<Node>, pair: Machine) -> Arc<Self> {
        let link = Arc::new(Self {
            pair,
            connection: watch::Sender::new(None),
            health: watch::Sender::default(),
            guests: guests::GuestState::default(),
            gone: node.stopping.child_token(),
        });
        let task_link = link.clone();
        let task_node = node.clone();
        node.spawn(async move {
            task_link.gone.run_until_cancelled(task_link.stay_connected(&task_node)).await;
            task_link.connection.send_replace(None);
        });
        link
    }

    /// Switches the link to a new connection, and closes the previous one.
    pub fn adopt(&self, connection: Connection) {
        // The earlier connection may be to a server that has crashed since.
        if let Some(earlier) = self.connection.send_replace(Some(connection)) {
            earlier.close(0u32.into(), b"replaced");
        }
    }

    /// Ends the link for good, and tells the other machine that it is no longer paired.
    pub fn cut(&self) {
        if let Some(connection) = &*self.connection.borrow() {
            connection.close(wire::STRANGER, b"unlinked");
        }
        self.gone.cancel();
    }

    pub fn is_up(&self) -> bool {
        self.health.borrow().connected_at.is_some()
    }

    /// Returns the connection, and waits for as long as the link is down.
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

    async fn stay_connected(self: &Arc<Self>, node: &Arc<Node>) -> Infallible {
        let mut offered = self.connection.subscribe();
        loop {
            let current = offered.borrow_and_update().clone().filter(|it| it.close_reason().is_none());
            let attempt = async {
                let why = match &current {
                    Some(connection) => self.use_connection(node, connection).await,
                    None => match self.dial(node).await {
                        Ok(connection) => return self.adopt(connection),
                        Err(error) => error.message,
                    },
                };
                let down = Health { is_refused: why == REFUSED, error: Some(why), ..Health::default() };
                if self.health.send_replace(down.clone()) != down {
                    node.show_change().await;
                }
                // Two machines that dial at the same moment each close the other's connection, so the pause is random.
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
        let no_answer =
            || network::unreachable("It does not answer. Its server may be stopped, or its UDP port closed.");
        timeout(HEARTBEAT, node.endpoint.connect(address, wire::LINK))
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(no_answer)
    }

    /// Answers requests, sends hellos and empties the outbox until the connection ends. Returns why it ended.
    async fn use_connection(self: &Arc<Self>, node: &Arc<Node>, connection: &Connection) -> String {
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
            Err(error) = self.send_hellos(node, connection) => Some(error.message),
            Err(error) = self.deliver_outbox(node, connection) => Some(error.message),
        };
        let reason = connection.close_reason();
        connection.close(0u32.into(), b"failed");
        match reason {
            Some(ConnectionError::ApplicationClosed(close)) if close.error_code == wire::STRANGER => {
                let _ = node.parts.cancel_guest_jobs(Some(&self.pair.id)).await;
                REFUSED.into()
            }
            Some(ConnectionError::ApplicationClosed(_)) => "It closed the link.".into(),
            Some(_) => "It stopped answering.".into(),
            None => failure.unwrap_or_default(),
        }
    }

    /// Sends a hello whenever it changes, and as a heartbeat. The link counts as up from the first answer, since a
    /// machine that refuses this one completes the handshake too.
    async fn send_hellos(&self, node: &Node, connection: &Connection) -> Result<Infallible> {
        let mut changes = node.parts.store.changes();
        let mut last: Option<(Hello, Instant)> = None;
        loop {
            changes.mark_unchanged();
            let machine = node.machine();
            let pair = self.pair.id.clone();
            let hello = node.parts.store.read(move |db| hello(db, machine, &pair)).await?;
            if last.as_ref().is_none_or(|(sent, at)| *sent != hello || at.elapsed() >= HEARTBEAT) {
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
                    health.round_trip_ms = round_trip_ms;
                    health.address = address;
                    health.error = None;
                });
                if last.replace((hello, Instant::now())).is_none() {
                    node.show_change().await;
                }
            }
            let _ = timeout(HEARTBEAT, changes.changed()).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn deliver_outbox(&self, node: &Node, connection: &Connection) -> Result<Infallible> {
        loop {
            let id = self.pair.id.clone();
            let pair = self.pair.clone();
            let due = move |db: &Db| Ok(Some(db.outbox(&id, NOTES_AT_ONCE)?).filter(|notes| !notes.is_empty()));
            let notes = node.parts.store.wait_for(due).await?;
            let request = Request::Deliver(notes.iter().map(|(_, note)| note.clone()).collect());
            let results = wire::call::<Vec<Result<()>>>(connection, &request).await?;
            let results = results.map_err(|error: Error| error.about(&pair.name))?;
            let finish = move |tx: &Tx| {
                for ((seq, note), result) in notes.iter().zip(results) {
                    if let Err(why) = result {
                        mail::return_to_sender(tx, &pair, note, &why)?;
                    }
                    tx.remove_note(*seq)?;
                }
                Ok(())
            };
            // If this write is lost, the notes are sent again, which changes nothing.
            node.parts.store.write_unsynced(finish).await?;
        }
    }
}

fn hello(db: &Db, machine: Machine, pair: &MachineId) -> Result<Hello> {
    let peers =
        mail::sessions(db)?.into_iter().map(|it| Visitor { name: it.name, agent: it.agent, project: it.project.name });
    let incoming =
        db.active_transfers()?.into_iter().filter(|it| it.pair == *pair && it.direction == Direction::Receive);
    Ok(Hello { machine, peers: peers.collect(), received: incoming.map(|it| (it.id, it.done_bytes)).collect() })
}
