//! What one review takes from the earlier ones of its branch.

use super::*;
use crate::{
    model::ErrorKind,
    reviews::{change::Target, model::FailOn},
    runtime::Caller,
};

fn dismiss(finding: &str) -> ReviewCommand {
    ReviewCommand::Dismiss { finding: finding.into(), reason: "The relay retries.".into() }
}

#[test]
fn the_same_change_and_reviewers_cost_nothing_even_once_it_is_committed() {
    let world = world_with_change();
    world.git(&world.project, &["switch", "--quiet", "--create", "outbox"]);
    let first = review(&world, request(&world, &["ann", "bob"]));
    world.git(&world.project, &["commit", "--quiet", "--all", "--message=Use an outbox"]);
    let second = review(&world, ReviewRequest { fail_on: Some(FailOn::Low), ..request(&world, &["bob", "ann"]) });
    assert_eq!(second.config.fail_on, FailOn::Low);
    assert_eq!((&second.id, launch_counts(&world)), (&first.id, [1, 1, 0]));
    assert_eq!(second.config.change.head, Some(world.git(&world.project, &["rev-parse", "HEAD"])));

    review(&world, ReviewRequest { is_fresh: true, ..request(&world, &["ann", "bob"]) });
    review(&world, ReviewRequest { focus: Some("Money".into()), ..request(&world, &["ann", "bob"]) });
    review(&world, request(&world, &["ann"]));
    assert_eq!(launch_counts(&world), [4, 3, 0]);
}

#[test]
fn two_requests_at_once_start_one_review() {
    let world = world_with_change();
    let (one, other) = world.run(async |server| {
        let ask = async || server.at_rest(&start(&world, server, request(&world, &["ann"])).await.unwrap().run).await;
        tokio::join!(ask(), ask())
    });
    assert_eq!((one.id, launch_counts(&world)), (other.id, [1, 0, 0]));
}

#[test]
fn an_incomplete_review_goes_on_when_it_is_asked_for_again() {
    let world = world_with_change();
    world.script("ann", [Reply::new().fail(ErrorKind::RateLimited), reporting(&[])]);
    let verdicts = [(); 3].map(|()| verdict(&review(&world, request(&world, &["ann"]))));
    assert_eq!(verdicts, [Verdict::Incomplete, Verdict::Pass, Verdict::Pass]);
    assert_eq!(launch_counts(&world), [2, 0, 0]);
}

#[test]
fn a_dismissal_holds_on_its_branch_when_the_lines_move_until_it_is_withdrawn() {
    let world = world_with_change();
    script(&world, "ann", &[lost_event()], "confirmed");
    let first = review(&world, request(&world, &["ann"]));
    assert_eq!(command(&world, &first, dismiss("f9")).err().unwrap().kind, ErrorKind::NotFound);
    assert_eq!(verdict(&command(&world, &first, dismiss("F1")).unwrap()), Verdict::Pass);

    let review_with_header = |header: &str| {
        write(&world, "orders.js", &format!("{}{AFTER}", format!("// {header}\n").repeat(30)));
        review(&world, request(&world, &["ann"]))
    };
    let moved = review_with_header("Moved.");
    assert_eq!(findings(&moved), ["f1 high: ann only, dismissed"]);
    assert_eq!(Summary::of(&moved).findings[0].place().unwrap().label(), "orders.js:33");
    assert_eq!(launch_counts(&world), [3, 0, 0], "a dismissed finding is not verified");

    world.git(&world.project, &["switch", "--quiet", "--create", "other"]);
    assert_eq!(verdict(&review_with_header("Elsewhere.")), Verdict::ChangesNeeded);
    world.git(&world.project, &["switch", "--quiet", "main"]);
    world.suspend(std::time::Duration::from_secs(1));
    command(&world, &moved, ReviewCommand::Restore { finding: "f1".into() }).unwrap();
    assert_eq!(verdict(&review_with_header("Restored.")), Verdict::ChangesNeeded);
}

#[test]
fn a_later_review_says_what_is_new_still_open_and_gone() {
    let world = world_with_change();
    script(&world, "ann", &[lost_event(), overcharge()], "confirmed");
    review(&world, request(&world, &["ann"]));

    write(&world, "orders.js", &AFTER.replace(" * 100", ""));
    let unchecked = json!({"title": "An empty cart is accepted", "body": "Nothing validates it.", "severity": "low",
                           "path": "orders.js", "line": 2});
    script(&world, "ann", &[lost_event(), unchecked], "confirmed");
    let second = review(&world, request(&world, &["ann"]));
    let summary = Summary::of(&second);
    let history: Vec<_> = summary.findings.iter().map(|finding| finding.was_in_previous).collect();
    assert_eq!(history, [Some(true), Some(false)]);
    assert_eq!(
        summary.gone.iter().map(|report| json!(report.title)).collect::<Vec<_>>(),
        [overcharge()["title"].clone()]
    );

    world.script("bob", [Reply::new().fail(ErrorKind::RateLimited)]);
    assert!(Summary::of(&review(&world, request(&world, &["bob"]))).gone.is_empty(), "nobody looked");
}

