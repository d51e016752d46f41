//! Reads `.codex/config.toml` and `.codex/rules`, and adds their restrictions to a thread's configuration.

use super::{
    Format, ProjectSettings, at, entries, extend_list,
    hook::HookCommand,
    rules::{Anchor, Effect, PathRule},
    strings,
};
use crate::{
    backends::{Disk, Request, Scratch, jsonc},
    model::{Error, ErrorKind, Result, Tier, denied::Access},
};
use serde_json::{Value, json};
use std::path::PathBuf;

pub(super) static FORMAT: Format = Format {
    backend: "codex",
    files: &[".codex/config.toml"],
    keywords: &["permissions", "sandbox", "features", "web_search", "mcp_servers", "shell_environment_policy"],
    path_rules,
    ceiling,
};

/// Settings that narrow access when they are false.
const SWITCHES: [&str; 9] = [
    "allow_login_shell",
    "features.apps",
    "features.multi_agent",
    "features.plugins",
    "features.shell_tool",
    "features.view_image",
    "features.web_search_request",
    "shell_environment_policy.ignore_default_excludes",
    "tools.view_image",
];

/// How many paths the sandbox can deny. On Linux each is a mount, and too many of them fail every command.
const PATH_LIMIT: usize = 1000;

/// The names of the profile that the file selects and of those that it extends, down to a built-in one.
fn profile_chain(config: &Value) -> Vec<&str> {
    let mut chain: Vec<&str> = Vec::new();
    let mut next = config["default_permissions"].as_str();
    while let Some(name) = next.filter(|name| !chain.contains(name)) {
        chain.push(name);
        next = config["permissions"][name]["extends"].as_str();
    }
    chain
}

/// The file system entries of some profiles, as (anchor, path, access).
fn filesystem<'a>(config: &'a Value, profiles: &[&str]) -> Vec<(Anchor, String, &'a str)> {
    let mut found = Vec::new();
    for (key, setting) in profiles.iter().flat_map(|name| entries(&config["permissions"][name]["filesystem"])) {
        let (anchor, path) = match key.as_str() {
            ":workspace_roots" | ":project_roots" => (Anchor::SettingsFolder, "."),
            key if key.starts_with("~/") => (Anchor::Home, &key[2..]),
            key if key.starts_with('/') => (Anchor::Root, key),
            _ => continue,
        };
        found.extend(setting.as_str().map(|access| (anchor, path.to_owned(), access)));
        for (below, access) in entries(setting) {
            let path = if below == "." { path.to_owned() } else { format!("{path}/{below}") };
            found.extend(access.as_str().map(|access| (anchor, path, access)));
        }
    }
    found
}

fn path_rules(config: &Value) -> Vec<PathRule> {
    let mut profiles = profile_chain(config);
    if profiles.is_empty() {
        // The user's own config may select any of them.
        profiles = entries(&config["permissions"]).map(|(name, _)| name.as_str()).collect();
    }
    let rule = |(anchor, glob, setting): (Anchor, String, &str)| {
        let access = match setting {
            "deny" | "none" => Access::Read,
            // `read` takes writing away only inside the workspace. Outside it, `read` grants something.
            "read" if anchor == Anchor::SettingsFolder => Access::Write,
            _ => return None,
        };
        let written = format!("{glob} = \"{setting}\"");
        Some(PathRule { effect: Effect::Deny, access, anchor, glob, written })
    };
    filesystem(config, &profiles).into_iter().filter_map(rule).collect()
}

/// The highest tier that the file's sandbox settings allow, with the setting that says so.
fn ceiling(config: &Value) -> Option<(Tier, &'static str)> {
    let chain = profile_chain(config);
    let Some(base) = chain.last() else {
        return match config["sandbox_mode"].as_str()? {
            "read-only" => Some((Tier::ReadOnly, "sandbox_mode")),
            "workspace-write" => Some((Tier::SafeEdit, "sandbox_mode")),
            _ => None,
        };
    };
    if *base == ":danger-full-access" {
        return None;
    }
    let is_whole_workspace = |entry: &(Anchor, String, &str)| entry.0 == Anchor::SettingsFolder && entry.1 == ".";
    let may_edit = match filesystem(config, &chain).into_iter().find(is_whole_workspace) {
        Some((_, _, access)) => access == "write",
        // A profile that this file does not define is one of the user's.
        None => *base == ":workspace" || (!base.starts_with(':') && config["permissions"][base].is_null()),
    };
    Some((if may_edit { Tier::SafeEdit } else { Tier::ReadOnly }, "default_permissions"))
}

