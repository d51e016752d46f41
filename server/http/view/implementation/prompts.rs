//! Renders what an implementation needs from its owner, and the forms that have it go on. Each says what it can spend.

use super::{ImplementationSnapshot, name_of};
use crate::{
    backends::limits,
    http::view::{inline, page_hints, time_of_day},
    implement::{
        Resumption,
        model::{Implementation, OnLimit, Stage},
        rules::{Ending, Status, Wait},
        summary::{AttemptSummary, Outcome, Summary},
        work::Work,
    },
    model::{ErrorKind, branch::HeldPush, text},
    runs::RunState,
};
use askama::Template;

/// The most characters of a disputed finding's text that a prompt shows.
const BODY_SHOWN: usize = 600;

/// All that stands above the attempts' cards.
#[derive(Template)]
#[template(path = "implementation/status.html")]
pub struct StatusArea {
    url: String,
    state: String,
    prompts: Vec<Prompt>,
    /// Sentences, as HTML.
    warnings: Vec<String>,
    held_push: Option<HeldPush>,
    chosen_number: usize,
}

/// One reason why the run does not go on by itself.
pub struct Prompt {
    /// The attempt's number, or nothing if the prompt is about the whole run.
    attempt: String,
    pub reason: String,
    /// The reason as HTML. It says whose attempt it is about, if there are several.
    lead: String,
    /// Sentences, as HTML.
    hints: Vec<String>,
    /// What an answer can spend, if the author has asked a question and the reader may answer it.
    answer_cost: Option<String>,
    choices: Vec<Choice>,
    /// A field for each limit that is used up.
    limits: Vec<LimitField>,
    /// The review whose findings the choices are about, if they settle a dispute.
    review: String,
}

/// A button that resumes the run.
struct Choice {
    value: &'static str,
    label: &'static str,
    cost: String,
}

struct LimitField {
    name: &'static str,
    label: &'static str,
    proposal: String,
}

impl StatusArea {
    pub fn new(snapshot: &ImplementationSnapshot, summary: &Summary, prompts: Vec<Prompt>) -> Self {
        let chosen = &summary.chosen().attempt;
        let mut warnings = snapshot.run.warnings.clone();
        let mut held_push = None;
        if snapshot.can_decide()
            && let Some(worktree) = chosen.worktree().filter(|worktree| worktree.discarded.is_none())
        {
            warnings.extend(worktree.recovery_notice.clone());
            held_push = chosen.latest_inspection().and_then(|it| worktree.push_held_for(&it.tree)).cloned();
        }
        Self {
            url: snapshot.context.url.clone(),
            state: snapshot.run.state.to_string(),
            prompts,
            warnings: page_hints(&warnings).into_iter().map(inline).collect(),
            held_push,
            chosen_number: summary.chosen + 1,
        }
    }
}

impl Prompt {
    /// One for each attempt that waits, or else one for a run that has stopped short of being ready.
    pub fn all(snapshot: &ImplementationSnapshot, summary: &Summary) -> Vec<Self> {
        let run = summary.run;
        let mut prompts = Vec::new();
        for attempt in &summary.attempts {
            let index = attempt.attempt.index;
            let is_wanted = !attempt.is_discarded() && run.data.picked.is_none_or(|picked| picked == index);
            let is_waiting = matches!(attempt.status, Status::Waiting(_)) || waits_for_reset(attempt);
            if is_wanted && is_waiting && !run.state.has_ended() {
                prompts.push(Self::new(snapshot, summary, attempt, (index + 1).to_string(), &attempt.reason));
            }
        }
        let has_stopped_short = run.state != RunState::Running && summary.outcome != Some(Outcome::Ready);
        if prompts.is_empty() && has_stopped_short && !summary.chosen().is_discarded() {
            prompts.push(Self::new(snapshot, summary, summary.chosen(), String::new(), &summary.reason));
        }
        prompts
    }

