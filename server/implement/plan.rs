//! Turns a step's key into its work: an author's job, a review, a judge's turn, or an action of Convene's own.

use super::{
    ImplementWorkflow, actions,
    attempt::Attempt,
    inspection::{self, EarlierReview},
    judge,
    model::{Candidate, ImplementConfig, Implementation, Purpose, Stage, StepKey},
    prompt,
};
use crate::{
    host::platform,
    jobs::{Dispatch, JobSource, JobTask, Origin, SealedJobs, model::Checkout},
    model::{
        Env, Error, ErrorKind, Result, check::CheckRequest, id::RunId, text, turn_options::TextSeat,
        worktree::FixedStart,
    },
    reviews::{
        ReviewCommand, ReviewRequest, ReviewWorkflow,
        change::{Selection, Target},
    },
    roster::Search,
    runs::{ChildTask, PlanScope, Task},
};
use std::time::Duration;

const JUDGE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub fn task(run: &Implementation, key: &StepKey, scope: &PlanScope<ImplementWorkflow>) -> Result<Task> {
    let attempt = || Ok::<_, Error>(run.attempt(key.attempt.ok_or_else(|| Error::internal("a step has no attempt"))?));
    match &key.stage {
        Stage::Write { agent, purpose, is_retry } => Ok(write(&attempt()?, agent, *purpose, *is_retry, scope)),
        Stage::Inspect => actions::inspect(&attempt()?),
        Stage::Check { .. } => actions::check(&attempt()?),
        Stage::CheckBase => actions::check_base(run),
        Stage::Review { resumes: Some(review), .. } => Ok(resume_review(review)),
        Stage::Review { tree, reviewers, resumes: None } => review(&attempt()?, tree, reviewers),
        Stage::Commit { tree } => actions::commit(&attempt()?, tree),
        Stage::WaitForLimit { until_ms } => Ok(actions::wait_until(*until_ms)),
        Stage::Judge { candidates } => ask_judge(run, candidates, scope),
        Stage::Apply { tree } => actions::apply(&attempt()?, tree),
        Stage::OpenPullRequest { tree } => actions::open_pull_request(&attempt()?, tree, &scope.caller.env),
    }
}

/// The request for a turn of an author, in a new worktree.
pub fn dispatch(config: &ImplementConfig, agent: &str, prompt: String, env: &Env) -> Dispatch {
    let mut dispatch = Dispatch::new(agent.to_owned(), prompt, config.cwd.clone(), env.clone());
    let spec = &mut dispatch.spec;
    spec.worktree = Some(Checkout::New(None));
    config.author_options.search.clone().apply(spec);
    spec.options.max_permission = config.author_options.max_permission;
    spec.options.asks = config.author_options.asks;
    spec.options.timeout = config.turn_timeout;
    spec.second_turns.no_repair = true;
    spec.skips_setup = config.skips_setup;
    spec.consent = config.consent;
    // The check is a step of its own, but the agent's `run_check` tool needs to know it.
    spec.check = config.check.as_ref().map(|check| CheckRequest { is_on_demand: true, ..check.request.clone() });
    dispatch
}

/// What the server decides about each of an author's jobs.
pub fn origin(title: &str) -> Origin {
    let mut origin = Origin::unattended(JobSource::default(), None);
    origin.title = Some(title.to_owned());
    origin.overrides.system_suffix = Some(prompt::SYSTEM_SUFFIX.to_owned());
    origin.overrides.omits_report = true;
    origin.overrides.is_steerable = true;
    origin
}

/// The branch of an attempt, if the owner named one.
pub fn branch_of(config: &ImplementConfig, attempt: usize) -> Option<String> {
    let branch = config.branch.as_ref()?;
    Some(if attempt == 0 { branch.clone() } else { format!("{branch}-{}", attempt + 1) })
}

