//! Reads the settings that claude loads whatever Convene passes, and finds what in them would widen its sandbox.
//!
//! claude merges the lists of all its settings, so `--settings` cannot take back an entry of the user's.

use super::CLI;
use crate::backends::{
    Request, jsonc,
    project::{at, entries, split_literal, strings},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Where an administrator's settings are, on Linux and on macOS.
const MANAGED_FOLDERS: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];

/// The settings under `sandbox` that hold a command in it, each with the value that does.
pub const SWITCHES: [(&str, bool); 10] = [
    ("enabled", true),
    ("failIfUnavailable", true),
    ("allowUnsandboxedCommands", false),
    ("allowAppleEvents", false),
    ("enableWeakerNestedSandbox", false),
    ("enableWeakerNetworkIsolation", false),
    ("filesystem.disabled", false),
    ("network.allowAllUnixSockets", false),
    ("network.allowLocalBinding", false),
    ("network.strictAllowlist", true),
];

/// The other settings under `sandbox` that only narrow it, or that Convene's own settings answer.
const ANSWERED: [&str; 12] = [
    "autoAllowBashIfSandboxed",
    "credentials.envVars",
    "credentials.files",
    "credentials.preset",
    "filesystem.allowRead",
    "filesystem.allowWrite",
    "filesystem.denyRead",
    "filesystem.denyWrite",
    "ignoreViolations",
    "network.allowManagedDomainsOnly",
    "network.allowedDomains",
    "network.deniedDomains",
];

/// One file of the user's or an administrator's settings.
pub struct OwnSettings {
    pub path: PathBuf,
    /// A mistake in the file is left for claude itself to report.
    pub value: Value,
    /// Whether the file outranks `--settings`.
    is_managed: bool,
}

impl OwnSettings {
    /// The user's own settings.
    pub fn of_user(request: &Request) -> Self {
        Self::read(CLI.config_dir(request.env).unwrap_or_default().join("settings.json"), false, request)
    }

    /// The user's settings and any administrator's.
    pub fn all(request: &Request) -> Vec<Self> {
        let mut managed = Vec::from_iter(CLI.config_dir(request.env).map(|own| own.join("remote-settings.json")));
        for folder in MANAGED_FOLDERS.map(Path::new) {
            managed.push(folder.join("managed-settings.json"));
            managed.extend(request.disk.list(&folder.join("managed-settings.d")));
        }
        let mut all = vec![Self::of_user(request)];
        all.extend(managed.into_iter().map(|path| Self::read(path, true, request)));
        all
    }

    fn read(path: PathBuf, is_managed: bool, request: &Request) -> Self {
        let text = if path.is_absolute() { request.disk.read_settings(&path) } else { None };
        Self { value: jsonc::parse(&text.unwrap_or_default(), "").unwrap_or_default(), path, is_managed }
    }

    /// The rules that let a command run without a question.
    pub fn command_rules(&self) -> impl Iterator<Item = &str> {
        let runs_commands =
            |rule: &&str| ["Bash", "Monitor", "PowerShell"].iter().any(|it| rule.trim().starts_with(it));
        strings(at(&self.value, "permissions.allow")).filter(runs_commands)
    }

    /// A setting that Convene cannot answer, such as `sandbox.excludedCommands`. One that it does not know counts too.
    pub fn unanswered(&self) -> Option<String> {
        let mut settings = Vec::new();
        for (name, value) in entries(&self.value["sandbox"]) {
            if ["credentials", "filesystem", "network"].contains(&name.as_str()) {
                settings.extend(entries(value).map(|(inner, value)| (format!("{name}.{inner}"), value)));
            } else {
                settings.push((name.clone(), value));
            }
        }
        for (key, value) in settings {
            let is_answered = match SWITCHES.iter().find(|(switch, _)| *switch == key) {
                Some((_, holding)) => !self.is_managed || *value == *holding,
                None => ANSWERED.contains(&key.as_str()) || is_unset(value),
            };
            if !is_answered {
                return Some(format!("sandbox.{key}"));
            }
        }
        None
    }

    /// The paths that the file opens to commands for writing, and so for reading too.
    pub fn writable(&self, request: &Request) -> Vec<PathBuf> {
        let mut paths = self.paths("sandbox.filesystem.allowWrite", request);
        for folder in strings(at(&self.value, "permissions.additionalDirectories")) {
            paths.push(expand(folder, request.cwd, request));
        }
        for rule in strings(at(&self.value, "permissions.allow")) {
            let Some(("Edit" | "Write", path)) = rule.trim().strip_suffix(')').and_then(|it| it.split_once('(')) else {
                continue;
            };
            // In a rule, two slashes begin an absolute path, and one stands for the file's own folder.
            paths.push(match path.strip_prefix('/') {
                Some(rest) => expand(rest, self.folder(), request),
                None => expand(path, request.cwd, request),
            });
        }
        paths
    }

    /// The paths of a list under `sandbox.filesystem`.
    pub fn paths(&self, key: &str, request: &Request) -> Vec<PathBuf> {
        strings(at(&self.value, key)).map(|path| expand(path, self.folder(), request)).collect()
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty)
}

/// The real folder or file that holds all that a pattern of claude's can match.
pub fn expand(pattern: &str, base: &Path, request: &Request) -> PathBuf {
    let literal = match split_literal(pattern) {
        ("", _) if pattern.starts_with('/') => "/",
        (literal, _) => literal,
    };
    let path = match (Path::new(literal).strip_prefix("~"), request.env.path("HOME")) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(literal),
    };
    request.disk.resolve(&path).unwrap_or(path).components().collect()
}
