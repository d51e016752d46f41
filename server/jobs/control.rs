//! What can be done to a job once it has been dispatched.

use super::{
    Dispatch, Jobs,
    launch::Context,
    model::{Checkout, Job, SecondTurns, Spec, Steering},
};
use crate::{
    model::{Effort, Env, Error, ErrorKind, Result, id, lane, room::HUMAN, turn::TurnState},
    runtime::{TurnHandle, lanes},
    store::{Db, Tx},
};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

const STEERING_LIMIT: usize = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Resume {
    pub message: Option<String>,
    /// Repeating a request with the same id returns the same job.
    pub request_id: Option<String>,
    pub env: Env,
}

impl Jobs {
    /// Says whether there was anything to stop.
    pub async fn cancel(&self, job: &Job, by: Option<&TurnHandle>) -> Result<bool> {
        let Some(running) = self.running(job) else { return Ok(false) };
        by.map_or(Ok(()), |by| by.may_control(Some(&running.live)))?;
        let recorded = self.runtime.cancel(vec![running.live.id.clone()], by).await;
        running.stop.cancel();
        recorded.map(|()| true)
    }

    /// Returns the new time limit.
    pub async fn extend(&self, job: &Job, more: Duration, by: Option<&TurnHandle>) -> Result<Duration> {
        let live = self.running(job).map(|running| running.live).ok_or_else(|| {
            Error::conflict("The job has ended, so it cannot be given more time.")
                .hint(format!("`convene jobs resume {}` continues it.", job.id))
        })?;
        self.runtime.extend(&live, more, by).await
    }

    /// Says whether the message reached the running turn. If not, it is kept for when the job is resumed.
    pub async fn steer(&self, job: &Job, text: String, by: Option<&TurnHandle>) -> Result<bool> {
        if text.trim().is_empty() || text.len() > STEERING_LIMIT {
            return Err(Error::invalid("A steering message must have some text, and at most 64 KiB."));
        }
        let live = self.running(job).map(|running| running.live);
        by.map_or(Ok(()), |by| by.may_control(live.as_deref()))?;
        let _alone = self.steering.lock().await;
        let (id, message, actor) = (job.id.clone(), text.clone(), by.map_or(HUMAN, |by| &by.agent).to_owned());
        let store = move |tx: &Tx| match tx.job(id.as_str())?.resumed_by {
            Some(next) => Err(Error::conflict(format!("This job goes on as {next}; steer that one."))),
            None => tx.add_steering(&id, &message, &actor),
        };
        let key = self.store.write(store).await?;
        let Some(live) = live else { return Ok(false) };
        if !live.steer(text).await {
            return Ok(false);
        }
        let id = job.id.clone();
        self.store.write(move |tx| tx.mark_steered_live(&id, key)).await.map(|()| true)
    }

