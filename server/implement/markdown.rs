//! Writes an implementation's outcome in Markdown: for mail and rooms, and as a pull request's description.

use super::{
    model::TaskSource,
    summary::{AttemptSummary, Summary},
};
use crate::{
    host::github::{Redactor, escape},
    model::text,
};

/// The most characters of a task, and the most findings, that a description quotes.
const TASK_SHOWN: usize = 8_000;
const FINDINGS_SHOWN: usize = 20;

pub fn outcome(summary: &Summary, url: &str) -> String {
    let chosen = summary.chosen();
    let mut parts = vec![
        format!("**{}**: {}", escape::inline(&summary.headline()), escape::inline(&summary.run.title)),
        escape::inline(&summary.reason),
    ];
    if summary.attempts.len() > 1 {
        let line = |it: &AttemptSummary| format!("- {}. {}: {}", it.attempt.index + 1, it.agent(), it.label());
        parts.push(summary.attempts.iter().map(line).collect::<Vec<_>>().join("\n"));
    }
    parts.extend(chosen.size().map(|size| format!("By {}: {size}.", chosen.agent())));
    parts.extend(remarks(chosen, escape::inline));
    parts.extend(summary.hints());
    if chosen.commit().is_some() && !summary.is_applied() {
        parts.push(format!(
            "The run left the checkout untouched. `convene implement apply {}` brings the work there.",
            summary.run.short_id()
        ));
    }
    parts.push(format!("{} · {url}", summary.spend.line()));
    parts.join("\n\n")
}

/// The task and the review of one attempt. Whoever opens the pull request adds its authors and its check.
pub fn pull_request(summary: &Summary, index: usize, redactor: &Redactor) -> String {
    let config = &summary.run.config;
    let chosen = &summary.attempts[index];
    let mut parts = vec!["## Task".to_owned(), escape::prose(&text::head(&redactor.redact(&config.task), TASK_SHOWN))];
    if let Some(TaskSource::Issue { number, .. }) = config.source {
        parts.push(format!("Closes #{number}."));
    }
    parts.push("## Review".to_owned());
    parts.push(match chosen.attempt.current_review() {
        Some(review) if !review.read_by.is_empty() => format!(
            "Reviewed by {}{}. {}",
            escape::inline(&review.read_by.join(" and ")),
            match chosen.attempt.rounds_used() {
                0 => String::new(),
                rounds => format!(", after {}", text::count(rounds, "fix round")),
            },
            if chosen.open_findings.is_empty() { "No finding is open." } else { "These findings are open:" }
        ),
        _ => "These files were not reviewed.".to_owned(),
    });
    parts.extend(remarks(chosen, |words| escape::inline(&redactor.redact(words))));
    parts.join("\n\n")
}

/// Lists the open findings, the dismissed ones and the flags. `inline` makes a text fit to be shown there.
fn remarks(attempt: &AttemptSummary, inline: impl Fn(&str) -> String) -> Vec<String> {
    let mut findings = Vec::new();
    for (finding, dispute) in attempt.open_findings.iter().take(FINDINGS_SHOWN) {
        let place = place_in_words(finding.place.as_deref());
        let dispute = dispute.map(|reason| format!(" The author disputes it: {}", inline(reason)));
        findings.push(format!(
            "- {}{place}: {}{}",
            finding.severity,
            inline(&finding.title),
            dispute.unwrap_or_default()
        ));
    }
    if attempt.open_findings.len() > FINDINGS_SHOWN {
        findings.push(format!("- and {} more", attempt.open_findings.len() - FINDINGS_SHOWN));
    }
    let flags: Vec<String> = attempt.flags.iter().map(|flag| format!("**Note:** {}", inline(&flag.message))).collect();
    let lists = [findings.join("\n"), dismissals(attempt, &inline), flags.join("\n\n")];
    lists.into_iter().filter(|list| !list.is_empty()).collect()
}

/// Lists the findings that the owner dismissed, each with the reason. It is empty if there are none.
fn dismissals(attempt: &AttemptSummary, inline: impl Fn(&str) -> String) -> String {
    let dismissed = attempt.attempt.dismissed_findings();
    if dismissed.is_empty() {
        return String::new();
    }
    let mut lines = vec![format!("The owner dismissed {}:\n", text::count(dismissed.len(), "finding"))];
    for finding in dismissed.iter().take(FINDINGS_SHOWN) {
        let place = place_in_words(finding.place.as_deref());
        let reason = inline(&finding.reason);
        lines.push(format!("- {}{place}: {} (dismissed: {reason})", finding.severity, inline(&finding.title)));
    }
    if dismissed.len() > FINDINGS_SHOWN {
        lines.push(format!("- and {} more", dismissed.len() - FINDINGS_SHOWN));
    }
    lines.join("\n")
}

fn place_in_words(place: Option<&str>) -> String {
    place.map(|place| format!(" in {}", escape::code_span(place))).unwrap_or_default()
}
