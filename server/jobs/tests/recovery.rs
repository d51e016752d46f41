//! What becomes of a job when its server crashes, stops or sleeps.

use super::*;

#[test]
fn a_crash_keeps_the_text_and_runs_nothing_again() {
    let world = World::new();
    world.configure("max_live_turns = 1");
    world.script("claude", [say("So far").hang()]);
    let [running, queued] = world.run(async |server| {
        let mut dispatch = world.dispatch("claude", "Go.");
        dispatch.spec.second_turns.retries = 3;
        let jobs = [server.start_job(dispatch.clone()).await, server.start_job(dispatch).await];
        sleep(SECOND).await;
        jobs
    });
    world.run(async |server| {
        sleep(MINUTE).await;
        let running = server.ended(&running).await;
        assert_eq!(running.turn().state(), TurnState::Interrupted);
        assert_eq!(running.envelope().result, "So far");
        assert!(running.turn().has_uncertain_spend());
        let queued = server.ended(&queued).await;
        assert_eq!(queued.turn().state(), TurnState::Interrupted);
        assert!(!queued.turn().has_uncertain_spend());
    });
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn a_suspension_moves_the_wall_clock_on_every_thread_and_no_deadline() {
    let world = World::new();
    world.script("claude", [say("Done.").sleep(MINUTE).cost(0.25)]);
    world.run(async |server| {
        let job = server.start_job(world.dispatch("claude", "Go.")).await;
        world.wait_for_launches(1).await;
        world.suspend(60 * MINUTE);
        let job = server.ended(&job).await;
        assert_eq!(failure(&job), None);
        assert_eq!(job.cost_usd(), Some(0.25));
        assert_eq!(job.elapsed_ms().unwrap() / 60_000, 61);

        let before = now_ms();
        assert!(server.store.write(|_| Ok(now_ms())).await.unwrap() >= before);
        assert!(server.store.read(|_| Ok(now_ms())).await.unwrap() >= before);
    });
}

#[test]
fn a_stop_interrupts_the_turns_writes_their_files_and_starts_no_more() {
    let world = World::new();
    world.script("claude", [say("So far").hang()]);
    let mut dispatch = world.dispatch("claude", "Go.");
    dispatch.spec.out = Some(world.path("out.json"));
    dispatch.spec.second_turns.retries = 3;
    world.run(async |server| {
        server.jobs.dispatch(dispatch, None).await.unwrap();
        sleep(SECOND).await;
        server.runtime.stop().await;
        let refusal = server.jobs.launch(world.dispatch("claude", "Go."), Origin::default()).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::ServerUnavailable);
    });
    let envelope: serde_json::Value = serde_json::from_slice(&std::fs::read(world.path("out.json")).unwrap()).unwrap();
    assert_eq!([&envelope["error_kind"], &envelope["result"]], ["interrupted", "So far"]);
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn the_next_server_removes_a_temporary_worktree_and_one_whose_job_was_never_stored() {
    let world = World::new();
    world.init_repository(&world.project);
    world.script("claude", [Reply::new().hang()]);
    let worktrees = || world.git(&world.project, &["worktree", "list"]).lines().count();
    world.run(async |server| {
        let overrides = Overrides { temporary_worktree: true, ..Overrides::default() };
        server.jobs.launch(world.dispatch("claude", "Go."), Origin { overrides, ..Origin::default() }).await.unwrap();
        let mut dispatch = world.dispatch("claude", "Go.");
        dispatch.spec.worktree = Some(crate::jobs::model::Checkout::New(None));
        let _never_stored = server.jobs.admit(dispatch, Origin::default()).await.unwrap();
        world.wait_for_launches(1).await;
    });
    assert_eq!(worktrees(), 3);
    world.run(async |_| {});
    assert_eq!(worktrees(), 1);
    assert_eq!(world.git(&world.project, &["branch"]), "* main");
}
