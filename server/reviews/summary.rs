//! Works out a review's verdict, and all else that its readers are shown. Every format and the page start from this.

use super::{
    findings::{self, Finding},
    model::{Question, Report, Review, Reviewer, Severity},
    progress::{self, Slot, SlotState},
};
use crate::{
    model::{Error, ErrorKind, spend::Spend, text, turn::Turn},
    runs::RunState,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap, HashSet};

pub struct Summary<'a> {
    pub review: &'a Review,
    /// `None` while the review is running.
    pub verdict: Option<Verdict>,
    pub findings: Vec<Finding<'a>>,
    /// Every changed file, in the change's order.
    pub files: Vec<FileCoverage<'a>>,
    pub reviewers: Vec<ReviewerProgress<'a>>,
    /// The findings of the previous review that this one looked for and did not find.
    pub gone: Vec<&'a Report>,
    pub spend: Spend,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    ChangesNeeded,
    NothingToReview,
    /// Some file was covered by nobody, or the review was stopped before its end.
    Incomplete,
}

pub struct FileCoverage<'a> {
    pub path: &'a str,
    pub coverage: Coverage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    /// At least this many reviewers have covered each of the file's lines.
    Reviewed(usize),
    /// The file needs no review, for this reason.
    Skipped(&'static str),
    /// The file needs a review and has had none, for this reason.
    Unreviewed(&'static str),
}

pub struct ReviewerProgress<'a> {
    pub reviewer: &'a Reviewer,
    pub state: ReviewerState,
    /// How many of the change's parts it has covered.
    pub parts_covered: usize,
    /// How many findings it has reported.
    pub reports: usize,
    /// Why it failed to review, and why it failed to verify.
    pub failure: Option<Error>,
    pub verify_failure: Option<Error>,
    /// Its turns, including those as a verifier, oldest first.
    pub turns: Vec<&'a Turn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReviewerState {
    Reviewing,
    Verifying,
    Done,
    Failed,
    /// The review stopped before this reviewer was done.
    Stopped,
    /// There was nothing to review.
    NotAsked,
}

impl<'a> Summary<'a> {
    pub fn of(review: &'a Review) -> Self {
        let review_slots = progress::review_slots(review);
        let verify_slots = progress::verify_slots(review);
        let progress_of = |reviewer| ReviewerProgress::of(review, reviewer, &review_slots, &verify_slots);
        let mut summary = Self {
            review,
            verdict: None,
            findings: findings::of(review),
            files: coverage(review, &review_slots),
            reviewers: review.config.reviewers.iter().map(progress_of).collect(),
            gone: Vec::new(),
            spend: Spend::of(review.turns()),
        };
        if review.state != RunState::Running {
            summary.verdict = Some(summary.decide());
            summary.gone = summary.find_gone();
        }
        summary
    }

    fn decide(&self) -> Verdict {
        if self.blocking().next().is_some() {
            Verdict::ChangesNeeded
        } else if self.review.state != RunState::Finished || self.unreviewed().next().is_some() {
            Verdict::Incomplete
        } else if self.review.config.parts.is_empty() {
            Verdict::NothingToReview
        } else {
            Verdict::Pass
        }
    }

