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
