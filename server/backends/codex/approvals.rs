//! Answers what codex asks for beyond its sandbox: no, unless a supervisor has allowed it or can be asked.

use super::{items::Item, settings::Settings};
use crate::{
    backends::{Transcript, rpc::Fault},
    model::approval,
};
use serde_json::{Value, json};
use std::collections::HashMap;

pub struct Approvals {
    asks: bool,
    allowed: Vec<String>,
    /// By item, of those under way. A request names the item, and not what it does.
    patches: HashMap<String, String>,
    /// By item, the MCP calls under way, as (server, tool).
    calls: HashMap<String, (String, String)>,
}

impl Approvals {
    pub fn new(settings: &Settings) -> Self {
        Self { asks: settings.asks, allowed: settings.allowed.clone(), patches: HashMap::new(), calls: HashMap::new() }
    }

    pub fn note(&mut self, item: &Item, completed: bool) {
        if completed {
            self.patches.remove(&item.id);
            self.calls.remove(&item.id);
        } else if !item.server.is_empty() {
            self.calls.insert(item.id.clone(), (item.server.clone(), item.tool.clone()));
        } else if let Some(patch) = self.asks.then(|| item.patch()).filter(|patch| !patch.is_empty()) {
            self.patches.insert(item.id.clone(), patch);
        }
    }

    /// Silence would hang the turn, so every request gets some answer.
    pub fn requested(&self, id: Value, method: &str, params: &Value, out: &mut Transcript) {
        let text = |key: &str| params[key].as_str().unwrap_or_default();
        let (token, tool, command) = match method {
            "item/commandExecution/requestApproval" => {
                (json!([id, "decision"]), "command".into(), format!("{}\n\nin {}", text("command"), text("cwd")))
            }
            "item/fileChange/requestApproval" => {
                (json!([id, "decision"]), "edit".into(), self.patches.get(text("itemId")).cloned().unwrap_or_default())
            }
            "mcpServer/elicitation/request" if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => {
                let (token, server) = (json!([id, "action"]), text("serverName"));
                // The request does not say which call it is for, so each that it could be for must pass.
                let tools: Vec<&str> = self.calls.values().filter(|it| it.0 == server).map(|it| &*it.1).collect();
                if !tools.is_empty() && tools.iter().all(|tool| approval::is_allowed(&self.allowed, server, tool)) {
                    return out.send(&response(token, true));
                }
                (
                    token,
                    format!("{server}.{}", tools.join(", ")),
                    format!("{}\n{:#}", text("message"), params["_meta"]["tool_params"]),
                )
            }
            _ => return out.send(&json!({"id": id, "error": Fault::unanswerable()})),
        };
        match self.asks {
            true => out.ask(token, &tool, &command, params["reason"].as_str()),
            false => out.send(&response(token, false)),
        }
    }
}

pub fn response(token: Value, allowed: bool) -> Value {
    let key = token[1].as_str().unwrap_or_default();
    json!({"id": token[0], "result": {key: if allowed { "accept" } else { "decline" }}})
}
