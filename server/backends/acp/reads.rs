//! Answers opencode's requests to read and to search, in a project that denies some files.

use super::guard::choose_option;
use crate::{
    backends::{
        Disk, PreparedMessage, Request, Transcript,
        project::{Search, refuse_access, refuse_search},
        rpc::Params,
    },
    model::denied::{Access, DeniedPaths},
};
use agent_client_protocol_schema::v1::{RequestPermissionRequest, SessionUpdate, ToolCallId, ToolCallStatus, ToolKind};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

pub struct ReadGuard {
    rules: Arc<ReadRules>,
    /// The file of each tool call. A request to read does not name its file. An update does, and may come before or
    /// after it.
    files: HashMap<ToolCallId, Option<PathBuf>>,
    /// The requests to read whose file is not known yet, with their ids.
    waiting: Vec<(Value, RequestPermissionRequest)>,
}

/// What a request is judged against.
struct ReadRules {
    denied: DeniedPaths,
    cwd: PathBuf,
    disk: &'static dyn Disk,
}

impl ReadGuard {
    pub fn new(request: &Request) -> Self {
        let rules =
            ReadRules { denied: request.project.denied.clone(), cwd: request.cwd.to_owned(), disk: request.disk };
        Self { rules: Arc::new(rules), files: HashMap::new(), waiting: Vec::new() }
    }

    /// Takes over a request to read or to search, and returns whether this was one.
    pub fn take(&mut self, id: &Value, method: &str, params: &Params, out: &mut Transcript) -> bool {
        if method != "session/request_permission" {
            return false;
        }
        let Some(asked) = params.read::<RequestPermissionRequest>() else { return false };
        match asked.tool_call.fields.kind {
            Some(ToolKind::Search) => {
                let id = id.clone();
                let rules = self.rules.clone();
                out.send_later(move || PreparedMessage {
                    message: reply(&id, &asked, rules.may_search(&asked)),
                    warnings: Vec::new(),
                });
            }
            Some(ToolKind::Read) => {
                self.waiting.push((id.clone(), asked));
                self.answer_waiting(out);
            }
            _ => return false,
        }
        true
    }

    /// Learns a tool call's file from an update.
    pub fn note(&mut self, update: &SessionUpdate, out: &mut Transcript) {
        let SessionUpdate::ToolCallUpdate(update) = update else { return };
        if update.fields.status == Some(ToolCallStatus::InProgress) {
            let file = update.fields.raw_input.as_ref().and_then(|input| input["filePath"].as_str());
            self.files.insert(update.tool_call_id.clone(), file.map(|file| self.rules.cwd.join(file)));
            self.answer_waiting(out);
        } else {
            self.files.remove(&update.tool_call_id);
        }
    }

    /// Answers the waiting requests whose file is now known.
    fn answer_waiting(&mut self, out: &mut Transcript) {
        for (id, asked) in std::mem::take(&mut self.waiting) {
            match self.files.get(&asked.tool_call.tool_call_id) {
                Some(Some(file)) => out.send(&reply(&id, &asked, self.rules.may_read(file))),
                // A call with no file reads an MCP server's resources.
                Some(None) => out.send(&reply(&id, &asked, true)),
                None => self.waiting.push((id, asked)),
            }
        }
    }
}

impl ReadRules {
    fn may_read(&self, file: &Path) -> bool {
        refuse_access(&self.denied, Access::Read, file, self.disk).is_ok()
    }

    /// Whether a search would open no denied file. This walks every folder that the search would.
    fn may_search(&self, asked: &RequestPermissionRequest) -> bool {
        let Some(input) = asked.tool_call.fields.raw_input.as_ref().filter(|input| input["pattern"].is_string()) else {
            return false;
        };
        let named = self.cwd.join(input["path"].as_str().unwrap_or_default());
        let Some(mut root) = self.disk.resolve(&named) else { return false };
        // Given a file, opencode searches the folder that it is in.
        if !self.disk.is_folder(&root) {
            root.pop();
        }
        let search = Search { root: &root, glob: input["include"].as_str(), glob_root: &root, includes_ignored: false };
        refuse_search(&self.denied, &search, self.disk).is_ok()
    }
}

fn reply(id: &Value, asked: &RequestPermissionRequest, is_allowed: bool) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": choose_option(asked, is_allowed)}})
}
