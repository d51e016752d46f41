//! Whole manifests, on the run engine with scripted agents.

use super::{
    Limits, Manifest,
    model::{ManifestReport, ManifestRun},
};
use crate::{
    jobs::model::Spec,
    model::ErrorKind,
    prune::prune,
    runs::RunState,
    store::Db,
    testing::{Reply, Server, World, say},
};
use serde_json::{Value, json};
use std::time::Duration;

const DONE: &str = "STATUS: DONE\nSUMMARY: It is done.\nFOLLOW-UP: none\nHANDOFF: Mind the gap.";

/// A world in a repository, whose agents all succeed.
fn world() -> World {
    let world = World::with_three_agents();
    world.init_repository(&world.project);
    for agent in ["ann", "bob", "cat"] {
        world.script(agent, [say(DONE)]);
    }
    world
}

/// `ann`'s job, and then `bob`'s, which is given its handoff.
fn chain() -> Value {
    json!([
        {"id": "first", "agent": "ann", "prompt": "Begin."},
        {"id": "second", "agent": "bob", "prompt": "Go on.", "depends_on": ["first"], "forward_handoff": true},
    ])
}

pub(super) fn manifest(world: &World, jobs: &Value, concurrency: &str) -> Manifest {
    let file = world.path("jobs.json");
    std::fs::write(&file, jobs.to_string()).unwrap();
    let manifest = Manifest {
        items: super::read(&file, &Spec { cwd: world.project.clone(), ..Spec::default() }).unwrap(),
        file,
        cwd: world.project.clone(),
        results_dir: world.path("results"),
        limits: Limits::parse(concurrency, &["claude", "codex"]).unwrap(),
        keep_results: false,
        env: world.env.clone(),
    };
    std::fs::create_dir_all(&manifest.results_dir).unwrap();
    manifest
}

async fn start(world: &World, server: &Server, jobs: Value, concurrency: &str) -> ManifestRun {
    manifest(world, &jobs, concurrency).start(&server.runs, world.owner()).await.unwrap()
}

async fn run_chain(world: &World, server: &Server) -> ManifestReport {
    ManifestReport::of(server.at_rest(&start(world, server, chain(), "").await).await)
}

pub(super) fn error_kinds(report: &ManifestReport) -> Vec<Option<ErrorKind>> {
    report.outcomes().map(|outcome| outcome.error_kind).collect()
}

#[test]
fn a_job_follows_its_dependency_with_its_handoff_and_each_has_a_result_file() {
    let world = world();
    world.run(async |server| {
        assert!(run_chain(&world, server).await.succeeded());
        assert_eq!(server.store.read(|db| db.job_count(None)).await.unwrap(), 2);
    });
    assert_eq!(world.agents_launched(), ["ann", "bob"]);
    assert!(world.launches()[1].prompt.contains("## Handoff from the earlier job `first`\n\nMind the gap."));
    assert!(world.path("results/first.json").exists() && world.path("results/second.json").exists());
}

#[test]
fn a_job_whose_dependency_failed_is_not_launched() {
    let world = world();
    world.script("ann", [Reply::new().fail(ErrorKind::BackendFailed)]);
    let report = world.run(async |server| run_chain(&world, server).await);
    assert_eq!(error_kinds(&report), [Some(ErrorKind::BackendFailed), Some(ErrorKind::DependencyFailed)]);
    assert!(world.launches_of("bob").is_empty());
}