    /// Continues a job that has ended, as a new background job in the same session.
    pub async fn resume(self: &Arc<Self>, id: String, resume: Resume) -> Result<Job> {
        let _alone = self.steering.lock().await;
        let key = resume.request_id.map(|request| id::sha256_json(serde_json::json!([request, resume.message])));
        let look = move |db: &Db| {
            let job = db.job(&id)?;
            let next =
                job.resumed_by.as_ref().map(|next| Ok::<_, Error>((db.job(next.as_str())?, db.resume_key(next)?)));
            Ok((next.transpose()?, db.steering(&job.id)?, db.prompt_of(&job.id)?, job))
        };
        let (next, steering, first_prompt, job) = self.store.read(look).await?;
        match next {
            Some((next, its_key)) if key.is_some() && its_key == key => return Ok(next),
            Some((next, _)) => {
                let message = format!("This job has been resumed already, as {}.", next.id);
                return Err(Error::conflict(message).hint("Resume that one instead."));
            }
            None => {}
        }

        if job.spec.guest.is_some() {
            return Err(Error::conflict("The job is another machine's. Resume it there."));
        }
        if let Some(selection) = &job.spec.lane {
            let (home, id) = (self.home.clone(), selection.approval_id.clone());
            let approval = self.store.read(move |db| lanes::active_approval(db, &home, &id)).await?;
            if !approval.constraints.corrective.continuation {
                return Err(lane::refusal("The job's lane allows no continuation."));
            }
        }
        let (prompt, session) = sequel(&job, first_prompt, &steering, resume.message)?;
        let receipt = &job.first.receipt;
        let mut spec = Spec {
            resume: session,
            session_backend: Some(receipt.backend.clone()),
            // A refusal removes a worktree that was never used.
            worktree: match &job.worktree {
                Some(worktree) if job.findings.worktree_cleanup.iter().all(|cleanup| cleanup.preserved) => {
                    Some(Checkout::Existing(worktree.id.clone()))
                }
                _ => job.spec.worktree.clone(),
            },
            second_turns: SecondTurns { no_repair: true, ..SecondTurns::default() },
            out: None,
            job_dir: Some(job.spec.job_dir.clone().unwrap_or(self.home.jobs())),
            manifest: None,
            context: None,
            ..job.spec.clone()
        };
        (spec.options.model, spec.options.effort) =
            (receipt.model.clone(), Some(receipt.effort.unwrap_or(Effort::None)));
        spec.options.timeout = Duration::from_millis(receipt.timeout_ms);
        let dispatch = Dispatch { spec, prompt, env: resume.env };
        let stale = |file: &std::path::PathBuf| {
            format!(
                "{} keeps the earlier result, so running its manifest or its --out again does this work anew.",
                file.display()
            )
        };
        let warnings = job.spec.out.iter().filter(|_| job.turn().state() != TurnState::Success).map(stale).collect();
        let now = dispatch.prepare(&self.home).map_err(|refusal| refusal.error)?.receipt;
        let has_changed =
            now.tier > receipt.tier || now.backend != receipt.backend || now.billing.source != receipt.billing.source;
        // Another machine gives a session to the agent that began it.
        if now.host != receipt.host || now.host.is_none() && has_changed {
            let [was, now] =
                [receipt, &now].map(|r| format!("{} at {} with {} billing", r.backend, r.tier, r.billing.source));
            return Err(Error::conflict(format!("The job ran on {was}, and would now run on {now}."))
                .hint("Undo that change, or dispatch a new job."));
        }
        self.launch_afresh(
            dispatch,
            Context { title: Some(job.title), resumes: Some((job.id, key)), warnings, ..Context::default() },
        )
        .await
    }
}

/// The prompt that continues `job`, and the session to give it to.
fn sequel(
    job: &Job,
    first_prompt: String,
    steering: &[Steering],
    message: Option<String>,
) -> Result<(String, Option<String>)> {
    let (turn, state) = (job.turn(), job.turn().state());
    if !job.has_ended {
        return Err(Error::conflict("The job has not ended.").hint("Steer it, or cancel it first."));
    }
    let succeeded = state == TurnState::Success;
    // An API's session holds only the turns that succeeded, and a CLI's only those that it began.
    let session = job.session().map(String::from).filter(|_| succeeded || !turn.receipt.text_only);
    // A turn that was cut off may not have acted on what reached it live.
    let unheard =
        steering.iter().filter(|steering| !(steering.live && succeeded)).map(|steering| steering.text.clone());
    let mut parts: Vec<String> = unheard.chain(message.filter(|text| !text.trim().is_empty())).collect();
    match (&session, succeeded) {
        (Some(_), true) if parts.is_empty() => {
            return Err(Error::invalid("The job finished, and there is nothing new to tell it.").hint("Add a message."));
        }
        (Some(_), true) => {}
        (None, true) => {
            return Err(Error::new(ErrorKind::SessionNotFound, "The job's backend gave no session to continue."));
        }
        (Some(_), false) => {
            parts.insert(
                0,
                format!("Your last turn was cut off. Check what is done, and finish this task:\n\n{first_prompt}"),
            );
        }
        (None, false) => parts.insert(0, first_prompt),
    }
    Ok((parts.join("\n\n"), session.or(turn.receipt.resumes.clone())))
}
