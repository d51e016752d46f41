//! Carries out `convene implement` itself: turns the flags into a request, and starts or previews the run.

use super::{NewImplementation, Verb, progress, report};
use crate::{
    backends::PROMPT_LIMIT,
    cli::{Output, check_flags::check_request, client::Client, follow::Follower, starter, text_input},
    host::{Home, platform},
    http::api::implementations::{PreviewImplementation, StartImplementation},
    implement::{ImplementRequest, Preview, TaskInput, model::Delivery},
    model::{Env, Error, Result, duration, text, worktree::StartPoint},
    reviews::model::Review,
};
use clap::Subcommand;
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

impl NewImplementation {
    pub(super) async fn run(self, cwd: PathBuf, home: &Home, output: &Output) -> Result<ExitCode> {
        let request = self.request(cwd)?;
        let env = self.limits.credit.env();
        let client = starter::server_for(home, &request.cwd).await?;
        if self.task_file.is_none() && platform::has_unread_stdin() {
            Output::alert("warning: What was piped in is not read. To make it part of the task, add `--task-file -`.");
        }
        if self.dry_run {
            show_preview(&client.call(&PreviewImplementation { request, env }).await?, output);
            return Ok(ExitCode::SUCCESS);
        }
        start(&client, StartImplementation { request, env }, self.background, home, output).await
    }

    fn request(&self, cwd: PathBuf) -> Result<ImplementRequest> {
        let Self { checking, branch, .. } = self;
        if let Some(word) = &self.task
            && self.is_whole_task()
        {
            refuse_a_verb(word)?;
        }
        let task = TaskInput {
            text: text_input::read("task", self.task.as_deref(), self.task_file.as_deref(), PROMPT_LIMIT)?,
            background: None,
            decision: self.from_decision.clone(),
            issue: self.issue,
            review: self.from_review.clone(),
            findings: text::names(&self.findings),
        };
        Ok(ImplementRequest {
            cwd,
            task,
            authors: names("--with", self.authors.as_deref())?,
            reviewers: names("--reviewers", self.reviewers.as_deref())?,
            check: check_request(checking.check.clone(), checking.check_timeout.as_deref())?,
            skips_check: checking.no_check,
            skips_setup: checking.no_setup,
            consent: checking.sandbox.consent(),
            fail_on: self.fail_on,
            limits: self.limits.limits()?,
            turn_timeout: self.timeout.as_deref().map(duration::parse).transpose()?,
            start: StartPoint { base: branch.base.clone(), with_changes: branch.with_changes },
            branch: branch.branch.clone(),
            delivery: Delivery {
                applies: branch.apply,
                opens_pull_request: branch.pr,
                may_push_users_work: branch.push_my_work,
            },
            ..ImplementRequest::default()
        })
    }

    fn is_whole_task(&self) -> bool {
        self.task_file.is_none() && self.from_decision.is_none() && self.issue.is_none() && self.from_review.is_none()
    }
}

/// Refuses a review whose fix could not start, before that review is paid for.
pub(in crate::cli) async fn check_can_fix(client: &Client, cwd: &Path, env: &Env) -> Result<()> {
    let task = TaskInput { text: Some("Fix the findings".to_owned()), ..TaskInput::default() };
    let request = ImplementRequest { cwd: cwd.to_owned(), task, ..ImplementRequest::default() };
    let previewed = client.call(&PreviewImplementation { request, env: env.clone() }).await;
    previewed.map(drop).map_err(|error| {
        error.hint("Or review without --fix, and give `convene implement --from-review ID` its flags.")
    })
}

/// Fixes the findings of a review that has just ended, for `convene review --fix`.
pub(in crate::cli) async fn fix_review(
    client: &Client,
    review: &Review,
    env: Env,
    home: &Home,
    output: &Output,
) -> Result<ExitCode> {
    let task = TaskInput { review: Some(review.id.to_string()), ..TaskInput::default() };
    let cwd = review.config.selection.cwd.clone();
    let request = ImplementRequest { cwd, task, fail_on: Some(review.config.fail_on), ..ImplementRequest::default() };
    start(client, StartImplementation { request, env }, false, home, output).await
}

async fn start(
    client: &Client,
    call: StartImplementation,
    is_background: bool,
    home: &Home,
    output: &Output,
) -> Result<ExitCode> {
    let follower = Follower::new(client, home)?;
    let view = client.call(&call).await?;
    for line in report::plan(&view.run) {
        Output::alert(&line);
    }
    if is_background {
        report::show_started(&view, output);
        return Ok(ExitCode::SUCCESS);
    }
    Ok(report::show(&progress::follow(follower, view, true).await, output))
}

/// One bare word is more likely a mistyped subcommand or a file's name than a task, and a wrong guess would be paid for.
fn refuse_a_verb(word: &str) -> Result<()> {
    let verbs = Verb::augment_subcommands(clap::Command::new("implement"));
    let names = || verbs.get_subcommands().map(clap::Command::get_name);
    let error = Error::invalid(format!("`{}` does not read as a task, so nothing was started.", text::visible(word)));
    if names().any(|name| name == word) {
        return Err(error.hint(format!("Write `convene implement {word}` first, and its flags after it.")));
    }
    if Path::new(word).is_file() || word == "-" {
        return Err(error.hint(format!("To read the task from there, write `--task-file {word}`.")));
    }
    let suggested = error.suggest(word, names());
    if suggested.hints.is_empty() { Ok(()) } else { Err(suggested) }
}

fn names(flag: &str, typed: Option<&[String]>) -> Result<Vec<String>> {
    let names = text::names(typed.unwrap_or_default());
    if typed.is_some() && names.is_empty() {
        return Err(Error::invalid(format!("{flag} names nobody.")));
    }
    Ok(names)
}

fn show_preview(Preview { run, setup }: &Preview, output: &Output) {
    let config = &run.config;
    let attempts = run.attempts();
    let attempts =
        attempts.iter().map(|attempt| json!({"agent": attempt.author(), "reviewers": attempt.reviewers(&[])}));
    let value = json!({
        "dry_run": true,
        "title": run.title,
        "task": config.task,
        "attempts": attempts.collect::<Vec<_>>(),
        "base": config.start.commit,
        "branch": config.branch,
        "setup": setup,
        "check": config.check.as_ref().map(|check| &check.commands),
        "fail_on": config.fail_on,
        "rounds": config.rounds,
        "max_turns": run.budget.turns,
        "max_usd": run.budget.usd,
        "on_limit": config.on_limit,
        "apply": config.delivery.applies,
        "pr": config.delivery.opens_pull_request,
        "warnings": run.warnings,
    });
    output.show(&value, || {
        let mut lines = report::plan(run);
        if !setup.is_empty() {
            lines.push(format!("Each worktree is set up with `{}`.", setup.join(" && ")));
        }
        lines.push("Nobody was called.".to_owned());
        lines.join("\n")
    });
}
