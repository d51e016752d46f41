//! The rules of a vote, as one pure function from ledger entries to state.
//!
//! The server and `verify` run the same code. An entry either reports something from outside, and is checked against
//! the state, or is one that the state demands, and must be exactly what [`Machine::due`] gives.

use super::{
    ballot::{Ballot, Binding},
    entry::{Action, Command, Event, Finish, Reason, State, Status, Tally},
    policy::Policy,
};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub policy: Policy,
    pub state: State,
    pub reason: Option<Reason>,
    /// 1, and one more for each resume.
    pub generation: u32,
    pub attempts: Vec<Attempt>,
    pub tallies: Vec<Tally>,
    pub commands: Vec<Command>,
    /// The end that a command or a fault has called for.
    ordered: Option<(State, Reason)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub binding: Binding,
    pub round: usize,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Open,
    /// Its ballot is the next entry.
    Answered,
    Cast(Ballot),
    Inert,
    Absent,
    NotLaunched,
    /// With what the owner has said to do about it.
    Indeterminate(Option<Action>),
}

impl Machine {
    pub fn begin(first: &Event) -> Result<Self, String> {
        let Event::RunPrepared { policy, receipt_sha256 } = first else { return Err("it is not the policy".into()) };
        policy.check().map_err(|error| format!("its policy is invalid. {}", error.message.trim_end_matches('.')))?;
        if *receipt_sha256 != policy.digest() {
            return Err("its policy does not match its digest".into());
        }
        let (attempts, tallies, commands) = Default::default();
        let policy = (**policy).clone();
        Ok(Self {
            policy,
            state: State::Prepared,
            reason: None,
            generation: 1,
            attempts,
            tallies,
            commands,
            ordered: None,
        })
    }

    /// The error says why the entry cannot come next, and then nothing has changed.
    pub fn apply(&mut self, at_ms: i64, event: &Event) -> Result<(), String> {
        if self.state.is_terminal() {
            return Err(format!("the vote has ended, as {}", self.state));
        }
        let due = self.due(at_ms);
        if due.as_ref().is_some_and(|due| due != event) {
            return Err(format!("the entries before it call for {}", serde_json::json!(due)));
        }
        let is_ballot = matches!(event, Event::BallotAccepted { .. } | Event::BallotInert { .. });
        if !is_ballot && self.with(&Outcome::Answered).next().is_some() {
            return Err("an answer before it has no ballot entry".into());
        }
        match event {
            Event::StateTransition { to, reason, .. } if due.is_some() => {
                (self.state, self.reason) = (*to, Some(*reason))
            }
            Event::RoundTallied(tally) if due.is_some() => self.tallies.push(tally.clone()),
            Event::AttemptStarted { binding, round } if self.next_attempt().as_ref() == Some(event) => {
                self.attempts.push(Attempt { binding: binding.clone(), round: *round, outcome: Outcome::Open });
            }
            Event::AttemptFinished { binding, finish } if due.is_some() || finish.status != Status::Stopped => {
                let outcome = match finish.status {
                    Status::Answered => Outcome::Answered,
                    Status::Failed | Status::Stopped => Outcome::Absent,
                    Status::Indeterminate => Outcome::Indeterminate(None),
                    Status::NotLaunched => Outcome::NotLaunched,
                };
                self.settle(binding, &Outcome::Open, outcome)?;
            }
            Event::BallotAccepted { binding, ballot } => {
                ballot.check(&self.policy)?;
                self.settle(binding, &Outcome::Answered, Outcome::Cast(ballot.clone()))?;
            }
            Event::BallotInert { binding, .. } => self.settle(binding, &Outcome::Answered, Outcome::Inert)?,
            Event::HumanCommand(command) => self.execute(command)?,
            Event::RunFaulted { reason: reason @ (Reason::SnapshotDrift | Reason::AdapterError), .. }
                if self.state == State::Running =>
            {
                self.ordered = Some((State::Failed, *reason));
            }
            _ => return Err("nothing before it calls for it".into()),
        }
        Ok(())
    }

