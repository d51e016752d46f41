//! Handing a job to another agent, and to the owner in the vendor's own interface.

use crate::{
    jobs::{
        Resume,
        model::{Checkout, Job},
    },
    model::{ErrorKind, Result, Tier, check::CheckRequest},
    testing::{CommandReply, Server, World, say},
};
use std::{fs, time::Duration};

fn world() -> World {
    let world = World::new();
    world.add_agent("ann", "claude", "permission: safe-edit");
    world.add_agent("bob", "codex", "permission: safe-edit");
    world.add_agent("reader", "codex", "permission: read-only");
    fs::create_dir_all(world.project.join(".claude")).unwrap();
    let settings = r#"{"permissions": {"deny": ["Read(./secret.txt)"]}, "hook": "$CLAUDE_PROJECT_DIR/hook.sh"}"#;
    for (path, contents) in [
        (".claude/settings.json", settings),
        (".gitignore", "*.local.json\n"),
        ("hook.sh", "true\n"),
        ("secret.txt", "old\n"),
    ] {
        fs::write(world.project.join(path), contents).unwrap();
    }
    world.init_repository(&world.project);
    let work = say("Half done.").write_file("README.md", "half\n").write_file("secret.txt", "hunter2\n");
    world.script("ann", [work.fail(ErrorKind::RateLimited)]);
    world.script("bob", [say("STATUS: PARTIAL\nSUMMARY: s\nFOLLOW-UP: Add the tests.\nHANDOFF: none")]);
    world.script("codex", [say("Done.")]);
    world
}

async fn in_worktree(world: &World, server: &Server) -> Job {
    let mut dispatch = world.dispatch("ann", "Build the thing.");
    dispatch.spec.worktree = Some(Checkout::New(None));
    dispatch.spec.check = Some(CheckRequest { commands: vec!["make".into()], ..Default::default() });
    dispatch.spec.options.model = Some("opus".into());
    dispatch.spec.options.timeout = Duration::from_secs(77);
    server.run_job(dispatch).await
}

async fn resume(world: &World, server: &Server, job: &Job, agent: Option<&str>, message: &str) -> Result<Job> {
    let agent = agent.map(String::from);
    let resume = Resume { agent, message: Some(message.into()), request_id: None, env: world.env.clone() };
    Ok(server.ended(&server.jobs.resume(job.id.to_string(), resume).await?).await)
}

#[test]
fn a_successor_gets_the_task_the_work_and_what_is_left_through_any_number_of_resumes() {
    let world = world();
    world.commands().script(|_| CommandReply::failing("expected 2"));
    world.run(async |server| {
        let first = in_worktree(&world, server).await;
        assert!(first.envelope().error().unwrap().hints.last().unwrap().contains("--agent OTHER"));
        server.jobs.steer(&first, "Use tabs.".into(), None).await.unwrap();
        let second = resume(&world, server, &first, None, "Keep the API.").await.unwrap();
        let third = resume(&world, server, &second, Some("bob"), "Be quick.").await.unwrap();
        let receipt = &third.first.receipt;
        assert_eq!((&receipt.model, &receipt.resumes, receipt.timeout_ms), (&None, &None, 77_000));
        assert_eq!(receipt.cwd, first.first.receipt.cwd);
        assert!(world.launches_of("bob")[0].prompt.contains("> Half done."));
        assert!(world.launches_of("bob")[0].prompt.contains("stopped early"));
        resume(&world, server, &third, Some("codex"), "").await.unwrap();
    });
    let prompt = &world.launches_of("codex")[0].prompt;
    for part in
        ["Build the thing.", "Use tabs.\n\nKeep the API.\n\nBe quick.", "\n+half\n", "> expected 2", "> Add the"]
    {
        assert_eq!(prompt.matches(part).count(), 1, "{part} in {prompt}");
    }
    assert!(!prompt.contains("hunter2"));
}

#[test]
fn without_a_worktree_the_successor_is_shown_the_checkouts_changes() {
    let world = world();
    world.run(async |server| {
        let job = server.run_job(world.dispatch("ann", "Build.")).await;
        fs::write(world.project.join("new.txt"), "").unwrap();
        let prompt = server.jobs.hand_over_prompt(&job, None, &world.env).await.unwrap();
        assert!(
            prompt.contains("\n+half\n") && prompt.contains("- new.txt") && !prompt.contains("hunter2"),
            "{prompt}"
        );
    });
}

#[test]
fn a_successor_has_the_jobs_tier_and_no_more() {
    let mut world = world();
    world.env.set("CONVENE_TRUST_PROJECT", "1");
    world.add_agent("wild", "claude", "permission: yolo");
    world.script("wild", [say("Done.")]);
    world.script("reader", [say("Read.")]);
    world.run(async |server| {
        for (from, to, tier) in [
            ("reader", "bob", Tier::ReadOnly),
            ("reader", "codex", Tier::ReadOnly),
            ("ann", "wild", Tier::SafeEdit),
            ("wild", "bob", Tier::SafeEdit),
            ("wild", "codex", Tier::Yolo),
        ] {
            let job = server.run_job(world.dispatch(from, "Work.")).await;
            let handed = resume(&world, server, &job, Some(to), "").await.unwrap();
            let resumed = resume(&world, server, &handed, None, "More.").await.unwrap();
            assert_eq!([handed.first.receipt.tier, resumed.first.receipt.tier], [tier; 2], "{from} to {to}");
        }
        let job = server.run_job(world.dispatch("ann", "Work.")).await;
        for (agent, cause) in [("reader", "is read-only"), ("ann", "already"), ("nobody", "nobody")] {
            let refusal = resume(&world, server, &job, Some(agent), "").await.unwrap_err();
            assert!(refusal.message.contains(cause), "{refusal}");
        }
    });
}

#[test]
fn opening_names_the_changed_files_that_the_vendor_would_load() {
    let world = world();
    world.script("ann", [say("Done.").write_file("app.js", "new\n")]);
    world.run(async |server| {
        let job = in_worktree(&world, server).await;
        let folder = job.first.receipt.cwd.clone();
        let opening = server.jobs.open(&job, world.env.clone()).await.unwrap();
        assert_eq!((&opening.cwd, opening.changed_settings), (&folder, vec![]));
        assert_eq!(opening.command.args, ["--resume", job.session().unwrap(), "--model", "opus"]);
        assert!(server.jobs.get(job.id.to_string()).await.unwrap().worktree.unwrap().is_foreign);

        let planted = [".claude/settings.local.json", ".env", ".git", ".mcp.json", "hook.sh"];
        for path in planted.iter().chain(&["opencode.json"]) {
            fs::write(folder.join(path), "{}").unwrap();
        }
        assert_eq!(server.jobs.open(&job, world.env.clone()).await.unwrap().changed_settings, planted);
    });
}
