//! Whole runs with random agents, checks and limits, whose server crashes at random moments.

use super::*;
use crate::{
    implement::{Limits, model::OnLimit},
    model::{ErrorKind, turn::TurnState},
};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

const SEEDS: u64 = 8;
const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_run_ends_repeats_no_finished_turn_and_is_ready_only_on_a_checked_and_reviewed_tree() {
    let outcomes: Vec<Outcome> = (0..SEEDS).map(run_with_crashes).collect();
    assert!(outcomes.contains(&Outcome::Ready) && outcomes.contains(&Outcome::NeedsAttention), "{outcomes:?}");
}

fn run_with_crashes(seed: u64) -> Outcome {
    let world = project();
    let mut random = StdRng::seed_from_u64(seed);
    let checked = Arc::new(Mutex::new(HashSet::new()));
    let reviewed = Arc::new(Mutex::new(Vec::new()));
    script_at_random(&world, seed, &checked, &reviewed);
    let on_limit = [OnLimit::Wait, OnLimit::Switch][random.random_range(0..2)];
    let limits = Limits { rounds: Some(random.random_range(0..3)), on_limit: Some(on_limit), ..Limits::default() };

    let mut run: Option<Implementation> = None;
    for lives_left in (0..4).rev() {
        // Every turn and check takes a minute, so a crash at the half minute cuts one off.
        let life = if lives_left == 0 { 10_000 * MINUTE } else { random.random_range(0..4) * MINUTE + MINUTE / 2 };
        run = Some(world.run(async |server| {
            let run = match &run {
                None => start(server, &world, ImplementRequest { limits, ..request(&world) }).await,
                Some(run) => at_rest(server, run).await,
            };
            if run.state == RunState::Interrupted {
                let resume = ImplementCommand::Resume(Resumption::default());
                server.runs.command::<ImplementWorkflow>(&run.id, resume, world.owner()).await.unwrap();
            }
            tokio::time::timeout(life, at_rest(server, &run)).await.unwrap_or(run)
        }));
    }

    let run = run.unwrap();
    assert!(matches!(run.state, RunState::Finished | RunState::Paused), "seed {seed}: {}", run.state);
    assert!(world.launches().len() <= run.budget.turns.unwrap() as usize, "seed {seed}");
    let has_finished = |turn: &crate::model::id::TurnId| {
        let stored = crate::store::Store::peek(&world.home.database(), |db| db.turn(turn.as_str()));
        stored.unwrap().state() == TurnState::Success
    };
    let finished_writes = author_turns(&world).iter().filter(|launch| has_finished(&launch.turn)).count();
    assert!(finished_writes <= 1 + run.attempt(0).rounds_used(), "seed {seed}: {}", steps(&run));
    assert!(run.attempt(0).rounds_used() <= limits.rounds.unwrap(), "seed {seed}");
    let reviewed = reviewed.lock().unwrap();
    let finished_reviews: Vec<&String> =
        reviewed.iter().filter(|(turn, _)| has_finished(turn)).map(|(_, app)| app).collect();
    assert_eq!(finished_reviews.len(), HashSet::<&&String>::from_iter(&finished_reviews).len(), "seed {seed}");
    if outcome(&run) == Outcome::Ready {
        let app = committed(&world, &run) + "\n";
        assert!(!app.contains("broken") && !app.contains("bug"), "seed {seed}: {app}");
        assert!(checked.lock().unwrap().contains(&app) && finished_reviews.contains(&&app), "seed {seed}: {app}");
    }
    outcome(&run)
}

/// Every version of the work differs from the others, so its contents stand for its tree.
fn script_at_random(
    world: &World,
    seed: u64,
    checked: &Arc<Mutex<HashSet<String>>>,
    reviewed: &Arc<Mutex<Vec<(crate::model::id::TurnId, String)>>>,
) {
    let checked = checked.clone();
    world.commands().script(move |request| {
        if request.commands != ["npm test"] {
            return CommandReply::default();
        }
        let app = app_in(&request.cwd);
        let exit_code = i32::from(app.contains("broken"));
        checked.lock().unwrap().insert(app);
        CommandReply { exit_code, duration: MINUTE, files: vec![("coverage.txt", "100%")], ..Default::default() }
    });
    let random = Arc::new(Mutex::new(StdRng::seed_from_u64(seed + 1000)));
    for vendor in ["claude", "codex", "gemini", "opencode", "kimi"] {
        let random = random.clone();
        let reviewed = reviewed.clone();
        world.script_with(vendor, move |launch| {
            let mut random = random.lock().unwrap();
            if random.random_bool(0.15) {
                return Reply::new().fail(ErrorKind::RateLimited);
            }
            if is_review(launch) {
                reviewed.lock().unwrap().push((launch.turn.clone(), app_in(&launch.receipt.cwd)));
                return review_of(launch).sleep(MINUTE);
            }
            let quality = ["broken", "bug", "fine"][random.random_range(0..3)];
            writes(&format!("{quality} {}", random.random::<u32>())).sleep(MINUTE)
        });
    }
}
