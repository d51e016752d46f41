//! Prints an implementation's steps and its outcome, as text or JSON.
//!
//! All text goes through [`Layout`], which spells out control characters, so only this file's colours reach a terminal.

use crate::{
    cli::{Output, terminal::Layout},
    http::{api::implementations::ImplementView, with_reset_time},
    implement::{
        json, judge,
        summary::{AttemptSummary, Outcome, Summary},
        timeline::{Line, LineKind, LineState},
    },
    model::{duration, text},
    runs::RunState,
};
use console::Style;
use std::{
    io::{self, Write},
    process::ExitCode,
};

const INDENT: &str = "  ";
/// The most findings or disputes that are listed under a step.
const DETAILS_SHOWN: usize = 5;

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
    if output.json {
        output.show(&json::document(&summary, url), String::new);
        // A person who reads the log learns the result there, whatever a program is given.
        if !has_steps {
            Output::alert(&text::visible(&format!("{}. {}", summary.headline(), summary.reason)));
        }
    } else {
        let mut report = TextReport { summary: &summary, layout: Layout::of_stdout(), lines: Vec::new() };
        report.add_attempts(has_steps);
        report.add_outcome(url);
        // A reader that has gone away, as `head` does, is not our error.
        let _ = writeln!(io::stdout(), "{}", report.lines.join("\n"));
    }
    summary.outcome.map_or(ExitCode::FAILURE, |outcome| outcome.exit_code().into())
}

pub fn show_started(view: &ImplementView, output: &Output) {
    let id = view.run.short_id();
    output.show(&json::document(&Summary::of(&view.run), &view.url), || {
        format!("It is running: {}\n`convene implement show {id} --wait` gives the result.", view.url)
    });
}

/// One step, as in `✗ Check `npm test`: failed (11 s)`, above the findings or disputes that came of it.
pub fn step(line: &Line, prefix: &str, layout: Layout) -> Vec<String> {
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
    let margin = " ".repeat(prefix.len()) + INDENT;
    let mut lines = layout.wrap_hanging(&words, prefix, INDENT);
    // A command's details are its output, which matters only if it fails to the end.
    if line.command.is_none() {
        for detail in line.details.iter().take(DETAILS_SHOWN) {
            lines.extend(layout.wrap_hanging(&format!("· {detail}"), &margin, INDENT));
        }
        if line.details.len() > DETAILS_SHOWN {
            lines.push(format!("{margin}· and {} more", line.details.len() - DETAILS_SHOWN));
        }
    }
    lines
}

struct TextReport<'a> {
    summary: &'a Summary<'a>,
    layout: Layout,
    lines: Vec<String>,
}