    /// The entry that must come next at this time, if the rules leave no choice.
    pub fn due(&self, now_ms: i64) -> Option<Event> {
        if self.state.is_terminal() || self.with(&Outcome::Answered).next().is_some() {
            return None;
        }
        let late = (now_ms >= self.policy.deadline_unix_ms).then_some((State::TimedOut, Reason::Deadline));
        let (to, reason) = match (self.ordered.or(late), self.open().next()) {
            (Some(_), Some(open)) => {
                return Some(Event::AttemptFinished {
                    binding: open.binding.clone(),
                    finish: Finish::from(Status::Stopped),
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
        let decision_option = self.candidate().filter(|_| to == State::Decided).map(String::from);
        Some(Event::StateTransition { from: self.state, to, reason, decision_option })
    }

    /// The start of the next attempt that may be made. A budget that is short of a round goes to the first seats, but
    /// only if they could still make the quorum.
    pub fn next_attempt(&self) -> Option<Event> {
        let round = self.round();
        let is_voting = self.state == State::Running && self.ordered.is_none() && self.candidate().is_none();
        if !is_voting || round > self.policy.rounds || self.held().next().is_some() {
            return None;
        }
        let (unasked, left) = (self.unasked(round), self.policy.max_attempts - self.spent());
        let best = self.tally(round).votes.into_values().max().unwrap_or(0) + self.open().count() + left;
        let seat = *unasked.first().filter(|_| left >= unasked.len() || (left > 0 && best >= self.policy.quorum))?;
        let binding = Binding {
            seat_id: self.policy.seats[seat].agent.clone(),
            turn_id: format!("r{round}-t{}", self.turn_ordinal(round, seat)),
            attempt_id: format!("g{}-a{}", self.generation, self.attempts.len()),
        };
        Some(Event::AttemptStarted { binding, round })
    }

    pub fn turn_ordinal(&self, round: usize, seat: usize) -> usize {
        (round - 1) * self.policy.seats.len() + seat
    }

    fn settle(&mut self, binding: &Binding, from: &Outcome, to: Outcome) -> Result<(), String> {
        let attempt = self.attempts.iter_mut().find(|it| it.binding == *binding && it.outcome == *from);
        attempt.map(|attempt| attempt.outcome = to).ok_or("it is about no attempt that is waiting for it".into())
    }

    fn execute(&mut self, command: &Command) -> Result<(), String> {
        if self.commands.iter().any(|earlier| earlier.command_id == command.command_id) {
            return Err("its command id has been used".into());
        }
        let (is_waiting, is_held) = (self.state == State::WaitingHuman, self.held().next().is_some());
        match command.action {
            Action::Approve if is_waiting => self.ordered = Some((State::Decided, Reason::HumanApproved)),
            Action::Deny if is_waiting => self.ordered = Some((State::Rejected, Reason::HumanDenied)),
            Action::Approve | Action::Deny => return Err("no option has reached the quorum".into()),
            Action::Cancel => {
                self.ordered =
                    Some((State::Cancelled, if is_waiting { Reason::HumanCancel } else { Reason::Cancelled }));
            }
            _ if !self.is_stalled() => return Err("the vote was not interrupted".into()),
            Action::Resume if is_held => return Err("an attempt's spend is uncertain".into()),
            resume => {
                let held = self.attempts.iter_mut().filter(|it| it.outcome == Outcome::Indeterminate(None));
                held.for_each(|attempt| attempt.outcome = Outcome::Indeterminate(Some(resume)));
                self.generation += 1;
            }
        }
        self.commands.push(command.clone());
        Ok(())
    }

    /// For a turn that is queued now: how long it may run, and how soon it must be over even if it had to wait. Both stop
    /// short of the deadline, so that the round is counted and can be approved.
    pub fn seat_time(&self, round: usize, now_ms: i64) -> (Duration, Duration) {
        let policy = &self.policy;
        let left = Duration::from_millis((policy.deadline_unix_ms - now_ms).max(1) as u64).mul_f64(0.9);
        let affordable = (policy.max_attempts - self.spent() + self.open().count()).div_ceil(policy.seats.len());
        let (rounds, approval) =
            (affordable.clamp(1, policy.rounds + 1 - round) as u32, u32::from(policy.require_human_approval));
        let (share, cut_off) = (left / (rounds + approval), left / (1 + approval));
        (policy.seat_timeout_ms.map_or(share, |ms| Duration::from_millis(ms as u64)).min(cut_off), cut_off)
    }

    /// The one that is being voted on, or would be next.
    pub fn round(&self) -> usize {
        self.tallies.len() + 1
    }

    pub fn in_round(&self, round: usize) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(move |attempt| attempt.round == round)
    }

    /// Each with its seat.
    pub fn ballots(&self, round: usize) -> impl Iterator<Item = (&str, &Ballot)> {
        self.in_round(round).filter_map(|attempt| match &attempt.outcome {
            Outcome::Cast(ballot) => Some((&*attempt.binding.seat_id, ballot)),
            _ => None,
        })
    }

    /// Only the round's own ballots count.
    pub fn tally(&self, round: usize) -> Tally {
        let count =
            |id: &String| self.ballots(round).filter(|(_, ballot)| ballot.option_id.as_ref() == Some(id)).count();
        let votes: Vec<_> = self.policy.options.iter().map(|option| (option.id.clone(), count(&option.id))).collect();
        let mut at_quorum = votes.iter().filter(|(_, votes)| *votes >= self.policy.quorum).map(|(id, _)| id.clone());
        let winner = at_quorum.next().filter(|_| at_quorum.next().is_none());
        Tally { round, votes: votes.into_iter().collect(), winner }
    }

    /// By their places in the policy.
    fn unasked(&self, round: usize) -> Vec<usize> {
        let void = [Outcome::NotLaunched, Outcome::Indeterminate(Some(Action::RetryIndeterminate))];
        let was_asked =
            |seat: &str| self.in_round(round).any(|it| it.binding.seat_id == seat && !void.contains(&it.outcome));
        (0..self.policy.seats.len()).filter(|index| !was_asked(&self.policy.seats[*index].agent)).collect()
    }

    fn with<'a>(&'a self, outcome: &'a Outcome) -> impl Iterator<Item = &'a Attempt> {
        self.attempts.iter().filter(move |attempt| attempt.outcome == *outcome)
    }

    pub fn open(&self) -> impl Iterator<Item = &Attempt> {
        self.with(&Outcome::Open)
    }

    /// The attempts that were cut off, and that the owner has not yet ruled on.
    pub fn held(&self) -> impl Iterator<Item = &Attempt> {
        self.with(&Outcome::Indeterminate(None))
    }

    pub fn indeterminate(&self) -> usize {
        self.attempts.iter().filter(|attempt| matches!(attempt.outcome, Outcome::Indeterminate(_))).count()
    }

    /// How much of the attempt budget is used.
    pub fn spent(&self) -> usize {
        self.attempts.len() - self.with(&Outcome::NotLaunched).count()
    }

    /// It is running, yet nobody is voting: it lost its server, and needs a resume.
    pub fn is_stalled(&self) -> bool {
        self.state == State::Running && self.open().next().is_none()
    }

    pub fn candidate(&self) -> Option<&str> {
        self.tallies.last()?.winner.as_deref()
    }

    pub fn decision(&self) -> Option<&str> {
        self.candidate().filter(|_| self.state == State::Decided)
    }
}
