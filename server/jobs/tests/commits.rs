//! Committing a job's work: what the commit holds, whose it is, and what it does to a branch that others have touched.

use crate::{
    jobs::{
        Dispatch, LaterCheck, Resume,
        model::{Checkout, Job},
        record,
    },
    model::{ErrorKind, branch_report::CommitReport, check::CheckRequest, worktree::Worktree},
    testing::{CommandReply, Server, World, say},
};
use std::fs;

fn project() -> World {
    let mut world = World::new();
    world.add_agent("builder", "claude", "permission: safe-edit");
    world.add_agent("fixer", "codex", "permission: safe-edit");
    world.add_agent("idler", "claude", "permission: safe-edit");
    world.configure_project("check = 'npm test'");
    world.init_repository(&world.project);
    world.git(&world.project, &["config", "user.name", "Ann"]);
    world.git(&world.project, &["config", "user.email", "ann@example.com"]);
    world.script("builder", [say("Built.").write_file("app.js", "new\n")]);
    world.script("fixer", [say("Fixed.").write_file("app.js", "fixed\n")]);
    world
}

fn in_worktree(world: &World, agent: &str, earlier: Option<&Job>) -> Dispatch {
    let mut dispatch = world.dispatch(agent, &format!("Work as the {agent}.\n\nTake care."));
    dispatch.spec.worktree = Some(match earlier {
        Some(job) => Checkout::Existing(worktree(job).id.clone()),
        None => Checkout::New(None),
    });
    dispatch
}

fn worktree(job: &Job) -> &Worktree {
    job.worktree.as_ref().unwrap()
}

async fn commit(world: &World, server: &Server, job: &Job) -> CommitReport {
    server.jobs.commit(job, None, None, &world.env).await.unwrap()
}

/// The subjects of the commits on the job's branch, newest first.
fn subjects(world: &World, job: &Job) -> String {
    world.git(&world.project, &["log", "--format=%s", &format!("main..{}", worktree(job).branch)])
}

fn assert_is_clean_on_its_branch(world: &World, job: &Job) {
    let Worktree { path, branch, .. } = worktree(job);
    assert_eq!(world.git(path, &["status", "--short", "--branch"]), format!("## {branch}"));
}

#[test]
fn a_commit_is_the_users_names_those_who_wrote_and_leaves_the_worktree_usable() {
    let world = project();
    world.run(async |server| {
        let job = server.run_job(in_worktree(&world, "builder", None)).await;
        let first = commit(&world, server, &job).await;
        assert_eq!(first.tree, server.jobs.diff(&job, &world.env).await.unwrap().changes.tree);
        assert_eq!(
            world.git(&world.project, &["log", "-1", "--format=%an %ce %T%n%B", &first.branch]),
            format!(
                "Ann ann@example.com {}\nWork as the builder\n\nTake care.\n\nAssisted-by: builder (claude)",
                first.tree
            )
        );
        assert_is_clean_on_its_branch(&world, &job);
        assert_eq!(worktree(&server.ended(&job).await).state(), "committed");

        let again = commit(&world, server, &job).await;
        assert_eq!((first.is_new, again.is_new, &again.commit), (true, false, &first.commit));

        for agent in ["idler", "fixer"] {
            server.run_job(in_worktree(&world, agent, Some(&job))).await;
        }
        commit(&world, server, &job).await;
        assert_eq!(subjects(&world, &job), "Work as the fixer\nWork as the builder");
        assert_eq!(
            world.git(&world.project, &["log", "-1", "--format=%(trailers:valueonly)", &first.branch]),
            "builder (claude)\nfixer (codex)"
        );
        server.jobs.apply(&job, None, &world.env).await.unwrap();
        assert_eq!(fs::read_to_string(world.project.join("app.js")).unwrap(), "fixed\n");
        assert_eq!(server.jobs.discard(&job, false, &world.env).await.unwrap().kept.refs.len(), 1);
        assert_eq!(server.jobs.commit(&job, None, None, &world.env).await.unwrap_err().kind, ErrorKind::Conflict);
    });
}

#[test]
fn nothing_is_committed_without_changes_an_identity_a_signature_or_the_tree_that_was_shown() {
    let world = project();
    world.run(async |server| {
        let idle = server.run_job(in_worktree(&world, "idler", None)).await;
        assert_eq!(commit(&world, server, &idle).await.commit, None);
        assert_eq!(worktree(&server.ended(&idle).await).state(), "unapplied");

        let job = server.run_job(in_worktree(&world, "builder", None)).await;
        let refusal = async |shown: Option<&str>, message: &str| {
            server.jobs.commit(&job, shown, Some(message.into()), &world.env).await.unwrap_err().message
        };
        assert!(refusal(Some("another"), "Add").await.contains("has changed"));
        assert!(refusal(None, " \n").await.contains("is empty"));
        world.git(&world.project, &["config", "commit.gpgSign", "yes"]);
        assert!(refusal(None, "Add").await.contains("could not sign"));
        world.git(&world.project, &["config", "--unset", "user.email"]);
        assert!(refusal(None, "Add").await.contains("name and email"));
        assert_eq!(subjects(&world, &job), "");
    });
}

