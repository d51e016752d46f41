//! Drives `codex app-server` through one turn: initialize, check the account, open a thread, send the prompt, and read
//! the notifications. A thread is what codex calls a session.

use super::{
    CLI,
    approvals::{self, Approvals},
    billing,
    items::Item,
    rollout::RolloutPath,
    settings::{PROFILE, Settings},
};
use crate::{
    backends::{Driver, OutputEnd, PreparedMessage, Request, Transcript, failure, rpc::Message},
    model::{
        Error, ErrorKind, Result, Tier, VERSION,
        approval::Ruling,
        id,
        turn::{Tokens, Usage},
    },
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::VecDeque, path::PathBuf};

/// The prefix of the id of a request that carries the reason for a denial.
const REASON: &str = "reason-";

pub struct CodexDriver {
    pub rollout: RolloutPath,
    settings: Settings,
    prompt: String,
    instructions: String,
    output_schema: Option<Value>,
    cwd: PathBuf,
    resume: Option<String>,
    key: Option<String>,
    /// The user's own config, once codex has been asked for it.
    own_config: Value,
    /// The request that awaits a reply. Apart from the reasons for denials, only one is ever open.
    awaiting: Call,
    turn_id: Option<String>,
    /// The thread's running total when usage was last counted.
    counted: Option<TokenCount>,
    refused_logins: u8,
    /// Whether codex has accepted the prompt.
    is_under_way: bool,
    /// A steering message that came before codex had accepted the prompt.
    early_steering: Option<String>,
    approvals: Approvals,
    /// Denials that wait to be sent until codex has replied to their reasons.
    held_denials: VecDeque<Value>,
}

/// A request that Convene sends. It displays as its method's name, and its number is its id.
#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Call {
    #[strum(serialize = "initialize")]
    Initialize,
    #[strum(serialize = "account/login/start")]
    Login,
    #[strum(serialize = "account/read")]
    Account,
    #[strum(serialize = "config/read")]
    Config,
    #[strum(serialize = "thread/start")]
    StartThread,
    #[strum(serialize = "thread/resume")]
    ResumeThread,
    #[strum(serialize = "turn/start")]
    StartTurn,
    #[strum(serialize = "turn/steer")]
    Steer,
    #[strum(serialize = "hooks/list")]
    Hooks,
}

impl Call {
    fn request(self, params: Value) -> Value {
        json!({"id": self as u8, "method": self.to_string(), "params": params})
    }
}

impl CodexDriver {
    pub fn new(request: &Request, settings: Settings, key: Option<&str>) -> Self {
        Self {
            rollout: RolloutPath::default(),
            approvals: Approvals::new(&settings),
            settings,
            prompt: request.prompt.to_owned(),
            instructions: request.instructions.to_owned(),
            output_schema: request.output_schema.cloned(),
            cwd: request.cwd.to_owned(),
            resume: request.resume.map(String::from),
            key: key.map(String::from),
            own_config: Value::Null,
            awaiting: Call::Initialize,
            turn_id: None,
            counted: None,
            refused_logins: 0,
            is_under_way: false,
            early_steering: None,
            held_denials: VecDeque::new(),
        }
    }

    fn call(&mut self, call: Call, params: Value, out: &mut Transcript) {
        self.awaiting = call;
        out.send(&call.request(params));
    }

    /// Sends whatever comes after the request that has just been answered.
    fn on_reply(&mut self, result: &Value, out: &mut Transcript) -> Result<()> {
        if self.awaiting == Call::Account {
            billing::read_account(result, &mut out.progress);
        }
        match self.awaiting {
            Call::Initialize => {
                out.send(&json!({"method": "initialized"}));
                match self.key.take() {
                    Some(key) => self.call(Call::Login, json!({"type": "apiKey", "apiKey": key}), out),
                    None => self.call(Call::Account, json!({}), out),
                }
            }
            Call::Account if result["account"].is_null() && result["requiresOpenaiAuth"] == true => {
                return Err(explain(ErrorKind::AuthenticationFailed, "codex is not signed in."));
            }
            Call::Login | Call::Account
                if self.settings.tier == Tier::ReadOnly || self.settings.restrictions.has_config() =>
            {
                self.call(Call::Config, json!({}), out);
            }
            Call::Login | Call::Account | Call::Config => {
                self.own_config = result["config"].clone();
                if self.settings.restrictions.has_hook() {
                    self.call(Call::Hooks, json!({"cwds": [self.cwd]}), out);
                } else {
                    self.open_thread(None, out)?;
                }
            }
            Call::Hooks => self.open_thread(Some(result), out)?,
            Call::StartThread | Call::ResumeThread => self.start_turn(result, out)?,
            Call::StartTurn => {
                self.turn_id = result["turn"]["id"].as_str().map(String::from);
                self.is_under_way = true;
                if let Some(message) = self.early_steering.take() {
                    self.steer(&message, out);
                }
            }
            Call::Steer => out.steered(true),
        }
        Ok(())
    }

