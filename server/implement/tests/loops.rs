//! The loop of one attempt, and each way in which it ends.

use super::*;
use crate::{
    implement::{Limits, model::Delivery},
    model::ErrorKind,
    reviews::{ReviewCommand, ReviewWorkflow},
};
use std::time::Duration;

#[test]
fn a_failed_check_and_a_finding_are_fixed_in_one_session_and_the_result_is_committed() {
    let world = project();
    script(&world, "claude", [writes("broken"), writes("a bug"), writes("fine")]);
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        assert_eq!(steps(&run), "setup implement check! check_base fix check review! fix check review commit");
        assert_eq!(Summary::of(&run).headline(), "Ready on branch agents/retry-failed-webhooks");
        assert_eq!(committed(&world, &run), "fine");
        assert_eq!(world.git(&world.project, &["status", "--porcelain"]), "");

        let turns = author_turns(&world);
        assert!(turns[1].prompt.contains("expected 5 calls, got 6") && turns[2].prompt.contains(BUG));
        assert_eq!(turns[2].receipt.resumes, Some(format!("session-{}", turns[0].turn)));
        assert_eq!(turns[0].receipt.timeout_ms, 3_600_000);
        let reviews = review_turns(&world);
        assert_eq!(Vec::from_iter(reviews.iter().map(|turn| &*turn.receipt.agent)), ["codex", "codex"]);
        assert!(reviews[1].prompt.contains(BUG) && reviews[1].prompt.contains("-a bug\n+fine"));
    });
}

#[test]
fn each_loop_that_leads_nowhere_ends_with_its_reason_and_keeps_the_work() {
    let cases = [
        (vec![say("Nothing to do.")], 1, "The author changed no file."),
        (vec![writes("broken")], 2, "A fix changed nothing"),
        (vec![writes("a bug")], 2, "A fix changed nothing"),
        (vec![writes("a bug"), writes("broken"), writes("a bug")], 3, "A fix went back"),
        ((1..9).map(|n| writes(&format!("broken {n}"))).collect(), 4, "The check still fails after 3 fix rounds."),
        ((1..9).map(|n| writes(&format!("bug {n}"))).collect(), 4, "The review still has 1 blocking finding"),
        (vec![writes("fine").write_file(".agents/convene.toml", "check = 'true'")], 1, "The change edits the check"),
        (vec![say("STATUS: PARTIAL\nSUMMARY: Half.").write_file("app.txt", "half")], 1, "The author says that"),
    ];
    for (index, (replies, turns, reason)) in cases.into_iter().enumerate() {
        let world = project();
        script(&world, "claude", replies);
        world.run(async |server| {
            let delivery = Delivery { applies: true, ..Delivery::default() };
            let run = implement(server, &world, ImplementRequest { delivery, ..request(&world) }).await;
            let summary = Summary::of(&run);
            assert!(summary.reason.starts_with(reason), "{}", summary.reason);
            assert_eq!((outcome(&run), author_turns(&world).len()), (Outcome::NeedsAttention, turns), "{reason}");
            assert_eq!(summary.chosen().commit().is_some(), index > 0, "{reason}");
            assert_eq!(app_in(&world.project), "old\n");
        });
    }
}

#[test]
fn a_check_that_fails_on_the_base_too_gets_one_round() {
    let world = project();
    world.commands().script(|request| {
        if request.commands == ["npm test"] { CommandReply::failing("down") } else { Default::default() }
    });
    script(&world, "claude", [writes("one"), writes("two"), writes("three")]);
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        assert_eq!(steps(&run), "setup implement check! check_base! fix check! commit");
        assert_eq!((outcome(&run), flags(&run)), (Outcome::NeedsAttention, vec![FlagKind::FailsOnBase]));
        assert!(author_turns(&world)[1].prompt.contains("also fails without your change"));
        assert_eq!(world.git(&world.project, &["worktree", "list"]).lines().count(), 2);
    });
}

#[test]
fn an_edit_to_an_existing_test_is_flagged_and_the_reviewer_is_told() {
    let world = project();
    script(&world, "claude", [writes("fine").write_file("app.test.js", "expect(6)\n").write_file("new.test.js", "a")]);
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        let summary = Summary::of(&run);
        assert_eq!(
            (outcome(&run), &*summary.chosen().flags[0].files),
            (Outcome::Ready, &["app.test.js".to_owned()][..])
        );
        assert_eq!(summary.chosen().attempt.latest_inspection().unwrap().test_edits, ["-expect(5)", "+expect(6)"]);
        assert!(review_turns(&world)[0].prompt.contains("edits these existing tests"));
    });
}

