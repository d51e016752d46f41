//! The rules for claiming and finishing one task of a swarm, as a pure function.
//!
//! An expired lease does not free its task, since the work may have been paid for. Only a person can free the task.

use super::{
    model::{Claim, Task, TaskState},
    order::{Order, Verb},
};
use crate::model::{Error, ErrorKind, Result, checked::Id};

const DEFAULT_LEASE_MS: i64 = 30_000;
const LONGEST_LEASE_MS: i64 = 24 * 3600 * 1000;

/// Applies an order to the task. Returns the name of the event to record, and the status of the response.
pub fn apply(task: &mut Task, order: &Order, max_attempts: usize, now_ms: i64) -> Result<(&'static str, &'static str)> {
    let state = task.state_at(now_ms);
    let payload = &order.payload;
    if payload.request_sha256.as_ref().is_some_and(|digest| *digest != task.request_sha256) {
        return conflict("That is not the digest of this task's request.");
    }
    let must_have_attempts_left = || {
        if task.attempts < max_attempts {
            Ok(())
        } else {
            conflict(&format!("The task has had all of its {max_attempts} attempts."))
        }
    };
    let (next, event, status) = match order.verb {
        Verb::Claim => {
            must_be_certain(state)?;
            if !matches!(state, TaskState::Pending | TaskState::Failed) {
                return conflict(&format!("The task is {state}."));
            }
            must_have_attempts_left()?;
            let attempt = task.attempts + 1;
            if payload.attempt.iter().chain(&payload.lease_generation).any(|number| *number != attempt) {
                return conflict(&format!("The next attempt, and its lease generation, is {attempt}."));
            }
            task.claim = Some(Claim {
                claim_id: payload.claim_id.clone().unwrap_or_else(|| Id::random("claim")),
                worker_id: order.worker.clone().ok_or(Error::invalid("A claim needs a worker."))?,
                attempt,
                lease_generation: attempt,
                lease_expires_at_ms: lease_end(order, now_ms)?,
                cancel_requested: false,
            });
            task.attempts = attempt;
            (TaskState::Claimed, "claim_granted", "claimed")
        }
        Verb::AuthorizeRetry | Verb::Block if payload.attempt.is_some_and(|seen| seen != task.attempts) => {
            return conflict("The task has had another attempt since then.");
        }
        Verb::AuthorizeRetry if state.is_uncertain() => {
            must_have_attempts_left().map_err(|error| error.hint("`convene swarm block` gives it up."))?;
            (TaskState::Pending, "retry_authorized", "retry_authorized")
        }
        Verb::Block if state.is_uncertain() || matches!(state, TaskState::Pending | TaskState::Failed) => {
            (TaskState::Blocked, "task_blocked", "blocked")
        }
        Verb::AuthorizeRetry | Verb::Block => {
            return conflict(&format!("The task is {state}, so there is nothing to settle."));
        }
        Verb::CancelRequested if state == TaskState::Pending && payload.claim_id.is_none() => {
            return conflict("Nobody holds the task. `convene swarm block` gives it up.");
        }
        verb => {
            let claim = held_claim(task, order, state)?;
            match (verb, claim.cancel_requested) {
                (Verb::Renew | Verb::Complete, true) => {
                    return conflict("The task is being cancelled. End it as cancelled or indeterminate.");
                }
                (Verb::AckCancel | Verb::Cancelled | Verb::Indeterminate, false) => {
                    return conflict("Nobody has asked to cancel this task.");
                }
                (Verb::Renew, _) => {
                    claim.lease_expires_at_ms = lease_end(order, now_ms)?.max(claim.lease_expires_at_ms)
                }
                (Verb::CancelRequested, _) => claim.cancel_requested = true,
                _ => {}
            }
            match verb {
                Verb::Renew => (state, "claim_renewed", "renewed"),
                Verb::PublishArtifact => (state, "artifact_published", "artifact_published"),
                Verb::CancelRequested => (state, "cancel_requested", "cancel_requested"),
                Verb::AckCancel => (state, "cancel_acknowledged", "cancel_acknowledged"),
                Verb::ClaimReleased => (TaskState::Pending, "claim_released", "released"),
                Verb::Cancelled => (TaskState::Cancelled, "task_cancelled", "cancelled"),
                Verb::Indeterminate => (TaskState::Indeterminate, "claim_indeterminate", "indeterminate"),
                Verb::Complete => (TaskState::Completed, "task_completed", "completed"),
                Verb::Fail => (TaskState::Failed, "task_failed", "failed"),
                Verb::TaskBlocked => (TaskState::Blocked, "task_blocked", "blocked"),
                _ => return Err(Error::internal("an order is not about a task")),
            }
        }
    };
    task.state = next;
    Ok((event, status))
}

