//! Reads the items of a codex turn: its messages, commands, edits and other tool uses.

use crate::{
    backends::{Transcript, tool_server},
    model::turn::{StepKind, StepState},
};
use serde::Deserialize;
use std::path::{Path, PathBuf};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    r#type: String,
    pub id: String,
    status: Option<String>,
    text: String,
    command: String,
    command_actions: Vec<Action>,
    changes: Vec<Change>,
    pub server: String,
    pub tool: String,
    query: String,
}

/// Codex's own reading of one part of a shell command.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Action {
    r#type: String,
    command: String,
    path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Change {
    path: PathBuf,
    #[serde(default)]
    kind: serde_json::Value,
    #[serde(default)]
    diff: String,
}

impl Item {
    /// The text of the item's changes to files, for a supervisor to read. It is empty for any other item.
    pub fn patch(&self) -> String {
        let change = |change: &Change| {
            let moved = change.kind["move_path"].as_str().map(|to| format!(", moving it to {to}")).unwrap_or_default();
            format!(
                "{} {}{moved}\n{}\n",
                change.kind["type"].as_str().unwrap_or("change"),
                change.path.display(),
                change.diff
            )
        };
        self.changes.iter().map(change).collect()
    }

    /// Writes the item into the transcript, as a passage or as a step.
    pub fn record(&self, completed: bool, cwd: &Path, out: &mut Transcript) {
        let short = |path: &Path| path.strip_prefix(cwd).unwrap_or(path).display().to_string();
        let (kind, subject) = match (&*self.r#type, &self.command_actions[..]) {
            ("agentMessage", _) if completed => return out.complete_passage(&self.text),
            ("agentMessage", _) => return out.begin_passage(),
            ("userMessage", _) => {
                out.has_unread_steering = false;
                if out.abandon_passage() {
                    out.warn("Steering broke off a request, and codex reports no tokens for that one.");
                }
                return;
            }
            ("commandExecution", [only]) => match (&*only.r#type, &only.path) {
                ("read", Some(path)) => (StepKind::Read, short(path)),
                ("search" | "listFiles", _) => (StepKind::Search, only.command.clone()),
                _ => (StepKind::Run, only.command.clone()),
            },
            ("commandExecution", _) => (StepKind::Run, self.command.clone()),
            ("fileChange", _) => {
                (StepKind::Edit, self.changes.iter().map(|change| short(&change.path)).collect::<Vec<_>>().join(", "))
            }
            ("webSearch", _) => (StepKind::Search, self.query.clone()),
            ("mcpToolCall", _) if self.server == tool_server::NAME => {
                (StepKind::Other, format!("{}{}", tool_server::MCP_PREFIX, self.tool))
            }
            ("mcpToolCall" | "dynamicToolCall" | "collabAgentToolCall", _) => (StepKind::Other, self.tool.clone()),
            _ => return,
        };
        let state = match self.status.as_deref() {
            Some("failed" | "declined") => StepState::Failed,
            _ if completed => StepState::Done,
            _ => StepState::Running,
        };
        out.step(&self.id, kind, &subject, state);
        if self.status.as_deref() == Some("declined") {
            out.deny_step(&self.id);
        }
    }
}
