//! What goes into each host's own files to put it on the bridge.

use super::{Front, hook::GEMINI_SUBAGENT_TOOL};
use crate::model::{Env, Error, Result, mail::Host};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const SKILL: &str = include_str!("../../../assets/hosts/SKILL.md");
const PLUGIN: &str = include_str!("../../../assets/hosts/opencode.js");

/// Stored as JSON, so that it can be undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub file: PathBuf,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The whole file.
    Write(String),
    /// A value under these keys.
    Set(Vec<String>, Value),
    /// An item of the list under these keys.
    Append(Vec<String>, Value),
}

/// `harmless` are the tools that the host need not ask about. `exists` says whether a file does.
///
/// The first edit's folder tells one login of a host from another.
pub fn edits(
    host: Host,
    server: &str,
    front: &Front,
    harmless: &[&str],
    env: &Env,
    exists: fn(&Path) -> bool,
) -> Result<Vec<Edit>> {
    let home = env.path("HOME").ok_or(Error::invalid("HOME is not set."))?;
    let folder_in = |variable: &str| env.path(variable).map(|path| std::path::absolute(&path).unwrap_or(path));
    let keys = |keys: &[&str]| keys.iter().map(|key| (*key).to_owned()).collect();
    let set = |file: &Path, at: &[&str], value| Edit { file: file.into(), change: Change::Set(keys(at), value) };
    let append = |file: &Path, at: &[&str], value| Edit { file: file.into(), change: Change::Append(keys(at), value) };
    let write = |file: PathBuf, text: String| Edit { file, change: Change::Write(text) };
    let skill = |folder: &Path| write(folder.join("skills/convene/SKILL.md"), SKILL.into());
    let run = |event: &str| {
        let home = front.home.iter().flat_map(|home| ["env".into(), format!("CONVENE_HOME={}", home.display())]);
        let words: Vec<String> =
            home.chain([front.program.display().to_string(), "hook".into(), host.to_string(), event.into()]).collect();
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    };
    let hook = |file: &Path, event: &str, hook: Value| append(file, &["hooks", event], json!({"hooks": [hook]}));
    let tool_hook = |file: &Path, event: &str, matcher: String, timeout: u32| {
        let hook = json!({"type": "command", "command": run(event), "timeout": timeout});
        append(file, &["hooks", event], json!({"matcher": matcher, "hooks": [hook]}))
    };
    let (mut entry, events) = (front.entry(host), ["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop"]);
    let mut edits = Vec::new();
    match host {
        Host::Claude => {
            let moved = folder_in("CLAUDE_CONFIG_DIR");
            let folder = moved.clone().unwrap_or(home.join(".claude"));
            let settings = folder.join("settings.json");
            edits.extend([
                set(&moved.unwrap_or(home).join(".claude.json"), &["mcpServers", server], entry),
                skill(&folder),
            ]);
            edits.extend(
                events.map(|it| hook(&settings, it, json!({"type": "command", "command": run(it), "timeout": 10}))),
            );
            edits.push(tool_hook(&settings, "PreToolUse", format!("^mcp__{server}__.*"), 10));
            let waiter = json!({"type": "command", "command": run("Wait"), "async": true, "asyncRewake": true, "timeout": 604_800});
            edits.extend(["SessionStart", "Stop"].map(|event| hook(&settings, event, waiter.clone())));
            edits.extend(
                harmless
                    .iter()
                    .map(|tool| append(&settings, &["permissions", "allow"], json!(format!("mcp__{server}__{tool}")))),
            );
        }
        Host::Codex => {
            let folder = folder_in("CODEX_HOME").unwrap_or(home.join(".codex"));
            harmless.iter().for_each(|tool| entry["tools"][tool]["approval_mode"] = "approve".into());
            edits.extend([set(&folder.join("config.toml"), &["mcp_servers", server], entry), skill(&folder)]);
            // Its sessions share one process, so only a call through a session's own front says which one it is.
            edits.extend(events.map(|event| {
                let input = json!({"event": event, "session_id": "${session_id}"});
                hook(
                    &folder.join("hooks.json"),
                    event,
                    json!({"type": "mcp_tool", "server": server, "tool": "hook_event", "input": input}),
                )
            }));
        }
        Host::Gemini => {
            let folder = folder_in("GEMINI_CLI_HOME").unwrap_or(home).join(".gemini");
            let settings = folder.join("settings.json");
            edits.extend([set(&settings, &["mcpServers", server], entry), skill(&folder)]);
            let events = ["SessionStart", "BeforeAgent", "AfterTool", "AfterAgent"];
            edits.extend(
                events.map(|it| hook(&settings, it, json!({"type": "command", "command": run(it), "timeout": 10_000}))),
            );
            edits.push(tool_hook(&settings, "BeforeTool", format!("^{GEMINI_SUBAGENT_TOOL}$"), 10_000));
            // Mail that its hooks would alter is read with `inbox`, which must not wait for a person.
            let rule = |tool| {
                format!("[[rule]]\nmcpName = \"{server}\"\ntoolName = \"{tool}\"\ndecision = \"allow\"\npriority = 1\n")
            };
            let rules: Vec<String> = harmless.iter().map(rule).collect();
            edits.push(write(folder.join("policies/convene.toml"), rules.join("\n")));
        }
        Host::Opencode => {
            let folder = folder_in("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("opencode");
            let config =
                Some(folder.join("opencode.jsonc")).filter(|file| exists(file)).unwrap_or(folder.join("opencode.json"));
            let variables = entry.get("environment").cloned().unwrap_or(json!({}));
            let convene = json!({"program": front.program, "server": server, "env": variables});
            let plugin = PLUGIN.replace(r#"{ program: "convene", server: "convene", env: {} }"#, &convene.to_string());
            edits.extend([
                set(&config, &["mcp", server], entry),
                write(folder.join("plugins/convene.js"), plugin),
                skill(&folder),
            ]);
        }
        Host::Antigravity => {
            let folder = home.join(".gemini/config/plugins/convene");
            let hooks: serde_json::Map<_, _> = ["PreInvocation", "Stop"]
                .map(|event| (event.to_owned(), json!([{"type": "command", "command": run(event), "timeout": 30}])))
                .into_iter()
                .collect();
            let files = [
                ("plugin.json", json!({"name": "convene"})),
                ("mcp_config.json", json!({"mcpServers": {server: entry}})),
                ("hooks.json", json!({"convene": hooks})),
            ];
            edits.extend(
                files
                    .map(|(name, json)| write(folder.join(name), format!("{json:#}\n")))
                    .into_iter()
                    .chain([skill(&folder)]),
            );
            let settings = home.join(".gemini/antigravity-cli/settings.json");
            edits.extend(harmless.iter().map(|tool| {
                append(&settings, &["permissions", "allow"], json!(format!("mcp(convene_{server}/{tool})")))
            }));
        }
        Host::Other => return Err(Error::invalid("Add `convene mcp` to that program's MCP servers yourself.")),
    }
    Ok(edits)
}

/// The longest server name with which a tool name of `longest_tool` characters stays within what models accept.
pub fn longest_server_name(host: Host, longest_tool: usize) -> usize {
    const NAME_LIMIT: usize = 64;
    let added = match host {
        Host::Opencode => "_".len(),
        // It shortens a name of 64 characters too.
        Host::Gemini => "mcp__".len() + 1,
        // It puts the plugin's name before the server's.
        Host::Antigravity => "mcp_convene__".len(),
        Host::Claude | Host::Codex | Host::Other => "mcp____".len(),
    };
    NAME_LIMIT.saturating_sub(added + longest_tool)
}

/// What is left for the user to do.
pub fn next_step(host: Host) -> String {
    match host {
        Host::Codex => {
            "Start codex again, and trust the new hooks when it asks. Until then, only `inbox` shows mail.".into()
        }
        _ => format!("Start {} again to use it.", host.backend()),
    }
}
