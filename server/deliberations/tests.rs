//! Whole votes, on the run engine with scripted agents.

use super::{
    Vote, VoteCommand, VotePaths, VoteRequest,
    entry::{Action, Reason, State},
    ledger::Ledger,
    policy::Choice,
};
use crate::{
    model::{ErrorKind, Result},
    runs::RunState,
    testing::{Reply, Server, World, say},
};
use serde_json::json;
use std::time::Duration;

fn ballot(option: &str) -> Reply {
    let reasoning = format!("I like {option}.");
    let ballot = json!({"decision": "vote", "option_id": option, "confidence": "high", "reasoning": reasoning});
    say(json!({"ballot": ballot}).to_string())
}

/// `ann` and `bob` must agree within two rounds.
fn request(world: &World) -> VoteRequest {
    VoteRequest {
        question: Some("Queue or outbox?".into()),
        seats: Some(vec!["ann".into(), "bob".into()]),
        options: Some(Choice::from_lines(["queue", "outbox"])),
        quorum: Some("2".into()),
        rounds: Some(2),
        max_attempts: Some(4),
        deadline: Some("30m".into()),
        paths: VotePaths { cwd: world.project.clone(), ..VotePaths::default() },
        ..VoteRequest::default()
    }
}

/// A world in which the voters disagree at first, and then both vote for the queue.
fn world_with_two_rounds() -> World {
    let world = World::with_three_agents();
    world.script("ann", [ballot("queue")]);
    world.script("bob", [ballot("outbox"), ballot("queue")]);
    world
}

async fn open(world: &World, server: &Server, request: VoteRequest) -> Vote {
    request.open(&server.runs, world.owner()).await.unwrap().run
}

async fn hold(world: &World, server: &Server, request: VoteRequest) -> Vote {
    server.at_rest(&open(world, server, request).await).await
}

/// Gives a command, and waits for all that follows from it.
async fn command(world: &World, server: &Server, vote: &Vote, action: Action) -> Result<Vote> {
    let handled = VoteCommand { action, command_id: None }.send(&server.runs, &vote.id, world.owner()).await?;
    Ok(server.at_rest(&handled.run).await)
}

#[test]
fn a_second_round_sees_the_first_and_its_quorum_decides() {
    let world = world_with_two_rounds();
    let vote = world.run(async |server| {
        let vote = hold(&world, server, request(&world)).await;
        assert!(server.store.read(|db| db.jobs(None, 100)).await.unwrap().is_empty());
        vote
    });
    assert_eq!((vote.state, vote.machine().state), (RunState::Finished, State::Decided));
    let prompts: Vec<String> = world.launches_of("ann").into_iter().map(|launch| launch.prompt).collect();
    assert!(!prompts[0].contains("I like outbox.") && prompts[1].contains("I like outbox."));
    assert!(Ledger::verify(&vote.data.ledger.export()).is_ok());
}

