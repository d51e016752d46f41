//! Moves a vote on: records the turns that have ended, whatever the rules then demand, and the attempts that follow.
//!
//! All of that is one transaction, so a vote that is running with no open attempt has lost its server.

use super::{
    Deliberations, Vote, decision,
    entry::{Action, Command, Event, Reason},
    export,
    machine::Outcome,
    prompt, request,
};
use crate::{
    model::{Env, ErrorKind, Result, id, now_ms},
    runtime::{Panelist, QueuedTurn, TurnHandle},
    store::Tx,
};
use std::{sync::Arc, time::Duration};

/// What a vote that is under way holds in memory.
pub struct Run {
    /// In the policy's order, as they were defined when they were checked against it.
    pub panelists: Vec<Panelist>,
    pub env: Env,
    pub parent: Option<Arc<TurnHandle>>,
    /// How many turns the vote had when it was opened or resumed. The round that follows was asked for directly.
    pub turns_before: usize,
}

impl Deliberations {
    /// Takes the next step after a turn or at the deadline. While the disk refuses, it tries again.
    pub(super) async fn settle(self: &Arc<Self>, id: &str) {
        let mut run = self.desks.take(id).await;
        while let Err(error) = async { self.advance(self.load(id.to_owned()).await?, &mut run).await }.await {
            tracing::error!(deliberation = id, "could not go on: {error}");
            if error.kind != ErrorKind::JournalFailure || self.runtime.is_stopping() {
                return;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Stores `vote` with all that follows from it. Without a `run`, nobody is called.
    pub(super) async fn advance(self: &Arc<Self>, mut vote: Vote, run: &mut Option<Run>) -> Result<Vote> {
        let parent = run.as_ref().and_then(|run| run.parent.clone());
        if let Some(parent) =
            parent.as_ref().filter(|parent| parent.cancel.is_cancelled() && !self.runtime.is_stopping())
        {
            let command =
                Command { action: Action::Cancel, command_id: id::random_hex::<8>(), actor: parent.agent.clone() };
            let _ = vote.ledger.record(now_ms(), Event::HumanCommand(command));
        }
        vote.take_in(now_ms());
        let is_between_rounds = vote.ledger.machine.open().next().is_none();
        let launches = match run.as_ref().filter(|_| is_between_rounds && !self.runtime.is_stopping()) {
            Some(run) => {
                let is_unasked =
                    vote.run.turns.len() > run.turns_before && vote.ledger.machine.next_attempt().is_some();
                let pause = if is_unasked { self.runtime.credit_pause(&run.panelists).await? } else { None };
                let may_start = pause.is_none();
                vote.run.venue.credit_pause = pause;
                if may_start { self.start_round(&mut vote, run) } else { Vec::new() }
            }
            None => Vec::new(),
        };
        let is_over = vote.ledger.machine.open().next().is_none();
        let is_new = vote.run.lines.len() < vote.ledger.entries.len();
        vote.run.lines = vote.ledger.lines();
        if is_new && vote.ledger.machine.decision().is_some() {
            let decided = vote.clone();
            vote.run.not_in_force = self.store.read(move |db| decision::not_in_force(db, &decided)).await?;
        }
        if (is_between_rounds && is_new) || (is_over && vote.run.live_turns().next().is_none()) {
            self.export(&mut vote).await;
        }
        let vote = Arc::new(vote);
        if is_new {
            let stored = vote.clone();
            let store = move |tx: &Tx| {
                tx.extend_deliberation(&stored.run, stored.activity(), parent.as_ref().map(|parent| &parent.id))?;
                decision::file(tx, &stored)
            };
            self.store.write(store).await?;
        }
        launches.into_iter().for_each(|(ordinal, panelist, queued)| self.sit(vote.clone(), ordinal, panelist, queued));
        if is_over {
            *run = None;
            self.runtime.cancel(vote.run.live_turns().map(|turn| turn.id.clone()).collect(), None).await?;
        }
        Ok(Arc::unwrap_or_clone(vote))
    }

    fn start_round(&self, vote: &mut Vote, run: &Run) -> Vec<(usize, Panelist, QueuedTurn)> {
        let (mut launches, now) = (Vec::new(), now_ms());
        vote.ledger.catch_up(now);
        let mut fault = vote.ledger.machine.next_attempt().and_then(|_| self.drift(vote, &run.env));
        while let Some(start) = vote.ledger.machine.next_attempt().filter(|_| fault.is_none()) {
            let Event::AttemptStarted { binding, round } = &start else { break };
            let Some(panelist) = run.panelists.iter().find(|it| it.card().agent == binding.seat_id) else { break };
            let (limit, cut_off) = vote.ledger.machine.seat_time(*round, now);
            match panelist.enqueue(&self.runtime, limit, run.parent.as_ref()) {
                Ok(mut queued) if vote.ledger.record(now, start).is_ok() => {
                    queued.not_after = Some(tokio::time::Instant::now() + cut_off);
                    vote.run.turns.push(queued.turn.clone());
                    launches.push((vote.run.turns.len() - 1, panelist.clone(), queued));
                }
                Err(error) if !self.runtime.is_stopping() => {
                    fault = Some(Event::RunFaulted { reason: Reason::AdapterError, detail: error.message });
                }
                _ => break,
            }
        }
        if let Some(fault) = fault {
            launches.iter().for_each(|(_, _, queued)| queued.handle.cancel.cancel());
            let _ = vote.ledger.record(now, fault);
        }
        launches
    }

    /// A fault, if a seat's file is no longer the one in the policy. Where the roster cannot be read, the seats go on
    /// as they were checked.
    fn drift(&self, vote: &Vote, env: &Env) -> Option<Event> {
        let catalog = request::catalog(&vote.run.venue, env, &self.home).ok()?;
        let digest = |name: &str| catalog.find(name).ok().map(|agent| agent.origin.sha256);
        let seats = &vote.ledger.machine.policy.seats;
        let changed = seats.iter().find(|seat| digest(&seat.agent).as_ref() != Some(&seat.definition_sha256))?;
        let detail = format!("The definition of `{}` changed after the policy was fixed.", changed.agent);
        Some(Event::RunFaulted { reason: Reason::SnapshotDrift, detail })
    }

    /// The ticket is kept until the vote has taken its next step, so the server is never idle in between.
    fn sit(self: &Arc<Self>, vote: Arc<Vote>, ordinal: usize, panelist: Panelist, queued: QueuedTurn) {
        let deliberations = self.clone();
        tokio::spawn(async move {
            panelist.consult(&deliberations.runtime, &queued, prompt::compose(&vote, ordinal)).await;
            deliberations.settle(&vote.run.id).await;
        });
    }

    /// Ends the vote at its deadline. It looks at the wall clock again and again, since timers stand still in a laptop's sleep.
    pub(super) fn keep_time(self: &Arc<Self>, vote: &Vote) {
        let (deliberations, id) = (self.clone(), vote.run.id.clone());
        let deadline = vote.ledger.machine.policy.deadline_unix_ms;
        tokio::spawn(async move {
            while let Ok(left @ 1..) = u64::try_from(deadline - now_ms()) {
                tokio::time::sleep(Duration::from_millis(left.min(5000))).await;
            }
            if deliberations.load(id.clone()).await.is_ok_and(|vote| !vote.ledger.machine.state.is_terminal()) {
                deliberations.settle(&id).await;
            }
        });
    }

    async fn export(&self, vote: &mut Vote) {
        let (copy, url) = (vote.clone(), self.url(&vote.run.id));
        let home = self.home.clone();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || export::write(&copy, &url, &home)).await
            && !vote.run.venue.warnings.contains(&error.message)
        {
            vote.run.venue.warnings.push(error.message);
        }
    }
}

impl Vote {
    /// Adds, in memory alone, what the next server will record of a vote whose own server has gone.
    pub fn preview(&mut self, now_ms: i64) {
        self.take_in(now_ms);
        self.run.lines = self.ledger.lines();
    }

    /// Records each open attempt whose turn has ended, and what the time demands.
    fn take_in(&mut self, now_ms: i64) {
        let attempts = self.ledger.machine.attempts.clone();
        for (attempt, turn) in attempts.iter().zip(&self.run.turns) {
            if attempt.outcome == Outcome::Open && turn.ending.is_some() {
                // It is refused only if the vote has just ended, and then the answer is too late to count.
                let _ = self.ledger.finish(now_ms, &attempt.binding, turn);
            }
        }
        self.ledger.catch_up(now_ms);
    }
}
