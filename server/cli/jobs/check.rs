//! `convene jobs check`: runs the check in a job's worktree, and prints the verdict.

use crate::{
    cli::{
        Output,
        check_flags::{SandboxFlags, check_request},
        client::{self, Client},
        dispatch::progress,
    },
    host::{self, platform::StopSignals},
    http::api::checks::{CancelCheck, CheckJob},
    jobs::{LaterCheck, model::Job},
    model::{
        Error, Result,
        check::{Check, CommandRun},
    },
};
use clap::Args;
use serde_json::json;
use std::{pin::pin, process::ExitCode};

/// A terminal shows this many of the last lines of a command that failed.
const LINES_SHOWN: usize = 40;

#[derive(Args)]
pub struct CheckArgs {
    pub(super) id: String,
    /// Run this shell command [default: the job's own check, or else the project's]
    #[arg(long = "check", value_name = "CMD")]
    command: Option<String>,
    /// How long it may run, as in 90s or 1h [default: the project's `check_timeout`, or 30m]
    #[arg(long, value_name = "DURATION")]
    check_timeout: Option<String>,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub async fn run(client: &Client, job: &Job, args: CheckArgs, output: &Output) -> Result<ExitCode> {
    let request = LaterCheck {
        check: check_request(args.command, args.check_timeout.as_deref())?,
        consent: args.sandbox.consent(),
        env: host::own_env(),
    };
    let mut signals = StopSignals::listen().map_err(Error::internal)?;
    let call = CheckJob { job: job.id.clone(), request };
    let mut checked = pin!(progress::show_during(client.call(&call), client, job.clone(), output));
    let check = tokio::select! {
        check = &mut checked => check?,
        () = signals.next() => {
            client.call(&CancelCheck { job: job.id.clone() }).await?;
            client::cancellable(signals, checked, async { Err(Error::conflict("The check is still stopping.")) }).await?
        }
    };

    let status = if check.passed() { "passed" } else { "failed" };
    let report = json!({"status": status, "job_id": job.id, "check": check.to_json(), "warnings": check.warnings()});
    show_failed_output(&check, output);
    output.show(&report, || check.failure().map_or_else(|| check.sentence(), |failure| failure.to_string()));
    for warning in check.warnings() {
        output.warn(warning);
    }
    if check.may_need_network() {
        output.note(&job.network_hint());
    }
    Ok(if check.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Shows a person the end of what a check printed, if it or its set-up failed.
pub fn show_failed_output(check: &Check, output: &Output) {
    for run in check.setup.iter().chain([&check.run]) {
        show_output_if_failed(run, output);
    }
}

pub fn show_output_if_failed(run: &CommandRun, output: &Output) {
    for line in output_if_failed(run) {
        output.note(&line);
    }
}

/// The command that failed and the last lines that it printed. There are none for a run that has passed or goes on.
pub(super) fn output_if_failed(run: &CommandRun) -> Vec<String> {
    let printed: Vec<&str> = run.output_tail.trim_end().lines().collect();
    if run.passed() || run.is_running() || printed.is_empty() {
        return Vec::new();
    }
    let shown = &printed[printed.len().saturating_sub(LINES_SHOWN)..];
    let mut lines = vec![format!("$ {}", run.last_command.as_deref().unwrap_or_default())];
    if shown.len() < printed.len() || run.is_output_cut {
        lines.push("  …".to_owned());
    }
    lines.extend(shown.iter().map(|line| format!("  {line}")));
    lines
}
