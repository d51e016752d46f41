//! What another module can ask of a job through its origin.

use super::*;
use crate::{jobs::PendingJob, jobs::model::Checkout, model::Error};
use tokio_util::sync::CancellationToken;

async fn admit(server: &Server, dispatch: Dispatch, overrides: Overrides) -> Box<PendingJob> {
    match server.jobs.admit(dispatch, Origin { overrides, ..Origin::default() }).await.unwrap() {
        Admission::Pending(pending) => pending,
        Admission::Answered(_) => panic!("a job without a result file was skipped"),
    }
}

async fn run_with(server: &Server, dispatch: Dispatch, overrides: Overrides) -> Job {
    let job = admit(server, dispatch, overrides).await.store_and_start(|_, _| Ok(())).await.unwrap();
    server.ended(&job).await
}

#[test]
fn every_installed_vendor_can_be_scripted() {
    let world = World::new();
    world.run(async |server| {
        for vendor in ["claude", "codex", "gemini", "opencode", "kimi"] {
            world.add_agent("worker", vendor, "permission: read-only");
            let job = server.run_job(world.dispatch("worker", "Go.")).await;
            assert_eq!(job.turn().receipt.backend, vendor);
            assert_eq!(job.envelope().result, "This is worker's answer.");
        }
    });
}

#[test]
fn an_origin_fixes_the_tier_adds_a_suffix_and_drops_the_report_request() {
    let world = World::new();
    let overrides = Overrides {
        tier: Some(Tier::ReadOnly),
        system_suffix: Some("You sit on a council.".into()),
        omits_report: true,
        skips_evidence: true,
        ..Overrides::default()
    };
    let origin = Origin { overrides: overrides.clone(), ..Origin::default() };
    let preview = world.dispatch("planner", "").resolve_without_prompt(origin, &world.home).unwrap();
    assert!(!preview.receipt.wants_report && preview.agent.instructions().ends_with("You sit on a council."));

    let job = world.run(async |server| run_with(server, world.dispatch("planner", "Plan."), overrides).await);
    let [launch] = &world.launches()[..] else { panic!("there was a repair turn") };
    assert_eq!(launch.receipt.tier, Tier::ReadOnly);
    assert!(launch.instructions.ends_with("You sit on a council.") && !launch.instructions.contains("STATUS:"));
    assert!(job.observations.workspace_evidence.is_none());
}

#[test]
fn a_not_after_time_ends_a_running_turn_and_one_that_waits_for_a_slot() {
    let world = World::new();
    world.configure("max_live_turns = 1");
    world.script("claude", [Reply::new().hang()]);
    world.run(async |server| {
        let within = |seconds: i64| Overrides { not_after_ms: Some(now_ms() + seconds * 1000), ..Overrides::default() };
        let started = tokio::time::Instant::now();
        let running = run_with(server, world.dispatch("claude", "Go."), within(30));
        let waiting = async {
            world.wait_for_launches(1).await;
            run_with(server, world.dispatch("codex", "Go."), within(20)).await
        };
        let (running, waiting) = tokio::join!(running, waiting);
        assert_eq!([failure(&running), failure(&waiting)], [Some(ErrorKind::Timeout); 2]);
        assert!(running.has_begun() && !waiting.has_begun());
        assert!(started.elapsed() < 31 * SECOND);
    });
}

#[test]
fn a_temporary_worktree_keeps_edits_out_of_the_checkout_and_is_removed() {
    let world = World::new();
    world.init_repository(&world.project);
    world.add_agent("wild", "claude", "permission: yolo");
    world.script("wild", [say("Done.").write_file("new.txt", "x")]);
    let overrides = Overrides { temporary_worktree: true, ..Overrides::default() };
    let job = world.run(async |server| run_with(server, world.dispatch("wild", "Go."), overrides).await);
    let folder = &world.launches()[0].receipt.cwd;
    assert_eq!(failure(&job), None);
    assert!(*folder != world.project && !folder.exists() && job.worktree.is_none());
    assert_eq!(world.git(&world.project, &["status", "--porcelain"]), "");
    assert_eq!(world.git(&world.project, &["branch"]), "* main");
}

#[test]
fn jobs_with_worktrees_are_stored_in_one_transaction_or_leave_nothing() {
    let world = World::new();
    world.init_repository(&world.project);
    let release = CancellationToken::new();
    world.script("claude", [say("Done.").wait_for(&release)]);
    let mut dispatch = world.dispatch("claude", "Go.");
    dispatch.spec.worktree = Some(Checkout::New(None));
    world.run(async |server| {
        let refused = admit(server, dispatch.clone(), Overrides::default()).await;
        assert!(refused.store_and_start(|_, _| Err(Error::conflict("No."))).await.is_err());
        assert_eq!(world.git(&world.project, &["branch"]), "* main");
        assert!(server.runtime.all_live().is_empty());

        let first = admit(server, dispatch.clone(), Overrides::default()).await;
        let second = admit(server, dispatch.clone(), Overrides::default()).await;
        let records = [first.record(), second.record()];
        server.store.write(|tx| records.into_iter().try_for_each(|record| record(tx))).await.unwrap();
        let jobs = [first.start(), second.start()];
        world.wait_for_launches(2).await;
        release.cancel();
        for job in &jobs {
            assert!(server.ended(job).await.worktree.unwrap().path.is_dir());
        }
    });
}
