//! Continues a job that has ended, as a new background job in the same vendor session, or with another agent.

use super::{
    Dispatch, JobSource, Jobs, Origin, ResolvedJob, ResumedJob, handover,
    model::{Checkout, Job, SecondTurns, Spec, Steering},
};
use crate::{
    host::off_thread,
    model::{
        Effort, Env, Error, ErrorKind, Result, Tier,
        id::{self, TurnId},
        turn::{Receipt, TurnState},
        worktree::StartPoint,
    },
    runtime::lanes,
    store::Db,
};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

/// A request to resume a job.
#[derive(Default, Serialize, Deserialize)]
pub struct Resume {
    /// The agent to hand the job over to.
    pub agent: Option<String>,
    pub message: Option<String>,
    /// Repeating a request with the same id returns the same job.
    pub request_id: Option<String>,
    pub env: Env,
}

impl Resume {
    fn key(&self) -> Option<String> {
        let mut request = vec![self.request_id.as_deref(), self.message.as_deref()];
        request.extend(self.agent.as_deref().map(Some));
        self.request_id.as_ref().map(|_| id::sha256_json(serde_json::json!(request)))
    }
}

/// What the new job is asked.
struct Continuation {
    prompt: String,
    session: Option<String>,
}

impl Jobs {
    pub async fn resume(self: &Arc<Self>, id: String, resume: Resume) -> Result<Job> {
        // `id` may be only a prefix.
        let id = self.store.read(move |db| db.job(&id)).await?.id;
        let _steering = self.steering.take(id.as_str()).await;
        let read = move |db: &Db| Ok((db.job(id.as_str())?, db.prompt_of(&id)?, db.steering(&id)?));
        let (job, first_prompt, steering) = self.store.read(read).await?;
        let request_key = resume.key();
        if let Some(successor) = job.resumed_by.clone() {
            return self.successor_if_repeated(successor, request_key).await;
        }
        self.check_resumable(&job).await?;

        let origin = origin_to_resume(&job, request_key);
        let Resume { agent, message, env, .. } = resume;
        let mut resolved = if let Some(agent) = agent {
            let prompt = self.hand_over_prompt(&job, message.as_deref(), &env).await?;
            let handover = self.hand_over(&job, &agent, prompt, env);
            off_thread(move || handover.resolve(origin)).await?
        } else {
            let Continuation { prompt, session } = continuation(&job, first_prompt, &steering, message.clone())?;
            let dispatch = Dispatch { spec: self.spec_to_resume(&job, session), prompt, env };
            self.resolve_unchanged(&job, dispatch, origin).await?
        };
        resolved.dispatch.spec.resume_message = Some(message.unwrap_or_default());
        self.launch_resolved(resolved).await
    }

    async fn resolve_unchanged(&self, job: &Job, dispatch: Dispatch, mut origin: Origin) -> Result<Box<ResolvedJob>> {
        // A bare CLI keeps the tier that a hand-over gave it.
        if job.resumes.is_some() && job.first.receipt.tier == Tier::Yolo {
            let dispatch = dispatch.clone();
            let home = self.home.clone();
            if handover::takes_any_tier(&off_thread(move || dispatch.agent(&dispatch.catalog(&home)?)).await?) {
                origin.overrides.tier = Some(Tier::Yolo);
            }
        }
        let resolved = self.resolve(dispatch, origin).await?;
        check_unchanged(&job.first.receipt, resolved.receipt())?;
        Ok(resolved)
    }

    /// A job is resumed only once. Repeating the request that resumed it gives the job which that request started.
    async fn successor_if_repeated(&self, successor: TurnId, request_key: Option<String>) -> Result<Job> {
        let read = move |db: &Db| {
            if request_key.is_some() && db.resume_key(&successor)? == request_key {
                return db.job(successor.as_str());
            }
            let message = format!("This job has been resumed already, as {successor}.");
            Err(Error::conflict(message).hint("Resume that one instead."))
        };
        self.store.read(read).await
    }

    async fn check_resumable(&self, job: &Job) -> Result<()> {
        if job.source.guest().is_some() {
            return Err(Error::conflict("The job is another machine's. Resume it there."));
        }
        if let Some(selection) = job.source.lane() {
            let home = self.home.clone();
            let selection = selection.clone();
            self.store.read(move |db| lanes::checks()?.admit_continuation(db, &home, &selection)).await?;
        }
        if !job.has_ended {
            return Err(Error::conflict("The job has not ended.").hint("Steer it, or cancel it first."));
        }
        Ok(())
    }

