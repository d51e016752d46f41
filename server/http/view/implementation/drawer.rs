//! Renders an implementation's drawer: its limits, the check's sandbox, the judge, and what was spent.

use super::{ImplementationSnapshot, attempt::short_cost, name_of};
use crate::{
    http::view::{Avatar, time_of_day},
    implement::{
        judge,
        model::{ImplementConfig, OnLimit, Stage},
        summary::Summary,
    },
    model::{duration, spend::Spend, text},
};
use askama::Template;

#[derive(Template)]
#[template(path = "implementation/drawer.html")]
pub struct Drawer {
    meters: Vec<Meter>,
    limits: Vec<Figure>,
    /// The check's commands. It is `None` for a run without a check.
    command: Option<String>,
    sandbox: Vec<Figure>,
    is_judging: bool,
    judgement: Option<Judgement>,
    shares: Vec<Figure>,
    total: String,
    spend_notes: Vec<String>,
}

/// How much of a limit is used.
struct Meter {
    name: &'static str,
    used: usize,
    most: usize,
}

struct Figure {
    name: String,
    value: String,
}

struct Judgement {
    /// The judge's name and mark. It has none if no judge could be asked.
    name: String,
    avatar: Option<Avatar>,
    /// The judge's own words, if it chose an attempt.
    quote: Option<String>,
    remark: String,
}

impl Drawer {
    pub fn new(snapshot: &ImplementationSnapshot, summary: &Summary) -> Self {
        let run = summary.run;
        let config = &run.config;
        let rounds = summary.attempts.iter().map(|it| it.attempt.rounds_used()).max().unwrap_or(0);
        let mut meters = vec![Meter { name: "Fix rounds", used: rounds, most: config.rounds }];
        if let Some(most) = run.budget.turns {
            meters.push(Meter { name: "Turns", used: summary.spend.turns, most: most as usize });
        }
        Self {
            meters,
            limits: limits(summary),
            command: config.check.as_ref().map(|check| check.commands.join(" && ")),
            sandbox: sandbox(config),
            is_judging: run.steps.iter().any(|step| !step.has_ended && matches!(step.key.stage, Stage::Judge { .. })),
            judgement: Judgement::of(snapshot, summary),
            shares: shares(summary),
            total: summary.spend.cost(),
            spend_notes: spend_notes(summary),
        }
    }
}

fn figure(name: &str, value: impl Into<String>) -> Figure {
    Figure { name: name.to_owned(), value: value.into() }
}

fn limits(summary: &Summary) -> Vec<Figure> {
    let run = summary.run;
    let mut figures = Vec::new();
    if let Some(usd) = run.budget.usd {
        figures.push(figure("Reported cost", format!("up to {}", text::dollars(usd))));
    }
    if let Some(deadline_ms) = run.deadline_ms {
        figures.push(figure("Deadline", time_of_day(deadline_ms)));
    }
    figures.push(figure("Each turn", format!("up to {}", duration::typed(run.config.turn_timeout.as_millis() as i64))));
    let on_limit = match run.config.on_limit {
        OnLimit::Ask => "Ask",
        OnLimit::Wait => "Wait",
        OnLimit::Switch => "Switch",
    };
    figures.push(figure("At a vendor's limit", on_limit));
    figures
}

fn sandbox(config: &ImplementConfig) -> Vec<Figure> {
    let Some(check) = &config.check else { return Vec::new() };
    if config.consent.no_sandbox {
        return vec![figure("Sandbox", "Off"), figure("Writes", "Anywhere"), figure("Network", "On")];
    }
    let writes = match check.writable.len() {
        0 => "Worktree only".to_owned(),
        count => format!("Worktree and {}", text::count(count, "folder")),
    };
    let network = match (check.has_network, config.consent.setup_network) {
        (true, _) => "On",
        (false, true) => "For set-up only",
        (false, false) => "Off",
    };
    vec![figure("Writes", writes), figure("Network", network)]
}

impl Judgement {
    fn of(snapshot: &ImplementationSnapshot, summary: &Summary) -> Option<Self> {
        let ruling = summary.ruling.as_ref()?;
        let mut judgement = Self {
            name: ruling.judge.unwrap_or_default().to_owned(),
            avatar: ruling.judge.map(|name| snapshot.avatar(name)),
            quote: None,
            remark: format!("It is a tie. {}", ruling.reason),
        };
        if let Some(winner) = ruling.winner {
            let mut letters = Vec::new();
            for (position, index) in ruling.order.iter().enumerate() {
                letters.push(format!("{} was {}", judge::letter(position), name_of(summary, *index)));
            }
            judgement.quote = Some(ruling.reason.clone()).filter(|reason| !reason.is_empty());
            judgement.remark = format!("{}. It chose {} in both orders.", letters.join(", "), name_of(summary, winner));
        }
        Some(judgement)
    }
}

fn shares(summary: &Summary) -> Vec<Figure> {
    let cost = |spend: &Spend| short_cost(spend).unwrap_or("–".to_owned());
    let mut figures = Vec::new();
    if summary.attempts.len() > 1 {
        for (index, attempt) in summary.attempts.iter().enumerate() {
            figures.push(figure(&name_of(summary, index), cost(&attempt.spend)));
        }
    }
    if summary.judge_spend.turns > 0 {
        figures.push(figure("Judge", cost(&summary.judge_spend)));
    }
    figures.extend(summary.spend.tokens.map(|tokens| figure("Tokens", tokens.counts())));
    figures
}

fn spend_notes(summary: &Summary) -> Vec<String> {
    let mut notes = Vec::new();
    if summary.attempts.len() > 1 {
        notes.push("Each attempt includes its reviews.".to_owned());
    }
    notes.extend(summary.spend.unpriced().map(|unpriced| format!("{unpriced}.")));
    notes.extend(summary.spend.covered().map(|covered| format!("Subscriptions covered {covered}.")));
    notes
}
