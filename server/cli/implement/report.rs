//! Prints an implementation: its plan before it starts, and its outcome as text or JSON.

use crate::{
    cli::Output,
    http::api::implementations::ImplementView,
    implement::{
        json, judge,
        model::{Implementation, OnLimit},
        summary::{AttemptSummary, Summary},
        timeline::{Line, LineKind, LineState},
    },
    model::{duration, now_ms, text},
    runs::RunState,
};
use std::process::ExitCode;

/// Prints the outcome, and returns its exit code. A run that is still going exits as one that failed.
pub fn show(view: &ImplementView, output: &Output) -> ExitCode {
    print(view, false, output)
}

/// As [`show`], with every step, for a reader who has not seen them go by.
pub fn show_with_steps(view: &ImplementView, output: &Output) -> ExitCode {
    print(view, true, output)
}

fn print(ImplementView { run, url }: &ImplementView, has_steps: bool, output: &Output) -> ExitCode {
    let summary = Summary::of(run);
    output.show(&json::document(&summary, url), || readable(&summary, url, has_steps));
    summary.outcome.map_or(ExitCode::FAILURE, |outcome| outcome.exit_code().into())
}

pub fn show_started(view: &ImplementView, output: &Output) {
    let id = view.run.short_id();
    output.show(&json::document(&Summary::of(&view.run), &view.url), || {
        format!("It is running: {}\n`convene implement show {id} --wait` gives the result.", view.url)
    });
}

/// Who will do what, and the most that it can spend.
pub fn plan(run: &Implementation) -> Vec<String> {
    let config = &run.config;
    let mut lines = vec![text::visible(&run.title)];
    let check = match &config.check {
        Some(check) => format!("Convene checks with `{}`", text::visible(&check.commands.join(" && "))),
        None => "nothing is checked".to_owned(),
    };
    for attempt in run.attempts() {
        let reviewers = attempt.reviewers(&[]);
        let is_own_vendor = reviewers.iter().all(|name| config.vendor_of(name) == config.vendor_of(attempt.author()));
        let session = if is_own_vendor { " in a fresh session" } else { "" };
        lines.push(format!("{} writes, {check}, and {} reviews{session}.", attempt.author(), reviewers.join(" and ")));
    }
    if config.on_limit == OnLimit::Switch {
        let names: Vec<&str> = config.substitutes.iter().map(|member| member.name()).collect();
        lines.push(format!("At a limit, the work may go to {}.", names.join(" or ")));
    }
    lines.push(limits(run));
    lines.extend(run.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

pub fn limits(run: &Implementation) -> String {
    let deadline =
        run.deadline_ms.map(|ms| format!(", within {}", duration::display(ms - now_ms()))).unwrap_or_default();
    format!("At most {} and {}{deadline}.", text::count(run.config.rounds, "fix round"), run.budget.line())
}

/// One step on one line, as in `✗ Check `npm test`: failed (11s)`.
pub fn step(line: &Line) -> String {
    let mark = match line.state {
        LineState::Running => '…',
        LineState::Passed => '✓',
        LineState::Failed => '✗',
        LineState::Stopped => '-',
    };
    let mut words = format!("{mark} {}", line.kind.label());
    if let Some(command) = &line.command {
        words += &format!(" `{}`", text::head(command, 60));
    }
    if let Some(agent) = &line.agent {
        words += &format!(" by {agent}");
    }
    if !line.summary.is_empty() {
        words += &format!(": {}", line.summary);
    }
    if let Some(ms) = line.elapsed_ms {
        words += &format!(" ({})", duration::display(ms));
    }
    text::visible(&words)
}

fn readable(summary: &Summary, url: &str, has_steps: bool) -> String {
    let run = summary.run;
    let is_single = summary.attempts.len() == 1;
    let mut lines = Vec::new();
    if has_steps {
        lines.push(run.title.clone());
        lines.extend(run.warnings.iter().map(|warning| format!("warning: {warning}")));
    }
    for attempt in &summary.attempts {
        if !is_single {
            lines.push(String::new());
            lines.push(heading(summary, attempt));
            lines.push(format!("  {}", attempt.reason));
        }
        if has_steps {
            lines.extend(attempt.lines.iter().map(|line| format!("  {}", step(line))));
        }
        lines.extend(remarks(attempt).into_iter().map(|remark| format!("  {remark}")));
    }
    lines.extend(ruling(summary));
    lines.push(String::new());
    let chosen = summary.chosen();
    lines.push([Some(summary.headline()), chosen.size()].into_iter().flatten().collect::<Vec<_>>().join(" · "));
    lines.push(summary.reason.clone());
    lines.extend(summary.hints().iter().map(|hint| format!("  {hint}")));
    lines.extend(summary.pull_request().map(|address| format!("Pull request: {address}")));
    if summary.is_applied() {
        lines.push("It has been applied to your checkout.".to_owned());
    } else if chosen.commit().is_some() && run.state != RunState::Running && !chosen.is_discarded() {
        lines.push(format!(
            "Your checkout is untouched. `convene implement apply {}` merges the work into it.",
            run.short_id()
        ));
    }
    lines.push(format!("── {} · {url}", summary.spend.line()));
    lines.iter().flat_map(|line| line.split('\n')).map(text::visible).collect::<Vec<_>>().join("\n")
}

fn heading(summary: &Summary, attempt: &AttemptSummary) -> String {
    let index = attempt.attempt.index;
    let mut facts = vec![format!("Attempt {}, by {}: {}", index + 1, attempt.agent(), attempt.label())];
    facts.extend(attempt.branch().map(String::from));
    facts.extend(attempt.size());
    if summary.recommended == Some(index) {
        facts.push("recommended".to_owned());
    }
    if summary.run.data.picked == Some(index) {
        facts.push("your pick".to_owned());
    }
    facts.join(" · ")
}

/// The output of a command that still fails, the open findings and the flags.
fn remarks(attempt: &AttemptSummary) -> Vec<String> {
    let mut remarks = Vec::new();
    let last_command = attempt.lines.iter().rfind(|line| matches!(line.kind, LineKind::Setup | LineKind::Check));
    if let Some(line) = last_command.filter(|line| !line.details.is_empty()) {
        remarks.push(format!("$ {}", line.command.as_deref().unwrap_or_default()));
        remarks.extend(line.details.iter().map(|output| format!("  {output}")));
    }
    for (finding, dispute) in &attempt.open_findings {
        let place = finding.place.as_ref().map(|place| format!(" {place}")).unwrap_or_default();
        remarks.push(format!("{} {}{place}: {}", finding.id, finding.severity, finding.title));
        remarks.extend(dispute.map(|reason| format!("  The author disputes it: {reason}")));
    }
    remarks.extend(attempt.flags.iter().map(|flag| format!("note: {}", flag.message)));
    remarks
}

fn ruling(summary: &Summary) -> Vec<String> {
    let Some(ruling) = &summary.ruling else { return Vec::new() };
    let (Some(winner), Some(judge)) = (ruling.winner, ruling.judge) else {
        return vec![String::new(), format!("It is a tie. {}", ruling.reason)];
    };
    let letters =
        ruling.order.iter().enumerate().map(|(at, index)| format!("{} is attempt {}", judge::letter(at), index + 1));
    vec![
        String::new(),
        format!("{judge} saw no names, and chose attempt {} in both orders: {}", winner + 1, ruling.reason),
        format!("({}.)", letters.collect::<Vec<_>>().join(", ")),
    ]
}
