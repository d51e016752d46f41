//! The files of a worktree that are not the agent's change: copies of the user's ignored files, and by-products.

use crate::{
    host::{
        git::{by_products, included, removal, start},
        platform,
    },
    jobs::model::{Checkout, Job},
    model::worktree::{DiffReport, StartPoint, Worktree},
    testing::{Server, World, say},
};
use std::{fs, path::Path};

const SECRET: &str = "TOKEN=not-for-others\n";

/// A job that has ended, in whose worktree the test plays both the agent and the commands.
struct Scene<'a> {
    world: &'a World,
    server: &'a Server,
    job: Job,
    worktree: Worktree,
}

/// Runs a test in a project that has these files, committed unless they are ignored.
fn with_worktree(files: &[(&str, &str)], test: impl AsyncFnOnce(Scene)) {
    let world = World::new();
    world.add_agent("builder", "claude", "permission: safe-edit");
    world.script("builder", [say("Done.")]);
    write(&world.project, files);
    world.init_repository(&world.project);
    world.run(async |server| {
        let mut dispatch = world.dispatch("builder", "Build it.");
        dispatch.spec.worktree = Some(Checkout::New(None));
        let job = server.run_job(dispatch).await;
        let worktree = job.worktree.clone().unwrap();
        Box::pin(test(Scene { world: &world, server, job, worktree })).await;
    });
}

fn write(root: &Path, files: &[(&str, &str)]) {
    for (path, contents) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), contents).unwrap();
    }
}

fn paths(diff: &DiffReport) -> Vec<&str> {
    diff.changes.files.iter().map(|file| &*file.path).collect()
}

impl Scene<'_> {
    fn write(&self, files: &[(&str, &str)]) {
        write(&self.worktree.path, files);
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.worktree.path.join(path)).ok()
    }

    /// Runs git in the worktree. The command is split at its spaces.
    fn git(&self, command: &str) -> String {
        self.world.git(&self.worktree.path, &Vec::from_iter(command.split(' ')))
    }

    async fn diff(&self) -> DiffReport {
        Box::pin(self.server.jobs.diff(&self.job, &self.world.env)).await.unwrap()
    }

    async fn copy(&self, patterns: &str) -> Vec<String> {
        Box::pin(included::copy(&self.worktree, patterns, &self.world.env)).await.unwrap()
    }

    /// Runs `command` as set-up, and checks that the diff's tree stays the same throughout.
    async fn set_up(&self, command: impl FnOnce()) {
        let tree = Box::pin(by_products::begin(&self.worktree, &self.world.env)).await.unwrap();
        self.finish(tree, command).await;
    }

    async fn check(&self, command: impl FnOnce()) {
        let tree = Box::pin(by_products::begin_check(&self.worktree, &self.world.env)).await.unwrap();
        self.finish(tree, command).await;
    }

    async fn finish(&self, tree: String, command: impl FnOnce()) {
        command();
        assert_eq!(self.diff().await.changes.tree, tree);
        Box::pin(by_products::end(&self.worktree, &self.world.env)).await.unwrap();
        assert_eq!(self.diff().await.changes.tree, tree);
    }
}

#[test]
fn only_ignored_files_that_match_are_copied_and_no_link_is_followed() {
    let files = [
        (".gitignore", ".env\nlocal/\nnode_modules/\n*.key\n"),
        (".env", SECRET),
        ("api/.env", SECRET),
        ("local/a.json", "a"),
        ("local/b.json", "b"),
        ("node_modules/x/.env", "theirs"),
        ("web/.env", SECRET),
        ("web/app.js", ""),
    ];
    with_worktree(&files, async |scene| {
        let project = &scene.world.project;
        let outside = scene.world.path("outside");
        write(&outside, &[("real.key", "key")]);
        write(project, &[("notes.txt", "not ignored")]);
        platform::make_link(&outside.join("real.key"), &project.join("linked.key")).unwrap();
        fs::remove_dir_all(scene.worktree.path.join("web")).unwrap();
        platform::make_link(&outside, &scene.worktree.path.join("web")).unwrap();
        let mut read_only = project.join(".env").metadata().unwrap().permissions();
        read_only.set_readonly(true);
        fs::set_permissions(project.join(".env"), read_only.clone()).unwrap();

        let warnings = scene.copy(".env\nlocal/*.json\n!local/b.json\n*.key\nnotes.txt\n").await;
        assert!(
            matches!(&warnings[..], [link, blocked] if link.contains("linked.key") && blocked.contains("web/.env"))
        );
        for path in [".env", "api/.env", "local/a.json"] {
            assert!(scene.read(path).is_some(), "{path}");
        }
        for path in ["local/b.json", "node_modules/x/.env", "linked.key", "notes.txt", "web/.env"] {
            assert_eq!(scene.read(path), None, "{path}");
        }
        assert_eq!(scene.worktree.path.join(".env").metadata().unwrap().permissions(), read_only);

        scene.write(&[("api/.env", "edited")]);
        assert!(scene.copy(".env").await.is_empty());
        assert_eq!(scene.diff().await.ignored, ["api/.env"]);
    });
}

