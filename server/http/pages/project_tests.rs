//! A project's first page, requested in process.

use crate::{
    councils::{CouncilRequest, model::CouncilConfig},
    host::git,
    http::Browser,
    model::ErrorKind,
    rooms::Opening,
    testing::{Reply, Server, World, say},
};
use axum::http::StatusCode;
use std::{fs, time::Duration};

/// Opens the world's project, and returns a browser with the path of that project's page.
async fn open_project(world: &World, server: &Server) -> (Browser, String) {
    let project = git::project(&world.project);
    let browser = Browser::new(&world.home, &server.store, &server.runtime, server);
    let path = format!("{}/projects/{}", browser.owner_base(), project.id);
    server.environments.set(project.id.clone(), world.env.clone());
    server.store.write(move |tx| tx.open_project(&project)).await.unwrap();
    (browser, path)
}

#[test]
fn the_page_is_bounded_and_the_history_has_every_room() {
    let world = World::new();
    world.run(async |server| {
        let (browser, path) = open_project(&world, server).await;
        for number in 0..60 {
            let opening =
                Opening { title: Some(format!("Room {number}")), cwd: world.project.clone(), ..Opening::default() };
            server.rooms.open(opening, &world.owner()).await.unwrap();
            server.quiesce().await;
        }
        let rows = |page: &str| page.matches("<li id=\"row-").count();
        let (_, page) = browser.get(&path).await;
        assert_eq!((rows(&page), page.matches("/rooms/").count()), (8, 8 + 30));
        assert!(page.contains(">Room 59<") && !page.contains(">Room 0<"), "{page}");
        let (_, latest) = browser.get(&format!("{path}/history")).await;
        let (_, older) = browser.get(&format!("{path}/history?page=1")).await;
        assert_eq!((rows(&latest), rows(&older)), (50, 10));
        assert!(latest.contains(">Older<") && older.contains(">Room 0<") && !older.contains(">Older<"));
    });
}

#[test]
fn the_checkout_is_measured_as_a_review_would_see_it() {
    let world = World::new();
    world.init_repository(&world.project);
    world.run(async |server| {
        let (browser, path) = open_project(&world, server).await;
        let facts = async || browser.get(&format!("{path}/checkout")).await.1;
        assert!(facts().await.contains("data-unchanged"));

        world.git(&world.project, &["switch", "--quiet", "--create", "topic"]);
        fs::write(world.project.join("README.md"), "One.\nTwo.\n").unwrap();
        world.git(&world.project, &["commit", "--quiet", "--all", "--message=Edit"]);
        fs::write(world.project.join("untracked.txt"), "Three.\n").unwrap();
        let facts = facts().await;
        for expected in [">topic<", "1 commit ahead of main · 1 uncommitted file", ">+3<", ">−1<"] {
            assert!(facts.contains(expected), "{expected}: {facts}");
        }
    });
}

#[test]
fn a_first_question_asks_only_those_ticked_and_a_refused_one_leaves_no_room() {
    let world = World::with_three_agents();
    world.run(async |server| {
        let (browser, path) = open_project(&world, server).await;
        let rooms = format!("{path}/rooms");
        for refused in ["message=Why%3F", "message=+&agent=ann", "message=%40anm+why%3F&agent=ann"] {
            assert_eq!(browser.post(&rooms, refused).await.0, StatusCode::BAD_REQUEST, "{refused}");
        }
        assert_eq!(browser.post(&rooms, "message=Why%3F&agent=ann&agent=bob").await.0, StatusCode::SEE_OTHER);
        server.quiesce().await;
        let mut asked = world.agents_launched();
        asked.sort();
        assert_eq!(asked, ["ann", "bob"]);
        let stored = server.store.read(|db| db.rooms(None, 10)).await.unwrap();
        assert_eq!(Vec::from_iter(stored.iter().map(|room| room.title.as_str())), ["Why?"]);
        assert!(browser.get(&path).await.1.contains("2 answers"));
    });
}

#[test]
fn no_default_falls_on_a_vendor_that_is_at_its_limit() {
    let world = World::with_three_agents();
    world.script("ann", [Reply::new().fail(ErrorKind::RateLimited)]);
    world.script("claude", [say("Back again.")]);
    world.run(async |server| {
        let (browser, path) = open_project(&world, server).await;
        let offers_architect = async || browser.get(&path).await.1.contains("<option value=\"architect\" selected>");
        assert!(offers_architect().await);

        server.run_job(world.dispatch("ann", "Hello.")).await;
        let (_, page) = browser.get(&path).await;
        assert!(page.contains(">architect · claude · limit reached<") && !page.contains("value=\"claude\" checked"));
        assert!(!offers_architect().await);
        let members = vec!["ann".into(), "bob".into()];
        let config = CouncilConfig {
            question: "Which?".into(),
            cwd: world.project.clone(),
            members,
            ..CouncilConfig::default()
        };
        let request = CouncilRequest { config, ..CouncilRequest::default() };
        let council = request.convene(&server.runs, world.owner()).await.unwrap().run;
        assert_eq!(server.at_rest(&council).await.data.chair, "bob");

        // A limit ends with a turn that succeeds, or else after an hour.
        server.run_job(world.dispatch("claude", "Hello.")).await;
        assert!(offers_architect().await);
        server.run_job(world.dispatch("ann", "Hello again.")).await;
        assert!(!offers_architect().await);
        world.suspend(Duration::from_secs(3601));
        assert!(offers_architect().await);
    });
}
