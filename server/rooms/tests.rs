//! The rules of a room's driver, with scripted agents: queues, replies between agents, their cap, and recovery.

use super::{
    Asked, Format, OnDrift, Opening, Question, Until,
    model::{Message, Room},
    reply_queue::Relay,
};
use crate::{
    http::Browser,
    model::{ErrorKind, Tier, budget::Budget, turn::TurnState},
    testing::{Reply, Server, World, say},
};
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);

fn world() -> World {
    let world = World::new();
    for name in ["ash", "birch", "cedar"] {
        world.add_agent(name, "claude", "permission: safe-edit");
    }
    world
}

/// A room with ash and birch in it, which is opened again if it exists.
struct TestRoom<'a> {
    world: &'a World,
    server: &'a Server,
    room: Room,
}

impl<'a> TestRoom<'a> {
    async fn open(world: &'a World, server: &'a Server) -> Self {
        let participants = vec!["ash".into(), "birch".into()];
        let opening =
            Opening { name: Some("talk".into()), cwd: world.project.clone(), participants, ..Opening::default() };
        let room = server.rooms.open(opening, &world.owner()).await.unwrap().room;
        Self { world, server, room }
    }

    async fn send(&self, question: Question) -> Asked {
        self.server.rooms.ask(self.room.clone(), question, &self.world.owner()).await.unwrap()
    }

    /// Returns the number of the question.
    async fn ask(&self, text: &str) -> i64 {
        match self.send(Question { text: text.into(), ..Question::default() }).await {
            Asked::Queued { message, .. } => message.number,
            Asked::Forked(fork) => panic!("the room was forked: {}", fork.reason),
        }
    }

    /// Waits until nobody is answering or due, and returns the answers that message `number` led to.
    async fn answers(&self, number: i64) -> Vec<Message> {
        self.server.rooms.wait(self.room.clone(), number, Until::Quiet).await.unwrap()
    }

    async fn ask_and_wait(&self, text: &str) -> Vec<Message> {
        self.answers(self.ask(text).await).await
    }

    async fn go_on(&self) {
        self.server.rooms.go_on(self.room.clone(), &self.world.owner()).await.unwrap();
        self.answers(1).await;
    }

    async fn page(&self) -> String {
        let Self { world, server, room } = self;
        let browser = Browser::new(&world.home, &server.store, &server.runtime, server);
        browser.get(&format!("{}/rooms/{}", browser.owner_base(), room.id)).await.1
    }

    async fn relay(&self) -> Relay {
        let id = self.room.id.clone();
        self.server.store.read(move |db| db.relay(&id)).await.unwrap()
    }
}

/// The agent of each launch so far, separated by spaces.
fn speakers(world: &World) -> String {
    world.launches().into_iter().map(|launch| launch.receipt.agent).collect::<Vec<_>>().join(" ")
}

fn states(answers: &[Message]) -> Vec<TurnState> {
    answers.iter().filter_map(Message::turn).map(|turn| turn.state()).collect()
}

#[test]
fn one_agent_answers_in_order_while_another_answers_at_once() {
    let world = world();
    world.script("ash", [say("First answer.").sleep(MINUTE), say("Second answer.")]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        room.ask("@ash One?").await;
        let second = room.ask("@ash Two?").await;
        room.ask("@birch Three?").await;
        tokio::time::sleep(MINUTE / 2).await;
        assert_eq!(world.launches_of("ash").len(), 1);
        assert_eq!(world.launches_of("birch").len(), 1);
        assert_eq!(room.answers(second).await[0].text(), "Second answer.");
    });
    let [first, second] = &world.launches_of("ash")[..] else { panic!("{}", speakers(&world)) };
    assert!(!first.prompt.contains("Two?"), "a question that has its own turn is held back: {}", first.prompt);
    assert!(second.prompt.ends_with("Two?") && second.prompt.contains("Three?"), "{}", second.prompt);
}