/// What a project's settings add to one turn of codex.
pub struct Restrictions {
    project: ProjectSettings,
    tier: Tier,
    asks: bool,
    /// Paths that codex must be able to read in order to start a command.
    essential: Vec<PathBuf>,
    disk: &'static dyn Disk,
    /// The hook that refuses the commands that the project's rules forbid. codex itself loads rules only from a trusted
    /// folder.
    hook: Option<HookCommand>,
}

impl Restrictions {
    pub fn of(request: &Request) -> Result<Self> {
        let project = request.project;
        let disk = request.disk;
        let mut checker = Vec::new();
        for file in project.workspace.folders().iter().flat_map(|(_, folder)| disk.list(&folder.join(".codex/rules"))) {
            let narrows = |rules: String| rules.contains("forbidden") || rules.contains("prompt");
            if file.extension().is_some_and(|it| it == "rules") && super::read_rules(&file, disk)?.is_some_and(narrows)
            {
                checker.extend(["--rules".to_owned(), file.display().to_string()]);
            }
        }
        let mut hook = None;
        if !checker.is_empty() {
            let program = request.program.map_or("codex".into(), |program| program.display().to_string());
            let command = [vec![program, "execpolicy".into(), "check".into()], checker, vec!["--".into()]].concat();
            hook = Some(HookCommand::new(request, Vec::new(), command)?);
        }
        let essential =
            request.program.and_then(|it| disk.resolve(it)).into_iter().chain(project.workspace.home.clone());
        let essential = essential.collect();
        Ok(Self { project: project.clone(), tier: request.tier, asks: request.asks, essential, disk, hook })
    }

    /// The arguments that install the hook, for the command line of the app server.
    pub fn args(&self) -> Vec<String> {
        let Some(hook) = &self.hook else { return Vec::new() };
        let command = toml::Value::from(hook.command.as_str());
        vec![
            "-c".into(),
            format!(r#"hooks.PreToolUse=[{{matcher="Bash",hooks=[{{type="command",command={command}}}]}}]"#),
        ]
    }

    pub fn scratch(&self, request: &Request) -> Option<Scratch> {
        let hook = self.hook.as_ref()?;
        Some(Scratch { root: request.scratch.to_owned(), files: vec![hook.file.clone()], mirror: None })
    }

    pub fn has_hook(&self) -> bool {
        self.hook.is_some()
    }

    /// Whether [`Self::narrow`] has anything to merge with the user's own config.
    pub fn has_config(&self) -> bool {
        self.project.values(&FORMAT).next().is_some()
    }

    /// Tells codex the hook's digest, without which it would skip the hook. `listing` is the reply to `hooks/list`.
    pub fn trust_hook(&self, config: &mut Value, listing: &Value) -> Result<()> {
        let mut hooks = listing["data"][0]["hooks"].as_array().into_iter().flatten();
        let ours = hooks.find(|listed| self.hook.as_ref().is_some_and(|hook| listed["command"] == *hook.command));
        let Some((key, hash)) = ours.and_then(|ours| ours["key"].as_str().zip(ours["currentHash"].as_str())) else {
            let message = "This codex runs no hooks, so it cannot be held to the project's .codex/rules.";
            return Err(Error::new(ErrorKind::PermissionUnsupported, message)
                .hint("Update it, and leave `features.hooks` on in its config."));
        };
        config["hooks.state"] = json!({key: {"trusted_hash": hash}});
        Ok(())
    }

    /// Adds the project's restrictions on tools and variables to a thread's `config`. `own` is the user's.
    pub fn narrow(&self, config: &mut Value, profile: &str, own: &Value) {
        for project_config in self.project.values(&FORMAT) {
            narrow_tools(config, project_config, own);
            if self.tier != Tier::Yolo && project_config["sandbox_workspace_write"]["exclude_tmpdir_env_var"] == true {
                config["permissions"][profile]["filesystem"][":tmpdir"] = "read".into();
            }
        }
    }

    /// Whether [`Self::deny_paths`] has anything to do. At yolo there is no sandbox to hide a path.
    pub fn has_paths_to_deny(&self) -> bool {
        match self.tier {
            Tier::ReadOnly => self.project.denied.denies_reading(),
            Tier::SafeEdit => !self.project.denied.is_empty(),
            Tier::Yolo => false,
        }
    }

    /// Adds the denied paths to a thread's sandbox, and returns warnings. This can walk the whole project.
    pub fn deny_paths(&self, config: &mut Value, profile: &str) -> Vec<String> {
        let filesystem = &mut config["permissions"][profile]["filesystem"];
        // Given a path that does not exist, codex makes a placeholder for it in the user's checkout.
        let mut paths = Vec::from_iter(self.project.existing_denied(self.disk));
        paths.retain(|(_, access)| *access == Access::Read || self.tier > Tier::ReadOnly);
        paths.sort_by_key(|(_, access)| *access);
        let mut left_open = paths.split_off(paths.len().min(PATH_LIMIT));
        let is_essential = |path: &PathBuf| self.essential.iter().any(|needed| needed.starts_with(path));
        left_open.extend(paths.extract_if(.., |(path, access)| *access == Access::Read && is_essential(path)));
        for (path, access) in &paths {
            filesystem[path.display().to_string()] = if *access == Access::Read { "deny" } else { "read" }.into();
        }
        self.warnings(&paths, &left_open)
    }

    /// Says where the sandbox falls short. It denies `paths`, and could not take those that are `left_open`.
    fn warnings(&self, paths: &[(PathBuf, Access)], left_open: &[(PathBuf, Access)]) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some((first, _)) = left_open.first() {
            warnings.push(format!(
                "codex cannot enforce the project's denial of {} and {} more: its sandbox takes up to {PATH_LIMIT} paths, \
                 and none that codex needs itself.",
                first.display(),
                left_open.len() - 1
            ));
        }
        if let Some(file) = self.maybe_committed(paths) {
            warnings.push(format!(
                "codex cannot enforce the denial of {} in git's history. It cannot open the file, but git does not \
                 ignore it, and `git show` could print a committed copy.",
                file.display()
            ));
        }
        if self.asks && paths.iter().any(|(_, access)| *access == Access::Read) {
            warnings.push(
                "To keep the project's denied files from it, codex gives no network even to a command that you allow."
                    .into(),
            );
        }
        warnings
    }