#[test]
fn a_folder_over_the_limit_is_not_copied_at_all() {
    with_worktree(&[(".gitignore", "data/\nz.env\n"), ("data/small", "a"), ("z.env", SECRET)], async |scene| {
        fs::File::create(scene.world.project.join("data/large")).unwrap().set_len(300 << 20).unwrap();
        let warning = "Convene did not copy data for .worktreeinclude: it copies at most 2000 files and 256.0 MiB.";
        assert_eq!(scene.copy("data\nz.env").await, [warning]);
        assert_eq!((scene.read("data/small"), scene.read("z.env")), (None, Some(SECRET.into())));
    });
}

#[test]
fn a_copy_stays_out_of_the_change_whatever_the_agent_does() {
    let files =
        [(".gitignore", ".env\n*.key\n"), (".env", SECRET), ("a.key", "a private key"), (".env.example", "TOKEN=")];
    with_worktree(&files, async |scene| {
        let Scene { world, server, job, worktree } = &scene;
        scene.copy(".env\n*.key").await;
        let held = async || included::held_by_commits(worktree, &worktree.branch, &world.env).await.unwrap();
        assert!(held().await.is_empty());
        scene.write(&[(".gitignore", ""), (".env", "TOKEN=edited"), (".env.example", SECRET), ("backup", SECRET)]);
        for is_committed in [false, true] {
            if is_committed {
                scene.git("add --all --force");
                scene.git("commit --quiet --message=Everything");
            }
            let diff = scene.diff().await;
            assert_eq!(paths(&diff), [".gitignore"]);
            assert_eq!(diff.ignored, [".env"]);
            assert_eq!(diff.local_copies, [".env.example", "backup"]);
        }
        scene.git("rm --quiet backup");
        scene.git("commit --quiet --message=Undo");
        assert_eq!(held().await, [".env", ".env.example", "a.key", "backup"]);

        server.jobs.apply(job, None, &world.env).await.unwrap();
        assert_eq!(fs::read_to_string(world.project.join(".env")).unwrap(), SECRET);
        assert_eq!(server.jobs.discard(job, false, &world.env).await.unwrap().kept.files, [".env"]);
        assert_eq!(fs::read_dir(worktree.path.parent().unwrap()).unwrap().count(), 0);
    });
}

#[test]
fn what_a_command_did_is_left_out_until_the_agent_writes_the_file_again() {
    with_worktree(&[("app.js", "old"), ("gone.js", "old"), ("same.js", "same")], async |scene| {
        scene.write(&[("app.js", "agent's"), ("new.js", "agent's new")]);
        let format = || {
            scene.write(&[("app.js", "formatted"), ("new.js", "formatted"), ("same.js", "same")]);
            scene.write(&[("uv.lock", "locked"), ("made/a.js", "made"), ("coverage.xml", "<")]);
            fs::remove_file(scene.worktree.path.join("gone.js")).unwrap();
        };
        scene.set_up(format).await;
        scene.git("gc --quiet --prune=now");
        let diff = scene.diff().await;
        assert_eq!(paths(&diff), ["app.js", "new.js"]);
        assert!(!String::from_utf8_lossy(&diff.changes.patch).contains("formatted"));
        assert_eq!(diff.by_products, ["app.js", "gone.js", "new.js", "uv.lock"]);

        scene.git("add --all");
        scene.git("commit --quiet --message=Everything");
        scene.check(|| ()).await;
        assert_eq!(scene.diff().await.changes.tree, diff.changes.tree);

        scene.write(&[("app.js", "formatted, and more"), ("uv.lock", "locked again"), ("made/mine.js", "source")]);
        let diff = scene.diff().await;
        assert_eq!(paths(&diff), ["app.js", "made/mine.js", "new.js", "uv.lock"]);
        assert_eq!(diff.by_products, ["gone.js", "new.js"]);
    });
}

