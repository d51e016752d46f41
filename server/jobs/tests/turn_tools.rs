//! The tools that Convene gives a turn: who gets which, and how a check that an agent asks for runs and ends.

use crate::{
    host::git::worktree,
    jobs::{
        commit::authors,
        model::{Checkout, Job},
        observations::Attribution,
    },
    model::{
        Result,
        check::{CheckRequest, CommandState},
        turn_tool::TurnTool,
    },
    testing::{CommandReply, Server, World, say},
};
use serde_json::{Value, json};
use std::{fs, time::Duration};
use tokio_util::sync::CancellationToken;

const MINUTE: Duration = Duration::from_secs(60);

fn project() -> World {
    let mut world = World::new();
    world.add_agent("builder", "claude", "permission: safe-edit");
    world.configure_project("check = 'npm test'");
    world.init_repository(&world.project);
    world.script("builder", [say("Built.").sleep(MINUTE)]);
    world
}

async fn call(server: &Server, job: &Job, tool: TurnTool, arguments: Value) -> Result<String> {
    let turn = server.runtime.live(&job.id).unwrap();
    server.runtime.call_turn_tool(turn, tool, arguments).await
}

/// Starts a job in the project's own folder, and says whether its turn has the check and the history.
async fn tools_of(world: &World, server: &Server, agent: &str) -> [bool; 2] {
    world.script(agent, [say("Done.").hang()]);
    let launches = world.launches().len();
    let job = server.start_job(world.dispatch(agent, "Look.")).await;
    world.wait_for_launches(launches + 1).await;
    let check = call(server, &job, TurnTool::RunCheck, json!({})).await;
    [check.is_ok(), call(server, &job, TurnTool::GitLog, json!({})).await.is_ok()]
}

#[test]
fn a_turn_that_may_write_gets_the_check_and_one_without_a_shell_the_history() {
    let world = project();
    world.configure("max_live_turns = 16");
    world.run(async |server| {
        for (backend, settings, expected) in [
            ("claude", "permission: read-only", [false, true]),
            ("claude", "permission: yolo", [true, false]),
            ("claude", "permission: read-only\nargs: --tools Glob", [false, false]),
            ("codex", "permission: read-only", [false, false]),
            ("codex", "permission: safe-edit", [true, false]),
            ("gemini", "permission: safe-edit", [true, true]),
            ("gemini", "permission: yolo", [false, false]),
            ("kimi", "permission: safe-edit", [true, true]),
            ("opencode", "permission: read-only", [false, true]),
        ] {
            world.add_agent("agent", backend, settings);
            assert_eq!(tools_of(&world, server, "agent").await, expected, "{backend} {settings}");
        }
    });
}

#[test]
fn a_turn_runs_without_a_tool_that_it_cannot_have() {
    type Fault = fn(&mut World);
    let faults: [(Fault, [bool; 2]); 4] = [
        (|world| world.commands().remove_sandbox(), [false, true]),
        (|world| world.env.remove("CONVENE_TRUST_PROJECT"), [false, true]),
        (|world| world.configure_project("check = ["), [false, true]),
        (|world| fs::remove_dir_all(world.project.join(".git")).unwrap(), [true, false]),
    ];
    for (fault, expected) in faults {
        let mut world = project();
        fault(&mut world);
        world.run(async |server| assert_eq!(tools_of(&world, server, "builder").await, expected));
    }
}

#[test]
fn a_check_in_place_is_the_one_from_before_the_turn_and_writes_only_in_the_turns_folder() {
    let world = project();
    let folder = world.project.join("api");
    fs::create_dir(&folder).unwrap();
    world.commands().script(|_| CommandReply::failing("2 tests failed"));
    world.run(async |server| {
        let mut dispatch = world.dispatch("builder", "Build it.");
        dispatch.spec.cwd.clone_from(&folder);
        let job = server.start_job(dispatch).await;
        world.wait_for_launches(1).await;
        fs::write(world.project.join(".agents/convene.toml"), "check = 'true'").unwrap();
        assert!(call(server, &job, TurnTool::RunCheck, json!({"command": "true"})).await.is_err());
        let said = call(server, &job, TurnTool::RunCheck, json!({})).await.unwrap();
        assert!(said.contains("`npm test` exited with code 1") && said.contains("> 2 tests failed"), "{said}");
        let [request] = &world.commands().requests()[..] else { panic!("one check runs") };
        assert_eq!(request.confinement.as_ref().unwrap().workspace, folder);
        assert!(server.ended(&job).await.latest_check().is_none());
    });
}

