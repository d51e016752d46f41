//! Paired machines. Anything bound for one is first put in the store, and the node sends it while the network is on.
//!
//! Only `node` knows iroh, and only a build with the `network` feature has it.

mod mail;
pub mod model;
#[cfg_attr(not(feature = "network"), path = "absent.rs")]
mod node;
mod status;
mod store;
pub mod transfer;
mod transfers;

pub use status::{NetworkStatus, Paired};

use crate::{
    host::{self, Home, config::Config, git, network::Settings, platform},
    jobs::Jobs,
    model::{
        Error, ErrorKind, Result,
        checked::{first_fault, is_name},
        id::MachineId,
        network::{self, Machine, USUAL_PORT},
        text,
    },
    runtime::{Environments, Runtime},
    store::{Store, Tx},
};
use node::Node;
use serde::{Deserialize, Serialize};
use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};
use tokio::sync::watch;

pub const CODE_LIFETIME: Duration = Duration::from_secs(600);

/// The lower layers that the network uses.
#[derive(Clone)]
pub struct Parts {
    pub home: Home,
    pub store: Store,
    pub runtime: Runtime,
    pub jobs: Arc<Jobs>,
    pub environments: Environments,
}

pub struct Network {
    parts: Parts,
    /// The running node, or the reason that there is none.
    node: watch::Sender<Result<Arc<Node>>>,
    /// Held while the network is being turned on or off.
    switching: tokio::sync::Mutex<()>,
}

/// A request to turn the network on. A setting that is left out stays as it is.
#[derive(Default, Serialize, Deserialize)]
pub struct Enabling {
    pub bind: Option<SocketAddr>,
    pub name: Option<String>,
    pub discovery: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub code: String,
    pub expires_at: i64,
}

impl Network {
    /// Starts the node if the settings ask for it. A failure is only logged, since the server can do without the
    /// network.
    pub async fn start(parts: Parts, settings: Settings) -> Arc<Self> {
        let network = Self { parts, node: watch::Sender::new(Err(network::is_off())), switching: Default::default() };
        if settings.enabled
            && let Err(error) = network.open(&settings).await
        {
            tracing::error!("the network is off: {error}");
        }
        Arc::new(network)
    }

    pub fn is_on(&self) -> bool {
        self.node.borrow().is_ok()
    }

    pub async fn enable(&self, Enabling { bind, name, discovery }: Enabling) -> Result<()> {
        network::must_be_built()?;
        let _guard = self.switching.lock().await;
        let before = self.settings()?;
        let wanted = Settings {
            enabled: true,
            name: name.or(before.name.clone()),
            bind: bind.or(before.bind),
            discovery: discovery.unwrap_or(before.discovery),
            ..before.clone()
        };
        own_name(&wanted)?;
        if !self.node().is_ok_and(|node| node.runs_with(&wanted)) {
            let was_running = self.close().await;
            if let Err(error) = self.open(&wanted).await {
                self.node.send_modify(|node| *node = Err(network::is_off()));
                if was_running || before.enabled {
                    let _ = self.open(&before).await;
                }
                return Err(error);
            }
        }
        // Pairs dial this machine by its port, so a port that the system chose is saved for the next start.
        let node = self.node()?;

        let saved = Config::edit(&self.parts.home, "network", |table| {
            table["enabled"] = toml_edit::value(true);
            table["name"] = toml_edit::value(node.machine().name);
            table["bind"] = toml_edit::value(node.bound().to_string());
            table["discovery"] = toml_edit::value(wanted.discovery);
        });
        if saved.is_err() && !before.enabled {
            self.close().await;
        }
        saved
    }

    /// Turns the network off. Pairs, their outboxes and transfers are kept for when it is on again.
    pub async fn disable(&self) -> Result<()> {
        let _guard = self.switching.lock().await;
        // The network goes off even if one of these fails.
        let stopped = self.cancel_remote_turns(None).await.and(self.parts.cancel_guest_jobs(None).await);
        self.close().await;
        Config::edit(&self.parts.home, "network", |table| table["enabled"] = toml_edit::value(false)).and(stopped)
    }

    pub async fn invite(&self, lifetime: Duration) -> Result<Invitation> {
        first_fault([(lifetime <= CODE_LIFETIME, "A code lasts at most ten minutes.")])?;
        let invitation = self.node()?.invite(lifetime);
        self.parts.store.write_unsynced(|tx| tx.note_network_change()).await?;
        Ok(invitation)
    }

    /// The latest code that can still be used.
    pub fn invitation(&self) -> Option<Invitation> {
        self.node().ok()?.invitation()
    }

    pub async fn link(&self, code: &str) -> Result<Machine> {
        // The user may paste the whole command that `pair` prints.
        self.node()?.join(code.trim().trim_start_matches("convene network link")).await
    }

