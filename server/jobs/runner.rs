//! Takes a job through its turns: a gate, the work, any retries, and any corrections.

use super::{
    Jobs,
    evidence::{Activity, GitSnapshot},
    fallback, gate,
    launch::RequestHash,
    lock,
    model::{Checkout, Job, Role},
    next,
    observations::Fallback,
    prepare::Prepared,
    results::Claim,
    schema,
};
use crate::{
    host::git,
    model::{
        Error, ErrorKind, Result, Tier,
        turn::{Turn, TurnState},
    },
    operator::telemetry::Spool,
    runtime::{Agent, Ask, QueuedTurn, ResolvedAgent, TurnHandle, TurnSetup},
    store::Tx,
};
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

pub struct JobRunner {
    pub jobs: Arc<Jobs>,
    pub job: Job,
    pub prepared: Prepared,
    pub parent: Option<Arc<TurnHandle>>,
    pub stop: CancellationToken,
    pub before: GitSnapshot,
    pub hash: RequestHash,
    pub claim: Option<Arc<Claim>>,
}

impl JobRunner {
    /// One ticket or another is held throughout, so that a server that is stopping waits for the job to be closed.
    pub async fn run(mut self, mut queued: QueuedTurn) {
        let ask = self.pass_gate().await.map(|()| self.ask(self.prepared.prompt.clone(), self.job.spec.resume.clone()));
        self.job.first = self.take_turn(&queued, &self.prepared.resolved, ask, Duration::ZERO).await;

        let mut tried = Vec::new();
        while !self.stop.is_cancelled() {
            self.job.findings.parse = schema::fit(&self.job);
            let route = fallback::route(&self.job.spec, &self.prepared.agent, &self.prepared.setup, self.job.turn());
            let Some(role) = next::turn(&self.job, &tried, route.is_some()) else { break };
            let pause = if role == Role::Retry { next::pause(tried.len()) } else { Duration::ZERO };
            tried.push(role);
            match self.queue_next(role, route).await {
                Ok((next, resolved, ask)) => {
                    queued = next;
                    lock(&self.jobs.running)
                        .entry(self.job.id.clone())
                        .and_modify(|job| job.live = queued.live.clone());
                    let turn = self.take_turn(&queued, &resolved, Ok(ask), pause).await;
                    if let Some(error) = turn.failure().filter(|_| matches!(role, Role::Correction | Role::Repair)) {
                        self.job.findings.warnings.push(format!("The {role} turn failed. {}", error.message));
                    }
                    self.job.others.push((role, turn));
                }
                Err(error) => self.job.findings.warnings.push(format!("No {role} turn was taken. {}", error.message)),
            }
        }
        self.close(&queued).await;
    }

    async fn pass_gate(&mut self) -> Result<()> {
        let Some((resolved, question)) = self.prepared.gate.take() else { return Ok(()) };
        let ask = self.ask(question, None);
        let queued = self.queue(Role::Gate, &resolved, &ask).await?;
        let turn = self.take_turn(&queued, &resolved, Ok(ask), Duration::ZERO).await;
        let (decision, state) = (gate::decide(&turn), turn.state());
        let passed = match state {
            TurnState::Cancelled | TurnState::Interrupted => Err(crate::runtime::cancelled()),
            _ if decision.approved => Ok(()),
            _ => Err(gate::refusal(&decision)),
        };
        self.job.others.push((Role::Gate, turn));
        self.job.findings.gate = Some(decision);
        let job = self.job.clone();
        self.jobs.store.write(move |tx| tx.update_job(&job)).await.and(passed)
    }

    async fn queue_next(
        &mut self,
        role: Role,
        route: Option<fallback::Route>,
    ) -> Result<(QueuedTurn, ResolvedAgent, Ask)> {
        let (resolved, ask) = match (role, route) {
            (Role::Correction | Role::Repair, _) => self.follow_up(role)?,
            (Role::Fallback, Some(route)) => {
                let (from, to, primary_status) = (route.from.into(), route.to.into(), self.job.envelope().status());
                let reason = self.job.turn().failure().map_or(ErrorKind::Internal, |error| error.kind);
                let resolved = self.resolved(route.agent.clone(), route.setup.clone())?;
                // A correction continues this turn's session, and so takes the same route.
                (self.prepared.agent, self.prepared.setup) = (route.agent, route.setup);
                self.job.findings.fallback = Some(Fallback { from, to, reason, primary_status });
                (resolved, self.ask_again().await?)
            }
            _ => (self.prepared.resolved.clone(), self.ask_again().await?),
        };
        self.jobs.runtime.check_credit(&resolved).await?;
        Ok((self.queue(role, &resolved, &ask).await?, resolved, ask))
    }

