//! The task that runs one subagent. It waits until the session is under its limit of running subagents, launches a job,
//! relays mail and approval requests, and reports the result.

use super::{
    has_capacity,
    model::{Notes, State, Subagent},
};
use crate::{
    bridge::{Bridge, Member, envelope, inbox, lock, portions::Channel},
    jobs::{
        Dispatch, JobSource, Origin, ResumedJob,
        model::{Checkout, Delegated, Job},
    },
    mail::model::Letter,
    model::{Error, ErrorKind, Result, id::TurnId, turn::TurnState},
    runtime,
    store::{Db, Tx},
};
use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

const CONTINUE_PROMPT: &str = "Go on where you stopped, and finish the task.";
const RESUMED_NOTE: &str = "The owner resumed it. This is its report on that turn.";

impl Bridge {
    /// Starts the task of a subagent that has just been stored as active. Unless the subagent is queued, this returns
    /// once its job is launched or refused.
    pub(super) async fn start_driver(self: &Arc<Self>, subagent: &Subagent, member: Member) -> Result<Option<TurnId>> {
        let stop = CancellationToken::new();
        let (launched_sender, launch_result) = oneshot::channel();
        lock(&self.stops).insert(subagent.name.clone(), stop.clone());
        let bridge = self.clone();
        let name = subagent.name.clone();
        let launched_sender = match subagent.state {
            State::Running => Some(launched_sender),
            _ => {
                drop(launched_sender);
                None
            }
        };
        Self::in_background("report on a subagent", async move {
            let driven = bridge.drive(&name, &member, &stop, launched_sender).await;
            lock(&bridge.stops).retain(|_, other| *other != stop);
            driven
        });
        launch_result.await.ok().transpose()
    }

    /// Takes over a job that the owner has started for a subagent that is stored as running.
    pub(super) fn follow_resumed(self: &Arc<Self>, name: String, job: Job, owner: Member) {
        let stop = CancellationToken::new();
        lock(&self.stops).insert(name.clone(), stop.clone());
        let bridge = self.clone();
        Self::in_background("report on a subagent", async move {
            let driven = async {
                let job = bridge.follow(&name, job, &stop).await?;
                let report = || bridge.report(&name, &job, &owner.env, !stop.is_cancelled(), Some(RESUMED_NOTE));
                if bridge.runs.deliver(report).await? { bridge.drive(&name, &owner, &stop, None).await } else { Ok(()) }
            };
            let driven = driven.await;
            lock(&bridge.stops).retain(|_, other| *other != stop);
            driven
        });
    }

    /// Runs the subagent's jobs one after another, until a report ends it. `launched_sender` is told how the first
    /// launch went.
    async fn drive(
        &self,
        name: &str,
        member: &Member,
        stop: &CancellationToken,
        mut launched_sender: Option<oneshot::Sender<Result<TurnId>>>,
    ) -> Result<()> {
        loop {
            let launched = async {
                let admission = stop.run_until_cancelled(self.wait_for_capacity(name, member.settings.max_jobs));
                match admission.await {
                    Some(admitted) if !stop.is_cancelled() => admitted?,
                    _ => return Err(runtime::cancelled()),
                }
                self.launch(name, member).await
            };
            let job = match (launched.await, launched_sender.take()) {
                (Ok(job), launched_sender) => {
                    if let Some(sender) = launched_sender {
                        let _ = sender.send(Ok(job.id.clone()));
                    }
                    job
                }
                (Err(error), launched_sender) => {
                    self.runs.deliver(|| self.report_refusal(name, &error, launched_sender.is_none())).await?;
                    if let Some(sender) = launched_sender {
                        let _ = sender.send(Err(error));
                    }
                    return Ok(());
                }
            };
            let job = self.follow(name, job, stop).await?;
            if !self.runs.deliver(|| self.report(name, &job, &member.env, !stop.is_cancelled(), None)).await? {
                return Ok(());
            }
        }
    }

    /// Waits until the subagent may run, and marks it as running. A session's queued subagents start in the order that
    /// they came.
    async fn wait_for_capacity(&self, name: &str, limit: usize) -> Result<()> {
        let name = name.to_owned();
        let is_next = move |db: &Db| {
            let own = db.subagent(&name)?;
            let first = db
                .active_subagents()?
                .into_iter()
                .find(|subagent| subagent.root == own.root && subagent.state == State::Queued);
            let may_run = own.state == State::Running
                || first.is_some_and(|subagent| subagent.name == name) && has_capacity(db, &own.root, limit)?;
            Ok(may_run.then_some(own))
        };
        while self.store.wait_for(is_next.clone()).await?.state != State::Running {
            let is_next = is_next.clone();
            let take = move |tx: &Tx| {
                is_next(tx)?
                    .map(|subagent| tx.save_subagent(&Subagent { state: State::Running, ..subagent }))
                    .transpose()
            };
            self.store.write(take).await?;
        }
        Ok(())
    }

    /// Fails if the subagent's next launch would be refused. `prompt` is empty if it is not known yet.
    pub(super) fn validate(&self, member: &Member, subagent: &Subagent, prompt: String) -> Result<()> {
        let spec = subagent.spec.clone();
        let dispatch = Dispatch { spec, prompt, env: member.env.clone() };
        let origin = origin_of(member, subagent);
        if dispatch.prompt.is_empty() {
            dispatch.validate(origin, &self.home)?;
        } else {
            dispatch.resolve(origin, &self.home)?;
        }
        Ok(())
    }

