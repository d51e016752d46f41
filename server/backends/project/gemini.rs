//! Reads `.gemini/settings.json` and gemini's ignore files, and adds their restrictions to a turn's settings.

use super::{
    Format, at, entries, extend_list,
    hook::{self, HookCommand},
    read_rules, relative, strings,
};
use crate::{
    backends::{Request, jsonc},
    model::{Result, Tier, denied::Access},
};
use serde_json::{Value, json};

pub(super) static FORMAT: Format = Format {
    backend: "gemini",
    files: &[".gemini/settings.json"],
    keywords: &["tools", "security", "mcp\"", "fileFiltering"],
    path_rules: |_| Vec::new(),
    ceiling: |settings| {
        // A repository chooses its sandbox's image and flags, so that cannot be started for it.
        let keys = ["security.disableYoloMode", "security.toolSandboxing", "tools.sandbox"];
        let is_on = |key: &&str| ![Value::Null, json!(false), json!("")].contains(at(settings, key));
        keys.into_iter().find(is_on).map(|key| (Tier::SafeEdit, key))
    },
};

const IGNORE_FILE: &str = "ignored";
const EXTENSION: &str = "convene-denied-paths";

/// The other names by which a project's list of tools may know the tools of the lower tiers.
const ALIASES: [(&str, &[&str]); 6] = [
    ("read_file", &["ReadFileTool"]),
    ("list_directory", &["LSTool"]),
    ("glob", &["GlobTool"]),
    ("grep_search", &["search_file_content", "GrepTool", "RipGrepTool"]),
    ("write_file", &["WriteFileTool"]),
    ("replace", &["EditTool"]),
];

/// Adds the project's restrictions to `settings`. Returns the files that they need in the scratch folder.
pub fn narrow(settings: &mut Value, request: &Request) -> Result<Vec<(String, String)>> {
    for project_settings in request.project.values(&FORMAT) {
        narrow_tools(settings, project_settings);
    }
    let mut files = Vec::new();
    let ignore_lines = ignore_lines(request)?;
    if !ignore_lines.is_empty() {
        // gemini joins this to the working folder even if it is absolute. The first file in the list wins.
        let scratch = request.disk.resolve(request.scratch).unwrap_or(request.scratch.to_owned());
        let ours = relative(request.cwd, &scratch.join(IGNORE_FILE)).display().to_string();
        let key = "context.fileFiltering.customIgnoreFilePaths";
        let paths: Vec<String> = [ours].into_iter().chain(strings(at(settings, key)).map(String::from)).collect();
        jsonc::set(settings, key, paths);
        files.push((IGNORE_FILE.to_owned(), ignore_lines.join("\n")));
    }
    if !request.project.denied.is_empty() && can_run_hook(settings) {
        files.extend(extension(request)?);
    }
    Ok(files)
}

/// Whether gemini will run Convene's hook. The user may have turned hooks off, or listed the only extensions that may
/// load.
pub fn can_run_hook(settings: &Value) -> bool {
    settings["hooksConfig"]["enabled"] != false && strings(&settings["security"]["allowedExtensions"]).next().is_none()
}

/// Adds one project file's restrictions on tools, MCP servers and variables.
fn narrow_tools(settings: &mut Value, project_settings: &Value) {
    let lists = [
        "tools.exclude",
        "tools.confirmationRequired",
        "mcp.excluded",
        "security.environmentVariableRedaction.blocked",
    ];
    for key in lists {
        extend_list(settings, key, strings(at(project_settings, key)));
    }
    let redaction = "security.environmentVariableRedaction.enabled";
    if at(project_settings, redaction) == true {
        jsonc::set(settings, redaction, true);
    }
    // Being in `mcp.allowed` or `tools.core` also approves a tool, so a project's copies of those can only take tools
    // away.
    if project_settings["mcp"]["allowed"].is_array() {
        let is_listed = |name: &String| strings(&project_settings["mcp"]["allowed"]).any(|it| it == name || it == "*");
        let servers = entries(&settings["mcpServers"]).map(|(name, _)| name.clone());
        let unlisted: Vec<String> = servers.filter(|name| !is_listed(name)).collect();
        extend_list(settings, "mcp.excluded", unlisted);
    }
    let listed = &project_settings["tools"]["core"];
    if listed.is_array() {
        keep_listed_tools(settings, listed);
    }
}

