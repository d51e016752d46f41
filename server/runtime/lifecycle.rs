//! Takes a queued turn to its end: waits for a slot, records the start, has the turn executed, and stores the result.

use super::{
    QueuedTurn, ResolvedAgent, Runtime, TurnHandle, billing, budget, cancelled, credit,
    executor::{ExecutedTurn, PlannedTurn, TurnContext},
    lanes, memory,
    remote::RemoteTurn,
};
use crate::{
    backends::{Launch, Plan},
    host::{git, off_thread},
    model::{
        Error, ErrorKind, Result, now_ms, text,
        turn::{Receipt, Turn},
    },
    store::Tx,
};
use std::{sync::Arc, time::Duration};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

/// How many bytes of a failed turn's output are kept with its failure.
const OUTPUT_TAIL: usize = 2000;
/// A turn that is queued with its commit, and launched within this time, does not run git to read it again.
const COMMIT_STAYS_FRESH: Duration = Duration::from_secs(1);

/// What a turn is asked.
pub struct TurnInput {
    pub prompt: String,
    /// The vendor session to continue.
    pub resume: Option<String>,
    /// Warnings to add to the turn's receipt.
    pub warnings: Vec<String>,
}

/// A turn whose start is on disk.
enum RecordedStart {
    Local {
        plan: Box<Plan>,
        #[cfg(test)]
        prompt: String,
    },
    Remote(Box<RemoteTurn>),
}

impl TurnInput {
    pub fn new(prompt: String, resume: Option<String>) -> Self {
        Self { prompt, resume, warnings: Vec::new() }
    }
}

impl Runtime {
    /// Runs a stored turn to its end, and stores the result, whatever it is.
    ///
    /// If `input` is an error, the turn ends with that error and nothing is launched.
    pub async fn run(&self, queued: &QueuedTurn, agent: &ResolvedAgent, input: Result<TurnInput>) -> Turn {
        let mut turn = queued.turn.clone();
        let executed = match input {
            Ok(input) => self.launch(&mut turn, queued, agent, input).await,
            Err(error) => Err(error),
        };
        queued.handle.close_tools().await;
        self.finish(turn, &queued.handle, agent, executed.unwrap_or_else(ExecutedTurn::failed)).await
    }

    /// An error means that nothing was launched.
    async fn launch(
        &self,
        turn: &mut Turn,
        queued: &QueuedTurn,
        agent: &ResolvedAgent,
        input: TurnInput,
    ) -> Result<ExecutedTurn> {
        let handle = &*queued.handle;
        let _slot = match handle.cancel.run_until_cancelled(self.take_slot_in_time(queued)).await {
            Some(slot) if !handle.cancel.is_cancelled() => slot?,
            _ => return Err(cancelled()),
        };
        let agent = &self.with_decisions(agent).await?;
        let warm_up = async { self.0.executor.warm_up(agent) };
        let (recorded, standby) = tokio::join!(biased; self.record_start(turn, handle, agent, input), warm_up);
        let context = TurnContext {
            store: &self.0.store,
            approval_timeout: self.0.approval_timeout,
            handle,
            agent,
            receipt: &turn.receipt,
        };
        let planned = match recorded? {
            RecordedStart::Remote(remote) => {
                return Ok(ExecutedTurn { ending: remote.execute(&self.0, handle).await, raw_output: String::new() });
            }
            RecordedStart::Local {
                plan,
                #[cfg(test)]
                prompt,
            } => PlannedTurn {
                context,
                plan: *plan,
                #[cfg(test)]
                prompt,
                standby,
            },
        };
        let command = command_line(agent, &planned.plan.launch);
        let ExecutedTurn { mut ending, raw_output } = self.0.executor.execute(planned).await;
        if let Some(failure) = ending.failure.take() {
            ending.failure = Some(billing::advise(failure, &agent.billing));
            let readable = text::elide_encoded(raw_output.trim_end(), agent.options().max_tool_output_bytes);
            ending.output_tail = Some(text::tail(&readable, OUTPUT_TAIL).to_owned());
        }
        Ok(ExecutedTurn { ending, raw_output: format!("$ {command}\n{raw_output}") })
    }

