//! Several attempts at one task, and several tasks in one repository.

use super::*;
use crate::{
    implement::{Limits, scores},
    model::ErrorKind,
};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

fn judge_turns(world: &World) -> Vec<LaunchRecord> {
    world.launches().into_iter().filter(is_judging).collect()
}

#[test]
fn a_judge_that_sees_no_names_compares_both_orders_and_the_owner_can_pick_another() {
    let world = project();
    script(&world, "codex", [writes("best")]);
    world.run(async |server| {
        let run = implement(server, &world, with(&world, &["claude", "codex"])).await;
        let summary = Summary::of(&run);
        assert_eq!((summary.recommended, summary.ruling.as_ref().unwrap().winner), (Some(1), Some(1)));
        assert_eq!(committed(&world, &run), "best");
        let turns = judge_turns(&world);
        assert_eq!(turns.len(), 2);
        for turn in turns {
            assert_eq!(turn.receipt.agent, "gemini");
            assert!(!turn.prompt.contains("claude") && !turn.prompt.contains("codex"));
            // The commits on the attempts' branches name their authors.
            assert_eq!(crate::host::git::checkout(&turn.receipt.cwd), None);
        }

        let run = command(server, &world, &run, ImplementCommand::Pick { attempt: "claude".into() }).await;
        assert_eq!((Summary::of(&run).recommended, &*committed(&world, &run)), (Some(1), "fine"));
        let totals = server.store.read(|db| scores::totals(db, None, 0)).await.unwrap();
        let counts: Vec<_> = totals.iter().map(|it| (&*it.vendor, it.attempts, it.ready, it.picked)).collect();
        assert_eq!(counts, [("claude", 1, 1, 1), ("codex", 1, 1, 0)]);
    });
}

#[test]
fn a_judge_that_follows_the_order_makes_a_tie() {
    let world = project();
    script(&world, "claude", [writes("one"), writes("two")]);
    world.run(async |server| {
        let run = implement(server, &world, with(&world, &["claude", "claude"])).await;
        let summary = Summary::of(&run);
        assert_eq!((summary.outcome, summary.ruling.as_ref().unwrap().winner), (Some(Outcome::Ready), None));
        assert_ne!(summary.attempts[0].branch(), summary.attempts[1].branch());
        assert_eq!(run.find_attempt("claude").unwrap_err().message, "`claude` names several attempts.");
    });
}

#[test]
fn the_only_ready_attempt_comes_first_without_a_judge() {
    let world = project();
    script(&world, "claude", [writes("best but broken")]);
    world.run(async |server| {
        let run = implement(server, &world, with(&world, &["claude", "codex"])).await;
        assert_eq!((outcome(&run), Summary::of(&run).recommended), (Outcome::Ready, Some(1)));
        assert!(judge_turns(&world).is_empty());
    });
}

#[test]
fn picking_a_ready_attempt_ends_the_wait_for_another() {
    let world = project();
    script(&world, "gemini", [Reply::new().fail(ErrorKind::RateLimited)]);
    world.run(async |server| {
        let run = implement(server, &world, with(&world, &["gemini", "codex"])).await;
        assert_eq!((run.state, outcome(&run)), (RunState::Paused, Outcome::NeedsAttention));
        let run = command(server, &world, &run, ImplementCommand::Pick { attempt: "2".into() }).await;
        assert_eq!((run.state, outcome(&run)), (RunState::Finished, Outcome::Ready));
    });
}

#[test]
fn three_tasks_in_one_repository_do_not_wait_for_each_other() {
    let world = project();
    let all_writing = CancellationToken::new();
    let all_reviewing = CancellationToken::new();
    script(&world, "claude", ["a", "b", "c"].map(|contents| writes(contents).wait_for(&all_writing)));
    let signal = all_reviewing.clone();
    world.script_with("codex", move |launch| review_of(launch).wait_for(&signal));
    world.run(async |server| {
        let mut runs = Vec::new();
        for _ in 0..3 {
            runs.push(start(server, &world, request(&world)).await);
        }
        world.wait_for_launches(3).await;
        all_writing.cancel();
        world.wait_for_launches(6).await;
        all_reviewing.cancel();
        let mut work = Vec::new();
        for run in &runs {
            let run = at_rest(server, run).await;
            assert_eq!(outcome(&run), Outcome::Ready);
            work.push(committed(&world, &run));
        }
        work.sort();
        assert_eq!(work, ["a", "b", "c"]);
    });
}

#[test]
fn the_base_is_checked_while_another_attempt_is_still_writing() {
    let world = project();
    world.commands().script(|request| {
        if request.commands == ["npm test"] { CommandReply::failing("down") } else { Default::default() }
    });
    script(&world, "claude", [writes("slow").sleep(Duration::from_secs(600))]);
    script(&world, "codex", [writes("quick").sleep(Duration::from_secs(60))]);
    world.run(async |server| {
        let run = start(server, &world, with(&world, &["claude", "codex"])).await;
        world.wait_for_launches(2).await;
        // After a command the run is read anew, with the jobs of its live steps.
        assert!(command(server, &world, &run, ImplementCommand::Refresh).await.fails_on_base());
    });
}

#[test]
fn a_round_that_one_attempt_is_given_is_not_spent_on_another() {
    let world = project();
    script(&world, "claude", [writes("broken"), writes("broken still"), writes("fine")]);
    script(&world, "codex", [writes("broken too"), writes("broken again")]);
    world.run(async |server| {
        let limits = Limits { rounds: Some(0), ..Limits::default() };
        let mut run =
            implement(server, &world, ImplementRequest { limits, ..with(&world, &["claude", "codex"]) }).await;
        for (attempt, rounds) in [("1", [1, 0]), ("2", [1, 1]), ("1", [2, 1])] {
            let resumption = Resumption { attempt: Some(attempt.into()), ..Resumption::default() };
            run = command(server, &world, &run, ImplementCommand::Resume(resumption)).await;
            assert_eq!([0, 1].map(|index| run.attempt(index).rounds_used()), rounds);
        }
    });
}

#[test]
fn a_discarded_attempt_is_neither_waited_for_nor_chosen() {
    let world = project();
    let limited = || Reply::new().fail(ErrorKind::RateLimited);
    script(&world, "claude", [writes("best")]);
    script(&world, "codex", [limited()]);
    script(&world, "gemini", [limited(), writes("fine")]);
    world.run(async |server| {
        let run = implement(server, &world, with(&world, &["claude", "codex", "gemini"])).await;
        for attempt in [0, 1] {
            server.jobs.discard(&job_of(server, &run, attempt).await, true, &world.env).await.unwrap();
        }
        let run = resume(server, &world, &run).await;
        assert_eq!((run.state, outcome(&run), &*committed(&world, &run)), (RunState::Finished, Outcome::Ready, "fine"));
    });
}
