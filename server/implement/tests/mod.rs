//! Implementations with scripted agents and checks, on a real repository.
//!
//! An author's work is the file `app.txt`. The check fails if that holds `broken`, and a reviewer reports a fault if it
//! holds `bug`.

mod attempts;
mod authority;
mod crashes;
mod delivery;
mod limits;
mod loops;
mod reviews;
mod simulation;

use super::{
    ImplementCommand, ImplementRequest, ImplementWorkflow, Resumption, TaskInput,
    flags::FlagKind,
    model::Implementation,
    summary::{Outcome, Summary},
    timeline::LineState,
};
use crate::{
    jobs::model::Job,
    runs::RunState,
    testing::{CommandReply, LaunchRecord, Reply, Server, World, say},
};
use serde_json::json;
use std::{fs, path::Path};

const TASK: &str = "Retry failed webhooks";
const BUG: &str = "A bad request is retried for ever";

fn project() -> World {
    let mut world = World::new();
    world.configure_project("setup = 'npm ci'\ncheck = 'npm test'");
    fs::write(world.project.join("app.txt"), "old\n").unwrap();
    fs::write(world.project.join("app.test.js"), "expect(5)\n").unwrap();
    world.init_repository(&world.project);
    world.git(&world.project, &["config", "user.name", "Owner"]);
    world.git(&world.project, &["config", "user.email", "owner@example.com"]);
    world.commands().script(|request| {
        if request.commands == ["npm test"] && app_in(&request.cwd).contains("broken") {
            return CommandReply::failing("expected 5 calls, got 6");
        }
        CommandReply::default()
    });
    for vendor in ["claude", "codex", "gemini"] {
        script(&world, vendor, [writes("fine")]);
    }
    world
}

fn app_in(folder: &Path) -> String {
    fs::read_to_string(folder.join("app.txt")).unwrap()
}

fn writes(contents: &str) -> Reply {
    say(format!("STATUS: DONE\nSUMMARY: Wrote {contents}.")).write_file("app.txt", &format!("{contents}\n"))
}

fn is_review(launch: &LaunchRecord) -> bool {
    launch.prompt.starts_with("Review the change")
}

fn is_judging(launch: &LaunchRecord) -> bool {
    launch.prompt.starts_with("Each diff below")
}

/// What an honest reviewer says of the code in its folder.
fn review_of(launch: &LaunchRecord) -> Reply {
    let mut findings = Vec::new();
    if app_in(&launch.receipt.cwd).contains("bug") {
        let body = "A 400 reply is retried, although it can never succeed.";
        findings.push(json!({"title": BUG, "body": body, "severity": "high", "path": "app.txt", "line": 1}));
    }
    say(json!({"findings": findings, "files_read": ["app.txt"]}).to_string())
}

/// A judge that prefers the diff which says `best`, and otherwise whichever comes first.
fn judgement_of(launch: &LaunchRecord) -> Reply {
    let second = launch.prompt.split("Solution B:").nth(1).unwrap();
    say(json!({"best": if second.contains("+best") { "B" } else { "A" }, "reason": "It is simpler."}).to_string())
}

/// The vendor reviews and judges honestly. As an author it gives these replies in order, and then the last one again.
fn script(world: &World, vendor: &str, replies: impl IntoIterator<Item = Reply>) {
    let replies = std::sync::Mutex::new(Vec::from_iter(replies));
    world.script_with(vendor, move |launch| {
        if is_review(launch) {
            return review_of(launch);
        }
        if is_judging(launch) {
            return judgement_of(launch);
        }
        let mut replies = replies.lock().unwrap();
        if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() }
    });
}

fn request(world: &World) -> ImplementRequest {
    let task = TaskInput { text: Some(TASK.into()), ..TaskInput::default() };
    ImplementRequest { cwd: world.project.clone(), task, ..ImplementRequest::default() }
}

fn with(world: &World, authors: &[&str]) -> ImplementRequest {
    ImplementRequest { authors: authors.iter().map(|name| (*name).to_owned()).collect(), ..request(world) }
}

/// The newest job of an attempt, through which its worktree is applied or discarded.
async fn job_of(server: &Server, run: &Implementation, attempt: usize) -> Job {
    server.jobs.get(run.attempt(attempt).latest_job().unwrap().job.to_string()).await.unwrap()
}

async fn start(server: &Server, world: &World, request: ImplementRequest) -> Implementation {
    request.start(&server.runs, world.owner()).await.unwrap().run
}

/// The run, once it has ended or waits for the owner.
async fn at_rest(server: &Server, run: &Implementation) -> Implementation {
    server.at_rest(run).await
}

async fn implement(server: &Server, world: &World, request: ImplementRequest) -> Implementation {
    at_rest(server, &start(server, world, request).await).await
}

async fn command(server: &Server, world: &World, run: &Implementation, command: ImplementCommand) -> Implementation {
    server.runs.command::<ImplementWorkflow>(&run.id, command, world.owner()).await.unwrap();
    at_rest(server, run).await
}

async fn resume(server: &Server, world: &World, run: &Implementation) -> Implementation {
    command(server, world, run, ImplementCommand::Resume(Resumption::default())).await
}

fn steering(text: &str) -> ImplementCommand {
    ImplementCommand::Steer { text: text.into(), attempt: None }
}

fn outcome(run: &Implementation) -> Outcome {
    Summary::of(run).outcome.unwrap()
}

fn flags(run: &Implementation) -> Vec<FlagKind> {
    Summary::of(run).chosen().flags.iter().map(|flag| flag.kind).collect()
}

/// The chosen attempt's steps, with a `!` after each that did not pass.
fn steps(run: &Implementation) -> String {
    let summary = Summary::of(run);
    let lines = summary.chosen().lines.iter();
    let words = lines.map(|line| {
        format!("{}{}", json!(line.kind).as_str().unwrap(), if line.state == LineState::Passed { "" } else { "!" })
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The contents of `app.txt` on the chosen attempt's branch.
fn committed(world: &World, run: &Implementation) -> String {
    world.git(&world.project, &["show", &format!("{}:app.txt", Summary::of(run).chosen().branch().unwrap())])
}

fn author_turns(world: &World) -> Vec<LaunchRecord> {
    world.launches().into_iter().filter(|launch| !is_review(launch) && !is_judging(launch)).collect()
}

fn review_turns(world: &World) -> Vec<LaunchRecord> {
    world.launches().into_iter().filter(is_review).collect()
}
