//! `convene jobs commit` and `pr`: commit a job's work on its branch, and open a pull request for it.

use crate::{
    cli::{Output, client::Client},
    host,
    http::api::branches::CommitJob,
    jobs::model::Job,
    model::{
        Result,
        branch::{CommitReport, NO_HOOKS},
        check::Check,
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

pub async fn commit(client: &Client, job: &Job, args: CommitArgs, output: &Output) -> Result<ExitCode> {
    let report = client.call(&CommitJob { job: job.id.clone(), message: args.message, env: host::own_env() }).await?;
    let status = if report.is_new { "committed" } else { "unchanged" };
    output.show(&commit_json(status, job, &report), || match &report.commit {
        Some(_) => format!("{}\n{}\n{NO_HOOKS}", commit_sentence(&report), report.check_sentence()),
        None => commit_sentence(&report),
    });
    Ok(finish(&report, output))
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
