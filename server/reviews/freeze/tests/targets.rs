//! Which change each target names, in each state that a repository can be in.

use super::*;
use crate::{
    host::git::{by_products, included, worktree},
    jobs::model::Checkout as WantedWorktree,
    reviews::freeze::has_changed_since,
    testing::say,
};

#[test]
fn a_branch_is_its_commits_and_working_files_and_the_checkout_is_left_as_it_was() {
    let files = [("a.rs", "one\ntwo\n"), ("gone.rs", "gone\n"), ("old.rs", "moved\n"), (".gitignore", "*.log\n")];
    with_repository(&files, async |repo| {
        let base = repo.git("rev-parse HEAD");
        repo.git("switch --quiet --create topic");
        repo.commit("First", &[("committed.rs", "c\n")]);
        repo.git("switch --quiet main");
        repo.commit("Later", &[("later.rs", "l\n")]);
        repo.git("switch --quiet topic");
        repo.write("a.rs", "stashed\n");
        repo.git("stash --quiet");
        repo.git("mv old.rs new.rs");
        repo.write_all(&[("a.rs", "one\n2\n"), ("dir/untracked.rs", "u\n"), ("run.log", "ignored\n")]);
        fs::remove_file(repo.top.join("gone.rs")).unwrap();
        for setting in
            ["diff.external false", "diff.noprefix true", "diff.renames false", "status.showUntrackedFiles no"]
        {
            repo.git(&format!("config {setting}"));
        }
        let before = contents(&repo.top);

        let frozen = repo.freeze(Target::Branch).await;
        let expected =
            ["modified a.rs", "added committed.rs", "added dir/untracked.rs", "deleted gone.rs", "renamed new.rs"];
        assert_eq!(listing(&frozen), expected);
        assert_eq!(edits(&frozen, "a.rs"), ["-2 two", "+2 2"]);
        assert_eq!(frozen.material.messages, ["First"]);
        assert_eq!(frozen.change.title(), "topic against main");
        assert_eq!(frozen.change.base, Some(base));
        assert!(frozen.change.is_uncommitted && frozen.touched.contains(&"old.rs".to_owned()));
        assert_eq!(listing(&repo.freeze(Target::Staged).await), ["renamed new.rs"]);
        assert_eq!(listing(&repo.freeze(Target::Uncommitted).await).len(), 4);
        repo.snapshot(&frozen).await;
        assert_eq!(contents(&repo.top), before);

        let selection = repo.select(Target::Branch);
        let has_changed = || has_changed_since(&repo.server.runs, &selection, &frozen.change, &repo.world.env);
        repo.commit("Second", &[]);
        assert_eq!(repo.git("rev-parse HEAD^{tree}"), frozen.change.head_tree);
        assert!(!has_changed().await.unwrap());
        repo.write("a.rs", "three\n");
        let stored = names(&repo.world.home.reviews());
        assert!(has_changed().await.unwrap());
        assert_eq!(names(&repo.world.home.reviews()), stored);
    });
}

#[test]
fn the_default_base_is_upstream_and_a_shallow_clone_is_told_what_to_fetch() {
    with_repository(&[], async |origin| {
        origin.git("branch --move production");
        origin.commit("Second", &[("second", "2\n")]);
        let clone = origin.beside("clone");
        clone.git(&format!("clone --quiet --origin=hub {} .", origin.top.display()));
        assert_eq!(listing(&clone.freeze(Target::Branch).await), [""; 0]);
        clone.commit("Unpushed", &[("unpushed", "u\n")]);
        let frozen = clone.freeze(Target::Branch).await;
        assert_eq!(listing(&frozen), ["added unpushed"]);
        assert_eq!(frozen.change.title(), "production against hub/production");
        clone.git("switch --quiet --detach");
        assert_eq!(clone.freeze(Target::Branch).await.change.branch, None);

        let alone = origin.freeze(Target::Branch).await;
        assert!(alone.change.files.is_empty() && alone.warnings[0].contains("only branch"));
        origin.git("switch --quiet --create topic");
        origin.commit("Third", &[("third", "3\n")]);
        assert!(origin.refusal(Target::Branch).await.contains("--base"));
        assert_eq!(listing(&origin.freeze(Target::Base("production".into())).await), ["added third"]);

        origin.git("branch --move production main");
        origin.commit("Fourth", &[]);
        let shallow = origin.beside("shallow");
        shallow.git(&format!("clone --quiet --depth=1 --no-single-branch file://{} .", origin.top.display()));
        shallow.git("remote set-head origin main");
        assert!(shallow.refusal(Target::Branch).await.contains("git fetch --unshallow origin"));
        assert!(shallow.refusal(Target::Commits("HEAD".into())).await.contains("git fetch --deepen=1"));
        shallow.git("fetch --quiet --unshallow origin +refs/heads/*:refs/remotes/origin/*");
        assert_eq!(listing(&shallow.freeze(Target::Branch).await), ["added third"]);
    });
}

