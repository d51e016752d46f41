//! The one way to run an agent: admission, deadlines, cancelling, and the record of what happened.

mod account;
mod agent;
mod approval;
mod billing;
mod budget;
mod caller;
mod checkout;
pub mod credit;
mod disk;
pub mod endpoint;
mod exact;
mod handle;
pub mod installed;
mod keyed_mutex;
pub mod lanes;
mod lines;
mod memory;
mod panelist;
pub mod probe;
mod process;
pub mod project;
mod prose;
mod refresh;
pub mod remote;
mod resolve;
mod resolved_agent;
mod scratch;
mod supervise;
pub mod tool_hook;
mod turn;
mod validate;
pub mod warden;

pub use account::{Account, Share};
pub use agent::{Agent, AgentCatalog, roster};
pub use caller::{Caller, Environments};
pub use handle::TurnHandle;
pub use keyed_mutex::KeyedMutex;
pub use panelist::{Panelist, Table};
pub use resolve::TurnSetup;
pub use resolved_agent::ResolvedAgent;
pub use supervise::catch_up;
pub use validate::validate;

use crate::{
    backends::Launch,
    host::{config::Config, lock, platform},
    model::{
        Error, ErrorKind, Result, duration,
        id::TurnId,
        now_ms,
        room::{EventKind, HUMAN},
        text,
        turn::{Ending, Receipt, Turn},
    },
    store::{Store, Tx},
};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::Instant,
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

/// How many turns may stand between a person and a turn, so that agents cannot recurse without end.
const DEPTH_LIMIT: usize = 8;

#[derive(Clone)]
pub struct Runtime(Arc<Inner>);

struct Inner {
    store: Store,
    slots: Arc<Semaphore>,
    /// How long a request for approval waits.
    patience: Duration,
    live: Mutex<HashMap<TurnId, Arc<TurnHandle>>>,
    /// Wakes readers when any live turn has something new.
    pulse: watch::Sender<()>,
    uplink: watch::Sender<Option<Arc<dyn remote::Uplink>>>,
    stopping: CancellationToken,
    queued_turns: TaskTracker,
}

/// A turn's place in the runtime. From the moment it exists, the turn can be watched and cancelled.
pub struct QueuedTurn {
    /// What the feature stores, with whatever else it must record, before it calls [`Runtime::run`].
    pub turn: Turn,
    pub live: Arc<TurnHandle>,
    /// It times out by then, however long it had to wait for a slot.
    pub not_after: Option<Instant>,
    runtime: Runtime,
    _counted: TaskTrackerToken,
}

/// What a turn is asked.
pub struct Ask {
    pub prompt: String,
    pub resume: Option<String>,
    pub warnings: Vec<String>,
}

impl Runtime {
    /// Marks whatever an earlier server left unfinished as interrupted. None of it is run again.
    pub async fn start(store: Store, config: &Config) -> Result<Self> {
        store.write(|tx| tx.interrupt_turns()).await?;
        panelist::clear_throwaways(&store).await?;
        checkout::clear_pending_worktrees(&store).await?;
        Ok(Self(Arc::new(Inner {
            store,
            slots: Arc::new(Semaphore::new(config.max_live_turns.get().into())),
            patience: Duration::from_secs(config.approval_seconds.into()),
            live: Mutex::default(),
            pulse: watch::Sender::new(()),
            uplink: watch::Sender::new(None),
            stopping: CancellationToken::new(),
            queued_turns: TaskTracker::new(),
        })))
    }

    /// `parent` is the turn whose agent is asking, if one is.
    pub fn enqueue(
        &self,
        resolved: &ResolvedAgent,
        receipt: Receipt,
        parent: Option<&Arc<TurnHandle>>,
    ) -> Result<QueuedTurn> {
        if self.0.stopping.is_cancelled() {
            return Err(Error::new(ErrorKind::ServerUnavailable, "The server is stopping, so nothing was started.")
                .hint("Run the command again."));
        }
        if let Some(parent) = parent {
            parent.may_start(&receipt)?;
            if resolved.options().asks && resolved.agent().backend.obeys_saved_rules_when_asking() {
                parent.must_be_unconfined(&format!("start a {} that asks for approval", receipt.backend))?;
            }
            if parent.lineage().count() >= DEPTH_LIMIT {
                let message = format!("Agents may start one another at most {DEPTH_LIMIT} deep.");
                return Err(Error::new(ErrorKind::Forbidden, message));
            }
        }
        let turn = Turn::queued(TurnId::random(), receipt);
        let cancel = parent.map_or(&self.0.stopping, |parent| &parent.cancel).child_token();
        let live = Arc::new(TurnHandle::new(&turn, resolved, parent.cloned(), cancel, self.0.pulse.clone()));
        self.table().insert(turn.id.clone(), live.clone());
        Ok(QueuedTurn { turn, live, not_after: None, runtime: self.clone(), _counted: self.0.queued_turns.token() })
    }