    /// Starts or resumes the thread. `hooks` is the reply to `hooks/list`, if the project's rules need a hook.
    fn open_thread(&mut self, hooks: Option<&Value>, out: &mut Transcript) -> Result<()> {
        let mcp_servers = self.own_config["mcp_servers"].as_object().into_iter().flat_map(|map| map.keys());
        let mut params = self.settings.thread_params(mcp_servers);
        let restrictions = self.settings.restrictions.clone();
        if let Some(listing) = hooks {
            restrictions.trust_hook(&mut params["config"], listing)?;
        }
        restrictions.narrow(&mut params["config"], PROFILE, &self.own_config);
        params["cwd"] = json!(self.cwd);
        if !self.instructions.is_empty() {
            params["developerInstructions"] = json!(self.instructions);
        }
        let mut call = Call::StartThread;
        if let Some(thread) = &self.resume {
            params["threadId"] = json!(thread);
            params["excludeTurns"] = json!(true);
            call = Call::ResumeThread;
        }
        if restrictions.has_paths_to_deny() {
            self.awaiting = call;
            out.send_later(move || {
                let warnings = restrictions.deny_paths(&mut params["config"], PROFILE);
                PreparedMessage { message: call.request(params), warnings }
            });
        } else {
            self.call(call, params, out);
        }
        Ok(())
    }

    /// Sends the prompt, once codex has confirmed that the thread is held to its tier.
    fn start_turn(&mut self, opened: &Value, out: &mut Transcript) -> Result<()> {
        if !self.settings.holds(opened) {
            let message = format!("This codex did not confirm the {} tier, so it was not asked.", self.settings.tier);
            return Err(
                Error::new(ErrorKind::PermissionUnsupported, message).hint(format!("Update it: `{}`.", CLI.install))
            );
        }
        if let Some(path) = opened["thread"]["path"].as_str() {
            self.rollout.get_or_init(|| path.into());
        }
        let thread = opened["thread"]["id"].as_str();
        out.progress.session_id = thread.map(String::from);
        out.progress.targeted_model = opened["model"].as_str().map(String::from);
        let input = json!([{"type": "text", "text": std::mem::take(&mut self.prompt)}]);
        let mut params = json!({"threadId": thread, "input": input, "effort": self.settings.effort});
        if let Some(schema) = self.output_schema.take() {
            params["outputSchema"] = schema;
        }
        self.call(Call::StartTurn, params, out);
        Ok(())
    }

    fn on_notification(&mut self, method: &str, params: Notification, out: &mut Transcript) {
        self.approvals.note(&params.item, method == "item/completed");
        // Codex's own subagents report on the same stream, under other thread ids.
        if params.thread_id.is_some() && params.thread_id != out.progress.session_id {
            return;
        }
        match method {
            "turn/started" => self.turn_id = params.turn.map(|turn| turn.id),
            "item/agentMessage/delta" => out.write(&params.delta),
            "item/started" | "item/completed" => params.item.record(method == "item/completed", &self.cwd, out),
            "model/rerouted" => {
                if let Some(model) = &params.to_model {
                    out.served_by(model);
                }
            }
            "account/rateLimits/updated" => billing::read_limits(&params.rate_limits, &mut out.progress),
            "warning" => out.warn(&params.message),
            "thread/tokenUsage/updated" => {
                let is_this_turn = params.turn_id == self.turn_id;
                if let Some(usage) = params.token_usage {
                    self.add_usage(usage, is_this_turn, out);
                }
            }
            "error" if params.will_retry => {
                if let Some(error) = &params.error {
                    self.on_retry(error, out);
                }
            }
            "turn/completed" => {
                let Some(turn) = params.turn else { return };
                out.finish(match (&*turn.status, turn.error) {
                    ("completed", _) => Ok(()),
                    (_, Some(error)) => Err(explain(error.kind(), &error.message)),
                    (status, None) => {
                        Err(explain(ErrorKind::BackendFailed, &format!("codex's turn ended as {status}.")))
                    }
                });
            }
            _ => {}
        }
    }

