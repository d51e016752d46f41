//! Chooses a lane's candidate and launches it. Every turn is checked against the approval once more as it starts.

use super::{
    Draft, Fleet, Plan, explain, launch_check,
    model::{Boundary, Constraints, refusal},
};
use crate::{
    jobs::{
        Dispatch, JobSource, Origin,
        model::{Job, Spec},
    },
    model::{
        Error, ErrorKind, Result, Tier,
        lane::{CandidateState, Proof, Scope, Selection},
    },
    runtime::TurnHandle,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub dispatch: Dispatch,
    pub draft: Draft,
    pub lane: String,
    pub approval_id: String,
    pub proof: Proof,
    /// When falling back, the id of the previous candidate's job, which has ended.
    pub after: Option<String>,
}

impl Fleet {
    /// Says what a launch would do, without reserving anything.
    pub async fn preview(&self, launch: Launch, parent: Option<Arc<TurnHandle>>) -> Result<Value> {
        let (dispatch, origin) = self.select(launch, None, parent).await?;
        let mut plan = dispatch.resolve(origin, &self.home)?.dry_run()?;
        plan["fleet"]["preview_only"] = true.into();
        Ok(plan)
    }

    /// Launches the lane's next candidate. Returns `None` if the previous candidate's job does not allow a fallback.
    pub async fn launch(&self, mut launch: Launch, parent: Option<Arc<TurnHandle>>) -> Result<Option<Job>> {
        let earlier = match launch.after.take() {
            Some(id) => Some(self.jobs.get(id).await?),
            None => None,
        };
        if earlier.as_ref().is_some_and(|job| !may_fall_back_from(job, &launch.approval_id)) {
            return Ok(None);
        }
        let (dispatch, origin) = self.select(launch, earlier, parent).await?;
        self.jobs.launch(dispatch, origin).await.map(Some)
    }

    async fn select(
        &self,
        launch: Launch,
        earlier: Option<Job>,
        parent: Option<Arc<TurnHandle>>,
    ) -> Result<(Dispatch, Origin)> {
        let Launch { mut dispatch, draft, lane, approval_id, proof, .. } = launch;
        // The candidates are judged in the environment that they would run in.
        Origin::client(parent.clone()).authorize(&mut dispatch, &self.home)?;
        draft.check()?;
        let lane = draft.lane(&lane)?;
        let home = self.home.clone();
        let id = approval_id.clone();
        let (approval, used) =
            self.store.read(move |db| Ok((launch_check::active_approval(db, &home, &id)?, db.lane_use(&id)?))).await?;
        let plan = Plan::compile(&draft, &dispatch.catalog(&self.home)?, &dispatch.spec.cwd, &dispatch.env)?;
        let scope = plan.scope(lane);
        must_be_unchanged(&approval.scope, &scope)?;
        must_fit(&dispatch.spec, proof, &lane.constraints)?;

        let (mut candidates, mut dispatches): (Vec<_>, Vec<_>) =
            explain(lane, &dispatch, used, &self.home)?.into_iter().unzip();
        if let Some((job, before)) = earlier.as_ref().and_then(|job| Some((job, job.source.lane()?))) {
            let tried =
                before.candidates.iter().position(|it| it.outcome == CandidateState::Selected).unwrap_or_default();
            candidates.splice(..=tried, before.candidates[..=tried].iter().cloned());
            let failed = &mut candidates[tried];
            failed.outcome = CandidateState::Failed;
            failed.reasons = Vec::from_iter(job.turn().failure().map(|error| error.message.clone()));
            failed.job_id = Some(job.id.clone());
        }
        let Some(chosen) = candidates.iter().position(|it| it.outcome == CandidateState::Eligible) else {
            let error = refusal(format!("No candidate of lane `{}` can run.", lane.name));
            return Err(candidates
                .iter()
                .fold(error, |error, it| error.hint(format!("{}: {}", it.seat, it.reasons.join(" ")))));
        };
        candidates[chosen].outcome = CandidateState::Selected;
        let dispatch = dispatches.swap_remove(chosen);
        let seat = candidates[chosen].seat.clone();
        for candidate in &mut candidates {
            if candidate.outcome == CandidateState::Eligible {
                candidate.reasons.push(format!("`{seat}` comes before it."));
            }
        }
        let corrective = lane.constraints.corrective;
        let selection = Selection {
            approval_id,
            scope,
            data_proof: proof,
            corrective,
            seat,
            roster_sha256: plan.roster,
            candidates,
        };
        Ok((dispatch, Origin::unattended(JobSource::Lane(Box::new(selection)), parent)))
    }
}

