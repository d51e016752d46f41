//! The rules of a whole run: the attempts go on side by side, the ready ones are compared, and the best is delivered.

use super::{
    attempt::Attempt,
    judge,
    model::{Implementation, Stage, StepKey},
    rules::{Ending, Status},
};
use crate::runs::{Consent, Next, RunState};

pub fn next(run: &Implementation) -> Next<StepKey> {
    let unwanted = unwanted_waits(run);
    if !unwanted.is_empty() {
        return Next::Cancel(unwanted);
    }
    let mut keys = Vec::new();
    let mut is_waiting = false;
    for attempt in run.attempts() {
        // Nothing is spent on an attempt that the owner has passed over or discarded, and nothing waits for it.
        if attempt.is_discarded() || run.data.picked.is_some_and(|picked| picked != attempt.index) {
            continue;
        }
        match attempt.status() {
            Status::Due(Stage::CheckBase) => keys.push(run.key_for(None, Stage::CheckBase)),
            Status::Due(stage) => keys.push(run.key_for(Some(attempt.index), stage)),
            Status::Waiting(_) => is_waiting = true,
            Status::Working | Status::Ended(_) => {}
        }
    }
    // Several attempts may want the one check of the base.
    keys.sort_by_key(|key| key.attempt);
    keys.dedup();
    if !keys.is_empty() {
        return Next::Launch(keys, Consent::Given);
    }
    if run.has_live_steps() {
        return Next::Wait;
    }
    if is_waiting {
        return Next::Pause;
    }
    let judging = judge::due(run);
    if !judging.is_empty() {
        return Next::Launch(judging, Consent::UnlessExtraUsage);
    }
    match due_delivery(run) {
        Some(key) => Next::Launch(vec![key], Consent::Given),
        None => Next::End(RunState::Finished),
    }
}

/// The live waits for a limit that the owner has cut short with a resume.
fn unwanted_waits(run: &Implementation) -> Vec<i64> {
    let mut numbers = Vec::new();
    for attempt in run.attempts() {
        if let [.., failed, wait] = &attempt.steps[..]
            && !wait.has_ended
            && matches!(wait.key.stage, Stage::WaitForLimit { .. })
            && run.is_set_aside(failed)
        {
            numbers.push(wait.number);
        }
    }
    numbers
}

/// The attempt that the owner picked, or else the best of those that the owner has not thrown away.
pub fn chosen(run: &Implementation) -> usize {
    if let Some(picked) = run.data.picked {
        return picked;
    }
    let ranking = ranking(run);
    let is_kept = |index: &usize| {
        let attempt = run.attempt(*index);
        !attempt.is_discarded() || attempt.is_delivered()
    };
    ranking.iter().copied().find(is_kept).unwrap_or(ranking[0])
}

/// The attempts, best first: those that are ready, then the judge's choice, then those with less to look into.
pub fn ranking(run: &Implementation) -> Vec<usize> {
    let winner = judge::ruling(run).and_then(|ruling| ruling.winner);
    let mut attempts = run.attempts();
    attempts.sort_by_cached_key(|attempt| {
        let is_ready = attempt.status() == Status::Ended(Ending::Ready);
        let inspection = attempt.latest_inspection();
        let has_work = inspection.is_some_and(|inspection| inspection.files > 0);
        let has_passed = attempt.latest_check().is_some_and(|check| check.passed());
        let findings = attempt.latest_review().map_or(usize::MAX, |review| review.findings.len());
        let changed_tests = inspection.map_or(0, |inspection| inspection.changed_tests.len());
        (!is_ready, winner != Some(attempt.index), !has_work, !has_passed, changed_tests, findings)
    });
    attempts.iter().map(|attempt| attempt.index).collect()
}

/// What `--pr` and `--apply` still have to do. They act only on work that is ready, and on one attempt.
pub fn due_delivery(run: &Implementation) -> Option<StepKey> {
    let attempt = run.attempt(chosen(run));
    let is_delivered_rival = |other: &Attempt| other.index != attempt.index && other.is_delivered();
    let is_ready = attempt.status() == Status::Ended(Ending::Ready);
    if !is_ready || attempt.is_discarded() || run.attempts().iter().any(is_delivered_rival) {
        return None;
    }
    let tree = attempt.latest_inspection()?.tree.clone();
    let delivery = run.config.delivery;
    let wanted = [
        (delivery.opens_pull_request, Stage::OpenPullRequest { tree: tree.clone() }),
        (delivery.applies, Stage::Apply { tree }),
    ];
    for (is_wanted, stage) in wanted {
        let last = attempt.last(|step| step.key.stage == stage);
        if is_wanted && last.is_none_or(|step| step.work.action().is_none() && run.is_set_aside(step)) {
            return Some(run.key_for(Some(attempt.index), stage));
        }
    }
    None
}
