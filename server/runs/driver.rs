//! Moves one run on while holding its lock: asks its workflow what is next, stores that, and starts the new steps.
//!
//! What a step's end or a command leads to is one transaction, so a crash never leaves a change half made.

use super::{
    Applied, Consent, Handled, Launcher, Next, Run, RunState, Runs, Step, Stop, Workflow,
    deadline::Timer,
    delivery,
    launch::{self, NewStep},
    store,
};
use crate::{
    host::off_thread,
    jobs::{StepCancel, StepId},
    model::{
        Error, Result,
        author::HUMAN,
        id::{RunId, TurnId},
        now_ms,
        project::Project,
    },
    runtime::{Caller, TurnHandle},
    store::{Db, Tx},
};
use std::{
    any::Any,
    collections::{HashMap, HashSet},
    marker::PhantomData,
    sync::Arc,
};
use tokio::sync::OwnedMutexGuard;

/// What the engine remembers of a run besides what is stored. A crash loses it, with the caller's environment.
#[derive(Default)]
pub struct Memory {
    /// The `Run` as it was last stored, so that a run of many steps is not read again after each of them.
    cached_run: Option<Box<dyn Any + Send + Sync>>,
    /// The `Launcher` of a running run.
    launcher: Option<Arc<dyn Any + Send + Sync>>,
    /// The turn whose agent started the run, until the run ends.
    started_by: Option<TurnId>,
    stop: Option<Stop>,
    /// What cancels each live step, by the step's number.
    live_steps: HashMap<i64, StepCancel>,
    timer: Option<Timer>,
}

/// What is stored with a run only when it starts.
pub struct Creation {
    pub project: Project,
    pub request_key: Option<String>,
    pub report_to: Option<String>,
    pub parent: Option<StepId>,
}

/// A locked run.
pub struct Driver<W: Workflow> {
    runs: Arc<Runs>,
    id: RunId,
    memory: OwnedMutexGuard<Option<Memory>>,
    workflow: PhantomData<W>,
}

/// A change to a run that has yet to be stored.
struct Change<W: Workflow> {
    run: Run<W>,
    launcher: Option<Arc<Launcher<W>>>,
    /// One time stands for the whole change, so that a deadline cannot pass in the middle of it.
    now_ms: i64,
    creation: Option<Creation>,
    /// Whether the run differs from its stored form in more than its new steps.
    is_modified: bool,
    /// Only a command can modify the config, which may be long.
    is_commanded: bool,
    /// Whether to export the run even if nothing has changed.
    rewrites_files: bool,
    new_steps: Vec<NewStep<W>>,
    /// The numbers of the live steps to cancel once the change is stored.
    unwanted_steps: Vec<i64>,
}

impl<W: Workflow> Driver<W> {
    pub async fn lock(runs: &Arc<Runs>, id: &RunId) -> Self {
        let memory = runs.memories.take(id.as_str()).await;
        Self { runs: runs.clone(), id: id.clone(), memory, workflow: PhantomData }
    }

    pub async fn start(&mut self, run: Run<W>, creation: Creation, launcher: Launcher<W>) -> Result<Run<W>> {
        let started_by = launcher.caller.job.as_ref().map(|turn| turn.id.clone());
        let mut change = self.begin(run);
        change.launcher = Some(Arc::new(launcher));
        change.creation = Some(creation);
        change.is_modified = true;
        let run = self.carry_out(change).await?;
        if !run.state.has_ended() {
            self.memory().started_by = started_by;
        }
        Ok(run)
    }

