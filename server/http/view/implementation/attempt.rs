//! Renders one attempt's card: how it stands, its steps, what its reader should know, and what it took.

use super::{
    ImplementationSnapshot, name_of, outcome_class,
    prompts::Prompt,
    rows::{self, Row},
};
use crate::{
    http::view::{Avatar, inline},
    implement::{
        flags::FlagKind,
        summary::{AttemptSummary, Outcome, Summary},
        work::Inspection,
    },
    model::{duration, spend::Spend, text},
};
use askama::Template;

#[derive(Template)]
#[template(path = "implementation/attempt.html")]
pub struct AttemptCard {
    url: String,
    number: usize,
    agent: String,
    model: String,
    avatar: Avatar,
    /// The attempt's own outcome. With one attempt, the page's headline says it.
    label: Option<String>,
    label_class: &'static str,
    is_chosen: bool,
    is_recommended: bool,
    is_picked: bool,
    can_pick: bool,
    /// As HTML. It is `None` if a prompt above the cards says the same.
    reason: Option<String>,
    rows: Vec<Row>,
    /// Sentences, as HTML.
    flags: Vec<String>,
    notes: Vec<String>,
    size: Option<Size>,
    totals: String,
}

/// How much a change holds.
#[derive(Template)]
#[template(source = "{{ files }} <ins>+{{ added }}</ins> <del>−{{ removed }}</del>", ext = "html")]
pub struct Size {
    files: String,
    added: u64,
    removed: u64,
}

impl Size {
    pub fn of(inspection: &Inspection) -> Self {
        Self { files: text::count(inspection.files, "file"), added: inspection.added, removed: inspection.removed }
    }
}

impl AttemptCard {
    pub fn new(snapshot: &ImplementationSnapshot, summary: &Summary, own: &AttemptSummary, prompts: &[Prompt]) -> Self {
        let index = own.attempt.index;
        let has_rivals = summary.attempts.len() > 1;
        let is_chosen = has_rivals && summary.outcome.is_some() && summary.chosen == index;
        let has_work = own.attempt.latest_inspection().is_some_and(|inspection| inspection.files > 0);
        let is_said_above = prompts.iter().any(|prompt| prompt.reason == own.reason);
        // The steps show the changed tests, and the outcome says that the work was not checked.
        let flags = own.flags.iter().filter(|flag| !matches!(flag.kind, FlagKind::ChangedTests | FlagKind::NotChecked));
        let elapsed = if own.elapsed_ms > 0 { Some(duration::display(own.elapsed_ms)) } else { None };
        let totals = [elapsed, Some(text::count(own.spend.turns, "turn")), short_cost(&own.spend)];
        Self {
            url: snapshot.context.url.clone(),
            number: index + 1,
            agent: name_of(summary, index),
            model: own.model().unwrap_or_default().to_owned(),
            avatar: snapshot.avatar(own.agent()),
            label: if has_rivals { Some(own.label()) } else { None },
            label_class: outcome_class(own.outcome, summary.is_checked()),
            is_chosen,
            is_recommended: has_rivals && summary.recommended == Some(index),
            is_picked: has_rivals && summary.run.data.picked == Some(index),
            can_pick: has_rivals && !is_chosen && has_work && !own.is_discarded() && snapshot.can_decide(),
            reason: if is_said_above { None } else { Some(inline(&reason(summary, own))) },
            rows: rows::of(snapshot, own),
            flags: flags.map(|flag| inline(&flag.message)).collect(),
            notes: notes(snapshot, own, has_rivals).iter().map(|note| inline(note)).collect(),
            size: own.attempt.latest_inspection().map(Size::of),
            totals: totals.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        }
    }
}

/// Attempts that are ready all have the same reason, so among several each says what sets it apart.
fn reason(summary: &Summary, own: &AttemptSummary) -> String {
    if summary.attempts.len() == 1 || own.outcome != Some(Outcome::Ready) {
        return own.reason.clone();
    }
    let mut facts = vec![if summary.is_checked() { "The check passed" } else { "It was not checked" }.to_owned()];
    if own.flags.iter().any(|flag| flag.kind == FlagKind::ChangedTests) {
        facts.push("it changed existing tests".to_owned());
    }
    facts.push(match own.open_findings.len() {
        0 => "and no finding is open.".to_owned(),
        count => format!("and it leaves {} open.", text::count(count, "lesser finding")),
    });
    let is_winner = summary.ruling.as_ref().is_some_and(|ruling| ruling.winner == Some(own.attempt.index));
    format!("{}{}", facts.join(", "), if is_winner { " A judge that saw no names ranked it first." } else { "" })
}

/// Says what has become of the attempt's worktree.
fn notes(snapshot: &ImplementationSnapshot, own: &AttemptSummary, has_rivals: bool) -> Vec<String> {
    let mut notes = Vec::new();
    let Some(worktree) = own.attempt.worktree() else { return notes };
    if has_rivals && worktree.applied.is_some() {
        notes.push("This attempt was applied.".to_owned());
    }
    if own.is_discarded() {
        notes.push("Its worktree was discarded.".to_owned());
    }
    if snapshot.context.is_owner {
        notes.extend(worktree.kept.sentences());
    }
    notes
}

/// The cost in a few words, once a turn has ended. A figure that lacks some turns says so.
pub fn short_cost(spend: &Spend) -> Option<String> {
    match spend.cost_usd {
        Some(cost) if spend.unpriced_turns > 0 => Some(format!("at least {}", text::dollars(cost))),
        Some(cost) => Some(text::dollars(cost)),
        None if spend.unpriced_turns > 0 => Some("cost not reported".to_owned()),
        None if spend.subscription_turns > 0 => Some("on subscription".to_owned()),
        None => None,
    }
}
