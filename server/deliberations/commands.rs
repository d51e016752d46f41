//! Opens a vote, and carries out the commands that can be given to one.

use super::{
    Deliberations, Vote, VoteRequest,
    drive::Run,
    entry::{Action, Command, Event, Reason, State},
    policy::{self, Policy},
    request,
};
use crate::{
    host::{files, git},
    model::{Error, ErrorKind, Result, id, now_ms, text},
    runtime::Caller,
    store::Tx,
};
use std::sync::Arc;

impl Deliberations {
    /// Also says whether the vote is new, and not one that the same request began before.
    pub async fn open(self: &Arc<Self>, motion: VoteRequest, caller: Caller) -> Result<(Vote, bool)> {
        if let Some(job) = &caller.job {
            motion.venue.out.iter().chain(&motion.runs_dir).try_for_each(|path| job.may_write_in(path))?;
            motion.venue.agents_dir.iter().try_for_each(|folder| job.may_use_agents_in(folder))?;
        }
        let (mut vote, panelists) =
            motion.prepare(caller.initiator(motion.host.as_deref()), &caller.env, &self.home)?;
        caller.job.iter().try_for_each(|job| panelists.iter().try_for_each(|it| job.may_grant(it.card().tier)))?;
        vote.run.venue.run_dir.parent().map(|folder| files::writable_folder(folder, "run folder")).transpose()?;
        vote.run.lines = vote.ledger.lines();

        let mut run = self.desks.take(&vote.run.id).await;
        let (new, project) = (vote.clone(), git::project(&vote.run.venue.cwd));
        let store = move |tx: &Tx| {
            let key = motion.request_key.as_deref();
            if let Some(earlier) = key.map(|key| tx.deliberation_sent_with(&project.id, key)).transpose()?.flatten() {
                return Vote::read(earlier).map(Some);
            }
            if tx.deliberation(&new.run.id).is_ok() {
                return Err(Error::conflict(format!("That acceptance was for one vote, which is {}.", new.run.id)));
            }
            tx.create_deliberation(&new.run, &project, key)?;
            tx.extend_deliberation(&new.run, new.activity(), None).map(|()| None)
        };
        match self.store.write(store).await? {
            Some(earlier) if asks_the_same(&earlier, &vote) => Ok((earlier, false)),
            Some(earlier) => {
                Err(Error::conflict(format!("That command id began {}, under another policy.", earlier.run.id)))
            }
            None => {
                *run = Some(Run { panelists, env: caller.env, parent: caller.job, turns_before: 0 });
                self.keep_time(&vote);
                Ok((self.advance(vote, &mut run).await?, true))
            }
        }
    }

    /// Also says whether the command changed anything. An agent may only cancel, and only a live vote that it began.
    pub async fn command(
        self: &Arc<Self>,
        id: &str,
        action: Action,
        command_id: Option<String>,
        caller: Caller,
    ) -> Result<(Vote, bool)> {
        let mut run = self.desks.take(id).await;
        let began_it =
            |job: &Arc<_>| run.as_ref().and_then(|run| run.parent.as_ref()).is_some_and(|it| Arc::ptr_eq(it, job));
        if caller.job.as_ref().is_some_and(|job| action != Action::Cancel || !began_it(job)) {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "An agent can only cancel a live vote that it began. The rest is the owner's.",
            ));
        }
        let command_id = command_id.unwrap_or_else(id::random_hex::<8>);
        policy::check_command_id(&command_id)?;
        let mut vote = self.advance(self.load(id.to_owned()).await?, &mut run).await?;
        let machine = &vote.ledger.machine;
        if let Some(earlier) = machine.commands.iter().find(|earlier| earlier.command_id == command_id) {
            return match earlier.action == action {
                true => Ok((vote, false)),
                false => Err(Error::conflict(format!("The command id `{command_id}` was used to {}.", earlier.action))),
            };
        }
        let is_done = match action {
            Action::Approve => machine.reason == Some(Reason::HumanApproved),
            Action::Deny => machine.state == State::Rejected,
            Action::Cancel => machine.state == State::Cancelled,
            _ => !machine.is_stalled(),
        };
        if is_done {
            return Ok((vote, false));
        }
        if let Some(error) = vote.uncertain_spend().filter(|_| action == Action::Resume) {
            return Err(error);
        }

        let command = Command { action, command_id, actor: caller.author().name().to_owned() };
        let recorded = vote.ledger.record(now_ms(), Event::HumanCommand(command));
        recorded.map_err(|why| Error::conflict(format!("There is nothing to {action}: {why}.")))?;
        // Nothing is stored yet, so a seat that has changed refuses the resume and leaves the vote as it was.
        if vote.ledger.machine.next_attempt().is_some() {
            *run = Some(self.reseat(&vote, &caller)?);
        }
        Ok((self.advance(vote, &mut run).await?, true))
    }

    /// Brings the ledger up to date with what is stored, and calls nobody.
    pub async fn recover(self: &Arc<Self>, id: &str) -> Result<Vote> {
        let mut run = self.desks.take(id).await;
        self.advance(self.load(id.to_owned()).await?, &mut run).await
    }

    fn reseat(&self, vote: &Vote, caller: &Caller) -> Result<Run> {
        let policy = &vote.ledger.machine.policy;
        let panelists = request::seat(&policy.seat_ids(), policy, &vote.run.venue, &caller.env, &self.home)?;
        match panelists.iter().map(|panelist| panelist.card()).zip(&policy.seats).find(|(now, then)| now != *then) {
            Some((now, then)) => Err(Error::new(
                ErrorKind::SnapshotDrift,
                format!(
                    "`{}` is not the seat in the policy, {} with the definition {}.",
                    now.agent,
                    then.line(),
                    text::head(&then.definition_sha256, 8)
                ),
            )
            .hint("Restore its file, and resume with the PATH and the variables that the vote began with.")),
            None => Ok(Run { panelists, env: caller.env.clone(), parent: None, turns_before: vote.run.turns.len() }),
        }
    }
}

fn asks_the_same(earlier: &Vote, later: &Vote) -> bool {
    let timeless = |vote: &Vote| {
        let policy = vote.ledger.machine.policy.clone();
        let expiry = policy.context.as_ref().and_then(|it| Some(it.acceptance.as_ref()?.expires_at_unix_ms));
        let deadline_unix_ms = expiry.unwrap_or(policy.deadline_unix_ms - vote.run.created_ms);
        Policy { run_id: String::new(), decision_id: String::new(), deadline_unix_ms, ..policy }
    };
    timeless(earlier) == timeless(later)
}
