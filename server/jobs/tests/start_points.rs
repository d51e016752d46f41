//! What a new worktree starts from, whether that is the user's own code, and what its branch is called.

use crate::{
    host::git::start,
    jobs::{
        Dispatch, Origin, Started,
        model::{Checkout, Job},
    },
    testing::{World, say},
};
use std::fs;

fn project() -> World {
    let world = World::new();
    world.add_agent("builder", "claude", "permission: safe-edit");
    world.script("builder", [say("Built.").write_file("app.js", "new\n")]);
    world.init_repository(&world.project);
    world
}

/// Runs git in the project. The command is split at its spaces.
fn git(world: &World, command: &str) -> String {
    world.git(&world.project, &Vec::from_iter(command.split(' ')))
}

fn commit_on_new_branch(world: &World, branch: &str, file: &str) {
    git(world, &format!("checkout --quiet -b {branch} main"));
    fs::write(world.project.join(file), branch).unwrap();
    git(world, "add --all");
    git(world, "commit --quiet --message=More");
}

fn from_base(world: &World, base: Option<&str>) -> Dispatch {
    let mut dispatch = world.dispatch("builder", "Retry failed webhooks with backoff");
    dispatch.spec.worktree = Some(Checkout::New(None));
    dispatch.spec.start.base = base.map(String::from);
    dispatch
}

fn warns_of_uncommitted_work(job: &Job) -> bool {
    job.envelope().warnings().any(|warning| warning.contains("--with-changes"))
}

#[test]
fn an_apply_from_another_base_brings_only_the_agents_change() {
    let world = project();
    commit_on_new_branch(&world, "topic", "topic.txt");
    git(&world, "checkout --quiet main");
    fs::write(world.project.join("notes.txt"), "").unwrap();
    world.run(async |server| {
        for base in ["nowhere", "--all", "^main", "", "main:README.md", "main..topic"] {
            let refusal = server.jobs.launch(from_base(&world, Some(base)), Origin::default()).await.unwrap_err();
            assert_eq!(refusal.message, format!("--base `{base}` names no commit in this repository."));
        }
        let job = server.run_job(from_base(&world, Some("topic"))).await;
        assert!(job.worktree.as_ref().unwrap().path.join("topic.txt").exists());
        assert!(!warns_of_uncommitted_work(&job));
        server.jobs.apply(&job, None, &world.env).await.unwrap();
        assert_eq!(git(&world, "status --porcelain"), "?? app.js\n?? notes.txt");
    });
}

#[test]
fn a_base_is_the_users_own_only_if_their_head_or_the_default_branch_has_it() {
    let world = project();
    for (branch, file) in [("agents/earlier", "a"), ("pull", "b"), ("other", "c"), ("mine", "d")] {
        commit_on_new_branch(&world, branch, file);
    }
    git(&world, "config branch.pull.merge refs/pull/7/head");
    git(&world, "update-ref refs/remotes/origin/main main");
    world.run(async |server| {
        for (head, base, branch, is_foreign) in [
            ("mine", None, Some("mine"), false),
            ("mine", Some("HEAD~1"), None, false),
            ("mine", Some("other"), Some("other"), true),
            ("mine", Some("agents/earlier"), Some("agents/earlier"), true),
            ("agents/earlier", None, Some("agents/earlier"), true),
            ("pull", None, Some("pull"), true),
            ("pull", Some("HEAD~0"), None, true),
            ("pull", Some("origin/main"), Some("main"), false),
        ] {
            git(&world, &format!("checkout --quiet {head}"));
            let worktree = server.run_job(from_base(&world, base)).await.worktree.unwrap();
            assert_eq!((worktree.base_branch.as_deref(), worktree.is_foreign), (branch, is_foreign), "{head} {base:?}");
        }
        let mut nested = from_base(&world, Some("main"));
        nested.spec.cwd = server.run_job(nested.clone()).await.worktree.unwrap().path;
        assert!(server.run_job(nested).await.worktree.unwrap().is_foreign);
    });
}