    /// Waits for a slot, and shortens the turn's time limit so that it ends by its `not_after` time.
    async fn take_slot_in_time(&self, queued: &QueuedTurn) -> Result<OwnedSemaphorePermit> {
        let Some(not_after) = queued.not_after else { return self.take_slot(&queued.handle).await };
        let slot = tokio::time::timeout_at(not_after, self.take_slot(&queued.handle)).await;
        let time_left = not_after.saturating_duration_since(Instant::now());
        queued.handle.timeout.send_modify(|limit| *limit = time_left.min(*limit));
        match slot {
            Ok(slot) if !time_left.is_zero() => slot,
            _ => Err(Error::new(ErrorKind::Timeout, "Its time ran out while it waited for a slot. Nothing was spent.")
                .hint("`max_live_turns` in config.toml lets more turns run at once.")),
        }
    }

    /// A turn that an agent started may borrow that agent's slot. Otherwise agents that fill every slot and wait for
    /// their children would wait for ever.
    async fn take_slot(&self, handle: &TurnHandle) -> Result<OwnedSemaphorePermit> {
        let shared = self.0.slots.clone().acquire_owned();
        let slot = match &handle.parent {
            Some(parent) => tokio::select! {
                biased;
                Ok(borrowed) = parent.own_slot.clone().acquire_owned() => Ok(borrowed),
                shared = shared => shared,
            },
            None => shared.await,
        };
        slot.map_err(Error::internal)
    }

    /// Plans the turn with its final prompt, and puts its start on disk. Nothing may be launched unless this succeeds.
    async fn record_start(
        &self,
        turn: &mut Turn,
        handle: &TurnHandle,
        agent: &ResolvedAgent,
        input: TurnInput,
    ) -> Result<RecordedStart> {
        if handle.parent.is_some() {
            self.check_credit(agent).await?;
        }
        let TurnInput { mut prompt, resume, warnings } = input;
        for message in handle.take_early_steering() {
            prompt.extend(["\n\n", &message]);
        }
        let mut history = Vec::new();
        if let Some(session) = &resume {
            if agent.agent().endpoint.is_some() {
                history = self.session_history(&turn.receipt.backend, session).await?;
            } else if let Some(update) = memory::update_for(&self.0.store, agent, session).await? {
                prompt.extend(["\n\n", &update]);
            }
            if agent.agent().backend.ties_sessions_to_folder() {
                self.check_session_folder(session, turn).await?;
            }
        }
        let git_head = match &turn.receipt.git_head {
            Some(commit) if handle.queued_at.elapsed() < COMMIT_STAYS_FRESH => Some(commit.clone()),
            _ => commit_of(&turn.receipt).await,
        };
        let tools = self.usable_tools(agent, git_head.is_some()).await;
        let (mut receipt, plan) = agent.plan_with_tools(&prompt, resume.as_deref(), &history, &tools)?;
        receipt.git_head = git_head;
        handle.open_tools(tools, plan.denials.clone())?;
        let start = match RemoteTurn::negotiate(&self.0, handle, agent, &prompt, &mut receipt).await? {
            Some(remote) => RecordedStart::Remote(Box::new(remote)),
            None => RecordedStart::Local {
                plan: Box::new(plan),
                #[cfg(test)]
                prompt: prompt.clone(),
            },
        };
        receipt.warnings.extend(warnings);
        receipt.timeout_ms = handle.time_limit().as_millis() as u64;
        let started = Turn { receipt, started_ms: Some(now_ms()), ..turn.clone() };
        *turn = self.store_start(started, agent, prompt).await?;
        Ok(start)
    }

