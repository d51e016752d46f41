//! Tells an attempt's steps as a reader follows them: set-up, turns, checks, reviews and the commit, one line each.

use super::{
    attempt::Attempt,
    model::{ImplementStep, Purpose, Stage},
    work::{ActionResult, AuthorTurn, ReviewResult, Work},
};
use crate::{
    model::{
        ErrorKind,
        check::{CommandRun, CommandState},
        id::{RunId, TurnId},
        text,
    },
    reviews::model::Severity,
    runs::RunState,
};
use serde::Serialize;

/// How many of the last lines of a failed command's output a line carries.
const OUTPUT_LINES: usize = 12;

#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// The number of the step. A turn and the set-up before it share one.
    pub step: i64,
    pub kind: LineKind,
    pub state: LineState,
    /// The author or the reviewers.
    pub agent: Option<String>,
    /// The commands of a set-up or a check.
    pub command: Option<String>,
    /// What came of the step, on one line. It may be an agent's own words.
    pub summary: String,
    /// The end of a failed command's output, or the titles of a review's findings.
    pub details: Vec<String>,
    pub elapsed_ms: Option<i64>,
    pub job_id: Option<TurnId>,
    pub review_id: Option<RunId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    Setup,
    Implement,
    Fix,
    /// A turn that follows the owner's message.
    Steer,
    Check,
    CheckBase,
    Review,
    Commit,
    Wait,
    Apply,
    PullRequest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LineState {
    Running,
    /// The step did its work, a check passed, or a review has nothing that blocks.
    Passed,
    Failed,
    Stopped,
}

impl LineKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Setup => "Set up",
            Self::Implement => "Implement",
            Self::Fix => "Fix",
            Self::Steer => "Follow up",
            Self::Check => "Check",
            Self::CheckBase => "Check the base",
            Self::Review => "Review",
            Self::Commit => "Commit",
            Self::Wait => "Wait for the limit",
            Self::Apply => "Apply",
            Self::PullRequest => "Pull request",
        }
    }
}

pub fn lines(attempt: &Attempt) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut base_check = attempt.run.base_check();
    for (position, step) in attempt.steps.iter().enumerate() {
        let is_taken_over = attempt.steps[position + 1..].iter().any(|later| resumes(later, step));
        if is_taken_over || (step.has_ended && matches!(step.work, Work::Pending)) {
            continue;
        }
        lines.extend(lines_of(attempt, step));
        if step.work.check().is_some_and(|check| check.run.has_found_fault())
            && let Some(base) = base_check.take()
        {
            lines.extend(lines_of(attempt, base));
        }
    }
    lines
}

fn resumes(later: &ImplementStep, step: &ImplementStep) -> bool {
    let Stage::Review { resumes: Some(id), .. } = &later.key.stage else { return false };
    step.work.review().is_some_and(|review| review.id == *id)
}

fn lines_of(attempt: &Attempt, step: &ImplementStep) -> Vec<Line> {
    let kind = match &step.key.stage {
        Stage::Write { purpose: Purpose::Task, .. } => LineKind::Implement,
        Stage::Write { purpose: Purpose::Steering, .. } => LineKind::Steer,
        Stage::Write { .. } => LineKind::Fix,
        Stage::Check { .. } => LineKind::Check,
        Stage::CheckBase => LineKind::CheckBase,
        Stage::Review { .. } => LineKind::Review,
        Stage::Commit { .. } => LineKind::Commit,
        Stage::WaitForLimit { .. } => LineKind::Wait,
        Stage::Apply { .. } => LineKind::Apply,
        Stage::OpenPullRequest { .. } => LineKind::PullRequest,
        Stage::Inspect | Stage::Judge { .. } => return Vec::new(),
    };
    let mut line = Line::of_step(step, kind);
    match &step.key.stage {
        Stage::Write { agent, .. } => line.agent = Some(agent.clone()),
        Stage::Review { reviewers, .. } => line.agent = Some(reviewers.join(", ")),
        Stage::Check { .. } | Stage::CheckBase => {
            line.command = attempt.run.config.check.as_ref().map(|check| check.commands.join(" && "));
        }
        _ => {}
    }
    let mut setup = None;
    match &step.work {
        Work::Author(turn) => {
            setup = turn.setup.as_ref();
            line.describe_turn(turn);
        }
        Work::Review(review) => line.describe_review(review),
        Work::Action(result) => match &**result {
            ActionResult::Checked(check) => {
                setup = if kind == LineKind::Check { check.setup.as_ref() } else { None };
                line.describe_run(&check.run);
            }
            ActionResult::Committed(committed) => line.summary = committed.commit.chars().take(7).collect(),
            ActionResult::Applied { files } => line.summary = text::count(*files, "file"),
            ActionResult::PullRequestOpened { url } => line.summary.clone_from(url),
            ActionResult::Inspected(_) | ActionResult::Waited => {}
        },
        Work::Pending | Work::Judge(_) | Work::Failed(_) => {}
    }
    let Some(setup) = setup else { return vec![line] };
    let mut first = Line { job_id: line.job_id.clone(), ..Line::of_step(step, LineKind::Setup) };
    first.describe_run(setup);
    let has_turn_begun = step.work.author_turn().is_none_or(|turn| turn.started_ms.is_some());
    if setup.passed() || has_turn_begun { vec![first, line] } else { vec![first] }
}

