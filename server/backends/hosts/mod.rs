//! A CLI as a host of the bridge: how it starts the MCP front, what its hooks say and take, and how it is woken.

pub mod install;
pub mod transcripts;

use super::Probe;
use crate::model::{Env, mail::Host};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::PathBuf;

pub const SERVER: &str = "convene";
/// How long a host is told to wait for a tool: as long as an ask may take by default.
const CALL_MS: u32 = 3_600_000;

/// How to run Convene.
pub struct Front {
    pub program: PathBuf,
    /// Some hosts pass on no variables, so a state folder that is not the default has to be named.
    pub home: Option<PathBuf>,
}

impl Front {
    /// For the host's table of MCP servers.
    pub fn entry(&self, host: Host) -> Value {
        let args = ["mcp", "--agent", &host.to_string()].map(String::from);
        let (mut entry, variables) = match host {
            Host::Opencode => {
                let command: Vec<_> = [self.program.display().to_string()].into_iter().chain(args).collect();
                (json!({"type": "local", "command": command, "enabled": true, "timeout": CALL_MS}), "environment")
            }
            _ => (json!({"command": self.program, "args": args}), "env"),
        };
        if host == Host::Codex {
            (entry["startup_timeout_sec"], entry["tool_timeout_sec"]) = (30.into(), (CALL_MS / 1000).into());
            entry["env_vars"] =
                json!(["CODEX_HOME", "CONVENE_TURN", "AGENT_BRIDGE_NAME", "AGENT_BRIDGE_HOME", "XDG_DATA_HOME"]);
        }
        if let Some(home) = &self.home {
            entry[variables] = json!({"CONVENE_HOME": home});
        }
        entry
    }
}

/// The id of the session that started a front, where its environment tells.
pub fn session_in(host: Host, env: &Env) -> Option<String> {
    env.get("CLAUDE_CODE_SESSION_ID").filter(|_| host == Host::Claude).map(String::from)
}

/// The same, where each call tells.
pub fn session_of_call(meta: &serde_json::Map<String, Value>) -> Option<String> {
    meta.get("threadId")?.as_str().map(String::from)
}

/// A script is running the CLI, and no mail is meant for it unless it uses the bridge itself.
pub fn is_headless(host: Host, env: &Env) -> bool {
    host == Host::Claude && env.get("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Moment {
    Start,
    /// Before a request to the model.
    Step,
    Stop,
}

/// One call of a hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hook {
    pub event: String,
    pub session: Option<String>,
    /// It comes from one of the host's own subagents.
    pub is_nested: bool,
}

impl Hook {
    /// From what a command hook is given, or the arguments of `hook_event`.
    pub fn read(event: &str, input: &Value) -> Self {
        // claude leaves the placeholder of a field that it does not have.
        let field = |name: &str| input[name].as_str().filter(|text| !text.is_empty() && !text.starts_with("${"));
        let session = field("session_id").or(field("conversationId")).map(String::from);
        Self { event: event.to_owned(), session, is_nested: field("agent_id").is_some() }
    }

    pub fn moment(&self) -> Option<Moment> {
        match &*self.event {
            _ if self.is_nested => None,
            "SessionStart" => Some(Moment::Start),
            "UserPromptSubmit" | "PostToolUse" | "BeforeAgent" | "AfterTool" | "PreInvocation" => Some(Moment::Step),
            "Stop" | "AfterAgent" => Some(Moment::Stop),
            _ => None,
        }
    }

    /// What makes the host give `text` to its model.
    pub fn reply(&self, host: Host, text: &str) -> Value {
        match (host, self.moment()) {
            (Host::Antigravity, Some(Moment::Stop)) => json!({"decision": "continue", "reason": text}),
            (Host::Antigravity, _) => json!({"injectSteps": [{"ephemeralMessage": text}]}),
            (_, Some(Moment::Stop)) => json!({"decision": "block", "reason": text}),
            _ => json!({"hookSpecificOutput": {"hookEventName": self.event, "additionalContext": text}}),
        }
    }
}

/// How an idle session is given a turn.
#[derive(PartialEq)]
pub enum Waking {
    /// A hook of its own waits for the word.
    ByHook,
    /// By [`QUEUE`].
    ByCommand,
    Never,
}

pub fn waking(host: Host) -> Waking {
    match host {
        Host::Claude | Host::Opencode => Waking::ByHook,
        Host::Codex => Waking::ByCommand,
        Host::Antigravity | Host::Gemini | Host::Other => Waking::Never,
    }
}

/// Takes `--thread=` and `--message=`.
pub const QUEUE: Probe<()> =
    Probe { args: &["queue"], input: "", read: |printed| (printed.exit_code? == 0).then_some(()) };
