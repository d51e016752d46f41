//! Computes a review's ranked findings from the merged reports, the verifiers' checks and the owner's rulings.

use super::model::{Check, FindingId, Group, Judgement, Place, Report, Review, ReviewData, Ruling, Severity};
use crate::model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// One fault, as every reviewer who saw it has reported it.
pub struct Finding<'a> {
    pub id: &'a FindingId,
    pub state: State,
    /// There is at least one, and the gravest is first.
    pub reports: Vec<&'a Report>,
    pub checks: Vec<&'a Check>,
    /// The ruling by which the finding is dismissed, which may have been made in an earlier review.
    pub dismissal: Option<&'a Ruling>,
    /// Whether the previous review had this finding too. `None` if there was no previous review.
    pub was_in_previous: Option<bool>,
    /// The reports of the same fault in the previous review.
    pub earlier_reports: Vec<&'a Report>,
}

/// The variants are in the order in which findings of one severity are ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// Several reviewers found it.
    Agreed,
    /// One reviewer found it, and a verifier confirmed it.
    Confirmed,
    Unconfirmed,
    Rejected,
    Dismissed,
}

/// The findings that count come first, by severity and then by agreement.
pub fn of(review: &Review) -> Vec<Finding<'_>> {
    let data = &review.data;
    let roots = roots(data);
    let mut findings = Vec::new();
    for root in (0..data.groups.len()).filter(|index| roots[*index] == *index) {
        let duplicates = (0..data.groups.len()).filter(|index| roots[*index] == root && *index != root);
        let duplicates: Vec<&Group> = duplicates.map(|index| &data.groups[index]).collect();
        findings.push(Finding::new(data, &data.groups[root], &duplicates));
    }
    findings.sort_by_key(|it| (!it.counts(), Reverse(it.severity()), it.state, Reverse(it.reviewers().len())));
    findings
}

/// The finding whose id a person typed, in order to act on it.
pub fn named<'a>(review: &'a Review, typed: &str) -> Result<Finding<'a>> {
    if review.may_renumber() {
        let message = "The findings may still be merged and renumbered, since a reviewer has yet to answer.";
        return Err(Error::conflict(message).hint("Wait for the reviewers, or cancel the review."));
    }
    let id = FindingId::parse(typed);
    of(review).into_iter().find(|finding| Some(finding.id) == id.as_ref()).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("{} has no finding `{typed}`.", review.id))
            .hint(format!("`convene review show {}` lists them.", review.short_id()))
    })
}

/// Whether a verifier may fold another finding into this one. Only the owner dismisses, so it must not be dismissed, nor
/// be folded into one that is.
pub(super) fn can_absorb(data: &ReviewData, id: &FindingId) -> bool {
    let index = data.groups.iter().position(|group| group.id == *id);
    index.is_some_and(|index| dismissal_of(data, &data.groups[roots(data)[index]]).is_none())
}

/// For each group, the index of the group that it is shown as: itself, unless a verifier calls it a duplicate.
fn roots(data: &ReviewData) -> Vec<usize> {
    let index_of = |id: &FindingId| data.groups.iter().position(|group| group.id == *id);
    let mut roots: Vec<usize> = (0..data.groups.len()).collect();
    for check in &data.checks {
        let Some(duplicate) = index_of(&check.finding) else { continue };
        let Some(original) = check.duplicate_of.as_ref().and_then(index_of) else { continue };
        let absorbed = roots[duplicate];
        let kept = roots[original];
        for root in roots.iter_mut().filter(|root| **root == absorbed) {
            *root = kept;
        }
    }
    roots
}

impl<'a> Finding<'a> {
    fn new(data: &'a ReviewData, root: &'a Group, duplicates: &[&'a Group]) -> Self {
        let groups = [&[root], duplicates].concat();
        let mut reports: Vec<&Report> = groups.iter().flat_map(|group| data.reports_in(group)).collect();
        reports.sort_by_key(|report| (Reverse(report.severity), !has_lines(report)));
        let checks = groups.iter().filter_map(|group| check_of(data, group)).collect();
        let mut earlier_reports = Vec::new();
        if let Some(previous) = &data.previous {
            let indexes = groups.iter().flat_map(|group| &group.in_previous);
            earlier_reports.extend(indexes.flat_map(|index| &previous.findings[*index]));
        }
        let mut finding = Self {
            id: &root.id,
            state: State::Unconfirmed,
            reports,
            checks,
            dismissal: dismissal_of(data, root),
            was_in_previous: data.previous.as_ref().and(Some(!earlier_reports.is_empty())),
            earlier_reports,
        };
        finding.state = if finding.dismissal.is_some() {
            State::Dismissed
        } else if is_rejected(data, &groups) {
            State::Rejected
        } else if finding.reviewers().len() > 1 {
            State::Agreed
        } else if finding.checks.iter().any(|check| check.judgement == Judgement::Confirmed) {
            State::Confirmed
        } else {
            State::Unconfirmed
        };
        finding
    }

    /// The report whose title, body and severity stand for the finding.
    pub fn lead(&self) -> &'a Report {
        self.reports[0]
    }