#[test]
fn a_project_without_a_check_is_refused_unless_the_owner_goes_without() {
    let mut world = project();
    world.configure_project("");
    fs::write(world.project.join("package.json"), r#"{"scripts": {"test": "jest"}}"#).unwrap();
    world.run(async |server| {
        let refusal = request(&world).start(&server.runs, world.owner()).await.err().unwrap();
        assert_eq!(refusal.kind, ErrorKind::CheckMissing);
        assert!(refusal.hints[0].contains("`npm test`") && world.launches().is_empty());

        let run = implement(server, &world, ImplementRequest { skips_check: true, ..request(&world) }).await;
        assert_eq!((&*Summary::of(&run).label(), flags(&run)), ("Ready (not checked)", vec![FlagKind::NotChecked]));
        assert_eq!(steps(&run), "implement review commit");
    });
}

#[test]
fn with_one_vendor_a_fresh_session_reviews() {
    let world = project();
    for vendor in ["codex", "gemini", "opencode", "kimi"] {
        fs::remove_file(world.path("bin").join(vendor)).unwrap();
    }
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        assert_eq!((outcome(&run), flags(&run)), (Outcome::Ready, vec![FlagKind::ReviewedBySameVendor]));
        assert_eq!(review_turns(&world)[0].receipt.resumes, None);
    });
}

#[test]
fn a_dispute_gets_one_ruling_and_what_is_upheld_goes_to_the_owner() {
    for is_upheld in [false, true] {
        let world = project();
        script(&world, "claude", [writes("a bug"), say("DISPUTE f1: The gateway never sends a 400.\nSTATUS: DONE")]);
        world.script_with("codex", move |launch| match launch.prompt.contains("The gateway never sends") {
            true if !is_upheld => say(r#"{"findings": [], "files_read": ["app.txt"]}"#),
            _ => review_of(launch),
        });
        world.run(async |server| {
            let mut run = implement(server, &world, request(&world)).await;
            assert_eq!((author_turns(&world).len(), review_turns(&world).len()), (2, 2));
            if is_upheld {
                let summary = Summary::of(&run);
                assert_eq!(summary.outcome, Some(Outcome::NeedsAttention));
                assert_eq!(summary.chosen().open_findings[0].1, Some("The gateway never sends a 400."));
                let review = summary.chosen().attempt.latest_review().unwrap().id.clone();
                let dismissal = ReviewCommand::Dismiss { finding: "f1".into(), reason: "True.".into() };
                server.runs.command::<ReviewWorkflow>(&review, dismissal, world.owner()).await.unwrap();
                run = resume(server, &world, &run).await;
            }
            assert_eq!((outcome(&run), world.launches().len()), (Outcome::Ready, 4));

            let summary = Summary::of(&run);
            let last_review = summary.chosen().lines.iter().rfind(|line| line.review_id.is_some()).unwrap();
            assert_eq!(last_review.summary, if is_upheld { "1 dismissed" } else { "clean" });
            assert_eq!(last_review.details.contains(&format!("Dismissed: {BUG}")), is_upheld);
            let description = run.attempt(0).pull_request_text(&world.env).description;
            for words in ["The owner dismissed 1 finding:", "(dismissed: True.)"] {
                assert_eq!(description.contains(words), is_upheld, "{description}");
            }
        });
    }
}

#[test]
fn a_question_waits_for_the_owner_and_the_answer_reaches_author_and_reviewer() {
    let world = project();
    script(&world, "claude", [say("STATUS: BLOCKED\nQUESTION: How many tries?"), writes("fine")]);
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        assert_eq!((run.state, &*Summary::of(&run).reason), (RunState::Paused, "claude asks: How many tries?"));
        assert_eq!(server.store.read(|db| db.waiting()).await.unwrap().count, 1);
        let run = command(server, &world, &run, steering("Five.")).await;
        assert_eq!(outcome(&run), Outcome::Ready);
        assert_eq!(author_turns(&world)[1].prompt, "The owner says: Five.");
        assert!(review_turns(&world)[0].prompt.contains("The owner added: Five."));
    });
}