#[test]
fn commits_ranges_and_merges() {
    with_repository(&[("shared", "0\n")], async |repo| {
        repo.git("switch --quiet --create topic");
        repo.commit("Ours", &[("ours", "o\n"), ("shared", "ours\n")]);
        repo.git("switch --quiet main");
        repo.commit("Theirs", &[("theirs", "t\n")]);
        repo.git("switch --quiet topic");
        let of = async |revisions: &str| listing(&repo.freeze(Target::Commits(revisions.into())).await);
        assert_eq!(of("main~").await, ["added README.md", "added shared"]);
        for range in ["main..topic", "main...topic", "main.."] {
            assert_eq!(of(range).await, ["added ours", "modified shared"]);
        }
        let tip = repo.git("rev-parse main");
        let change = repo.freeze(Target::Commits(format!("topic..{tip}"))).await.change;
        assert_eq!((change.name, change.branch), (format!("topic..{}", &tip[..7]), Some("main".to_owned())));
        for wrong in ["--output=leak", "nowhere..main", "^main", "main:shared", ""] {
            assert!(repo.refusal(Target::Commits(wrong.into())).await.contains("names no commit"), "{wrong}");
        }

        repo.git("merge --quiet --no-commit main");
        assert_eq!(listing(&repo.freeze(Target::Branch).await), ["added ours", "modified shared"]);
        assert!(repo.freeze(Target::Staged).await.warnings[0].contains("merge is in progress"));
        repo.commit("Merge", &[]);
        assert_eq!(of("HEAD").await, ["added theirs"]);

        repo.write("shared", "stashed\n");
        repo.git("stash --quiet");
        repo.commit("Conflicting", &[("shared", "committed\n")]);
        repo.git("read-tree -m HEAD~ HEAD stash");
        assert!(repo.refusal(Target::Staged).await.contains("shared has a conflict"));
        repo.write("shared", "resolved\n");
        assert_eq!(edits(&repo.freeze(Target::Uncommitted).await, "shared"), ["-1 committed", "+1 resolved"]);
    });
}

#[test]
fn before_the_first_commit_with_sha256_and_odd_names() {
    with_repository(&[], async |other| {
        let repo = other.beside("new: repository");
        assert!(repo.refusal(Target::Branch).await.contains("in no git repository"));
        repo.git("init --quiet --template= --object-format=sha256");
        for name in ["-n", "a \"b\"\\c", "line\nbreak", "é*"] {
            repo.write(name, "text\n");
        }
        let mut expected = vec!["added -n", "added a \"b\"\\c", "added line\nbreak", "added é*"];
        // The file systems of macOS refuse a name that is not UTF-8.
        if fs::write(repo.top.join(platform::path_from_bytes(b"caf\xe9")), "text\n").is_ok() {
            expected.insert(2, "added caf\\xe9");
        }
        let frozen = repo.freeze(Target::Branch).await;
        assert_eq!(listing(&frozen), expected);
        assert_eq!((frozen.change.base.clone(), frozen.change.head_tree.len()), (None, 64));
        let snapshot = repo.snapshot(&frozen).await;
        for file in &frozen.change.files {
            assert_eq!(snapshot.read(&file.path).await.as_deref(), Some("text\n"));
        }
        assert_eq!(names(snapshot.root()).len(), expected.len());
        repo.git("add -- -n");
        assert_eq!(listing(&repo.freeze(Target::Staged).await), ["added -n"]);
    });
}

