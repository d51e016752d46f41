//! Which turns may start: slots, budgets, extra usage, and the authority of an agent that starts another.

use super::*;
use crate::{
    jobs::{JobSource, model::Checkout},
    model::{
        budget::Budget,
        turn::{Billing, BillingSource},
    },
};

#[test]
fn turns_beyond_the_limit_queue_and_their_timeout_starts_at_launch() {
    let world = World::new();
    world.configure("max_live_turns = 1");
    world.script("claude", [Reply::new().hang()]);
    world.script("codex", [say("Quick.").sleep(SECOND)]);
    world.run(async |server| {
        let slow = server.start_job(with_timeout(world.dispatch("claude", "Go."), 5 * SECOND)).await;
        let queued = server.start_job(with_timeout(world.dispatch("codex", "Go."), 2 * SECOND)).await;
        sleep(4 * SECOND).await;
        assert_eq!(world.launches().len(), 1);
        assert_eq!(failure(&server.ended(&slow).await), Some(ErrorKind::Timeout));
        assert_eq!(failure(&server.ended(&queued).await), None);
    });
}

#[test]
fn a_budget_counts_launches_that_race_one_by_one_and_begins_afresh_the_next_day() {
    let world = World::new();
    world.run(async |server| {
        server.store.write(|tx| tx.set_budget(None, Budget { turns: Some(2), usd: None })).await.unwrap();
        let mut jobs = Vec::new();
        for _ in 0..4 {
            jobs.push(server.start_job(world.dispatch("claude", "Go.")).await);
        }
        let mut refused = 0;
        for job in &jobs {
            refused += usize::from(failure(&server.ended(job).await) == Some(ErrorKind::BudgetExceeded));
        }
        assert_eq!((world.launches().len(), refused), (2, 2));

        world.suspend(25 * 60 * MINUTE);
        assert_eq!(failure(&server.run_job(world.dispatch("claude", "Go.")).await), None);
    });
}

#[test]
fn a_budget_in_dollars_stops_a_retry() {
    let world = World::new();
    world.script("claude", [Reply::new().cost(0.5).fail(ErrorKind::ProviderError)]);
    let mut dispatch = world.dispatch("claude", "Go.");
    dispatch.spec.second_turns.retries = 5;
    let job = world.run(async |server| {
        server.store.write(|tx| tx.set_budget(None, Budget { turns: None, usd: Some(1.0) })).await.unwrap();
        server.run_job(dispatch).await
    });
    assert_eq!((failure(&job), world.launches().len()), (Some(ErrorKind::BudgetExceeded), 2));
}

#[test]
fn extra_usage_pauses_only_unattended_work_until_it_is_allowed_or_the_plan_is_back() {
    let world = World::new();
    let extra_usage = Billing { source: BillingSource::Credit, note: String::new() };
    world.script("claude", [say("Done.").report(move |progress| progress.billing = Some(extra_usage.clone()))]);
    world.run(async |server| {
        let unattended = async |dispatch| {
            let job = server.jobs.launch(dispatch, Origin::unattended(JobSource::Client, None)).await?;
            Ok::<_, crate::model::Error>(failure(&server.ended(&job).await))
        };
        for _ in 0..2 {
            assert_eq!(failure(&server.run_job(world.dispatch("claude", "Go.")).await), None);
        }
        assert_eq!(unattended(world.dispatch("claude", "Go.")).await.unwrap_err().kind, ErrorKind::CreditNotAllowed);
        assert_eq!(unattended(world.dispatch("codex", "Go.")).await, Ok(None));

        let mut allowed = world.dispatch("claude", "Go.");
        crate::runtime::credit::allow(&mut allowed.env);
        assert_eq!(unattended(allowed).await, Ok(None));
        world.suspend(61 * MINUTE);
        assert_eq!(unattended(world.dispatch("claude", "Go.")).await, Ok(None));
    });
}

#[test]
fn a_child_borrows_its_parents_slot_and_is_cancelled_when_the_parent_fails() {
    let world = World::new();
    world.configure("max_live_turns = 1");
    world.add_agent("inner", "codex", "permission: read-only");
    world.script("claude", [Reply::new().sleep(MINUTE).fail(ErrorKind::BackendFailed)]);
    world.script("inner", [Reply::new().hang()]);
    world.run(async |server| {
        let parent = server.start_job(world.dispatch("claude", "Go.")).await;
        world.wait_for_launches(1).await;
        let origin = Origin::client(server.runtime.live(&parent.id));
        let child = server.jobs.launch(world.dispatch("inner", "Go."), origin).await.unwrap();
        let child = server.ended(&child).await;
        assert!(child.has_begun());
        assert_eq!(failure(&child), Some(ErrorKind::Cancelled));
        assert_eq!(failure(&server.ended(&parent).await), Some(ErrorKind::BackendFailed));
    });
}

