//! Tests where the settings are read from, how their mistakes are reported, and what needs trust.

use super::*;
use crate::{
    host::{git, platform},
    model::{ErrorKind, fail_on::FailOn},
};
use std::fs;

const FILE: &str = ".agents/convene.toml";

/// A user's home folder, with a repository and Convene's folder in it.
struct Machine {
    _temp: tempfile::TempDir,
    root: PathBuf,
    project: PathBuf,
    env: Env,
    home: Home,
}

impl Machine {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let env = Env::from_iter([("HOME", root.clone()), ("PATH", root.join("tools/bin"))]);
        let machine = Self { _temp: temp, project: root.join("shop"), env, home: Home::at(&root.join("state")), root };
        machine.write(".git/HEAD", "ref: refs/heads/main\n");
        machine
    }

    fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn load(&self, folder: impl AsRef<Path>) -> Result<ProjectConfig> {
        ProjectConfig::load(&self.project.join(folder), &self.env, &self.home)
    }

    fn trust(&self, folder: &str) {
        let file = Location::of(&self.project.join(folder), &self.home).unwrap().settings_file().unwrap();
        SettingsFile::read(file, &self.env, &self.home).unwrap().grant(&self.home).unwrap();
    }

    fn include(&self) -> WorktreeInclude {
        WorktreeInclude::load(&self.project, &self.env, &self.home).unwrap()
    }
}

