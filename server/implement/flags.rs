//! Finds the edits by which a change could make its own check pass: those to existing tests, and those to the files that
//! decide what the check runs. It goes by names and conventions, so it can miss some.

use super::model::CheckPlan;
use crate::model::path::normalize;
use regex::Regex;
use serde_json::Value;
use std::{collections::BTreeSet, path::Path, sync::LazyLock};

static TEST_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let folder = r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/";
    let name = r"(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$|[._-](test|spec)s?\.\w+$|[a-z](Test|Spec)s?\.\w+$";
    Regex::new(&format!("{folder}|{name}")).expect("the pattern is valid")
});

/// A line of a patch that removes a Rust test or one of its assertions, or turns one off. Rust keeps tests beside the code.
static RUST_TEST_EDIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^-\s*(#\[(\w+::)?test\b|assert(_eq|_ne)?!)|^\+\s*#\[(ignore|should_panic)")
        .expect("the pattern is valid")
});

/// The settings of test runners, which can leave tests out.
static RUNNER_SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    let names =
        r"(jest|vitest|playwright|karma)\.conf(ig)?\.\w+|\.mocharc\.\w+|pytest\.(ini|toml)|tox\.ini|noxfile\.py";
    Regex::new(&format!(r"(^|/)({names}|\.cargo/config(\.toml)?|nextest\.toml|\.agents/convene\.toml)$"))
        .expect("the pattern is valid")
});

/// A changed file, with both its versions where those have been read.
pub struct Edit<'a> {
    /// The path from the top of the checkout.
    pub path: &'a str,
    pub before: Option<&'a str>,
    pub after: Option<&'a str>,
}

/// Whether a file that was there before is a test. `patch` is the lines of its diff.
pub fn is_test_edit(path: &str, patch: &[&str]) -> bool {
    TEST_PATH.is_match(path) || (path.ends_with(".rs") && patch.iter().any(|line| RUST_TEST_EDIT.is_match(line)))
}

/// Whether [`defines_check`] needs the file's contents, since only a part of it is about the check.
pub fn is_mixed(path: &str) -> bool {
    matches!(file_name(path), "package.json" | "pyproject.toml" | "Cargo.toml")
}

/// Whether the edit changes what the check runs.
pub fn defines_check(edit: &Edit, check: &CheckPlan) -> bool {
    let words: Vec<String> = check.commands.iter().flat_map(|command| words_of(command)).collect();
    let uses = |programs: &[&str]| words.iter().any(|word| programs.contains(&file_name(word)));
    let is_beside_check = Path::new(edit.path).parent() == Some(&check.folder);
    match file_name(edit.path) {
        "package.json" if uses(&["npm", "pnpm", "yarn", "bun", "npx"]) => changes_scripts(edit, &words),
        "pyproject.toml" => changes_toml(edit, &["tool.pytest", "tool.tox"]),
        "Cargo.toml" => {
            edit.before.is_some()
                && changes_toml(
                    edit,
                    &["lib.test", "package.autotests", "workspace.exclude", "workspace.default-members"],
                )
        }
        "Makefile" | "GNUmakefile" | "makefile" => is_beside_check && uses(&["make"]),
        "justfile" => is_beside_check && uses(&["just"]),
        _ if RUNNER_SETTINGS.is_match(edit.path) => true,
        // A command may name the tests that it runs, and adding to those is no change of the check.
        name if TEST_PATH.is_match(edit.path) && !name.ends_with(".sh") => false,
        _ => words.iter().any(|word| normalize(&check.folder.join(word)) == Path::new(edit.path)),
    }
}

