//! A vendor's limit, the run's own limits, and a cancel.

use super::*;
use crate::{
    implement::{Limits, model::OnLimit},
    model::{ErrorKind, budget::Budget},
};
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

fn limited() -> Reply {
    Reply::new().write_file("half.txt", "half\n").fail(ErrorKind::RateLimited)
}

fn with_limits(world: &World, limits: Limits) -> ImplementRequest {
    ImplementRequest { limits, ..request(world) }
}

fn on_limit(world: &World, choice: OnLimit) -> ImplementRequest {
    with_limits(world, Limits { on_limit: Some(choice), ..Limits::default() })
}

#[test]
fn at_a_limit_nothing_happens_unasked() {
    let world = project();
    script(&world, "claude", [limited(), writes("fine")]);
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        tokio::time::sleep(48 * HOUR).await;
        assert_eq!((at_rest(server, &run).await.state, world.launches().len()), (RunState::Paused, 1));
        assert!(Summary::of(&run).reason.starts_with("claude has reached a limit."));
        assert_eq!(outcome(&resume(server, &world, &run).await), Outcome::Ready);
        assert!(author_turns(&world)[1].prompt.contains("was cut off"));
    });
}

#[test]
fn waiting_goes_on_after_the_reset_and_gives_up_in_the_end() {
    for (replies, state, turns) in
        [(vec![limited(), writes("fine")], RunState::Finished, 2), (vec![limited()], RunState::Paused, 7)]
    {
        let world = project();
        script(&world, "claude", replies);
        world.run(async |server| {
            let run = start(server, &world, on_limit(&world, OnLimit::Wait)).await;
            tokio::time::sleep(HOUR / 2).await;
            assert!(world.launches().len() == 1 && server.runtime.has_unfinished_work());
            assert_eq!((at_rest(server, &run).await.state, author_turns(&world).len()), (state, turns));
        });
    }
}

#[test]
fn a_switch_hands_the_worktree_to_another_vendor_and_a_third_reviews() {
    let world = project();
    script(&world, "claude", [limited()]);
    world.run(async |server| {
        let run = implement(server, &world, on_limit(&world, OnLimit::Switch)).await;
        assert_eq!((outcome(&run), flags(&run)), (Outcome::Ready, vec![FlagKind::HandedOver]));
        let launches = world.launches();
        assert_eq!(Vec::from_iter(launches.iter().map(|it| &*it.receipt.agent)), ["claude", "codex", "gemini"]);
        assert_eq!(launches[1].receipt.cwd, launches[0].receipt.cwd);
        assert!(launches[1].prompt.starts_with(TASK) && launches[1].prompt.contains("taking this over"));
    });
}

#[test]
fn a_reviewers_limit_is_met_in_the_same_ways() {
    for choice in [OnLimit::Ask, OnLimit::Wait, OnLimit::Switch] {
        let world = project();
        world.script_with("codex", |launch| {
            if launch.earlier_launches == 0 { Reply::new().fail(ErrorKind::RateLimited) } else { review_of(launch) }
        });
        world.run(async |server| {
            let mut run = implement(server, &world, on_limit(&world, choice)).await;
            if choice == OnLimit::Ask {
                assert!(Summary::of(&run).reason.starts_with("codex has reached a limit."));
                run = resume(server, &world, &run).await;
            }
            assert_eq!((outcome(&run), author_turns(&world).len()), (Outcome::Ready, 1));
            assert_eq!(
                review_turns(&world)[1].receipt.agent,
                if choice == OnLimit::Switch { "gemini" } else { "codex" }
            );
        });
    }
}

#[test]
fn the_budget_counts_reviews_and_only_the_owner_raises_it() {
    let world = project();
    script(&world, "claude", [writes("a bug"), writes("fine")]);
    world.run(async |server| {
        let turns = |turns| Limits { budget: Budget { turns: Some(turns), usd: None }, ..Limits::default() };
        let run = implement(server, &world, with_limits(&world, turns(3))).await;
        assert_eq!((outcome(&run), world.launches().len()), (Outcome::NeedsAttention, 3));
        let plain = ImplementCommand::Resume(Resumption::default());
        let refusal = server.runs.command::<ImplementWorkflow>(&run.id, plain, world.owner()).await.err().unwrap();
        assert_eq!(refusal.kind, ErrorKind::BudgetExceeded);

        let more = ImplementCommand::Resume(Resumption { limits: turns(4), ..Resumption::default() });
        assert_eq!(outcome(&command(server, &world, &run, more).await), Outcome::Ready);
    });
}

#[test]
fn the_deadline_and_a_cancel_stop_a_check_and_a_resume_goes_on() {
    for has_deadline in [true, false] {
        let world = project();
        world.commands().script(|request| CommandReply {
            duration: if request.commands == ["npm test"] { HOUR / 4 } else { Duration::ZERO },
            ..Default::default()
        });
        world.run(async |server| {
            let deadline = if has_deadline { Some(HOUR / 8) } else { None };
            let run = start(server, &world, with_limits(&world, Limits { deadline, ..Limits::default() })).await;
            if !has_deadline {
                tokio::time::sleep(HOUR / 8).await;
                server.runs.cancel(&run.id, None).await.unwrap();
            }
            let run = at_rest(server, &run).await;
            assert_eq!(outcome(&run), if has_deadline { Outcome::NeedsAttention } else { Outcome::Failed });
            assert_eq!((outcome(&resume(server, &world, &run).await), world.launches().len()), (Outcome::Ready, 2));
        });
    }
}

#[test]
fn a_failed_set_up_pays_for_nothing() {
    let world = project();
    world.commands().script(|_| CommandReply::failing("No lock file."));
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        assert_eq!((outcome(&run), &*steps(&run), world.launches().len()), (Outcome::Failed, "setup!", 0));
        world.commands().script(|_| CommandReply::default());
        assert_eq!(outcome(&resume(server, &world, &run).await), Outcome::Ready);
    });
}

#[test]
fn work_that_a_timeout_or_the_budget_cuts_off_is_committed_and_needs_attention() {
    for (reply, turns, contents) in [(writes("half").hang(), None, "half"), (writes("a bug"), Some(2), "a bug")] {
        let world = project();
        script(&world, "claude", [reply, writes("fine")]);
        world.run(async |server| {
            let limits = |turns| Limits { budget: Budget { turns, usd: None }, ..Limits::default() };
            let run = implement(server, &world, with_limits(&world, limits(turns))).await;
            assert_eq!((outcome(&run), &*committed(&world, &run)), (Outcome::NeedsAttention, contents));

            let more = ImplementCommand::Resume(Resumption { limits: limits(Some(9)), ..Resumption::default() });
            let run = command(server, &world, &run, more).await;
            assert_eq!((outcome(&run), &*committed(&world, &run)), (Outcome::Ready, "fine"));
        });
    }
}
