//! Whole reviews, on the run engine with real git and scripted agents.

mod defaults;
mod repeats;
mod resuming;
mod trust;
mod verdicts;

use super::{
    ReviewCommand, ReviewRequest, ReviewWorkflow,
    change::Selection,
    model::Review,
    summary::{Summary, Verdict},
};
use crate::{
    model::Result,
    runs::Handled,
    testing::{LaunchRecord, Reply, Server, World, say},
};
use serde_json::{Value, json};
use std::fs;

const BEFORE: &str = "function place(cart) {\n  const order = save(cart);\n  publish(order);\n  return order;\n}\n";
const AFTER: &str = "function place(cart) {\n  const order = save(cart);\n  outbox.add(db, order);\n  \
                     charge(order.total * 100);\n  return order;\n}\n";

/// A repository with an uncommitted change to `orders.js`, and the agents `ann`, `bob` and `cat`, who find nothing.
fn world_with_change() -> World {
    let world = World::with_three_agents();
    write(&world, "orders.js", BEFORE);
    world.init_repository(&world.project);
    write(&world, "orders.js", AFTER);
    for agent in ["ann", "bob", "cat"] {
        script(&world, agent, &[], "confirmed");
    }
    world
}

fn write(world: &World, path: &str, text: &str) {
    let file = world.project.join(path);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

fn lost_event() -> Value {
    json!({"title": "The event is saved outside the transaction", "severity": "high", "path": "orders.js", "line": 3,
           "body": "A crash after the commit loses the outbox event.", "quote": "outbox.add(db, order);"})
}

fn overcharge() -> Value {
    json!({"title": "Customers pay a hundred times too much", "severity": "medium", "path": "orders.js", "line": 4,
           "body": "The total is in cents already.", "quote": "charge(order.total * 100);"})
}

fn reporting(findings: &[Value]) -> Reply {
    say(json!({"findings": findings, "files_read": ["orders.js"]}).to_string())
}

/// Has an agent report these findings, and give this verdict on whatever it is asked to verify.
fn script(world: &World, agent: &str, findings: &[Value], verdict: &'static str) {
    script_verifier(world, agent, findings, move |id| json!({"id": id, "verdict": verdict, "reason": "I traced it."}));
}

fn script_verifier(
    world: &World,
    agent: &str,
    findings: &[Value],
    verdict: impl Fn(&Value) -> Value + Send + Sync + 'static,
) {
    let review = reporting(findings);
    world.script_with(agent, move |launch| match to_verify(launch) {
        Some(asked) => {
            let verdicts: Vec<Value> = asked.iter().map(|finding| verdict(&finding["id"])).collect();
            say(json!({"verdicts": verdicts}).to_string())
        }
        None => review.clone(),
    });
}

fn to_verify(launch: &LaunchRecord) -> Option<Vec<Value>> {
    let line = launch.prompt.lines().find(|line| line.starts_with(r#"{"verify":"#))?;
    serde_json::from_str::<Value>(line).unwrap()["verify"].as_array().cloned()
}

fn request(world: &World, reviewers: &[&str]) -> ReviewRequest {
    ReviewRequest {
        selection: Selection { cwd: world.project.clone(), ..Selection::default() },
        reviewers: reviewers.iter().map(|name| name.to_string()).collect(),
        ..ReviewRequest::default()
    }
}

async fn start(world: &World, server: &Server, request: ReviewRequest) -> Result<Handled<ReviewWorkflow>> {
    request.start(&server.runs, world.owner()).await
}

/// Carries out a request in one life of a server.
fn review(world: &World, request: ReviewRequest) -> Review {
    world.run(async |server| server.at_rest(&start(world, server, request).await.unwrap().run).await)
}

fn command(world: &World, review: &Review, command: ReviewCommand) -> Result<Review> {
    world.run(async |server| {
        let handled = server.runs.command::<ReviewWorkflow>(&review.id, command, world.owner()).await?;
        Ok(server.at_rest(&handled.run).await)
    })
}

fn verdict(review: &Review) -> Verdict {
    Summary::of(review).verdict.unwrap()
}

/// Each finding's id, severity and agreement, in ranked order.
fn findings(review: &Review) -> Vec<String> {
    let findings = Summary::of(review).findings;
    findings.iter().map(|it| format!("{} {}: {}", it.id, it.severity(), it.agreement())).collect()
}

/// How many times each of `ann`, `bob` and `cat` has been launched.
fn launch_counts(world: &World) -> [usize; 3] {
    ["ann", "bob", "cat"].map(|agent| world.launches_of(agent).len())
}
