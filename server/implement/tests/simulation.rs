//! Drives the pure rules through thousands of random histories, with no server and no git.

use super::*;
use crate::{
    implement::{
        answer::{Answer, Dispute},
        model::{Delivery, ImplementStep, MOST_LIMIT_WAITS, Message, OnLimit, Stage},
        progress,
        work::{ActionResult, AuthorTurn, Committed, Inspection, OpenFinding, ReviewResult, Work},
    },
    model::{
        Error, ErrorKind,
        check::{Check, CommandRun, CommandState},
        id::{RunId, TurnId},
        spend::Spend,
        turn::Turn,
        worktree::Worktree,
    },
    reviews::model::{FindingId, Severity},
    runs::Next,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const SEEDS: u64 = 1_500;
/// How often the owner resumes or steers one run.
const OWNER_ACTS: usize = 2;

#[test]
fn every_history_ends_within_its_limits_and_is_ready_only_on_a_checked_and_reviewed_tree() {
    let world = project();
    let request =
        ImplementRequest { authors: vec!["claude".into(), "codex".into(), "claude".into()], ..request(&world) };
    let blank = world.run(async |server| request.preview(&server.runs, &world.owner()).await.unwrap().run);
    let mut ready = 0;
    for seed in 0..SEEDS {
        let mut simulation = Simulation::new(&blank, seed);
        simulation.play();
        simulation.check_limits(seed);
        ready += usize::from(simulation.check_readiness(seed));
    }
    assert!((SEEDS as usize / 10..SEEDS as usize * 9 / 10).contains(&ready), "{ready} runs were ready");
}

struct Simulation {
    run: Implementation,
    random: StdRng,
    /// The tree that each attempt's worktree holds.
    trees: Vec<String>,
    owner_acts: usize,
}

impl Simulation {
    fn new(blank: &Implementation, seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let mut run = blank.clone();
        run.config.authors.truncate(random.random_range(1..=3));
        run.config.rounds = random.random_range(0..=4);
        run.config.on_limit = *[OnLimit::Ask, OnLimit::Wait, OnLimit::Switch].choose(&mut random).unwrap();
        run.config.delivery = Delivery { applies: random.random(), ..Delivery::default() };
        Self { trees: vec!["base".into(); run.config.authors.len()], run, random, owner_acts: 0 }
    }

    /// Does the engine's part, and ends live steps in any order.
    fn play(&mut self) {
        for _ in 0..2_000 {
            match progress::next(&self.run) {
                Next::Launch(keys, _) => {
                    for key in keys {
                        assert!(self.run.step(&key).is_none(), "{key:?} is launched twice");
                        let number = self.run.steps.len() as i64 + 1;
                        self.run.steps.push(ImplementStep { number, key, has_ended: false, work: Work::Pending });
                    }
                }
                Next::Wait | Next::Cancel(_) => {
                    let live: Vec<usize> =
                        (0..self.run.steps.len()).filter(|at| !self.run.steps[*at].has_ended).collect();
                    let at = *live.choose(&mut self.random).expect("a run waits for nothing");
                    self.run.steps[at].work = self.result_of(&self.run.steps[at].clone());
                    self.run.steps[at].has_ended = true;
                }
                Next::Pause | Next::End(_) if self.owner_acts < OWNER_ACTS && self.random.random() => {
                    self.act_as_owner()
                }
                Next::Pause => return self.run.state = RunState::Paused,
                Next::End(state) => return self.run.state = state,
            }
        }
        panic!("the run does not end");
    }

    fn act_as_owner(&mut self) {
        self.owner_acts += 1;
        self.run.data.set_aside.extend(self.run.steps.iter().map(|step| step.number));
        if self.random.random() {
            let to = vec![self.random.random_range(0..self.trees.len())];
            let after_step = self.run.steps.len() as i64;
            self.run.data.messages.push(Message { text: "More.".into(), to, heard_live: Vec::new(), after_step });
        }
    }

    fn result_of(&mut self, step: &ImplementStep) -> Work {
        let action = |result| Work::Action(Box::new(result));
        if self.random.random_bool(0.04) {
            return Work::Failed(Error::new(ErrorKind::Interrupted, "The server stopped."));
        }
        let attempt = step.key.attempt.unwrap_or(0);
        // Now and then somebody else edits the worktree.
        if self.random.random_bool(0.02) {
            self.trees[attempt] = format!("edited {}", step.number);
        }
        let held = self.trees[attempt].clone();
        match &step.key.stage {
            Stage::Write { .. } => self.author_turn(attempt),
            Stage::Inspect => action(ActionResult::Inspected(Inspection {
                files: usize::from(held != "base"),
                tree: held,
                ..Default::default()
            })),
            Stage::Check { .. } | Stage::CheckBase => {
                let states = [CommandState::Failed, CommandState::TimedOut, CommandState::NotRun];
                let state = if self.random.random_bool(0.7) {
                    CommandState::Passed
                } else {
                    *states.choose(&mut self.random).unwrap()
                };
                action(ActionResult::Checked(Box::new(Check {
                    tree: Some(held),
                    setup: None,
                    run: CommandRun { state, ..Default::default() },
                    ..Check::default()
                })))
            }
            Stage::Review { tree, .. } | Stage::Commit { tree } if *tree != held => {
                Work::Failed(Error::conflict("Changed."))
            }
            Stage::Review { reviewers, .. } => self.review(reviewers, step.number),
            Stage::Commit { tree } => {
                action(ActionResult::Committed(Committed { commit: tree.clone(), diff: String::new() }))
            }
            Stage::WaitForLimit { .. } => action(ActionResult::Waited),
            Stage::Judge { .. } => {
                let answer = *[r#"{"best": "A"}"#, r#"{"best": "B"}"#, "Both."].choose(&mut self.random).unwrap();
                Work::Judge(Box::new(Turn::example("gemini", answer)))
            }
            Stage::Apply { .. } | Stage::OpenPullRequest { .. } => action(ActionResult::Applied { files: 1 }),
        }
    }

    fn failure(&mut self) -> Option<Error> {
        let kind =
            *[ErrorKind::RateLimited, ErrorKind::RateLimited, ErrorKind::Timeout].choose(&mut self.random).unwrap();
        if self.random.random_bool(0.15) { Some(Error::new(kind, "It failed.")) } else { None }
    }

    fn author_turn(&mut self, attempt: usize) -> Work {
        if self.random.random_bool(0.8) {
            self.trees[attempt] = format!("tree {}", self.random.random_range(0..6));
        }
        let mut answer = Answer::default();
        if self.random.random_bool(0.3) {
            answer.disputes.push(Dispute { finding: FindingId::numbered(1), reason: "No.".into() });
        }
        if self.random.random_bool(0.05) {
            answer.question = Some("Which?".into());
        }
        Work::Author(Box::new(AuthorTurn {
            job: TurnId::from("0123456789abcdef".to_owned()),
            model: None,
            failure: self.failure(),
            session: None,
            answer,
            setup: None,
            worktree: Some(Worktree::default()),
            spend: Spend { turns: 1, ..Spend::default() },
            started_ms: Some(0),
            ended_ms: Some(1),
        }))
    }

    fn review(&mut self, reviewers: &[String], number: i64) -> Work {
        let failure = self.failure();
        let mut findings = Vec::new();
        for id in 1..=self.random.random_range(0..3) {
            let title = format!("Fault {id}");
            findings.push(OpenFinding {
                id: FindingId::numbered(id),
                severity: Severity::High,
                body: String::new(),
                place: None,
                is_blocking: self.random.random_bool(0.7),
                earlier_titles: if self.random.random() { vec![title.clone()] } else { Vec::new() },
                title,
            });
        }
        let is_limited = failure.as_ref().is_some_and(|error| error.kind == ErrorKind::RateLimited);
        Work::Review(Box::new(ReviewResult {
            id: RunId::from(format!("review-{number}")),
            state: RunState::Finished,
            is_conclusive: failure.is_none(),
            read_by: if self.random.random_bool(0.95) { reviewers.to_vec() } else { Vec::new() },
            failed: Vec::new(),
            has_gap: false,
            skipped: Vec::new(),
            limited: if is_limited { reviewers.to_vec() } else { Vec::new() },
            failure,
            findings,
            dismissed: Vec::new(),
            spend: Spend { turns: 1, ..Spend::default() },
            started_ms: 0,
            ended_ms: Some(1),
        }))
    }

    fn check_limits(&self, seed: u64) {
        let config = &self.run.config;
        if self.owner_acts == 0 {
            assert!(self.run.spend().turns <= config.turns_for(config.rounds + 1), "seed {seed}");
        }
        for attempt in self.run.attempts() {
            assert!(attempt.rounds_used() <= config.rounds, "seed {seed}");
            let first_tries = attempt.writes().filter(|write| !write.is_retry).count();
            assert!(first_tries <= 1 + config.rounds + self.owner_acts, "seed {seed}");
            let writes: Vec<_> = attempt.writes().collect();
            for pair in writes.windows(2).filter(|pair| pair[1].is_retry) {
                assert!(pair[0].step.work.failure().is_some(), "seed {seed}: a finished turn is repeated");
            }
            let unasked = match config.on_limit {
                OnLimit::Ask => 0,
                OnLimit::Wait => MOST_LIMIT_WAITS,
                OnLimit::Switch => config.substitutes.len(),
            };
            assert!(writes.len() - first_tries <= self.owner_acts + unasked * (1 + self.owner_acts), "seed {seed}");
        }
    }

    /// Returns whether the run is ready.
    fn check_readiness(&self, seed: u64) -> bool {
        let summary = Summary::of(&self.run);
        for step in &self.run.steps {
            if let Stage::Apply { tree } = &step.key.stage {
                self.assert_proven(step.key.attempt.unwrap(), tree, step.number, seed);
            }
        }
        for attempt in summary.attempts.iter().filter(|attempt| attempt.outcome == Some(Outcome::Ready)) {
            self.assert_proven(attempt.attempt.index, attempt.commit().unwrap(), i64::MAX, seed);
            assert!(attempt.open_findings.iter().all(|(finding, _)| !finding.is_blocking), "seed {seed}");
        }
        summary.outcome == Some(Outcome::Ready)
    }

    /// Asserts that, before the step with this number, the tree had passed a check and its last review did not block.
    fn assert_proven(&self, attempt: usize, tree: &str, before: i64, seed: u64) {
        let steps: Vec<_> = self.run.attempt(attempt).steps.into_iter().filter(|step| step.number < before).collect();
        let has_passed = |check: &Check| check.passed() && check.tree.as_deref() == Some(tree);
        assert!(steps.iter().filter_map(|step| step.work.check()).any(has_passed), "seed {seed}");
        let is_of_tree =
            |step: &&&ImplementStep| matches!(&step.key.stage, Stage::Review { tree: it, .. } if it == tree);
        let review = steps.iter().rfind(is_of_tree).and_then(|step| step.work.review());
        let is_clean = |it: &ReviewResult| it.is_conclusive && !it.read_by.is_empty() && it.blocking().next().is_none();
        assert!(review.is_some_and(is_clean), "seed {seed}");
    }
}