    /// Launches the subagent's next job, with its unread mail in the prompt. A later job continues the vendor session
    /// and the worktree of the one before.
    async fn launch(&self, name: &str, member: &Member) -> Result<Job> {
        let key = name.to_owned();
        let read = move |db: &Db| {
            let earlier = db.latest_job_of(&key)?.map(|id| Ok::<_, Error>((db.job(id.as_str())?, db.prompt_of(&id)?)));
            Ok((db.subagent(&key)?, earlier.transpose()?))
        };
        let (mut subagent, earlier) = self.store.read(read).await?;
        let mut parts = Vec::from_iter(subagent.prompt.clone());
        if let Some((job, prompt)) = &earlier {
            if job.session().is_none() && job.turn().state() == TurnState::Success {
                return Err(Error::new(ErrorKind::SessionNotFound, "Its backend gave no session to continue."));
            }
            // If the earlier job has no vendor session, the model never saw its prompt, so that is sent again.
            parts = Vec::from_iter(job.session().is_none().then(|| prompt.clone()));
            subagent.spec.resume = job.session().map(String::from).or(job.spec.resume.clone());
            subagent.spec.worktree = job.worktree.as_ref().map(|worktree| Checkout::Existing(worktree.id.clone()));
        }
        let letters = self.take(name, /* with_quiet */ false, usize::MAX, Channel::Unlimited, |_| true).await?;
        if !letters.is_empty() {
            parts.push(envelope::batch(&letters, &self.superiors(&subagent)));
        }
        let prompt = if parts.is_empty() { CONTINUE_PROMPT.into() } else { parts.join("\n\n") };
        let mut origin = origin_of(member, &subagent);
        if let Some((job, _)) = earlier
            && job.resumed_by.is_none()
        {
            origin.resumes = Some(ResumedJob { id: job.id, request_key: None });
        }
        let launched =
            self.jobs.launch(Dispatch { spec: subagent.spec, prompt, env: member.env.clone() }, origin).await;
        self.finish_offer(name, letters, launched.is_ok()).await?;
        launched
    }

    /// Waits for the job to end. Meanwhile it relays mail and approval requests, and cancels the job if `stop` fires.
    async fn follow(&self, name: &str, job: Job, stop: &CancellationToken) -> Result<Job> {
        let pass_on_stop = async {
            stop.cancelled().await;
            // The error is ignored, because the job stops even if the cancellation cannot be stored.
            let _ = self.jobs.cancel(&job, None).await;
            std::future::pending().await
        };
        tokio::select! {
            ended = self.jobs.wait(job.id.to_string()) => ended,
            never = pass_on_stop => never,
            never = self.relay(name) => match never {},
        }
    }

    async fn relay(&self, name: &str) -> Infallible {
        let mut changes = self.store.changes();
        let mut mailed = HashSet::new();
        loop {
            changes.mark_unchanged();
            let relayed = self.pass_on_requests(name, &mut mailed).await.and(self.pass_on_mail(name).await);
            relayed.unwrap_or_else(|error| tracing::error!(name, "could not relay for a subagent: {error}"));
            // No journal event says that a turn has begun to accept steering, so this also polls.
            let _ = tokio::time::timeout(Duration::from_secs(1), changes.changed()).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Steers the running turn with its unread mail, except mail that one of its blocked calls is waiting for.
    async fn pass_on_mail(&self, name: &str) -> Result<()> {
        let Some(live) = self.turn_of(name) else { return Ok(()) };
        let blocked = self.blocking_filters(name);
        let is_unreserved = move |letter: &Letter| !blocked.iter().any(|wait| wait.admits(&letter.mail));
        let key = name.to_owned();
        let letters = self.take(name, /* with_quiet */ false, inbox::BATCH, Channel::Unlimited, is_unreserved).await?;
        if letters.is_empty() {
            return Ok(());
        }
        let superiors = self.superiors(&self.store.read(move |db| db.subagent(&key)).await?);
        let arrived = live.steer(envelope::batch(&letters, &superiors)).await;
        self.finish_offer(name, letters, arrived).await
    }

    /// Marks offered mail as read if it `arrived`, and otherwise takes the offer back.
    async fn finish_offer(&self, name: &str, letters: Vec<Letter>, arrived: bool) -> Result<()> {
        let name = name.to_owned();
        let finish = move |tx: &Tx| {
            if arrived { tx.mark_read(&name, &inbox::ids(&letters)) } else { tx.take_back(&name, &letters) }
        };
        self.store.write_unsynced(finish).await
    }
}

fn origin_of(member: &Member, subagent: &Subagent) -> Origin {
    let Subagent { name, tier, notes, send_to, .. } = subagent;
    let mut system_suffix = format!(
        "You are {name}, a subagent of another agent, your supervisor. Your final answer is your report to it. If you \
         have Convene's tools and are blocked, `send` to `parent` with `message_kind: question`."
    );
    system_suffix += match notes {
        Notes::None => " Send no status notes.",
        Notes::Milestones => " At each milestone, call `report_progress` and send a note.",
        Notes::Blockers => " Send a note whenever something holds you up.",
    };
    if !send_to.is_empty() {
        system_suffix += &format!(" You may also write to {}.", send_to.join(", "));
    }
    if !member.settings.resource_slots.is_empty() {
        let names: Vec<&str> = member.settings.resource_slots.keys().map(String::as_str).collect();
        system_suffix += &format!(
            " Before you use {}, run `convene slot acquire NAME`; `release` it afterwards.",
            names.join(" or ")
        );
    }
    let source = JobSource::Subagent(Delegated { name: name.clone(), tier: *tier, system_suffix });
    Origin { title: Some(subagent.title.clone()), ..Origin::unattended(source, member.live()) }
}