impl Line {
    fn of_step(step: &ImplementStep, kind: LineKind) -> Self {
        let failure = if step.has_ended { step.work.failure() } else { None };
        let state = match failure.map(|error| error.kind) {
            _ if !step.has_ended => LineState::Running,
            None => LineState::Passed,
            Some(ErrorKind::Cancelled | ErrorKind::Interrupted) => LineState::Stopped,
            Some(_) => LineState::Failed,
        };
        Self {
            step: step.number,
            kind,
            state,
            agent: None,
            command: None,
            summary: failure.and_then(|error| text::label(Some(&error.message), 300)).unwrap_or_default(),
            details: Vec::new(),
            elapsed_ms: None,
            job_id: None,
            review_id: None,
        }
    }

    fn describe_turn(&mut self, turn: &AuthorTurn) {
        self.job_id = Some(turn.job.clone());
        self.elapsed_ms = turn.ended_ms.zip(turn.started_ms).map(|(ended, started)| ended - started);
        if turn.failure.is_none() {
            self.summary.clone_from(&turn.answer.summary);
            let disputes = turn.answer.disputes.iter();
            self.details = disputes.map(|it| format!("Disputes {}: {}", it.finding, it.reason)).collect();
        }
    }

    fn describe_review(&mut self, review: &ReviewResult) {
        self.review_id = Some(review.id.clone());
        self.elapsed_ms = review.ended_ms.map(|ended| ended - review.started_ms);
        if review.state == RunState::Paused {
            self.summary = "paused before extra usage".to_owned();
        }
        if !review.is_conclusive {
            return;
        }
        let mut counts = Vec::new();
        for severity in [Severity::High, Severity::Medium, Severity::Low] {
            let count = review.findings.iter().filter(|finding| finding.severity == severity).count();
            if count > 0 {
                counts.push(format!("{count} {severity}"));
            }
        }
        if !review.dismissed.is_empty() {
            counts.push(format!("{} dismissed", review.dismissed.len()));
        }
        if review.read_by.is_empty() {
            self.summary = "nothing was read".to_owned();
        } else {
            self.agent = Some(review.read_by.join(", "));
            self.summary = if counts.is_empty() { "clean".to_owned() } else { counts.join(", ") };
        }
        self.details = review.findings.iter().map(|finding| finding.title.clone()).collect();
        self.details.extend(review.dismissed.iter().map(|finding| format!("Dismissed: {}", finding.title)));
        if review.blocking().next().is_some() {
            self.state = LineState::Failed;
        }
    }

    fn describe_run(&mut self, run: &CommandRun) {
        self.command = Some(run.commands.join(" && "));
        self.elapsed_ms = run.elapsed_ms.map(u64::cast_signed);
        self.state = match run.state {
            CommandState::Running => LineState::Running,
            CommandState::Passed => LineState::Passed,
            CommandState::Cancelled | CommandState::Interrupted => LineState::Stopped,
            _ => LineState::Failed,
        };
        self.summary = run.state.label().to_owned();
        if self.state == LineState::Failed {
            let output: Vec<&str> = run.output_tail.trim_end().lines().collect();
            let shown = &output[output.len().saturating_sub(OUTPUT_LINES)..];
            self.details = shown.iter().map(|line| text::head(line, 200)).collect();
        }
    }
}