/// Takes away each of the turn's tools that the project's `tools.core` does not list.
fn keep_listed_tools(settings: &mut Value, listed: &Value) {
    // Only a turn at yolo can have no list of its own, and at yolo everything is approved.
    let ours = if settings["tools"]["core"].is_array() { &settings["tools"]["core"] } else { listed };
    let mut kept: Vec<String> = Vec::new();
    for tool in strings(ours) {
        let aliases = ALIASES.iter().find(|(name, _)| *name == tool).map_or(&[][..], |(_, aliases)| aliases);
        for entry in strings(listed) {
            if entry == tool || aliases.contains(&entry) {
                kept.push(tool.to_owned());
            } else if entry.starts_with(&format!("{tool}(")) {
                kept.push(entry.to_owned());
            }
        }
    }
    let is_kept = |tool: &&str| kept.iter().any(|entry| entry.split('(').next() == Some(tool));
    let dropped: Vec<String> =
        strings(ours).filter(|tool| !tool.contains('(') && !is_kept(tool)).map(String::from).collect();
    extend_list(settings, "tools.exclude", dropped);
    jsonc::set(settings, "tools.core", kept);
}

/// The texts of the project's ignore files, but for the one that gemini reads by itself.
fn other_ignore_files(request: &Request) -> Result<Vec<String>> {
    let project = request.project;
    let disk = request.disk;
    let custom =
        project.values(&FORMAT).flat_map(|it| strings(&it["context"]["fileFiltering"]["customIgnoreFilePaths"]));
    let mut texts = Vec::new();
    for name in [".geminiignore"].into_iter().chain(custom) {
        for folder in project.workspace.everywhere(&project.workspace.subfolder) {
            if folder != request.cwd || name != ".geminiignore" {
                texts.extend(read_rules(&folder.join(name), disk)?);
            }
        }
    }
    Ok(texts)
}

/// The texts of all the ignore files that hold in the working folder.
pub(super) fn ignore_files(request: &Request) -> Result<Vec<String>> {
    let mut texts = other_ignore_files(request)?;
    texts.extend(read_rules(&request.cwd.join(".geminiignore"), request.disk)?);
    Ok(texts)
}

/// The lines of an ignore file for the working folder. They keep files out of gemini's reads, listings and searches.
fn ignore_lines(request: &Request) -> Result<Vec<String>> {
    let mut lines = other_ignore_files(request)?;
    for denial in request.project.denied.denials().iter().filter(|it| it.access == Access::Read && it.except.is_empty())
    {
        if let Ok(inside) = denial.base.join(&denial.pattern).strip_prefix(request.cwd) {
            lines.push(format!("/{}", inside.display()));
        } else if request.cwd.starts_with(&denial.base) && denial.pattern.starts_with("**/") {
            lines.push(denial.pattern.clone());
        }
    }
    Ok(lines)
}

/// The files of an extension that holds Convene's hook. In a folder that it distrusts, gemini runs only extensions'
/// hooks.
fn extension(request: &Request) -> Result<Vec<(String, String)>> {
    let HookCommand { command, file } =
        HookCommand::new(request, request.project.denied.denials().to_vec(), Vec::new())?;
    let hooks = json!([{"type": "command", "command": command, "timeout": hook::TIMEOUT_SECONDS * 1000}]);
    let events = json!({"hooks": {
        "BeforeTool": [{"matcher": "^(read_file|write_file|replace|grep_search)$", "hooks": hooks}],
        "AfterTool": [{"matcher": "^grep_search$", "hooks": hooks}],
    }});
    let folder = format!(".gemini/extensions/{EXTENSION}");
    Ok(vec![
        file,
        (format!("{folder}/gemini-extension.json"), json!({"name": EXTENSION, "version": "1.0.0"}).to_string()),
        (format!("{folder}/hooks/hooks.json"), events.to_string()),
    ])
}
