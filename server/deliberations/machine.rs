//! The rules of a vote, as one pure function from ledger entries to state.
//!
//! The server and `verify` run the same code. An entry either reports something from outside, and is checked against
//! the state, or is one that the state demands, and must be exactly what [`Machine::due`] gives.

use super::{
    ballot::{Ballot, Binding},
    entry::{Action, AttemptEnd, Command, Event, Finish, Reason, State, Tally},
    policy::Policy,
};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub policy: Policy,
    pub state: State,
    pub reason: Option<Reason>,
    /// This is 1 at first, and rises with each resume.
    pub generation: u32,
    pub attempts: Vec<Attempt>,
    pub tallies: Vec<Tally>,
    pub commands: Vec<Command>,
    /// The terminal state that a command or a fault has requested. Open attempts are stopped before it is entered.
    requested_end: Option<(State, Reason)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub binding: Binding,
    pub round: usize,
    pub state: AttemptState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AttemptState {
    Open,
    /// The voter has answered, and its ballot is the next entry.
    Answered,
    /// The voter cast a valid ballot.
    Cast(Ballot),
    /// The voter answered, but the answer has no valid ballot.
    Inert,
    /// The voter's turn failed or was stopped.
    Absent,
    NotLaunched,
    /// A crash cut the attempt off. The action is what the owner has said to do about that.
    Indeterminate(Option<Action>),
}

pub struct TurnTime {
    /// How long the turn may run.
    pub limit: Duration,
    /// When the turn must be over, even if it had to wait for a slot.
    pub not_after_ms: i64,
}

impl Machine {
    pub fn begin(first: &Event) -> Result<Self, String> {
        let Event::RunPrepared { policy, receipt_sha256 } = first else { return Err("it is not the policy".into()) };
        policy.check().map_err(|error| format!("its policy is invalid. {}", error.message.trim_end_matches('.')))?;
        if *receipt_sha256 != policy.digest() {
            return Err("its policy does not match its digest".into());
        }

        let policy = (**policy).clone();
        Ok(Self {
            policy,
            state: State::Prepared,
            reason: None,
            generation: 1,
            attempts: Vec::new(),
            tallies: Vec::new(),
            commands: Vec::new(),
            requested_end: None,
        })
    }

    /// Advances the state by one entry. On an error, which says why the entry cannot come next, nothing changes.
    pub fn apply(&mut self, at_ms: i64, event: &Event) -> Result<(), String> {
        if self.state.is_terminal() {
            return Err(format!("the vote has ended, as {}", self.state));
        }
        let due = self.due(at_ms);
        if due.as_ref().is_some_and(|due| due != event) {
            return Err(format!("the entries before it call for {}", serde_json::json!(due)));
        }
        let is_ballot = matches!(event, Event::BallotAccepted { .. } | Event::BallotInert { .. });
        if !is_ballot && self.attempts_in_state(&AttemptState::Answered).next().is_some() {
            return Err("an answer before it has no ballot entry".into());
        }
        match event {
            Event::StateTransition { to, reason, .. } if due.is_some() => {
                self.state = *to;
                self.reason = Some(*reason);
            }
            Event::RoundTallied(tally) if due.is_some() => self.tallies.push(tally.clone()),
            Event::AttemptStarted { binding, round } if self.next_attempt().as_ref() == Some(event) => {
                self.attempts.push(Attempt { binding: binding.clone(), round: *round, state: AttemptState::Open });
            }
            Event::AttemptFinished { binding, finish } if due.is_some() || finish.status != AttemptEnd::Stopped => {
                let state = match finish.status {
                    AttemptEnd::Answered => AttemptState::Answered,
                    AttemptEnd::Failed | AttemptEnd::Stopped => AttemptState::Absent,
                    AttemptEnd::Indeterminate => AttemptState::Indeterminate(None),
                    AttemptEnd::NotLaunched => AttemptState::NotLaunched,
                };
                self.move_attempt(binding, &AttemptState::Open, state)?;
            }
            Event::BallotAccepted { binding, ballot } => {
                ballot.check(&self.policy)?;
                self.move_attempt(binding, &AttemptState::Answered, AttemptState::Cast(ballot.clone()))?;
            }
            Event::BallotInert { binding, .. } => {
                self.move_attempt(binding, &AttemptState::Answered, AttemptState::Inert)?
            }
            Event::HumanCommand(command) => self.execute(command)?,
            Event::RunFaulted { reason: reason @ (Reason::SnapshotDrift | Reason::AdapterError), .. }
                if self.state == State::Running =>
            {
                self.requested_end = Some((State::Failed, *reason));
            }
            _ => return Err("nothing before it calls for it".into()),
        }
        Ok(())
    }

