//! Set-up and checks: when each runs, as whom, and what it does to the job's verdict.

use crate::{
    jobs::{
        Dispatch, LaterCheck, Origin, Resume,
        envelope::Status,
        model::{Checkout, Job},
    },
    model::{
        ErrorKind,
        check::{CheckRequest, CommandState, SandboxConsent},
    },
    runtime::commands::CommandRequest,
    testing::{CommandReply, Reply, World, say},
};
use serde_json::json;
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);

fn project(toml: &str) -> World {
    let mut world = World::new();
    world.add_agent("builder", "claude", "permission: safe-edit");
    world.add_agent("reader", "claude", "permission: read-only");
    world.configure_project(toml);
    world.init_repository(&world.project);
    world.script("builder", [say("Built.").write_file("app.js", "new\n")]);
    world
}

fn usual_project() -> World {
    project("setup = 'npm ci'\ncheck = 'npm test'")
}

fn checked(world: &World, agent: &str) -> Dispatch {
    let mut dispatch = world.dispatch(agent, "Build it.");
    dispatch.spec.worktree = Some(Checkout::New(None));
    dispatch.spec.check = Some(CheckRequest::default());
    dispatch
}

fn after(world: &World, earlier: &Job) -> Dispatch {
    let mut dispatch = checked(world, "builder");
    dispatch.spec.worktree = Some(Checkout::Existing(earlier.worktree.as_ref().unwrap().id.clone()));
    dispatch
}

/// Each run so far, with how it was confined.
fn runs(world: &World) -> Vec<String> {
    let describe = |request: &CommandRequest| {
        let how = match &request.confinement {
            None => "as the user",
            Some(confinement) if confinement.settings.network => "online",
            Some(_) => "sandboxed",
        };
        format!("{} {how}", request.commands.join(" && "))
    };
    world.commands().requests().iter().map(describe).collect()
}

fn script(world: &World, command: &'static str, reply: CommandReply) {
    world
        .commands()
        .script(move |request| if request.commands == [command] { reply.clone() } else { Default::default() });
}

fn error_kind(job: &Job) -> Option<ErrorKind> {
    job.envelope().error().map(|error| error.kind)
}

#[test]
fn set_up_runs_as_the_user_and_the_check_in_the_sandbox_on_the_tree_of_the_diff() {
    let world = usual_project();
    world.commands().script(|_| CommandReply { files: vec![("coverage.txt", "100%")], ..Default::default() });
    world.run(async |server| {
        let job = server.run_job(checked(&world, "builder")).await;
        assert_eq!(runs(&world), ["npm ci as the user", "npm test sandboxed"]);
        let changes = server.jobs.diff(&job, &world.env).await.unwrap().changes;
        assert_eq!(Vec::from_iter(changes.files.iter().map(|file| &*file.path)), ["app.js"]);
        let envelope = json!(job.envelope());
        assert_eq!(envelope["status"], "success");
        let check = &envelope["check"];
        assert_eq!(json!([check["passed"], check["exit_code"], check["tree"]]), json!([true, 0, changes.tree]));
    });
}

#[test]
fn a_failed_set_up_pays_for_nothing_and_a_resume_starts_afresh() {
    let world = usual_project();
    script(&world, "npm ci", CommandReply { files: vec![("half.log", "")], ..CommandReply::failing("No lock file.") });
    world.run(async |server| {
        let job = server.run_job(checked(&world, "builder")).await;
        assert_eq!(error_kind(&job), Some(ErrorKind::SetupFailed));
        assert_eq!(json!(job.envelope())["worktree_setup"]["output_tail"], "No lock file.");
        assert!(world.launches().is_empty());
        assert!(!job.worktree.as_ref().unwrap().path.exists());

        script(&world, "npm ci", CommandReply::default());
        let resume = Resume { env: world.env.clone(), ..Resume::default() };
        let resumed = server.ended(&server.jobs.resume(job.id.to_string(), resume).await.unwrap()).await;
        assert_eq!(resumed.envelope().status(), Status::Success);
        assert_eq!(runs(&world), ["npm ci as the user", "npm ci as the user", "npm test sandboxed"]);
    });
}

