//! The rules of a whole run: the attempts go on side by side, the ready ones are compared, and the best is delivered.

use super::{
    judge,
    model::{ImplementStep, Implementation, Stage, StepKey},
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
        match attempt.status() {
            Status::Due(Stage::CheckBase) => keys.push(run.key_for(None, Stage::CheckBase)),
            // Once the owner has picked an attempt, nothing more is spent on the others.
            Status::Due(_) | Status::Waiting(_) if run.data.picked.is_some_and(|it| it != attempt.index) => {}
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

/// The attempt that the owner picked, or else the one that Convene recommends.
pub fn chosen(run: &Implementation) -> usize {
    run.data.picked.unwrap_or_else(|| ranking(run)[0])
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
fn due_delivery(run: &Implementation) -> Option<StepKey> {
    let attempt = run.attempt(chosen(run));
    let has_delivered_other = |step: &ImplementStep| {
        is_delivery(&step.key.stage) && step.work.action().is_some() && step.key.attempt != Some(attempt.index)
    };
    if attempt.status() != Status::Ended(Ending::Ready) || run.steps.iter().any(has_delivered_other) {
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

pub fn is_delivery(stage: &Stage) -> bool {
    matches!(stage, Stage::Apply { .. } | Stage::OpenPullRequest { .. })
}
