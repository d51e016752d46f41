//! Applies a command to a vote: an approval, a denial, a cancel or a resume.

use super::{
    Vote, VoteWorkflow,
    entry::{Action, Command, Event, Reason, State},
    policy,
    request::Voters,
};
use crate::{
    host::Home,
    model::{Error, ErrorKind, Result, id, now_ms},
    runs::{Applied, Handled, Runs},
    runtime::Caller,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
pub struct VoteCommand {
    pub action: Action,
    /// An idempotency key: a second command with the same id changes nothing.
    pub command_id: Option<String>,
}

impl VoteCommand {
    /// Checks the caller's authority, and applies the command. An agent may only cancel a live vote that it began.
    pub async fn send(self, runs: &Arc<Runs>, vote: &id::RunId, caller: Caller) -> Result<Handled<VoteWorkflow>> {
        if let Some(agent) = &caller.job {
            if self.action != Action::Cancel {
                return Err(owner_only_error());
            }
            runs.check_cancel::<VoteWorkflow>(vote, agent).await?;
        }
        runs.command(vote, self, caller).await
    }

    pub(super) fn apply(self, vote: &mut Vote, caller: &Caller, home: &Home) -> Result<Applied<VoteWorkflow>> {
        let action = self.action;
        let command_id = self.command_id.unwrap_or_else(id::random_hex::<8>);
        policy::check_command_id(&command_id)?;
        let machine = vote.machine();
        if let Some(earlier) = machine.commands.iter().find(|earlier| earlier.command_id == command_id) {
            if earlier.action == action {
                return Ok(Applied::Unchanged);
            }
            return Err(Error::conflict(format!("The command id `{command_id}` was used to {}.", earlier.action)));
        }
        let is_already_satisfied = match action {
            Action::Approve => machine.reason == Some(Reason::HumanApproved),
            Action::Deny => machine.state == State::Rejected,
            Action::Cancel => machine.state == State::Cancelled,
            Action::Resume | Action::RetryIndeterminate | Action::SkipIndeterminate => !machine.is_stalled(),
        };
        if is_already_satisfied {
            return Ok(Applied::Unchanged);
        }
        if action == Action::Resume
            && let Some(refusal) = vote.uncertain_spend()
        {
            return Err(refusal);
        }

        let command = Command { action, command_id, actor: caller.author().name().to_owned() };
        let recorded = vote.data.ledger.record(now_ms(), Event::HumanCommand(command));
        recorded.map_err(|why| Error::conflict(format!("There is nothing to {action}: {why}.")))?;
        vote.resume();
        if vote.machine().next_attempt().is_none() {
            return Ok(Applied::Changed);
        }
        // Nothing is stored yet, so a voter that has changed refuses the resume and leaves the vote as it was.
        Ok(Applied::Continued(Voters::as_in_policy(vote, &caller.env, home)?))
    }
}

pub(super) fn owner_only_error() -> Error {
    Error::new(ErrorKind::Forbidden, "An agent can only cancel a live vote that it began. The rest is the owner's.")
}