fn write(
    attempt: &Attempt,
    agent: &str,
    purpose: Purpose,
    is_retry: bool,
    scope: &PlanScope<ImplementWorkflow>,
) -> Task {
    let config = &attempt.run.config;
    let session = session_of(attempt, agent);
    let prompt = prompt::for_author(attempt, purpose, is_retry, session.is_some());
    let mut dispatch = dispatch(config, agent, prompt, &scope.caller.env);
    dispatch.spec.resume = session;
    if let Some(worktree) = attempt.worktree() {
        dispatch.spec.worktree = Some(Checkout::Existing(worktree.id.clone()));
    }
    let mut origin = origin(&text::first_line(&attempt.run.config.task));
    let name_suffix = if config.authors.len() > 1 { format!("-attempt-{}", attempt.index + 1) } else { String::new() };
    origin.overrides.start =
        Some(FixedStart { start: config.start.clone(), branch: branch_of(config, attempt.index), name_suffix });
    // Attachments go when their room is deleted.
    origin.overrides.attachments = config.author_options.attachments.iter().filter(|it| it.is_dir()).cloned().collect();
    // The first turn is the one that the owner asked for directly.
    origin.is_unattended = !attempt.steps.is_empty() || scope.caller.peer.is_some();
    Task::Job(JobTask::new(dispatch, origin))
}

/// The session in which the agent has worked on the attempt, unless that is lost or another agent has written since.
fn session_of(attempt: &Attempt, agent: &str) -> Option<String> {
    for write in attempt.writes().rev() {
        let kind = write.step.work.failure().map(|error| error.kind);
        if write.agent != agent || matches!(kind, Some(ErrorKind::SessionNotFound | ErrorKind::ContextWindowExceeded)) {
            return None;
        }
        if let Some(turn) = write.step.work.author_turn()
            && turn.session.is_some()
        {
            return turn.session.clone();
        }
    }
    None
}

fn review(attempt: &Attempt, tree: &str, reviewers: &[String]) -> Result<Task> {
    let config = &attempt.run.config;
    // Reviews of the same job are compared with each other, so every one names the attempt's first.
    let job = attempt.first_job().ok_or_else(|| Error::internal("an attempt has no job to review"))?;
    let selection =
        Selection { cwd: config.cwd.clone(), target: Target::Job(job.job.to_string()), ..Default::default() };
    let mut request = ReviewRequest {
        selection,
        reviewers: reviewers.to_vec(),
        // The author answers each finding, which does a verifier's work.
        skips_verification: Some(true),
        fail_on: Some(config.fail_on),
        is_fresh: true,
        notes: prompt::notes_for_reviewer(attempt),
        ..ReviewRequest::default()
    };
    let worktree = actions::worktree_of(attempt)?;
    let earlier = EarlierReview::of(attempt);
    let tree = tree.to_owned();
    let title = format!("Review of {}", worktree.branch);
    Ok(Task::Child(ChildTask::prepared_by(async move |runs, caller| {
        if let Some(earlier) = earlier {
            request.notes.extend(inspection::changes_since(&worktree, &earlier, &tree, &caller.env).await?);
        }
        let mut review = request.into_step(&runs, &caller).await?;
        review.run.title = title;
        // The review has frozen its own copy, which must be the tree that was checked.
        inspection::must_hold(&worktree, &tree, &caller.env).await?;
        Ok(review)
    })))
}

fn resume_review(review: &RunId) -> Task {
    Task::Child(ChildTask::continuing::<ReviewWorkflow>(review.clone(), ReviewCommand::ResumeAsStep))
}

fn ask_judge(run: &Implementation, candidates: &[Candidate], scope: &PlanScope<ImplementWorkflow>) -> Result<Task> {
    let member = judge::choose(run, candidates).ok_or_else(|| Error::invalid("The run has no reviewer."))?;
    let agents =
        SealedJobs::open(Search::default(), &run.config.cwd, judge::SYSTEM_SUFFIX, &scope.caller.env, scope.home)?;
    // In the repository, the judge could read who wrote each diff from the trailers of the attempts' commits.
    let folder = scope.home.empty();
    platform::create_private_dir(&folder).map_err(|cause| Error::io("create", &folder, &cause))?;
    let job = agents.read_only(member.name(), TextSeat::Allowed)?.in_copy(&folder)?;
    let prompt = judge::prompt(run, candidates, job.agent().prompt_limit());
    Ok(Task::Sealed(job.asked(prompt, JUDGE_TIMEOUT)))
}