    /// A finding is not gone merely because nobody looked at its file this time.
    fn find_gone(&self) -> Vec<&'a Report> {
        let data = &self.review.data;
        let Some(previous) = &data.previous else { return Vec::new() };
        let found_again: HashSet<usize> = data.groups.iter().flat_map(|group| &group.in_previous).copied().collect();
        let unreviewed: HashSet<&str> = self.unreviewed().map(|file| file.path).collect();
        let mut gone = Vec::new();
        for (index, reports) in previous.findings.iter().enumerate() {
            let Some(lead) = reports.first() else { continue };
            let was_looked_for = match &lead.place {
                Some(place) if self.review.config.change.file(&place.path).is_some() => {
                    !unreviewed.contains(place.path.as_str())
                }
                _ => unreviewed.is_empty(),
            };
            if was_looked_for && !found_again.contains(&index) {
                gone.push(lead);
            }
        }
        gone
    }

    /// The findings that keep the change from passing.
    pub fn blocking(&self) -> impl Iterator<Item = &Finding<'a>> {
        let fail_on = self.review.config.fail_on;
        self.findings.iter().filter(move |finding| finding.counts() && fail_on.blocks(finding.severity()))
    }

    pub fn unreviewed(&self) -> impl Iterator<Item = &FileCoverage<'a>> {
        self.files.iter().filter(|file| matches!(file.coverage, Coverage::Unreviewed(_)))
    }

    /// The verdict with the findings that count, as in `Changes needed: 2 high, 1 low`.
    pub fn headline(&self) -> String {
        let mut counts = Vec::new();
        for severity in [Severity::High, Severity::Medium, Severity::Low] {
            let count = self.findings.iter().filter(|it| it.counts() && it.severity() == severity).count();
            if count > 0 {
                counts.push(format!("{count} {severity}"));
            }
        }
        if self.verdict == Some(Verdict::Incomplete) && self.unreviewed().next().is_some() {
            counts.insert(0, format!("{} not reviewed", text::count(self.unreviewed().count(), "file")));
        }
        let verdict = self.verdict.map_or("Reviewing", Verdict::label);
        if counts.is_empty() { verdict.to_owned() } else { format!("{verdict}: {}", counts.join(", ")) }
    }

    /// Compares this review with the previous one, if both have ended and either has findings.
    pub fn comparison(&self) -> Option<String> {
        let count =
            |wanted| self.findings.iter().filter(|it| it.counts() && it.was_in_previous == Some(wanted)).count();
        let new = count(false);
        let open = count(true);
        let gone = self.gone.len();
        if self.verdict.is_none() || new + open + gone == 0 {
            return None;
        }
        let counts = format!("Since the last review: {new} new, {open} still open, {gone} gone.");
        Some(self.doubt_about_gone().map_or(counts.clone(), |doubt| format!("{counts} {doubt}")))
    }

    /// Says why a finding that is gone may not have been fixed, if there is a reason to think so.
    fn doubt_about_gone(&self) -> Option<String> {
        if self.gone.is_empty() {
            return None;
        }
        let previous = self.review.data.previous.as_ref()?;
        if previous.is_of_same_code {
            return Some("The code is the same, so what is gone has not been fixed.".to_owned());
        }
        let parts = self.review.config.parts.len();
        let has_reviewed = |report: &Report| {
            self.reviewers.iter().any(|it| it.reviewer.name() == report.reviewer && it.parts_covered == parts)
        };
        let mut absent = BTreeSet::new();
        for reports in &previous.findings {
            let is_gone = reports.first().is_some_and(|lead| self.gone.iter().any(|gone| std::ptr::eq(*gone, lead)));
            if is_gone && !reports.iter().any(has_reviewed) {
                absent.extend(reports.iter().map(|report| report.reviewer.as_str()));
            }
        }
        let names = Vec::from_iter(absent).join(" and ");
        (!names.is_empty()).then(|| format!("What is gone may not be fixed, since {names} did not look again."))
    }

    /// How much was read, as in `3 of 4 files reviewed`.
    pub fn coverage_line(&self) -> String {
        let reviewed = self.files.iter().filter(|file| matches!(file.coverage, Coverage::Reviewed(_))).count();
        format!("{reviewed} of {} reviewed", text::count(self.files.len(), "file"))
    }

    /// A sentence for each thing that went wrong. Readers are told these before anything else.
    pub fn failures(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        match self.review.state {
            RunState::Running | RunState::Finished => {}
            RunState::Paused => {
                let cause = self.review.credit_pause.as_deref().unwrap_or_default();
                sentences.push(format!("The review is paused. {cause}").trim_end().to_owned());
            }
            RunState::Cancelled => sentences.push("The review was cancelled before its end.".to_owned()),
            RunState::TimedOut | RunState::Interrupted => {
                sentences.push("The review was interrupted before its end.".to_owned());
            }
        }
        for progress in &self.reviewers {
            let name = progress.reviewer.name();
            if let Some(error) = &progress.failure {
                let parts = self.review.config.parts.len();
                let extent = match progress.parts_covered {
                    0 => "covers nothing".to_owned(),
                    covered => format!("covers only {covered} of {parts} parts"),
                };
                sentences.push(match error.kind {
                    ErrorKind::Cancelled => format!("{name} was stopped, and {extent}."),
                    _ => format!("{name} failed, and {extent}. {}", with_hints(error)),
                });
            }
            if let Some(error) = &progress.verify_failure {
                let outcome = "so the findings that it was given count";
                sentences.push(match error.kind {
                    ErrorKind::Cancelled => format!("{name} was stopped while verifying, {outcome}."),
                    _ => format!("{name} failed to verify, {outcome}. {}", with_hints(error)),
                });
            }
        }
        sentences
    }

    /// Whether a resume has anything to do.
    pub fn can_resume(&self) -> bool {
        let has_failed = |it: &ReviewerProgress| it.failure.is_some() || it.verify_failure.is_some();
        match self.review.state {
            RunState::Running => false,
            RunState::Finished => self.reviewers.iter().any(has_failed),
            _ => true,
        }
    }

    /// How many turns were launched to review, and how many to verify.
    pub fn turn_counts(&self) -> TurnCounts {
        let mut counts = TurnCounts::default();
        for step in self.review.steps.iter().filter(|step| step.work.started_ms.is_some()) {
            match step.key.question {
                Question::Review(_) => counts.review += 1,
                Question::Verify(_) => counts.verify += 1,
            }
        }
        counts
    }
}