#[test]
fn uncommitted_work_becomes_the_base_and_the_checkout_is_untouched() {
    let world = project();
    commit_on_new_branch(&world, "topic", "deleted.txt");
    let head = git(&world, "rev-parse HEAD");
    world.run(async |server| {
        let mut dispatch = from_base(&world, None);
        dispatch.spec.start.with_changes = true;
        let clean = server.run_job(dispatch.clone()).await.worktree.unwrap();
        assert_eq!((&clean.base_head, clean.user_head), (&head, None));

        fs::create_dir(world.project.join("node_modules")).unwrap();
        for file in ["staged.txt", "app.js", "README.md", "node_modules/x.js"] {
            fs::write(world.project.join(file), "mine\n").unwrap();
        }
        fs::write(world.project.join("result.json"), r#"{"envelope":1,"status":"success"}"#).unwrap();
        fs::remove_file(world.project.join("deleted.txt")).unwrap();
        git(&world, "add staged.txt");
        let state = || (fs::read(world.project.join(".git/index")).unwrap(), git(&world, "rev-parse HEAD"));
        let before = state();
        assert!(warns_of_uncommitted_work(&server.run_job(from_base(&world, None)).await));

        let job = server.run_job(dispatch).await;
        let worktree = job.worktree.as_ref().unwrap();
        assert!(state() == before && !warns_of_uncommitted_work(&job));
        assert_eq!(worktree.user_head.as_ref(), Some(&head));
        let carried = git(&world, &format!("diff --name-status --no-renames HEAD {}", worktree.base_head));
        assert_eq!(carried, "M\tREADME.md\nA\tapp.js\nD\tdeleted.txt\nA\tstaged.txt");
        assert_eq!(server.jobs.diff(&job, &world.env).await.unwrap().changes.files.len(), 1);
        server.jobs.apply(&job, None, &world.env).await.unwrap();
        assert_eq!(fs::read_to_string(world.project.join("app.js")).unwrap(), "new\n");
    });
}

#[test]
fn a_stored_answer_is_used_again_only_for_the_same_start() {
    let world = project();
    commit_on_new_branch(&world, "topic", "topic.txt");
    git(&world, "checkout --quiet main");
    world.run(async |server| {
        let runs = async |base: Option<&str>| {
            let mut dispatch = from_base(&world, base);
            dispatch.spec.start.with_changes = base.is_none();
            dispatch.spec.out = Some(world.path("answer.json"));
            let Started::Job(job) = server.jobs.dispatch(dispatch, None).await.unwrap() else { return false };
            server.ended(&job).await;
            true
        };
        assert!(runs(Some("topic")).await && !runs(Some("topic")).await);
        git(&world, "branch --force topic main");
        assert!(runs(Some("topic")).await);
        for notes in ["one", "two"] {
            fs::write(world.project.join("notes.txt"), notes).unwrap();
            assert!(runs(None).await && !runs(None).await);
        }
    });
}

#[test]
fn a_branch_is_named_after_its_task_and_numbered_only_if_that_is_taken() {
    let world = project();
    git(&world, "update-ref refs/remotes/origin/agents/retry-failed-webhooks-2 main");
    git(&world, "branch agents/retry-failed-webhooks-3/old");
    world.run(async |server| {
        let start = || Box::pin(server.run_job(from_base(&world, None)));
        let (first, second) = tokio::join!(start(), start());
        let mut branches = [first, second].map(|job| job.worktree.unwrap().branch);
        branches.sort();
        assert_eq!(branches, ["agents/retry-failed-webhooks", "agents/retry-failed-webhooks-4"]);
        let plan = from_base(&world, None).resolve(Origin::default(), &world.home).unwrap().dry_run().unwrap();
        assert_eq!(plan["worktree"]["branch"], "agents/retry-failed-webhooks-5");
    });
}

#[test]
fn a_pull_request_is_not_the_users_own_however_it_was_checked_out() {
    let world = project();
    commit_on_new_branch(&world, "mine", "a");
    commit_on_new_branch(&world, "theirs", "b");
    for command in ["update-ref refs/pull/7/head theirs", "checkout --quiet main", "branch --quiet -D theirs"] {
        git(&world, command);
    }
    world.run(async |server| {
        for (commands, is_foreign) in [
            ("checkout --quiet --detach mine", false),
            ("fetch --quiet . pull/7/head; checkout --quiet FETCH_HEAD", true),
            ("checkout --quiet -b from-fetch FETCH_HEAD", true),
            ("fetch --quiet . pull/7/head:by-hand; checkout --quiet by-hand", true),
            ("checkout --quiet --detach", true),
            ("checkout --quiet -b pulled main; pull --quiet --ff-only . pull/7/head", true),
            ("checkout --quiet -b by-gh; config branch.by-gh.remote git@forge.invalid:them/fork", true),
            ("checkout --quiet mine; commit --quiet --allow-empty --message=pull/7", false),
            ("checkout --quiet main; pull --quiet --ff-only . pull/7/head", false),
        ] {
            for command in commands.split("; ") {
                git(&world, command);
            }
            let worktree = server.run_job(from_base(&world, None)).await.worktree.unwrap();
            assert_eq!(worktree.is_foreign, is_foreign, "{commands}");
        }
    });
}

#[test]
fn work_in_another_repository_is_named_when_it_is_left_behind() {
    let world = project();
    world.init_repository(&world.project.join("library"));
    git(&world, "add library");
    git(&world, "commit --quiet --message=Submodule");
    world.run(async |server| {
        let mut dispatch = from_base(&world, None);
        dispatch.spec.start.with_changes = true;
        assert_eq!(server.run_job(dispatch.clone()).await.observations.warnings, [""; 0]);

        fs::write(world.project.join("library/README.md"), "Mine.\n").unwrap();
        world.init_repository(&world.project.join("tools/nested"));
        assert_eq!(
            server.run_job(dispatch).await.observations.warnings,
            ["The worktree lacks your work in library, tools/nested: each is a git repository of its own."]
        );
    });
}

#[test]
fn settings_that_are_not_committed_yet_are_no_work_that_a_worktree_lacks() {
    let mut world = project();
    world.configure_project("check = 'npm test'");
    world.run(async |server| {
        for (file, is_work) in [(".worktreeinclude", false), ("notes.txt", true)] {
            fs::write(world.project.join(file), "").unwrap();
            assert_eq!(warns_of_uncommitted_work(&server.run_job(from_base(&world, None)).await), is_work);
            assert_eq!(start::has_uncommitted_work(&world.project, &world.env).await, is_work);
        }
    });
}
