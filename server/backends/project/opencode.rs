//! Reads the `permission` and `tools` of a project's `opencode.json`, and adds their restrictions to a turn's rules.
//!
//! In opencode the last rule that matches wins, and `*` matches any text, slashes included.

use super::{
    Format, ProjectSettings, entries, relative,
    rules::{Anchor, Effect, PathRule, join},
};
use crate::{
    backends::Request,
    model::{
        Tier,
        denied::{Access, Denial},
        turn_options::Transport,
    },
};
use serde_json::{Map, Value, json};
use std::path::Path;

pub(super) static FORMAT: Format = Format {
    backend: "opencode",
    files: &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
    keywords: &["permission", "tools"],
    path_rules,
    ceiling: |_| None,
};

const BUILT_IN: &str = "read edit glob grep list bash task skill lsp todowrite webfetch websearch external_directory";

#[derive(Clone, Copy)]
struct Rule<'a> {
    tool: &'a str,
    pattern: &'a str,
    action: &'a str,
}

/// A config's rules, in the order in which they apply to the agent that a plain `opencode` would run as.
fn rules(config: &Value) -> Vec<Rule<'_>> {
    let agent = &config["agent"][config["default_agent"].as_str().unwrap_or("build")];
    let mut rules = Vec::new();
    for level in [config, agent] {
        for (tool, is_on) in entries(&level["tools"]) {
            let tool = if ["write", "patch", "multiedit"].contains(&tool.as_str()) { "edit" } else { tool };
            rules.push(Rule { tool, pattern: "*", action: if is_on == false { "deny" } else { "allow" } });
        }
        rules.extend(level["permission"].as_str().map(|action| Rule { tool: "*", pattern: "*", action }));
        for (tool, setting) in entries(&level["permission"]) {
            rules.extend(setting.as_str().map(|action| Rule { tool, pattern: "*", action }));
            for (pattern, action) in entries(setting) {
                rules.extend(action.as_str().map(|action| Rule { tool, pattern, action }));
            }
        }
    }
    rules
}

/// One tool's rules, starting from the last that matches everything, and without any allowances at their start.
fn rules_for<'a>(tool: &str, all: &[Rule<'a>]) -> Vec<Rule<'a>> {
    let applies =
        |rule: &&Rule| rule.tool == tool || rule.tool.strip_suffix('*').is_some_and(|it| tool.starts_with(it));
    let own: Vec<Rule> = all.iter().filter(applies).copied().collect();
    let start = own.iter().rposition(|rule| rule.pattern == "*").unwrap_or(0);
    own[start..].iter().copied().skip_while(|rule| rule.action == "allow").collect()
}

fn path_rules(config: &Value) -> Vec<PathRule> {
    let all = rules(config);
    let mut found = Vec::new();
    for (tool, access) in [("read", Access::Read), ("edit", Access::Write)] {
        for Rule { pattern, action, .. } in rules_for(tool, &all) {
            let effect = match action {
                "allow" => Effect::Except,
                "ask" => Effect::Ask,
                _ => Effect::Deny,
            };
            let prefixes =
                [("~/", Anchor::Home), ("$HOME/", Anchor::Home), ("/", Anchor::Root), ("", Anchor::Checkout)];
            let start = prefixes.iter().find_map(|(prefix, anchor)| Some((pattern.strip_prefix(prefix)?, *anchor)));
            let (rest, anchor) = start.unwrap_or((pattern, Anchor::Checkout));
            let written = format!("{tool}: {pattern}");
            found.push(PathRule { effect, access, anchor, glob: to_glob(rest), written });
        }
    }
    found
}

/// Turns opencode's wildcard, in which `*` also matches slashes, into a glob.
fn to_glob(wildcard: &str) -> String {
    let segment = |name: &str| match name {
        "*" | "**" => "**".to_owned(),
        _ if name.starts_with('*') => format!("**/*{}", name.trim_start_matches('*')),
        _ => name.replace("**", "*"),
    };
    wildcard.split('/').map(segment).collect::<Vec<_>>().join("/").replace("**/**/", "**/")
}

/// Whether each read and search is put to Convene, which can follow links and see what a search would open.
pub fn checks_each_read(request: &Request, transport: Transport) -> bool {
    request.project.denied.denies_reading() && request.tier != Tier::Yolo && transport == Transport::Acp
}

/// Whether the project wants a person asked about some edits.
pub fn asks_about_edits(project: &ProjectSettings) -> bool {
    let all: Vec<Rule> = project.values(&FORMAT).flat_map(rules).collect();
    rules_for("edit", &all).iter().any(|rule| rule.action == "ask")
}