    /// The entry that must come next at this time, if the rules leave no choice.
    pub fn due(&self, now_ms: i64) -> Option<Event> {
        if self.state.is_terminal() || self.attempts_in_state(&AttemptState::Answered).next().is_some() {
            return None;
        }
        let timed_out =
            if now_ms >= self.policy.deadline_unix_ms { Some((State::TimedOut, Reason::Deadline)) } else { None };
        let (to, reason) = match (self.requested_end.or(timed_out), self.open().next()) {
            (Some(_), Some(open)) => {
                return Some(Event::AttemptFinished {
                    binding: open.binding.clone(),
                    finish: Finish::from(AttemptEnd::Stopped),
                });
            }
            (Some(end), None) => end,
            (None, _) if self.state == State::Prepared => (State::Running, Reason::Started),
            (None, Some(_)) => return None,
            (None, None) if self.state == State::WaitingHuman || self.held().next().is_some() => return None,
            _ if self.candidate().is_some() && self.policy.require_human_approval => {
                (State::WaitingHuman, Reason::ApprovalRequired)
            }
            _ if self.candidate().is_some() => (State::Decided, Reason::Consensus),
            _ if self.next_attempt().is_some() => return None,
            _ if self.in_round(self.round()).next().is_some() => {
                return Some(Event::RoundTallied(self.tally(self.round())));
            }
            _ if self.round() > self.policy.rounds && self.unasked(self.policy.rounds).is_empty() => {
                (State::Unresolved, Reason::MaxRounds)
            }
            _ => (State::AttemptBudgetExhausted, Reason::AttemptBudget),
        };
        let decision_option = if to == State::Decided { self.candidate().map(String::from) } else { None };
        Some(Event::StateTransition { from: self.state, to, reason, decision_option })
    }

    /// The entry that starts the next attempt, if one may be made. If the budget cannot pay for a whole round, the
    /// first voters are asked, but only if they could still make the quorum.
    pub fn next_attempt(&self) -> Option<Event> {
        let round = self.round();
        let is_voting = self.state == State::Running && self.requested_end.is_none() && self.candidate().is_none();
        if !is_voting || round > self.policy.rounds || self.held().next().is_some() {
            return None;
        }
        let unasked = self.unasked(round);
        let remaining = self.policy.max_attempts - self.spent();
        let most_possible_votes =
            self.tally(round).votes.into_values().max().unwrap_or(0) + self.open().count() + remaining;
        if remaining < unasked.len() && (remaining == 0 || most_possible_votes < self.policy.quorum) {
            return None;
        }
        let voter = *unasked.first()?;
        let binding = Binding {
            seat_id: self.policy.seats[voter].agent.clone(),
            turn_id: format!("r{round}-t{}", self.turn_ordinal(round, voter)),
            attempt_id: format!("g{}-a{}", self.generation, self.attempts.len()),
        };
        Some(Event::AttemptStarted { binding, round })
    }

    /// Every attempt that would be started now, in order.
    pub fn upcoming_attempts(&self) -> Vec<Attempt> {
        let mut machine = self.clone();
        while let Some(Event::AttemptStarted { binding, round }) = machine.next_attempt() {
            machine.attempts.push(Attempt { binding, round, state: AttemptState::Open });
        }
        machine.attempts.split_off(self.attempts.len())
    }

    /// Whether an attempt has been started since the vote began or was last resumed.
    pub fn has_asked_in_this_generation(&self) -> bool {
        let prefix = format!("g{}-", self.generation);
        self.attempts.last().is_some_and(|attempt| attempt.binding.attempt_id.starts_with(&prefix))
    }

    /// Numbers a voter's turn across all rounds, from 0. `round` counts from 1, and `voter` is an index.
    pub fn turn_ordinal(&self, round: usize, voter: usize) -> usize {
        (round - 1) * self.policy.seats.len() + voter
    }

    fn move_attempt(&mut self, binding: &Binding, from: &AttemptState, to: AttemptState) -> Result<(), String> {
        let attempt = self.attempts.iter_mut().find(|it| it.binding == *binding && it.state == *from);
        attempt.ok_or("it is about no attempt that is waiting for it")?.state = to;
        Ok(())
    }

    fn execute(&mut self, command: &Command) -> Result<(), String> {
        if self.commands.iter().any(|earlier| earlier.command_id == command.command_id) {
            return Err("its command id has been used".into());
        }
        let is_waiting = self.state == State::WaitingHuman;
        let is_held = self.held().next().is_some();
        match command.action {
            Action::Approve if is_waiting => self.requested_end = Some((State::Decided, Reason::HumanApproved)),
            Action::Deny if is_waiting => self.requested_end = Some((State::Rejected, Reason::HumanDenied)),
            Action::Approve | Action::Deny => return Err("no option has reached the quorum".into()),
            Action::Cancel => {
                self.requested_end =
                    Some((State::Cancelled, if is_waiting { Reason::HumanCancel } else { Reason::Cancelled }));
            }
            _ if !self.is_stalled() => return Err("the vote was not interrupted".into()),
            Action::Resume if is_held => return Err("an attempt's spend is uncertain".into()),
            resume => {
                for attempt in &mut self.attempts {
                    if attempt.state == AttemptState::Indeterminate(None) {
                        attempt.state = AttemptState::Indeterminate(Some(resume));
                    }
                }
                self.generation += 1;
            }
        }
        self.commands.push(command.clone());
        Ok(())
    }

