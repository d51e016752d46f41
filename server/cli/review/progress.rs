//! Says on stderr what a review will ask, and how each reviewer is getting on: live on a terminal, and otherwise a line
//! for each change.

use super::report;
use crate::{
    cli::{
        Output,
        follow::{Followed, Follower, Observer},
    },
    http::api::reviews::ReviewView,
    model::text,
    reviews::{
        ReviewWorkflow,
        model::{Review, ReviewConfig},
        summary::{ReviewerState, Summary},
    },
    runs::RunState,
};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(120);

struct ReviewObserver {
    bars: MultiProgress,
    /// One for each reviewer, in the review's order.
    rows: Vec<Row>,
}

struct Row {
    bar: ProgressBar,
    status: String,
}

/// How a command comes to wait for a review.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Started,
    Resumed,
    /// The review was running already, so it is not this command's to cancel.
    Joined,
}

/// Says what is being reviewed, and for a new review by whom and what that can cost.
pub fn announce(ReviewView { run: review, url }: &ReviewView, role: Role) {
    let mut lines = report::heading(&review.config, &review.warnings);
    match role {
        Role::Started => lines.push(plan(&review.config)),
        Role::Resumed => lines.push(format!("Going on with {}. No finished turn is repeated.", review.id)),
        Role::Joined => lines.push(format!("{} is already running, so nothing more was started.", review.id)),
    }
    lines.push(format!("Watch it at {url}"));
    Output::alert(&lines.join("\n"));
}

/// Names the reviewers, the turns that they take, and the most that there can be.
pub fn plan(config: &ReviewConfig) -> String {
    let mut names = Vec::new();
    for reviewer in &config.reviewers {
        let mark = if reviewer.agent.text_only { " (no tools)" } else { "" };
        names.push(format!("{}{mark}", reviewer.name()));
    }
    let parts = if config.parts.len() > 1 { format!(" in {} parts", config.parts.len()) } else { String::new() };
    let extras = if config.verifies { "verification and corrections" } else { "corrections" };
    let turns = text::count(config.review_turns(), "turn");
    format!("Reviewers: {}\n{turns}{parts}, and at most {} with {extras}.", names.join(", "), config.max_turns())
}

/// Shows a message until the bar is cleared, if stderr is a terminal.
pub fn spinner(message: &'static str) -> ProgressBar {
    let bar = ProgressBar::new_spinner().with_message(message);
    bar.enable_steady_tick(TICK);
    bar
}

/// Waits until the review ends or pauses.
pub async fn follow(follower: Follower<'_>, view: ReviewView, role: Role) -> ReviewView {
    if view.run.state != RunState::Running {
        return view;
    }
    let mut observer = ReviewObserver::new(&view.run.config);
    let Followed { view, cut_short } = follower.follow(view, role != Role::Joined, &mut observer).await;
    for row in &observer.rows {
        row.bar.finish_and_clear();
    }
    if let Some(error) = cut_short {
        Output::alert(&error.message);
    }
    view
}

impl ReviewObserver {
    fn new(config: &ReviewConfig) -> Self {
        let bars = MultiProgress::new();
        let width = config.reviewers.iter().map(|reviewer| reviewer.name().chars().count()).max().unwrap_or(0);
        let mut rows = Vec::new();
        for reviewer in &config.reviewers {
            let bar = bars.add(ProgressBar::new_spinner().with_prefix(format!("{:width$}", reviewer.name())));
            rows.push(Row { bar, status: String::new() });
        }
        Self { bars, rows }
    }
}

impl Observer<ReviewWorkflow> for ReviewObserver {
    fn show(&mut self, review: &Review) {
        let summary = Summary::of(review);
        for (row, progress) in self.rows.iter_mut().zip(&summary.reviewers) {
            let mut status = progress.status();
            let parts = review.config.parts.len();
            if progress.state == ReviewerState::Reviewing && parts > 1 {
                status.push_str(&format!(", {} of {parts} parts done", progress.parts_covered));
            }
            if status == row.status {
                continue;
            }
            if self.bars.is_hidden() {
                Output::alert(&format!("{}: {status}", progress.reviewer.name()));
            } else {
                row.bar.set_style(style_of(progress.state));
                row.bar.set_message(status.clone());
                row.bar.enable_steady_tick(TICK);
            }
            row.status = status;
        }
    }

    /// A paused review ends the wait, since nobody may be there to continue it.
    fn is_over(&self, review: &Review) -> bool {
        review.state != RunState::Running
    }
}

fn style_of(state: ReviewerState) -> ProgressStyle {
    let template = match state {
        ReviewerState::Reviewing | ReviewerState::Verifying => "{spinner:.cyan} {prefix:.bold}  {msg} {elapsed:.dim}",
        ReviewerState::Done => "✓ {prefix:.bold}  {msg}",
        ReviewerState::Failed => "✗ {prefix:.bold}  {msg:.red}",
        ReviewerState::Stopped | ReviewerState::NotAsked => "· {prefix:.bold}  {msg}",
    };
    ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_spinner()).tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ")
}
