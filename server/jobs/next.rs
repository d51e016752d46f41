//! Decides whether a job pays for another turn, and which.

use super::{
    envelope::Status,
    model::{Job, Role},
};
use crate::model::{ErrorKind, report::Report};
use std::time::Duration;

pub const REPAIR: &str = "Your answer lacks its final report block. Reply with that block alone, for the work that you \
    have done: a line each for STATUS (DONE, PARTIAL or BLOCKED), SUMMARY, FOLLOW-UP, HANDOFF and LEFT_BEHIND, written \
    as `KEY: value`, and any other field that your instructions ask for. Do no more work.";

/// `tried` lists the turns that have been taken after the first, or could not be.
pub fn turn(job: &Job, tried: &[Role], has_fallback: bool) -> Option<Role> {
    let (envelope, allowed) = (job.envelope(), job.spec.second_turns);
    let untried = |role: &Role| !tried.contains(role);
    let retries = tried.iter().filter(|role| **role == Role::Retry).count();
    match envelope.status() {
        Status::Blocked => None,
        Status::Success => {
            let bad_json = job.findings.parse.iter().any(|parse| !parse.parse_ok);
            let lacks_report = job.turn().receipt.wants_report && !envelope.report().is_some_and(Report::is_complete);
            let wanted = [(Role::Correction, bad_json), (Role::Repair, lacks_report && !allowed.no_repair)];
            wanted.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(role, _)| role).find(untried)
        }
        // The work was done, and it is a later turn that owns up to a problem. Or the last resort has been tried.
        _ if tried.iter().any(|role| *role != Role::Retry) => None,
        Status::Error | Status::Partial => {
            let kind = job.turn().failure().map(|error| error.kind);
            let own = if kind.is_none_or(is_worth_retrying) { usize::from(allowed.retries) } else { 0 };
            let extra = allowed.transient_retry && kind.is_some_and(is_transient);
            let may_fall_back = has_fallback && job.resumes.is_none() && job.source.lane().is_none();
            (retries < own + usize::from(extra)).then_some(Role::Retry).or(may_fall_back.then_some(Role::Fallback))
        }
    }
}

/// The wait before a retry, when `earlier` have been made.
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
