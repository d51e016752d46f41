//! Renders an attempt's steps as the rows of its card, with what each live step is doing now.

use super::ImplementationSnapshot;
use crate::{
    http::view::{Avatar, inline, steps},
    implement::{
        attempt::Attempt,
        model::{ImplementStep, Message, Stage},
        summary::AttemptSummary,
        timeline::{Line, LineKind, LineState},
        work::OpenFinding,
    },
    model::{duration, now_ms, text, turn::Turn, worktree::list},
};
use askama::Template;

/// The most characters of a command, and of one of the owner's messages, that a row shows.
const COMMAND_SHOWN: usize = 80;
const MESSAGE_SHOWN: usize = 600;

#[derive(Default, Template)]
#[template(path = "implementation/row.html")]
pub struct Row {
    id: String,
    /// `running`, `passed`, `failed` or `stopped`, or `said` for a message of the owner's.
    state: &'static str,
    /// The agent's mark, in place of an icon for the state.
    avatar: Option<Avatar>,
    title: String,
    /// The page of the step's job or review.
    link: Option<String>,
    command: Option<String>,
    badge: Option<String>,
    badge_class: &'static str,
    summary: String,
    time: String,
    /// When the live turn began, so that the browser can keep its time running.
    since_ms: Option<i64>,
    activity: Option<String>,
    /// The end of a failed command's output.
    output: String,
    details: Vec<String>,
    findings: Vec<FindingRow>,
    changed_tests: Option<ChangedTests>,
}

struct FindingRow {
    severity: String,
    title: String,
    place: Option<String>,
    link: Option<String>,
    dispute: Option<String>,
}

struct ChangedTests {
    count: String,
    files: String,
    edits: Vec<TestEdit>,
}

struct TestEdit {
    class: &'static str,
    text: String,
}

/// The attempt's steps, with the owner's messages among them.
pub fn of(snapshot: &ImplementationSnapshot, summary: &AttemptSummary) -> Vec<Row> {
    let attempt = &summary.attempt;
    let prefix = format!("attempt-{}", attempt.index + 1);
    let test_editor = step_that_changed_tests(attempt);
    let mut messages = attempt.messages().enumerate().peekable();
    let mut rows = Vec::new();
    for line in &summary.lines {
        while let Some((position, message)) = messages.next_if(|(_, message)| message.after_step < line.step) {
            rows.push(Row::of_message(format!("{prefix}-message-{position}"), message));
        }
        let Some(step) = snapshot.run.steps.iter().find(|step| step.number == line.step) else { continue };
        let is_setup = line.kind == LineKind::Setup;
        let id = format!("{prefix}-{}-{}", if is_setup { "setup" } else { "step" }, line.step);
        let mut row = Row::of_line(snapshot, id, line);
        if line.kind == LineKind::Review {
            row.describe_review(snapshot, summary, line, step);
        }
        if line.state == LineState::Running {
            row.follow(snapshot, attempt, line);
        }
        if !is_setup && let Some(question) = step.work.author_turn().and_then(|turn| turn.answer.question.as_ref()) {
            row.details.push(format!("Asked: {}", text::head(question, MESSAGE_SHOWN)));
        }
        if !is_setup && test_editor == Some(line.step) {
            row.changed_tests = ChangedTests::of(attempt);
        }
        rows.push(row);
    }
    for (position, message) in messages {
        rows.push(Row::of_message(format!("{prefix}-message-{position}"), message));
    }
    rows
}

impl Row {
    fn of_message(id: String, message: &Message) -> Self {
        let summary = text::head(&message.text, MESSAGE_SHOWN);
        Self { id, state: "said", title: "Steered".to_owned(), summary, ..Self::default() }
    }

    fn of_line(snapshot: &ImplementationSnapshot, id: String, line: &Line) -> Self {
        let (state, badge, badge_class) = match line.state {
            LineState::Running => ("running", Some("Running"), "busy"),
            LineState::Passed => ("passed", None, ""),
            LineState::Failed => ("failed", Some("Failed"), "bad"),
            LineState::Stopped => ("stopped", Some("Stopped"), ""),
        };
        let first_agent = line.agent.as_deref().and_then(|agents| agents.split(", ").next());
        let is_said_by_badge = badge.is_some_and(|badge| badge.eq_ignore_ascii_case(&line.summary));
        let mut row = Self {
            id,
            state,
            avatar: first_agent.map(|agent| snapshot.avatar(agent)),
            title: line.kind.label().to_owned(),
            link: line.job_id.as_ref().and_then(|job| snapshot.link(&format!("/jobs/{job}"))),
            command: line.command.as_deref().map(|command| text::head(command, COMMAND_SHOWN)),
            badge: badge.map(String::from),
            badge_class,
            summary: if is_said_by_badge { String::new() } else { line.summary.clone() },
            time: line.elapsed_ms.map(duration::display).unwrap_or_default(),
            ..Self::default()
        };
        if line.command.is_some() {
            row.output = line.details.iter().map(|printed| text::visible(printed)).collect::<Vec<_>>().join("\n");
        } else {
            row.details.clone_from(&line.details);
        }
        row
    }