#[test]
fn a_failed_check_fails_the_job_and_a_resume_gives_its_output_to_the_agent() {
    let world = usual_project();
    script(&world, "npm test", CommandReply::failing("expected 2, got 3"));
    world.run(async |server| {
        let mut dispatch = checked(&world, "builder");
        dispatch.spec.second_turns.retries = 2;
        let job = server.run_job(dispatch).await;
        assert_eq!(error_kind(&job), Some(ErrorKind::CheckFailed));
        assert_eq!((job.envelope().process_exit_code(), &*job.envelope().result), (1, "Built."));
        assert_eq!(world.launches().len(), 1);

        script(&world, "npm test", CommandReply::default());
        let resume = Resume { env: world.env.clone(), ..Resume::default() };
        let resumed = server.ended(&server.jobs.resume(job.id.to_string(), resume).await.unwrap()).await;
        assert!(world.launches()[1].prompt.contains("> expected 2, got 3"));
        assert!(resumed.latest_check().unwrap().passed());
    });
}

#[test]
fn changed_dependencies_are_set_up_in_the_sandbox_and_online_only_by_consent() {
    let world = usual_project();
    world.script("builder", [say("Built.").write_file("package.json", "{}")]);
    world.commands().script(|request| match &request.confinement {
        Some(confinement) if request.commands == ["npm ci"] && !confinement.settings.network => {
            CommandReply::failing("offline")
        }
        _ => CommandReply::default(),
    });
    world.run(async |server| {
        let job = server.run_job(checked(&world, "builder")).await;
        assert_eq!(runs(&world), ["npm ci as the user", "npm ci sandboxed", "npm test sandboxed"]);
        assert!(job.latest_check().unwrap().may_need_network());
        assert!(job.envelope().warnings().any(|warning| warning.contains("set-up before the check failed")));

        let next = server.run_job(after(&world, &job)).await;
        assert_eq!(error_kind(&next), Some(ErrorKind::SetupFailed));
        assert!(job.worktree.as_ref().unwrap().path.join("package.json").exists());

        let consent = SandboxConsent { setup_network: true, ..SandboxConsent::default() };
        for _ in 0..2 {
            let request = LaterCheck { consent, env: world.env.clone(), ..LaterCheck::default() };
            assert!(server.jobs.start_check(&job, request).await.unwrap().await.unwrap().unwrap().passed());
        }
        assert_eq!(runs(&world)[4..], ["npm ci online", "npm test sandboxed", "npm test sandboxed"]);
    });
}

#[test]
fn a_set_up_that_failed_runs_again_even_if_the_new_dependency_is_taken_out() {
    let world = usual_project();
    world.run(async |server| {
        let job = server.run_job(checked(&world, "builder")).await;
        let check_again = async || {
            let request = LaterCheck { env: world.env.clone(), ..LaterCheck::default() };
            server.jobs.start_check(&job, request).await.unwrap().await.unwrap().unwrap()
        };
        let manifest = job.worktree.as_ref().unwrap().path.join("package.json");
        std::fs::write(&manifest, "{}").unwrap();
        script(&world, "npm ci", CommandReply::failing("offline"));
        check_again().await;

        std::fs::remove_file(manifest).unwrap();
        script(&world, "npm ci", CommandReply::default());
        assert!(check_again().await.setup.is_some_and(|setup| setup.passed()));
        assert!(check_again().await.setup.is_none());
    });
}

#[test]
fn set_up_runs_as_the_user_after_a_reader_but_never_after_a_writer() {
    for (first, expected) in [("reader", "npm ci as the user"), ("builder", "npm ci sandboxed")] {
        let world = usual_project();
        world.run(async |server| {
            let mut dispatch = checked(&world, first);
            dispatch.spec.check = None;
            dispatch.spec.skips_setup = first == "builder";
            let job = server.run_job(dispatch).await;
            assert!(runs(&world).is_empty());
            server.run_job(after(&world, &job)).await;
            assert_eq!(runs(&world), [expected, "npm test sandboxed"]);
        });
    }
}

#[test]
fn an_agent_cannot_change_the_check_from_its_worktree() {
    let world = usual_project();
    world.script("builder", [say("Built.").write_file(".agents/convene.toml", "check = 'true'")]);
    world.run(async |server| {
        let job = server.run_job(checked(&world, "builder")).await;
        server.run_job(after(&world, &job)).await;
        assert_eq!(runs(&world)[1..], ["npm test sandboxed", "npm test sandboxed"]);
    });
}

#[test]
fn a_check_that_cannot_run_is_refused_before_anything_is_paid_for() {
    let world = project("");
    world.commands().remove_sandbox();
    world.run(async |server| {
        let refusal = async |dispatch| server.jobs.launch(dispatch, Origin::default()).await.unwrap_err();
        let mut dispatch = checked(&world, "builder");
        assert_eq!(refusal(dispatch.clone()).await.message, "This project has no check yet.");
        dispatch.spec.check = Some(CheckRequest { commands: vec!["make test".into()], ..Default::default() });
        assert_eq!(refusal(dispatch.clone()).await.kind, ErrorKind::SandboxUnavailable);
        let mut in_place = dispatch.clone();
        in_place.spec.worktree = None;
        assert_eq!(refusal(in_place).await.message, "--check needs --worktree.");
        assert!(world.launches().is_empty());

        dispatch.spec.consent.no_sandbox = true;
        assert_eq!(server.run_job(dispatch).await.envelope().status(), Status::Success);
        assert_eq!(runs(&world), ["make test as the user"]);
    });
}