#[test]
fn a_confined_agent_cannot_have_convene_do_what_it_could_not() {
    let world = World::new();
    world.add_agent("outer", "claude", "permission: read-only");
    world.add_agent("reader", "codex", "permission: read-only");
    world.add_agent("editor", "codex", "permission: safe-edit");
    world.script("outer", [Reply::new().hang()]);
    let overreaches: [fn(&mut Dispatch); 9] = [
        |dispatch| dispatch.spec.agent = "editor".into(),
        |dispatch| dispatch.spec.agents_dir = Some(dispatch.spec.cwd.clone()),
        |dispatch| dispatch.spec.out = Some(dispatch.spec.cwd.join("out.json")),
        |dispatch| dispatch.spec.debug_dir = Some(dispatch.spec.cwd.clone()),
        |dispatch| dispatch.spec.worktree = Some(Checkout::New(None)),
        |dispatch| dispatch.spec.options.keep_processes = true,
        |dispatch| dispatch.spec.options.allow_tools = vec!["desk".into()],
        |dispatch| dispatch.spec.options.profile = Some("work".into()),
        |dispatch| dispatch.spec.second_turns.pay_as_you_go = true,
    ];
    world.run(async |server| {
        let outer = server.start_job(world.dispatch("outer", "Go.")).await;
        let parent = server.runtime.live(&outer.id);
        for (position, overreach) in overreaches.iter().enumerate() {
            let mut dispatch = world.dispatch("reader", "Go.");
            overreach(&mut dispatch);
            let refusal = server.jobs.dispatch(dispatch, parent.clone()).await.err().map(|error| error.kind);
            assert_eq!(refusal, Some(ErrorKind::Forbidden), "{position}");
        }

        let mut dispatch = world.dispatch("reader", "Go.");
        dispatch.env.set("CHOSEN_BY_THE_AGENT", "1");
        Origin::client(parent.clone()).authorize(&mut dispatch, &world.home).unwrap();
        assert!(dispatch.env.iter().eq(world.owner().env.iter()));
        let refusal = server.jobs.cancel(&outer, parent.as_deref()).await.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::Forbidden, "an agent controls only the turns that it started");
    });
    assert!(world.launches_of("reader").is_empty() && world.launches_of("editor").is_empty());
}

#[test]
fn a_request_that_chooses_no_effort_takes_a_stored_answer_at_the_default_effort_and_no_other() {
    use crate::model::Effort::{High, Low};
    for (first, second, launches) in
        [(Some(High), None, 1), (Some(Low), None, 2), (None, Some(High), 2), (Some(High), Some(Low), 2)]
    {
        let world = World::new();
        world.run(async |server| {
            for effort in [first, second] {
                let mut dispatch = world.dispatch("claude", "Go.");
                dispatch.spec.options.effort = effort;
                dispatch.spec.out = Some(world.path("answer.json"));
                if let crate::jobs::Started::Job(job) = server.jobs.dispatch(dispatch, None).await.unwrap() {
                    server.ended(&job).await;
                }
            }
        });
        assert_eq!(world.launches().len(), launches, "{first:?}, then {second:?}");
    }
}

#[test]
fn a_turn_names_the_commit_of_its_launch_and_one_that_is_never_launched_that_of_its_dispatch() {
    let world = World::new();
    world.configure("max_live_turns = 1");
    world.init_repository(&world.project);
    world.script("claude", [say("Slow.").sleep(MINUTE)]);
    let head = || Some(world.git(&world.project, &["rev-parse", "HEAD"]));
    world.run(async |server| {
        let at_dispatch = head();
        let first = server.start_job(world.dispatch("claude", "Go.")).await;
        let waiting = server.start_job(world.dispatch("codex", "Go.")).await;
        let cancelled = server.start_job(world.dispatch("codex", "Go.")).await;
        sleep(SECOND).await;
        world.git(&world.project, &["commit", "--quiet", "--allow-empty", "--message=Later"]);
        server.jobs.cancel(&cancelled, None).await.unwrap();
        for (job, commit) in [(first, at_dispatch.clone()), (cancelled, at_dispatch), (waiting, head())] {
            assert_eq!(server.ended(&job).await.turn().receipt.git_head, commit);
        }
    });
}
