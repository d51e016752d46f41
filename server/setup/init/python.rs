//! Proposes the commands of a Python project, with uv or with pip. Either installs into the worktree's own `.venv`.

use super::{Proposal, folder::Folder, quote};
use toml::{Table, Value};

const PYTHON: &str = ".venv/bin/python";
const REQUIREMENTS: [&str; 11] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/base.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
    "tests/requirements.txt",
];
/// The usual names of the extra or the dependency group that the tests need, best first.
const TEST_SETS: [&str; 4] = ["test", "tests", "testing", "dev"];
/// How many test files are read to tell whether they need pytest.
const TESTS_READ: usize = 50;

struct Project<'a> {
    folder: &'a Folder<'a>,
    pyproject: Value,
    runner: Option<Runner>,
}

#[derive(PartialEq)]
enum Runner {
    Pytest,
    Django,
    /// With the arguments that make it find the tests.
    Unittest(String),
}

pub(super) fn propose(folder: &Folder) -> Option<Proposal> {
    let pyproject = Value::Table(folder.text("pyproject.toml").parse::<Table>().unwrap_or_default());
    let project = Project { folder, pyproject, runner: Runner::of(folder) };
    let uses_uv = folder.has("uv.lock") || project.get("tool.uv").is_some();
    if uses_uv && (project.get("project").is_some() || project.get("tool.uv.workspace").is_some()) {
        Some(project.with_uv())
    } else {
        project.with_pip()
    }
}

impl Project<'_> {
    fn with_uv(&self) -> Proposal {
        let mut sync = "uv sync".to_owned();
        if self.folder.has_lock("uv.lock", "pyproject.toml") {
            sync += " --frozen";
        }
        if self.get("tool.uv.workspace").is_some() {
            sync += " --all-packages";
        }
        let mut has_pytest = ["project.dependencies", "tool.uv.dev-dependencies", "dependency-groups.dev"]
            .into_iter()
            .any(|path| self.get(path).is_some_and(lists_pytest));
        for (table, flag) in [("dependency-groups", "--group"), ("project.optional-dependencies", "--extra")] {
            if let Some((name, packages)) = self.test_set(table) {
                // The group `dev` is installed unless the project chooses others.
                if (flag, name) != ("--group", "dev") || self.get("tool.uv.default-groups").is_some() {
                    sync += &format!(" {flag} {}", quote(name));
                }
                has_pytest |= lists_pytest(packages);
            }
        }
        let mut proposal = Proposal { setup: vec![sync], ..Proposal::of("uv") };
        if self.runner == Some(Runner::Pytest) && !has_pytest {
            // Without the flag, uv would install into whichever environment the user has activated.
            proposal.setup.push(format!("uv pip install --python {PYTHON} pytest"));
        }
        proposal.check.extend(self.runner.as_ref().map(|runner| runner.command("uv run --no-sync python")));
        proposal
    }

    fn with_pip(&self) -> Option<Proposal> {
        let mut installs = Vec::new();
        let mut has_pytest = false;
        let mut files = Vec::new();
        for file in REQUIREMENTS.into_iter().filter(|file| self.folder.has(file)) {
            files.push(format!("-r {file}"));
            has_pytest |= self.folder.text(file).lines().any(is_pytest);
        }
        // Files with hashes cannot be installed together with anything that has none.
        if !files.is_empty() {
            installs.push(files.join(" "));
        }
        if self.is_package() {
            let extra = self.test_set("project.optional-dependencies");
            has_pytest |= self.get("project.dependencies").is_some_and(lists_pytest);
            has_pytest |= extra.is_some_and(|(_, packages)| lists_pytest(packages));
            installs.push(extra.map_or("-e .".to_owned(), |(name, _)| format!("-e {}", quote(&format!(".[{name}]")))));
        }
        if let Some((name, packages)) = self.test_set("dependency-groups") {
            // An older pip has no dependency groups.
            installs.extend(["'pip>=25.1'".to_owned(), format!("--group {}", quote(name))]);
            has_pytest |= lists_pytest(packages);
        }
        if self.runner == Some(Runner::Pytest) && !has_pytest {
            installs.push("pytest".into());
        }
        if installs.is_empty() && self.runner.is_none() {
            return None;
        }
        let mut proposal = Proposal { setup: vec!["python3 -m venv .venv".into()], ..Proposal::of("pip") };
        proposal.setup.extend(installs.iter().map(|what| format!("{PYTHON} -m pip install {what}")));
        proposal.check.extend(self.runner.as_ref().map(|runner| runner.command(PYTHON)));
        if let Some(lock) = ["poetry.lock", "pdm.lock", "Pipfile.lock"].into_iter().find(|name| self.folder.has(name)) {
            proposal.notes.push(format!("pip does not read {lock}, so add whatever else the tests need to `setup`."));
        }
        Some(proposal)
    }

    /// Whether the project itself is to be installed. An application that only names itself often cannot be.
    fn is_package(&self) -> bool {
        if self.get("tool.poetry.package-mode").and_then(Value::as_bool) == Some(false) {
            return false;
        }
        if self.folder.has("setup.py") || self.get("build-system").is_some() {
            return true;
        }
        let dependencies = self.get("project.dependencies").and_then(Value::as_array);
        let needs_installing = dependencies.is_some_and(|list| !list.is_empty())
            || self.get("project.optional-dependencies").is_some()
            || self.folder.files().iter().any(|file| file.starts_with("src/") && file.ends_with(".py"));
        self.get("project").is_some() && needs_installing && !self.folder.has("requirements.txt")
    }

    /// The name and the packages of the extra or the group that the tests need.
    fn test_set(&self, table: &str) -> Option<(&str, &Value)> {
        let sets = self.get(table)?.as_table()?;
        let usual = || TEST_SETS.iter().filter_map(|name| sets.get_key_value(*name));
        let with_pytest = usual().chain(sets).find(|(_, packages)| lists_pytest(packages));
        with_pytest.or(usual().next()).map(|(name, packages)| (name.as_str(), packages))
    }

    /// The value in `pyproject.toml` at a dotted path.
    fn get(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.pyproject, |value, key| value.get(key))
    }
}

