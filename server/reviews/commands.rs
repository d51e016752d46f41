//! What can be done to a review once it has started: resuming it, dismissing a finding, and asking for it again.

use super::{
    ReviewWorkflow, findings,
    freeze::Snapshot,
    intake,
    model::{Review, ReviewConfig, Ruling},
    progress, reviewers, store,
    summary::{Coverage, Summary},
    workflow::Context,
};
use crate::{
    model::{Env, Result, author::Author, now_ms, text},
    runs::{Applied, RunState, Runs},
    runtime::Caller,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The most bytes in the reason for a dismissal.
const REASON_LIMIT: usize = 4_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewCommand {
    /// Asks whoever has not answered or has failed. No answer that was given is asked for again.
    Resume,
    /// A resume by the run that the review is a step of. It is refused if it would be billed as extra usage.
    ResumeAsStep,
    /// `finding` is an id as a person typed it.
    Dismiss { finding: String, reason: String },
    /// Makes a dismissed finding count again.
    Restore { finding: String },
    /// The same review has been asked for again, perhaps under other commits, or with another threshold or time limit.
    Repeat(Box<ReviewConfig>),
}

impl ReviewCommand {
    pub(super) async fn apply(
        self,
        review: &mut Review,
        runs: &Runs,
        caller: &Caller,
    ) -> Result<Applied<ReviewWorkflow>> {
        match self {
            Self::Resume | Self::ResumeAsStep if !Summary::of(review).can_resume() => Ok(Applied::Unchanged),
            Self::Resume => {
                review.data.may_use_credit |= review.state == RunState::Paused;
                resume(review, runs, &caller.env).await
            }
            Self::ResumeAsStep => resume_as_step(review, runs, &caller.env).await,
            Self::Dismiss { finding, reason } => {
                text::check_text("reason", &reason, REASON_LIMIT)?;
                rule(review, &finding, Some(reason.trim().to_owned()))
            }
            Self::Restore { finding } => rule(review, &finding, None),
            Self::Repeat(asked) => repeat(review, *asked, runs, caller).await,
        }
    }
}

async fn resume(review: &mut Review, runs: &Runs, env: &Env) -> Result<Applied<ReviewWorkflow>> {
    let stored = review.clone();
    let material = runs.store().read(move |db| store::material(db, &stored)).await?;
    let config = &review.config;
    let snapshot = Snapshot::open(runs.home(), &config.selection, &config.change, env).await?;
    let jobs = reviewers::resolve_again(config, &snapshot, env, runs.home())?;

    let slots = progress::review_slots(review).into_iter().chain(progress::verify_slots(review));
    let failed: Vec<i64> = slots.flat_map(|slot| slot.steps_to_repeat()).collect();
    review.data.set_aside.extend(failed);
    // Somebody may have seen the ids by now.
    review.data.has_final_ids = !review.data.groups.is_empty();
    review.resume();
    Ok(Applied::Continued(Context { snapshot: Some(snapshot), material: Arc::new(material), jobs }))
}

async fn resume_as_step(review: &mut Review, runs: &Runs, env: &Env) -> Result<Applied<ReviewWorkflow>> {
    review.data.may_use_credit = false;
    let applied = resume(review, runs, env).await?;
    if let Applied::Continued(context) = &applied {
        for job in &context.jobs {
            runs.runtime().check_credit(job.agent()).await?;
        }
    }
    Ok(applied)
}

/// A review that reached a verdict on every file costs nothing a second time. Any other goes on where it stopped.
async fn repeat(
    review: &mut Review,
    asked: ReviewConfig,
    runs: &Runs,
    caller: &Caller,
) -> Result<Applied<ReviewWorkflow>> {
    review.title = asked.change.title();
    review.data.repeated_ms = Some(now_ms());
    review.config.selection = asked.selection;
    review.config.change = asked.change;
    // An agent must not turn the stored verdict, which the owner reads and posts, into a pass.
    if matches!(caller.author(), Author::Human) || asked.fail_on.blocks_all_of(review.config.fail_on) {
        review.config.fail_on = asked.fail_on;
    }
    review.config.timeout = asked.timeout;
    if let Some(branch) = review.config.change.branch.clone() {
        let project = review.project.clone();
        let mut rulings = runs.store().read(move |db| store::rulings(db, &project, &branch)).await?;
        rulings.retain(|ruling| ruling.review != review.id);
        review.data.earlier_rulings = rulings;
        intake::recognise_earlier_findings(&mut review.data);
    }
    if !needs_resuming(review) {
        return Ok(Applied::Changed);
    }
    // The owner's consent to extra usage was for the turns that were due then.
    review.data.may_use_credit = false;
    resume(review, runs, &caller.env).await
}

/// Whether asking for the same review again would launch turns.
pub(super) fn needs_resuming(review: &Review) -> bool {
    let summary = Summary::of(review);
    let mut files = review.config.change.files.iter().zip(&summary.files);
    let has_gap = files.any(|(file, it)| file.omission.is_none() && matches!(it.coverage, Coverage::Unreviewed(_)));
    match review.state {
        RunState::Running | RunState::Paused => false,
        RunState::Finished => has_gap,
        RunState::Cancelled | RunState::TimedOut | RunState::Interrupted => true,
    }
}

/// Dismisses a finding for `reason`, or with none makes it count again.
fn rule(review: &mut Review, typed: &str, reason: Option<String>) -> Result<Applied<ReviewWorkflow>> {
    let finding = findings::named(review, typed)?;
    if finding.dismissal.and_then(|ruling| ruling.reason.as_ref()) == reason.as_ref() {
        return Ok(Applied::Unchanged);
    }
    let reports = finding.reports.iter().copied().cloned().collect();
    let ruling = Ruling { review: review.id.clone(), finding: finding.id.clone(), reports, reason, at_ms: now_ms() };
    review.data.rulings.push(ruling);
    review.data.has_final_ids = true;
    Ok(Applied::Changed)
}