#[test]
fn whatever_the_agent_did_with_git_the_branch_ends_with_its_files() {
    let own_commit = "commit --quiet --allow-empty --message=Own";
    let world = project();
    world.run(async |server| {
        for (commands, expected) in [
            (&["add --all", own_commit][..], "Own"),
            (&[own_commit], "Work as the builder\nOwn"),
            (&["switch --detach", own_commit], "Work as the builder\nOwn"),
            (&["switch --create side", "add --all", own_commit], "Own"),
            (&[own_commit, "switch --detach HEAD~"], "Work as the builder\nOwn"),
            (&["branch --move renamed"], "Work as the builder"),
            (&["checkout --orphan unborn"], "Work as the builder"),
        ] {
            let job = server.run_job(in_worktree(&world, "builder", None)).await;
            for command in commands {
                world.git(&worktree(&job).path, &Vec::from_iter(command.split(' ')));
            }
            let report = commit(&world, server, &job).await;
            assert_eq!(subjects(&world, &job), expected, "{commands:?}");
            assert_eq!(world.git(&world.project, &["show", &format!("{}:app.js", report.branch)]), "new");
            assert_is_clean_on_its_branch(&world, &job);
        }
    });
}

#[test]
fn a_branch_that_the_user_has_taken_or_moved_is_left_as_it_is() {
    let world = project();
    world.run(async |server| {
        let job = server.run_job(in_worktree(&world, "builder", None)).await;
        let refusal = async || server.jobs.commit(&job, None, None, &world.env).await.unwrap_err().message;
        world.git(&world.project, &["switch", "--ignore-other-worktrees", &worktree(&job).branch]);
        assert!(refusal().await.contains("is checked out in"));

        fs::write(world.project.join("README.md"), "Mine.\n").unwrap();
        world.git(&world.project, &["commit", "--all", "--message=Mine"]);
        world.git(&world.project, &["switch", "main"]);
        assert!(refusal().await.contains("would undo that"));
        assert_eq!(subjects(&world, &job), "Mine");
    });
}

#[test]
fn a_check_counts_only_for_the_tree_that_it_ran_on() {
    let world = project();
    world.run(async |server| {
        let mut dispatch = in_worktree(&world, "builder", None);
        dispatch.spec.check = Some(CheckRequest::default());
        let job = server.run_job(dispatch).await;
        let report = commit(&world, server, &job).await;
        assert_eq!(report.check_verdict(), "passed");
        assert_eq!(report.check_sentence(), "Convene's check, `npm test`, passed on exactly these files.");
        assert_eq!(record::row(&job, None).verdict, "check passed");

        fs::write(worktree(&job).path.join("app.js"), "edited\n").unwrap();
        assert_eq!(commit(&world, server, &job).await.check_verdict(), "not_checked");
        assert_eq!(subjects(&world, &job), "Revise: Work as the builder\nWork as the builder");

        world.commands().script(|_| CommandReply::failing("1 failed"));
        let request = LaterCheck { env: world.env.clone(), ..LaterCheck::default() };
        server.jobs.start_check(&job, request).await.unwrap().await.unwrap().unwrap();
        assert_eq!(commit(&world, server, &job).await.check_verdict(), "failed");
        assert_eq!(record::row(&server.ended(&job).await, None).verdict, "check failed");
    });
}

#[test]
fn a_commit_names_what_it_lacks_and_its_warnings_last_until_the_next() {
    let world = project();
    world.run(async |server| {
        let job = server.run_job(in_worktree(&world, "builder", None)).await;
        let Worktree { path, git_dir, branch, .. } = worktree(&job);
        world.init_repository(&path.join("nested"));
        fs::write(git_dir.join("index.lock"), "").unwrap();
        let report = commit(&world, server, &job).await;
        assert_eq!(world.git(&world.project, &["diff", "--name-only", "main", branch]), "app.js");
        assert_eq!(report.left_out, ["nested"]);
        let [stale_index, left_out] = &report.all_warnings()[..] else { panic!("{report:?}") };
        assert!(stale_index.contains("out of date") && left_out.contains("nested is not committed"));
        assert_eq!(worktree(&server.ended(&job).await).commit_warnings, report.warnings);

        fs::remove_file(git_dir.join("index.lock")).unwrap();
        commit(&world, server, &job).await;
        assert!(worktree(&server.ended(&job).await).commit_warnings.is_empty());
    });
}

#[test]
fn the_message_is_the_first_task_even_if_only_a_successor_wrote() {
    let world = project();
    world.script("idler", [say("Starting.").fail(ErrorKind::RateLimited)]);
    world.run(async |server| {
        let limited = server.run_job(in_worktree(&world, "idler", None)).await;
        let resume = Resume { agent: Some("fixer".into()), env: world.env.clone(), ..Resume::default() };
        let job = server.ended(&server.jobs.resume(limited.id.to_string(), resume).await.unwrap()).await;
        let branch = commit(&world, server, &job).await.branch;
        assert_eq!(
            world.git(&world.project, &["log", "-1", "--format=%B", &branch]),
            "Work as the idler\n\nTake care.\n\nAssisted-by: fixer (codex)"
        );
    });
}

#[test]
fn a_later_check_gets_the_files_that_were_listed_after_the_job_and_no_commit_does() {
    let world = project();
    world.run(async |server| {
        let job = server.run_job(in_worktree(&world, "builder", None)).await;
        for (file, contents) in [(".gitignore", ".env"), (".worktreeinclude", ".env"), (".env", "KEY=1")] {
            fs::write(world.project.join(file), contents).unwrap();
        }
        let request = LaterCheck { env: world.env.clone(), ..LaterCheck::default() };
        server.jobs.start_check(&job, request).await.unwrap().await.unwrap().unwrap();
        assert_eq!(fs::read_to_string(worktree(&job).path.join(".env")).unwrap(), "KEY=1");
        let branch = commit(&world, server, &job).await.branch;
        assert_eq!(world.git(&world.project, &["diff", "--name-only", "main", &branch]), "app.js");
    });
}