    /// The job's own spec, for one more turn with the model, effort and time limit that its first turn had.
    pub(super) fn spec_to_resume(&self, job: &Job, session: Option<String>) -> Spec {
        let receipt = &job.first.receipt;
        // A worktree that was never used has been removed, and is then asked for afresh.
        let was_removed = job.observations.worktree_cleanup.as_ref().is_some_and(|cleanup| !cleanup.preserved);
        let worktree = match &job.worktree {
            Some(worktree) if !was_removed => Some(Checkout::Existing(worktree.id.clone())),
            _ => job.spec.worktree.clone(),
        };
        let is_new = matches!(worktree, Some(Checkout::New(_)));
        let mut spec = Spec {
            start: if is_new { job.spec.start.clone() } else { StartPoint::default() },
            resume: session,
            session_backend: Some(receipt.backend.clone()),
            worktree,
            second_turns: SecondTurns { no_repair: true, ..SecondTurns::default() },
            out: None,
            job_dir: Some(job.spec.job_dir.clone().unwrap_or(self.home.jobs())),
            context: None,
            ..job.spec.clone()
        };
        spec.options.model.clone_from(&receipt.model);
        spec.options.effort = Some(receipt.effort.unwrap_or(Effort::None));
        spec.options.timeout = Duration::from_millis(receipt.timeout_ms);
        spec
    }
}

/// The new job has the source of the old one, except that it is no part of a manifest.
fn origin_to_resume(job: &Job, request_key: Option<String>) -> Origin {
    let source = if job.source.manifest().is_some() { JobSource::Client } else { job.source.clone() };
    let mut origin = Origin::of(source);
    origin.title = Some(job.title.clone());
    origin.resumes = Some(ResumedJob { id: job.id.clone(), request_key });
    if let Some(file) = &job.spec.out
        && job.turn().state() != TurnState::Success
    {
        origin.warnings.push(format!(
            "{} keeps the earlier result, so running its manifest or its --out again does this work anew.",
            file.display()
        ));
    }
    origin
}

/// Refuses to go on with more authority, another backend, another payer or another machine.
fn check_unchanged(before: &Receipt, now: &Receipt) -> Result<()> {
    let has_changed =
        now.tier > before.tier || now.backend != before.backend || now.billing.source != before.billing.source;
    // A paired machine decides those three, and gives a session to the agent that began it.
    if now.host == before.host && (now.host.is_some() || !has_changed) {
        return Ok(());
    }
    let describe =
        |receipt: &Receipt| format!("{} at {} with {} billing", receipt.backend, receipt.tier, receipt.billing.source);
    Err(Error::conflict(format!("The job ran on {}, and would now run on {}.", describe(before), describe(now)))
        .hint("Undo that change, or dispatch a new job."))
}

fn continuation(
    job: &Job,
    first_prompt: String,
    steering: &[Steering],
    message: Option<String>,
) -> Result<Continuation> {
    let turn = job.turn();
    let succeeded = turn.state() == TurnState::Success;
    // An API's session holds only the turns that succeeded.
    let session = if succeeded || !turn.receipt.text_only { job.session().map(String::from) } else { None };
    let mut parts = Vec::new();
    match (&session, succeeded) {
        (Some(_), true) => {}
        (None, true) => {
            return Err(Error::new(ErrorKind::SessionNotFound, "The job's backend gave no session to continue."));
        }
        (Some(_), false) => {
            parts.push(format!(
                "Your last turn was cut off. Check what is done, and finish this task:\n\n{first_prompt}"
            ));
        }
        (None, false) => parts.push(first_prompt),
    }
    if let Some(check) = job.latest_check()
        && check.run.has_found_fault()
    {
        parts.push(format!("Convene ran the project's check on your work. Make it pass.\n\n{}", check.for_agent()));
    }
    // A turn that was cut off may not have acted on the steering that reached it.
    let unheard = steering.iter().filter(|message| !(message.live && succeeded));
    parts.extend(unheard.map(|message| message.text.clone()));
    parts.extend(message.filter(|text| !text.trim().is_empty()));
    if parts.is_empty() {
        return Err(Error::invalid("The job finished, and there is nothing new to tell it.").hint("Add a message."));
    }
    Ok(Continuation { prompt: parts.join("\n\n"), session: session.or(turn.receipt.resumes.clone()) })
}