#[test]
fn steering_reaches_a_live_turn_and_later_has_the_work_checked_and_reviewed_again() {
    let world = project();
    script(&world, "claude", [writes("fine").sleep(Duration::from_secs(60)), writes("finer")]);
    world.run(async |server| {
        let run = start(server, &world, request(&world)).await;
        world.wait_for_launches(1).await;
        let run = command(server, &world, &run, steering("Use jitter.")).await;
        assert_eq!(steps(&run), "setup implement check review commit");
        assert_eq!(author_turns(&world)[0].steering, ["Use jitter."]);

        let run = command(server, &world, &run, steering("And log it.")).await;
        assert_eq!(steps(&run), "setup implement check review commit steer check review commit");
        assert_eq!((outcome(&run), &*committed(&world, &run)), (Outcome::Ready, "finer"));
    });
}

#[test]
fn a_resume_takes_one_more_round_and_reads_the_owners_own_edits() {
    let world = project();
    script(&world, "claude", [writes("broken"), writes("broken still"), writes("fine")]);
    world.run(async |server| {
        let limits = Limits { rounds: Some(0), ..Limits::default() };
        let run = implement(server, &world, ImplementRequest { limits, ..request(&world) }).await;
        let run = resume(server, &world, &run).await;
        assert_eq!((outcome(&run), author_turns(&world).len()), (Outcome::NeedsAttention, 2));

        fs::write(run.attempt(0).worktree().unwrap().path.join("app.txt"), "mine\n").unwrap();
        let run = resume(server, &world, &run).await;
        assert_eq!((outcome(&run), &*committed(&world, &run), author_turns(&world).len()), (Outcome::Ready, "mine", 2));
    });
}

#[test]
fn files_that_change_behind_the_runs_back_are_not_ready() {
    let world = project();
    let worktrees = world.home.path().join("worktrees");
    world.script_with("codex", move |launch| {
        let project = fs::read_dir(&worktrees).unwrap().next().unwrap().unwrap().path();
        fs::write(project.join("retry-failed-webhooks/app.txt"), "broken\n").unwrap();
        review_of(launch)
    });
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        assert_eq!((outcome(&run), Summary::of(&run).chosen().commit()), (Outcome::NeedsAttention, None));
    });
}

#[test]
fn ready_work_is_applied_if_that_was_asked_and_a_conflict_needs_attention() {
    for (own_edit, expected, file) in
        [(None, Outcome::Ready, "fine\n"), (Some("mine\n"), Outcome::NeedsAttention, "mine\n")]
    {
        let world = project();
        if let Some(contents) = own_edit {
            fs::write(world.project.join("app.txt"), contents).unwrap();
        }
        world.run(async |server| {
            let delivery = Delivery { applies: true, ..Delivery::default() };
            let branch = Some("feature/retries".to_owned());
            let run = implement(server, &world, ImplementRequest { delivery, branch, ..request(&world) }).await;
            assert_eq!((outcome(&run), &*app_in(&world.project)), (expected, file));
            assert_eq!(world.git(&world.project, &["show", "feature/retries:app.txt"]), "fine");
        });
    }
}

#[test]
fn an_author_who_is_steered_is_told_what_is_still_wrong() {
    for (first, fault) in [("broken", "expected 5 calls, got 6"), ("a bug", BUG)] {
        let world = project();
        script(&world, "claude", [writes(first), writes("fine")]);
        world.run(async |server| {
            let limits = Limits { rounds: Some(0), ..Limits::default() };
            let run = implement(server, &world, ImplementRequest { limits, ..request(&world) }).await;
            command(server, &world, &run, steering("Fix that with a counter.")).await;
            let prompt = &author_turns(&world)[1].prompt;
            assert!(prompt.contains(fault) && prompt.ends_with("The owner says: Fix that with a counter."), "{prompt}");
        });
    }
}

#[test]
fn a_file_that_the_check_sees_and_git_ignores_is_flagged() {
    let world = project();
    script(&world, "claude", [writes("fine").write_file(".gitignore", "retry.js\n").write_file("retry.js", "a")]);
    world.run(async |server| {
        let run = implement(server, &world, request(&world)).await;
        assert_eq!(flags(&run), [FlagKind::IgnoredFiles]);
        assert_eq!(Summary::of(&run).chosen().flags[0].files, ["retry.js"]);
    });
}
