//! Tests of the history tools, on real repositories.

use super::*;

use serde_json::{Value, json};
use std::fs;

struct Repository {
    top: PathBuf,
    env: Env,
    _folder: tempfile::TempDir,
}

impl Repository {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let env = Env::from_iter([("PATH", env!("PATH")), ("GIT_CONFIG_NOSYSTEM", "1")]);
        let repository = Self { top: folder.path().canonicalize().unwrap(), env, _folder: folder };
        repository.git(&["init", "--template=", "--initial-branch=main"]).await;
        repository
    }

    async fn git(&self, args: &[&str]) -> String {
        let git = Git::new(&self.top, &self.env).unwrap().setting("user.name", "Ann").setting("user.email", "a@b");
        read(&git, args).await.unwrap().trim_end().to_owned()
    }

    fn write(&self, path: &str, contents: &str) {
        let file = self.top.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, contents).unwrap();
    }

    async fn commit(&self, message: &str, files: &[(&str, &str)]) -> String {
        for (path, contents) in files {
            self.write(path, contents);
        }
        self.git(&["add", "--all"]).await;
        self.git(&["commit", "--message", message]).await;
        self.git(&["rev-parse", "HEAD"]).await
    }

    fn history(&self, folder: &str) -> History {
        History::of_checkout(&self.top.join(folder), &self.env).unwrap()
    }

    fn reader(&self, denied: &[&str]) -> HistoryReader {
        let denials = denied.iter().map(|pattern| Denial::of_reading(self.top.clone(), pattern)).collect();
        self.history("").open(&self.top, denials).unwrap()
    }
}

/// What the agent is told, which for a refusal begins with its kind.
async fn call(reader: &HistoryReader, tool: TurnTool, given: Value) -> String {
    reader.call(tool, given).await.unwrap_or_else(|error| format!("{}: {error}", error.kind))
}

#[tokio::test]
async fn shows_the_log_diffs_blame_and_old_files() {
    let repository = Repository::new().await;
    repository.commit("Begin", &[("a.txt", "one\n"), ("b.txt", "same\n")]).await;
    repository.commit("Add two", &[("a.txt", "one\ntwo\n")]).await;
    repository.write("a.txt", "one\ntwo\nthree\n");
    repository.write("new.txt", "");
    let reader = repository.reader(&[]);
    for (tool, given, has, lacks) in [
        (TurnTool::GitLog, json!(null), "Ann: Add two\n", "more"),
        (TurnTool::GitLog, json!({"path": "b.txt", "revision": ""}), "Ann: Begin", "Add two"),
        (TurnTool::GitLog, json!({"message": "TWO"}), "Add two", "Begin"),
        (TurnTool::GitDiff, json!({}), "+three\n\nUntracked files:\nnew.txt", "b.txt"),
        (TurnTool::GitDiff, json!({"from": "HEAD~1", "to": "main"}), "+two", "three"),
        (TurnTool::GitShow, json!({"revision": "HEAD^", "path": repository.top.join("a.txt")}), "one", "two"),
        (TurnTool::GitShow, json!({"revision": "HEAD^"}), "Begin\n\na.txt: +1 -0\nb.txt", "two"),
        (TurnTool::GitBlame, json!({"path": "./a.txt", "start_line": 2, "end_line": 90}), "2) two", "one"),
        (TurnTool::GitShow, json!({"path": "absent"}), "not_found", "fatal"),
        (TurnTool::GitLog, json!({"output": "x"}), "unknown field `output`", "Ann"),
    ] {
        let said = call(&reader, tool, given.clone()).await;
        assert!(said.contains(has) && !said.contains(lacks), "{tool} {given}: {said}");
    }
}

#[tokio::test]
async fn no_argument_is_an_option_or_a_pattern_or_leaves_the_working_folder() {
    let repository = Repository::new().await;
    repository.commit("Begin", &[("api/a.txt", "inside\n"), ("beside.txt", "private\n")]).await;
    repository.write("beside.txt", "private again\n");
    let blob = repository.git(&["rev-parse", "HEAD:beside.txt"]).await;
    let reader = repository.history("api").open(&repository.top.join("api"), Vec::new()).unwrap();
    assert!(call(&reader, TurnTool::GitShow, json!({})).await.contains("+++ b/a.txt\n@@ -0,0 +1 @@\n+inside"));
    let beside = repository.top.join("beside.txt").display().to_string();
    let described = format!("a.txt-g{blob}");
    let words =
        ["--output=out", "-p", "HEAD:beside.txt", "HEAD^{tree}", ":/", ":(top)beside.txt", "../beside.txt", "*"];
    for word in words.into_iter().chain([&*blob, &*described, &*beside, "\0", "."]) {
        for (tool, given) in [
            (TurnTool::GitLog, json!({"revision": word})),
            (TurnTool::GitLog, json!({"path": word, "message": word})),
            (TurnTool::GitDiff, json!({"from": word, "to": word})),
            (TurnTool::GitDiff, json!({"path": word})),
            (TurnTool::GitShow, json!({"revision": word})),
            (TurnTool::GitShow, json!({"path": word})),
            (TurnTool::GitBlame, json!({"path": word})),
        ] {
            let said = call(&reader, tool, given.clone()).await;
            assert!(!said.contains("private\n") && !said.contains("+private"), "{tool} {given}: {said}");
        }
    }
    assert_eq!(repository.git(&["status", "--porcelain"]).await, " M beside.txt");
}

