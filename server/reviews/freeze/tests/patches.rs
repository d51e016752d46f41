//! Diffs that are piped in.

use super::*;

const LINES: &str = "1\n2\n3\n-- 4\n5\n6\n7\n8\n";

async fn review(repo: &Checkout<'_>, diff: &str) -> Result<Frozen> {
    Box::pin(freeze(&repo.server.runs, &repo.select(Target::Patch), Some(diff), &repo.world.env)).await
}

#[test]
fn a_diff_gives_real_trees_whether_or_not_it_is_applied() {
    with_repository(&[("a b", LINES), ("gone", "gone\n"), ("old", "moved\n"), ("dos", "1\r\n2\r\n")], async |repo| {
        let base = repo.git("rev-parse HEAD^{tree}");
        repo.git("rm --quiet gone");
        repo.git("mv old é");
        repo.commit("First", &[("a b", "1\n2\n3\n5\n6\n7\n8\n"), ("dos", "1\r\n3\r\n")]);
        repo.commit("Second", &[("a b", "1\n2\n3\n5\n6\n7\n8\nend"), ("new", "new\n"), ("empty", "")]);
        let head = repo.git("rev-parse HEAD^{tree}");
        let diffs = [
            repo.git("diff HEAD~2"),
            repo.git("diff --color=always --no-prefix HEAD~2"),
            repo.git("-c diff.mnemonicPrefix=true diff --unified=0 HEAD~2").replace('\n', "\r\n"),
            repo.git("format-patch --stdout HEAD~2"),
        ];
        for state in ["HEAD", "HEAD~2"] {
            repo.git(&format!("reset --quiet --hard {state}"));
            for diff in &diffs {
                let frozen = review(&repo, diff).await.unwrap();
                assert_eq!((&frozen.change.base_tree, &frozen.change.head_tree), (&base, &head), "{diff}");
                assert_eq!(edits(&frozen, "dos"), ["-2 2", "+2 3"]);
            }
        }
        assert!(review(&repo, &diffs[3]).await.unwrap().material.messages[1].contains("Second"));
    });
}

#[test]
fn a_diff_that_does_not_fit_is_reviewed_alone() {
    with_repository(&[("src/a.c", "mine\n"), (".claude/settings.json", DENY_VAULT)], async |repo| {
        let diff = "--- old/src/a.c\t2024-01-01\n+++ new/src/a.c\t2024-01-02\n@@ -7 +7 @@\n-x\n+y\n\
                    --- a/vault/key\n+++ b/vault/key\n@@ -1 +1 @@\n-SECRET\n+SECRET 2\n\
                    Binary files old/logo.png and new/logo.png differ\nBinary files a/b.js and b/b.js differ\n";
        let frozen = review(&repo, diff).await.unwrap();
        let expected =
            ["modified b.js Unreadable", "modified logo.png Binary", "modified src/a.c", "modified vault/key Denied"];
        assert_eq!(listing(&frozen), expected);
        assert_eq!(edits(&frozen, "src/a.c"), ["-7 x", "+7 y"]);
        assert!(frozen.warnings[0].contains("neither applies"));
        let snapshot = repo.snapshot(&frozen).await;
        assert_eq!(contents(snapshot.root())["src/a.c"], "mine\n");

        let disguised = review(&repo, "--- a/src/a.c\n+++ b/yarn.lock\n@@ -1 +1 @@\n-x\n+y\n").await.unwrap();
        assert_eq!(listing(&disguised), ["renamed yarn.lock"]);

        let below = Checkout { top: repo.top.join("src"), ..repo.clone() };
        let frozen = review(&below, "--- a.c.orig\n+++ ./a.c\n@@ -1 +1 @@\n-x\n+mine\n").await.unwrap();
        assert_eq!(edits(&frozen, "src/a.c"), ["-1 x", "+1 mine"]);
        assert!(frozen.warnings.is_empty());
    });
}

#[test]
fn text_that_is_no_sound_diff_is_refused() {
    with_repository(&[], async |repo| {
        assert!(review(&repo, " \n").await.unwrap().change.files.is_empty());
        let adding = |path: &str| format!("--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+x\n");
        for (diff, complaint) in [
            ("fatal: bad revision\n".to_owned(), "not a unified diff"),
            (adding("b/../outside"), "no file of this project"),
            (adding("/tmp/outside"), "no file of this project"),
            (adding("b/.GIT/config"), "no file of this project"),
            (adding("b/a") + "+hidden\n", "line 5: a hunk is longer"),
            (adding("b/a").replace("+1 @@", "+1,2 @@"), "line 5: a hunk does not have"),
            (format!("diff --git a/yarn.lock b/yarn.lock\n{}", adding("b/a.js")), "two names"),
            ("diff --cc a\n".to_owned(), "combined diff"),
        ] {
            let error = whole(review(&repo, &diff).await.err().unwrap());
            assert!(error.contains(complaint), "{diff}: {error}");
        }
    });
}