    /// A turn in the same session that only restates the answer, and so gets no more than read-only.
    fn follow_up(&self, role: Role) -> Result<(ResolvedAgent, Ask)> {
        let session = self.job.session().ok_or(Error::invalid("The backend gave no session to continue."))?;
        let mut setup = self.prepared.setup.clone();
        if self.job.turn().receipt.tier > Tier::ReadOnly && !self.prepared.resolved.is_text_only() {
            setup.options.max_permission = Some(Tier::ReadOnly);
        }
        (setup.options.keep_processes, setup.options.asks, setup.steerable) = (false, false, false);
        let correction = self.job.findings.parse.as_ref().filter(|_| role == Role::Correction).map(schema::correction);
        let ask = self.ask(correction.unwrap_or(next::REPAIR.into()), Some(session.to_owned()));
        Ok((self.resolved(self.prepared.agent.clone(), setup)?, ask))
    }

    /// The first prompt, and all that the job has been told since.
    async fn ask_again(&self) -> Result<Ask> {
        let (_alone, id) = (self.jobs.steering.lock().await, self.job.id.clone());
        let take = move |tx: &Tx| {
            let steering = tx.steering(&id)?;
            steering.iter().try_for_each(|message| tx.mark_steered_live(&id, message.key)).map(|()| steering)
        };
        let told = self.jobs.store.write(take).await?.into_iter().map(|message| message.text);
        let prompt = [self.prepared.prompt.clone()].into_iter().chain(told).collect::<Vec<_>>().join("\n\n");
        Ok(self.ask(prompt, self.job.spec.resume.clone()))
    }

    fn ask(&self, prompt: String, resume: Option<String>) -> Ask {
        Ask { prompt, resume, warnings: Vec::new() }
    }

    fn resolved(&self, agent: Agent, setup: TurnSetup) -> Result<ResolvedAgent> {
        Ok(agent.resolve(setup, &self.jobs.home)?.moved_to(self.job.first.receipt.cwd.clone()))
    }

    async fn queue(&self, role: Role, resolved: &ResolvedAgent, ask: &Ask) -> Result<QueuedTurn> {
        let (receipt, _) = resolved.plan(&ask.prompt, ask.resume.as_deref(), &[])?;
        let queued = self.jobs.runtime.enqueue(resolved, receipt, self.parent.as_ref())?;
        let (job, turn, parent, prompt) =
            (self.job.id.clone(), queued.turn.clone(), queued.parent(), ask.prompt.clone());
        self.jobs
            .store
            .write(move |tx| tx.queue_job_turn(&job, role, &turn, parent.as_ref(), &prompt))
            .await
            .map(|()| queued)
    }

    async fn take_turn(
        &self,
        queued: &QueuedTurn,
        resolved: &ResolvedAgent,
        ask: Result<Ask>,
        pause: Duration,
    ) -> Turn {
        let cancel = &queued.live.cancel;
        let turn = async {
            if !pause.is_zero() {
                cancel.run_until_cancelled(tokio::time::sleep(pause)).await;
            }
            self.jobs.runtime.run(queued, resolved, ask).await
        };
        let pass_on_stop = async {
            self.stop.cancelled().await;
            cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            turn = pass_on_stop => turn,
            turn = turn => turn,
        }
    }

    async fn close(self, queued: &QueuedTurn) {
        let Self {
            jobs, mut job, before, hash, claim, prepared: Prepared { setup: TurnSetup { env, .. }, .. }, ..
        } = self;
        let after = GitSnapshot::for_turn(&job.first.receipt, &job.spec, &env).await;
        let footprint = lock(&jobs.running).get(&job.id).map(|running| running.footprint.clone());
        job.findings.workspace_evidence =
            footprint.map(|footprint| footprint.evidence(&before, &after, &Activity::of(&job)));
        // A manifest hashes its jobs with one digest, and a new worktree is not the tree that the next request will see.
        let has_new_worktree = matches!(job.spec.worktree, Some(Checkout::New(_)));
        let changed_own_tree = job.spec.manifest.is_none() && !has_new_worktree && job.may_have_written();
        if changed_own_tree && after.digest != before.digest {
            job.findings.request_sha256_after = Some(hash.in_tree(&after.digest));
        }

        let id = job.id.clone();
        if jobs.store.read(move |db| db.steering(&id)).await.is_ok_and(|told| told.iter().any(|message| !message.live))
        {
            job.findings
                .warnings
                .push("A steering message did not reach the agent. Resuming the job delivers it.".into());
        }

        // A gate or a budget refused it, or it was stopped in the queue.
        let never_ran = job.attempts().next().is_none();
        if has_new_worktree
            && never_ran
            && let Some(worktree) = &mut job.worktree
        {
            let _alone = jobs.checkouts.lock().await;
            let cleanup = git::removal::remove_unused(worktree, &env).await;
            worktree.discarded = cleanup.checkout_removed.then(|| worktree.base_head.clone());
            job.findings.worktree_cleanup = Some(cleanup);
        }

        Spool(&jobs.home).record(&env, || serde_json::json!(job.envelope()));
        let id = job.id.clone();
        let change = jobs.settle(job).await;
        drop(claim);
        // The turns are on disk, and the rest can be worked out again from them.
        if jobs.store.write_unsynced(change.clone()).await.is_err() {
            jobs.runtime.persist(&queued.live, change).await;
        }
        jobs.release(&id);
    }
}