#[test]
fn cancelling_a_queued_answer_does_not_let_the_next_one_jump_the_queue() {
    let world = world();
    world.script("ash", [say("Slow.").sleep(MINUTE), say("Quick.")]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        room.ask("@ash One?").await;
        let second = room.ask("@ash Two?").await;
        let third = room.ask("@ash Three?").await;
        server.rooms.cancel(room.room.clone(), |answer| answer.number == second + 1, None).await.unwrap();
        tokio::time::sleep(MINUTE / 2).await;
        assert_eq!(speakers(&world), "ash");
        assert_eq!(states(&room.answers(third).await), [TurnState::Success]);
        assert_eq!(states(&room.answers(second).await), [TurnState::Cancelled]);
    });
    assert_eq!(speakers(&world), "ash ash");
}

#[test]
fn a_question_that_is_sent_twice_is_paid_for_once() {
    let world = world();
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        for _ in 0..2 {
            room.send(Question { text: "@ash Why?".into(), message_id: Some("key".into()), ..Question::default() })
                .await;
            room.answers(1).await;
        }
    });
    assert_eq!(speakers(&world), "ash");
}

#[test]
fn agents_answer_each_other_up_to_the_cap_and_then_wait_for_a_person() {
    let world = world();
    world.script("ash", [say("What do you think, @birch?")]);
    world.script("birch", [say("And you, @ash?")]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        server.rooms.amend(room.room.id.clone(), None, Some(2), &world.owner()).await.unwrap();
        room.ask_and_wait("@ash Begin.").await;
        assert_eq!(speakers(&world), "ash birch ash");
        assert!(room.relay().await.hold().unwrap().contains("cap"));
        room.go_on().await;
        assert_eq!(speakers(&world), "ash birch ash birch ash");
    });
}

#[test]
fn a_mention_from_a_lower_tier_waits_for_a_person() {
    let world = world();
    world.script("ash", [say("@birch Rewrite it all.")]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        server.rooms.add(room.room.clone(), "birch".into(), Some(Tier::SafeEdit), &world.owner()).await.unwrap();
        room.ask_and_wait("@ash Begin.").await;
        assert_eq!(speakers(&world), "ash");
        room.go_on().await;
        assert_eq!(speakers(&world), "ash birch");
    });
}

#[test]
fn a_mention_asks_nobody_outside_the_room_or_after_a_failure() {
    let world = world();
    world.script("ash", [say("@cedar and @ash?"), say("@birch?").fail(ErrorKind::ProviderError)]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        room.ask_and_wait("@ash One?").await;
        room.ask_and_wait("@ash Two?").await;
        assert_eq!(room.relay().await.queue, []);
    });
    assert_eq!(speakers(&world), "ash ash");
}

#[test]
fn a_failure_pauses_a_debate_until_a_person_goes_on() {
    let world = world();
    world.script("birch", [Reply::new().fail(ErrorKind::ProviderError), say("Against.")]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        let text = "@ash @birch Tabs are better.".into();
        room.send(Question { text, format: Some(Format::Debate), ..Question::default() }).await;
        room.answers(1).await;
        assert_eq!(speakers(&world), "ash birch");
        assert!(room.page().await.contains("Continue · 2 turns"));
        room.go_on().await;
        assert_eq!(speakers(&world), "ash birch ash birch");
    });
}

#[test]
fn a_rooms_budget_stops_replies_between_agents() {
    let world = world();
    world.script("ash", [say("@birch?")]);
    world.script("birch", [say("@ash?")]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        let id = room.room.id.clone();
        server.store.write(move |tx| tx.set_budget(Some(&id), Budget { turns: Some(2), usd: None })).await.unwrap();
        let answers = room.ask_and_wait("@ash Begin.").await;
        let refusal = answers.last().unwrap().turn().unwrap().failure().unwrap();
        assert_eq!(refusal.kind, ErrorKind::BudgetExceeded);
    });
    assert_eq!(speakers(&world), "ash birch");
}

#[test]
fn an_agent_that_has_changed_forks_the_room_and_is_not_called() {
    let world = world();
    world.script("ash", [say("Yes.").report(|progress| progress.session_id = Some("session".into()))]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        room.ask_and_wait("@ash One?").await;
        world.add_agent("ash", "claude", "model: opus");
        let asked = room.send(Question { text: "@ash Two?".into(), ..Question::default() }).await;
        assert!(matches!(asked, Asked::Forked(fork) if fork.prompt_preserved && fork.reason.contains("model changed")));
    });
    assert_eq!(speakers(&world), "ash");
}