    /// Unpairs a machine. Undelivered mail goes back to its senders, unfinished transfers fail, and the turns that
    /// either machine runs for the other are cancelled.
    pub async fn unlink(&self, name: String) -> Result<Machine> {
        let pair = self.parts.store.read(move |db| db.pair(&name)).await?;
        self.cancel_remote_turns(Some(&pair)).await?;
        self.parts.cancel_guest_jobs(Some(&pair.id)).await?;
        if let Ok(node) = self.node() {
            node.finish_reports(Some(&pair.id)).await;
        }
        let remove = move |tx: &Tx| {
            let why = Error::new(ErrorKind::Cancelled, "The machine was unlinked.");
            for (_, note) in tx.outbox(&pair.id, u32::MAX)? {
                mail::return_to_sender(tx, &pair, &note, &why)?;
            }
            for transfer in tx.active_transfers()?.into_iter().filter(|transfer| transfer.pair == pair.id) {
                transfers::fail(tx, &transfer.id, &why)?;
            }
            tx.remove_pair(&pair.id)?;
            Ok(pair)
        };
        let pair = self.parts.store.write(remove).await?;
        if let Ok(node) = self.node() {
            node.refresh_links().await?;
        }
        self.parts.cancel_guest_jobs(Some(&pair.id)).await?;
        Ok(pair)
    }

    /// Stops the node, and returns whether there was one.
    pub async fn close(&self) -> bool {
        let Ok(node) = self.node.send_replace(Err(network::is_off())) else { return false };
        node.stop().await;
        let _ = self.parts.store.write_unsynced(|tx| tx.note_network_change()).await;
        true
    }

    async fn open(&self, settings: &Settings) -> Result<()> {
        let start = async {
            let name = own_name(settings)?;
            // Mail is stored under a project, and there may be none yet.
            let home = git::project(&host::own_env().path("HOME").unwrap_or("/".into()));
            let ensure_project = move |tx: &Tx| if tx.projects()?.is_empty() { tx.note_project(&home) } else { Ok(()) };
            self.parts.store.write_unsynced(ensure_project).await?;
            let start_on = |bind| Node::start(self.parts.clone(), settings.clone(), name.clone(), bind);
            match start_on(settings.bind.unwrap_or((Ipv4Addr::UNSPECIFIED, USUAL_PORT).into())).await {
                Err(_) if settings.bind.is_none() => start_on((Ipv4Addr::UNSPECIFIED, 0).into()).await,
                started => started,
            }
        };
        let started = start.await;
        self.node.send_modify(|node| node.clone_from(&started));
        self.parts.store.write_unsynced(|tx| tx.note_network_change()).await?;
        started.map(drop)
    }

    /// Cancels the turns that this machine has sent to the machine `from`, or to any machine if that is `None`. Call it
    /// while the link can still deliver the stop.
    async fn cancel_remote_turns(&self, from: Option<&Machine>) -> Result<()> {
        let is_there = |host: &String| from.is_none_or(|it| it.name.eq_ignore_ascii_case(host) || *it.id == **host);
        let mut turns = self.parts.runtime.all_live();
        turns.retain(|live| live.host.as_ref().is_some_and(is_there));
        self.parts.runtime.cancel(turns.iter().map(|live| live.id.clone()).collect(), None).await?;
        for live in turns {
            let _ = tokio::time::timeout(Duration::from_secs(6), live.gone.cancelled()).await;
        }
        Ok(())
    }

    fn node(&self) -> Result<Arc<Node>> {
        self.node.borrow().clone()
    }

    fn settings(&self) -> Result<Settings> {
        self.parts.settings()
    }
}

impl Parts {
    /// Stops the jobs that run here for the machine `pair`, or for any machine.
    async fn cancel_guest_jobs(&self, pair: Option<&MachineId>) -> Result<()> {
        for job in self.store.read(|db| db.jobs_to_recover()).await? {
            if job.source.guest().is_some_and(|guest| pair.is_none_or(|pair| guest.pair == *pair)) {
                self.jobs.cancel(&job, None).await?;
            }
        }
        Ok(())
    }

    /// Reads the settings again for each request, so that a change to an allowlist takes effect at once.
    fn settings(&self) -> Result<Settings> {
        Config::load(&self.home).map(|config| config.network)
    }
}

fn own_name(settings: &Settings) -> Result<String> {
    let from_hostname = || text::slug(platform::machine_name().split('.').next().unwrap_or_default(), 40);
    let name = settings.name.clone().or_else(from_hostname).unwrap_or("machine".into());
    let rule = "A machine's name is up to 63 letters, digits, dots, hyphens or underscores.";
    first_fault([(is_name(&name) && name.len() < 64, rule)]).map(|()| name)
}