#[test]
fn only_the_owner_relaxes_the_threshold_of_a_review_by_asking_again() {
    let world = world_with_change();
    script(&world, "ann", &[lost_event()], "confirmed");
    review(&world, request(&world, &["ann"]));
    let lax = || ReviewRequest { fail_on: Some(FailOn::Never), ..request(&world, &["ann"]) };
    let session = Caller { peer: Some("claude-1".into()), ..world.owner() };
    let repeated = world.run(async |server| lax().start(&server.runs, session).await.unwrap().run);
    assert_eq!(verdict(&repeated), Verdict::ChangesNeeded);
    assert_eq!(verdict(&review(&world, lax())), Verdict::Pass);
}

#[test]
fn a_repeated_review_takes_a_later_ruling_over_its_own() {
    let world = world_with_change();
    script(&world, "ann", &[lost_event()], "confirmed");
    let first = review(&world, request(&world, &["ann"]));
    command(&world, &first, dismiss("f1")).unwrap();
    write(&world, "other.js", "start();\n");
    let second = review(&world, request(&world, &["ann"]));
    world.suspend(std::time::Duration::from_secs(1));
    command(&world, &second, ReviewCommand::Restore { finding: "f1".into() }).unwrap();

    fs::remove_file(world.project.join("other.js")).unwrap();
    let repeated = review(&world, request(&world, &["ann"]));
    assert_eq!((&repeated.id, verdict(&repeated)), (&first.id, Verdict::ChangesNeeded));
}

#[test]
fn a_finding_that_is_gone_without_a_fix_is_said_to_be() {
    let world = world_with_change();
    let comparison = |request| Summary::of(&review(&world, request)).comparison().unwrap_or_default();
    let fresh = |reviewer| ReviewRequest { is_fresh: true, ..request(&world, &[reviewer]) };
    let counts = "Since the last review: 0 new, 0 still open, 1 gone.";
    for (edit, second_reviewer, doubt) in [
        ("", "ann", " The code is the same, so what is gone has not been fixed."),
        ("// Edited.\n", "bob", " What is gone may not be fixed, since ann did not look again."),
        ("// Fixed.\n", "ann", ""),
    ] {
        write(&world, "orders.js", AFTER);
        script(&world, "ann", &[lost_event()], "confirmed");
        review(&world, fresh("ann"));
        write(&world, "orders.js", &format!("{AFTER}{edit}"));
        script(&world, "ann", &[], "confirmed");
        assert_eq!(comparison(fresh(second_reviewer)), format!("{counts}{doubt}"));
    }
}

#[test]
fn a_fault_is_not_gone_for_having_been_committed() {
    for target in [Target::Uncommitted, Target::Branch] {
        let world = world_with_change();
        let mut asked = request(&world, &["ann"]);
        asked.selection.target = target;
        script(&world, "ann", &[lost_event()], "confirmed");
        review(&world, asked.clone());
        world.git(&world.project, &["commit", "--quiet", "--all", "--message=Use an outbox"]);
        write(&world, "orders.js", &format!("{AFTER}// More work.\n"));
        script(&world, "ann", &[], "confirmed");
        assert_eq!(Summary::of(&review(&world, asked)).comparison(), None);
    }
}

#[test]
fn a_rebased_branch_is_still_compared() {
    let world = world_with_change();
    let git = |args: &[&str]| world.git(&world.project, args);
    git(&["switch", "--quiet", "--create", "outbox"]);
    git(&["commit", "--quiet", "--all", "--message=Use an outbox"]);
    script(&world, "ann", &[lost_event()], "confirmed");
    review(&world, request(&world, &["ann"]));
    git(&["switch", "--quiet", "main"]);
    write(&world, "notes.txt", "Other work.\n");
    git(&["add", "notes.txt"]);
    git(&["commit", "--quiet", "--message=Add notes"]);
    git(&["rebase", "--quiet", "main", "outbox"]);
    let rebased = review(&world, request(&world, &["ann"]));
    assert_eq!(Summary::of(&rebased).findings[0].was_in_previous, Some(true));
}

#[test]
fn a_piped_diff_shares_the_dismissals_of_its_branch_and_is_compared_with_nothing() {
    let world = world_with_change();
    script(&world, "ann", &[lost_event()], "confirmed");
    let first = review(&world, request(&world, &["ann"]));
    command(&world, &first, dismiss("f1")).unwrap();
    for header in ["// Moved.\n", "// Moved again.\n"] {
        write(&world, "orders.js", &format!("{header}{AFTER}"));
        let mut piped = request(&world, &["ann"]);
        piped.selection.target = Target::Patch;
        piped.patch = Some(world.git(&world.project, &["diff"]) + "\n");
        let piped = review(&world, piped);
        assert_eq!(findings(&piped), ["f1 high: ann only, dismissed"]);
        assert!(piped.data.previous.is_none());
    }
}

#[test]
fn a_document_is_the_same_whatever_its_line_endings() {
    let world = world_with_change();
    let file = world.path("plan.md");
    let ids = ["\n", "\r\n", "\r"].map(|ending| {
        fs::write(&file, ["Add an outbox.", "Drain it.", ""].join(ending)).unwrap();
        let mut request = request(&world, &["ann"]);
        request.selection.target = Target::Document(file.clone());
        let review = review(&world, request);
        assert!(review.config.commits().starts_with("read with your files at "));
        review.id
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
}
