//! Tests what is proposed for each kind of project, and that an edit keeps the rest of the file.

use super::{
    Proposal,
    document::{self, Edit},
    propose,
};
use crate::testing::World;
use std::fs;

const TESTED: &str = r#"{"scripts": {"test": "node --test"}}"#;
const UNITTEST: &str = "import unittest\nclass A(unittest.TestCase): pass";

/// A file's path and its text.
type Files<'a> = &'a [(&'a str, &'a str)];

fn write(world: &World, folder: &str, files: Files) {
    for (path, text) in files {
        let path = world.project.join(folder).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn proposal(world: &World, folder: &str) -> Proposal {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(propose(&world.project.join(folder), &world.env))
}

/// Each case is a project's files, and its commands as `setup; setup => check; check`.
fn check(cases: &[(Files, &str)]) {
    let world = World::new();
    for (number, (files, _)) in cases.iter().enumerate() {
        write(&world, &number.to_string(), files);
    }
    world.init_repository(&world.project);
    for (number, (files, expected)) in cases.iter().enumerate() {
        let Proposal { setup, check, .. } = proposal(&world, &number.to_string());
        let found = format!("{} => {}", setup.join("; "), check.join("; ")).replace(".venv/bin/python", "PY");
        assert_eq!(found.trim(), *expected, "{files:?}");
    }
}

#[test]
fn a_node_project_is_installed_by_its_own_manager() {
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    let declared = r#"{"packageManager": "yarn@4.1.0", "scripts": {"test": "react-scripts test"}}"#;
    check(&[
        (&[("package.json", TESTED), ("package-lock.json", "")], "npm ci => npm test"),
        (&[("package.json", placeholder)], "npm install --no-package-lock =>"),
        (
            &[("package.json", TESTED), ("pnpm-lock.yaml", ""), ("package-lock.json", ""), ("a/package.json", TESTED)],
            "pnpm install --frozen-lockfile => pnpm test",
        ),
        (&[("package.json", TESTED), ("yarn.lock", "# v1")], "yarn install --frozen-lockfile => yarn test"),
        (&[("package.json", TESTED), ("yarn.lock", "#\n__metadata:")], "yarn install --immutable => yarn test"),
        (&[("package.json", declared)], "yarn install --no-immutable => CI=true yarn test"),
        (&[("package.json", "{")], "=>"),
    ]);
}

#[test]
fn a_python_project_gets_its_own_environment_with_its_test_runner() {
    let extra = "[project]\nname = 'a'\n[project.optional-dependencies]\ndocs = ['x']\nqa = ['pytest>=8']";
    let group = "[project]\nname = 'a'\n[dependency-groups]\ndev = ['pytest']";
    let bare = "[project]\nname = 'a'";
    let plain_test = ("tests/test_a.py", "def test_a(): pass");
    check(&[
        (&[("pyproject.toml", group), ("uv.lock", "")], "uv sync --frozen => uv run --no-sync python -m pytest"),
        (
            &[("pyproject.toml", extra), ("uv.lock", "")],
            "uv sync --frozen --extra qa => uv run --no-sync python -m pytest",
        ),
        (
            &[("pyproject.toml", bare), ("uv.lock", ""), plain_test],
            "uv sync --frozen; uv pip install --python PY pytest => uv run --no-sync python -m pytest",
        ),
        (&[("pyproject.toml", extra)], "python3 -m venv .venv; PY -m pip install -e '.[qa]' => PY -m pytest"),
        (
            &[("pyproject.toml", group)],
            "python3 -m venv .venv; PY -m pip install 'pip>=25.1'; PY -m pip install --group dev => PY -m pytest",
        ),
        (
            &[("requirements.txt", "pytest-mock"), plain_test],
            "python3 -m venv .venv; PY -m pip install -r requirements.txt; PY -m pip install pytest => PY -m pytest",
        ),
        (
            &[("requirements.txt", "flask"), ("requirements-dev.txt", "pytest==8.0")],
            "python3 -m venv .venv; PY -m pip install -r requirements.txt -r requirements-dev.txt => PY -m pytest",
        ),
        (
            &[("pyproject.toml", bare), ("tests/test_a.py", UNITTEST)],
            "python3 -m venv .venv => PY -m unittest discover -s tests",
        ),
        (
            &[("pyproject.toml", bare), ("a/test_a.py", UNITTEST), ("b/test_b.py", UNITTEST)],
            "python3 -m venv .venv; PY -m pip install pytest => PY -m pytest",
        ),
        (&[("pyproject.toml", "[tool.ruff]")], "=>"),
    ]);
}

#[test]
fn each_part_of_a_mixed_repository_gets_its_commands() {
    check(&[
        (
            &[("Cargo.toml", "[workspace]"), ("core/Cargo.toml", ""), ("Makefile", "test:")],
            "cargo fetch => cargo test --offline --workspace",
        ),
        (
            &[
                ("go.mod", ""),
                ("my web/package.json", TESTED),
                ("my web/package-lock.json", ""),
                ("examples/a/Cargo.toml", ""),
            ],
            "cd 'my web' && npm ci; go mod download => cd 'my web' && npm test; go test ./...",
        ),
        (&[("Makefile", "test := 1\n.PHONY: test\nall check: a\n\techo test: b")], "=> make check"),
    ]);
}

#[test]
fn only_what_a_worktree_will_have_counts() {
    let world = World::new();
    write(&world, "", &[("package.json", TESTED), (".gitignore", ".env"), (".env", "KEY=1")]);
    world.init_repository(&world.project);
    write(&world, "", &[("package-lock.json", "")]);
    let found = proposal(&world, "");
    assert_eq!(found.setup, ["npm install --no-package-lock"]);
    assert!(found.notes.iter().any(|note| note.contains(".worktreeinclude")), "{found:?}");
}

#[test]
fn an_edit_keeps_comments_and_line_endings() {
    let source = "# Top\nsetup = 'a' # Beside\ncheck = [\n  # Slow\n  'b',\n  'c',\n]\n\n\
                  [review]\n# Strict\nfail_on = 'low'\nverify = false\n";
    let edits = vec![
        Edit { path: "setup", value: Some("x".into()) },
        Edit { path: "check", value: Some(document::commands(&["b".into(), "d".into()])) },
        Edit { path: "review.fail_on", value: None },
        Edit { path: "sandbox.network", value: Some(true.into()) },
    ];
    let expected = "# Top\nsetup = \"x\" # Beside\ncheck = [\n  # Slow\n  'b',\n  \"d\",\n]\n\n\
                    [review]\nverify = false\n\n[sandbox]\nnetwork = true\n# Strict\n";
    assert_eq!(document::edited(&source.replace('\n', "\r\n"), edits), Ok(expected.replace('\n', "\r\n")));
}
