//! Lists what a reader should know about an attempt, whatever its outcome.

use super::{attempt::Attempt, work::Inspection};
use crate::model::{text, worktree::list};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Flag {
    pub kind: FlagKind,
    pub message: String,
    pub files: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    NotChecked,
    ChangedTests,
    ChangedCheck,
    FailsOnBase,
    SetupFailed,
    IgnoredFiles,
    AddsSecret,
    UnreadFiles,
    ReviewerFailed,
    ReviewedBySameVendor,
    HandedOver,
}

pub fn of(attempt: &Attempt) -> Vec<Flag> {
    let config = &attempt.run.config;
    let mut flags = Vec::new();
    let mut add = |kind, message: String, files: &[String]| flags.push(Flag { kind, message, files: files.to_vec() });
    if config.check.is_none() {
        add(FlagKind::NotChecked, "The work was not checked: no test was run.".into(), &[]);
    }
    if let Some(Inspection { changed_tests: tests, check_files, ignored, secrets, .. }) = attempt.latest_inspection() {
        if !tests.is_empty() {
            let count = text::count(tests.len(), "existing test file");
            add(FlagKind::ChangedTests, format!("It changed {count}: {}.", list(tests)), tests);
        }
        if !check_files.is_empty() {
            add(FlagKind::ChangedCheck, format!("It changed what the check runs: {}.", list(check_files)), check_files);
        }
        if !ignored.is_empty() {
            let message =
                format!("Git ignores {}, so the check may rest on files that are not on the branch.", list(ignored));
            add(FlagKind::IgnoredFiles, message, ignored);
        }
        if !secrets.is_empty() {
            let message =
                format!("Convene commits nothing while the change adds {}, which may hold a secret.", list(secrets));
            add(FlagKind::AddsSecret, message, secrets);
        }
    }
    let has_failed_check = attempt.steps.iter().any(|step| step.work.check().is_some_and(|check| !check.passed()));
    if has_failed_check && attempt.run.fails_on_base() {
        add(FlagKind::FailsOnBase, "The check failed on the base too, before this change.".into(), &[]);
    }
    if let Some(setup) = attempt.latest_check().and_then(|check| check.setup.as_ref())
        && setup.has_found_fault()
    {
        add(FlagKind::SetupFailed, format!("It changed the dependencies. {}", setup.sentence("Set-up")), &[]);
    }
    if let Some(review) = attempt.latest_review() {
        if !review.skipped.is_empty() {
            add(FlagKind::UnreadFiles, format!("No reviewer has read {}.", list(&review.skipped)), &review.skipped);
        }
        if !review.failed.is_empty() {
            add(FlagKind::ReviewerFailed, format!("{} did not finish the review.", review.failed.join(" and ")), &[]);
        }
        let readers = &review.read_by;
        if !readers.is_empty() && readers.iter().all(|name| attempt.is_written_by(config.vendor_of(name))) {
            let message =
                format!("No other vendor could review it, so {} did in a fresh session.", readers.join(" and "));
            add(FlagKind::ReviewedBySameVendor, message, &[]);
        }
    }
    let first = config.authors[attempt.index].name();
    if let Some(write) = attempt.writes().rfind(|write| write.agent != first) {
        add(FlagKind::HandedOver, format!("{} took it over from {first}.", write.agent), &[]);
    }
    flags
}