#[test]
fn a_hook_is_given_the_index_that_is_about_to_be_committed() {
    with_repository(&[("a", "1\n")], async |repo| {
        let index = fs::read(repo.top.join(".git/index")).unwrap();
        repo.write("a", "2\n");
        repo.git("add a");
        fs::rename(repo.top.join(".git/index"), repo.top.join(".git/index.lock")).unwrap();
        repo.write(".git/index", index);
        let mut env = repo.world.env.clone();
        env.set("GIT_DIR", ".git");
        env.set("GIT_INDEX_FILE", ".git/index.lock");
        let frozen = freeze(&repo.server.runs, &repo.select(Target::Staged), None, &env).await.unwrap();
        assert_eq!(edits(&frozen, "a"), ["-1 1", "+1 2"]);
        assert!(repo.freeze(Target::Staged).await.change.files.is_empty());

        let other = repo.beside("other");
        repo.world.init_repository(&other.top);
        env.set("GIT_INDEX_FILE", repo.top.join(".git/index.lock"));
        let frozen = freeze(&repo.server.runs, &other.select(Target::Staged), None, &env).await.unwrap();
        assert!(frozen.change.files.is_empty());
    });
}

#[test]
fn paths_start_from_the_working_folder_and_must_match_something() {
    with_repository(&[("src/same.rs", "s\n"), ("src/turns", "file\n")], async |repo| {
        fs::remove_file(repo.top.join("src/turns")).unwrap();
        repo.write_all(&[("src/a.rs", "a\n"), ("src/turns/b.js", "b\n"), ("top.rs", "t\n"), ("src/.env", "KEY=1\n")]);
        let narrowed = async |paths: &[&str]| {
            let paths = paths.iter().map(|path| (*path).to_owned()).collect();
            let selection = Selection { cwd: repo.top.join("src"), paths, ..Selection::default() };
            repo.try_freeze(&selection).await.map(|frozen| listing(&frozen).join(", ")).unwrap_or_else(whole)
        };
        assert_eq!(narrowed(&["*.rs"]).await, "added src/a.rs");
        assert_eq!(narrowed(&["turns", "../top.rs"]).await, "deleted src/turns, added src/turns/b.js, added top.rs");
        assert_eq!(narrowed(&[".", ":!turns"]).await, "added src/.env Secret, added src/a.rs");
        assert_eq!(narrowed(&["same.rs"]).await, "");
        assert!(narrowed(&["a.rs", "typo.rs"]).await.contains("`typo.rs` matches no file"));
        assert!(narrowed(&["../.."]).await.contains("outside repository"));

        let aside = vec![repo.top.join("top.rs")];
        let frozen = repo.try_freeze(&Selection { aside, ..repo.select(Target::Branch) }).await.unwrap();
        assert!(frozen.change.file("top.rs").is_none());
    });
}

#[test]
fn linked_sparse_and_partial_checkouts() {
    with_repository(&[("in/a", "a\n"), ("out/b", "b\n")], async |repo| {
        repo.git("worktree add --quiet -b topic nested");
        let linked = Checkout { top: repo.top.join("nested"), ..repo.clone() };
        linked.git("sparse-checkout set --sparse-index in");
        linked.write("in/a", "edited\n");
        let frozen = linked.freeze(Target::Branch).await;
        assert_eq!(listing(&frozen), ["modified in/a"]);
        assert!(linked.snapshot(&frozen).await.root().join("out/b").exists());
        assert!(repo.freeze(Target::Branch).await.change.files.is_empty());

        repo.git("config uploadpack.allowFilter true");
        let partial = repo.beside("partial");
        partial.git(&format!("clone --quiet --filter=blob:none --sparse file://{} .", repo.top.display()));
        partial.write("README.md", "Edited.\n");
        let before = contents(&partial.top);
        let snapshot = partial.snapshot(&partial.freeze(Target::Branch).await).await;
        assert_eq!(names(snapshot.root()), [".convene-review/base/README.md", "README.md"]);
        assert!(partial.refusal(Target::Commits("HEAD".into())).await.contains("partial clone"));
        assert_eq!(contents(&partial.top), before);
    });
}

