//! `convene jobs commit` and `pr`: commit a job's work on its branch, and open a pull request for it.

use crate::{
    cli::{Output, client::Client},
    host,
    http::api::{
        Call,
        branches::{CommitJob, PublishJob},
    },
    jobs::{PublishOptions, model::Job},
    model::{
        Error, Result,
        branch::HeldPush,
        branch_report::{CommitReport, NO_HOOKS, Publication, PullRequestReport},
        check::Check,
        text,
    },
};
use clap::Args;
use serde_json::{Value, json};
use std::process::ExitCode;

#[derive(Args)]
pub struct CommitArgs {
    pub(super) id: String,
    /// The commit's message [default: from the task]
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

#[derive(Args)]
pub struct PrArgs {
    pub(super) id: String,
    /// The branch to open it against [default: the one that the job started from]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Push without asking, even if the branch holds your own uncommitted work or unpushed commits
    #[arg(long, short)]
    yes: bool,
}

pub async fn commit(client: &Client, job: &Job, args: CommitArgs, output: &Output) -> Result<ExitCode> {
    let report = client.call(&CommitJob { job: job.id.clone(), message: args.message, env: host::own_env() }).await?;
    let status = if report.is_new { "committed" } else { "unchanged" };
    output.show(&commit_json(status, job, &report), || match &report.commit {
        Some(_) => format!("{}\n{}\n{NO_HOOKS}", commit_sentence(&report), report.check_sentence()),
        None => commit_sentence(&report),
    });
    Ok(finish(&report, output))
}

pub async fn pr(client: &Client, job: &Job, args: PrArgs, output: &Output) -> Result<ExitCode> {
    let options = PublishOptions { tree: None, base: args.base, is_confirmed: args.yes };
    publish(client, job, options, output, |options| PublishJob { job: job.id.clone(), options, env: host::own_env() })
        .await
}

/// Makes the call that opens a pull request, and makes it again if the owner agrees to publish their own work too.
pub async fn publish<C: Call<Response = Publication>>(
    client: &Client,
    job: &Job,
    mut options: PublishOptions,
    output: &Output,
    call: impl Fn(PublishOptions) -> C,
) -> Result<ExitCode> {
    loop {
        let held = match client.call(&call(options.clone())).await? {
            Publication::Published(report) => return Ok(show_pull_request(job, &report, output)),
            Publication::Held(held) => held,
        };
        output.note(&describe_held(&held));
        if !output.can_ask() {
            return Ok(refuse_held(job, &held, output));
        }
        if !output.agrees("Push it all the same?") {
            output.note("Nothing was pushed. The work is committed on its branch.");
            return Ok(ExitCode::FAILURE);
        }
        options.tree = Some(held.tree);
        options.is_confirmed = true;
    }
}

fn describe_held(held: &HeldPush) -> String {
    let mut lines = vec![format!("This branch would also publish work of your own in {}.", held.repository)];
    for (heading, items) in held.own_work.sections() {
        lines.push(heading.to_owned());
        lines.extend(items.iter().map(|item| format!("  {}", text::visible(item))));
    }
    lines.join("\n")
}

fn refuse_held(job: &Job, held: &HeldPush, output: &Output) -> ExitCode {
    let error = Error::conflict("Nothing was pushed: the branch holds work of your own that the remote lacks.")
        .hint("Add --yes to publish that too.");
    let report = json!({
        "status": "needs_confirmation",
        "job_id": job.id,
        "uncommitted_files": held.own_work.uncommitted_files,
        "unpushed_commits": held.own_work.unpushed_commits,
        "error_kind": error.kind,
        "error": error.message,
        "hints": error.hints,
    });
    output.show(&report, || error.to_string());
    ExitCode::FAILURE
}

fn show_pull_request(job: &Job, report: &PullRequestReport, output: &Output) -> ExitCode {
    let PullRequestReport { commit, pull_request, remote, base, .. } = report;
    let (status, sentence) = match (report.is_new, report.was_pushed) {
        (true, _) => ("opened", format!("Opened a draft pull request against {base}:")),
        (false, true) => ("updated", "The pull request has the new work:".to_owned()),
        (false, false) => ("unchanged", "The pull request has all of the work already:".to_owned()),
    };
    let mut printed = commit_json(status, job, commit);
    printed["url"] = json!(pull_request.url);
    printed["number"] = json!(pull_request.number);
    printed["remote"] = json!(remote);
    printed["remote_branch"] = json!(pull_request.remote_branch);
    printed["base"] = json!(base);
    printed["warnings"] = json!([commit.all_warnings(), report.warnings.clone()].concat());

    let mut lines = Vec::new();
    if commit.is_new {
        lines.push(commit_sentence(commit));
    }
    if report.was_pushed {
        lines.push(format!("Pushed {} to {remote}.", pull_request.remote_branch));
    }
    lines.extend([commit.check_sentence(), NO_HOOKS.to_owned(), sentence, pull_request.url.clone()]);
    output.show(&printed, || lines.join("\n"));
    for warning in &report.warnings {
        output.warn(warning);
    }
    finish(commit, output)
}

fn commit_sentence(report: &CommitReport) -> String {
    let branch = &report.branch;
    match &report.commit {
        Some(commit) if report.is_new => format!("Committed {commit:.8} on {branch}."),
        Some(commit) => format!("Nothing new to commit: {commit:.8} on {branch} has all of the work."),
        None => "Nothing to commit: the job changed no file that git would track.".to_owned(),
    }
}

fn commit_json(status: &str, job: &Job, report: &CommitReport) -> Value {
    json!({
        "status": status,
        "job_id": job.id,
        "branch": report.branch,
        "commit": report.commit,
        "tree": report.tree,
        "check_verdict": report.check_verdict(),
        "check": report.check.as_ref().map(Check::to_json),
        "hooks_ran": false,
        "left_out": report.left_out,
        "ignored": report.ignored,
        "by_products": report.by_products,
        "warnings": report.all_warnings(),
    })
}

/// Prints the warnings. As with an apply, the command fails if some of the work was left out.
fn finish(report: &CommitReport, output: &Output) -> ExitCode {
    for warning in report.all_warnings() {
        output.warn(warning);
    }
    if report.left_out.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