    fn new(
        snapshot: &ImplementationSnapshot,
        summary: &Summary,
        about: &AttemptSummary,
        attempt: String,
        reason: &str,
    ) -> Self {
        let mut lead = with_reset_time(reason, about);
        if summary.attempts.len() > 1 && reason == about.reason && about.question().is_none() {
            lead = format!("The attempt by {}: {lead}", name_of(summary, about.attempt.index));
        }
        let mut prompt = Self {
            attempt,
            reason: reason.to_owned(),
            lead: inline(&lead),
            hints: Vec::new(),
            answer_cost: None,
            choices: Vec::new(),
            limits: Vec::new(),
            review: String::new(),
        };
        if snapshot.context.is_owner {
            prompt.add_choices(&snapshot.run, about);
        }
        if !prompt.choices.is_empty() {
            prompt.limits = used_up_limits(&snapshot.run);
        }
        prompt
    }

    fn add_choices(&mut self, run: &Implementation, about: &AttemptSummary) {
        match &about.status {
            _ if run.credit_pause.is_some() => self.offer(run, "credit", "Pay for extra usage", None),
            _ if waits_for_reset(about) => self.offer(run, "again", "Try again now", None),
            Status::Waiting(Wait::ExtraUsage(_)) => {
                self.offer(run, "credit", "Pay for extra usage", None);
                self.offer(run, "again", "Try again without it", None);
            }
            Status::Waiting(Wait::Question(_)) if !self.attempt.is_empty() => {
                self.answer_cost = Some(cost(run.turns_to_steer()));
                self.offer(run, "again", "Let the author decide", None);
            }
            Status::Waiting(Wait::Limit(_)) => {
                self.offer(run, "wait", "Wait for the reset", Some(OnLimit::Wait));
                if can_switch(about) {
                    self.offer(run, "switch", "Switch vendor", Some(OnLimit::Switch));
                }
                self.offer(run, "again", "Try again now", None);
            }
            Status::Ended(Ending::SetupNeedsNetwork) => {
                self.hint("Read what the change would install before you allow it.");
                self.offer(run, "network", "Give set-up the network", None);
            }
            Status::Ended(Ending::Disputed) if used_up_limits(run).is_empty() => self.offer_sides(run, about),
            Status::Ended(Ending::Disputed) => {
                self.hint(
                    "Side with the reviewer by steering the author, or dismiss the finding in its review and resume.",
                );
                self.offer(run, "again", "Resume", None);
            }
            Status::Ended(
                Ending::Empty
                | Ending::CheckWasChanged
                | Ending::WorkLeftOut
                | Ending::AddsSecret
                | Ending::NothingWasRead
                | Ending::AuthorSaysUnfinished,
            ) if run.state == RunState::Finished => self.hint("Read the work, or tell the author below what to do."),
            Status::Ended(Ending::StepFailed { error, .. }) if error.kind != ErrorKind::BudgetExceeded => {
                self.hints.extend(page_hints(&error.hints).into_iter().map(inline));
                self.offer(run, "again", "Resume", None);
            }
            _ => self.offer(run, "again", "Resume", None),
        }
    }

    fn offer_sides(&mut self, run: &Implementation, about: &AttemptSummary) {
        for (finding, dispute) in about.open_findings.iter().filter(|(finding, _)| finding.is_blocking) {
            self.hint(&format!("The reviewer: {}. {}", finding.title, text::head(&finding.body, BODY_SHOWN)));
            self.hint(&format!("The author: {}", dispute.unwrap_or_default()));
        }
        self.review = about.attempt.latest_review().map(|review| review.id.to_string()).unwrap_or_default();
        self.choices.push(Choice { value: "reviewer", label: "Have it fixed", cost: cost(run.turns_to_steer()) });
        self.offer(run, "author", "Side with the author", None);
    }

    fn hint(&mut self, sentence: &str) {
        self.hints.push(inline(sentence));
    }

    fn offer(&mut self, run: &Implementation, value: &'static str, label: &'static str, on_limit: Option<OnLimit>) {
        let mut resumption = Resumption::default();
        resumption.limits.on_limit = on_limit;
        if !self.attempt.is_empty() {
            resumption.attempt = Some(self.attempt.clone());
        }
        self.choices.push(Choice { value, label, cost: cost(run.turns_to_resume(&resumption)) });
    }
}