    /// The time limits for a turn that is queued now. They use at most 90% of the time until the deadline, so that the
    /// round can still be counted. The owner's approval, if required, gets the same share as a round.
    pub fn turn_time(&self, round: usize, now_ms: i64) -> TurnTime {
        let policy = &self.policy;
        let remaining = Duration::from_millis((policy.deadline_unix_ms - now_ms).max(1) as u64).mul_f64(0.9);
        let affordable = (policy.max_attempts - self.spent() + self.open().count()).div_ceil(policy.seats.len());
        let rounds = affordable.clamp(1, policy.rounds + 1 - round) as u32;
        let approval = u32::from(policy.require_human_approval);
        let share = remaining / (rounds + approval);
        let cut_off = remaining / (1 + approval);
        TurnTime {
            limit: policy.seat_timeout_ms.map_or(share, |ms| Duration::from_millis(ms as u64)).min(cut_off),
            not_after_ms: now_ms + cut_off.as_millis() as i64,
        }
    }

    /// The round that is being voted on, or would be next.
    pub fn round(&self) -> usize {
        self.tallies.len() + 1
    }

    pub fn in_round(&self, round: usize) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(move |attempt| attempt.round == round)
    }

    /// The ballots of a round, as pairs of the voter's name and its ballot.
    pub fn ballots(&self, round: usize) -> impl Iterator<Item = (&str, &Ballot)> {
        self.in_round(round).filter_map(|attempt| match &attempt.state {
            AttemptState::Cast(ballot) => Some((&*attempt.binding.seat_id, ballot)),
            _ => None,
        })
    }

    /// Counts a round. Only its own ballots count.
    pub fn tally(&self, round: usize) -> Tally {
        let count =
            |id: &String| self.ballots(round).filter(|(_, ballot)| ballot.option_id.as_ref() == Some(id)).count();
        let votes: Vec<_> = self.policy.options.iter().map(|option| (option.id.clone(), count(&option.id))).collect();
        let mut at_quorum = votes.iter().filter(|(_, votes)| *votes >= self.policy.quorum).map(|(id, _)| id.clone());
        let first = at_quorum.next();
        let winner = if at_quorum.next().is_none() { first } else { None };
        Tally { round, votes: votes.into_iter().collect(), winner }
    }

    /// The voters that a round has yet to ask, as indices into the policy's seats.
    fn unasked(&self, round: usize) -> Vec<usize> {
        let uncounted = [AttemptState::NotLaunched, AttemptState::Indeterminate(Some(Action::RetryIndeterminate))];
        let was_asked =
            |voter: &str| self.in_round(round).any(|it| it.binding.seat_id == voter && !uncounted.contains(&it.state));
        (0..self.policy.seats.len()).filter(|index| !was_asked(&self.policy.seats[*index].agent)).collect()
    }

    fn attempts_in_state<'a>(&'a self, state: &'a AttemptState) -> impl Iterator<Item = &'a Attempt> {
        self.attempts.iter().filter(move |attempt| attempt.state == *state)
    }

    /// The attempts that have started and not yet finished.
    pub fn open(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts_in_state(&AttemptState::Open)
    }

    /// The attempts that a crash cut off, which hold up the vote until the owner chooses to retry or skip them.
    pub fn held(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts_in_state(&AttemptState::Indeterminate(None))
    }

    /// How many attempts a crash has cut off, including those that the owner has since retried or skipped.
    pub fn indeterminate(&self) -> usize {
        self.attempts.iter().filter(|attempt| matches!(attempt.state, AttemptState::Indeterminate(_))).count()
    }

    /// How much of the attempt budget is used.
    pub fn spent(&self) -> usize {
        self.attempts.len() - self.attempts_in_state(&AttemptState::NotLaunched).count()
    }

    /// Whether the vote is running while nobody is voting, so that it needs a resume.
    pub fn is_stalled(&self) -> bool {
        self.state == State::Running && self.open().next().is_none()
    }

    /// The option that reached the quorum in the last counted round. It may still need the owner's approval.
    pub fn candidate(&self) -> Option<&str> {
        self.tallies.last()?.winner.as_deref()
    }

    pub fn decision(&self) -> Option<&str> {
        if self.state == State::Decided { self.candidate() } else { None }
    }
}