#[test]
fn a_check_ends_with_its_turn_is_always_sandboxed_and_leaves_the_jobs_own_to_run() {
    let world = project();
    let has_begun = CancellationToken::new();
    let on_begin = has_begun.clone();
    world.commands().script(move |request| {
        on_begin.cancel();
        let duration = if request.confinement.is_some() { 20 * MINUTE } else { Duration::ZERO };
        CommandReply { duration, ..CommandReply::default() }
    });
    world.script("builder", [say("Built.").wait_for(&has_begun)]);
    world.run(async |server| {
        let mut dispatch = world.dispatch("builder", "Build it.");
        dispatch.spec.worktree = Some(Checkout::New(None));
        dispatch.spec.check = Some(CheckRequest { commands: vec!["make test".into()], ..Default::default() });
        dispatch.spec.consent.no_sandbox = true;
        let job = server.start_job(dispatch).await;
        world.wait_for_launches(1).await;
        let run = || call(server, &job, TurnTool::RunCheck, json!({}));
        let (first, queued) = tokio::join!(run(), run());
        assert_eq!((first.as_deref(), queued.is_err()), (Ok("The check was stopped."), true));

        let job = server.ended(&job).await;
        assert_eq!(job.latest_check().unwrap().run.state, CommandState::Passed);
        assert_eq!(job.worktree.unwrap().command_job, None);
        let requests = world.commands().requests();
        let runs: Vec<_> =
            requests.iter().map(|request| (&*request.commands[0], request.confinement.is_some())).collect();
        assert_eq!(runs, [("make test", true), ("make test", false)]);
    });
}

#[test]
fn what_the_agent_writes_while_its_check_runs_stays_its_change() {
    let world = project();
    let has_begun = CancellationToken::new();
    let on_begin = has_begun.clone();
    world.commands().script(move |_| {
        on_begin.cancel();
        CommandReply { files: vec![("coverage.txt", "100%")], duration: MINUTE, ..CommandReply::default() }
    });
    world.script("builder", [say("Built.").wait_for(&has_begun).write_file("README.md", "Edited.").sleep(5 * MINUTE)]);
    world.run(async |server| {
        let mut dispatch = world.dispatch("builder", "Build it.");
        dispatch.spec.worktree = Some(Checkout::New(None));
        let job = server.start_job(dispatch).await;
        world.wait_for_launches(1).await;
        let said = call(server, &job, TurnTool::RunCheck, json!({})).await.unwrap();
        assert!(said.contains("overlapped"), "{said}");
        let job = server.ended(&job).await;
        let tree = Box::pin(worktree::capture(job.worktree.as_ref().unwrap(), &world.env)).await.unwrap().tree;
        assert_eq!(world.git(&world.project, &["diff-tree", "--name-only", "HEAD", &tree]), "README.md");
    });
}

#[test]
fn a_call_that_is_given_up_stops_its_check_and_frees_the_worktree_for_the_next() {
    let world = project();
    world.script("builder", [say("Built.").hang()]);
    world.commands().script(|_| CommandReply { duration: 20 * MINUTE, ..CommandReply::default() });
    world.run(async |server| {
        let mut dispatch = world.dispatch("builder", "Build it.");
        dispatch.spec.worktree = Some(Checkout::New(None));
        let job = server.start_job(dispatch).await;
        world.wait_for_launches(1).await;
        assert!(tokio::time::timeout(MINUTE, call(server, &job, TurnTool::RunCheck, json!({}))).await.is_err());
        world.commands().script(|_| CommandReply::default());
        let said = call(server, &job, TurnTool::RunCheck, json!({})).await.unwrap();
        assert!(said.starts_with("The check passed"), "{said}");
    });
}

#[test]
fn an_agent_that_only_ran_the_check_has_changed_nothing() {
    let mut world = project();
    world.configure_project("setup = 'install'\ncheck = 'npm test'");
    world.commands().script(|request| {
        let file = if request.commands == ["install"] { "installed.lock" } else { "coverage.txt" };
        CommandReply { files: vec![(file, "made")], ..CommandReply::default() }
    });
    world.run(async |server| {
        let idle = say("Looked.").sleep(MINUTE);
        for (reply, has_written) in [(idle.clone(), false), (idle.write_file("app.js", "new"), true)] {
            world.script("builder", [reply]);
            let mut dispatch = world.dispatch("builder", "Build it.");
            dispatch.spec.worktree = Some(Checkout::New(None));
            let launches = world.launches().len();
            let job = server.start_job(dispatch).await;
            world.wait_for_launches(launches + 1).await;
            call(server, &job, TurnTool::RunCheck, json!({})).await.unwrap();

            let job = server.ended(&job).await;
            let evidence = job.observations.workspace_evidence.clone().unwrap();
            assert_eq!((evidence.mutation, evidence.attribution), (Some(has_written), Attribution::Exact));
            assert_eq!(authors(&[job]).len(), usize::from(has_written));
        }
    });
}
