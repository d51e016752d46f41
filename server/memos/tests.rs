//! Shows that the rail, search, Waiting for you, a page and a share link need no code for a new kind of run.

use super::*;
use crate::{
    http::Browser,
    testing::{World, say},
};
use axum::http::StatusCode;

#[test]
fn a_new_kind_of_run_appears_everywhere_and_is_driven_to_its_end() {
    let world = World::with_three_agents();
    world.script("ann", [say("Buy the walnut desks.")]);
    world.run(async |server| {
        let mut new = prepare("Office furniture", &world.project, &world.owner());
        new.run.budget.turns = Some(4);
        let memo = server.runs.start(new, world.owner()).await.unwrap().run;
        let memo = server.at_rest(&memo).await;
        assert_eq!(memo.state, RunState::Paused);

        let browser = Browser::new(&world.home, &server.store, &server.runtime, server);
        let owner = browser.owner_base();
        let link = format!("href=\"{owner}{}\"", memo.path());
        let (_, jobs_page) = browser.get(&format!("{owner}/projects/{}/jobs", memo.project)).await;
        assert!(jobs_page.contains(&link), "the rail lacks it: {jobs_page}");
        let (_, waiting) = browser.get(&format!("{owner}/projects/{}/waiting", memo.project)).await;
        assert!(waiting.contains("memo to approve"), "{waiting}");
        assert_eq!(server.store.read(|db| db.waiting()).await.unwrap().count, 1);
        let hits = server.store.search("furniture".into(), 10).await.unwrap();
        assert!(hits.iter().any(|hit| hit.kind == "memo" && hit.url == memo.path()));
        let (_, page) = browser.get(&format!("{owner}{}", memo.path())).await;
        assert!(page.contains("Buy the walnut desks.") && page.contains(">Approve</button>"), "{page}");

        let sharing = format!("{owner}/share/memo.{}", memo.id);
        browser.post(&sharing, "").await;
        let (_, sharing) = browser.get(&sharing).await;
        let shared_link = regex::Regex::new(&format!(r"http://127.0.0.1:1(/s/\w+{})", memo.path())).unwrap();
        let shared = &shared_link.captures(&sharing).expect(&sharing)[1];
        let (_, page) = browser.get(shared).await;
        assert!(page.contains("Buy the walnut desks.") && !page.contains("Approve"), "{page}");
        let approve = "command=%22Approve%22";
        assert_eq!(browser.post(&format!("{shared}/commands"), approve).await.0, StatusCode::FORBIDDEN);

        server.environments.set(memo.project.clone(), world.env.clone());
        assert_eq!(browser.post(&format!("{owner}{}/commands", memo.path()), approve).await.0, StatusCode::SEE_OTHER);
        let memo = server.at_rest(&memo).await;
        assert_eq!(memo.state, RunState::Finished, "{:?}", memo.warnings);
        let AnyWork::Child(council) = &memo.steps[1].work else { panic!("the review is no child run") };
        assert_eq!(council.config.question, "Is this right? Buy the walnut desks.");
        assert_eq!(world.launches().len(), 4);
        assert_eq!(server.store.read(|db| db.waiting()).await.unwrap().count, 0);
    });
}

#[test]
fn the_architecture_guide_shows_these_rules() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let guide = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md")).unwrap();
    let (_, rest) = guide.split_once("```rust").unwrap();
    let (example, _) = rest.split_once("```").unwrap();
    assert!(words(include_str!("mod.rs")).contains(&words(example)), "docs/architecture.md has other rules");
}
