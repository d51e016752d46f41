//! The backend for any server that speaks OpenAI's Chat Completions API. It has no tools, so every tier holds.

use super::{Backend, Cli, Driver, Launch, OutputEnd, Plan, Request, Transcript, failure};
use crate::model::{
    Error, ErrorKind, Result, id,
    turn::{Tokens, Usage},
    turn_options::Transport,
};
use serde::Deserialize;
use serde_json::{Value, json};

pub const NAME: &str = "openai-compat";

pub struct OpenAiCompat;

impl Backend for OpenAiCompat {
    fn name(&self) -> &'static str {
        NAME
    }

    fn cli(&self) -> Option<&'static Cli> {
        None
    }

    fn plan(&self, request: &Request) -> Result<Plan> {
        let endpoint = request.endpoint.ok_or(Error::internal("an API turn has no endpoint"))?;
        let model = request.model.ok_or_else(|| {
            Error::invalid("An openai-compat agent needs a model.").hint("Set `model:` in its file, or pass --model.")
        })?;
        if !request.args.is_empty() {
            return Err(Error::invalid("An openai-compat agent runs no program, so it cannot take `args`."));
        }
        let messages = messages(request);
        let body =
            json!({"model": model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
        let session_id = request.resume.map_or_else(id::random_hex::<16>, String::from);
        let launch = Launch::Http { url: endpoint.url("/chat/completions"), key: endpoint.key(request.env)?, body };
        let driver = Box::new(CompletionDriver { session_id, finish_reason: None, unframed: String::new() });
        Ok(Plan { model: Some(model.to_owned()), reports_model: true, ..Plan::new(launch, Transport::Api, driver) })
    }
}

/// The whole conversation, since the server keeps none of it.
fn messages(request: &Request) -> Vec<Value> {
    let message = |role: &str, content: &str| json!({"role": role, "content": content});
    let mut messages = Vec::new();
    if !request.instructions.is_empty() {
        messages.push(message("system", request.instructions));
    }
    for (prompt, answer) in request.history {
        messages.push(message("user", prompt));
        messages.push(message("assistant", answer));
    }
    messages.push(message("user", request.prompt));
    messages
}

/// Reads a response, which is server-sent events or one JSON document.
struct CompletionDriver {
    session_id: String,
    /// Why the server says that it stopped.
    finish_reason: Option<String>,
    /// The body of a server that ignores `stream` and sends one JSON document.
    unframed: String,
}

impl CompletionDriver {
    fn read(&mut self, chunk: Chunk, out: &mut Transcript) {
        if !chunk.error.is_null() {
            let status = chunk.error["code"].as_u64().and_then(|code| code.try_into().ok());
            return out.finish(Err(refusal(status.unwrap_or(500), &json!({"error": chunk.error}).to_string())));
        }
        if let Some(model) = chunk.model.filter(|model| !model.is_empty()) {
            out.served_by(&model);
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            let part = choice.delta.or(choice.message).unwrap_or_default();
            out.write(&part.content.map(Content::into_text).unwrap_or_default());
            if let Some(refusal) = part.refusal.filter(|refusal| !refusal.is_empty()) {
                out.write(&refusal);
                self.finish_reason = Some("refusal".into());
            }
            if !choice.error.is_null() {
                return self.read(Chunk { error: choice.error, ..Chunk::default() }, out);
            }
            // A good ending that follows a bad one does not make up for it.
            if self.verdict().is_ok()
                && let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty())
            {
                self.finish_reason = Some(reason);
            }
        }
        if let Some(vendor) = chunk.usage {
            let count = |pointer| vendor.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
            let tokens = Tokens {
                input: count("/prompt_tokens"),
                cached: count("/prompt_tokens_details/cached_tokens"),
                output: count("/completion_tokens"),
            };
            out.progress.usage = Some(Usage { tokens, cost_usd: vendor["cost"].as_f64(), vendor });
        }
    }

    /// Judges a response that came to its end. Some servers give no reason, and mark that end with `[DONE]` alone.
    fn verdict(&self) -> Result<()> {
        self.finish_reason.as_deref().map_or(Ok(()), failure::judge_finish)
    }
}

impl Driver for CompletionDriver {
    fn start(&mut self, out: &mut Transcript) {
        out.progress.session_id = Some(self.session_id.clone());
    }

    fn reads_json_lines(&self) -> bool {
        false
    }

    fn line(&mut self, line: &str, out: &mut Transcript) {
        match line.strip_prefix("data:").map(str::trim) {
            Some("[DONE]") => out.finish(self.verdict()),
            Some(data) => match serde_json::from_str(data) {
                Ok(chunk) => self.read(chunk, out),
                // To pass over such a chunk would leave a hole in the answer.
                Err(cause) if data.contains("\"choices\"") => {
                    let message = format!("A part of the endpoint's answer could not be read: {cause}.");
                    out.finish(Err(Error::new(ErrorKind::ProviderError, message)));
                }
                Err(_) => {}
            },
            None if !line.starts_with(':') && self.unframed.len() < super::PROMPT_LIMIT => self.unframed.push_str(line),
            None => {}
        }
    }