impl TextReport<'_> {
    fn add_attempts(&mut self, has_steps: bool) {
        let summary = self.summary;
        if has_steps {
            self.add_painted(Style::new().bold(), &summary.run.title);
            for warning in &summary.run.warnings {
                self.add(&format!("warning: {warning}"), "");
            }
        }
        for attempt in &summary.attempts {
            let remarks = remarks(attempt);
            if summary.attempts.len() > 1 {
                self.lines.push(String::new());
                self.add_painted(Style::new().bold(), &heading(summary, attempt));
                if let Some(branch) = attempt.branch() {
                    self.add(branch, INDENT);
                }
                self.add(&with_reset_time(&attempt.reason, attempt), INDENT);
            }
            if has_steps {
                for line in &attempt.lines {
                    self.lines.extend(step(line, INDENT, self.layout));
                }
            }
            if summary.attempts.len() == 1 && !remarks.is_empty() {
                self.lines.push(String::new());
            }
            for remark in remarks {
                self.lines.extend(self.layout.wrap_hanging(&remark, INDENT, INDENT));
            }
        }
        if let Some(ruling) = ruling(summary) {
            self.lines.push(String::new());
            self.add(&ruling, "");
        }
    }

    fn add_outcome(&mut self, url: &str) {
        let summary = self.summary;
        let chosen = summary.chosen();
        let style = match summary.outcome {
            None => Style::new(),
            Some(Outcome::Ready) if summary.is_checked() => Style::new().green(),
            Some(Outcome::Ready | Outcome::NeedsAttention) => Style::new().yellow(),
            Some(Outcome::Failed) => Style::new().red(),
        };
        let headline: Vec<String> = [Some(summary.headline()), chosen.size()].into_iter().flatten().collect();
        self.lines.push(String::new());
        self.add_painted(style.bold(), &headline.join(" · "));
        // With several attempts, the chosen one has said its own reason above.
        if summary.attempts.len() == 1 || summary.reason != chosen.reason {
            self.add(&with_reset_time(&summary.reason, chosen), "");
        }
        if !chosen.is_discarded() {
            for hint in summary.hints() {
                self.add(&hint, INDENT);
            }
        }
        if let Some(address) = summary.pull_request() {
            self.add(&format!("Pull request: {address}"), "");
        }
        self.add_next_steps();
        self.add_painted(Style::new().dim(), &summary.spend.line());
        self.add_painted(Style::new().dim(), url);
    }

    /// Says where the work is, and lists the commands that take it further.
    fn add_next_steps(&mut self) {
        let summary = self.summary;
        let chosen = summary.chosen();
        let id = summary.run.short_id();
        if summary.run.state == RunState::Running {
            self.add(&format!("`convene implement show {id} --wait` gives the result."), "");
            return;
        }
        let applied = chosen.attempt.worktree().and_then(|worktree| worktree.applied.as_ref());
        let latest = chosen.attempt.latest_inspection().map(|inspection| &inspection.tree);
        if applied.is_some() && applied == latest {
            self.add("It has been applied to your checkout.", "");
            return;
        }
        let has_work = chosen.commit().is_some() && !chosen.is_discarded();
        if summary.is_applied() {
            self.add("Another version of the work has been applied to your checkout.", "");
        } else if has_work {
            self.add("Your checkout is untouched.", "");
        }
        if !has_work {
            return;
        }
        let mut commands =
            vec![(format!("diff {id}"), "Read the work"), (format!("apply {id}"), "Merge it into your checkout")];
        if summary.outcome == Some(Outcome::Ready) && summary.pull_request().is_none() {
            commands.push((format!("pr {id}"), "Push it for a draft pull request"));
        }
        if summary.attempts.len() > 1 {
            commands.push((format!("pick {id} N"), "Choose another attempt"));
        }
        for (command, effect) in commands {
            self.lines.push(format!("{INDENT}convene implement {command:13}{effect}"));
        }
    }

    fn add(&mut self, prose: &str, indent: &str) {
        self.lines.extend(self.layout.wrap(prose, indent));
    }

    fn add_painted(&mut self, style: Style, prose: &str) {
        for line in self.layout.wrap(prose, "") {
            self.lines.push(self.layout.paint(style.clone(), &line));
        }
    }
}

fn heading(summary: &Summary, attempt: &AttemptSummary) -> String {
    let index = attempt.attempt.index;
    let mut facts = vec![format!("Attempt {}, by {}: {}", index + 1, attempt.agent(), attempt.label())];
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

fn ruling(summary: &Summary) -> Option<String> {
    let ruling = summary.ruling.as_ref()?;
    let (Some(winner), Some(judge)) = (ruling.winner, ruling.judge) else {
        return Some(format!("It is a tie. {}", ruling.reason));
    };
    let letters =
        ruling.order.iter().enumerate().map(|(at, index)| format!("{} is attempt {}", judge::letter(at), index + 1));
    let letters = letters.collect::<Vec<_>>().join(", ");
    Some(format!(
        "{judge} saw no names, and chose attempt {} in both orders: {} ({letters}.)",
        winner + 1,
        ruling.reason
    ))
}