    /// Adds one request's tokens to the turn's. codex's totals cover the whole thread, and are repeated on a resume.
    fn add_usage(&mut self, TokenUsage { total, last }: TokenUsage, is_this_turn: bool, out: &mut Transcript) {
        let is_repeat = self.counted == Some(total);
        self.counted = Some(total);
        if is_repeat || !is_this_turn {
            return;
        }
        let before = out.progress.usage.as_ref().map(|usage| usage.tokens).unwrap_or_default();
        let tokens = before.plus(Tokens {
            input: last.input_tokens,
            cached: last.cached_input_tokens,
            output: last.output_tokens,
        });
        let vendor =
            json!({"input_tokens": tokens.input, "cached_input_tokens": tokens.cached, "output_tokens": tokens.output});
        out.progress.usage = Some(Usage { tokens, cost_usd: None, vendor });
    }

    fn on_retry(&mut self, error: &TurnError, out: &mut Transcript) {
        let cause = error.additional_details.as_ref().unwrap_or(&error.message);
        out.delayed(&format!("codex is retrying: {cause}"));
        // The first refusal may be cured by a token refresh. A third will not be.
        if error.kind() == ErrorKind::AuthenticationFailed {
            self.refused_logins += 1;
            if self.refused_logins >= 3 {
                out.finish(Err(explain(ErrorKind::AuthenticationFailed, cause)));
            }
        }
    }
}

impl Driver for CodexDriver {
    fn begins_with_handshake(&self) -> bool {
        true
    }

    fn start(&mut self, out: &mut Transcript) {
        self.call(Call::Initialize, json!({"clientInfo": {"name": "convene", "version": VERSION}}), out);
    }

    fn steer(&mut self, message: &str, out: &mut Transcript) {
        if !self.is_under_way {
            self.early_steering = Some(message.to_owned());
            return;
        }
        let input = json!([{"type": "text", "text": message}]);
        self.call(
            Call::Steer,
            json!({"threadId": out.progress.session_id, "expectedTurnId": self.turn_id, "input": input}),
            out,
        );
    }

    /// codex's protocol has no place for a denial's reason, so the reason is sent first as a steering message. If the
    /// denial overtook it, the steering would break off the model's next request.
    fn answer_approval(&mut self, token: Value, ruling: &Ruling, out: &mut Transcript) {
        let response = approvals::response(token, ruling.allowed);
        if ruling.allowed || ruling.reason.is_none() {
            return out.send(&response);
        }
        let input = json!([{"type": "text", "text": ruling.refusal()}]);
        let params = json!({"threadId": out.progress.session_id, "expectedTurnId": self.turn_id, "input": input});
        let id = format!("{REASON}{}", id::uuid());
        out.send(&json!({"id": id, "method": Call::Steer.to_string(), "params": params}));
        self.held_denials.push_back(response);
    }

    fn line(&mut self, line: &str, out: &mut Transcript) {
        match Message::parse(line) {
            Some(Message::Request { id, method, params }) => {
                self.approvals.requested(id, &method, &params.read().unwrap_or_default(), out)
            }
            Some(Message::Notification { method, params }) => {
                if let Some(params) = params.read() {
                    self.on_notification(&method, params, out);
                }
            }
            Some(Message::Reply { id, .. }) if id.as_str().is_some_and(|id| id.starts_with(REASON)) => {
                if let Some(denial) = self.held_denials.pop_front() {
                    out.send(&denial);
                }
            }
            Some(Message::Reply { id, result }) if id == self.awaiting as u8 => {
                if matches!(self.awaiting, Call::Account | Call::Config | Call::Hooks) {
                    out.keep_line_private();
                }
                let step = match result {
                    Err(_) if self.awaiting == Call::Steer => return out.steered(false),
                    Err(error) if self.awaiting != Call::Account => {
                        let kind = failure::kind_of_message(&error.message).unwrap_or(ErrorKind::BackendFailed);
                        Err(explain(kind, &format!("codex refused {}: {}", self.awaiting, error.message)))
                    }
                    result => self.on_reply(&result.unwrap_or_default(), out),
                };
                if step.is_err() {
                    out.finish(step);
                }
            }
            _ => {}
        }
    }

    fn ended(&mut self, ending: OutputEnd, stderr: &str, _out: &mut Transcript) -> Result<()> {
        Err(failure::exited(&CLI, ending.exit_code(), stderr))
    }
}

fn explain(kind: ErrorKind, message: &str) -> Error {
    failure::explain(kind, message, Some(&CLI))
}

