//! Writes a review as JSON for other programs. Its field names are a public contract: add to them, and rename none.

use super::{
    diff::Side,
    findings::{Finding, State},
    model::{FailOn, FindingId, Judgement, Place, Report, Severity},
    summary::{Coverage, ReviewerProgress, ReviewerState, Summary, Verdict},
};
use crate::{
    model::{Error, id::RunId, spend::Spend},
    runs::RunState,
};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Document<'a> {
    /// This comes first, since [`crate::host::outputs::is_review_report`] knows a report by it.
    review_id: &'a RunId,
    url: &'a str,
    /// `None` while the review is running.
    verdict: Option<Verdict>,
    headline: String,
    state: RunState,
    title: &'a str,
    base: Option<&'a str>,
    head: Option<&'a str>,
    /// Whether the change holds more than `head` does.
    is_uncommitted: bool,
    fail_on: FailOn,
    failures: Vec<String>,
    can_resume: bool,
    warnings: &'a [String],
    coverage: CoverageLists<'a>,
    reviewers: Vec<ReviewerEntry<'a>>,
    spend: Spend,
    findings: Vec<FindingEntry<'a>>,
    previous_review_id: Option<&'a RunId>,
    /// The findings of the previous review that this one did not find again.
    gone: Vec<ReportEntry<'a>>,
}

/// The paths of the changed files, by how far each has been reviewed.
#[derive(Default, Serialize)]
pub struct CoverageLists<'a> {
    reviewed: Vec<&'a str>,
    skipped: Vec<&'a str>,
    unreviewed: Vec<&'a str>,
    /// The reason for each path that is skipped or unreviewed.
    reasons: BTreeMap<&'a str, &'static str>,
}

#[derive(Serialize)]
struct ReviewerEntry<'a> {
    name: &'a str,
    backend: &'a str,
    model: Option<&'a str>,
    /// Whether it has no tools, and so saw only the diff.
    text_only: bool,
    state: ReviewerState,
    /// How many findings it reported.
    findings: usize,
    failure: Option<&'a Error>,
    verify_failure: Option<&'a Error>,
    spend: Spend,
}

#[derive(Serialize)]
struct FindingEntry<'a> {
    id: &'a FindingId,
    title: &'a str,
    body: &'a str,
    severity: Severity,
    #[serde(flatten)]
    location: Location<'a>,
    code: &'a [String],
    suggestion: Option<&'a str>,
    state: State,
    /// Why a verifier confirmed or rejected the finding, or why the owner dismissed it.
    reason: Option<&'a str>,
    is_blocking: bool,
    /// `None` if there is no previous review to compare with.
    is_new: Option<bool>,
    reports: Vec<ReportEntry<'a>>,
    checks: Vec<CheckEntry<'a>>,
}

#[derive(Serialize)]
struct ReportEntry<'a> {
    reviewer: &'a str,
    title: &'a str,
    body: &'a str,
    severity: Severity,
    #[serde(flatten)]
    location: Location<'a>,
    /// The place that the reviewer named, if it does not exist.
    claimed_place: Option<&'a str>,
    suggestion: Option<&'a str>,
}

#[derive(Serialize)]
struct CheckEntry<'a> {
    verifier: &'a str,
    verdict: Judgement,
    reason: &'a str,
}

#[derive(Serialize)]
struct Location<'a> {
    path: Option<&'a str>,
    line: Option<u32>,
    end_line: Option<u32>,
    /// It is `old` if the lines are ones that the change removes.
    side: Option<Side>,
}

pub fn document<'a>(summary: &'a Summary, url: &'a str) -> Document<'a> {
    let review = summary.review;
    let change = &review.config.change;
    Document {
        review_id: &review.id,
        url,
        verdict: summary.verdict,
        headline: summary.headline(),
        state: review.state,
        title: &review.title,
        base: change.base.as_deref(),
        head: change.head.as_deref(),
        is_uncommitted: change.is_uncommitted,
        fail_on: review.config.fail_on,
        failures: summary.failures(),
        can_resume: summary.can_resume(),
        warnings: &review.warnings,
        coverage: CoverageLists::of(summary),
        reviewers: summary.reviewers.iter().map(ReviewerEntry::of).collect(),
        spend: summary.spend,
        findings: summary.findings.iter().map(|finding| FindingEntry::of(finding, review.config.fail_on)).collect(),
        previous_review_id: review.data.previous.as_ref().map(|previous| &previous.id),
        gone: summary.gone.iter().map(|report| ReportEntry::of(report)).collect(),
    }
}

impl<'a> CoverageLists<'a> {
    pub(super) fn of(summary: &'a Summary) -> Self {
        let mut lists = Self::default();
        for file in &summary.files {
            match file.coverage {
                Coverage::Reviewed(_) => lists.reviewed.push(file.path),
                Coverage::Skipped(reason) => {
                    lists.skipped.push(file.path);
                    lists.reasons.insert(file.path, reason);
                }
                Coverage::Unreviewed(reason) => {
                    lists.unreviewed.push(file.path);
                    lists.reasons.insert(file.path, reason);
                }
            }
        }
        lists
    }
}

impl<'a> ReviewerEntry<'a> {
    fn of(progress: &'a ReviewerProgress) -> Self {
        let agent = &progress.reviewer.agent;
        Self {
            name: &agent.agent,
            backend: &agent.backend,
            model: progress.model(),
            text_only: agent.text_only,
            state: progress.state,
            findings: progress.reports,
            failure: progress.failure.as_ref(),
            verify_failure: progress.verify_failure.as_ref(),
            spend: progress.spend(),
        }
    }
}

impl<'a> FindingEntry<'a> {
    fn of(finding: &Finding<'a>, fail_on: FailOn) -> Self {
        let lines = finding.place().and_then(|place| place.lines.as_ref());
        let mut checks = Vec::new();
        for check in finding.checks.iter().copied() {
            checks.push(CheckEntry { verifier: &check.verifier, verdict: check.judgement, reason: &check.reason });
        }
        Self {
            id: finding.id,
            title: &finding.lead().title,
            body: &finding.lead().body,
            severity: finding.severity(),
            location: Location::of(finding.place()),
            code: lines.map(|lines| lines.code.as_slice()).unwrap_or_default(),
            suggestion: finding.suggestion(),
            state: finding.state,
            reason: finding.reason(),
            is_blocking: finding.counts() && fail_on.blocks(finding.severity()),
            is_new: finding.was_in_previous.map(|was_in_previous| !was_in_previous),
            reports: finding.reports.iter().map(|report| ReportEntry::of(report)).collect(),
            checks,
        }
    }
}

impl<'a> ReportEntry<'a> {
    fn of(report: &'a Report) -> Self {
        Self {
            reviewer: &report.reviewer,
            title: &report.title,
            body: &report.body,
            severity: report.severity,
            location: Location::of(report.place.as_ref()),
            claimed_place: report.claimed_place.as_deref(),
            suggestion: report.suggestion.as_deref(),
        }
    }
}

impl<'a> Location<'a> {
    fn of(place: Option<&'a Place>) -> Self {
        let lines = place.and_then(|place| place.lines.as_ref());
        Self {
            path: place.map(|place| place.path.as_str()),
            line: lines.map(|lines| lines.first),
            end_line: lines.map(|lines| lines.last),
            side: lines.map(|lines| lines.side),
        }
    }
}