impl Runner {
    fn of(folder: &Folder) -> Option<Self> {
        let files = folder.files();
        let name_of = |file: &str| file.rsplit('/').next().unwrap_or_default().to_owned();
        let is_test = |name: &str| name.ends_with("_test.py") || name.starts_with("test") && name.ends_with(".py");
        let tests: Vec<&str> = files.iter().copied().filter(|file| is_test(&name_of(file))).collect();
        let mut settings = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini"].into_iter().chain(REQUIREMENTS);
        if folder.has("pytest.ini")
            || files.iter().any(|file| name_of(file) == "conftest.py")
            || settings.any(|file| folder.text(file).contains("pytest"))
        {
            return Some(Self::Pytest);
        }
        let first = tests.first()?;
        if folder.has("manage.py") {
            return Some(Self::Django);
        }
        // Before Python 3.12, unittest passes if it finds no test, so it is chosen only where it is sure to find all.
        let parent_of = |file: &str| file.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
        let parent = parent_of(first);
        let are_all_found = tests.iter().all(|file| parent_of(file) == parent && name_of(file).starts_with("test"));
        let is_for_unittest = |file: &&str| {
            let source = folder.text(file);
            source.contains("TestCase") && !source.contains("pytest") && !source.contains("\ndef test")
        };
        if !are_all_found || !tests.iter().take(TESTS_READ).all(is_for_unittest) {
            return Some(Self::Pytest);
        }
        Some(Self::Unittest(if parent.is_empty() {
            String::new()
        } else if folder.has(&format!("{parent}/__init__.py")) {
            format!(" discover -s {} -t .", quote(&parent))
        } else {
            format!(" discover -s {}", quote(&parent))
        }))
    }

    fn command(&self, python: &str) -> String {
        match self {
            Self::Pytest => format!("{python} -m pytest"),
            Self::Django => format!("{python} manage.py test"),
            Self::Unittest(arguments) => format!("{python} -m unittest{arguments}"),
        }
    }
}

fn lists_pytest(packages: &Value) -> bool {
    packages.as_array().is_some_and(|list| list.iter().filter_map(Value::as_str).any(is_pytest))
}

/// Whether a requirement, such as `pytest>=8`, is pytest itself.
fn is_pytest(requirement: &str) -> bool {
    let name = requirement.trim().split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next();
    name.is_some_and(|name| name.eq_ignore_ascii_case("pytest"))
}
