//! Decides whether a job pays for another turn, and which.

use super::{
    envelope::{Envelope, Status},
    model::{Job, Role},
};
use crate::model::{ErrorKind, report::Report};
use std::time::Duration;

/// The prompt of a repair turn.
pub const REPAIR: &str = "Your answer lacks its final report block. Reply with that block alone, for the work that you \
    have done: a line each for STATUS (DONE, PARTIAL or BLOCKED), SUMMARY, FOLLOW-UP, HANDOFF and LEFT_BEHIND, written \
    as `KEY: value`, and any other field that your instructions ask for. Do no more work.";

/// The next turn to take, if any. `tried` lists the turns after the first that were taken, or could not be.
pub fn turn(job: &Job, tried: &[Role], has_fallback: bool) -> Option<Role> {
    // A run reads only the first turn of a sealed job, so any other would be paid for and thrown away.
    if job.is_sealed {
        return None;
    }
    let envelope = job.envelope();
    match envelope.status() {
        Status::Blocked => None,
        Status::Success => after_success(job, &envelope, tried),
        Status::Error | Status::Partial => after_failure(job, tried, has_fallback),
    }
}

/// An answer gets at most one correction of its JSON, and one request for its report block.
fn after_success(job: &Job, envelope: &Envelope, tried: &[Role]) -> Option<Role> {
    let has_bad_json = job.observations.parse.as_ref().is_some_and(|parse| !parse.parse_ok);
    if has_bad_json && !tried.contains(&Role::Correction) {
        return Some(Role::Correction);
    }
    let lacks_report = job.turn().receipt.wants_report && !envelope.report().is_some_and(Report::is_complete);
    if lacks_report && !job.spec.second_turns.no_repair && !tried.contains(&Role::Repair) {
        return Some(Role::Repair);
    }
    None
}

/// A failure gets the retries that the caller allowed, and then the fallback.
fn after_failure(job: &Job, tried: &[Role], has_fallback: bool) -> Option<Role> {
    // After a correction or a repair the work has been done, and a fallback is the last resort.
    if tried.iter().any(|role| *role != Role::Retry) {
        return None;
    }
    let allowed = job.spec.second_turns;
    let kind = job.turn().failure().map(|error| error.kind);
    let mut retries = if kind.is_none_or(is_worth_retrying) { usize::from(allowed.retries) } else { 0 };
    if allowed.transient_retry && kind.is_some_and(is_transient) {
        retries += 1;
    }
    if tried.len() < retries {
        return Some(Role::Retry);
    }
    if has_fallback && job.resumes.is_none() && job.source.lane().is_none() {
        return Some(Role::Fallback);
    }
    None
}

/// The wait before a retry, when `earlier` retries have been made.
pub fn pause(earlier: usize) -> Duration {
    Duration::from_secs((1 << earlier.min(5)).min(30))
}

fn is_worth_retrying(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::Timeout | ErrorKind::BackendFailed | ErrorKind::ProviderError | ErrorKind::ProviderUnreachable
    )
}

fn is_transient(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::RateLimited | ErrorKind::ProviderError | ErrorKind::ProviderUnreachable)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        jobs::model::SecondTurns,
        model::{
            Error,
            turn::{Ending, Turn},
        },
    };

    /// The turns that a job pays for if every one of them ends alike.
    fn all_turns(outcome: Result<&str, ErrorKind>, retries: u8, transient_retry: bool, has_fallback: bool) -> String {
        let mut first = Turn::example("a", outcome.unwrap_or_default());
        first.receipt.wants_report = true;
        first.ending = outcome.err().map(|kind| Ending::failed(Error::new(kind, "no"))).or(first.ending);
        let mut job = Job::example(first);
        job.spec.second_turns = SecondTurns { retries, transient_retry, ..SecondTurns::default() };
        let mut tried = Vec::new();
        while let Some(role) = turn(&job, &tried, has_fallback) {
            tried.push(role);
        }
        tried.iter().map(Role::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_sealed_job_takes_no_fallback_that_the_environment_allows() {
        let mut first = Turn::example("a", "");
        first.ending = Some(Ending::failed(Error::new(ErrorKind::RateLimited, "no")));
        let mut job = Job::example(first);
        assert_eq!(turn(&job, &[], true), Some(Role::Fallback));
        job.is_sealed = true;
        assert_eq!(turn(&job, &[], true), None);
    }

    #[test]
    fn nothing_is_paid_for_that_was_not_allowed() {
        use ErrorKind::*;
        for (outcome, retries, transient, fallback, expected) in [
            (Err(Timeout), 0, false, false, ""),
            (Err(Timeout), 2, true, true, "retry retry fallback"),
            (Err(ProviderError), 1, true, false, "retry retry"),
            (Err(RateLimited), 3, false, false, ""),
            (Err(RateLimited), 3, true, false, "retry"),
            (Ok("STATUS: PARTIAL"), 1, true, false, "retry"),
            (Ok("STATUS: BLOCKED"), 3, true, false, ""),
            (Ok("No block."), 3, true, false, "repair"),
        ] {
            assert_eq!(all_turns(outcome, retries, transient, fallback), expected, "{outcome:?}");
        }
        for kind in
            [AuthenticationFailed, EmptyTerminalResult, Cancelled, Interrupted, ServedModelMismatch, GateRefused]
        {
            assert_eq!(all_turns(Err(kind), 3, true, false), "", "{kind}");
        }
    }
}