    pub async fn command(&mut self, command: W::Command, mut caller: Caller) -> Result<Handled<W>> {
        if self.memory().stop.is_some() {
            let message = format!("The {} is stopping.", W::KIND.noun);
            return Err(Error::conflict(message).hint("Try again in a moment."));
        }
        let change = self.begin(self.read().await?);
        let mut run = self.carry_out(change).await?;
        let applied = W::apply(&mut run, command, &self.runs, &caller).await?;
        let mut change = self.begin(run);
        change.is_modified = true;
        change.is_commanded = true;
        match applied {
            Applied::Unchanged => return Ok(Handled { run: change.run, took_effect: false }),
            Applied::Changed => {}
            Applied::Continued(context) => {
                // A run that an agent started stays under that agent for as long as it is running.
                if let Some(earlier) = &change.launcher {
                    caller.job.clone_from(&earlier.caller.job);
                }
                change.launcher = Some(Arc::new(Launcher { caller, context }));
            }
            Applied::Extended(context, keys) => {
                let launcher = Arc::new(Launcher { caller, context });
                let (run, tasks) = launch::plan(&self.runs, change.run, &launcher, &keys, change.now_ms).await?;
                change.run = run;
                change.new_steps = launch::queue(&self.runs, &change.run, &launcher, keys, tasks?).await?;
            }
        }
        let run = self.carry_out(change).await?;
        self.watch_open_children(&run).await?;
        Ok(Handled { run, took_effect: true })
    }

    /// Reads the run anew, does whatever is due, and writes its files again in case they were lost.
    pub async fn refresh(&mut self) -> Result<Run<W>> {
        let mut change = self.begin(self.read().await?);
        change.rewrites_files = true;
        self.carry_out(change).await
    }

    pub async fn check_cancel(&mut self, agent: &TurnHandle) -> Result<()> {
        let has_started_it = self.memory().started_by.as_ref() == Some(&agent.id);
        W::check_cancel(&self.read().await?, agent, has_started_it)
    }

    pub async fn cancel(&mut self, by: Option<&TurnHandle>) -> Result<()> {
        if let Some(agent) = by {
            self.check_cancel(agent).await?;
        }
        self.stop(Stop::Cancelled { by: by.map_or(HUMAN, |agent| &agent.agent).to_owned() }).await;
        Ok(())
    }

    /// Stops the run, unless it is being stopped already. The run ends once its live steps have.
    pub async fn stop(&mut self, stop: Stop) {
        let memory = self.memory();
        memory.cached_run = None;
        // A full disk is no reason to go on spending, so the steps are cancelled before anything is stored.
        for step in memory.live_steps.values() {
            match &stop {
                Stop::Cancelled { by } => step.cancel_as(by),
                Stop::TimedOut => step.token.cancel(),
                Stop::Interrupted => {}
            }
        }
        memory.stop.get_or_insert(stop);
        self.advance().await;
    }

    /// `stored` says whether the step's end could be stored.
    pub async fn step_ended(&mut self, number: i64, stored: Result<()>) {
        self.memory().live_steps.remove(&number);
        match stored {
            Ok(()) => self.advance().await,
            Err(error) => self.interrupt(&error).await,
        }
    }

    /// Does whatever is due, with nobody to tell of an error. A passing fault of the disk is retried, and any other
    /// error interrupts the run.
    pub async fn advance(&mut self) {
        if let Err(error) = self.advance_with_retries(None).await {
            self.interrupt(&error).await;
        }
    }

    /// The run launches no more steps. Those that are live finish, since they are being paid for.
    async fn interrupt(&mut self, error: &Error) {
        tracing::error!(run = %self.id, "could not go on: {error}");
        let warning = could_not_go_on(error);
        self.memory().stop.get_or_insert(Stop::Interrupted);
        if self.advance_with_retries(Some(&warning)).await.is_ok() {
            return;
        }
        let id = self.id.clone();
        if let Err(error) = self.runs.store.write(move |tx| store::interrupt(tx, &id, &warning)).await {
            tracing::error!(run = %self.id, "could not be marked as interrupted: {error}");
        }
        let live_steps = std::mem::take(&mut self.memory().live_steps);
        *self.memory() = Memory { live_steps, ..Memory::default() };
    }

    async fn advance_with_retries(&mut self, warning: Option<&str>) -> Result<()> {
        let runtime = self.runs.runtime.clone();
        // The mutex lets each attempt borrow the driver in turn.
        let driver = tokio::sync::Mutex::new(self);
        runtime.retry(|| async { driver.lock().await.advance_once(warning).await }).await
    }

