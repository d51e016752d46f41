//! Drives an ACP agent through one turn: initialize, sign in, open a session, choose its settings, and send the prompt.

use super::{
    PermissionGuard, ReadGuard,
    sign_in::{self, AuthMethods, AuthPolicy},
    updates::Updates,
};
use crate::{
    backends::{
        Cli, Driver, OutputEnd, Request, Transcript, failure, prompt,
        rpc::{Message, Params, RpcError},
    },
    model::{
        Effort, Error, ErrorKind, Result, VERSION,
        approval::Ruling,
        text,
        turn::{Tokens, Usage},
    },
};
use agent_client_protocol_schema::v1::{PromptResponse, SessionNotification, StopReason};
use serde_json::{Value, json};
use std::{path::PathBuf, time::Instant};

/// opencode lists this many sessions, and does not say that there are more.
const LIST_LIMIT: usize = 100;
/// The code with which an agent refuses a request until it is signed in.
const AUTH_REQUIRED: i64 = -32000;

pub struct AcpDriver {
    /// The mode to choose before the prompt is sent. If the agent lacks it, or the model, the turn ends.
    pub mode: Option<&'static str>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// The MCP servers that the session is to start.
    pub mcp_servers: Vec<Value>,
    pub guard: PermissionGuard,
    /// Set if the agent has been told to ask before it reads or searches.
    pub reads: Option<ReadGuard>,
    /// When to send `authenticate`. This becomes `Never` once it has been sent.
    pub auth_policy: AuthPolicy,
    /// Whether the agent resumes a session in the folder where it began, whichever folder is asked for.
    pub is_bound_to_folder: bool,
    /// Judges the version that the agent says it is.
    pub check_version: fn(&str) -> Result<()>,
    cli: &'static Cli,
    prompt: String,
    cwd: PathBuf,
    resume: Option<String>,
    /// The request that awaits a reply. Only one is ever open.
    awaiting: Call,
    /// How many requests have been sent, which is also the id of the last.
    requests: u64,
    /// The session's settings, as the agent last listed them.
    options: Value,
    updates: Updates,
    auth_methods: AuthMethods,
    /// The request to send when `authenticate` has succeeded.
    after_sign_in: Option<(Call, Value)>,
    requested_at: Instant,
    /// The ids of the agent's requests for approval that a person has yet to answer.
    open_approvals: Vec<Value>,
    is_cancelled: bool,
}

/// A request that Convene sends. It displays as its method's name.
#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Call {
    #[strum(serialize = "initialize")]
    Initialize,
    #[strum(serialize = "authenticate")]
    Authenticate,
    #[strum(serialize = "session/new")]
    New,
    #[strum(serialize = "session/list")]
    List,
    #[strum(serialize = "session/resume")]
    Resume,
    #[strum(serialize = "session/load")]
    Load,
    #[strum(serialize = "session/set_mode")]
    Mode,
    #[strum(serialize = "session/set_model")]
    Model,
    #[strum(serialize = "session/set_config_option")]
    ModelOption,
    #[strum(serialize = "session/set_config_option")]
    EffortOption,
    #[strum(serialize = "session/prompt")]
    Prompt,
}

impl AcpDriver {
    pub fn new(cli: &'static Cli, request: &Request) -> Self {
        Self {
            mode: None,
            model: None,
            effort: None,
            mcp_servers: Vec::new(),
            guard: PermissionGuard::new(request),
            reads: None,
            auth_policy: AuthPolicy::Never,
            is_bound_to_folder: false,
            check_version: |_| Ok(()),
            cli,
            prompt: prompt::message(request),
            cwd: request.cwd.to_owned(),
            resume: request.resume.map(String::from),
            awaiting: Call::Initialize,
            requests: 0,
            options: Value::Null,
            updates: Updates::default(),
            auth_methods: AuthMethods::default(),
            after_sign_in: None,
            requested_at: Instant::now(),
            open_approvals: Vec::new(),
            is_cancelled: false,
        }
    }

    fn call(&mut self, call: Call, mut params: Value, out: &mut Transcript) {
        self.awaiting = call;
        self.requests += 1;
        out.progress.stage = Some(call.to_string());
        self.requested_at = Instant::now();
        if call != Call::Authenticate
            && let Some(session) = &out.progress.session_id
        {
            params["sessionId"] = json!(session);
        }
        if self.auth_policy == AuthPolicy::OnDemand {
            self.after_sign_in = Some((call, params.clone()));
        }
        out.send(&json!({"jsonrpc": "2.0", "id": self.requests, "method": call.to_string(), "params": params}));
    }