#[test]
fn no_agent_may_name_a_check_or_leave_the_sandbox() {
    let world = usual_project();
    world.add_agent("boss", "claude", "permission: yolo");
    world.script("boss", [Reply::new().hang()]);
    world.run(async |server| {
        let boss = server.start_job(world.dispatch("boss", "Delegate.")).await;
        let origin = || Origin::client(server.runtime.live(&boss.id));
        let changes: [fn(&mut Dispatch); 3] = [
            |dispatch| dispatch.spec.check = Some(CheckRequest { commands: vec!["true".into()], ..Default::default() }),
            |dispatch| dispatch.spec.consent.no_sandbox = true,
            |dispatch| dispatch.spec.consent.setup_network = true,
        ];
        for change in changes {
            let mut dispatch = checked(&world, "builder");
            change(&mut dispatch);
            assert_eq!(server.jobs.launch(dispatch, origin()).await.unwrap_err().kind, ErrorKind::Forbidden);
        }
        let job = server.jobs.launch(checked(&world, "builder"), origin()).await.unwrap();
        assert!(server.ended(&job).await.latest_check().unwrap().passed());
    });
}

#[test]
fn a_running_check_holds_its_worktree_until_it_is_cancelled() {
    let world = usual_project();
    world.run(async |server| {
        let job = server.run_job(checked(&world, "builder")).await;
        script(&world, "npm test", CommandReply { duration: 10 * MINUTE, ..Default::default() });
        let request = || LaterCheck { env: world.env.clone(), ..LaterCheck::default() };
        let running = server.jobs.start_check(&job, request()).await.unwrap();
        tokio::time::sleep(MINUTE).await;
        let refusals = [
            server.jobs.apply(&job, None, &world.env).await.unwrap_err(),
            server.jobs.discard(&job, true, &world.env).await.unwrap_err(),
            server.jobs.start_check(&job, request()).await.unwrap_err(),
            server.jobs.launch(after(&world, &job), Origin::default()).await.unwrap_err(),
        ];
        for refusal in refusals {
            assert_eq!(refusal.message, "Set-up or a check is running in this worktree.");
        }
        assert!(server.jobs.cancel(&job, None).await.unwrap());
        assert_eq!(running.await.unwrap().unwrap().run.state, CommandState::Cancelled);
        let job = server.jobs.get(job.id.to_string()).await.unwrap();
        assert_eq!(job.envelope().status(), Status::Success);
        server.jobs.apply(&job, None, &world.env).await.unwrap();
    });
}

#[test]
fn cancelling_a_job_stops_its_set_up_or_its_check() {
    for (command, launches) in [("npm ci", 0), ("npm test", 1)] {
        let world = usual_project();
        script(&world, command, CommandReply { duration: 10 * MINUTE, ..Default::default() });
        world.run(async |server| {
            let job = server.start_job(checked(&world, "builder")).await;
            tokio::time::sleep(MINUTE).await;
            server.jobs.cancel(&job, None).await.unwrap();
            assert_eq!(error_kind(&server.ended(&job).await), Some(ErrorKind::Cancelled));
            assert_eq!(world.launches().len(), launches);
        });
    }
}

#[test]
fn a_crash_during_the_check_is_no_success_and_leaves_none_of_its_files_in_the_diff() {
    let world = usual_project();
    let slow = CommandReply { duration: 10 * MINUTE, files: vec![("half.xml", "<")], ..Default::default() };
    script(&world, "npm test", slow);
    let job = world.run(async |server| {
        let job = server.start_job(checked(&world, "builder")).await;
        tokio::time::sleep(MINUTE).await;
        assert_eq!(server.jobs.get(job.id.to_string()).await.unwrap().activity(), "checking");
        job
    });
    world.run(async |server| {
        let job = server.ended(&job).await;
        assert_eq!(error_kind(&job), Some(ErrorKind::Interrupted));
        assert_eq!(job.latest_check().unwrap().run.state, CommandState::Interrupted);
        server.jobs.apply(&job, None, &world.env).await.unwrap();
        assert_eq!(world.git(&world.project, &["status", "--porcelain"]), "?? app.js");
        assert_eq!(world.launches().len(), 1);
    });
}
