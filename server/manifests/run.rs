//! Runs a manifest's jobs in their order, each once its dependencies have ended and its backend has room.

use super::{
    Item, Manifest,
    model::{Outcome, Run, Trees},
    order::Dependencies,
    outcome_of,
};
use crate::{
    host::lock,
    jobs::{
        Admission, Dispatch, JobSource, Jobs, Origin, Refusal, ResultFileTerms,
        envelope::Envelope,
        model::Membership,
        results::{self, Claim, Claimed},
    },
    model::{Error, ErrorKind, Result, id::TurnId, text},
    runtime::TurnHandle,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// Of an answer that has no HANDOFF, this much of its end is passed on instead.
const ANSWER_FORWARDED: usize = 4000;

pub struct Runner {
    pub jobs: Arc<Jobs>,
    pub manifest: Manifest,
    pub run: Run,
    pub trees: Trees,
    pub parent: Option<Arc<TurnHandle>>,
    pub stop: CancellationToken,
}

/// What the rest of the run needs to know of a job that has ended.
struct Ended {
    /// Set if it succeeded.
    handoff: Option<String>,
    job: String,
    changed_checkout: bool,
    /// It waits for consent to extra usage, so the run is unfinished.
    is_paused: bool,
}

/// The jobs of one backend.
#[derive(Default)]
struct Line {
    busy: usize,
    /// By position, those that wait only for room.
    ready: BTreeMap<usize, Result<Claimed>>,
}

/// A job's prompt, and the jobs that it builds on.
type Brief = (String, Vec<String>);

impl Runner {
    /// Every result file is claimed under one lock, so that two runs never wait for each other.
    pub fn start(self) {
        let claims = {
            let mut manifests = lock(&self.jobs.manifests);
            manifests.insert(self.run.id.clone(), self.stop.clone());
            self.manifest.items.iter().map(|item| self.claim(item)).collect()
        };
        tokio::spawn(Arc::new(self).run(claims));
    }

    async fn run(self: Arc<Self>, claims: Vec<Result<Claimed>>) {
        let (items, backend) = (&self.manifest.items, |position: usize| &*self.run.entries[position].backend);
        let (mut dependencies, mut freed) = Dependencies::of(items);
        let mut claims: HashMap<usize, _> = claims.into_iter().enumerate().collect();
        let (mut ended, mut lines) = (HashMap::<usize, Ended>::new(), HashMap::<&str, Line>::new());
        let mut running = JoinSet::new();
        loop {
            for position in freed.drain(..) {
                lines.entry(backend(position)).or_default().ready.extend(claims.remove_entry(&position));
            }
            for (backend, line) in &mut lines {
                while line.busy < self.manifest.limits.of(backend)
                    && let Some((position, claimed)) = line.ready.pop_first()
                {
                    line.busy += 1;
                    let (runner, brief) = (self.clone(), self.brief(&items[position], &ended));
                    running.spawn(async move { (position, runner.carry_out(position, brief, claimed).await) });
                }
            }
            let Some(joined) = running.join_next().await else { break };
            let Ok((position, end)) = joined else { continue };
            lines.entry(backend(position)).and_modify(|line| line.busy -= 1);
            freed = dependencies.end(position);
            ended.insert(position, end);
        }

        let left = match ended.values().any(|job| job.changed_checkout) {
            _ if self.is_stopped() || ended.len() < items.len() || ended.values().any(|job| job.is_paused) => None,
            true => Some(super::trees(&self.manifest).await),
            // Whatever has changed, somebody else changed.
            false => Some(self.trees.clone()),
        };
        let id = self.run.id.clone();
        lock(&self.jobs.manifests).remove(&id);
        let close = || {
            let (id, left) = (id.clone(), left.clone());
            self.jobs.store.write(move |tx| tx.end_manifest(&id, left.as_ref()))
        };
        self.jobs
            .runtime
            .retry(close)
            .await
            .unwrap_or_else(|error| tracing::error!("could not close a manifest: {error}"));
    }

    fn brief(&self, item: &Item, ended: &HashMap<usize, Ended>) -> Result<Brief> {
        let mut prompt = item.prompt.clone();
        for needed in &item.depends_on {
            let id = &self.manifest.items[*needed].id;
            if ended[needed].is_paused {
                let message = format!("It depends on `{id}`, which is paused on extra usage.");
                return Err(Error::new(ErrorKind::CreditNotAllowed, message));
            }
            let handoff = ended[needed].handoff.as_ref().ok_or_else(|| {
                Error::new(ErrorKind::DependencyFailed, format!("It depends on `{id}`, which did not succeed."))
            })?;
            if item.forward_handoff {
                prompt += &format!("\n\n## Handoff from the earlier job `{id}`\n\n{handoff}");
            }
        }
        Ok((prompt, item.depends_on.iter().map(|needed| ended[needed].job.clone()).collect()))
    }

    async fn carry_out(&self, position: usize, brief: Result<Brief>, claimed: Result<Claimed>) -> Ended {
        let item = &self.manifest.items[position];
        let (envelope, outcome) = match self.hold(item, claimed).await {
            Err(error) => self.refused(item, error.into(), false),
            Ok(claim) => {
                let claim = Arc::new(claim);
                let ended = self.dispatch(item, brief, &claim).await;
                ended.unwrap_or_else(|refusal| self.refused(item, refusal, !self.is_stopped()))
            }
        };
        let answer = || text::tail(envelope["result"].as_str().unwrap_or_default(), ANSWER_FORWARDED);
        let handoff =
            outcome.succeeded().then(|| envelope["report"]["handoff"].as_str().unwrap_or_else(answer).to_owned());
        let is_paused = outcome.is_paused();
        let (run, id, job) = (self.run.id.clone(), item.id.clone(), TurnId::deserialize(&envelope["job_id"]).ok());
        if let Err(error) =
            self.jobs.store.write_unsynced(move |tx| tx.note_entry(&run, &id, job.as_ref(), Some(&outcome))).await
        {
            tracing::error!("could not note a manifest's job: {error}");
        }
        let could_write =
            envelope["permission"] != "read-only" && envelope["text_seat"].is_null() && item.spec.worktree.is_none();
        let changed_checkout = could_write
            && envelope["workspace_evidence"]["mutation"] != false
            && envelope["provider_contacted"] == true;
        Ended { handoff, job: envelope["job_id"].to_string(), changed_checkout, is_paused }
    }

    /// Waits for another run that is getting the same answer, since its result can then be used.
    async fn hold(&self, item: &Item, mut claimed: Result<Claimed>) -> Result<Claim> {
        loop {
            match claimed? {
                _ if self.is_stopped() => return Err(self.stopped()),
                Claimed::Ours(claim) => return Ok(claim),
                Claimed::Same(holder) => self.stop.run_until_cancelled(holder.released.cancelled()).await,
            };
            claimed = self.claim(item);
        }
    }

    async fn dispatch(
        &self,
        item: &Item,
        brief: Result<Brief>,
        claim: &Arc<Claim>,
    ) -> Result<(Value, Outcome), Refusal> {
        let (prompt, builds_on) = brief?;
        let dispatch = Dispatch { spec: item.spec.clone(), prompt, env: self.manifest.env.clone() };
        let code_digest = self.trees.get(item.tree_key()).map(|tree| tree.digest.clone());
        let origin = Origin {
            result_file: ResultFileTerms { claim: Some(claim.clone()), code_digest, builds_on },
            ..Origin::unattended(JobSource::Manifest(self.membership(item)), self.parent.clone())
        };
        let pending = match self.jobs.admit(dispatch, origin).await? {
            Admission::Answered(envelope) => return Ok((envelope.clone(), Outcome::of(&envelope, true))),
            Admission::Pending(pending) => pending,
        };
        let entry = self.membership(item);
        let job = pending
            .store_and_start(move |tx, job| tx.note_entry(&entry.run_id, &entry.job, Some(&job.id), None))
            .await?;
        let wait = || self.jobs.wait(job.id.to_string());
        let job = match self.stop.run_until_cancelled(wait()).await {
            Some(ended) => ended?,
            None => {
                // It is stopped even if that cannot be recorded.
                let _ = self.jobs.cancel(&job, None).await;
                wait().await?
            }
        };
        Ok((json!(job.envelope()), outcome_of(&job)))
    }

    fn refused(&self, item: &Item, refusal: Refusal, may_write: bool) -> (Value, Outcome) {
        let mut envelope: Envelope = refusal.into_envelope();
        envelope.add("manifest", Some(self.membership(item)));
        let written = may_write && results::write_refusal(&self.run.result_file(&item.id), &envelope);
        (json!(envelope), Outcome::of(&json!(envelope), written))
    }

    fn membership(&self, item: &Item) -> Membership {
        Membership { run_id: self.run.id.clone(), file: self.run.file.clone(), job: item.id.clone() }
    }

    fn claim(&self, item: &Item) -> Result<Claimed> {
        let key = Dispatch { spec: item.spec.clone(), prompt: item.prompt.clone(), env: Default::default() }.key();
        self.jobs.claims.take(&self.run.result_file(&item.id), &key)
    }

    fn is_stopped(&self) -> bool {
        self.stop.is_cancelled() || self.jobs.runtime.is_stopping()
    }

    fn stopped(&self) -> Error {
        match self.stop.is_cancelled() {
            true => Error::new(ErrorKind::Cancelled, "The manifest was stopped before this job began."),
            false => Error::new(ErrorKind::Interrupted, "The server stopped before this job began."),
        }
    }
}
