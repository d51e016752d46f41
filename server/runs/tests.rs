//! The engine's own rules, shown on the toy workflow in `memos`.

use super::{AnyWork, ChildTask, NewRun, RunState, read_as_recovered};
use crate::{
    councils::model::Council,
    jobs::StepId,
    memos::{self, Memo, MemoCommand, MemoWorkflow},
    model::{ErrorKind, now_ms},
    prune::prune,
    testing::{Reply, Server, World, say},
};
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const HOUR: Duration = Duration::from_secs(3600);
const DAY_MS: i64 = 24 * 3_600_000;

async fn start_with(world: &World, server: &Server, change: impl FnOnce(&mut NewRun<MemoWorkflow>)) -> Memo {
    let mut new = memos::prepare("Desks", &world.project, &world.owner());
    change(&mut new);
    server.runs.start(new, world.owner()).await.unwrap().run
}

async fn start(world: &World, server: &Server) -> Memo {
    start_with(world, server, |_| {}).await
}

/// Waits for the draft, and approves it.
async fn approve(world: &World, server: &Server, memo: &Memo) -> Memo {
    server.at_rest(memo).await;
    server.runs.command(&memo.id, MemoCommand::Approve, world.owner()).await.unwrap().run
}

fn council_of(memo: &Memo) -> &Council {
    let AnyWork::Child(council) = &memo.steps[1].work else { panic!("the review is no child run") };
    council
}

fn failure_of_draft(memo: &Memo) -> Option<ErrorKind> {
    let AnyWork::Job(job) = &memo.steps[0].work else { panic!("the draft is no job") };
    job.turn().failure().map(|error| error.kind)
}

async fn execute(server: &Server, sql: &'static str) {
    server.store.write(move |tx| tx.run(sql, [])).await.unwrap();
}

