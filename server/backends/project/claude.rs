//! Reads `.claude/settings.json` and `.claude/settings.local.json`, and writes the `--settings` that keep their
//! restrictions.

use super::{
    Format, ProjectSettings, SettingsFile, at, extend_list,
    hook::{self, HookCommand},
    rules::{Anchor, Effect, PathRule, join},
    strings,
};
use crate::{
    backends::{Request, jsonc},
    model::{
        Result, Tier,
        denied::{Access, Denial},
    },
};
use serde_json::{Value, json};
use std::path::Path;

pub(super) static FORMAT: Format = Format {
    backend: "claude",
    files: &[".claude/settings.json", ".claude/settings.local.json"],
    keywords: &["permissions", "sandbox"],
    path_rules: |settings| path_rules(settings, gitignore_glob),
    ceiling: |settings| {
        let key = "permissions.disableBypassPermissionsMode";
        if at(settings, key) == "disable" { Some((Tier::SafeEdit, key)) } else { None }
    },
};

/// cursor-agent has the same rules, with ordinary globs in them.
pub(super) static CURSOR: Format = Format {
    backend: "cursor-agent",
    files: &[".cursor/cli.json"],
    keywords: &["permissions"],
    path_rules: |settings| {
        path_rules(settings, |path| match path.strip_prefix('/') {
            Some(absolute) => (Anchor::Root, absolute.to_owned()),
            None => gitignore_glob(path),
        })
    },
    ceiling: |_| None,
};

/// Settings that narrow access when they have this value.
const SWITCHES: [(&str, bool); 6] = [
    ("permissions.blockFileToolReadsOutsideWorkingDirectories", true),
    ("permissions.blockWritesOutsideWorkingDirectories", true),
    ("sandbox.enabled", true),
    ("sandbox.failIfUnavailable", true),
    ("sandbox.allowUnsandboxedCommands", false),
    ("sandbox.autoAllowBashIfSandboxed", false),
];

fn path_rules(settings: &Value, read_glob: fn(&str) -> (Anchor, String)) -> Vec<PathRule> {
    let mut rules = Vec::new();
    for (list, effect) in [("deny", Effect::Deny), ("ask", Effect::Ask)] {
        for written in strings(&settings["permissions"][list]) {
            let Some((access, path)) = path_in(written) else { continue };
            let (effect, path) = match path.strip_prefix('!') {
                // An exception to a rule that asks is ignored, since it would lift a denial too.
                Some(_) if effect == Effect::Ask => continue,
                Some(excepted) => (Effect::Except, excepted),
                None => (effect, path),
            };
            let (anchor, glob) = read_glob(&path.replace("\\(", "(").replace("\\)", ")"));
            rules.push(PathRule { effect, access, anchor, glob, written: written.to_owned() });
        }
    }
    rules
}

/// The access and the path of a rule such as `Read(./.env)`. Rules about other tools have none.
fn path_in(rule: &str) -> Option<(Access, &str)> {
    let (tool, path) = rule.trim().strip_suffix(')')?.split_once('(')?;
    match tool.trim() {
        "Read" => Some((Access::Read, path.trim())),
        "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => Some((Access::Write, path.trim())),
        _ => None,
    }
}

/// Reads a path as claude does, which matches a lone name at any depth, even when it is written `./name` or `name/**`.
fn gitignore_glob(path: &str) -> (Anchor, String) {
    for (prefix, anchor) in [("//", Anchor::Root), ("~/", Anchor::Home), ("/", Anchor::SettingsFolder)] {
        if let Some(rest) = path.strip_prefix(prefix) {
            return (anchor, rest.to_owned());
        }
    }
    let glob = path.trim_start_matches("./").trim_end_matches("/**").trim_end_matches('/');
    let is_lone_name = !glob.contains('/') && !["", ".", "..", "**"].contains(&glob);
    (Anchor::SettingsFolder, if is_lone_name { format!("**/{glob}") } else { glob.to_owned() })
}

/// The project's own files of claude's settings.
pub fn settings_of(project: &ProjectSettings) -> impl Iterator<Item = &Value> {
    project.values(&FORMAT)
}

