//! Crashes, cancelling and asking again.

use super::*;
use crate::{
    host::location::Move,
    model::{
        ErrorKind,
        turn::{Billing, BillingSource},
    },
    reviews::change::Target,
    runs::{self, RunState},
};
use std::time::Duration;

/// Starts a review, and crashes the server once there have been this many launches and all else is done.
fn crash_after(world: &World, launches: usize) -> Review {
    let started = world.run(async |server| {
        let review = start(world, server, request(world, &["ann", "bob"])).await.unwrap().run;
        world.wait_for_launches(launches).await;
        server.quiesce().await;
        review
    });
    let review = world.run(async |server| server.read_run::<ReviewWorkflow>(&started.id).await);
    assert_eq!((review.state, world.launches().len()), (RunState::Interrupted, launches));
    review
}

#[test]
fn a_crash_at_any_stage_repeats_no_finished_turn() {
    let hang = || Reply::new().hang();
    let confirm = || say(r#"{"verdicts": [{"id": "f1", "verdict": "confirmed", "reason": "Yes."}]}"#);
    let prose = || say("Fine.");
    // Each script of bob's hangs once: in its review, in the correction of that, in its verdict, or in the correction.
    for (bobs_replies, launches_before_crash) in [
        (vec![hang(), reporting(&[]), confirm()], 2),
        (vec![prose(), hang(), reporting(&[]), confirm()], 3),
        (vec![reporting(&[]), hang(), confirm()], 3),
        (vec![reporting(&[]), prose(), hang(), confirm()], 4),
    ] {
        let world = world_with_change();
        script(&world, "ann", &[lost_event()], "confirmed");
        let bobs_launches = bobs_replies.len();
        world.script("bob", bobs_replies);
        let review = crash_after(&world, launches_before_crash);
        write(&world, "orders.js", "The owner has gone on editing.\n");

        let review = command(&world, &review, ReviewCommand::Resume).unwrap();
        assert_eq!(findings(&review), ["f1 high: ann only, confirmed by bob"]);
        assert_eq!(launch_counts(&world), [1, bobs_launches, 0]);
        let folder = world.launches().pop().unwrap().receipt.cwd;
        assert_eq!(fs::read_to_string(folder.join("orders.js")).unwrap(), AFTER);
    }
}

#[test]
fn a_review_that_was_stopped_never_passes() {
    let world = world_with_change();
    world.script("bob", [Reply::new().hang()]);
    let review = world.run(async |server| {
        let review = start(&world, server, request(&world, &["ann", "bob"])).await.unwrap().run;
        server.quiesce().await;
        server.runs.cancel(&review.id, None).await.unwrap();
        server.at_rest(&review).await
    });
    assert_eq!((review.state, verdict(&review)), (RunState::Cancelled, Verdict::Incomplete));
}

#[test]
fn a_reviewer_that_is_asked_again_joins_findings_that_keep_their_ids() {
    let world = world_with_change();
    script(&world, "ann", &[overcharge()], "rejected");
    world.script("bob", [Reply::new().fail(ErrorKind::RateLimited)]);
    let review = review(&world, request(&world, &["ann", "bob"]));
    assert_eq!(findings(&review), ["f1 medium: ann only, rejected in a fresh session"]);

    script(&world, "bob", &[lost_event(), overcharge()], "confirmed");
    let review = command(&world, &review, ReviewCommand::Resume).unwrap();
    assert_eq!(findings(&review), ["f1 medium: ann and bob agree", "f2 high: bob only, rejected by ann"]);
    command(&world, &review, ReviewCommand::Resume).unwrap();
    assert_eq!(launch_counts(&world), [3, 2, 0]);
}

#[test]
fn a_failed_verifier_leaves_its_findings_counting_until_it_is_asked_again() {
    let world = world_with_change();
    script(&world, "ann", &[lost_event()], "confirmed");
    world.script("bob", [reporting(&[]), Reply::new().fail(ErrorKind::Timeout)]);
    let review = review(&world, request(&world, &["ann", "bob"]));
    assert_eq!(verdict(&review), Verdict::ChangesNeeded);
    assert!(Summary::of(&review).failures()[0].starts_with("bob failed to verify"));

    script(&world, "bob", &[], "rejected");
    let review = command(&world, &review, ReviewCommand::Resume).unwrap();
    assert!(verdict(&review) == Verdict::Pass && Summary::of(&review).failures().is_empty());
    assert_eq!(launch_counts(&world), [1, 3, 0]);
}

#[test]
fn a_review_keeps_its_snapshot_for_a_live_reviewer_before_it_pauses_for_extra_usage() {
    let world = world_with_change();
    let extra_usage = Billing { source: BillingSource::Credit, note: String::new() };
    let prose = say("Fine.").report(move |progress| progress.billing = Some(extra_usage.clone()));
    world.script("ann", [prose, reporting(&[])]);
    world.script("bob", [reporting(&[]).sleep(Duration::from_secs(60))]);
    let paused = review(&world, request(&world, &["ann", "bob"]));
    assert_eq!((paused.state, paused.data.readings.len()), (RunState::Paused, 2));

    assert_eq!(verdict(&command(&world, &paused, ReviewCommand::Resume).unwrap()), Verdict::Pass);
    assert_eq!(launch_counts(&world), [2, 1, 0]);
}

#[test]
fn a_review_follows_its_project_to_another_folder() {
    let world = world_with_change();
    let mut request = request(&world, &["ann"]);
    request.selection.target = Target::Document(world.project.join("orders.js"));
    let review = review(&world, request);
    let moved = Move { from: world.project.clone(), to: world.path("moved") };
    let followed = world.run(async |server| {
        let project = review.project.clone();
        server.store.write(move |tx| runs::follow_move(tx, &project, &moved)).await.unwrap();
        server.read_run::<ReviewWorkflow>(&review.id).await
    });
    let Selection { cwd, target, .. } = followed.config.selection;
    assert_eq!((cwd, target), (world.path("moved"), Target::Document(world.path("moved/orders.js"))));
}
