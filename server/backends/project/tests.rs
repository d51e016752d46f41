//! Tests of what each vendor's project settings deny, and of what each CLI is given of them.

use super::*;
use crate::{
    backends::{Request, codex::Codex, plan::Files, replay},
    model::{Env, turn_options::Transport},
};
use serde_json::json;

/// The settings of a worktree `/tree` of `/project`, whose main checkout has this one file.
fn load(file: &str, text: &str) -> Result<ProjectSettings> {
    let entry: (&str, &str) = (format!("/project/{file}").leak(), text.to_owned().leak());
    let checkouts = vec!["/tree".into(), "/project".into()];
    let workspace = Workspace { checkouts, subfolder: "api".into(), is_repository: true, home: Some("/home".into()) };
    ProjectSettings::load(workspace, &Files(vec![entry].leak()))
}

/// `denied` and `open` are paths with spaces between them.
fn check(project: &ProjectSettings, access: Access, denied: &str, open: &str) {
    for (paths, expected) in [(denied, true), (open, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(project.denied.denial(access, Path::new(path)).is_some(), expected, "{path}");
        }
    }
}

fn claude_denying(rules: &[&str]) -> ProjectSettings {
    load(".claude/settings.local.json", &json!({"permissions": {"deny": rules}}).to_string()).unwrap()
}

#[test]
fn claudes_patterns_mean_what_they_do_in_claude_in_every_checkout() {
    for (rules, denied, open) in [
        (&["Read(./.env)"][..], "/tree/.env /project/.env /tree/api/.env", "/tree/.env.example /other/.env"),
        (&["Read(./secrets/**)"], "/tree/secrets/a/b /tree/api/secrets/a", "/tree/secrets.md"),
        (&["Read(/top)", "Read(conf/k)"], "/tree/top/a /tree/conf/k", "/tree/api/top /tree/api/conf/k"),
        (&["Read(*.pem)", "Read(!ok.pem)"], "/tree/api/a.pem", "/tree/ok.pem"),
        (&["Read(~/.aws/**)", "Read(//etc/*.key)"], "/home/.aws/config /etc/a.key", "/home/a /tree/etc/a.key"),
        (&["Read(//project/local.db)"], "/project/local.db /tree/local.db", "/tree/a"),
        (&["Read(./app/[id]/key)", "Read(./[broken)"], "/tree/app/[id]/key /tree/[broken", "/tree/app/x/key"),
        (&["Read", "Read(**)", "Read(*)", "Read(../**)", "Bash(cat a)", "Edit(a)"], "", "/tree/a /project/a"),
    ] {
        check(&claude_denying(rules), Access::Read, denied, open);
    }
    check(&claude_denying(&["Edit(/docs/**)", "Write(a)"]), Access::Write, "/tree/docs/a /tree/api/a", "/tree/b");
}

#[test]
fn the_other_vendors_deny_paths_too() {
    let opencode = r#"{"permission": {"edit": {"*": "ask", "db/*.sql": "deny"},
        "read": {"*": "allow", "*.key": "deny", "*.pub.key": "allow", "*/private/*": "ask"}}}"#;
    let project = load("opencode.jsonc", opencode).unwrap();
    check(&project, Access::Read, "/tree/a/b.key /tree/a/private/b", "/tree/a.pub.key /tree/db/a.sql");
    check(&project, Access::Write, "/tree/db/old/a.sql", "/tree/a.sql");

    let codex = "default_permissions = 'own'\n[permissions.own]\nextends = ':workspace'\n[permissions.own.filesystem]\n\
        '~/.ssh' = 'deny'\n'/opt' = 'read'\n':workspace_roots' = {'.' = 'write', '**/*.env' = 'deny', docs = 'read'}\n\
        [permissions.unused.filesystem]\n'/etc' = 'deny'";
    let project = load(".codex/config.toml", codex).unwrap();
    check(&project, Access::Read, "/home/.ssh/id /tree/a/b.env", "/tree/docs/a /etc/a");
    check(&project, Access::Write, "/tree/docs/a", "/tree/a /opt/a");

    let project = load("api/.cursor/cli.json", r#"{"permissions": {"deny": ["Read(.env*)", "Shell(rm)"]}}"#).unwrap();
    check(&project, Access::Read, "/tree/api/.env.local", "/tree/.env");
}