    /// Checks the budgets and the turn's lane in the transaction that stores the start.
    async fn store_start(&self, turn: Turn, agent: &ResolvedAgent, prompt: String) -> Result<Turn> {
        let lane = agent.setup.lane.clone();
        let home = agent.home.clone();
        let account = credit::account_of(agent);
        let start = move |tx: &Tx| {
            budget::check(tx, &turn.id)?;
            if let Some(lane) = &lane {
                lanes::checks()?.admit_turn(tx, &home, lane, &credit::as_expected(tx, account.as_deref(), &turn)?)?;
            }
            tx.start_turn(&turn, &prompt)?;
            Ok(turn)
        };
        self.0.store.write(start).await
    }

    /// The earlier prompts and answers of a session with an API, which keeps none itself.
    async fn session_history(&self, backend: &str, session: &str) -> Result<Vec<(String, String)>> {
        let unknown = Error::new(ErrorKind::SessionNotFound, format!("There is no {backend} session `{session}`."));
        let backend = backend.to_owned();
        let session = session.to_owned();
        let history = self.0.store.read(move |db| db.session_history(&backend, &session)).await?;
        if history.is_empty() {
            return Err(unknown.hint("Start a fresh one."));
        }
        Ok(history)
    }

    /// Refuses to resume a session in another folder than the one where it began.
    async fn check_session_folder(&self, session: &str, turn: &Turn) -> Result<()> {
        let session = session.to_owned();
        if let Some(first) = self.0.store.read(move |db| db.session_origin(&session)).await?
            && first.cwd != turn.receipt.cwd
        {
            let message = format!("That session began in {}, and can be resumed only there.", first.cwd.display());
            return Err(Error::new(ErrorKind::SessionNotFound, message).hint("Pass that folder as --cwd."));
        }
        Ok(())
    }

    /// Stores how the turn ended, with all that it wrote.
    async fn finish(&self, mut turn: Turn, handle: &TurnHandle, agent: &ResolvedAgent, executed: ExecutedTurn) -> Turn {
        let ExecutedTurn { mut ending, raw_output } = executed;
        let was_cancelled = ending.failure.as_ref().is_some_and(|failure| failure.kind == ErrorKind::Cancelled);
        if was_cancelled && self.is_stopping() {
            ending.failure = Some(turn.interruption());
        }
        handle.own_slot.close();
        handle.take_early_steering();
        if ending.failure.is_some() {
            // Nobody is left to read what the turns under this one would write.
            handle.cancel.cancel();
        }
        if turn.started_ms.is_none() && turn.receipt.git_head.is_none() {
            turn.receipt.git_head = commit_of(&turn.receipt).await;
        }
        turn.progress = handle.progress();
        turn.progress.delay = None;
        turn.progress.set_list_price_apart(turn.receipt.billing.source);
        turn.ending = Some(ending);
        turn.receipt.timeout_ms = handle.time_limit().as_millis() as u64;

        let finished = Arc::new(turn.clone());
        let raw_output = Arc::new(raw_output);
        let account = credit::account_of(agent);
        let store_end = move |tx: &Tx| {
            if let Some(account) = &account {
                credit::note(tx, account, &finished)?;
            }
            tx.finish_turn(&finished, &raw_output)
        };
        self.persist(handle, store_end).await;
        turn
    }
}

/// The commit that is checked out where the turn runs, if that is on this machine.
async fn commit_of(receipt: &Receipt) -> Option<String> {
    if receipt.host.is_some() {
        return None;
    }
    let cwd = receipt.cwd.clone();
    off_thread(move || Ok(git::head(&cwd))).await.ok()?
}

/// The launch as a shell would take it, with each argument cut short. It heads the turn's raw output.
fn command_line(agent: &ResolvedAgent, launch: &Launch) -> String {
    let mut words = Vec::from_iter(agent.program().map(|program| program.display().to_string()));
    match launch {
        Launch::Process { args, .. } => {
            for arg in args {
                let one_line = text::head(arg, 1000).replace('\n', "\\n");
                words.push(shlex::try_quote(&one_line).map_or_else(|_| "?".into(), String::from));
            }
        }
        Launch::Http { url, .. } => words.extend(["POST".into(), url.clone()]),
        Launch::Remote => {}
    }
    words.join(" ")
}