#[test]
fn an_agent_that_has_changed_can_go_on_in_the_same_room_in_a_fresh_session() {
    let world = world();
    world.script("ash", [say("Yes.").report(|progress| progress.session_id = Some("session".into()))]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        room.ask_and_wait("@ash One?").await;
        world.add_agent("ash", "claude", "permission: safe-edit\nmodel: opus");
        let question = Question { text: "@ash Two?".into(), on_drift: OnDrift::GoOn, ..Question::default() };
        let Asked::Queued { message, .. } = room.send(question).await else { panic!("the room was forked") };
        room.answers(message.number).await;
        assert!(room.page().await.contains("model changed from the default to opus, so it goes on in a fresh session"));

        server.rooms.add(room.room.clone(), "ash".into(), Some(Tier::SafeEdit), &world.owner()).await.unwrap();
        room.ask_and_wait("@ash Three?").await;
    });
    let [_, second, third] = &world.launches_of("ash")[..] else { panic!("{}", speakers(&world)) };
    assert_eq!((second.receipt.model.as_deref(), third.receipt.tier), (Some("opus"), Tier::SafeEdit));
    assert!(second.prompt.contains("One?") && third.prompt.contains("One?"), "each is given the transcript");
}

#[test]
fn a_failed_answer_offers_a_retry_until_it_has_been_dealt_with() {
    let world = world();
    for agent in ["ash", "birch"] {
        world.script(agent, [Reply::new().fail(ErrorKind::ProviderError), say("Yes.").sleep(MINUTE)]);
    }
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        let offers = async || room.page().await.matches(">Ask again<").count();
        let failed = room.ask_and_wait("@all One?").await;
        assert_eq!(offers().await, 2);
        server.rooms.retry(room.room.clone(), failed[0].number, false, OnDrift::Fork, &world.owner()).await.unwrap();
        assert_eq!(offers().await, 1);
        room.answers(1).await;
        assert_eq!(offers().await, 1);
        server.rooms.remove(room.room.clone(), "birch".into()).await.unwrap();
        assert_eq!(offers().await, 0);
    });
}

#[test]
fn an_answer_says_which_text_file_went_only_as_a_path() {
    let world = world();
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        let mut text = "@ash Why?".to_owned();
        for (name, bytes) in
            [("long.log", vec![b'a'; 200 << 10]), ("short.txt", b"a".into()), ("a.png", b"\x89PNG".into())]
        {
            text += "\n";
            text += &server.rooms.attach(room.room.clone(), name.into(), bytes, world.env.clone()).await.unwrap();
        }
        room.ask_and_wait(&text).await;
        let page = room.page().await;
        assert!(page.contains("<code>long.log</code> did not fit in the prompt"));
        assert_eq!(page.matches("given only the path").count(), 1);
    });
}

#[test]
fn after_a_crash_the_cut_off_answer_is_posted_and_nothing_runs_until_a_person_goes_on() {
    let world = world();
    world.script("ash", [say("Half of it").hang()]);
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        let text = "@ash @birch In turn.".into();
        room.send(Question { text, format: Some(Format::RoundRobin), ..Question::default() }).await;
        tokio::time::sleep(MINUTE).await;
    });
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await;
        let answers = room.answers(1).await;
        assert_eq!(states(&answers), [TurnState::Interrupted]);
        assert_eq!(answers[0].text(), "Half of it");
        tokio::time::sleep(MINUTE).await;
        assert_eq!(speakers(&world), "ash");
        room.go_on().await;
        assert_eq!(speakers(&world), "ash birch");
    });
}

#[test]
fn a_message_that_would_not_fit_a_command_line_with_its_tags_is_refused_when_it_is_asked() {
    let world = world();
    world.add_agent("dogwood", "kimi", "transport: subprocess");
    world.run(async |server| {
        let room = TestRoom::open(&world, server).await.room;
        let ask = async |bytes: usize| {
            let question = Question { text: "x".repeat(bytes), to: vec!["dogwood".into()], ..Question::default() };
            server.rooms.ask(room.clone(), question, &world.owner()).await.err().map(|error| error.kind)
        };
        assert_eq!(ask(119 << 10).await, Some(ErrorKind::PromptTooLarge));
        assert_eq!(ask(110 << 10).await, None);
    });
}