#[test]
fn the_same_request_key_gives_the_first_run_even_at_once_and_after_a_restart() {
    let world = World::with_three_agents();
    let with_key = |new: &mut NewRun<MemoWorkflow>| new.request_key = Some("once".into());
    let first = world.run(async |server| {
        let (first, second) = tokio::join!(start_with(&world, server, with_key), start_with(&world, server, with_key));
        assert_eq!(first.id, second.id);
        server.at_rest(&first).await
    });
    world.run(async |server| assert_eq!(start_with(&world, server, with_key).await.id, first.id));
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn a_command_that_has_nothing_to_do_changes_nothing() {
    let world = World::with_three_agents();
    world.run(async |server| {
        let memo = start(&world, server).await;
        let memo = server.at_rest(&approve(&world, server, &memo).await).await;
        let again = server.runs.command::<MemoWorkflow>(&memo.id, MemoCommand::Approve, world.owner()).await.unwrap();
        assert!(!again.took_effect);
        assert_eq!(again.run.revision, memo.revision);
    });
}

#[test]
fn a_cancel_stops_a_live_job_and_returns_once_it_has_ended() {
    let world = World::with_three_agents();
    world.script("ann", [Reply::new().hang()]);
    world.run(async |server| {
        let memo = start(&world, server).await;
        world.wait_for_launches(1).await;
        server.runs.cancel(&memo.id, None).await.unwrap();
        let memo: Memo = server.read_run(&memo.id).await;
        assert_eq!(memo.state, RunState::Cancelled);
        assert_eq!(failure_of_draft(&memo), Some(ErrorKind::Cancelled));
        assert!(server.runtime.all_live().is_empty());
    });
}

#[test]
fn a_cancel_reaches_a_child_run() {
    let world = World::with_three_agents();
    world.script("bob", [Reply::new().hang()]);
    world.run(async |server| {
        let memo = start(&world, server).await;
        approve(&world, server, &memo).await;
        world.wait_for_launches(3).await;
        server.runs.cancel(&memo.id, None).await.unwrap();
        let memo: Memo = server.read_run(&memo.id).await;
        assert_eq!([memo.state, council_of(&memo).state], [RunState::Cancelled; 2]);
        assert!(world.launches_of("cat").is_empty());
    });
}

#[test]
fn a_deadline_that_passes_while_the_machine_sleeps_stops_the_run_on_waking() {
    let world = World::with_three_agents();
    world.script("ann", [Reply::new().hang()]);
    world.run(async |server| {
        let memo = start_with(&world, server, |new| new.run.deadline_ms = Some(now_ms() + 300_000)).await;
        world.wait_for_launches(1).await;
        world.suspend(HOUR);
        let woke = Instant::now();
        assert_eq!(server.at_rest(&memo).await.state, RunState::TimedOut);
        assert!(woke.elapsed() < Duration::from_secs(10), "{:?}", woke.elapsed());
    });
}

#[test]
fn a_paused_run_keeps_its_deadline_across_a_restart() {
    let world = World::with_three_agents();
    let memo = world.run(async |server| {
        let memo = start_with(&world, server, |new| new.run.deadline_ms = Some(now_ms() + 300_000)).await;
        server.at_rest(&memo).await
    });
    world.run(async |server| {
        assert_eq!(server.at_rest(&memo).await.state, RunState::Paused);
        tokio::time::sleep(HOUR).await;
        assert_eq!(server.at_rest(&memo).await.state, RunState::TimedOut);
    });
}

#[test]
fn a_crash_interrupts_a_run_and_its_child_and_the_next_server_launches_nothing() {
    let world = World::with_three_agents();
    world.script("bob", [Reply::new().hang()]);
    let memo = world.run(async |server| {
        let memo = start(&world, server).await;
        approve(&world, server, &memo).await;
        server.quiesce().await;
        memo
    });
    world.run(async |server| {
        server.quiesce().await;
        let memo: Memo = server.read_run(&memo.id).await;
        assert_eq!([memo.state, council_of(&memo).state], [RunState::Interrupted; 2]);
        assert!(!memo.has_live_steps());
    });
    assert_eq!(world.launches().len(), 3);
}

#[test]
fn a_command_whose_server_has_gone_reads_what_the_next_server_will_record() {
    let world = World::with_three_agents();
    world.script("ann", [say("Half").hang()]);
    let foreseen = world.run(async |server| {
        let id = start(&world, server).await.id;
        server.quiesce().await;
        server.store.read(move |db| read_as_recovered::<MemoWorkflow>(db, &id)).await.unwrap()
    });
    let recorded: Memo = world.run(async |server| server.read_run(&foreseen.id).await);
    for memo in [foreseen, recorded] {
        assert_eq!(memo.state, RunState::Interrupted);
        assert_eq!(failure_of_draft(&memo), Some(ErrorKind::Interrupted));
    }
}

#[test]
fn an_orderly_stop_records_the_interruption_itself() {
    let world = World::with_three_agents();
    world.script("ann", [Reply::new().hang()]);
    world.run(async |server| {
        let memo = start(&world, server).await;
        world.wait_for_launches(1).await;
        server.runtime.stop().await;
        assert_eq!(server.read_run::<MemoWorkflow>(&memo.id).await.state, RunState::Interrupted);
    });
}

#[test]
fn a_budget_counts_the_turns_of_child_runs_and_refuses_the_one_too_many() {
    let world = World::with_three_agents();
    world.run(async |server| {
        let memo = start_with(&world, server, |new| new.run.budget.turns = Some(3)).await;
        let memo = server.at_rest(&approve(&world, server, &memo).await).await;
        let refusal = council_of(&memo).steps.last().unwrap().turn().failure().unwrap();
        assert_eq!(refusal.message, "This memo's budget of 3 turns is used up, so nothing was launched.");
        assert_eq!(world.launches().len(), 3);
    });
}

#[test]
fn a_budget_in_dollars_stops_a_run_that_has_spent_it() {
    let world = World::with_three_agents();
    world.script("ann", [say("Dear.").cost(2.0)]);
    world.run(async |server| {
        let memo = start_with(&world, server, |new| new.run.budget.usd = Some(1.0)).await;
        server.at_rest(&approve(&world, server, &memo).await).await;
        assert_eq!(world.launches().len(), 1);
    });
}

#[test]
fn a_step_that_cannot_be_planned_interrupts_the_run_and_says_why() {
    let world = World::with_three_agents();
    world.run(async |server| {
        let memo = start(&world, server).await;
        std::fs::remove_file(world.home.agents().join("bob.md")).unwrap();
        let memo = approve(&world, server, &memo).await;
        assert_eq!(memo.state, RunState::Interrupted);
        assert!(memo.warnings[0].starts_with("It could not go on.") && memo.warnings[0].contains("`bob`"));
    });
}

#[test]
fn a_run_that_its_workflow_cannot_read_is_interrupted_and_does_not_keep_the_server_from_starting() {
    let world = World::with_three_agents();
    let id = world.run(async |server| {
        let memo = server.at_rest(&start(&world, server).await).await;
        execute(server, "UPDATE runs SET data = '7'").await;
        memo.id
    });
    world.run(async |server| {
        assert_eq!(server.runs.wait(id, |_| true).await.unwrap().state, RunState::Interrupted);
    });
}

#[test]
fn a_full_disk_delays_a_run_and_does_not_end_it() {
    let world = World::with_three_agents();
    world.run(async |server| {
        server.store.write(|tx| tx.value::<i64>("PRAGMA max_page_count = 2000", [])).await.unwrap();
        execute(server, "CREATE TABLE filler (bytes BLOB)").await;
        let fill_on_pause = "CREATE TRIGGER fill AFTER UPDATE OF state ON runs WHEN new.state = 'paused'
                             BEGIN INSERT INTO filler VALUES (zeroblob(20000000)); END";
        execute(server, fill_on_pause).await;
        let memo = start(&world, server).await;
        server.quiesce().await;
        assert_eq!(server.read_run::<MemoWorkflow>(&memo.id).await.state, RunState::Running);
        execute(server, "DROP TRIGGER fill").await;
        let memo = server.at_rest(&memo).await;
        assert_eq!((memo.state, memo.warnings.len()), (RunState::Paused, 0));
    });
}

#[test]
fn an_outcome_is_mailed_once_when_the_run_ends_even_under_a_later_server() {
    let world = World::with_three_agents();
    let memo = world.run(async |server| {
        let memo = start_with(&world, server, |new| new.report_to = Some("claude-1".into())).await;
        server.at_rest(&memo).await;
        assert!(server.unread_mail("claude-1").await.is_empty(), "a paused run has no outcome");
        memo
    });
    world.run(async |server| {
        approve(&world, server, &memo).await;
        assert_eq!(server.unread_mail("claude-1").await.len(), 1);
    });
    let mail = world.run(async |server| server.unread_mail("claude-1").await);
    assert_eq!(mail, [format!("The memo is finished: http://127.0.0.1:1{}\n\nThis is ann's answer.", memo.path())]);
}

#[test]
fn pruning_keeps_a_listed_run_whole() {
    let world = World::with_three_agents();
    world.run(async |server| {
        let memo = start(&world, server).await;
        server.at_rest(&approve(&world, server, &memo).await).await;
        world.suspend(HOUR * 72);
        let stale = prune(&world.home, &server.store, DAY_MS, false, Vec::new()).await.unwrap();
        assert!(stale.jobs.is_empty() && stale.runs.is_empty());
        assert_eq!(council_of(&server.read_run(&memo.id).await).steps.len(), 3);
    });
}

#[test]
fn a_step_cannot_take_an_earlier_run_as_its_child() {
    let world = World::with_three_agents();
    world.run(async |server| {
        let earlier = start_with(&world, server, |new| new.request_key = Some("once".into())).await;
        let parent = start(&world, server).await;
        let mut child = memos::prepare("Desks", &world.project, &world.owner());
        child.request_key = Some("once".into());
        let step = crate::jobs::StepId { run: parent.id, number: 2 };
        let refusal = server.runs.start_under(child, world.owner(), Some(step)).await.err().unwrap();
        assert!(refusal.message.contains(earlier.id.as_str()), "{refusal}");
    });
}

#[test]
fn a_child_whose_step_is_cancelled_while_it_is_prepared_is_never_started() {
    let world = World::with_three_agents();
    world.run(async |server| {
        let child = memos::prepare("Desks", &world.project, &world.owner());
        let step = StepId { run: child.run.id.clone(), number: 1 };
        let cancel = CancellationToken::new();
        let meanwhile = cancel.clone();
        let task = ChildTask::prepared_by(async move |_, _| {
            meanwhile.cancel();
            Ok(child)
        });
        let refusal = task.start(server.runs.clone(), world.owner(), step, cancel).await.unwrap_err();
        server.quiesce().await;
        assert_eq!((refusal.kind, world.launches().len()), (ErrorKind::Cancelled, 0));
    });
}