/// The fields that Convene reads, of any of codex's notifications.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Notification {
    thread_id: Option<String>,
    turn_id: Option<String>,
    turn: Option<TurnReport>,
    delta: String,
    item: Item,
    to_model: Option<String>,
    message: String,
    token_usage: Option<TokenUsage>,
    rate_limits: Value,
    error: Option<TurnError>,
    will_retry: bool,
}

#[derive(Deserialize)]
struct TurnReport {
    id: String,
    status: String,
    error: Option<TurnError>,
}

#[derive(Deserialize)]
struct TokenUsage {
    total: TokenCount,
    last: TokenCount,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TokenCount {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TurnError {
    message: String,
    additional_details: Option<String>,
    /// A name, or an object of one name that may hold an HTTP status.
    codex_error_info: Value,
}

impl TurnError {
    fn kind(&self) -> ErrorKind {
        let info = &self.codex_error_info;
        let status =
            info.as_object().and_then(|map| map.values().next()).map(|detail| detail["httpStatusCode"].as_u64());
        match (info.as_str(), status) {
            (Some("unauthorized"), _) => ErrorKind::AuthenticationFailed,
            (Some("contextWindowExceeded"), _) => ErrorKind::ContextWindowExceeded,
            (Some("modelNotFound"), _) => ErrorKind::ModelNotFound,
            (Some(name), _) if name.ends_with("LimitExceeded") => ErrorKind::RateLimited,
            (_, Some(Some(status))) => failure::kind_of_status(status.try_into().unwrap_or(0)),
            _ => failure::kind_of_message(&self.message).unwrap_or(ErrorKind::ProviderError),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        backends::{codex::Codex, replay, transcript::Input},
        model::Env,
    };

    fn run(sandbox: &str, rest: &[Value]) -> (Transcript, Result<()>) {
        let thread = json!({
            "thread": {"id": "t"}, "approvalPolicy": "never",
            "sandbox": {"type": sandbox}, "activePermissionProfile": {"id": "convene"},
        });
        let replies = [
            (Call::Initialize, json!({})),
            (Call::Account, json!({"account": null, "requiresOpenaiAuth": false})),
            (Call::Config, json!({"config": {}})),
            (Call::StartThread, thread),
            (Call::StartTurn, json!({"turn": {"id": "now"}})),
        ];
        let lines = replies.iter().map(|(call, result)| json!({"id": *call as u8, "result": result}));
        let output: Vec<String> = lines.chain(rest.iter().cloned()).map(|line| line.to_string()).collect();
        replay(&Codex, &Request::example(&Env::default()), &output.join("\n"))
    }

    #[test]
    fn a_thread_that_is_not_confined_is_never_given_the_prompt() {
        let (mut out, verdict) = run("dangerFullAccess", &[]);
        assert_eq!(verdict.unwrap_err().kind, ErrorKind::PermissionUnsupported);
        assert!(!format!("{:?}", out.take_input()).contains("turn/start"));
    }

    #[test]
    fn usage_is_this_turns_own_and_counted_once() {
        let usage = |turn: &str, total: u64| {
            let counts = json!({"total": {"inputTokens": total}, "last": {"inputTokens": 10}});
            json!({"method": "thread/tokenUsage/updated", "params": {"turnId": turn, "tokenUsage": counts}})
        };
        let (out, _) = run("readOnly", &[usage("earlier", 50), usage("now", 60), usage("now", 60), usage("now", 70)]);
        assert_eq!(out.progress.usage.unwrap().tokens.input, 20);
    }

    #[test]
    fn a_subagents_turn_is_not_ours() {
        let delta = |thread: &str| json!({"method": "item/agentMessage/delta", "params": {"threadId": thread, "delta": thread}});
        let done = |thread: &str| json!({"method": "turn/completed", "params": {"threadId": thread, "turn": {"id": "x", "status": "completed"}}});
        let (out, verdict) = run("readOnly", &[delta("sub"), done("sub"), delta("t"), done("t")]);
        assert_eq!((&*out.progress.text, verdict), ("t", Ok(())));
    }

    #[test]
    fn a_request_for_approval_is_declined() {
        let (mut out, _) =
            run("readOnly", &[json!({"id": 0, "method": "item/fileChange/requestApproval", "params": {}})]);
        assert_eq!(
            out.take_input().pop(),
            Some(Input::Line("{\"id\":0,\"result\":{\"decision\":\"decline\"}}\n".into()))
        );
    }
}