    /// A file that may not be read, and that git does not ignore.
    fn maybe_committed(&self, denied: &[(PathBuf, Access)]) -> Option<PathBuf> {
        if !self.project.workspace.is_repository {
            return None;
        }
        let unreadable = denied.iter().filter(|(_, access)| *access == Access::Read).map(|(path, _)| path.clone());
        self.disk.first_unignored_file(self.project.workspace.checkouts.first()?, unreadable.collect())
    }
}

/// Adds one project file's restrictions to a thread's `config`. `own` is the user's config.
fn narrow_tools(config: &mut Value, project_config: &Value, own: &Value) {
    for key in SWITCHES.into_iter().filter(|key| at(project_config, key) == false) {
        jsonc::set(config, key, false);
    }
    if project_config["web_search"] == "disabled" || project_config["tools"]["web_search"] == false {
        config["web_search"] = "disabled".into();
    }
    // A list in a thread's config replaces the user's list, so the user's entries are repeated in it.
    let key = "shell_environment_policy.exclude";
    if !at(project_config, key).is_null() {
        extend_list(config, key, strings(at(own, key)).chain(strings(at(project_config, key))));
    }
    let key = "shell_environment_policy.include_only";
    if strings(at(own, key)).next().is_none() {
        extend_list(config, key, strings(at(project_config, key)));
    }
    let key = "shell_environment_policy.inherit";
    if at(project_config, key) == "none" || (at(project_config, key) == "core" && at(own, key) != "none") {
        jsonc::set(config, key, at(project_config, key).clone());
    }
    // Settings for a server that the user does not have would be an error.
    for (name, server) in
        entries(&project_config["mcp_servers"]).filter(|(name, _)| own["mcp_servers"][name].is_object())
    {
        let own = &own["mcp_servers"][name];
        let ours = &mut config["mcp_servers"][name];
        if ours.is_null() {
            *ours = json!({});
        }
        if server["enabled"] == false {
            ours["enabled"] = false.into();
        }
        extend_list(ours, "disabled_tools", strings(&own["disabled_tools"]).chain(strings(&server["disabled_tools"])));
        if server["enabled_tools"].is_array() {
            let is_on =
                |tool: &&str| own["enabled_tools"].is_null() || strings(&own["enabled_tools"]).any(|it| it == *tool);
            ours["enabled_tools"] = strings(&server["enabled_tools"]).filter(is_on).collect();
        }
    }
}