/// Adds the project's restrictions to the settings that claude is given. `own` are the user's own settings.
pub fn narrow(settings: &mut Value, request: &Request, own: &Value) {
    let project = request.project;
    let mut denials: Vec<&Denial> = project.denied.denials().iter().collect();
    // An exception takes back part of every rule before it.
    denials.sort_by_key(|denial| denial.except.is_empty());
    for denial in denials {
        // claude's Grep leaves out what is denied, but not what it would ask about.
        let list = if denial.asks && request.asks { "permissions.ask" } else { "permissions.deny" };
        // A repeated exception must stay, since it follows another rule.
        let rules: Vec<String> =
            strings(at(settings, list)).map(String::from).chain(rules_for(denial, request.cwd)).collect();
        jsonc::set(settings, list, rules);
    }
    for file in project.files_of(&FORMAT) {
        for list in ["permissions.deny", "permissions.ask"] {
            let is_given = |rule: &str| project.denied.denials().iter().any(|denial| denial.rule == rule);
            let others = strings(at(&file.value, list)).filter(|rule| !is_given(rule) && !rule.contains("(!"));
            // In a file, one slash stands for that file's project. In `--settings` it does not.
            extend_list(settings, list, others.map(|rule| rule.replace("(/**)", "(**)")));
        }
        for (key, narrowing) in SWITCHES {
            if *at(&file.value, key) == narrowing {
                jsonc::set(settings, key, narrowing);
            }
        }
        narrow_sandbox(settings, file, project);
    }
    // Once there is a sandbox, claude runs any command in it unasked, which only Convene's own sandbox makes safe.
    if settings["sandbox"]["enabled"] == true && own["sandbox"]["enabled"] != true {
        jsonc::set(settings, "sandbox.autoAllowBashIfSandboxed", false);
    }
}

/// Adds the domains and paths that one settings file keeps from claude's sandbox.
fn narrow_sandbox(settings: &mut Value, file: &SettingsFile, project: &ProjectSettings) {
    let key = "sandbox.network.deniedDomains";
    extend_list(settings, key, strings(at(&file.value, key)));
    for key in ["sandbox.filesystem.denyRead", "sandbox.filesystem.denyWrite", "sandbox.filesystem.allowRead"] {
        for path in strings(at(&file.value, key)) {
            if !path.starts_with(['/', '~']) && !path.starts_with("..") {
                let paths = project.workspace.everywhere(&file.folder.join(path));
                extend_list(settings, key, paths.iter().map(|path| path.to_string_lossy()));
            } else if !key.ends_with("allowRead") {
                // Only the project itself may be opened again, as after a rule that denies the whole home folder.
                extend_list(settings, key, [path]);
            }
        }
    }
}

/// Whether to give claude its Grep tool, which leaves out denied files. Without it, a claude that has a shell searches
/// with that.
pub fn needs_grep_tool(request: &Request) -> bool {
    request.tier > Tier::ReadOnly && request.project.denied.denies_reading()
}

/// Refuses the shell's recursive searches, which claude runs unasked and does not keep from a denied file.
///
/// Returns the files that this needs in the scratch folder.
pub fn refuse_shell_searches(settings: &mut Value, request: &Request, own: &Value) -> Result<Vec<(String, String)>> {
    if !needs_grep_tool(request) {
        return Ok(Vec::new());
    }
    let turns_hooks_off = |arg: &String| arg == "--bare" || arg == "--safe-mode";
    if own["disableAllHooks"] == true || request.args.iter().any(turns_hooks_off) {
        // A rule cannot tell a recursive grep from any other, so it refuses them all.
        let programs = ["grep", "egrep", "fgrep", "rg", "git grep"];
        extend_list(settings, "permissions.deny", programs.map(|program| format!("Bash({program} *)")));
        return Ok(Vec::new());
    }
    let HookCommand { command, file } = HookCommand::new(request, Vec::new(), Vec::new())?;
    let hooks = json!([{"type": "command", "command": command, "timeout": hook::TIMEOUT_SECONDS}]);
    jsonc::set(settings, "hooks.PreToolUse", json!([{"matcher": "Bash", "hooks": hooks}]));
    Ok(vec![file])
}

/// Spells a denial as claude's rules.
fn rules_for(denial: &Denial, cwd: &Path) -> Vec<String> {
    let tool = if denial.access == Access::Read { "Read" } else { "Edit" };
    let rule = |pattern: &str| format!("{tool}({})", pattern.replace('(', "\\(").replace(')', "\\)"));
    // Only a rule that starts from the working folder can have exceptions.
    if denial.base == cwd && !denial.except.is_empty() {
        let exceptions = denial.except.iter().map(|pattern| rule(&format!("!{pattern}")));
        return [rule(&denial.pattern)].into_iter().chain(exceptions).collect();
    }
    let base = denial.base.to_string_lossy().replace(['[', ']', '{', '}', '*', '\\'], "?");
    let mut rules = vec![rule(&format!("/{}", join(Path::new(&base), Path::new(&denial.pattern)).display()))];
    // Grep is sure to follow only a rule that starts from the working folder.
    if cwd.starts_with(&denial.base) && denial.pattern.starts_with("**/") {
        rules.push(rule(&denial.pattern));
    }
    rules
}