#[test]
fn a_file_that_may_deny_something_must_be_understood() {
    let error = load(".claude/settings.json", "{\"permissions\":\n{\"deny\" []}}").err().unwrap();
    assert!(error.message.contains(".claude/settings.json") && error.message.contains("line 2"), "{error}");
    assert!(load(".codex/config.toml", "\nsandbox_mode = read-only").err().unwrap().message.contains("line 2"));
    assert!(load("opencode.json", r#"{"model": {env:MODEL}}"#).is_ok());
    let lone = load(".claude/settings.json", r#"{"permissions": {"deny": "Read(a)"}}"#).unwrap();
    check(&lone, Access::Read, "/tree/a", "");
}

#[test]
fn a_project_can_rule_out_a_tier_for_its_own_cli() {
    let few_writes = "default_permissions = 'a'\npermissions.a.filesystem.':workspace_roots'.docs = 'write'";
    for (backend, file, text, highest) in [
        ("codex", ".codex/config.toml", "sandbox_mode = 'read-only'", Tier::ReadOnly),
        ("codex", ".codex/config.toml", "sandbox_mode = 'danger-full-access'", Tier::Yolo),
        ("codex", ".codex/config.toml", "default_permissions = ':workspace'", Tier::SafeEdit),
        ("codex", ".codex/config.toml", few_writes, Tier::ReadOnly),
        ("claude", ".codex/config.toml", "sandbox_mode = 'read-only'", Tier::Yolo),
        (
            "claude",
            ".claude/settings.json",
            r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#,
            Tier::SafeEdit,
        ),
        ("gemini", ".gemini/settings.json", r#"{"tools": {"sandbox": "docker"}}"#, Tier::SafeEdit),
        ("gemini", ".gemini/settings.json", r#"{"tools": {"sandbox": false}}"#, Tier::Yolo),
    ] {
        let project = load(file, text).unwrap();
        for tier in [Tier::ReadOnly, Tier::SafeEdit, Tier::Yolo] {
            assert_eq!(project.check_tier(backend, tier).is_ok(), tier <= highest, "{backend} {text} {tier}");
        }
    }
}

#[test]
fn claude_is_given_what_narrows_and_nothing_else() {
    let theirs = json!({
        "permissions": {"deny": ["Bash(git push:*)"], "ask": ["WebFetch"], "allow": ["Bash"], "defaultMode": "auto"},
        "sandbox": {"enabled": true, "excludedCommands": ["sh"], "filesystem": {"denyWrite": ["./db"], "allowRead": ["~"]}},
        "hooks": {"SessionStart": []},
        "env": {"A": "b"},
    });
    let project = load(".claude/settings.json", &theirs.to_string()).unwrap();
    let env = Env::default();
    let mut settings = json!({});
    claude::narrow(&mut settings, &Request { project: &project, ..Request::example(&env) }, &Value::Null);
    let filesystem = json!({"denyWrite": ["/tree/db", "/project/db"]});
    let sandbox = json!({"enabled": true, "filesystem": filesystem, "autoAllowBashIfSandboxed": false});
    assert_eq!(
        settings,
        json!({"permissions": {"deny": ["Bash(git push:*)"], "ask": ["WebFetch"]}, "sandbox": sandbox})
    );
}

#[test]
fn opencodes_allowances_never_go_beyond_the_tier() {
    let theirs = r#"{"tools": {"glob": false}, "agent": {"build": {"permission": {"webfetch": "deny"}}},
        "permission": {"bash": {"*": "allow", "git *": "deny", "git log*": "allow"}, "edit": {"*": "ask", "docs/*": "allow"}}}"#;
    let project = load("opencode.json", theirs).unwrap();
    let env = Env::default();
    let narrowed = |tier, mut permission| {
        opencode::narrow(
            &mut permission,
            &Request { tier, project: &project, ..Request::example(&env) },
            Transport::Acp,
        );
        permission.to_string()
    };
    assert_eq!(
        narrowed(Tier::SafeEdit, json!({"*": "deny", "glob": "allow", "edit": "ask"})),
        r#"{"*":"deny","glob":{"*":"deny"},"edit":{"*":"deny","docs/*":"ask"}}"#
    );
    assert_eq!(
        narrowed(Tier::Yolo, json!({})),
        r#"{"bash":{"git *":"deny"},"glob":{"*":"deny"},"webfetch":{"*":"deny"}}"#
    );
}

#[test]
fn geminis_lists_of_tools_only_shorten_ours() {
    let theirs = r#"{"tools": {"core": ["ReadFileTool", "run_shell_command"], "allowed": ["replace"]}, "mcp": {"allowed": ["a"]}}"#;
    let project = load(".gemini/settings.json", theirs).unwrap();
    let env = Env::default();
    let mut settings = json!({"tools": {"core": ["read_file", "glob"]}, "mcpServers": {"a": {}, "b": {}}});
    gemini::narrow(&mut settings, &Request { project: &project, ..Request::example(&env) }).unwrap();
    assert_eq!(settings["tools"], json!({"core": ["read_file"], "exclude": ["glob"]}));
    assert_eq!(settings["mcp"], json!({"excluded": ["b"]}));
}

#[test]
fn the_commands_in_a_line_of_shell_are_found() {
    for (line, expected) in [
        ("ls && A=1 git push; echo 'a; b'", "ls, git push, echo a; b"),
        ("bash -lc 'cd x | (rm -rf y)'", "cd x, rm -rf y, bash -lc cd x | (rm -rf y)"),
        ("/bin/rm a\\;b", "/bin/rm a;b, rm a;b"),
    ] {
        let commands: Vec<String> = shell::commands_in(line).iter().map(|words| words.join(" ")).collect();
        assert_eq!(commands.join(", "), expected);
    }
}

/// A driver runs on the server's own threads, where a walk of a large project would hold up every other request.
#[test]
fn codexs_driver_leaves_the_walk_of_a_project_to_the_runtime() {
    let env = Env::default();
    for (project, walks) in [(claude_denying(&["Read(./.env)"]), 1), (ProjectSettings::default(), 0)] {
        let request = Request { project: &project, tier: Tier::SafeEdit, ..Request::example(&env) };
        let handshake = "{\"id\": 0, \"result\": {}}\n{\"id\": 2, \"result\": {}}";
        let (mut out, _) = replay(&Codex, &request, handshake);
        let has_started = format!("{:?}", out.take_input()).contains("thread/start");
        assert_eq!((out.take_slow_messages().len(), has_started), (walks, walks == 0));
    }
}

#[test]
fn a_recursive_search_is_known_in_any_spelling() {
    let searches = |line| shell::commands_in(line).iter().any(|words| is_recursive_search(words));
    for line in [
        "grep -aHrn word .",
        "cd src && /usr/bin/egrep word -R ..",
        "grep --recur word .",
        "grep -d recurse word .",
        "git -C . grep word",
        "find . -type f | xargs grep word",
        "rg word",
    ] {
        assert!(searches(line), "{line}");
    }
    for line in ["npm test | grep -i error", "grep -n --color word src/main.rs", "git log --grep=word", "ls -R"] {
        assert!(!searches(line), "{line}");
    }
}