    fn ended(&mut self, ending: OutputEnd, body: &str, out: &mut Transcript) -> Result<()> {
        if let OutputEnd::HttpStatus(status @ 300..) = ending {
            return Err(refusal(status, body));
        }
        if let Ok(whole) = serde_json::from_str(&self.unframed) {
            self.read(whole, out);
            return out.take_verdict().unwrap_or_else(|| self.verdict());
        }
        if self.finish_reason.is_some() {
            return self.verdict();
        }
        if out.progress.text.is_empty() {
            let error = Error::new(ErrorKind::ProviderError, "The endpoint's reply held no chat completion.");
            return Err(error.hint("Check the URL: most end in /v1."));
        }
        Err(Error::new(ErrorKind::ProviderError, "The stream ended before the answer did."))
    }
}

/// The error for a response with a failing status.
pub fn refusal(status: u16, body: &str) -> Error {
    if (300..400).contains(&status) {
        return Error::new(
            ErrorKind::ProviderError,
            format!("The endpoint redirects to another origin (HTTP {status})."),
        )
        .hint("A key is never sent on to another origin. Set `base_url` to the final address.");
    }
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
    let said = places.iter().find_map(|place| parsed.pointer(place)?.as_str()).unwrap_or(body);
    let kind = failure::kind_of(Some(status), said);
    // OpenAI words an empty account as others word a rate limit, so only its code tells the two apart.
    let code = if parsed["error"]["code"] == "insufficient_quota" { " (insufficient_quota)" } else { "" };
    failure::explain(kind, &format!("The endpoint answered HTTP {status}: {said}{code}"), None)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    model: Option<String>,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Value,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Part>,
    message: Option<Part>,
    finish_reason: Option<String>,
    #[serde(default)]
    error: Value,
}

#[derive(Default, Deserialize)]
struct Part {
    content: Option<Content>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Content>),
    Typed { r#type: Option<String>, text: Option<String> },
}

impl Content {
    /// The text of the answer, without the model's thinking.
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Parts(parts) => parts.into_iter().map(Self::into_text).collect(),
            Self::Typed { r#type: Some(kind), .. } if kind.contains("thinking") || kind.contains("reasoning") => {
                String::new()
            }
            Self::Typed { text, .. } => text.unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{backends::replay, model::Env, roster::providers::Endpoint};

    fn check(response: &str, text: &str, verdict: Result<(), ErrorKind>) {
        let env = Env::default();
        let endpoint = Endpoint::new("http://localhost/v1", "").unwrap();
        let request = Request { model: Some("m"), endpoint: Some(&endpoint), ..Request::example(&env) };
        let (out, found) = replay(&OpenAiCompat, &request, response);
        assert_eq!((&*out.progress.text, found.map_err(|error| error.kind)), (text, verdict), "{response}");
    }

    #[test]
    fn reads_the_shapes_that_servers_send() {
        let hi = r#"data: {"choices":[{"delta":{"content":"hi"}}]}"#;
        check(&format!(": keep-alive\n\n{hi}\n\ndata: [DONE]"), "hi", Ok(()));
        check(
            &format!("{hi}\ndata:{}", r#"{"choices":[{"delta":{"content":null},"finish_reason":"stop"}]}"#),
            "hi",
            Ok(()),
        );
        check("{\n\"choices\": [{\"message\": {\"content\": \"whole\"}}]\n}", "whole", Ok(()));
        check(hi, "hi", Err(ErrorKind::ProviderError));
        check(
            &format!("{hi}\ndata: {}", r#"{"error":{"code":429,"message":"slow"}}"#),
            "hi",
            Err(ErrorKind::RateLimited),
        );
        check("<html>Welcome</html>", "", Err(ErrorKind::ProviderError));
    }

    #[test]
    fn only_a_known_good_ending_is_a_success() {
        for (reason, verdict) in [
            ("stop", Ok(())),
            ("STOP", Ok(())),
            ("eos_token", Ok(())),
            ("length", Err(ErrorKind::AnswerIncomplete)),
            ("content_filter", Err(ErrorKind::AnswerIncomplete)),
            ("tool_calls", Err(ErrorKind::AnswerIncomplete)),
            ("error", Err(ErrorKind::ProviderError)),
            ("insufficient_system_resource", Err(ErrorKind::ProviderError)),
        ] {
            let chunk = |key: &str| json!({"choices": [{key: {"content": "half"}, "finish_reason": reason}]});
            let stop = r#"data: {"choices":[{"finish_reason":"stop"}]}"#;
            check(&format!("data: {}\n{stop}\ndata: [DONE]", chunk("delta")), "half", verdict);
            check(&format!("data: {}", chunk("delta")), "half", verdict);
            check(&chunk("message").to_string(), "half", verdict);
        }
    }

    #[test]
    fn no_part_of_an_answer_is_dropped() {
        let stream = |first: Value| {
            let chunk = |content| json!({"choices": [{"delta": {"content": content}}]});
            format!("data: {}\ndata: {}\ndata: [DONE]", chunk(first), chunk(json!("delete it")))
        };
        let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]});
        check(&stream(json!([thinking, {"type": "text", "text": "Do "}, "NOT "])), "Do NOT delete it", Ok(()));
        check(&stream(json!(7)), "", Err(ErrorKind::ProviderError));
    }

    #[test]
    fn an_overflowing_context_has_its_own_kind() {
        let body = r#"{"error":{"message":"request (9000 tokens) exceeds the available context size"}}"#;
        assert_eq!(refusal(400, body).kind, ErrorKind::ContextWindowExceeded);
    }
}