/// Whether the next candidate may follow a job that failed. It may not if the job was stopped, may still be spending,
/// or may have left half of its work in the project.
fn may_fall_back_from(job: &Job, approval_id: &str) -> bool {
    let is_allowed = job.source.lane().is_some_and(|lane| lane.approval_id == approval_id && lane.corrective.fallback);
    let allows_fallback =
        |error: &Error| !matches!(error.kind, ErrorKind::Cancelled | ErrorKind::Interrupted | ErrorKind::Timeout);
    let has_written = job.observations.workspace_evidence.iter().any(|evidence| evidence.mutation == Some(true))
        && job.turn().receipt.tier > Tier::ReadOnly;
    is_allowed
        && job.has_ended
        && job.turn().failure().is_some_and(allows_fallback)
        && !has_written
        && !job.may_have_written()
}

fn must_be_unchanged(approved: &Scope, now: &Scope) -> Result<()> {
    if approved.project_sha256 == now.project_sha256 && approved.memory_sha256 != now.memory_sha256 {
        return Err(Scope::memory_drift());
    }
    let parts = [
        (approved.lane != now.lane, "is for another lane"),
        (approved.fleet_sha256 != now.fleet_sha256, "is for another fleet"),
        (approved.project_sha256 != now.project_sha256, "is for another project folder"),
        (approved != now, "was given before an agent was added, changed or removed"),
    ];
    let drift = |(_, what)| {
        Error::new(ErrorKind::SnapshotDrift, format!("The approval {what}.")).hint("Approve the lane as it is now.")
    };
    parts.into_iter().find(|(differs, _)| *differs).map(drift).map_or(Ok(()), Err)
}

fn must_fit(spec: &Spec, proof: Proof, limits: &Constraints) -> Result<()> {
    let options = &spec.options;
    let second_turns = spec.second_turns;
    let excluded = [
        (!spec.agent.is_empty(), "--agent"),
        (spec.cli.is_some(), "--cli"),
        (options.model.is_some(), "--model"),
        (options.remote.is_some(), "--host"),
        (options.profile.is_some(), "--profile"),
        (options.asks || !options.allow_tools.is_empty(), "--ask-approval"),
        (!options.read_roots.is_empty(), "--read-root"),
        (options.keep_processes, "--keep-processes"),
        (spec.resume.is_some(), "--resume"),
        (spec.gate.is_some(), "--gate-with"),
        (spec.worktree.is_some(), "--worktree"),
        (spec.out.is_some(), "--out"),
        (spec.job_dir.is_some(), "--background"),
        (spec.enable_roles, "--enable-roles"),
        (second_turns.pay_as_you_go || second_turns.kimi_over_acp, "a consent to another route"),
    ];
    if let Some((_, flag)) = excluded.into_iter().find(|(is_given, _)| *is_given) {
        return Err(Error::invalid(format!("--lane cannot go with {flag}.")));
    }
    if (second_turns.retries > 0 || second_turns.transient_retry) && !limits.corrective.retry {
        return Err(refusal("The lane allows no retry."));
    }
    if spec.schema.is_some() && !limits.corrective.contract_repair {
        return Err(refusal("The lane allows no repair turn, which --json-schema may need."));
    }
    match (limits.data_boundary, proof) {
        (Boundary::Public, Proof::PublicPromptVerified)
        | (Boundary::LocalSanitized | Boundary::PrivateLocal, Proof::OperatorAttested) => Ok(()),
        (boundary, _) => Err(refusal(format!(
            "{proof} is no proof for the lane's data boundary, which is {boundary}."
        ))
        .hint(
            "`public` takes public_prompt_verified, and `local_sanitized` and `private_local` take operator_attested.",
        )),
    }
}