/// Returns the task's claim, if it is still active and the order names it exactly. A request to cancel may come from
/// anyone, and need not name the claim.
fn held_claim<'a>(
    task: &'a mut Task,
    Order { verb, worker, payload, .. }: &Order,
    state: TaskState,
) -> Result<&'a mut Claim> {
    let is_cancel = *verb == Verb::CancelRequested;
    let is_named = |claim: &&mut Claim| {
        task.state == TaskState::Claimed && payload.claim_id.as_ref().map_or(is_cancel, |id| *id == claim.claim_id)
    };
    let Some(claim) = task.claim.as_mut().filter(is_named) else {
        return conflict(&format!("That claim no longer stands. The task is {state}."));
    };
    if !is_cancel && worker.as_ref() != Some(&claim.worker_id) {
        return conflict("That claim is another worker's.");
    }
    must_be_certain(state)?;
    let is_current = payload.lease_generation.map_or(is_cancel, |generation| generation == claim.lease_generation)
        && payload.attempt.is_none_or(|attempt| attempt == claim.attempt)
        && payload.task_id.as_ref().is_none_or(|id| *id == task.task_id);
    if is_current { Ok(claim) } else { conflict("The lease generation, the attempt or the task is not that claim's.") }
}

fn must_be_certain(state: TaskState) -> Result<()> {
    if !state.is_uncertain() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::UncertainSpend,
        format!("The task is {state}, and its last attempt may have been paid for."),
    )
    .hint("A person settles that, with `convene swarm authorize-retry` or `block`."))
}

fn lease_end(order: &Order, now_ms: i64) -> Result<i64> {
    let end =
        order.payload.lease_expires_at_ms.unwrap_or(now_ms.saturating_add(order.lease_ms.unwrap_or(DEFAULT_LEASE_MS)));
    if !(now_ms + 1..=now_ms + LONGEST_LEASE_MS).contains(&end) {
        return Err(Error::invalid("A lease must end in the future, and within 24 hours."));
    }
    Ok(end)
}

fn conflict<T>(message: &str) -> Result<T> {
    Err(Error::conflict(message))
}

#[cfg(test)]
mod tests {
    use super::{Verb::*, *};
    use crate::{model::checked::Digest, operator::swarms::order::Payload};
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    const VERBS: [Verb; 11] = [
        Claim,
        Claim,
        Renew,
        ClaimReleased,
        CancelRequested,
        Cancelled,
        Indeterminate,
        Complete,
        Fail,
        AuthorizeRetry,
        PublishArtifact,
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), cases: 2000, failure_persistence: None, ..Default::default() })]

        /// Each step is a verb, a worker, the generation that it believes it has, and the time that passes first.
        #[test]
        fn only_the_holder_of_a_live_lease_moves_a_task(steps in prop::collection::vec((select(&VERBS[..]), 0..2, 1..4usize, 0..6i64), 1..40)) {
            let id = |text: String| text.parse::<Id>().unwrap();
            let mut task = Task { task_id: id("t".into()), request_sha256: Digest::of(""), attempts: 0, state: TaskState::Pending, claim: None };
            let mut now = 0;
            for (verb, worker, generation, wait) in steps {
                now += wait;
                let payload = Payload { claim_id: Some(id(format!("c{generation}"))), lease_generation: Some(generation), ..Payload::default() };
                let order = Order { verb, message_id: Id::random("m"), worker: Some(id(format!("w{worker}"))), instance: None, lease_ms: Some(10), payload };
                let before = task.clone();
                let holds = before.active_claim().is_some_and(|it| it.lease_generation == generation && it.lease_expires_at_ms > now);
                match (apply(&mut task, &order, 2, now), verb) {
                    (Err(_), _) => prop_assert_eq!(&task, &before),
                    (_, Claim) => prop_assert!(before.uncertain_ms().is_none() && task.attempts == before.attempts + 1 && task.attempts <= 2),
                    (_, AuthorizeRetry) => prop_assert!(before.state_at(now).is_uncertain()),
                    (_, CancelRequested) => prop_assert!(holds),
                    _ => prop_assert!(holds && before.claim.map(|it| it.worker_id) == order.worker),
                }
            }
        }
    }
}