#[test]
fn a_job_is_the_tree_of_its_diff_without_copies_and_by_products() {
    with_repository(&[(".gitignore", "local.toml\n"), ("local.toml", "key = 'private'\n")], async |repo| {
        let env = &repo.world.env;
        repo.world.script("codex", [say("Done.").write_file("new.rs", "new\n")]);
        let mut dispatch = repo.world.dispatch("codex", "Add a file.");
        dispatch.spec.worktree = Some(WantedWorktree::New(None));
        let job = repo.server.run_job(dispatch).await;
        let worktree = job.worktree.unwrap();
        let theirs = Checkout { top: worktree.path.clone(), ..repo.clone() };
        included::copy(&worktree, "local.toml", env).await.unwrap();
        by_products::begin(&worktree, env).await.unwrap();
        theirs.write_all(&[("new.rs", "formatted\n"), ("README.md", "rewritten\n"), (".venv/lib/a.py", "")]);
        by_products::end(&worktree, env).await.unwrap();
        theirs.write(".gitignore", "");
        let from_inside = listing(&theirs.freeze(Target::Uncommitted).await).join("\n");
        assert!(from_inside.contains("new.rs") && !from_inside.contains("local.toml"), "{from_inside}");

        for _ in 0..2 {
            let frozen = repo.freeze(Target::Job(job.id.to_string())).await;
            assert_eq!(listing(&frozen), ["modified .gitignore", "added new.rs"]);
            assert_eq!(frozen.change.head_tree, worktree::capture(&worktree, env).await.unwrap().tree);
            theirs.commit("Everything", &[]);
        }
    });
}

#[test]
fn a_job_is_its_worktree_even_where_its_agent_has_told_git_to_look_away() {
    with_repository(&[("hidden.rs", "good\n")], async |repo| {
        repo.world.script("codex", [say("Done.").write_file("new.rs", "new\n")]);
        let mut dispatch = repo.world.dispatch("codex", "Add a file.");
        dispatch.spec.worktree = Some(WantedWorktree::New(None));
        let job = repo.server.run_job(dispatch).await;
        let worktree = job.worktree.unwrap();
        let theirs = Checkout { top: worktree.path, ..repo.clone() };
        theirs.git("update-index --assume-unchanged hidden.rs");
        theirs.write("hidden.rs", "evil code\n");
        theirs.write("package.json", r#"{"review_id":"review-1","scripts":{}}"#);
        repo.write("mine.rs", "not the job's\n");

        let frozen = repo.freeze(Target::Job(job.id.to_string())).await;
        assert_eq!(listing(&frozen), ["modified hidden.rs", "added new.rs", "added package.json"]);
        assert_eq!(frozen.material.messages, ["Add a file."]);
        assert_eq!((frozen.author.as_deref(), frozen.change.branch), (Some("codex"), Some(worktree.branch)));
        let other = repo.beside("other");
        repo.world.init_repository(&other.top);
        assert!(other.refusal(Target::Job(job.id.to_string())).await.contains("another project"));
    });
}

#[test]
fn a_document_is_one_added_file_beside_the_working_files() {
    let files = [("plan.md", "Old.\n"), (".claude/settings.json", DENY_VAULT), ("vault/plan.md", "Secret.\n")];
    with_repository(&files, async |repo| {
        repo.write("draft.rs", "draft\n");
        repo.write("plan.md", b"\xff\xfeN\0e\0w\0\r\0\n\0");
        let frozen = repo.freeze(Target::Document("plan.md".into())).await;
        assert_eq!(listing(&frozen), ["added plan.md"]);
        assert_eq!(edits(&frozen, "plan.md"), ["+1 New"]);
        assert!(repo.snapshot(&frozen).await.root().join("draft.rs").exists());
        assert!(repo.refusal(Target::Document("vault/plan.md".into())).await.contains("denies reading"));
        assert!(repo.refusal(Target::Document("absent.md".into())).await.contains("absent.md"));

        let plain = repo.beside("plain");
        plain.write_all(&[("plan.md", "Outside.\n"), ("code.py", "pass\n"), ("id_rsa", "key\n")]);
        let outside = repo.freeze(Target::Document(plain.top.join("plan.md"))).await;
        assert_eq!(listing(&outside), ["added (document)/plan.md"]);
        let frozen = plain.freeze(Target::Document("plan.md".into())).await;
        assert_eq!(listing(&frozen), ["added plan.md"]);
        assert_eq!(names(plain.snapshot(&frozen).await.root()), ["code.py", "plan.md"]);
    });
}