/// Whether a script that the check runs, directly or through another, differs between the two versions.
fn changes_scripts(edit: &Edit, words: &[String]) -> bool {
    let parse = |text: Option<&str>| serde_json::from_str(text.unwrap_or_default()).unwrap_or(Value::Null);
    let before = parse(edit.before);
    let after = parse(edit.after);
    // A new package brings tests of its own, and takes none away.
    if before.is_null() {
        return false;
    }
    let mut pending = words.to_vec();
    let mut seen = BTreeSet::new();
    while let Some(word) = pending.pop() {
        if !seen.insert(word.clone()) {
            continue;
        }
        for script in [format!("pre{word}"), format!("post{word}"), word] {
            if before["scripts"][&script] != after["scripts"][&script] {
                return true;
            }
            pending.extend(words_of(before["scripts"][&script].as_str().unwrap_or_default()));
        }
    }
    ["jest", "mocha", "ava"].iter().any(|runner| before[runner] != after[runner])
}

fn changes_toml(edit: &Edit, keys: &[&str]) -> bool {
    let parse = |text: Option<&str>| toml::from_str::<Value>(text.unwrap_or_default()).unwrap_or(Value::Null);
    let before = parse(edit.before);
    let after = parse(edit.after);
    keys.iter().map(|key| format!("/{}", key.replace('.', "/"))).any(|key| before.pointer(&key) != after.pointer(&key))
}

fn words_of(command: &str) -> Vec<String> {
    let is_break = |c: char| c.is_whitespace() || "&|;()<>'\"=".contains(c);
    command.split(is_break).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defines(command: &str, path: &str, before: &str, after: &str) -> bool {
        let check = CheckPlan {
            request: Default::default(),
            commands: vec![command.into()],
            folder: Default::default(),
            has_network: false,
            writable: Vec::new(),
        };
        defines_check(&Edit { path, before: Some(before), after: Some(after) }, &check)
    }

    #[test]
    fn tests_are_known_by_their_names_and_in_rust_by_their_lines() {
        for path in ["test/a.js", "src/a.test.ts", "pkg/a_test.go", "test_a.py", "src/tests.rs", "src/OrderTest.java"] {
            assert!(is_test_edit(path, &[]), "{path}");
        }
        for path in ["src/latest.js", "contest/a.py", "src/attestation.rs", "src/Contest.java"] {
            assert!(!is_test_edit(path, &["+let a = 1;"]), "{path}");
        }
        assert!(is_test_edit("src/lib.rs", &["-        assert_eq!(total, 3);"]));
        assert!(is_test_edit("src/lib.rs", &["+    #[ignore]"]));
        assert!(!is_test_edit("src/lib.rs", &["+    #[test]", "+    assert!(works());"]));
    }

    #[test]
    fn only_the_parts_of_a_manifest_that_the_check_uses_define_it() {
        let scripts = r#"{"scripts": {"test": "npm run unit", "unit": "jest", "start": "node ."}}"#;
        for (from, to, expected) in [
            ("\"jest\"", "\"true\"", true),
            ("\"start\"", "\"pretest\"", true),
            ("node .", "node app.js", false),
            ("}}", "}, \"dependencies\": {\"a\": \"1\"}}", false),
            ("}}", "}, \"jest\": {\"testMatch\": []}}", true),
        ] {
            assert_eq!(defines("npm test", "package.json", scripts, &scripts.replace(from, to)), expected, "{to}");
        }
        assert!(defines("pytest", "pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k nothing'"));
        assert!(!defines("pytest", "pyproject.toml", "", "[project]\ndependencies = ['a']"));
    }

    #[test]
    fn a_script_that_the_check_names_defines_it_and_a_test_does_not() {
        for (command, path, expected) in [
            ("./scripts/check.sh --all", "scripts/check.sh", true),
            ("sh test/run.sh", "test/run.sh", true),
            ("make test", "Makefile", true),
            ("npm test", "Makefile", false),
            ("npm test", ".agents/convene.toml", true),
            ("npm test", "vitest.config.ts", true),
            ("pytest tests/test_a.py", "tests/test_a.py", false),
            ("cargo test", "src/lib.rs", false),
        ] {
            assert_eq!(defines(command, path, "", "x"), expected, "{command} {path}");
        }
    }
}
