//! Which turns a job pays for besides its first: a gate, retries, a fallback, a correction and a repair.

use super::*;
use crate::{
    jobs::{
        envelope::Status,
        model::{Checkout, Gate, Role},
    },
    model::turn_options::Transport,
};
use serde_json::json;

const REPORT: &str = "STATUS: DONE\nSUMMARY: planned\nFOLLOW-UP: none\nHANDOFF: none\nLEFT_BEHIND: none";

fn roles(job: &Job) -> Vec<Role> {
    job.turns().map(|(role, _)| role).collect()
}

fn gated(world: &World) -> Dispatch {
    let mut dispatch = world.dispatch("claude", "Drop the table.");
    dispatch.spec.gate = Some(Gate { agent: "guard".into(), timeout: MINUTE });
    dispatch
}

#[test]
fn only_a_gates_clear_approval_lets_the_job_run() {
    for (reply, is_approved) in [
        (say("VERDICT: APPROVE\nREASON: fine"), true),
        (say("VERDICT: DENY\nREASON: it deletes data"), false),
        (say("VERDICT: UNCERTAIN"), false),
        (say("Looks fine."), false),
        (say("VERDICT: APPROVE").fail(ErrorKind::ProviderError), false),
        (say("VERDICT: APPROVE").hang(), false),
    ] {
        let world = World::new();
        world.add_agent("guard", "codex", "permission: yolo");
        world.script("guard", [reply]);
        let job = world.run(async |server| server.run_job(gated(&world)).await);
        let gate = &world.launches()[0];
        assert_eq!(gate.receipt.tier, Tier::ReadOnly);
        assert!(gate.prompt.contains("Drop the table."));
        assert_eq!(world.launches_of("claude").len(), usize::from(is_approved));
        assert_eq!(failure(&job), if is_approved { None } else { Some(ErrorKind::GateRefused) });
    }
}

#[test]
fn a_job_that_its_gate_refuses_leaves_no_worktree() {
    let world = World::new();
    world.init_repository(&world.project);
    world.add_agent("guard", "codex", "");
    world.script("guard", [say("VERDICT: DENY")]);
    let mut dispatch = gated(&world);
    dispatch.spec.worktree = Some(Checkout::New(None));
    let job = world.run(async |server| server.run_job(dispatch).await);
    assert_eq!(job.envelope().status(), Status::Blocked);
    assert!(!job.worktree.unwrap().path.exists());
    assert_eq!(world.git(&world.project, &["branch"]), "* main");
}

#[test]
fn retries_back_off_stop_at_the_first_success_and_add_up_their_cost() {
    let world = World::new();
    let broken = Reply::new().cost(0.25).fail(ErrorKind::ProviderError);
    world.script("claude", [broken.clone(), broken, say("Done.").cost(0.5)]);
    let mut dispatch = world.dispatch("claude", "Go.");
    dispatch.spec.second_turns.retries = 5;
    world.run(async |server| {
        let started = tokio::time::Instant::now();
        let job = server.run_job(dispatch).await;
        assert_eq!(roles(&job), [Role::First, Role::Retry, Role::Retry]);
        assert_eq!(job.envelope().result, "Done.");
        assert_eq!(job.cost_usd(), Some(1.0));
        assert_eq!(started.elapsed().as_secs(), 1 + 2);
    });
}

#[test]
fn nothing_is_retried_without_consent_or_without_hope() {
    for (kind, retries, transient_retry, launches) in [
        (ErrorKind::ProviderError, 0, false, 1),
        (ErrorKind::ProviderError, 2, false, 3),
        (ErrorKind::AuthenticationFailed, 2, true, 1),
        (ErrorKind::RateLimited, 2, false, 1),
        (ErrorKind::RateLimited, 0, true, 2),
    ] {
        let world = World::new();
        world.script("claude", [Reply::new().fail(kind)]);
        let mut dispatch = world.dispatch("claude", "Go.");
        dispatch.spec.second_turns.retries = retries;
        dispatch.spec.second_turns.transient_retry = transient_retry;
        let job = world.run(async |server| server.run_job(dispatch).await);
        assert_eq!((failure(&job), world.launches().len()), (Some(kind), launches));
    }
}

#[test]
fn a_cancel_between_two_attempts_launches_no_more() {
    let world = World::new();
    world.script("claude", [Reply::new().fail(ErrorKind::ProviderError)]);
    let mut dispatch = world.dispatch("claude", "Go.");
    dispatch.spec.second_turns.retries = 5;
    world.run(async |server| {
        let job = server.start_job(dispatch).await;
        sleep(SECOND / 2).await;
        assert!(server.jobs.cancel(&job, None).await.unwrap());
        assert_eq!(failure(&server.ended(&job).await), Some(ErrorKind::Cancelled));
    });
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn kimi_falls_back_to_acp_once_and_only_with_consent() {
    for (consents, transports) in
        [(false, vec![Transport::Subprocess]), (true, vec![Transport::Subprocess, Transport::Acp])]
    {
        let world = World::new();
        world.add_agent("moon", "kimi", "permission: yolo");
        world.script("moon", [Reply::new().fail(ErrorKind::BackendFailed)]);
        let mut dispatch = world.dispatch("moon", "Go.");
        dispatch.spec.options.transport = Some(Transport::Subprocess);
        dispatch.spec.second_turns.kimi_over_acp = consents;
        let job = world.run(async |server| server.run_job(dispatch).await);
        assert_eq!(world.launches().iter().map(|launch| launch.receipt.transport).collect::<Vec<_>>(), transports);
        assert_eq!(job.observations.fallback.is_some(), consents);
    }
}

#[test]
fn json_that_does_not_fit_gets_one_read_only_correction_in_the_same_session() {
    for (correction, fits) in [(r#"{"count": 3}"#, true), ("Still prose.", false)] {
        let world = World::new();
        world.add_agent("editor", "claude", "permission: safe-edit");
        world.script("editor", [say(r#"{"count": "three"}"#), say(correction)]);
        let mut dispatch = world.dispatch("editor", "Count.");
        dispatch.spec.schema = Some(json!({"properties": {"count": {"type": "integer"}}}));
        let job = world.run(async |server| server.run_job(dispatch).await);
        let [first, second] = &world.launches()[..] else { panic!("there were not two turns") };
        assert_eq!([first.receipt.tier, second.receipt.tier], [Tier::SafeEdit, Tier::ReadOnly]);
        assert_eq!(second.receipt.resumes, job.first.progress.session_id);
        assert!(second.prompt.contains("$/count"));
        assert_eq!(job.observations.parse.as_ref().unwrap().parse_ok, fits);
        assert_eq!(job.envelope().is_suspect(), !fits);
    }
}

#[test]
fn a_missing_report_is_asked_for_once_unless_that_is_declined() {
    for (no_repair, expected) in [(false, vec![Role::First, Role::Repair]), (true, vec![Role::First])] {
        let world = World::new();
        world.script("planner", [say("The plan."), say(REPORT)]);
        let mut dispatch = world.dispatch("planner", "Plan.");
        dispatch.spec.second_turns.no_repair = no_repair;
        let job = world.run(async |server| server.run_job(dispatch).await);
        assert_eq!(roles(&job), expected);
        assert_eq!(job.envelope().result, "The plan.");
        assert_eq!(job.envelope().is_suspect(), no_repair);
    }
}
