//! A turn that is queued or running, as the rest of the server sees it.

use crate::{
    backends::Transcript,
    model::{
        Env, Error, ErrorKind, Result, Tier,
        id::TurnId,
        turn::{Progress, Receipt, Source, Turn},
    },
};
use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

pub struct Live {
    pub id: TurnId,
    pub agent: String,
    tier: Tier,
    cwd: PathBuf,
    agents_dir: Option<PathBuf>,
    env: Env,
    /// Cancelling it also cancels every turn under this one.
    pub cancel: CancellationToken,
    pub(super) parent: Option<Arc<Live>>,
    /// Lent to one child at a time.
    pub(super) own_slot: Arc<Semaphore>,
    /// Set at launch, to the warden's pid if there is a process.
    launched: OnceLock<Option<i32>>,
    transcript: Mutex<Transcript>,
    revision: watch::Sender<u64>,
    pulse: watch::Sender<()>,
}

impl Live {
    pub(super) fn new(
        turn: &Turn,
        env: Env,
        parent: Option<Arc<Live>>,
        cancel: CancellationToken,
        pulse: watch::Sender<()>,
    ) -> Self {
        Self {
            id: turn.id.clone(),
            agent: turn.receipt.agent.clone(),
            tier: turn.receipt.tier,
            cwd: turn.receipt.cwd.clone(),
            agents_dir: turn
                .receipt
                .agent_def
                .agents_dir
                .clone()
                .filter(|_| turn.receipt.agent_def.source == Source::Explicit),
            env,
            cancel,
            parent,
            own_slot: Arc::new(Semaphore::new(1)),
            launched: OnceLock::new(),
            transcript: Mutex::default(),
            revision: watch::Sender::new(0),
            pulse,
        }
    }

    pub fn progress(&self) -> Progress {
        self.transcript().snapshot()
    }

    /// Rises whenever [`Self::progress`] may have changed.
    pub fn revision(&self) -> watch::Receiver<u64> {
        self.revision.subscribe()
    }

    pub fn is_launched(&self) -> bool {
        self.launched.get().is_some()
    }

    /// This turn, the one that started it, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &Live> {
        std::iter::successors(Some(self), |live| live.parent.as_deref())
    }

    /// An agent can start nothing above its own tier.
    pub fn may_grant(&self, tier: Tier) -> Result<()> {
        if tier <= self.tier {
            return Ok(());
        }
        self.refuse(&format!("start an agent at {tier}"))
    }

    /// Nor can it have another write where it could not.
    pub(super) fn may_start(&self, receipt: &Receipt) -> Result<()> {
        self.may_grant(receipt.tier)?;
        if self.tier == Tier::SafeEdit && receipt.tier == Tier::SafeEdit && !receipt.cwd.starts_with(&self.cwd) {
            return self.refuse("start an agent that writes outside its own folder");
        }
        Ok(())
    }

    /// The environment for a turn that this one starts. Variables choose which program runs and how it is set up, so a
    /// confined agent passes on the ones that it was given, not the ones that it sends.
    pub fn env_for_child(&self, sent: Env) -> Env {
        if self.tier == Tier::Yolo { sent } else { self.env.clone() }
    }

    /// An explicit agents folder is trusted, so a confined agent may name only the one that it came from.
    pub fn may_use_agents_in(&self, folder: &Path) -> Result<()> {
        if self.tier == Tier::Yolo || self.agents_dir.as_deref() == Some(folder) {
            return Ok(());
        }
        self.refuse("choose an agents folder")
    }

    fn refuse(&self, what: &str) -> Result<()> {
        Err(Error::new(ErrorKind::Forbidden, format!("`{}` runs at {}, so it cannot {what}.", self.agent, self.tier)))
    }

    pub(super) fn mark_launched(&self, warden: Option<i32>) {
        self.launched.get_or_init(|| warden);
    }

    pub(super) fn warden(&self) -> Option<i32> {
        *self.launched.get()?
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Transcript) -> T) -> T {
        let result = change(&mut self.transcript());
        self.revision.send_modify(|revision| *revision += 1);
        self.pulse.send_replace(());
        result
    }

    fn transcript(&self) -> MutexGuard<'_, Transcript> {
        self.transcript.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