    fn authenticate(&mut self, method: &str, out: &mut Transcript) {
        self.auth_policy = AuthPolicy::Never;
        self.call(Call::Authenticate, json!({"methodId": method}), out);
    }

    /// Signs in and tries again if that is what the agent asks for. Any other refusal ends the turn.
    fn on_refusal(&mut self, refusal: &RpcError, out: &mut Transcript) -> Result<()> {
        // A prompt that the agent has begun to work on is never sent again.
        let has_begun = !out.progress.text.is_empty() || !out.progress.steps.is_empty();
        if refusal.code != AUTH_REQUIRED || self.auth_policy != AuthPolicy::OnDemand || has_begun || self.is_cancelled {
            return Err(self.refused(refusal));
        }
        match self.auth_methods.only().map(String::from) {
            Some(method) => {
                self.authenticate(&method, out);
                Ok(())
            }
            None => {
                let mut error = self.refused(refusal);
                error.hints.extend(self.auth_methods.hint_to_choose());
                Err(error)
            }
        }
    }

    /// Sends whatever comes after the request that has just been answered.
    fn on_reply(&mut self, mut result: Value, out: &mut Transcript) -> Result<()> {
        if result["configOptions"].is_array() {
            self.options = result["configOptions"].take();
        }
        match self.awaiting {
            Call::Initialize => return self.open_session(&result, out),
            Call::Authenticate => {
                let (call, params) = self.after_sign_in.take().ok_or(Error::internal("nothing follows a sign-in"))?;
                self.call(call, params, out);
                return Ok(());
            }
            Call::List => return self.resume_if_listed(&result, out),
            Call::Prompt => return self.finish_turn(result, out),
            Call::New | Call::Resume | Call::Load => {
                let session = self.resume.as_deref().or(result["sessionId"].as_str());
                let session = session.ok_or_else(|| self.fail(ErrorKind::BackendFailed, "opened no session"))?;
                out.progress.session_id = Some(text::head(session, 200));
                out.progress.targeted_model = result["models"]["currentModelId"].as_str().map(String::from);
                out.detail("acp", json!({"session_id": out.progress.session_id}));
            }
            Call::Mode | Call::Model | Call::ModelOption | Call::EffortOption => {}
        }
        self.advance(out);
        Ok(())
    }

    /// Checks the agent's reply to `initialize`, and begins to open or resume a session.
    fn open_session(&mut self, agent: &Value, out: &mut Transcript) -> Result<()> {
        if agent["protocolVersion"] != 1 {
            return Err(self.fail(ErrorKind::BackendUnsupported, "does not speak version 1 of ACP"));
        }
        (self.check_version)(agent["agentInfo"]["version"].as_str().unwrap_or_default())?;
        let can = &agent["agentCapabilities"];
        let call = match self.resume {
            None => Call::New,
            Some(_) if self.is_bound_to_folder => Call::List,
            Some(_) if can["sessionCapabilities"]["resume"].is_object() => Call::Resume,
            Some(_) if can["loadSession"] == true => Call::Load,
            Some(_) => return Err(self.fail(ErrorKind::SessionNotFound, "cannot resume a session")),
        };
        self.auth_methods = AuthMethods::offered_in(agent);
        if let AuthPolicy::With(method) = self.auth_policy {
            self.auth_methods.check_chosen(method, self.cli.program)?;
            self.after_sign_in = Some((call, self.session_params(call)));
            self.authenticate(method, out);
        } else {
            self.call(call, self.session_params(call), out);
        }
        Ok(())
    }

    /// Resumes the session, unless the list of this folder's sessions is complete and does not have it.
    fn resume_if_listed(&mut self, page: &Value, out: &mut Transcript) -> Result<()> {
        let is_whole = page["nextCursor"].is_null() && items(&page["sessions"]).count() < LIST_LIMIT;
        if is_whole && !items(&page["sessions"]).any(|session| session["sessionId"].as_str() == self.resume.as_deref())
        {
            return Err(self.fail(ErrorKind::SessionNotFound, "has no such session in this folder"));
        }
        self.call(Call::Resume, self.session_params(Call::Resume), out);
        Ok(())
    }

    fn session_params(&self, call: Call) -> Value {
        match call {
            Call::List => json!({"cwd": self.cwd}),
            Call::New => json!({"cwd": self.cwd, "mcpServers": self.mcp_servers}),
            _ => json!({"cwd": self.cwd, "mcpServers": self.mcp_servers, "sessionId": self.resume}),
        }
    }

