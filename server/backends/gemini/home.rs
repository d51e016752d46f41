//! Builds the home folder that a gemini turn sees: links to the user's own, with settings that hold the turn to its
//! tier.
//!
//! There is no simpler way. No flag keeps a trusted repository's hooks from running, and a system settings file has to
//! belong to root.

use super::{CLI, turn_tools};
use crate::{
    backends::{
        Mirror, ReadFile, Request, Scratch, SharedFolder, jsonc,
        project::{self, Enforcement},
    },
    model::{Env, Error, Result, Tier, id},
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const READ_TOOLS: [&str; 4] = ["read_file", "list_directory", "glob", "grep_search"];
const EDIT_TOOLS: [&str; 2] = ["write_file", "replace"];
const SUBSCRIPTION: &str = "oauth-personal";

/// The variables that are taken from the user's own `.env`, which gemini does not read in a folder that it distrusts.
const SIGN_IN_VARIABLES: &[&str] = &[
    "GEMINI_API_KEY",
    "GEMINI_MODEL",
    "GOOGLE_API_KEY",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_LOCATION",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_PROJECT_ID",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_VERTEX_BASE_URL",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
];

pub struct TurnHome {
    pub scratch: Scratch,
    pub env: Vec<(&'static str, String)>,
    pub enforcement: Enforcement,
    /// The only tools that gemini has. At yolo it has them all.
    tools: Option<Vec<&'static str>>,
}

impl TurnHome {
    pub fn of(request: &Request) -> Result<Self> {
        let own = own_folder(request.env).ok_or(Error::invalid("gemini needs HOME or GEMINI_CLI_HOME to be set."))?;
        let file = own.join("settings.json");
        let mut settings = jsonc::parse(&request.disk.read_settings(&file).unwrap_or_default(), file.display())?;
        let tools = match request.tier {
            Tier::ReadOnly => Some(READ_TOOLS.to_vec()),
            Tier::SafeEdit => Some([&READ_TOOLS[..], &EDIT_TOOLS].concat()),
            Tier::Yolo => None,
        };
        apply_tier(&mut settings, request, tools.as_deref());
        let tools_variable = request.tool_server.map(|server| turn_tools::add(server, &mut settings)).transpose()?;
        let restrictions = project::gemini::narrow(&mut settings, request)?;
        let is_held = tools.is_some() && project::gemini::can_run_hook(&settings);
        let enforcement = if is_held { Enforcement::Full } else { Enforcement::FileTools };

        let mut env = vec![
            ("GEMINI_CLI_HOME", request.scratch.display().to_string()),
            ("GEMINI_CLI_TRUST_WORKSPACE", "false".into()),
            ("GEMINI_CLI_NO_RELAUNCH", "true".into()),
        ];
        env.extend(tools_variable);
        let dotenv_files = [own.join(".env"), own.with_file_name(".env")];
        if let Some(dotenv) = dotenv_files.iter().find_map(|file| request.disk.read_settings(file)) {
            env.extend(sign_in_variables(&dotenv).filter(|(name, _)| request.env.get(name).is_none()));
        }
        let mut files = vec![(".gemini/settings.json".into(), settings.to_string())];
        files.extend(restrictions);
        let mut shared = None;
        // gemini may write its notes and the project's temporary folder, so a safe-edit turn gets its own copy of each.
        if request.tier == Tier::SafeEdit {
            shared = Some(shared_sessions(&own, request));
            files.extend(copies_of_notes(&own, &settings, request));
        }
        let mirror = Mirror {
            of: own,
            at: ".gemini",
            hidden: &[".env", "commands"],
            lasting: &["tmp", "history"],
            replaced: &["oauth_creds.json"],
            shared,
        };
        Ok(Self {
            scratch: Scratch { root: request.scratch.to_owned(), files, mirror: Some(mirror) },
            env,
            enforcement,
            tools,
        })
    }

    pub fn permission_flags(&self) -> Vec<String> {
        let tools = self.tools.iter().map(|tools| format!("tools.core={}", tools.join(",")));
        tools.chain(["GEMINI_CLI_TRUST_WORKSPACE=false".to_owned()]).collect()
    }

    /// Wraps a message so that gemini passes it on as it is. gemini attaches any file whose name is like a word after
    /// `@`, except in the arguments of a custom command.
    pub fn verbatim(&mut self, message: String) -> String {
        if !message.contains('@') {
            return message;
        }
        // The name is random, since a repository's command of the same name would take the place of this one.
        let name = format!("message-{}", id::random_hex::<4>());
        let command = "prompt = \"The message follows the next line.\"\n";
        self.scratch.files.push((format!(".gemini/commands/{name}.toml"), command.into()));
        format!("/{name}\n{message}")
    }
}

/// Copies of the user's own notes files, such as `GEMINI.md`, for the scratch folder.
fn copies_of_notes(own: &Path, settings: &Value, request: &Request) -> Vec<(String, String)> {
    let chosen = &settings["context"]["fileName"];
    let names = chosen.as_array().into_iter().flatten().chain([chosen]).filter_map(Value::as_str);
    let mut copies = Vec::new();
    for name in names.chain(["GEMINI.md"]).filter(|name| !name.contains('/') && *name != "settings.json") {
        if let Some(notes) = request.disk.read_settings(&own.join(name)) {
            copies.push((format!(".gemini/{name}"), notes));
        }
    }
    copies
}

/// The folder of this project's sessions, by the name that gemini has for the project or would accept for it.
fn shared_sessions(own: &Path, request: &Request) -> SharedFolder {
    const MARKER: &str = ".project_root";
    let disk = request.disk;
    let root = request.cwd.display().to_string();
    let owner = |folder: &Path| disk.read_settings(&folder.join(MARKER)).map(|owner| owner.trim().to_owned());
    let registry: Option<Value> =
        disk.read_settings(&own.join("projects.json")).and_then(|text| serde_json::from_str(&text).ok());
    let registered = registry.and_then(|registry| Some(own.join("tmp").join(registry["projects"][&root].as_str()?)));
    let known = registered.filter(|folder| owner(folder).is_none_or(|owner| owner == root));
    let known =
        known.or_else(|| disk.list(&own.join("tmp")).into_iter().find(|folder| owner(folder).as_ref() == Some(&root)));
    let name = known
        .and_then(|folder| Some(folder.file_name()?.to_owned()))
        .unwrap_or(format!("project-{}", &id::sha256(&root)[..12]).into());
    SharedFolder { folder: Path::new("tmp").join(name).join("chats"), marker: (MARKER, root) }
}

/// Changes a copy of the user's settings for a headless turn that has only `tools`.
fn apply_tier(settings: &mut Value, request: &Request, tools: Option<&[&str]>) {
    let chosen_login = settings["security"]["auth"]["selectedType"].as_str();
    // The billing rules have already removed any key that must not be used, so one that is left is the one to bill.
    if request.env.get("GEMINI_API_KEY").is_some() && chosen_login.is_none_or(|chosen| chosen == SUBSCRIPTION) {
        jsonc::set(settings, "security.auth.selectedType", "gemini-api-key");
    }
    // With the check off, gemini runs headless in a folder that the environment calls untrusted.
    jsonc::set(settings, "security.folderTrust.enabled", false);
    jsonc::set(settings, "advanced.ignoreLocalEnv", true);
    jsonc::set(settings, "general.maxAttempts", 2);
    let Some(tools) = tools else { return };
    jsonc::set(settings, "tools.core", tools);
    jsonc::set(settings, "tools.discoveryCommand", "");
    // Leaving plan mode, a headless gemini goes on in yolo.
    jsonc::set(settings, "general.plan.enabled", false);
    jsonc::set(settings, "experimental.enableAgents", false);
    jsonc::set(settings, "context.includeDirectories", json!([]));
}

/// The sign-in variables that the text of a `.env` file sets.
fn sign_in_variables(dotenv: &str) -> impl Iterator<Item = (&'static str, String)> {
    dotenv.lines().filter_map(|line| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let value = shlex::split(value)?.into_iter().next()?;
        Some((*SIGN_IN_VARIABLES.iter().find(|known| **known == name.trim())?, value))
    })
}

/// The names of the variables in a repository's `.gemini/.env`. At yolo gemini reads that file, which could send the
/// user's key to any URL.
pub fn repository_variables(request: &Request) -> Vec<String> {
    let own = own_folder(request.env);
    let mut names = Vec::new();
    for folder in request.cwd.ancestors().map(|folder| folder.join(".gemini")) {
        if own.as_ref() == Some(&folder) {
            continue;
        }
        let Some(text) = request.disk.read_end(&folder.join(".env")) else { continue };
        for line in text.split(['\n', '\r', '\u{2028}', '\u{2029}']).filter(|line| !line.starts_with('#')) {
            let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            names.extend(words.find(|word| !["", "export"].contains(word)).map(String::from));
        }
    }
    names
}

/// The user's own `.gemini` folder.
fn own_folder(env: &Env) -> Option<PathBuf> {
    Some(CLI.config_dir(env)?.join(".gemini"))
}

pub fn has_subscription(env: &Env, read: ReadFile) -> bool {
    let settings = own_folder(env).and_then(|own| jsonc::parse(&read(&own.join("settings.json"))?, "").ok());
    settings.is_some_and(|settings| settings["security"]["auth"]["selectedType"] == SUBSCRIPTION)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::plan::Files;

    const OWN: Files = Files(&[
        ("/h/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}, "tools": 1}"#),
        ("/h/.gemini/.env", "export GOOGLE_CLOUD_PROJECT='a b' # mine\nNODE_OPTIONS=-r x\nGEMINI_MODEL=theirs"),
    ]);

    #[test]
    fn the_users_sign_in_stands_unless_a_key_was_let_through() {
        for (key, expected) in [("", SUBSCRIPTION), ("k", "gemini-api-key")] {
            let env = Env::from_iter([("HOME", "/h"), ("GEMINI_MODEL", "mine"), ("GEMINI_API_KEY", key)]);
            let home = TurnHome::of(&Request { disk: &OWN, ..Request::example(&env) }).unwrap();
            let settings: Value = serde_json::from_str(&home.scratch.files[0].1).unwrap();
            assert_eq!(settings["security"]["auth"]["selectedType"], expected);
            assert_eq!(settings["tools"]["core"], json!(READ_TOOLS));
            assert_eq!(home.env[3..], [("GOOGLE_CLOUD_PROJECT", "a b".to_owned())]);
        }
    }
}