#[test]
fn no_more_turns_are_launched_than_the_policy_allows() {
    let world = world_with_two_rounds();
    let request = VoteRequest { max_attempts: Some(2), ..request(&world) };
    let vote = world.run(async |server| hold(&world, server, request).await);
    assert!(vote.state.has_ended() && vote.machine().decision().is_none());
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn a_vote_waits_for_approval_across_a_restart_and_its_ledger_only_grows() {
    let world = world_with_two_rounds();
    let request = VoteRequest { require_human_approval: true, ..request(&world) };
    let waiting = world.run(async |server| hold(&world, server, request).await);
    assert_eq!(waiting.state, RunState::Paused);
    world.run(async |server| {
        assert_eq!(server.at_rest(&waiting).await.data.ledger.lines(), waiting.data.ledger.lines());
        let approved = command(&world, server, &waiting, Action::Approve).await.unwrap();
        assert_eq!((approved.state, approved.machine().reason), (RunState::Finished, Some(Reason::HumanApproved)));
        assert!(approved.data.ledger.lines().starts_with(&waiting.data.ledger.lines()));
        let again = command(&world, server, &waiting, Action::Approve).await.unwrap();
        assert_eq!(again.data.ledger.lines(), approved.data.ledger.lines());
        assert_eq!(command(&world, server, &waiting, Action::Deny).await.err().unwrap().kind, ErrorKind::Conflict);
    });
}

#[test]
fn a_cancel_is_in_the_ledger_and_stops_the_voters() {
    let world = World::with_three_agents();
    world.script("bob", [Reply::new().hang()]);
    world.run(async |server| {
        let vote = open(&world, server, request(&world)).await;
        server.quiesce().await;
        server.runs.cancel(&vote.id, None).await.unwrap();
        let vote = server.at_rest(&vote).await;
        assert_eq!((vote.state, vote.machine().state), (RunState::Cancelled, State::Cancelled));
        assert!(vote.turns().all(|turn| turn.ending.is_some()));
    });
}

#[test]
fn a_deadline_that_passes_while_the_machine_sleeps_ends_the_vote() {
    let world = World::with_three_agents();
    world.script("bob", [Reply::new().hang()]);
    world.run(async |server| {
        let vote = open(&world, server, request(&world)).await;
        server.quiesce().await;
        world.suspend(Duration::from_secs(3600));
        let vote = server.at_rest(&vote).await;
        assert_eq!((vote.state, vote.machine().state), (RunState::TimedOut, State::TimedOut));
    });
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn a_silent_voter_is_stopped_in_time_for_the_count_even_if_it_had_to_queue() {
    for live_turns in [3, 1] {
        let world = World::with_three_agents();
        world.configure(&format!("max_live_turns = {live_turns}"));
        for agent in ["ann", "bob"] {
            world.script(agent, [ballot("queue").sleep(Duration::from_secs(300))]);
        }
        world.script("cat", [Reply::new().hang()]);
        let seats = Some(vec!["ann".into(), "bob".into(), "cat".into()]);
        let request = VoteRequest { seats, rounds: Some(1), ..request(&world) };
        let vote = world.run(async |server| hold(&world, server, request).await);
        assert_eq!(vote.machine().state, State::Decided, "{live_turns}");
        assert_eq!(vote.absent().map(|(_, error)| error.kind).collect::<Vec<_>>(), [ErrorKind::Timeout]);
        assert_eq!(world.launches().len(), 3);
    }
}

#[test]
fn after_a_crash_the_deadline_still_holds_and_a_late_retry_calls_nobody() {
    let world = World::with_three_agents();
    world.script("bob", [Reply::new().hang()]);
    let vote = world.run(async |server| {
        let vote = open(&world, server, request(&world)).await;
        server.quiesce().await;
        vote
    });
    world.suspend(Duration::from_secs(3600));
    world.run(async |server| {
        let vote = command(&world, server, &vote, Action::RetryIndeterminate).await.unwrap();
        assert_eq!(vote.machine().state, State::TimedOut);
    });
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn a_turn_that_a_crash_cut_off_is_repeated_only_when_the_owner_says_so() {
    let world = World::with_three_agents();
    world.script("ann", [ballot("queue")]);
    world.script("bob", [Reply::new().hang(), ballot("queue")]);
    let vote = world.run(async |server| {
        let vote = open(&world, server, request(&world)).await;
        server.quiesce().await;
        vote
    });
    world.run(async |server| {
        assert_eq!(server.at_rest(&vote).await.state, RunState::Paused);
        assert!(command(&world, server, &vote, Action::Resume).await.is_err());
        assert_eq!(world.launches().len(), 2);
        let vote = command(&world, server, &vote, Action::RetryIndeterminate).await.unwrap();
        assert_eq!(vote.machine().state, State::Decided);
    });
    assert_eq!(world.agents_launched()[2..], ["bob"]);
}

#[test]
fn a_round_whose_turns_cannot_be_stored_leaves_no_attempt_in_the_ledger() {
    let world = world_with_two_rounds();
    world.run(async |server| {
        let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON steps WHEN new.number = 4
                      BEGIN SELECT RAISE(ABORT, 'refused'); END";
        server.store.write(move |tx| tx.run(refuse, [])).await.unwrap();
        let vote = hold(&world, server, request(&world)).await;
        assert_eq!((vote.state, vote.machine().attempts.len(), vote.steps.len()), (RunState::Paused, 2, 2));
        assert_eq!(world.launches().len(), 2);

        server.store.write(|tx| tx.run("DROP TRIGGER refuse", [])).await.unwrap();
        assert_eq!(command(&world, server, &vote, Action::Resume).await.unwrap().machine().state, State::Decided);
    });
}

#[test]
fn a_voter_that_is_redefined_between_rounds_ends_the_vote() {
    let world = World::with_three_agents();
    world.script("ann", [ballot("queue")]);
    world.script("bob", [ballot("outbox").sleep(Duration::from_secs(5))]);
    world.run(async |server| {
        let vote = open(&world, server, request(&world)).await;
        server.quiesce().await;
        world.add_agent("ann", "claude", "model: another");
        assert_eq!(server.at_rest(&vote).await.machine().reason, Some(Reason::SnapshotDrift));
    });
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn a_command_id_stands_for_one_vote_under_one_policy() {
    let world = world_with_two_rounds();
    let request = VoteRequest { request_key: Some("once".into()), ..request(&world) };
    world.run(async |server| {
        let first = hold(&world, server, request.clone()).await;
        assert_eq!(open(&world, server, request.clone()).await.id, first.id);
        let other = VoteRequest { rounds: Some(1), ..request }.open(&server.runs, world.owner()).await;
        assert_eq!(other.err().unwrap().kind, ErrorKind::Conflict);
    });
    assert_eq!(world.launches().len(), 4);
}

#[test]
fn recovering_a_vote_writes_its_files_again_and_changes_nothing_else() {
    let world = world_with_two_rounds();
    let out = world.path("out.json");
    world.run(async |server| {
        let mut request = request(&world);
        request.paths.out = Some(out.clone());
        let vote = hold(&world, server, request).await;
        std::fs::remove_dir_all(&vote.config.run_dir).unwrap();
        std::fs::remove_file(&out).unwrap();
        let recovered: Vote = server.runs.refresh(&vote.id).await.unwrap();
        assert_eq!(recovered.revision, vote.revision);
        assert!(out.exists() && vote.config.run_dir.join("ledger.jsonl").exists());
    });
}