    /// Chooses the next of mode, model and effort, or sends the prompt when none is left.
    fn advance(&mut self, out: &mut Transcript) {
        if let Some(mode) = self.mode.take() {
            return self.call(Call::Mode, json!({"modeId": mode}), out);
        }
        if let Some(model) = self.model.take() {
            out.progress.targeted_model = Some(model.clone());
            return match self.option("model").map(|option| option["id"].clone()) {
                Some(id) => self.call(Call::ModelOption, json!({"configId": id, "value": model}), out),
                None => self.call(Call::Model, json!({"modelId": model}), out),
            };
        }
        if let Some(effort) = self.effort.take().map(|effort| effort.to_string()) {
            let has_it = |option: &&Value| items(&option["options"]).any(|choice| choice["value"] == effort);
            match self.option("thought_level").filter(has_it).map(|option| option["id"].clone()) {
                Some(id) => return self.call(Call::EffortOption, json!({"configId": id, "value": effort}), out),
                None => out.warn(&format!("This model has no effort `{effort}`, so it ran with its own setting.")),
            }
        }
        if let Some(current) = self.option("model").and_then(|option| option["currentValue"].as_str()) {
            out.progress.targeted_model.get_or_insert_with(|| current.to_owned());
        }
        let prompt = json!([{"type": "text", "text": std::mem::take(&mut self.prompt)}]);
        self.call(Call::Prompt, json!({"prompt": prompt}), out);
    }

    fn option(&self, category: &str) -> Option<&Value> {
        items(&self.options).find(|option| option["category"] == category)
    }

    /// Reads the reply to the prompt: the tokens that were used, and why the agent stopped.
    fn finish_turn(&self, result: Value, out: &mut Transcript) -> Result<()> {
        let vendor = result["usage"].clone();
        let reason = result["stopReason"].clone();
        out.detail("acp", json!({"session_id": out.progress.session_id, "stop_reason": reason}));
        let reply = serde_json::from_value::<PromptResponse>(result).ok();
        if let Some(usage) = reply.as_ref().and_then(|reply| reply.usage.as_ref()) {
            // Agents differ on whether `input_tokens` includes the cached ones, but they agree on the total.
            let output = usage.output_tokens.saturating_add(usage.thought_tokens.unwrap_or(0));
            let input = usage.total_tokens.saturating_sub(output).max(usage.input_tokens);
            let tokens = Tokens { input, cached: usage.cached_read_tokens.unwrap_or(0), output };
            // A model with no known price is reported to cost zero, and a resumed session's cost includes earlier
            // turns.
            let cost_usd = self.updates.cost.filter(|cost| *cost > 0.0 && self.resume.is_none());
            out.progress.usage = Some(Usage { tokens, cost_usd, vendor });
        }
        match reply.map(|reply| reply.stop_reason) {
            Some(StopReason::EndTurn) => {}
            Some(StopReason::MaxTokens) => return Err(failure::cut_by_length()),
            Some(StopReason::Refusal) => return Err(self.fail(ErrorKind::ProviderError, "was refused an answer")),
            _ => return Err(self.fail(ErrorKind::BackendFailed, &format!("ended its turn early, as {reason}"))),
        }
        out.finish(Ok(()));
        Ok(())
    }

    /// The error for a request that the agent has refused.
    fn refused(&self, refusal: &RpcError) -> Error {
        let said = format!("{} {}", refusal.message, refusal.data["details"].as_str().unwrap_or_default());
        let status = u16::try_from(refusal.code).ok().filter(|code| (400..600).contains(code));
        let kind = match self.awaiting {
            _ if refusal.code == AUTH_REQUIRED => ErrorKind::AuthenticationFailed,
            Call::Authenticate => ErrorKind::AuthenticationFailed,
            Call::Resume | Call::Load => ErrorKind::SessionNotFound,
            Call::Mode => ErrorKind::PermissionUnsupported,
            Call::Model if refusal.code == RpcError::unanswerable().code => {
                return self.fail(ErrorKind::BackendUnsupported, "cannot be given a model").hint("Name none.");
            }
            Call::Model | Call::ModelOption => ErrorKind::ModelNotFound,
            Call::Prompt => failure::kind_of(status, &said),
            _ => failure::kind_of_message(&said).unwrap_or(ErrorKind::BackendFailed),
        };
        self.fail(kind, &format!("refused {}: {}", self.awaiting, said.trim_end().trim_end_matches('.')))
    }