#[test]
fn a_check_runs_on_the_agents_version_of_what_an_earlier_check_fixed() {
    with_worktree(&[("app.js", "old"), ("yarn.lock", "old")], async |scene| {
        scene.set_up(|| scene.write(&[("yarn.lock", "installed")])).await;
        scene.write(&[("app.js", "untidy")]);
        for _ in 0..2 {
            let fix = || {
                assert_eq!([scene.read("app.js").unwrap(), scene.read("yarn.lock").unwrap()], ["untidy", "installed"]);
                scene.write(&[("app.js", "tidy")]);
            };
            scene.check(fix).await;
        }
    });
}

#[test]
fn a_check_does_not_find_what_an_earlier_one_added_and_nothing_is_lost() {
    with_worktree(&[(".gitignore", "dist/\n")], async |scene| {
        scene.set_up(|| scene.write(&[("uv.lock", "set up")])).await;
        let kept = ["dist/app.js", "node_modules/a.js", "shots/adopted.png"];
        let write_missing = || {
            scene.write(&kept.map(|path| (path, "the check's")));
            scene.write(&[("shots/home.png", "the check's"), ("README.md", "saved meanwhile")]);
        };
        scene.check(write_missing).await;
        scene.write(&[("shots/adopted.png", "the agent's own")]);
        scene.check(|| assert_eq!(scene.read("shots/home.png"), None)).await;
        assert!(kept.iter().chain(&["uv.lock"]).all(|path| scene.read(path).is_some()));

        let beside = scene.worktree.path.parent().unwrap();
        let mut undone = fs::read_dir(beside.join(format!(".undone-{}", scene.worktree.id))).unwrap();
        let saved = undone.next().unwrap().unwrap().path().join("README.md");
        assert_eq!(fs::read_to_string(saved).unwrap(), "saved meanwhile");
        scene.server.jobs.discard(&scene.job, true, &scene.world.env).await.unwrap();
        assert_eq!(fs::read_dir(beside).unwrap().count(), 0);
    });
}

#[test]
fn a_worktree_that_starts_from_anothers_changes_does_not_commit_its_copies() {
    with_worktree(&[(".gitignore", ".env\n"), (".env", SECRET)], async |scene| {
        scene.copy(".env").await;
        scene.write(&[(".gitignore", "")]);
        let point = StartPoint { base: None, with_changes: true };
        let start = Box::pin(start::resolve(&scene.worktree.path, &point, &scene.world.env)).await.unwrap();
        assert_eq!(scene.git(&format!("diff --name-only HEAD {}", start.commit)), ".gitignore");
    });
}

#[test]
fn dependencies_are_never_stored_and_the_agents_files_among_them_are_named() {
    with_worktree(&[], async |scene| {
        let install = |version: &str| {
            for number in 0..30 {
                scene.write(&[(&format!("web/node_modules/{number}/index.js"), version)]);
            }
        };
        scene.set_up(|| install("1")).await;
        let objects = scene.git("count-objects");
        assert!(scene.diff().await.omissions().is_empty());

        scene.write(&[("web/node_modules/mine.js", "source"), ("web/node_modules/.cache/x", "cached")]);
        scene.check(|| ()).await;
        assert_eq!(scene.diff().await.ignored, ["web/node_modules/mine.js"]);
        install("2.0");
        let diff = scene.diff().await;
        assert!(paths(&diff).is_empty());
        assert_eq!(diff.by_products, ["web/node_modules"]);
        assert_eq!(scene.git("count-objects"), objects);
    });
}

#[test]
fn a_worktree_that_only_set_up_has_touched_is_unused() {
    with_worktree(&[(".gitignore", ".env\ndist/\n"), (".env", SECRET)], async |scene| {
        scene.copy(".env").await;
        let build = || {
            scene.write(&[(".env", "more"), ("dist/app.js", ""), ("README.md", "rewritten"), ("src/tool/a.py", "")]);
            scene.git("init --quiet src/tool");
            scene.git("init --quiet dist/fetched");
        };
        scene.set_up(build).await;
        let diff = scene.diff().await;
        assert!(diff.ignored.is_empty() && diff.changes.left_out.is_empty());

        let own = ["dist/report.md", "src/tool/b.py"];
        scene.write(&own.map(|path| (path, "the agent's")));
        let cleanup = removal::remove_unused(&scene.worktree, &scene.world.env).await;
        assert_eq!(cleanup.reason, "It has changes in dist/report.md, src/tool.");
        for path in own {
            fs::remove_file(scene.worktree.path.join(path)).unwrap();
        }
        assert!(removal::remove_unused(&scene.worktree, &scene.world.env).await.checkout_removed);
        assert_eq!(scene.world.git(&scene.world.project, &["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    });
}