    async fn advance_once(&mut self, warning: Option<&str>) -> Result<()> {
        let cached = self.memory().cached_run.take().and_then(|run| run.downcast::<Run<W>>().ok());
        let run = match cached {
            Some(run) => {
                let live_steps = self.memory().live_steps.keys().copied().collect();
                self.runs.store.read(move |db| take_in_ended_steps(db, *run, &live_steps)).await?
            }
            None => self.read().await?,
        };
        let mut change = self.begin(run);
        if let Some(warning) = warning {
            change.run.warn(warning.to_owned());
            change.is_modified = true;
        }
        let run = self.carry_out(change).await?;
        if run.state == RunState::Running {
            self.memory().cached_run = Some(Box::new(run));
        }
        Ok(())
    }

    fn begin(&mut self, run: Run<W>) -> Change<W> {
        let memory = self.memory();
        memory.cached_run = None;
        Change {
            run,
            launcher: memory.launcher.clone().and_then(|launcher| launcher.downcast().ok()),
            now_ms: now_ms(),
            creation: None,
            is_modified: false,
            is_commanded: false,
            rewrites_files: false,
            new_steps: Vec::new(),
            unwanted_steps: Vec::new(),
        }
    }

    /// Completes the change with what the workflow wants, exports it, stores it, and then acts on it.
    async fn carry_out(&mut self, mut change: Change<W>) -> Result<Run<W>> {
        let mut stop = self.stop_in_force(&change);
        if !change.run.state.has_ended() {
            let state_before = change.run.state;
            change = self.decide(change, &mut stop).await?;
            change.is_modified |= change.run.state != state_before;
            if change.run.state.has_ended() {
                W::on_end(&mut change.run, &self.runs, change.launcher.as_deref()).await?;
            }
        }
        if change.is_due_to_be_stored() || change.rewrites_files {
            self.export(&mut change).await?;
        }
        if change.is_due_to_be_stored() {
            change = self.save(change).await?;
        }
        Ok(self.act(change, stop))
    }

    fn stop_in_force(&mut self, change: &Change<W>) -> Option<Stop> {
        if let Some(stop) = self.memory().stop.clone() {
            return Some(stop);
        }
        if change.run.state != RunState::Running {
            return None;
        }
        if self.runs.runtime.is_stopping() {
            return Some(Stop::Interrupted);
        }
        let starter = change.launcher.as_ref()?.caller.job.as_ref()?;
        if starter.cancel.is_cancelled() { Some(Stop::Cancelled { by: starter.agent.clone() }) } else { None }
    }

    /// Asks the workflow what is next, until it has an answer that can be carried out.
    async fn decide(&mut self, mut change: Change<W>, stop: &mut Option<Stop>) -> Result<Change<W>> {
        if let Some(launcher) = &change.launcher {
            change.is_modified |= W::take_in(&mut change.run, &launcher.context).await;
        }
        loop {
            let now_ms = change.now_ms;
            let run = &mut change.run;
            change.is_modified |= W::update(run, stop.as_ref(), now_ms);
            if let Some(stop) = stop {
                if self.memory().live_steps.is_empty() {
                    run.enter(W::state_after(run, stop), now_ms);
                }
                return Ok(change);
            }
            let (mut keys, consent) = match W::next(run) {
                Next::End(state) => {
                    run.enter(state, now_ms);
                    return Ok(change);
                }
                _ if run.state == RunState::Paused => return Ok(change),
                Next::Pause => {
                    run.enter(RunState::Paused, now_ms);
                    return Ok(change);
                }
                Next::Cancel(numbers) => {
                    change.unwanted_steps = numbers;
                    return Ok(change);
                }
                Next::Wait => (Vec::new(), Consent::Given),
                Next::Launch(keys, consent) => (keys, consent),
            };
            keys.retain(|key| run.step(key).is_none());
            if keys.is_empty() {
                if run.has_live_steps() || !change.new_steps.is_empty() {
                    return Ok(change);
                }
                return Err(Error::internal("a run waits, and none of its steps is live"));
            }

            let (launched, refusal) = self.launch(change, keys, consent).await?;
            change = launched;
            let Some(error) = refusal else { return Ok(change) };
            change.is_modified = true;
            if self.runs.runtime.is_stopping() {
                *stop = Some(Stop::Interrupted);
            } else if let Err(error) = W::on_launch_failure(&mut change.run, error, now_ms) {
                change.run.warn(could_not_go_on(&error));
                *stop = Some(Stop::Interrupted);
            }
        }
    }

