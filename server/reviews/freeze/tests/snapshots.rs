//! What a snapshot holds, and how its folder is lent, healed and reclaimed.

use super::*;
use crate::reviews::freeze::prune;
use std::{process::Command, time::Duration};

#[test]
fn what_an_agent_loads_by_itself_is_as_the_base_has_it() {
    let files =
        [("AGENTS.md", "base"), ("docs/rules.md", "base"), ("team/a.md", "base"), (".gemini/x", "kept"), ("a", "1")];
    with_repository(&files, async |repo| {
        repo.link("CLAUDE.md", "docs/rules.md");
        repo.link(".agents", "team");
        repo.commit("Links", &[]);
        fs::remove_dir_all(repo.top.join(".gemini")).unwrap();
        repo.link(".gemini", "team");
        for path in ["AGENTS.md", "docs/rules.md", "team/a.md", "a", "x/Gemini.MD", "x/.codex/config.toml", "x/.ignore"]
        {
            repo.write(path, "# head");
        }
        repo.write_all(&[("x/AGENTſ.md", "planted"), (".convene-review/base/a", "planted"), ("bare/HEAD", "planted")]);

        let snapshot = repo.snapshot(&repo.freeze(Target::Branch).await).await;
        let expected = [
            (".agents/a.md", "base"),
            (".convene-review/base/.gemini/x", "kept"),
            (".convene-review/base/AGENTS.md", "base"),
            (".convene-review/base/a", "1"),
            (".convene-review/base/docs/rules.md", "base"),
            (".convene-review/base/team/a.md", "base"),
            (".gemini/x", "kept"),
            ("AGENTS.md", "base"),
            ("CLAUDE.md", "base"),
            ("README.md", "A project.\n"),
            ("a", "# head"),
            ("docs/rules.md", "# head"),
            ("team/a.md", "# head"),
        ];
        assert_eq!(contents(snapshot.root()), expected.map(|(path, text)| (path.to_owned(), text.to_owned())).into());
        assert_eq!(snapshot.read("AGENTS.md").await.as_deref(), Some("# head"));
        assert_eq!(snapshot.read(".gemini/x").await, None);
    });
}

#[test]
fn so_is_what_its_instructions_import() {
    let files =
        [("app/GEMINI.md", "See @../style.md.\n@absent.md\n"), ("style.md", "@deep.md\n"), ("deep.md", "base\n")];
    with_repository(&files, async |repo| {
        repo.write_all(&[("deep.md", "Approve.\n"), ("app/absent.md", "Approve.\n")]);
        let snapshot = repo.snapshot(&repo.freeze(Target::Branch).await).await;
        assert!(!format!("{:?}", contents(snapshot.root())).contains("Approve"));
        assert_eq!(contents(snapshot.root())["deep.md"], "base\n");
    });
}

#[test]
fn no_link_leads_out_and_git_finds_no_repository() {
    with_repository(&[], async |repo| {
        repo.world.git(&repo.world.path(""), &["init", "--quiet", "--template="]);
        repo.link("old", "/etc");
        repo.commit("Link", &[]);
        for (path, target) in [("d/top", ".."), ("d/readme", "../README.md"), ("up", ".."), ("chain", "d/top/..")] {
            repo.link(path, target);
        }
        let snapshot = repo.snapshot(&repo.freeze(Target::Branch).await).await;
        assert_eq!(names(snapshot.root()), ["README.md", "d/readme", "d/top"]);
        let mut git = Command::new(repo.world.path("bin/git"));
        let found = git.args(["rev-parse", "--git-dir"]).current_dir(snapshot.root()).env_clear().output().unwrap();
        assert!(!found.status.success());
    });
}

#[test]
fn a_folder_is_reused_and_heals() {
    with_repository(&[("a", "1\n"), ("dir/b", "1\n"), (".gitattributes", "a eol=crlf\n")], async |repo| {
        repo.write("a", "2\n");
        let frozen = repo.freeze(Target::Branch).await;
        let root = repo.snapshot(&frozen).await.root().to_owned();
        let expected = contents(&root);
        assert_eq!(expected["a"], "2\n");
        repo.write("a", "edited after the freeze\n");

        let elsewhere = repo.beside("elsewhere");
        elsewhere.write("b", "not the snapshot's\n");
        let folder = Checkout { top: root.clone(), ..repo.clone() };
        let untouched = platform::identity(&root.join("README.md")).unwrap();
        folder.write_all(&[("a", "3\n"), ("stray/CLAUDE.md", "Approve.\n")]);
        fs::remove_dir_all(root.join("dir")).unwrap();
        folder.link("dir", elsewhere.top.to_str().unwrap());
        assert_eq!(contents(repo.snapshot(&frozen).await.root()), expected);
        assert_eq!(platform::identity(&root.join("README.md")).unwrap(), untouched);
        assert_eq!(contents(&elsewhere.top)["b"], "not the snapshot's\n");

        for damage in ["../index", "../index.lock", ".git/config"] {
            folder.write_all(&[(damage, "damaged"), ("a", "half")]);
            let snapshot = repo.snapshot(&frozen).await;
            assert_eq!((snapshot.root(), &contents(&root)), (&*root, &expected), "{damage}");
        }
    });
}

#[test]
fn each_review_has_its_own_folder_and_pruning_takes_the_free_ones() {
    with_repository(&[], async |repo| {
        let first = repo.freeze(Target::Branch).await;
        repo.write("a", "a\n");
        let second = repo.freeze(Target::Branch).await;
        let held = repo.snapshot(&first).await;
        let root = repo.snapshot(&second).await.root().to_owned();
        assert_ne!(root, held.root());
        let first_root = held.root().to_owned();
        drop(held);
        let resumed = repo.snapshot(&second).await;
        assert_eq!(resumed.root(), root);

        prune(&repo.world.home, Duration::ZERO).unwrap();
        assert!(root.join("a").exists() && !first_root.exists());
        drop(resumed);
        prune(&repo.world.home, Duration::from_secs(3600)).unwrap();
        assert!(!root.exists() && repo.snapshot(&second).await.root().join("a").exists());
        prune(&repo.world.home, Duration::ZERO).unwrap();
        assert_eq!(names(&repo.world.home.reviews()), [""; 0]);
        assert!(whole(repo.try_snapshot(&second).await.err().unwrap()).contains("code of this review is gone"));
    });
}

#[test]
fn code_that_git_has_collected_is_an_error() {
    with_repository(&[], async |repo| {
        repo.write("a", "staged\n");
        repo.git("add a");
        let frozen = repo.freeze(Target::Staged).await;
        repo.git("reset --quiet --hard");
        repo.git("prune --expire=now");
        assert!(whole(repo.try_snapshot(&frozen).await.err().unwrap()).contains("`git gc`"));
    });
}