    fn describe_review(
        &mut self,
        snapshot: &ImplementationSnapshot,
        summary: &AttemptSummary,
        line: &Line,
        step: &ImplementStep,
    ) {
        let attempt = &summary.attempt;
        let names = line.agent.as_deref().unwrap_or_default();
        self.title = format!("Review by {names}");
        self.link = line.review_id.as_ref().and_then(|id| snapshot.link(&format!("/reviews/{id}")));
        if let Some(review) = step.work.review().filter(|review| review.is_conclusive) {
            self.title = format!("Reviewed by {names}");
            self.badge = Some(std::mem::take(&mut self.summary));
            self.badge_class = match review.findings.len() {
                0 => "good",
                _ if review.blocking().next().is_some() => "bad",
                _ => "warn",
            };
            if attempt.conclusive_review_before(i64::MAX).is_some_and(|latest| latest.number == step.number) {
                // The open findings come first among the details, and here they get rows of their own.
                self.details.drain(..review.findings.len().min(self.details.len()));
                for (finding, dispute) in &summary.open_findings {
                    self.findings.push(FindingRow::new(finding, *dispute, self.link.as_deref()));
                }
                if self.badge_class == "warn" {
                    self.details.push("No finding is grave enough to start another round.".to_owned());
                }
            }
        }
        if self.summary.is_empty()
            && let Stage::Review { reviewers, .. } = &step.key.stage
            && reviewers.iter().all(|name| attempt.is_written_by(attempt.run.config.vendor_of(name)))
        {
            self.summary = "a fresh session of the author's vendor".to_owned();
        }
    }

    /// Adds what a live step is doing now.
    fn follow(&mut self, snapshot: &ImplementationSnapshot, attempt: &Attempt, line: &Line) {
        let latest = attempt.latest_job().map(|turn| &turn.job);
        let job = snapshot.jobs.iter().find(|job| Some(&job.id) == latest);
        match line.kind {
            LineKind::Setup => {
                self.activity = job.and_then(|job| last_line(&job.observations.setup.as_ref()?.output_tail))
            }
            LineKind::Check => {
                let Some(check) = job.and_then(|job| job.observations.later_check.as_ref()) else { return };
                if check.setup.as_ref().is_some_and(|setup| setup.is_running()) {
                    self.activity = Some("Setting up the changed dependencies".to_owned());
                } else if check.run.is_running() {
                    self.activity = last_line(&check.run.output_tail);
                }
            }
            LineKind::Implement | LineKind::Fix | LineKind::Steer => {
                if let Some(job) = job.filter(|job| line.job_id.as_ref() == Some(&job.id)) {
                    self.follow_turn(snapshot, job.turn());
                }
            }
            LineKind::Review => {
                let review = snapshot.reviews.iter().find(|review| line.review_id.as_ref() == Some(&review.id));
                if let Some(turn) = review.and_then(|review| review.turns().find(|turn| turn.ending.is_none())) {
                    self.follow_turn(snapshot, turn);
                }
            }
            LineKind::CheckBase | LineKind::Commit | LineKind::Wait | LineKind::Apply | LineKind::PullRequest => {}
        }
    }

    fn follow_turn(&mut self, snapshot: &ImplementationSnapshot, stored: &Turn) {
        let mut turn = stored.clone();
        snapshot.context.refresh(&mut turn);
        self.activity = steps::activity(&turn);
        self.since_ms = turn.started_ms;
        match turn.started_ms {
            Some(started_ms) => self.time = duration::display(now_ms() - started_ms),
            None => self.badge = Some("Queued".to_owned()),
        }
    }
}

fn last_line(output: &str) -> Option<String> {
    text::label(output.trim_end().lines().next_back(), 200)
}

impl FindingRow {
    fn new(finding: &OpenFinding, dispute: Option<&str>, review_url: Option<&str>) -> Self {
        Self {
            severity: finding.severity.to_string(),
            title: finding.title.clone(),
            place: finding.place.clone(),
            link: review_url.map(|url| format!("{url}#{}", finding.id)),
            dispute: dispute.map(String::from),
        }
    }
}

/// The number of the turn after which the existing tests first stood as they do now, if they were changed.
fn step_that_changed_tests(attempt: &Attempt) -> Option<i64> {
    let latest = attempt.latest_inspection().filter(|inspection| !inspection.changed_tests.is_empty())?;
    let has_same_edits = |step: &&&ImplementStep| {
        let inspection = step.work.inspection();
        inspection.is_some_and(|it| it.changed_tests == latest.changed_tests && it.test_edits == latest.test_edits)
    };
    let first = attempt.steps.iter().find(has_same_edits)?.number;
    attempt.writes().map(|write| write.step.number).rfind(|number| *number < first)
}

impl ChangedTests {
    fn of(attempt: &Attempt) -> Option<Self> {
        let inspection = attempt.latest_inspection()?;
        let edit = |line: &String| TestEdit {
            class: if line.starts_with('+') { "added" } else { "removed" },
            text: text::visible(line),
        };
        Some(Self {
            count: text::count(inspection.changed_tests.len(), "existing test file"),
            files: list(&inspection.changed_tests),
            edits: inspection.test_edits.iter().map(edit).collect(),
        })
    }
}