#[derive(Default)]
pub struct TurnCounts {
    pub review: usize,
    pub verify: usize,
}

impl Verdict {
    pub fn label(self) -> &'static str {
        match self {
            Self::Pass => "Pass",
            Self::ChangesNeeded => "Changes needed",
            Self::NothingToReview => "Nothing to review",
            Self::Incomplete => "Incomplete",
        }
    }
}

impl<'a> ReviewerProgress<'a> {
    fn of(review: &'a Review, reviewer: &'a Reviewer, review_slots: &[Slot], verify_slots: &[Slot]) -> Self {
        let name = reviewer.name();
        let reviews = states_of(name, review_slots);
        let verifications = states_of(name, verify_slots);
        let failure = first_failure(&reviews);
        let is_running = review.state == RunState::Running;
        let state = if reviews.is_empty() {
            ReviewerState::NotAsked
        } else if is_unfinished(&reviews) {
            if is_running { ReviewerState::Reviewing } else { ReviewerState::Stopped }
        } else if is_running && is_unfinished(&verifications) {
            ReviewerState::Verifying
        } else if let Some(error) = &failure {
            if error.kind == ErrorKind::Cancelled { ReviewerState::Stopped } else { ReviewerState::Failed }
        } else {
            ReviewerState::Done
        };
        Self {
            reviewer,
            state,
            parts_covered: reviews.iter().filter(|state| matches!(state, SlotState::Answered)).count(),
            reports: review.data.reports.iter().filter(|report| report.reviewer == name).count(),
            failure,
            verify_failure: first_failure(&verifications),
            turns: review.steps.iter().filter(|step| step.key.agent == name).map(|step| &step.work).collect(),
        }
    }

    /// What it is doing or has done, as in `reviewing` or `2 findings`.
    pub fn status(&self) -> String {
        match self.state {
            ReviewerState::Done => text::count(self.reports, "finding"),
            ReviewerState::NotAsked => "not asked".to_owned(),
            state => state.to_string(),
        }
    }

    /// Its status and what it is, as in `2 findings · opus · no tools, so it saw only the diff`.
    pub fn line(&self) -> String {
        let mut facts = vec![self.status()];
        facts.extend(self.model().map(str::to_owned));
        if self.reviewer.agent.text_only {
            facts.push("no tools, so it saw only the diff".to_owned());
        }
        facts.join(" · ")
    }

    pub fn spend(&self) -> Spend {
        Spend::of(self.turns.iter().copied())
    }

    /// The model that the provider says it served, or else the one that was asked for.
    pub fn model(&self) -> Option<&'a str> {
        let served = self.turns.iter().copied().find_map(|turn| turn.progress.served_model.as_deref());
        served.or(self.reviewer.agent.model.as_deref())
    }
}

fn states_of(agent: &str, slots: &[Slot]) -> Vec<SlotState> {
    slots.iter().filter(|slot| slot.agent == agent).map(Slot::state).collect()
}

fn is_unfinished(states: &[SlotState]) -> bool {
    states.iter().any(|state| matches!(state, SlotState::Due(_) | SlotState::Open))
}

fn first_failure(states: &[SlotState]) -> Option<Error> {
    states.iter().find_map(|state| if let SlotState::Failed(error) = state { Some(error.clone()) } else { None })
}

/// A message may end in a vendor's own words, with no full stop to part them from the hints.
fn with_hints(error: &Error) -> String {
    let message = error.message.trim_end();
    if error.hints.is_empty() {
        return message.to_owned();
    }
    let stop = if message.ends_with(['.', '!', '?']) { "" } else { "." };
    format!("{message}{stop} {}", error.hints.join(" "))
}

/// A file that is split between parts is covered only as well as the least covered of them.
fn coverage<'a>(review: &'a Review, slots: &[Slot]) -> Vec<FileCoverage<'a>> {
    let mut readers: HashMap<&str, usize> = HashMap::new();
    for (index, part) in review.config.parts.iter().enumerate() {
        let count = slots.iter().filter(|slot| slot.question == Question::Review(index) && slot.is_answered()).count();
        for piece in &part.pieces {
            let least = readers.entry(&piece.path).or_insert(count);
            *least = count.min(*least);
        }
    }
    let mut files = Vec::new();
    for file in &review.config.change.files {
        let coverage = match (file.omission, readers.get(file.path.as_str())) {
            (Some(omission), _) if omission.is_skipped() => Coverage::Skipped(omission.reason()),
            (Some(omission), _) => Coverage::Unreviewed(omission.reason()),
            (None, None | Some(0)) => Coverage::Unreviewed("no reviewer covered it"),
            (None, Some(count)) => Coverage::Reviewed(*count),
        };
        files.push(FileCoverage { path: &file.path, coverage });
    }
    files
}
