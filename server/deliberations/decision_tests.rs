//! What agents are given of a project's decisions and rules, in a new session and in one that goes on.

use super::{OwnerDecision, decision, model::Decision};
use crate::{
    host::git,
    jobs::model::Checkout,
    testing::{Server, World},
};
use std::fs;

async fn decide(world: &World, server: &Server, id: &str, topic: &str, text: &str) {
    let written = OwnerDecision {
        id: id.into(),
        topic: topic.into(),
        text: text.into(),
        project: git::project(&world.project).id,
        is_for_all_projects: true,
        revises: None,
    };
    decision::decide(&server.store, written).await.unwrap();
}

#[test]
fn agents_are_given_only_the_owners_decisions_in_force_and_each_change_once() {
    let world = World::new();
    world.add_agent("ash", "codex", "permission: read-only");
    let project = git::project(&world.project).id;
    world.run(async |server| {
        decide(&world, server, "1", "Queue", "Redis.").await;
        decide(&world, server, "2", "Indent", "Tabs.").await;
        decide(&world, server, "3", "Queue", "Postgres.").await;
        decide(&world, server, "4", "Logs", "JSON.").await;
        decision::withdraw(&server.store, "4".into(), project.clone()).await.unwrap();
        let owners = server.store.read(|db| db.decisions_in(None)).await.unwrap().remove(0);
        let agents = Decision { id: "5".into(), topic: "Tests".into(), ratified: false, current: true, ..owners };
        server.store.write(move |tx| tx.add_decision(&agents)).await.unwrap();

        let first = server.run_job(world.dispatch("ash", "Go.")).await;
        assert!(world.launches()[0].instructions.ends_with("first.\n\n- Queue: Postgres.\n- Indent: Tabs."));
        let go_on = async || {
            let mut dispatch = world.dispatch("ash", "More.");
            dispatch.spec.resume = first.turn().progress.session_id.clone();
            server.run_job(dispatch).await;
            world.launches().pop().unwrap().prompt
        };
        assert_eq!(go_on().await, "More.");

        decide(&world, server, "6", "Indent", "Spaces.").await;
        fs::write(world.project.join("AGENTS.md"), "Be brief.").unwrap();
        let told = go_on().await;
        assert_eq!(told.matches("This replaces any").count(), 2);
        assert!(told.contains("Be brief.") && told.contains("Spaces.") && !told.contains("Tabs."), "{told}");
        assert_eq!(go_on().await, "More.");

        let again = server.run_job(world.dispatch("ash", "Go.")).await;
        assert_eq!(again.turn().receipt.request_sha256, first.turn().receipt.request_sha256);
    });
}

#[test]
fn in_a_worktree_the_rules_are_those_of_the_users_checkout() {
    let world = World::new();
    world.add_agent("ash", "claude", "permission: read-only");
    world.init_repository(&world.project);
    fs::write(world.project.join("CLAUDE.local.md"), "Untracked.").unwrap();
    world.run(async |server| {
        let mut dispatch = world.dispatch("ash", "Go.");
        dispatch.spec.worktree = Some(Checkout::New(None));
        let worktree = server.run_job(dispatch).await.turn().receipt.cwd.clone();
        fs::write(worktree.join("CLAUDE.md"), "The agent's.").unwrap();
        let mut inside = world.dispatch("claude", "Go.");
        inside.spec.cwd = worktree;
        server.run_job(inside).await;
    });
    assert_eq!(world.launches().len(), 2);
    for launch in world.launches() {
        assert!(launch.instructions.ends_with("Untracked.") && !launch.instructions.contains("The agent's."));
    }
}
