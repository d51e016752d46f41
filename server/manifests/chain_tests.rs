//! Manifests whose jobs share a worktree, or have a check.

use super::{
    model::ManifestReport,
    tests::{error_kinds, manifest},
};
use crate::{
    jobs::model::Job,
    model::ErrorKind,
    testing::{CommandReply, Reply, Server, World, say},
};
use serde_json::{Value, json};
use std::{collections::HashSet, fs};

const REVIEW: &str = "STATUS: DONE\nSUMMARY: s\nFINDINGS: Off by one.\nVERDICT: BLOCK\nFOLLOW-UP: none\nHANDOFF: none";

fn world() -> World {
    let world = World::new();
    world.add_agent("builder", "claude", "permission: safe-edit");
    world.add_agent("fixer", "claude", "permission: safe-edit");
    world.add_agent("reader", "codex", "permission: read-only");
    world.init_repository(&world.project);
    world.script("builder", [say("Built.").write_file("app.js", "built\n")]);
    world.script("reader", [say(REVIEW)]);
    world.script("fixer", [say("Fixed.").write_file("fix.js", "fixed\n")]);
    world
}

fn chain() -> Value {
    json!([
        {"id": "build", "agent": "builder", "prompt": "Build.", "worktree": true},
        {"id": "review", "agent": "reader", "prompt": "Review.", "worktree_from": "build"},
        {"id": "fix", "agent": "fixer", "prompt": "Fix.", "worktree_from": "review", "forward_handoff": true, "check": "make"},
    ])
}

async fn run(world: &World, server: &Server, jobs: &Value) -> ManifestReport {
    let run = manifest(world, jobs, "").start(&server.runs, world.owner()).await.unwrap();
    ManifestReport::of(server.at_rest(&run).await)
}

async fn last_job(server: &Server, report: &ManifestReport) -> Job {
    server.jobs.get(report.jobs.last().unwrap().job.as_ref().unwrap().to_string()).await.unwrap()
}

fn branches<'a>(reports: &[&'a ManifestReport]) -> HashSet<&'a String> {
    reports.iter().flat_map(|report| report.outcomes()).filter_map(|outcome| outcome.branch.as_ref()).collect()
}

#[test]
fn a_chain_shares_a_worktree_and_passes_on_the_diff_and_the_findings() {
    let world = world();
    world.run(async |server| {
        let report = run(&world, server, &chain()).await;
        assert!(report.succeeded());
        assert_eq!(report.summary()["jobs"][2]["check"]["passed"], true);
        let changes = server.jobs.diff(&last_job(server, &report).await, &world.env).await.unwrap().changes;
        assert_eq!(Vec::from_iter(changes.files.iter().map(|file| &*file.path)), ["app.js", "fix.js"]);
        // The user's own edits are no part of the chain's code.
        fs::write(world.project.join("README.md"), "Changed.\n").unwrap();
        assert!(run(&world, server, &chain()).await.outcomes().all(|outcome| outcome.skipped));
    });
    let launches = world.launches();
    assert!(launches[1].prompt.contains("- app.js (+1 -0)") && launches[1].prompt.contains("\n+built\n"));
    assert!(launches[2].prompt.contains("> FINDINGS: Off by one.") && launches[2].prompt.contains("> VERDICT: BLOCK"));
}

#[test]
fn a_failed_check_stops_the_chain_and_the_next_run_goes_on_there_with_its_output() {
    let world = world();
    let mut jobs = chain();
    jobs[0]["check"] = json!("make");
    world.commands().script(|_| CommandReply::failing("expected 2"));
    world.run(async |server| {
        let failed = run(&world, server, &jobs).await;
        let blocked = Some(ErrorKind::DependencyFailed);
        assert_eq!(error_kinds(&failed), [Some(ErrorKind::CheckFailed), blocked, blocked]);
        world.commands().script(|_| CommandReply::default());
        let mended = run(&world, server, &jobs).await;
        assert!(mended.succeeded());
        assert_eq!(branches(&[&failed, &mended]).len(), 1);
        assert!(run(&world, server, &jobs).await.outcomes().all(|outcome| outcome.skipped));
    });
    assert!(world.launches()[1].prompt.contains("> expected 2"));
}

