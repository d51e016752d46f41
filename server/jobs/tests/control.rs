//! Deadlines, and what the owner can do to a job: cancel, extend, steer, approve and resume.

use super::*;
use crate::{
    jobs::{Resume, Started},
    model::approval::Ruling,
};

fn resume(world: &World, message: &str, request_id: &str) -> Resume {
    Resume { agent: None, message: Some(message.into()), request_id: Some(request_id.into()), env: world.env.clone() }
}

#[test]
fn a_cancel_keeps_the_text_and_a_queued_job_never_starts() {
    let world = World::new();
    world.configure("max_live_turns = 1");
    world.script("claude", [say("So far").hang()]);
    world.run(async |server| {
        let running = server.start_job(world.dispatch("claude", "Go.")).await;
        let queued = server.start_job(world.dispatch("claude", "Go.")).await;
        sleep(SECOND).await;
        for (job, text) in [(queued, ""), (running, "So far")] {
            assert!(server.jobs.cancel(&job, None).await.unwrap());
            let job = server.ended(&job).await;
            assert_eq!(failure(&job), Some(ErrorKind::Cancelled));
            assert_eq!(job.envelope().result, text);
            assert!(!server.jobs.cancel(&job, None).await.unwrap());
        }
    });
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn an_extension_moves_the_deadline_up_to_seven_days() {
    let world = World::new();
    world.script("claude", [say("So far").hang()]);
    world.run(async |server| {
        let job = server.start_job(with_timeout(world.dispatch("claude", "Go."), MINUTE)).await;
        sleep(SECOND).await;
        assert_eq!(server.jobs.extend(&job, 60 * MINUTE, None).await, Ok(61 * MINUTE));
        assert!(server.jobs.extend(&job, 7 * 24 * 60 * MINUTE, None).await.unwrap_err().message.contains("seven days"));
        let job = server.ended(&job).await;
        assert_eq!((failure(&job), job.elapsed_ms().unwrap() / 60_000), (Some(ErrorKind::Timeout), 61));
        assert_eq!(server.jobs.extend(&job, MINUTE, None).await.unwrap_err().kind, ErrorKind::Conflict);
    });
}

#[test]
fn an_adaptive_deadline_moves_only_while_there_is_progress() {
    let writes_for = |minutes| (0..minutes).fold(Reply::new(), |reply, _| reply.say("more ").sleep(MINUTE)).hang();
    for (reply, minutes) in [(writes_for(0), 2), (writes_for(1), 4), (writes_for(60), 9)] {
        let world = World::new();
        world.script("claude", [reply]);
        let mut dispatch = with_timeout(world.dispatch("claude", "Go."), 2 * MINUTE);
        dispatch.spec.options.max_runtime = Some(9 * MINUTE);
        let job = world.run(async |server| server.run_job(dispatch).await);
        assert_eq!((failure(&job), job.elapsed_ms().unwrap() / 60_000), (Some(ErrorKind::Timeout), minutes));
    }
}

#[test]
fn steering_reaches_a_running_turn_and_joins_the_prompt_of_a_queued_one() {
    let world = World::new();
    world.configure("max_live_turns = 1");
    world.script("claude", [say("Done.").sleep(MINUTE)]);
    world.run(async |server| {
        let running = server.start_job(world.dispatch("claude", "First.")).await;
        let queued = server.start_job(world.dispatch("claude", "Second.")).await;
        sleep(SECOND).await;
        for job in [&running, &queued] {
            assert!(server.jobs.steer(job, "More.".into(), None).await.unwrap());
        }
        server.ended(&queued).await;
    });
    let launches = world.launches();
    assert_eq!(launches[0].steering, ["More."]);
    assert_eq!(launches[1].prompt, "Second.\n\nMore.");
}

#[test]
fn a_request_for_approval_is_denied_unless_the_owner_allows_it_in_time() {
    for (owner_answers, result) in [(true, "allowed"), (false, "denied")] {
        let world = World::new();
        world.configure("approval_seconds = 60");
        world.script("claude", [Reply::new().ask_approval("cargo test")]);
        let job = world.run(async |server| {
            let job = server.start_job(world.dispatch("claude", "Go.")).await;
            sleep(SECOND).await;
            let pending = server.store.read(|db| db.pending_approvals()).await.unwrap().remove(0);
            assert_eq!(pending.request.command, "cargo test");
            if owner_answers {
                let ruling = Ruling { allowed: true, by: Some("human".into()), reason: None };
                server.store.write(move |tx| tx.rule(&pending.id, &ruling)).await.unwrap();
            }
            server.ended(&job).await
        });
        assert_eq!(job.envelope().result, result);
    }
}

#[test]
fn a_job_is_resumed_once_in_its_session_with_the_steering_that_was_kept() {
    let world = World::new();
    world.run(async |server| {
        let job = server.run_job(world.dispatch("claude", "Go.")).await;
        assert!(!server.jobs.steer(&job, "Kept.".into(), None).await.unwrap());
        let id = || job.id.to_string();
        let resumed = server.jobs.resume(id(), resume(&world, "More.", "one")).await.unwrap();
        assert_eq!(server.jobs.resume(id(), resume(&world, "More.", "one")).await.unwrap().id, resumed.id);
        let again = server.jobs.resume(id(), resume(&world, "More.", "two")).await;
        assert_eq!(again.unwrap_err().kind, ErrorKind::Conflict);
        server.ended(&resumed).await;

        let [_, launch] = &world.launches()[..] else { panic!("there were not two turns") };
        assert_eq!(launch.prompt, "Kept.\n\nMore.");
        assert_eq!(launch.receipt.resumes.as_deref(), job.session());
    });
}

#[test]
fn a_job_is_not_resumed_with_more_authority_than_it_had() {
    let world = World::new();
    world.add_agent("worker", "claude", "permission: read-only");
    world.run(async |server| {
        let job = server.run_job(world.dispatch("worker", "Go.")).await;
        world.add_agent("worker", "claude", "permission: yolo");
        let refusal = server.jobs.resume(job.id.to_string(), resume(&world, "More.", "one")).await.unwrap_err();
        assert!(refusal.message.contains("would now run on claude at yolo"), "{refusal}");
    });
}

#[test]
fn one_answer_for_a_result_file_is_paid_for_once() {
    let world = World::new();
    world.script("claude", [say("Done.").sleep(MINUTE)]);
    let mut dispatch = world.dispatch("claude", "Go.");
    dispatch.spec.out = Some(world.path("out.json"));
    world.run(async |server| {
        let Ok(Started::Job(job)) = server.jobs.dispatch(dispatch.clone(), None).await else {
            panic!("it did not run")
        };
        let joined = server.jobs.dispatch(dispatch.clone(), None).await;
        assert!(matches!(joined, Ok(Started::Joined(other)) if other.id == job.id));
        let other = Dispatch { prompt: "Something else.".into(), ..dispatch.clone() };
        assert_eq!(server.jobs.dispatch(other, None).await.err().unwrap().kind, ErrorKind::ResultPathConflict);
        server.ended(&job).await;
        assert!(matches!(server.jobs.dispatch(dispatch, None).await, Ok(Started::Skipped(_))));
    });
    assert_eq!(world.launches().len(), 1);
}