    /// Waits for a slot, runs the turn to its end, and stores the result, whatever it is.
    pub async fn run(&self, queued: &QueuedTurn, resolved: &ResolvedAgent, ask: Result<Ask>) -> Turn {
        let mut turn = queued.turn.clone();
        let launched = async {
            let ask = ask?;
            let slot = queued.live.cancel.run_until_cancelled(self.admit_in_time(queued)).await;
            let _slot = slot.filter(|_| !queued.live.cancel.is_cancelled()).ok_or_else(cancelled)??;
            // The warden loads while the disk syncs.
            let standby = async { resolved.program().and_then(|_| process::Standby::start().ok()) };
            let (recorded, standby) =
                tokio::join!(biased; self.record_start(&mut turn, &queued.live, resolved, ask), standby);
            let (plan, engagement) = recorded?;
            if let Some(engagement) = engagement {
                return Ok((engagement.execute(&self.0, &queued.live).await, String::new()));
            }
            let command = resolved
                .program()
                .map(|program| program.display().to_string())
                .into_iter()
                .chain(words_of(&plan.launch));
            let command = format!("$ {}\n", command.collect::<Vec<_>>().join(" "));
            let (mut ending, output) =
                turn::execute(&self.0, &queued.live, resolved, &turn.receipt, plan, standby).await;
            ending.failure = ending.failure.map(|failure| billing::advise(failure, &resolved.billing));
            ending.output_tail = ending.failure.as_ref().map(|_| {
                let elided = text::elide_encoded(output.trim_end(), resolved.options().max_tool_output_bytes);
                text::tail(&elided, 2000).to_owned()
            });
            Ok((ending, command + &output))
        };
        let (mut ending, raw_output) = launched.await.unwrap_or_else(|error| (Ending::failed(error), String::new()));
        if self.0.stopping.is_cancelled() && ending.failure.as_ref().is_some_and(|e| e.kind == ErrorKind::Cancelled) {
            ending.failure = Some(turn.interruption());
        }
        queued.live.own_slot.close();
        queued.live.take_postscript();
        if ending.failure.is_some() {
            // Nobody is left to read what the turns under this one would write.
            queued.live.cancel.cancel();
        }
        turn.progress = queued.live.progress();
        turn.progress.delay = None;
        turn.progress.set_list_price_apart(turn.receipt.billing.source);
        turn.ending = Some(ending);
        turn.receipt.timeout_ms = queued.live.timeout.borrow().as_millis() as u64;
        let finished = Arc::new((turn.clone(), raw_output));
        let account = credit::account_of(resolved);
        let finish = move |tx: &Tx| {
            let (turn, raw_output) = &*finished;
            if let Some(account) = &account {
                credit::note(tx, account, turn)?;
            }
            tx.finish_turn(turn, raw_output)
        };
        self.persist(&queued.live, finish).await;
        turn
    }

    /// Stores something that was paid for. While the disk refuses, it stays in memory and is tried again.
    pub async fn persist(&self, live: &TurnHandle, change: impl Fn(&Tx) -> Result<()> + Clone + Send + 'static) {
        let mut pause = Duration::from_millis(250);
        while let Err(error) = self.0.store.write(change.clone()).await {
            tracing::error!(turn = %live.id, "could not store a turn: {error}");
            live.update(|transcript| transcript.delayed(&format!("This answer is not saved yet. {}", error.message)));
            if self.0.stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
            pause = (pause * 2).min(Duration::from_secs(30));
        }
    }