    /// Answers a request from the agent, or passes it on to whoever will.
    fn on_request(&mut self, id: Value, method: &str, params: &Params, out: &mut Transcript) {
        if self.is_cancelled {
            if method == "session/request_permission" {
                cancel_approval(&id, out);
            } else {
                out.send(&json!({"jsonrpc": "2.0", "id": id, "error": RpcError::unanswerable()}));
            }
            return;
        }
        if let Some(reads) = &mut self.reads
            && reads.take(&id, method, params, out)
        {
            return;
        }
        if self.guard.refer(&id, method, params, out) {
            self.open_approvals.push(id);
            return;
        }
        out.send(&match self.guard.answer(method, params) {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(refusal) => json!({"jsonrpc": "2.0", "id": id, "error": refusal}),
        });
    }

    /// Records an update, if it is about this turn's session.
    fn on_update(&mut self, params: &Params, out: &mut Transcript) {
        let Some(note) = params.read::<SessionNotification>() else { return };
        if out.progress.session_id.as_deref() != Some(&note.session_id.0) {
            return;
        }
        if let Some(reads) = &mut self.reads {
            reads.note(&note.update, out);
        }
        self.updates.record(note.update, &self.cwd, out);
    }

    fn fail(&self, kind: ErrorKind, what: &str) -> Error {
        failure::explain(kind, &format!("{} {what}.", self.cli.program), Some(self.cli))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn cancel_approval(id: &Value, out: &mut Transcript) {
    out.send(&json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": {"outcome": "cancelled"}}}));
}

impl Driver for AcpDriver {
    fn begins_with_handshake(&self) -> bool {
        true
    }

    fn start(&mut self, out: &mut Transcript) {
        let serves_files = self.guard.serves_files;
        let params = json!({
            "protocolVersion": 1,
            "clientCapabilities": {"fs": {"readTextFile": serves_files, "writeTextFile": serves_files}},
            "clientInfo": {"name": "convene", "version": VERSION},
        });
        self.call(Call::Initialize, params, out);
    }

    fn reply_due_at(&self) -> Option<Instant> {
        if self.awaiting == Call::Authenticate { Some(self.requested_at + sign_in::PATIENCE) } else { None }
    }

    fn overdue(&self) -> Error {
        let what = format!("did not answer `authenticate` in {} s", sign_in::PATIENCE.as_secs());
        self.fail(ErrorKind::AuthenticationFailed, &what)
    }

    /// Sends `session/cancel`. An agent that is only killed may leave its session unsaved, or its own service still at
    /// work.
    fn interrupt(&mut self, out: &mut Transcript) -> bool {
        if self.awaiting != Call::Prompt {
            return false;
        }
        self.is_cancelled = true;
        let params = json!({"sessionId": out.progress.session_id});
        out.send(&json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}));
        for id in std::mem::take(&mut self.open_approvals) {
            cancel_approval(&id, out);
        }
        true
    }

    fn answer_approval(&mut self, token: Value, ruling: &Ruling, out: &mut Transcript) {
        self.open_approvals.retain(|id| *id != token["id"]);
        let outcome = &token[if ruling.allowed { "allow" } else { "deny" }];
        out.send(&json!({"jsonrpc": "2.0", "id": token["id"], "result": {"outcome": outcome}}));
    }

    fn line(&mut self, line: &str, out: &mut Transcript) {
        match Message::parse(line) {
            Some(Message::Request { id, method, params }) => self.on_request(id, &method, &params, out),
            // Before the prompt, updates replay the session's history.
            Some(Message::Notification { method, params })
                if method == "session/update" && self.awaiting == Call::Prompt =>
            {
                self.on_update(&params, out);
            }
            Some(Message::Reply { id, result }) if id == self.requests => {
                // The reply names the user's other sessions.
                if self.awaiting == Call::List {
                    out.keep_line_private();
                }
                let step = match result {
                    Ok(result) => self.on_reply(result, out),
                    Err(refusal) => self.on_refusal(&refusal, out),
                };
                if step.is_err() {
                    out.finish(step);
                }
            }
            _ => {}
        }
    }

    fn ended(&mut self, ending: OutputEnd, stderr: &str, _out: &mut Transcript) -> Result<()> {
        Err(failure::exited(self.cli, ending.exit_code(), stderr))
    }
}

#[cfg(test)]
mod tests;
