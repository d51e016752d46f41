//! Renders a review's drawer: how each reviewer is doing, who found what, and what was spent.

use super::ReviewSnapshot;
use crate::{
    http::view::{Avatar, inline, steps},
    model::{duration, now_ms, turn::Turn},
    reviews::{
        findings::Finding,
        model::Judgement,
        summary::{ReviewerProgress, ReviewerState, Summary},
    },
};
use askama::Template;

#[derive(Template)]
#[template(path = "review/reviewers.html")]
pub struct Reviewers<'a> {
    rows: Vec<ReviewerRow<'a>>,
}

struct ReviewerRow<'a> {
    avatar: Avatar,
    name: &'a str,
    model: &'a str,
    has_no_tools: bool,
    state: &'static str,
    badge_class: &'static str,
    time: Option<String>,
    /// When the turn that is under way began, so that the browser can keep its time running.
    since_ms: Option<i64>,
    /// The tool that it is using, or why it is held up.
    activity: Option<String>,
    first_step: Option<i64>,
}

impl<'a> Reviewers<'a> {
    pub fn new(snapshot: &ReviewSnapshot, summary: &Summary<'a>) -> Self {
        let mut rows: Vec<_> = summary.reviewers.iter().map(|progress| ReviewerRow::new(snapshot, progress)).collect();
        rows.sort_by_key(|row| row.name);
        Self { rows }
    }
}

impl<'a> ReviewerRow<'a> {
    fn new(snapshot: &ReviewSnapshot, progress: &ReviewerProgress<'a>) -> Self {
        let name = progress.reviewer.name();
        let agent = &progress.reviewer.agent;
        let mut live: Vec<Turn> = progress.turns.iter().copied().filter(|it| it.ending.is_none()).cloned().collect();
        for turn in &mut live {
            snapshot.context.refresh(turn);
        }
        let since_ms = live.iter().filter_map(|turn| turn.started_ms).min();
        let elapsed_ms = match since_ms {
            Some(since_ms) => Some(now_ms() - since_ms),
            None => progress.turns.iter().filter_map(|turn| turn.elapsed_ms()).reduce(|sum, ms| sum + ms),
        };
        let (state, badge_class) = match progress.state {
            ReviewerState::Reviewing | ReviewerState::Verifying if !live.is_empty() && since_ms.is_none() => {
                ("Queued", "")
            }
            ReviewerState::Reviewing => ("Reviewing", "busy"),
            ReviewerState::Verifying => ("Verifying", "busy"),
            ReviewerState::Done if progress.verify_failure.is_some() => ("Did not verify", "warn"),
            ReviewerState::Done => ("Done", "good"),
            ReviewerState::Failed => ("Failed", "bad"),
            ReviewerState::Stopped => ("Stopped", "warn"),
            ReviewerState::NotAsked => ("Not asked", ""),
        };
        Self {
            avatar: snapshot.avatar(name),
            name,
            model: progress.model().unwrap_or("default model"),
            has_no_tools: agent.text_only,
            state,
            badge_class,
            time: elapsed_ms.map(duration::display),
            since_ms,
            activity: live.iter().find_map(steps::activity),
            first_step: snapshot.review.steps.iter().find(|step| step.key.agent == name).map(|step| step.number),
        }
    }
}

/// The findings from the gravest down, each with a link to its card.
pub struct Ranking<'a> {
    pub rows: Vec<Ranked<'a>>,
}

pub struct Ranked<'a> {
    pub finding: &'a Finding<'a>,
    /// The title as HTML.
    pub title: String,
    pub initial: String,
    /// What each reviewer made of it, in the order of the reviewers.
    stances: Vec<Stance>,
}

struct Stance {
    sign: &'static str,
    words: &'static str,
    hue: usize,
}

impl<'a> Ranking<'a> {
    pub fn new(snapshot: &ReviewSnapshot, summary: &'a Summary<'a>) -> Self {
        let names = &snapshot.context.names;
        let ranked = |finding: &'a Finding<'a>| Ranked {
            finding,
            title: inline(&finding.lead().title),
            initial: finding.severity().to_string()[..1].to_uppercase(),
            stances: names.iter().map(|name| Stance::of(finding, name, snapshot.avatar(name).hue)).collect(),
        };
        Self { rows: summary.findings.iter().map(ranked).collect() }
    }
}

impl Stance {
    fn of(finding: &Finding, reviewer: &str, hue: usize) -> Self {
        let check = finding.checks.iter().find(|check| check.verifier == reviewer);
        let (sign, words) = match check.map(|check| check.judgement) {
            _ if finding.reviewers().contains(&reviewer) => ("●", "found"),
            Some(Judgement::Confirmed) => ("✓", "confirmed"),
            Some(Judgement::Rejected) => ("✕", "rejected"),
            Some(Judgement::Uncertain) => ("?", "could not tell"),
            None => ("–", "said nothing"),
        };
        Self { sign, words, hue }
    }
}

#[derive(Template)]
#[template(path = "review/evidence.html")]
pub struct Evidence<'a> {
    snapshot: &'a ReviewSnapshot,
    summary: &'a Summary<'a>,
    ranking: Ranking<'a>,
}

impl<'a> Evidence<'a> {
    pub fn new(snapshot: &'a ReviewSnapshot, summary: &'a Summary<'a>) -> Self {
        Self { snapshot, summary, ranking: Ranking::new(snapshot, summary) }
    }
}