    /// Tries `work` again for as long as the database fails, unless the server stops.
    pub async fn retry<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        loop {
            match work().await {
                Err(error) if error.kind == ErrorKind::JournalFailure && !self.is_stopping() => {
                    tracing::error!("trying again: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                done => return done,
            }
        }
    }

    async fn admit_in_time(&self, queued: &QueuedTurn) -> Result<OwnedSemaphorePermit> {
        let Some(not_after) = queued.not_after else { return self.admit(&queued.live).await };
        let slot = tokio::time::timeout_at(not_after, self.admit(&queued.live))
            .await
            .ok()
            .filter(|_| Instant::now() < not_after);
        queued.live.timeout.send_modify(|limit| *limit = (*limit).min(not_after - Instant::now()));
        slot.unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Timeout, "Its time ran out while it waited for a slot. Nothing was spent.")
                .hint("`max_live_turns` in config.toml lets more turns run at once."))
        })
    }

    /// A turn that an agent started may use that agent's slot, so a full house cannot deadlock.
    async fn admit(&self, live: &TurnHandle) -> Result<OwnedSemaphorePermit> {
        let shared = self.0.slots.clone().acquire_owned();
        let slot = match &live.parent {
            Some(parent) => tokio::select! {
                biased;
                Ok(lent) = parent.own_slot.clone().acquire_owned() => Ok(lent),
                shared = shared => shared,
            },
            None => shared.await,
        };
        slot.map_err(Error::internal)
    }

    /// Puts the start on disk. Nothing may be launched unless this succeeds.
    async fn record_start(
        &self,
        turn: &mut Turn,
        live: &TurnHandle,
        resolved: &ResolvedAgent,
        mut ask: Ask,
    ) -> Result<(crate::backends::Plan, Option<remote::Engagement>)> {
        if live.parent.is_some() {
            self.check_credit(resolved).await?;
        }
        live.take_postscript().iter().for_each(|message| ask.prompt.extend(["\n\n", message]));
        let mut history = Vec::new();
        if let Some(session) = &ask.resume {
            if resolved.agent().endpoint.is_some() {
                history = self.history(turn.receipt.backend.clone(), session.clone()).await?;
            } else if let Some(update) = memory::update_for(&self.0.store, resolved, session).await? {
                ask.prompt.extend(["\n\n", &update]);
            }
        }
        if let Some(session) = ask.resume.clone().filter(|_| resolved.agent().backend.ties_sessions_to_folder()) {
            let began_in = self.0.store.read(move |db| db.session_origin(&session)).await?.map(|receipt| receipt.cwd);
            if let Some(folder) = began_in.filter(|folder| *folder != turn.receipt.cwd) {
                let message = format!("That session began in {}, and can be resumed only there.", folder.display());
                return Err(Error::new(ErrorKind::SessionNotFound, message).hint("Pass that folder as --cwd."));
            }
        }
        let (mut receipt, plan) = resolved.plan(&ask.prompt, ask.resume.as_deref(), &history)?;
        let engagement = remote::Engagement::make(&self.0, live, resolved, &ask.prompt, &mut receipt).await?;
        receipt.warnings.extend(ask.warnings);
        receipt.timeout_ms = live.timeout.borrow().as_millis() as u64;
        let started = Turn { receipt, started_ms: Some(now_ms()), ..turn.clone() };
        let lane = resolved.options().lane.clone();
        let home = resolved.home.clone();
        let account = credit::account_of(resolved);
        let start = move |tx: &Tx| {
            budget::check(tx, &started.id)?;
            if let Some(lane) = &lane {
                let approval = lanes::active_approval(tx, &home, &lane.approval_id)?;
                tx.spend_in_lane(&approval, &credit::as_expected(tx, account.as_deref(), &started)?)?;
            }
            tx.start_turn(&started, &ask.prompt).map(|()| started)
        };
        *turn = self.0.store.write(start).await?;
        Ok((plan, engagement))
    }

    async fn history(&self, backend: String, session: String) -> Result<Vec<(String, String)>> {
        let unknown = Error::new(ErrorKind::SessionNotFound, format!("There is no {backend} session `{session}`."));
        let history = self.0.store.read(move |db| db.session_history(&backend, &session)).await?;
        if history.is_empty() { Err(unknown.hint("Start a fresh one.")) } else { Ok(history) }
    }

    /// Stops those of the turns that are still live, and every turn under them. An agent, `by`, may stop only its own.
    pub async fn cancel(&self, turns: Vec<TurnId>, by: Option<&TurnHandle>) -> Result<()> {
        let live: Vec<Arc<TurnHandle>> = turns.iter().filter_map(|id| self.live(id)).collect();
        by.iter().try_for_each(|by| live.iter().try_for_each(|live| by.may_control(Some(live))))?;
        let ids: Vec<TurnId> = live.iter().map(|live| live.id.clone()).collect();
        let actor = by.map_or(HUMAN, |by| &by.agent).to_owned();
        let record = move |tx: &Tx| {
            ids.iter().try_for_each(|id| tx.record_of_turn(EventKind::TurnCancelRequested, id, Some(&actor)))
        };
        // A full disk is no reason to go on spending.
        let recorded = self.0.store.write(record).await;
        live.iter().rev().for_each(|live| live.cancel.cancel());
        recorded
    }

    /// Returns the new time limit.
    pub async fn extend(&self, live: &TurnHandle, more: Duration, by: Option<&TurnHandle>) -> Result<Duration> {
        by.map_or(Ok(()), |by| by.may_control(Some(live)))?;
        let fits = live.timeout.send_if_modified(|limit| {
            let longer = limit.checked_add(more).filter(|longer| *longer <= duration::LONGEST);
            longer.map(|longer| *limit = longer).is_some()
        });
        if !fits {
            return Err(Error::invalid("A turn may run for at most seven days."));
        }
        let (id, limit, actor) = (live.id.clone(), *live.timeout.borrow(), by.map_or(HUMAN, |by| &by.agent).to_owned());
        self.0.store.write(move |tx| tx.extend_turn(&id, limit.as_millis() as i64, &actor)).await.map(|()| limit)
    }

    /// Brings a stored turn that is still live up to date from memory, which is ahead of the store.
    pub fn refresh(&self, turn: &mut Turn) {
        if let Some(live) = self.live(&turn.id).filter(|_| turn.ending.is_none()) {
            turn.progress = live.progress();
        }
    }

    pub fn live(&self, id: &TurnId) -> Option<Arc<TurnHandle>> {
        self.table().get(id).cloned()
    }

    /// Every turn that is queued or running.
    pub fn all_live(&self) -> Vec<Arc<TurnHandle>> {
        self.table().values().cloned().collect()
    }

    /// The turn that a process belongs to, whatever it claims to be.
    pub fn turn_of_process(&self, pid: i32) -> Option<Arc<TurnHandle>> {
        let live = Some(self.all_live()).filter(|live| !live.is_empty())?;
        platform::ancestors(pid)
            .into_iter()
            .find_map(|pid| live.iter().find(|live| live.warden() == Some(pid)).cloned())
    }

    pub fn set_uplink(&self, uplink: Option<Arc<dyn remote::Uplink>>) {
        self.0.uplink.send_replace(uplink);
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.is_cancelled()
    }

    pub fn pulse(&self) -> watch::Receiver<()> {
        self.0.pulse.subscribe()
    }

    /// Interrupts every turn, and returns once their processes are gone and their text is stored.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        self.0.queued_turns.close();
        self.0.queued_turns.wait().await;
    }

    fn table(&self) -> MutexGuard<'_, HashMap<TurnId, Arc<TurnHandle>>> {
        lock(&self.0.live)
    }
}

impl QueuedTurn {
    pub fn parent(&self) -> Option<TurnId> {
        self.live.parent.as_ref().map(|parent| parent.id.clone())
    }
}

impl Drop for QueuedTurn {
    fn drop(&mut self) {
        self.runtime.table().remove(&self.turn.id);
        self.live.gone.cancel();
        self.runtime.0.pulse.send_replace(());
    }
}

/// A launch's arguments, each cut short, as a shell would take them.
fn words_of(launch: &Launch) -> Vec<String> {
    let quote = |word: &String| {
        shlex::try_quote(&text::head(word, 1000).replace('\n', "\\n")).map_or_else(|_| "?".into(), String::from)
    };
    match launch {
        Launch::Process { args, .. } => args.iter().map(quote).collect(),
        Launch::Http { url, .. } => vec!["POST".into(), url.clone()],
        Launch::Remote => Vec::new(),
    }
}

pub fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "The turn was stopped.")
}
