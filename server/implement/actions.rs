//! The steps in which no model takes part. Each can be run again after a crash, and then does no harm.

use super::{
    attempt::Attempt,
    inspection, markdown,
    model::Implementation,
    summary::Summary,
    work::{ActionResult, Committed},
};
use crate::{
    host::github::Redactor,
    jobs::{LaterCheck, PublishOptions, PullRequestText, commit_message},
    model::{
        Env, Error, ErrorKind, Result,
        branch::OwnWork,
        branch_report::Publication,
        id::TurnId,
        worktree::{Applied, Worktree, list},
    },
    runs::{self, ActionTask, Task},
};

pub fn inspect(attempt: &Attempt) -> Result<Task> {
    let worktree = worktree_of(attempt)?;
    let check = attempt.run.config.check.clone();
    Ok(Task::Action(ActionTask::new(async move |_, caller, _| {
        inspection::inspect(&worktree, check.as_ref(), &caller.env).await.map(ActionResult::Inspected)
    })))
}

pub fn check(attempt: &Attempt) -> Result<Task> {
    let job = job_of(attempt)?;
    let request = check_request(attempt.run)?;
    Ok(Task::Action(ActionTask::new(async move |runs, caller, cancel| {
        let job = runs.jobs().get(job.to_string()).await?;
        let request = LaterCheck { env: caller.env, ..request };
        let check = runs.jobs().check_until_cancelled(&job, request, &cancel).await?;
        Ok(ActionResult::Checked(Box::new(check)))
    })))
}

pub fn check_base(run: &Implementation) -> Result<Task> {
    // Another attempt's job may still be running, and only one that has ended can be checked.
    let mut ended = run.steps.iter().filter(|step| step.has_ended).filter_map(|step| step.work.author_turn());
    let job = ended.find(|turn| turn.worktree.is_some()).map(|turn| turn.job.clone());
    let job = job.ok_or_else(|| Error::internal("the base is checked before any job has run"))?;
    let request = check_request(run)?;
    Ok(Task::Action(ActionTask::new(async move |runs, caller, cancel| {
        let job = runs.jobs().get(job.to_string()).await?;
        let request = LaterCheck { env: caller.env, ..request };
        let check = runs.jobs().check_base(&job, request, &cancel).await?;
        Ok(ActionResult::Checked(Box::new(check)))
    })))
}

pub fn commit(attempt: &Attempt, tree: &str) -> Result<Task> {
    let worktree = worktree_of(attempt)?;
    let tree = tree.to_owned();
    let task = attempt.run.config.task.clone();
    let has_commit = attempt.steps.iter().any(|step| step.work.committed().is_some());
    let has_rivals = attempt.run.config.authors.len() > 1;
    Ok(Task::Action(ActionTask::new(async move |runs, caller, _| {
        let env = &caller.env;
        let task = Redactor::new(env, [&*worktree.path, &*worktree.repo]).redact(&task);
        let message = if has_commit { commit_message::revision(&task) } else { commit_message::from_task(&task) };
        let report = runs.jobs().commit_worktree(&worktree, Some(&tree), &message, env).await?;
        let commit = report.commit.ok_or_else(|| Error::conflict("The branch holds none of the work."))?;
        let diff = if has_rivals { inspection::screened_diff(&worktree, env).await? } else { String::new() };
        Ok(ActionResult::Committed(Committed { commit, diff }))
    })))
}

pub fn wait_until(until_ms: i64) -> Task {
    Task::Action(ActionTask::new(async move |_, _, cancel| {
        cancel.run_until_cancelled(runs::sleep_until(until_ms)).await.ok_or_else(crate::runtime::cancelled)?;
        Ok(ActionResult::Waited)
    }))
}

pub fn apply(attempt: &Attempt, tree: &str) -> Result<Task> {
    let job = job_of(attempt)?;
    let tree = tree.to_owned();
    Ok(Task::Action(ActionTask::new(async move |runs, caller, _| {
        let job = runs.jobs().get(job.to_string()).await?;
        match runs.jobs().apply(&job, Some(&tree), &caller.env).await?.outcome {
            Applied::Written { files } => Ok(ActionResult::Applied { files: files.len() }),
            Applied::Unchanged => Ok(ActionResult::Applied { files: 0 }),
            Applied::Conflict { conflicts } => Err(Applied::conflict(&conflicts)),
        }
    })))
}

pub fn open_pull_request(attempt: &Attempt, tree: &str, env: &Env) -> Result<Task> {
    let worktree = worktree_of(attempt)?;
    let tree = tree.to_owned();
    let text = attempt.pull_request_text(env);
    let is_confirmed = attempt.run.config.delivery.may_push_users_work;
    Ok(Task::Action(ActionTask::new(async move |runs, caller, _| {
        let options = PublishOptions { tree: Some(tree), base: None, is_confirmed };
        match runs.jobs().publish_worktree(&worktree, &text, options, &caller.env).await? {
            Publication::Published(report) => Ok(ActionResult::PullRequestOpened { url: report.pull_request.url }),
            Publication::Held(held) => Err(own_work_refusal(&held.own_work)),
        }
    })))
}

impl Attempt<'_> {
    /// Each text is redacted first, since a secret that has been cut short or escaped is no longer recognised.
    pub fn pull_request_text(&self, env: &Env) -> PullRequestText {
        let folders = self.worktree().into_iter().flat_map(|worktree| [&*worktree.path, &*worktree.repo]);
        let redactor = Redactor::new(env, folders);
        let title = commit_message::subject(&redactor.redact(&self.run.config.task));
        let description = markdown::pull_request(&Summary::of(self.run), self.index, &redactor);
        // The commit's message is used only for work that a run left uncommitted when it was cut off.
        PullRequestText { commit_message: title.clone(), title, description }
    }
}

/// Refuses a pull request that would publish what the user has not pushed themselves.
pub fn own_work_refusal(own_work: &OwnWork) -> Error {
    let mut message = "The pull request would publish work of your own.".to_owned();
    for (heading, items) in own_work.sections() {
        message += &format!(" {heading} {}.", list(items));
    }
    Error::new(ErrorKind::Forbidden, message)
}

pub fn worktree_of(attempt: &Attempt) -> Result<Worktree> {
    attempt.worktree().cloned().ok_or_else(|| Error::internal("an attempt has no worktree"))
}

fn job_of(attempt: &Attempt) -> Result<TurnId> {
    attempt.latest_job().map(|turn| turn.job.clone()).ok_or_else(|| Error::internal("an attempt has no job"))
}

/// The run's check, without the environment that it runs in.
fn check_request(run: &Implementation) -> Result<LaterCheck> {
    let check = run.config.check.as_ref().ok_or_else(|| Error::internal("a run without a check is checked"))?;
    Ok(LaterCheck { check: check.request.clone(), consent: run.config.consent, env: Env::default() })
}