/// Adds the local time of a limit's reset, since a vendor's "in 20 minutes" may be read hours later.
pub fn with_reset_time(reason: &str, about: &AttemptSummary) -> String {
    match reset_ms(about) {
        Some(reset_ms) => format!("{reason} That is {}, your time.", time_of_day(reset_ms)),
        None => reason.to_owned(),
    }
}

fn reset_ms(about: &AttemptSummary) -> Option<i64> {
    let Status::Waiting(Wait::Limit(error)) = &about.status else { return None };
    let failed_ms = match &about.attempt.last(|step| step.work.failure().is_some())?.work {
        Work::Author(turn) => turn.ended_ms?,
        Work::Review(review) => review.ended_ms?,
        _ => return None,
    };
    limits::reset_time(error, failed_ms)
}

fn waits_for_reset(attempt: &AttemptSummary) -> bool {
    let last = attempt.attempt.steps.last();
    last.is_some_and(|step| !step.has_ended && matches!(step.key.stage, Stage::WaitForLimit { .. }))
}

/// Whether another vendor could take over the step that met a limit.
fn can_switch(summary: &AttemptSummary) -> bool {
    let attempt = &summary.attempt;
    let config = &attempt.run.config;
    match attempt.last(|step| step.work.failure().is_some()).and_then(|step| step.work.review()) {
        Some(review) => !attempt.reviewers(&review.limited).is_empty(),
        None => config.substitutes.iter().any(|member| member.vendor != config.vendor_of(attempt.author())),
    }
}

/// `turns` is `None` if the run cannot go on within the owner's limits.
fn cost(turns: Option<usize>) -> String {
    match turns {
        Some(turns) => format!("At most {}", text::count(turns, "more turn")),
        None => "Only with a higher limit".to_owned(),
    }
}

fn used_up_limits(run: &Implementation) -> Vec<LimitField> {
    let spend = run.spend();
    let mut fields = Vec::new();
    if run.config.has_own_turn_limit && run.budget.turns.is_some_and(|most| spend.turns >= most as usize) {
        let proposal = (spend.turns + run.config.turns_for(1)).to_string();
        fields.push(LimitField { name: "turns", label: "New limit, in turns in all", proposal });
    }
    if run.budget.usd.is_some_and(|most| spend.cost_usd.unwrap_or(0.0) >= most) {
        fields.push(LimitField { name: "usd", label: "New limit, in dollars in all", proposal: String::new() });
    }
    fields
}

/// The box in which the owner tells the authors something.
#[derive(Template)]
#[template(path = "implementation/steer.html")]
pub struct SteerBox {
    url: String,
    recipients: Vec<Recipient>,
    effect: &'static str,
    cost: String,
}

struct Recipient {
    /// The attempt's number.
    value: String,
    label: String,
}

impl SteerBox {
    pub fn new(snapshot: &ImplementationSnapshot, summary: &Summary) -> Self {
        let run = summary.run;
        let is_running = run.state == RunState::Running;
        let mut recipients = Vec::new();
        for attempt in &summary.attempts {
            let index = attempt.attempt.index;
            let is_wanted = !attempt.is_discarded() && run.data.picked.is_none_or(|picked| picked == index);
            if snapshot.context.is_owner && is_wanted {
                let label = name_of(summary, index);
                let position = if !is_running && index == summary.chosen { 0 } else { recipients.len() };
                recipients.insert(position, Recipient { value: (index + 1).to_string(), label });
            }
        }
        // A message that names no attempt goes only to those that have asked a question, if any has.
        if is_running && recipients.len() > 1 && summary.attempts.iter().all(|it| it.question().is_none()) {
            recipients.insert(0, Recipient { value: String::new(), label: "All attempts".to_owned() });
        }
        Self {
            url: snapshot.context.url.clone(),
            recipients,
            effect: if is_running { "The author hears it now, or in its next turn" } else { "The run goes on with it" },
            cost: cost(run.turns_to_steer()),
        }
    }
}