    pub fn severity(&self) -> Severity {
        self.lead().severity
    }

    /// The report whose place stands for the finding: the first that has lines, or else the first that has a file.
    fn anchored(&self) -> &'a Report {
        let reports = || self.reports.iter().copied();
        let with_file = reports().find(|report| report.place.is_some());
        reports().find(|report| has_lines(report)).or(with_file).unwrap_or(self.lead())
    }

    pub fn place(&self) -> Option<&'a Place> {
        self.anchored().place.as_ref()
    }

    /// A replacement for the lines of [`Self::place`], if a reviewer who chose those very lines gave one.
    pub fn suggestion(&self) -> Option<&'a str> {
        let at_place = self.reports.iter().filter(|report| report.place.as_ref() == self.place());
        at_place.copied().find_map(|report| report.suggestion.as_deref())
    }

    /// Whether the finding bears on the verdict.
    pub fn counts(&self) -> bool {
        !matches!(self.state, State::Rejected | State::Dismissed)
    }

    /// Those who reported it, each once.
    pub fn reviewers(&self) -> Vec<&'a str> {
        let mut names: Vec<&str> = self.reports.iter().map(|report| report.reviewer.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The check that explains the finding's state, if a verifier has made one.
    pub fn deciding_check(&self) -> Option<&'a Check> {
        let wanted = match self.state {
            State::Confirmed => Judgement::Confirmed,
            State::Rejected => Judgement::Rejected,
            State::Unconfirmed => Judgement::Uncertain,
            State::Agreed | State::Dismissed => return None,
        };
        let candidates = self.checks.iter().copied().filter(|check| check.judgement == wanted);
        candidates.min_by_key(|check| check.duplicate_of.is_some())
    }

    /// Why the owner dismissed the finding, or else what its verifier said.
    pub fn reason(&self) -> Option<&'a str> {
        match self.dismissal {
            Some(ruling) => ruling.reason.as_deref(),
            None => self.deciding_check().map(|check| check.reason.as_str()),
        }
    }

    /// `new` or `still open`, if there is a previous review to compare with.
    pub fn novelty(&self) -> Option<&'static str> {
        self.was_in_previous.map(|was_in_previous| if was_in_previous { "still open" } else { "new" })
    }

    /// Says who agrees, as in `claude and codex agree` or `codex only, confirmed by claude`.
    pub fn agreement(&self) -> String {
        let names = self.reviewers();
        let found = match names.split_last() {
            Some((last, others)) if !others.is_empty() => format!("{} and {last} agree", others.join(", ")),
            _ => format!("{} only", self.lead().reviewer),
        };
        match (self.state, self.deciding_check()) {
            (State::Agreed, _) => found,
            (State::Confirmed | State::Rejected, Some(check)) if names == [&check.verifier] => {
                format!("{found}, {} in a fresh session", self.state)
            }
            (State::Confirmed | State::Rejected, Some(check)) => {
                format!("{found}, {} by {}", self.state, check.verifier)
            }
            (state, _) => format!("{found}, {state}"),
        }
    }
}

fn has_lines(report: &Report) -> bool {
    report.place.as_ref().is_some_and(|place| place.lines.is_some())
}

/// A check is about what one reviewer said, and so lapses when a reviewer who was asked again agrees.
fn check_of<'a>(data: &'a ReviewData, group: &Group) -> Option<&'a Check> {
    if group.reports.len() > 1 {
        return None;
    }
    data.checks.iter().rfind(|check| check.finding == group.id)
}

/// Rejecting a finding as a duplicate says nothing about the fault, so some group must be rejected on its merits.
fn is_rejected(data: &ReviewData, groups: &[&Group]) -> bool {
    let mut is_rejected_on_merits = false;
    for group in groups {
        match check_of(data, group) {
            Some(check) if check.judgement == Judgement::Rejected => {
                is_rejected_on_merits |= check.duplicate_of.is_none();
            }
            _ => return false,
        }
    }
    is_rejected_on_merits
}

/// The owner's last word holds, in whichever review of the branch it was given.
fn dismissal_of<'a>(data: &'a ReviewData, group: &Group) -> Option<&'a Ruling> {
    let own = data.rulings.iter().rfind(|ruling| ruling.finding == group.id);
    let elsewhere = group.earlier_ruling.map(|index| &data.earlier_rulings[index]);
    let latest = elsewhere.into_iter().chain(own).max_by_key(|ruling| ruling.at_ms);
    latest.filter(|ruling| ruling.reason.is_some())
}