    /// Adds the steps to the change, or pauses the run before them. Also returns why it could do neither, if so.
    async fn launch(
        &self,
        mut change: Change<W>,
        keys: Vec<W::Key>,
        consent: Consent,
    ) -> Result<(Change<W>, Option<Error>)> {
        let Some(launcher) = change.launcher.clone() else {
            return Err(Error::internal("a run has steps to launch, and nobody to launch them for"));
        };
        let (run, tasks) = launch::plan(&self.runs, change.run, &launcher, &keys, change.now_ms).await?;
        change.run = run;
        let tasks = match tasks {
            Ok(tasks) => tasks,
            Err(refusal) => return Ok((change, Some(refusal))),
        };
        if consent != Consent::Given {
            let credit_pause = launch::credit_pause(&self.runs, &tasks).await?;
            // A paused run gives up its context, which a live step may be using. That step's end leads here again.
            if consent == Consent::UnlessExtraUsage && credit_pause.is_some() && change.run.has_live_steps() {
                return Ok((change, None));
            }
            change.run.credit_pause = credit_pause;
            if consent == Consent::Needed || change.run.credit_pause.is_some() {
                change.run.enter(RunState::Paused, change.now_ms);
                return Ok((change, None));
            }
        }
        match launch::queue(&self.runs, &change.run, &launcher, keys.clone(), tasks).await {
            Ok(steps) => change.new_steps = steps,
            Err(refusal) => return Ok((change, Some(refusal))),
        }
        change.is_modified |= W::on_launch(&mut change.run, &keys, change.now_ms);
        Ok((change, None))
    }

    /// The files are written first, so that whoever hears of the change finds them. A run whose first files cannot be
    /// written does not start, and a later failure is a warning.
    async fn export(&self, change: &mut Change<W>) -> Result<()> {
        let Some(export) = W::export(&change.run, &self.runs.url(&change.run)) else { return Ok(()) };
        let home = self.runs.home.clone();
        match off_thread(move || export.write(&home)).await {
            Ok(()) => {}
            Err(error) if change.creation.is_some() => return Err(error),
            Err(error) => {
                change.run.warn(error.message);
                change.is_modified = true;
            }
        }
        Ok(())
    }

    async fn save(&self, change: Change<W>) -> Result<Change<W>> {
        // New steps alone need no sync, since the start of each of their turns is synced before it is launched.
        if change.is_modified {
            self.runs.store.write(move |tx| change.store(tx)).await
        } else {
            self.runs.store.write_unsynced(move |tx| change.store(tx)).await
        }
    }

    /// Starts and cancels steps as a stored change says, and remembers what the next change will need.
    fn act(&mut self, change: Change<W>, stop: Option<Stop>) -> Run<W> {
        let Change { run, launcher, new_steps, unwanted_steps, .. } = change;
        for step in new_steps {
            let number = step.id.number;
            let cancel = step.start(&self.runs);
            self.memory().live_steps.insert(number, cancel);
        }
        self.set_timer(&run);
        let memory = self.memory();
        let cancels_all = stop.as_ref().is_some_and(|stop| *stop != Stop::Interrupted);
        for (number, cancel) in &memory.live_steps {
            if cancels_all || unwanted_steps.contains(number) {
                cancel.token.cancel();
            }
        }
        let is_waiting_to_stop = !run.state.has_ended() && !memory.live_steps.is_empty();
        memory.stop = if is_waiting_to_stop { stop } else { None };
        memory.launcher = match launcher {
            Some(launcher) if run.state == RunState::Running => Some(launcher),
            _ => None,
        };
        if run.state.has_ended() {
            memory.started_by = None;
        }
        run
    }