#[tokio::test]
async fn no_program_that_the_repository_names_is_run_and_nothing_is_written() {
    let repository = Repository::new().await;
    repository.commit("Begin", &[("a.txt", "one\n"), (".gitattributes", "* diff=own filter=own\n")]).await;
    let program = format!("touch '{}' #", repository.top.join("ran").display());
    for key in
        ["diff.external", "diff.own.textconv", "diff.own.command", "filter.own.clean", "core.fsmonitor", "core.pager"]
    {
        repository.git(&["config", key, &program]).await;
    }
    repository.git(&["config", "blame.ignoreRevsFile", "a.txt"]).await;
    repository.write("a.txt", "two\n");
    let index = fs::read(repository.top.join(".git/index")).unwrap();
    let reader = repository.reader(&["secrets"]);
    for (tool, given, expected) in [
        (TurnTool::GitLog, json!({}), "Begin"),
        (TurnTool::GitDiff, json!({}), "+two"),
        (TurnTool::GitShow, json!({}), "+one"),
        (TurnTool::GitShow, json!({"path": "a.txt"}), "one"),
        (TurnTool::GitBlame, json!({"path": "a.txt"}), "1) one"),
    ] {
        let said = call(&reader, tool, given).await;
        assert!(said.contains(expected) && !repository.top.join("ran").exists(), "{tool}: {said}");
    }
    assert_eq!(fs::read(repository.top.join(".git/index")).unwrap(), index);
}

#[tokio::test]
async fn a_denied_file_stays_denied_under_every_name_that_it_has_had() {
    let repository = Repository::new().await;
    let files = [("first", "key-1\n"), ("config", "key-2\n"), ("staged", "key-3\n"), (".env", "key-4\n"), ("dir", "")];
    let begin = repository.commit("Begin", &[&files[..], &[("open", "plain\n")]].concat()).await;
    repository.git(&["mv", "first", "second"]).await;
    repository.git(&["rm", "dir"]).await;
    repository
        .commit("Move", &[("secrets/config", "key-2\n"), ("config", "template\n"), ("dir/a.key", "key-5\n")])
        .await;
    repository.git(&["mv", "second", "secrets/third"]).await;
    repository.commit("Move again", &[]).await;
    repository.git(&["mv", "staged", "secrets/staged"]).await;
    let reader = repository.reader(&["secrets", "**/*.key"]);
    for path in ["first", "config", "staged", ".env", "SECRETS/third"] {
        for tool in [TurnTool::GitShow, TurnTool::GitBlame] {
            let said = call(&reader, tool, json!({"revision": begin, "path": path})).await;
            assert!(said.starts_with("forbidden"), "{tool} {path}: {said}");
        }
    }
    for revision in ["HEAD", "HEAD~1", "HEAD~2"] {
        for (tool, given) in
            [(TurnTool::GitShow, json!({"revision": revision})), (TurnTool::GitDiff, json!({"from": revision}))]
        {
            let said = call(&reader, tool, given).await;
            assert!(said.contains("left out") && !said.contains("key-"), "{tool} {revision}: {said}");
        }
    }
    assert!(call(&reader, TurnTool::GitShow, json!({"revision": begin})).await.contains("+plain"));
}

#[tokio::test]
async fn only_the_commits_within_reach_can_be_named() {
    let repository = Repository::new().await;
    let base = repository.commit("Begin", &[("a.txt", "base\n")]).await;
    repository.git(&["checkout", "-b", "agents/other"]).await;
    let other = repository.commit("Answer", &[("a.txt", "theirs\n")]).await;
    repository.git(&["checkout", "main"]).await;
    repository.commit("Change", &[("a.txt", "changed\n")]).await;
    repository.write("a.txt", "stashed\n");
    repository.git(&["stash"]).await;
    repository.write("a.txt", "uncommitted\n");
    let git = Git::new(&repository.top, &repository.env).unwrap();
    let for_review = History::up_to(base.clone(), git, repository.top.clone(), Vec::new());
    for (history, expected) in [
        (repository.history(""), ["changed", "base", "changed", "theirs", "theirs", "not_found"]),
        (repository.history("").without_other_branches(), ["changed", "base", "changed", "not_", "not_", "not_"]),
        (for_review.clone(), ["base", "base", "not_found", "not_found", "not_found", "not_found"]),
    ] {
        let reader = history.open(&repository.top, Vec::new()).unwrap();
        for (revision, expected) in ["HEAD", &base, "main", "agents/other", &other, "stash"].into_iter().zip(expected) {
            let said = call(&reader, TurnTool::GitShow, json!({"revision": revision, "path": "a.txt"})).await;
            assert!(said.starts_with(expected), "{revision}: {said}");
        }
    }
    let reader = for_review.open(Path::new("/snapshot"), Vec::new()).unwrap();
    assert_eq!(call(&reader, TurnTool::GitDiff, json!({})).await, "No tracked file differs.\n");
}

#[test]
fn the_pages_of_a_long_result_join_up() {
    let whole: String = (1..=9000).map(|number| format!("line {number}\n")).collect();
    let mut joined = String::new();
    let mut start = 1;
    loop {
        let shown = page(&whole, start, "");
        assert!(shown.len() < 25_000);
        let Some((lines, note)) = shown.split_once('[') else { break joined.push_str(&shown) };
        joined.push_str(lines);
        start = note.split(['=', ' ']).nth(5).unwrap().parse().unwrap();
    }
    assert_eq!(joined, whole);
    assert_eq!(page(&whole, 9001, ""), "[There are 9000 lines.]");
}