/// Adds the project's restrictions to the `permission` of a turn's agent.
pub fn narrow(permission: &mut Value, request: &Request, transport: Transport) {
    let project = request.project;
    let is_each_read_checked = checks_each_read(request, transport);
    if is_each_read_checked {
        permission["read"]["*"] = "ask".into();
        permission["read"]["*.env.example"] = "ask".into();
        permission["grep"] = "ask".into();
    } else if project.denied.denies_reading() && request.tier != Tier::Yolo {
        // opencode's rules for `grep` see only what is searched for, and not where.
        permission["grep"] = "deny".into();
    }

    // Each checkout's copy is a whole config, which another's must not loosen.
    for checkout in &project.workspace.checkouts {
        narrow_by_checkout(permission, checkout, request);
    }
    let root = match project.workspace.checkouts.first() {
        Some(root) if project.workspace.is_repository => root,
        _ => Path::new("/"),
    };
    for denial in project.denied.denials() {
        let denying = || wildcards(denial, root).into_iter().map(|pattern| (pattern, Value::from("deny")));
        if denial.access == Access::Read && !is_each_read_checked {
            append(permission, "read", denying());
        }
        // Below yolo, Convene approves each edit itself and checks its path then.
        if request.tier == Tier::Yolo {
            append(permission, "edit", denying());
        }
    }
}

/// Adds the restrictions of the configs in one checkout.
fn narrow_by_checkout(permission: &mut Value, checkout: &Path, request: &Request) {
    let files = request.project.files_of(&FORMAT).filter(|file| {
        let name = file.path.strip_prefix(checkout.join(&file.folder));
        name.is_ok_and(|name| FORMAT.files.iter().any(|known| name == Path::new(known)))
    });
    let all: Vec<Rule> = files.flat_map(|file| rules(&file.value)).collect();
    let named = all.iter().map(|rule| rule.tool).filter(|tool| *tool != "*");
    let given: Vec<String> = entries(permission).map(|(tool, _)| tool.clone()).filter(|tool| tool != "*").collect();
    let mut tools: Vec<&str> = BUILT_IN.split(' ').chain(named).chain(given.iter().map(String::as_str)).collect();
    tools.sort_unstable();
    tools.dedup();
    for tool in tools {
        narrow_tool(permission, tool, &rules_for(tool, &all), request);
    }
}

/// Adds a project's `rules` for one tool, in such a way that none of them allows more than the tier does.
fn narrow_tool(permission: &mut Value, tool: &str, rules: &[Rule], request: &Request) {
    let before = permission[tool].clone();
    let is_yolo = request.tier == Tier::Yolo;
    // Below yolo, a tool that the tier does not name is denied already.
    if !is_yolo && (before.is_null() || before == "deny") {
        return;
    }
    // An exception brings back what the tier gives. At yolo it could lift one of the user's own rules, so it is dropped.
    let usual = if is_yolo { None } else { before.as_str().or(before["*"].as_str()) };
    let can_ask = request.asks && ["edit", "bash"].contains(&tool);
    let mut added: Vec<(String, Value)> = Vec::new();
    for rule in rules {
        let action = match rule.action {
            "allow" => usual,
            // At yolo a question is approved, as in a plain `opencode --auto`. With a supervisor, it is asked.
            "ask" if is_yolo || can_ask => usual,
            _ => Some("deny"),
        };
        added.extend(action.map(|action| (rule.pattern.to_owned(), action.into())));
    }
    if added.is_empty() {
        return;
    }
    let ours = entries(&before).filter(|(_, action)| *action == "deny" && usual != Some("deny"));
    added.extend(ours.map(|(pattern, action)| (pattern.clone(), action.clone())));
    append(permission, tool, added.into_iter());
}

/// Puts rules after all those that a tool has.
fn append(permission: &mut Value, tool: &str, rules: impl Iterator<Item = (String, Value)>) {
    let mut patterns = match permission[tool].take() {
        Value::Object(patterns) => patterns,
        Value::Null => Map::new(),
        action => Map::from_iter([("*".to_owned(), action)]),
    };
    for (pattern, action) in rules {
        patterns.shift_remove(&pattern);
        patterns.insert(pattern, action);
    }
    permission[tool] = json!(patterns);
}

/// Patterns that match at least what the denial does. opencode matches a path from the top of the repository.
fn wildcards(denial: &Denial, root: &Path) -> Vec<String> {
    let base = relative(root, &denial.base);
    let pattern =
        denial.pattern.find(['[', '{']).map_or(denial.pattern.clone(), |at| format!("{}*", &denial.pattern[..at]));
    let mut wildcards = Vec::new();
    for depth in ["", "*/"] {
        let path = join(&base, Path::new(&pattern.replace("**/", depth))).display().to_string();
        wildcards.extend([format!("{path}/*"), path]);
    }
    wildcards
}