    fn set_timer(&mut self, run: &Run<W>) {
        let deadline_ms = if run.state.has_ended() { None } else { run.deadline_ms };
        if self.memory().timer.as_ref().map(|timer| timer.deadline_ms) == deadline_ms {
            return;
        }
        let timer = deadline_ms.map(|ms| Timer::start(ms, time_out::<W>(self.runs.clone(), self.id.clone(), ms)));
        self.memory().timer = timer;
    }

    /// A child run can outlive the server that watched it, and its end must still move a resumed parent on.
    async fn watch_open_children(&mut self, run: &Run<W>) -> Result<()> {
        if run.state != RunState::Running {
            return Ok(());
        }
        for step in run.steps.iter().filter(|step| !step.has_ended) {
            if self.memory().live_steps.contains_key(&step.number) {
                continue;
            }
            let id = StepId { run: run.id.clone(), number: step.number };
            let key = id.clone();
            if let Some(child) = self.runs.store.read(move |db| store::step(db, &key)).await?.child {
                let cancel = launch::watch_child::<W>(&self.runs, id, child);
                self.memory().live_steps.insert(step.number, cancel);
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Run<W>> {
        let id = self.id.clone();
        self.runs.store.read(move |db| Run::read(db, &id)).await
    }

    fn memory(&mut self) -> &mut Memory {
        self.memory.get_or_insert_default()
    }
}

impl<W: Workflow> Drop for Driver<W> {
    /// Forgets a run that is at rest, so that its lock can be freed.
    fn drop(&mut self) {
        self.memory.take_if(|memory| {
            let is_open = memory.launcher.is_some() || memory.started_by.is_some() || memory.timer.is_some();
            !is_open && memory.live_steps.is_empty()
        });
    }
}

impl<W: Workflow> Change<W> {
    fn is_due_to_be_stored(&self) -> bool {
        self.is_modified || !self.new_steps.is_empty()
    }

    fn store(mut self, tx: &Tx) -> Result<Self> {
        let run = &mut self.run;
        if let Some(Creation { project, request_key, report_to, parent }) = &self.creation {
            tx.note_project(project)?;
            store::insert(tx, run, request_key.as_deref(), parent.as_ref())?;
            if let Some(session) = report_to {
                delivery::promise_outcome(tx, &run.id, session)?;
            }
        }
        if self.is_commanded {
            store::update_config(tx, run)?;
        }
        if self.is_modified {
            store::update(tx, run)?;
        }
        for step in &self.new_steps {
            run.steps.push(step.store(tx)?);
        }
        run.revision = store::touch(tx, &run.id)?;
        Ok(self)
    }
}

/// Replaces each step of a cached run that has ended since the run was cached. A step that is still being waited for
/// will report its own end, so it is not read: a run with many live steps would read them all at the end of each.
fn take_in_ended_steps<W: Workflow>(db: &Db, mut run: Run<W>, live_steps: &HashSet<i64>) -> Result<Run<W>> {
    for step in run.steps.iter_mut().filter(|step| !step.has_ended && !live_steps.contains(&step.number)) {
        let record = store::step(db, &StepId { run: run.id.clone(), number: step.number })?;
        // The child may have been taken over from an earlier step, which the cached run still shows it under.
        if record.child.is_some() {
            return Run::read(db, &run.id);
        }
        if record.has_ended {
            *step = Step::of(db, step.key.clone(), &record)?;
        }
    }
    Ok(run)
}

/// This is boxed because it is recursive: stopping a run sets the run's timer.
fn time_out<W: Workflow>(runs: Arc<Runs>, id: RunId, deadline_ms: i64) -> super::registry::Boxed<()> {
    Box::pin(async move {
        let mut driver = Driver::<W>::lock(&runs, &id).await;
        // A command may have moved the deadline while this waited for the lock.
        if driver.memory().timer.as_ref().is_some_and(|timer| timer.deadline_ms == deadline_ms) {
            driver.stop(Stop::TimedOut).await;
        }
    })
}

fn could_not_go_on(error: &Error) -> String {
    format!("It could not go on. {}", error.message)
}