#[test]
fn every_setting_is_read() {
    let machine = Machine::new();
    machine.write(
        FILE,
        "setup = 'npm ci'\ncheck = ['a', 'b']\ncheck_timeout = '90s'\n\
         [sandbox]\nwritable = ['~/.cache/tool']\nenv = 'DATABASE_URL'\nnetwork = true\n\
         [review]\nreviewers = 'claude, codex'\nfail_on = 'Medium'\nverify = false\ntimeout = '5m'\nfocus = 'Locks'",
    );
    machine.trust("");
    let writable = vec![machine.root.join(".cache/tool")];
    let expected = ProjectConfig {
        setup: vec!["npm ci".into()],
        check: vec!["a".into(), "b".into()],
        check_timeout: Duration::from_secs(90),
        sandbox: SandboxSettings { writable, env: vec!["DATABASE_URL".into()], network: true },
        ..ProjectConfig::default()
    };
    assert_eq!(machine.load(""), Ok(expected));
    let expected = ReviewDefaults {
        reviewers: vec!["claude".into(), "codex".into()],
        fail_on: Some(FailOn::Medium),
        focus: Some("Locks".into()),
        verify: Some(false),
        timeout: Some(Duration::from_secs(300)),
    };
    assert_eq!(ReviewDefaults::load(&machine.project, &machine.env, &machine.home), Ok(expected));
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let machine = Machine::new();
    for (text, line, cause) in [
        ("\nchekc = 'x'", 2, "Did you mean `check`?"),
        ("[sandbx]", 1, "Did you mean `sandbox`?"),
        ("[review]\r\nfail-on = 'low'", 2, "Did you mean `fail_on`?"),
        ("[sandbox]\ncheck = 'x'", 2, "at the top of the file"),
        ("network = true", 1, "under [sandbox]"),
        ("\ncheck = npm test", 2, "quote"),
        ("check = “make”", 1, "U+201C"),
        ("check = 'npm\u{a0}test'", 1, "no-break"),
        ("check = 'a'\ncheck = 'b'", 2, "duplicate"),
        ("check = ' '", 1, "empty value"),
        ("check = '# later'", 1, "only a comment"),
        ("check = [\n'a',\n3]", 3, "must be text in quotes"),
        ("check = \"a\\u001b[2K\"", 1, "control character"),
        ("[check]\nrun = 'x'", 1, "must be text in quotes"),
        ("check_timeout = 600", 1, "a number and a unit"),
        ("setup_timeout = '600'", 1, "has no unit"),
        ("sandbox = true", 1, "must be a table"),
        ("\nsandbox.network = 'yes'", 2, "true or false"),
        ("sandbox = { env = ['KEY=secret'] }", 1, "`KEY=…` is not the name"),
        ("[review]\nfail_on = 'meduim'", 2, "Did you mean `medium`?"),
    ] {
        machine.write(FILE, text);
        let error = machine.load("").unwrap_err();
        let start = format!("{}, line {line}: ", machine.project.join(FILE).display());
        assert_eq!(error.kind, ErrorKind::ConfigInvalid);
        assert!(error.message.starts_with(&start) && error.to_string().contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_folder_that_would_undo_the_sandbox_cannot_be_writable() {
    let machine = Machine::new();
    platform::make_link(&machine.root, &machine.root.join("shortcut")).unwrap();
    for (folder, cause) in [
        ("~", "it is your home folder"),
        ("~/", "it is your home folder"),
        ("~/shortcut", "it is your home folder"),
        ("/", "which is your home folder"),
        ("~/.cache/..", "`..`"),
        ("~/.ssh", "your keys"),
        ("~/state/trusted", "Convene's own folder"),
        ("~/shop/.git", "your own checkout"),
        ("~/tools", "on your PATH"),
        ("/etc/tool", "of the system"),
        ("target", "must begin with"),
        ("~root/x", "must begin with"),
        ("~/.cache/*", "not expanded"),
    ] {
        machine.write(FILE, format!("[sandbox]\nwritable = ['{folder}']"));
        let message = machine.load("").unwrap_err().message;
        assert!(message.contains("line 2") && message.contains(cause), "{folder}: {message}");
    }
}

#[test]
fn trust_is_given_to_the_meaning_of_one_file_of_one_project() {
    let mut machine = Machine::new();
    machine.write(FILE, "# Nothing yet.");
    assert_eq!(machine.load(""), Ok(ProjectConfig::default()));
    machine.write(FILE, "check = 'make test'");
    let refusal = machine.load("").unwrap_err();
    assert!(refusal.kind == ErrorKind::ProjectUntrusted && refusal.hints[0].contains("convene trust"));
    assert_eq!(ReviewDefaults::load(&machine.project, &machine.env, &machine.home), Ok(ReviewDefaults::default()));

    machine.trust("");
    let reworded = "\u{feff}# Tests\r\ncheck = [\"make test\"]\r\n";
    machine.write(FILE, reworded.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    assert_eq!(machine.load("").unwrap().check, ["make test"]);

    for other in ["api", "../other"] {
        machine.write(format!("{other}/{FILE}"), reworded);
        assert_eq!(machine.load(other).unwrap_err().kind, ErrorKind::ProjectUntrusted);
    }
    machine.write(FILE, "check = 'make test'\nsandbox.network = true");
    assert!(machine.load("").unwrap_err().message.contains("has changed since"));
    machine.env.set("CONVENE_TRUST_PROJECT", "1");
    assert!(machine.load("").unwrap().sandbox.network);
}

#[test]
fn settings_that_were_replaced_cannot_be_put_back() {
    let machine = Machine::new();
    let loose = "check = 'x'\nsandbox.network = true";
    for text in [loose, "check = 'x'"] {
        machine.write(FILE, text);
        machine.trust("");
    }
    machine.write(FILE, loose);
    assert_eq!(machine.load("").unwrap_err().kind, ErrorKind::ProjectUntrusted);
}

#[test]
fn the_nearest_file_in_the_checkout_holds() {
    let mut machine = Machine::new();
    machine.env.set("CONVENE_TRUST_PROJECT", "1");
    machine.write(machine.root.join(FILE), "check = 'outside'");
    assert_eq!(machine.load(""), Ok(ProjectConfig::default()));
    machine.write(FILE, "check = 'top'");
    machine.write(format!("api/{FILE}"), "check = 'api'");
    for (cwd, folder, check) in [("web", "", "top"), ("api/src", "api", "api")] {
        let config = machine.load(cwd).unwrap();
        assert_eq!((config.folder, config.check), (folder.into(), vec![check.to_owned()]));
    }

    fs::remove_dir_all(machine.project.join("api/.agents")).unwrap();
    platform::make_link(&machine.root.join(".agents"), &machine.project.join("api/.agents")).unwrap();
    assert!(machine.load("api").unwrap_err().message.contains("out of the project"));
}

#[test]
fn a_copy_that_an_agent_works_in_never_supplies_the_settings() {
    let mut machine = Machine::new();
    machine.env.set("CONVENE_TRUST_PROJECT", "1");
    machine.write(FILE, "check = 'users'");
    let worktree = machine.home.path().join(format!("worktrees/shop-{}/job", git::project(&machine.project).id));
    machine.write(".git/worktrees/job/commondir", "../..");
    machine.write(worktree.join(".git"), format!("gitdir: {}/.git/worktrees/job", machine.project.display()));
    let snapshot = machine.home.reviews().join("project/0/code");
    let forged = machine.root.join("forged");
    for copy in [&worktree, &worktree.join("src"), &snapshot, &forged] {
        machine.write(copy.join(FILE), "check = 'agents'");
    }
    assert_eq!(machine.load(worktree.join("src")).unwrap().check, ["users"]);
    assert_eq!(machine.load(&snapshot), Ok(ProjectConfig::default()));

    machine.write(forged.join(".git/HEAD"), "");
    machine.write(worktree.join(".git"), format!("gitdir: {}/.git", forged.display()));
    assert_eq!(machine.load(&worktree), Ok(ProjectConfig::default()));
}

#[test]
fn a_linked_worktree_has_its_own_files_or_else_the_main_checkouts() {
    let machine = Machine::new();
    machine.write(".git/worktrees/topic/commondir", "../..");
    machine.write("../topic/.git", format!("gitdir: {}/.git/worktrees/topic", machine.project.display()));
    machine.write(FILE, "check = 'main'");
    machine.write(".worktreeinclude", ".env");
    assert_eq!(machine.load("../topic").unwrap_err().kind, ErrorKind::ProjectUntrusted);
    machine.trust("");
    assert_eq!(machine.load("../topic").unwrap().check, ["main"]);
    let linked = Location::of(&machine.root.join("topic"), &machine.home).unwrap();
    assert_eq!(linked.include_file().unwrap().top, machine.project);

    machine.write(format!("../topic/{FILE}"), "check = 'topic'");
    assert_eq!(machine.load("../topic").unwrap_err().kind, ErrorKind::ProjectUntrusted);
    machine.trust("../topic");
    assert_eq!(machine.load("../topic").unwrap().check, ["topic"]);
    assert_eq!(machine.load("").unwrap().check, ["main"]);
}

#[test]
fn an_include_file_that_cannot_be_used_is_only_a_warning() {
    let machine = Machine::new();
    let warns = |words: &str| matches!(machine.include(), WorktreeInclude::Untrusted(it) if it.contains(words));
    assert_eq!(machine.include(), WorktreeInclude::Absent);
    machine.write(".worktreeinclude", ".env\n");
    assert!(warns("convene trust"));

    let file = Location::of(&machine.project, &machine.home).unwrap().include_file().unwrap();
    IncludeFile::read(file).unwrap().grant(&machine.home).unwrap();
    machine.write(".worktreeinclude", "\u{feff}# Keys\r\n\r\n.env  \r\n");
    assert_eq!(machine.include(), WorktreeInclude::Patterns(".env\n".into()));
    machine.write(".worktreeinclude", b".env\n\xe9");
    assert!(warns("line 2"));
}

crate::model::mangle::survives!(
    ["setup = ['a']\ncheck_timeout = '1m'\n[sandbox]\nwritable = ['~/a']\n[review]\nfail_on = 'low'"],
    |text| {
        let rules = writable::WritableRules::new(Path::new("/shop"), &Env::default(), &Home::at(Path::new("/state")));
        parse::settings(Path::new(FILE), text, &rules)
    }
);