#[test]
fn after_a_crash_no_finished_job_runs_again() {
    let world = world();
    world.script("fixer", [Reply::new().hang(), say("Fixed.")]);
    world.run(async |server| {
        manifest(&world, &chain(), "").start(&server.runs, world.owner()).await.unwrap();
        world.wait_for_launches(3).await;
    });
    let report = world.run(async |server| run(&world, server, &chain()).await);
    assert!(report.succeeded());
    assert_eq!(branches(&[&report]).len(), 1);
    assert_eq!(world.agents_launched(), ["builder", "reader", "fixer", "fixer"]);
}

#[test]
fn a_refusal_in_between_does_not_lose_the_worktree_of_a_failed_job() {
    let world = world();
    world.script("builder", [Reply::new().write_file("app.js", "half\n").fail(ErrorKind::RateLimited), say("Built.")]);
    world.run(async |server| {
        let failed = run(&world, server, &chain()).await;
        fs::write(world.path("results/build.json"), r#"{"envelope":1,"status":"blocked","result":""}"#).unwrap();
        let mended = run(&world, server, &chain()).await;
        assert!(mended.succeeded());
        assert_eq!(branches(&[&failed, &mended]).len(), 1);
    });
}

#[test]
fn a_changed_job_runs_again_with_its_followers() {
    let world = world();
    let mut jobs = chain();
    world.run(async |server| {
        let first = run(&world, server, &jobs).await;
        jobs[1]["prompt"] = json!("Review harder.");
        assert_eq!(branches(&[&first, &run(&world, server, &jobs).await]).len(), 1);
        assert_eq!(world.agents_launched()[3..], ["reader", "fixer"]);
        jobs[0]["prompt"] = json!("Build something else.");
        assert_eq!(branches(&[&first, &run(&world, server, &jobs).await]).len(), 2);
        assert_eq!(world.agents_launched()[5..], ["builder", "reader", "fixer"]);
    });
}

#[test]
fn discarded_work_is_redone_and_applied_work_is_not() {
    let world = world();
    let mut jobs = chain();
    world.run(async |server| {
        let job = last_job(server, &run(&world, server, &jobs).await).await;
        server.jobs.discard(&job, true, &world.env).await.unwrap();
        let redone = run(&world, server, &jobs).await;
        assert!(redone.outcomes().all(|outcome| outcome.succeeded() && !outcome.skipped));

        let job = last_job(server, &redone).await;
        server.jobs.apply(&job, None, &world.env).await.unwrap();
        server.jobs.discard(&job, true, &world.env).await.unwrap();
        jobs[2]["prompt"] = json!("Fix more.");
        let report = run(&world, server, &jobs).await;
        let problem = report.outcomes().last().unwrap().problem().unwrap();
        assert!(problem.contains("`build`, which has been removed") && problem.contains("build.json"), "{problem}");
    });
    assert_eq!(world.launches().len(), 6);
}

#[test]
fn what_would_stop_a_chain_halfway_is_refused_before_any_job_runs() {
    let world = world();
    world.run(async |server| {
        let refusal = async |position: usize, key: &str, value: Value| {
            let mut jobs = chain();
            jobs[position][key] = value;
            manifest(&world, &jobs, "").start(&server.runs, world.owner()).await.err().unwrap().message
        };
        assert!(refusal(2, "worktree_from", json!("build")).await.contains("`review` and `fix` could run at once"));
        assert!(refusal(2, "agent", json!("nobody")).await.starts_with("job `fix`: "));
        assert!(refusal(2, "check", json!(true)).await.contains("no check yet"));
        world.commands().remove_sandbox();
        assert!(refusal(2, "check", json!("make")).await.contains("no sandbox"));
    });
    assert!(world.launches().is_empty());
}

#[test]
fn readers_need_no_order_among_themselves() {
    let world = world();
    let jobs = json!([
        {"id": "build", "agent": "builder", "prompt": "Build.", "worktree": true},
        {"id": "one", "agent": "reader", "prompt": "Review.", "worktree_from": "build"},
        {"id": "two", "agent": "reader", "prompt": "Review.", "worktree_from": "build"},
        {"id": "fix", "agent": "fixer", "prompt": "Fix.", "worktree_from": "one", "depends_on": ["two"]},
    ]);
    assert!(world.run(async |server| run(&world, server, &jobs).await).succeeded());
}
