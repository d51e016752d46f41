//! Says what an implementation will do before it starts: who works, from where, and the most that it can spend.

use crate::{
    cli::{Output, terminal::Layout},
    implement::{
        Preview,
        model::{ImplementConfig, Implementation, OnLimit},
    },
    model::{duration, now_ms, text},
};
use serde_json::json;

/// Prints the plan of a run that has just started, on stderr.
pub fn announce(run: &Implementation) {
    say(&sentences(run).join("\n"));
}

/// Prints prose on stderr, wrapped if that is a terminal.
pub fn say(prose: &str) {
    Output::alert(&Layout::of_stderr().wrap(prose, "").join("\n"));
}

pub fn show_preview(Preview { run, setup }: &Preview, output: &Output) {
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
        "deadline_ms": run.deadline_ms,
        "timeout_ms": config.turn_timeout.as_millis() as u64,
        "on_limit": config.on_limit,
        "apply": config.delivery.applies,
        "pr": config.delivery.opens_pull_request,
        "warnings": run.warnings,
    });
    output.show(&value, || {
        let mut lines = sentences(run);
        if !setup.is_empty() {
            lines.push(format!("Each worktree is set up with `{}`.", setup.join(" && ")));
        }
        lines.push("Nobody was called.".to_owned());
        Layout::of_stdout().wrap(&lines.join("\n"), "").join("\n")
    });
}

fn sentences(run: &Implementation) -> Vec<String> {
    let config = &run.config;
    let mut lines = vec![run.title.clone()];
    lines.extend(roles(run));
    lines.push(start(config));
    lines.extend(delivery(config).map(String::from));
    match config.on_limit {
        OnLimit::Ask => {}
        OnLimit::Wait => lines.push("At a vendor's limit, it waits for the reset and goes on.".to_owned()),
        OnLimit::Switch => lines.push(substitutes(run)),
    }
    lines.push(limits(run));
    if run.budget.turns.is_some_and(|turns| turns as usize <= config.authors.len()) {
        lines.push("warning: That leaves no turn for a review, so the work cannot end ready.".to_owned());
    }
    lines.extend(run.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

/// Who writes and who reviews each attempt, and the check.
fn roles(run: &Implementation) -> Vec<String> {
    let config = &run.config;
    let check = match &config.check {
        Some(check) => format!("Convene checks with `{}`", check.commands.join(" && ")),
        None => "nothing is checked".to_owned(),
    };
    let mut lines = Vec::new();
    for attempt in run.attempts() {
        let reviewers = attempt.reviewers(&[]);
        let is_own_vendor = reviewers.iter().all(|name| config.vendor_of(name) == config.vendor_of(attempt.author()));
        let session = if is_own_vendor { " in a fresh session" } else { "" };
        let verb = if reviewers.len() == 1 { "reviews" } else { "review" };
        let prefix = prefix(run, attempt.index);
        let author = attempt.author();
        lines.push(format!("{prefix}{author} writes, {check}, and {} {verb}{session}.", reviewers.join(" and ")));
    }
    lines
}

/// Marks a line as one attempt's, in a run that has several.
pub fn prefix(run: &Implementation, index: usize) -> String {
    if run.config.authors.len() > 1 { format!("[{}] ", index + 1) } else { String::new() }
}

fn start(config: &ImplementConfig) -> String {
    let branch = config.branch.as_ref().map(|branch| format!(", on the new branch {branch}")).unwrap_or_default();
    format!("It starts from {}{branch}.", config.start_in_words())
}

fn delivery(config: &ImplementConfig) -> Option<&'static str> {
    match (config.delivery.opens_pull_request, config.delivery.applies) {
        (true, true) => Some("Work that is ready is pushed for a draft pull request, and applied to your checkout."),
        (true, false) => Some("Work that is ready is pushed for a draft pull request."),
        (false, true) => Some("Work that is ready is applied to your checkout."),
        (false, false) => None,
    }
}

fn substitutes(run: &Implementation) -> String {
    let config = &run.config;
    let mut names = Vec::new();
    for substitute in &config.substitutes {
        if config.authors.iter().any(|author| author.vendor != substitute.vendor) {
            names.push(substitute.name());
        }
    }
    if names.is_empty() {
        return "warning: No other vendor can take the writing over, so at a limit the run waits for you.".to_owned();
    }
    format!("At a vendor's limit, the work may go to {}.", names.join(" or "))
}

pub fn limits(run: &Implementation) -> String {
    let separator = if run.budget.usd.is_some() { "," } else { " and" };
    let rounds = text::count(run.config.rounds, "fix round");
    let mut sentence = format!("At most {rounds}{separator} {}", run.budget.line());
    if let Some(deadline_ms) = run.deadline_ms {
        sentence += &format!(", within {}", duration::typed(round_up(deadline_ms - now_ms())));
    }
    sentence + "."
}

/// Rounds the time that is left up to a second, or to a minute if it is long, so that `--deadline 2h` reads as typed.
fn round_up(ms: i64) -> i64 {
    let unit = if ms > 300_000 { 60_000 } else { 1000 };
    (ms.max(1) + unit - 1) / unit * unit
}