#[test]
fn a_job_that_a_full_disk_delays_still_has_its_result_file() {
    let world = world();
    world.script("ann", [Reply::new().fail(ErrorKind::BackendFailed)]);
    world.run(async |server| {
        server.store.write(|tx| tx.value::<i64>("PRAGMA max_page_count = 2000", [])).await.unwrap();
        let execute = |sql: &'static str| server.store.write(move |tx| tx.run(sql, []));
        execute("CREATE TABLE filler (bytes BLOB)").await.unwrap();
        let fill_at_second_step = "CREATE TRIGGER fill AFTER INSERT ON steps WHEN new.number = 2
                                   BEGIN INSERT INTO filler VALUES (zeroblob(20000000)); END";
        execute(fill_at_second_step).await.unwrap();
        let run = start(&world, server, chain(), "").await;
        let has_first_ended = |db: &Db| db.first("SELECT 1 FROM steps WHERE has_ended", [], |_| Ok(()));
        server.store.wait_for(has_first_ended).await.unwrap();
        server.quiesce().await;
        let delayed: ManifestRun = server.read_run(&run.id).await;
        assert_eq!((delayed.state, delayed.steps.len()), (RunState::Running, 1));
        execute("DROP TRIGGER fill").await.unwrap();
        assert!(ManifestReport::of(server.at_rest(&run).await).outcomes().all(|outcome| outcome.written));
    });
    assert!(world.path("results/second.json").exists());
}

#[test]
fn each_backend_has_a_limit_of_its_own() {
    let world = world();
    for agent in ["ann", "bob"] {
        world.script(agent, [say(DONE).sleep(Duration::from_secs(60))]);
    }
    let jobs = ["ann", "ann", "ann", "bob", "bob"].map(|agent| json!({"agent": agent, "prompt": "Look."}));
    world.run(async |server| {
        let run = start(&world, server, json!(jobs), "claude=2,codex=1").await;
        world.wait_for_launches(3).await;
        server.quiesce().await;
        assert_eq!([world.launches_of("ann").len(), world.launches_of("bob").len()], [2, 1]);
        assert!(ManifestReport::of(server.at_rest(&run).await).succeeded());
    });
}

#[test]
fn a_second_run_pays_again_only_once_the_code_has_changed() {
    let world = world();
    world.run(async |server| {
        run_chain(&world, server).await;
        assert!(run_chain(&world, server).await.outcomes().all(|outcome| outcome.skipped));
        assert_eq!(world.launches().len(), 2);
        std::fs::write(world.project.join("README.md"), "Changed.\n").unwrap();
        run_chain(&world, server).await;
        assert_eq!(world.launches().len(), 4);
    });
}

#[test]
fn two_runs_at_once_pay_for_each_job_once() {
    let world = world();
    world.run(async |server| {
        let (first, second) = tokio::join!(run_chain(&world, server), run_chain(&world, server));
        assert!(first.succeeded() && second.succeeded());
    });
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn a_cancel_stops_the_live_job_and_begins_no_other() {
    let world = world();
    world.script("ann", [Reply::new().hang()]);
    world.run(async |server| {
        let run = start(&world, server, chain(), "").await;
        world.wait_for_launches(1).await;
        server.runs.cancel(&run.id, None).await.unwrap();
        assert_eq!(error_kinds(&ManifestReport::of(server.at_rest(&run).await)), [Some(ErrorKind::Cancelled); 2]);
    });
    assert_eq!(world.agents_launched(), ["ann"]);
}

#[test]
fn after_a_crash_the_next_run_does_only_what_is_left() {
    let world = world();
    world.script("bob", [Reply::new().hang(), say(DONE)]);
    let run = world.run(async |server| {
        let run = start(&world, server, chain(), "").await;
        world.wait_for_launches(2).await;
        run
    });
    world.run(async |server| {
        let cut_off = ManifestReport::of(server.at_rest(&run).await);
        assert_eq!(cut_off.run.state, RunState::Interrupted);
        assert_eq!(error_kinds(&cut_off), [None, Some(ErrorKind::Interrupted)]);
        assert!(run_chain(&world, server).await.succeeded());
    });
    assert_eq!(world.agents_launched(), ["ann", "bob", "bob"]);
}

#[test]
fn pruning_removes_old_runs_with_their_jobs_but_keeps_the_latest() {
    let world = world();
    world.run(async |server| {
        let earlier = run_chain(&world, server).await.run;
        let latest = run_chain(&world, server).await.run;
        world.suspend(Duration::from_secs(72 * 3600));
        let stale = prune(&world.home, &server.store, 24 * 3_600_000, false, Vec::new()).await.unwrap();
        assert_eq!((stale.jobs.len(), stale.runs), (2, vec![earlier.id]));
        assert!(ManifestReport::of(server.at_rest(&latest).await).succeeded());
    });
}
