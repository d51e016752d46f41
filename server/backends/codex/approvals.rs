//! Answers codex's requests to go beyond its sandbox. Each is declined, unless it was allowed beforehand or a supervisor
//! can be asked.

use super::{items::Item, settings::Settings};
use crate::{
    backends::{Transcript, rpc::RpcError},
    model::approval,
};
use serde_json::{Value, json};
use std::collections::HashMap;

pub struct Approvals {
    asks: bool,
    /// Patterns of the MCP tools that need no approval.
    allowed: Vec<String>,
    /// The patches under way, by item id. A request names only the item, and not what it does.
    patches: HashMap<String, String>,
    /// The MCP calls under way, by item id.
    calls: HashMap<String, McpCall>,
}

struct McpCall {
    server: String,
    tool: String,
}

impl Approvals {
    pub fn new(settings: &Settings) -> Self {
        Self { asks: settings.asks, allowed: settings.allowed.clone(), patches: HashMap::new(), calls: HashMap::new() }
    }

    /// Remembers an item for as long as codex may ask about it.
    pub fn note(&mut self, item: &Item, completed: bool) {
        if completed {
            self.patches.remove(&item.id);
            self.calls.remove(&item.id);
        } else if !item.server.is_empty() {
            self.calls.insert(item.id.clone(), McpCall { server: item.server.clone(), tool: item.tool.clone() });
        } else if self.asks {
            let patch = item.patch();
            if !patch.is_empty() {
                self.patches.insert(item.id.clone(), patch);
            }
        }
    }

    /// Answers a request, or passes it on to the supervisor. A request with no answer would hang the turn.
    pub fn requested(&self, id: Value, method: &str, params: &Value, out: &mut Transcript) {
        let text = |key: &str| params[key].as_str().unwrap_or_default();
        let ask_or_decline = |token: Value, tool: &str, command: &str, out: &mut Transcript| {
            if self.asks {
                out.ask(token, tool, command, params["reason"].as_str());
            } else {
                out.send(&response(token, false));
            }
        };
        match method {
            "item/commandExecution/requestApproval" => {
                let command = format!("{}\n\nin {}", text("command"), text("cwd"));
                ask_or_decline(json!([id, "decision"]), "command", &command, out);
            }
            "item/fileChange/requestApproval" => {
                let patch = self.patches.get(text("itemId")).map_or("", String::as_str);
                ask_or_decline(json!([id, "decision"]), "edit", patch, out);
            }
            "mcpServer/elicitation/request" if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" => {
                let token = json!([id, "action"]);
                let server = text("serverName");
                // The request does not say which call it is for, so every call that it could be for must be allowed.
                let calls = self.calls.values().filter(|call| call.server == server);
                let tools: Vec<&str> = calls.map(|call| &*call.tool).collect();
                if !tools.is_empty() && tools.iter().all(|tool| approval::is_allowed(&self.allowed, server, tool)) {
                    return out.send(&response(token, true));
                }
                let command = format!("{}\n{:#}", text("message"), params["_meta"]["tool_params"]);
                ask_or_decline(token, &format!("{server}.{}", tools.join(", ")), &command, out);
            }
            _ => out.send(&json!({"id": id, "error": RpcError::unanswerable()})),
        }
    }
}

/// The reply to a request. `token` holds the request's id, and the key under which codex expects the answer.
pub fn response(token: Value, allowed: bool) -> Value {
    let key = token[1].as_str().unwrap_or_default();
    json!({"id": token[0], "result": {key: if allowed { "accept" } else { "decline" }}})
}
